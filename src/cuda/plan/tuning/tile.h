// The tuning of tiles in shared memory, and of the maps and reductions that use them.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct TileTuning {
  // An input is read together with the gaps between its elements if those start at most this many
  // bytes apart. It is read together with a gap of up to `skipped_bytes` between longer runs.
  int widest_step_bytes = 16;
  int skipped_bytes = 32;
  // Runs that are a multiple of this many bytes apart are kept apart in their buffer, with padding
  // between them, since they would start in too few banks.
  int padded_stride_bytes = 64;
  // Tiles overlap only if they are this many times as long as their halo, and if the output's runs
  // have at most so many bytes.
  int steps_per_halo = 3;
  int longest_run_with_halo = 2048;
  // Operands that lie in the same order for this many bytes need no tile between them.
  int common_run_bytes = 48;
  // A small problem has smaller tiles, so that there are this many for each SM.
  int tiles_per_sm = 2;

  // The most threads in a block, and the shared memory that it takes by choice.
  int threads = 256;
  int bytes = 32 * 1024;
  // A thread takes at least this many elements of a tile, however small the problem is.
  int least_per_thread = 4;
  // A problem of fewer elements than this is over before a tile would gain anything.
  int least_count = 2048;

  // The shared memory of a map's block.
  int map_bytes = 40 * 1024;
  // An expression of this many instructions may gain by computing from its small inputs just once.
  int hoisted_cost = 16;
  // Finding a strip takes as long as mapping this many of its elements.
  int strip_cost = 4;
  // A tile has at least this extent along an axis where threads reuse their values.
  int reused_extent = 16;
  // The elements that a thread of a map takes at once.
  int map_unroll = 4;
  // So many neighbouring threads of a map take adjacent elements along the axis that they loop over.
  int adjacent_stripes = 4;

  // The elements that a lane of a reduction takes at once.
  int reduce_unroll = 8;
  // A short row has enough lanes that each takes at most this many of its elements.
  int per_lane = 32;
  // A tile holds whole rows only if that leaves it runs of at least this many bytes.
  int least_run_bytes = 128;
  // Long rows are cut into parts for up to this many waves of blocks, if their partial results then
  // take no more than `partials_bytes`.
  int most_waves = 8;
  int partials_bytes = 7 << 20;
  // What a block's merge and the second launch take, in the times of a tile.
  double merge_cost = 0.25;
  double launch_cost = 0.5;
};

inline constexpr TileTuning kTileTuning;

}  // namespace tadwise::cuda
