// The tuning of scans.
#pragma once

namespace tadwise::cuda {

struct ScanTuning {
  // The most threads in a block.
  int threads = 256;
  // The most elements of a tile that a thread takes.
  int tile_elements = 32;
  // The most steps that a lane takes in a tile of columns that looks back. The second number is for
  // columns that together are narrower than a sector.
  int column_tile_steps = 48;
  int narrow_column_tile_steps = 64;
  // The limits on a tile's elements and steps hold for inputs of up to this many bytes for each
  // element, all together. A thread takes fewer elements of wider inputs.
  int element_bytes = 4;
  // The registers that a thread needs beside its tile; and the further ones that it needs for
  // columns, for a peeled row, or for more than two operands.
  int spare_registers = 32;
  int extra_registers = 16;
  // How many consecutive steps a lane takes, if the columns side by side
  // are narrower than a sector.
  int narrow_run = 4;
  // A tile that looks back prefetches the tile that is this many bytes of input ahead.
  int prefetch_bytes = 6 << 20;
  // A team takes its row's tiles in turn if all the teams have at least this
  // many threads for each SM.
  int looping_threads_per_sm = 384;
  // The most tiles that a team takes in turn. Each rounds the running total once more.
  int most_looped_tiles = 256;
  // With batch invariance, a row of more tiles than this always gets a block for each.
  int invariant_looped_tiles = 8;
  // Column teams side by side should cover `column_run_bytes`. They narrow down to
  // `narrow_column_run_bytes` to fill the GPU, and cover that much if their tiles look back.
  int column_run_bytes = 256;
  int narrow_column_run_bytes = 64;
};

inline constexpr ScanTuning kScanTuning;

}  // namespace tadwise::cuda
