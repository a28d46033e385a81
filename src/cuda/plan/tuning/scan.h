// The tuning of scans.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct ScanTuning {
  // The most threads in a block.
  int threads = 256;
  // What a thread has in flight, and holds until it has scanned its tile.
  int tile_bytes = 128;
  // The most elements of a tile that it takes.
  int tile_elements = 32;
  // A team takes its row's tiles in turn if the teams are at least this many threads for each SM.
  int looping_threads_per_sm = 384;
  // Each of those tiles rounds the running total once, so there may be at most this many.
  int most_looped_tiles = 256;
  // With batch invariance, a row of more tiles than this always gets a block for each.
  int invariant_looped_tiles = 8;
  // Teams side by side should cover this many bytes, and this many if their tiles look back.
  int column_run_bytes = 256;
  int narrow_column_run_bytes = 64;
};

inline constexpr ScanTuning kScanTuning;

}  // namespace tadwise::cuda
