// The tuning of reductions.
#pragma once

namespace tadwise::cuda {

struct ReduceTuning {
  // The most threads in a block.
  int threads = 256;
  // What a thread should have in flight to keep the memory busy.
  int bytes_in_flight = 128;
  // A row takes more lanes once each has this many steps.
  int steps_per_lane = 4;
  // Where lanes are costly to merge (columns, and large states), each should have this many steps.
  int steps_per_costly_lane = 16;

  // A block takes as many columns as make up this many bytes.
  int column_run_bytes = 256;
  // Where vectors do not divide their axis, columns up to this long use striped ones.
  int striped_column = 3;
  // From this length, a column's time goes to its steps and not to its result.
  int tall_column = 4096;
  // The most that the states of one thread's columns take, to fit its registers.
  int thread_state_bytes = 128;
  // The most that the states of a block's columns take, to fit its shared memory.
  int block_state_bytes = 32 * 1024;

  // Rows are cut into parts until there are this many blocks for each SM.
  int blocks_per_sm = 48;
  // Columns with large states are cut until there are this many blocks for each SM. Few such blocks
  // fit an SM, and their partial results are costly, so they run in one wave.
  int heavy_blocks_per_sm = 2;
};

inline constexpr ReduceTuning kReduceTuning;

}  // namespace tadwise::cuda
