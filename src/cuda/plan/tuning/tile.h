// The tuning of tiles in shared memory, and of the maps and reductions that use them.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct TileTuning {
  // Which problems take tiles.

  // A problem of fewer elements than this is over before a tile would gain anything.
  int least_count = 2048;
  // The operands of a map need no tile between them if they lie in the same order for this many
  // bytes.
  int common_run_bytes = 48;
  // An image of up to this many interleaved channels needs no tile to be split into wider planes.
  int few_channels = 4;
  // Narrow elements that vectors would take one at a time go through tiles, if there are this many.
  int least_narrow_count = 1 << 16;
  // A misaligned, narrow output goes through tiles if its rows are this long.
  int long_misaligned_row = 256;
  // An expression of this many instructions gains by computing from its small inputs just once.
  int hoisted_cost = 16;
  // A reduced row that is not made of whole vectors goes through tiles if it is shorter than this.
  int short_row = 64;
  // Other awkward rows and columns do so only in a reduction of at least this many elements.
  int least_reduced_count = 1 << 12;
  // The lengths below which such rows and columns count as short.
  int short_row_of_doubles = 32;
  int short_peeled_row = 320;
  int short_narrow_column = 128;
  int short_costly_column = 512;  // for a variance or a logsumexp
  // A reduction of more elements than this should have a block on every SM.
  int filling_count = 1 << 23;

  // The shape of a tile, and its buffers.

  // An input is read together with the gaps between its elements if those start at most this many
  // bytes apart. It is read together with a gap of up to `skipped_bytes` between longer runs.
  int widest_step_bytes = 16;
  int skipped_bytes = 32;
  // Runs that are a multiple of this many bytes apart would start in too few banks, so their buffer
  // has padding between them.
  int padded_stride_bytes = 64;
  // How much each piece of an operand counts, in the choice of the axis to grow.
  int small_operand_weight = 1;
  int input_weight = 8;
  int output_weight = 17;  // halved 1.04, doubled 1.03
  // A small operand's part of a tile is too large if it has more than this many bytes, and more
  // than one for every two of the tile's elements.
  int small_operand_bytes = 512;
  // Tiles overlap only if they are this many times as long as their halo, and if the output's runs
  // have at most so many bytes.
  int steps_per_halo = 3;
  int longest_run_with_halo = 2048;
  // A small problem has smaller tiles, so that there are this many for each SM. But a tile keeps
  // `least_elements`.
  int tiles_per_sm = 2;
  int least_elements = 1024;
  // The most threads in a block.
  int threads = 256;
  // A short row has enough lanes that each takes at most this many of its elements.
  int per_lane = 32;

  // Maps.

  // The shared memory of a block. One that repeats takes half, since it stages only its output.
  int map_bytes = 40 * 1024;
  // Threads reuse their values along an axis that has at least `least_reused_extent`, and a tile
  // then starts with `reused_extent` along it.
  int least_reused_extent = 8;
  int reused_extent = 16;
  // So many neighbouring threads take adjacent elements along the axis that they loop over, if an
  // operand is transposed.
  int adjacent_stripes = 4;
  // Finding a strip takes as long as mapping this many of its elements.
  int strip_cost = 4;
  // The elements that a thread takes at once; twice as many if it loads them from memory to repeat.
  int map_unroll = 4;  // doubled 1.00

  // Reductions.

  // The shared memory of a block.
  int reduce_bytes = 32 * 1024;  // halved 1.04
  // A tile of columns is this many bytes wide: at least, if it holds them whole; and at most, if
  // several blocks may share them.
  int column_run_bytes = 256;
  // The elements that a lane takes at once; twice as many if they are narrow and its strips are
  // long.
  int reduce_unroll = 8;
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
