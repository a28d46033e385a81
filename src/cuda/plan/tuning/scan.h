// The tuning of scans.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct ScanTuning {
  // The most threads in a block.
  int threads = 256;
  // The most elements of a tile that a thread takes.
  int tile_elements = 32;
  // The most steps if its columns look back; and if those are less than a sector side by side.
  int column_tile_steps = 48;
  int narrow_column_tile_steps = 64;
  // Those are for inputs of this many bytes in all. A thread takes fewer elements of wider ones.
  int element_bytes = 4;
  // The registers that a thread needs beside its tile; and further, for columns, edges or operands.
  int spare_registers = 32;
  int extra_registers = 16;
  // How many steps a lane takes in a run, if the columns side by side are less than a sector.
  int narrow_run = 4;
  // A tile that looks back has the cache fetch the one that is this far ahead.
  int prefetch_bytes = 6 << 20;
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
