// The tuning of reductions.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct ReduceTuning {
  // The most threads in a block.
  int threads = 256;  // halved 1.00, doubled 1.02
  // What a thread should have in flight to keep the memory busy.
  int bytes_in_flight = 128;  // halved 1.00, doubled 1.11
  // A row takes more lanes once each has this many steps.
  int steps_per_lane = 4;  // halved 1.03, doubled 1.02
  // Where lanes are costly to merge (columns, and large states), each should have this many steps.
  int steps_per_costly_lane = 16;  // halved 1.09, doubled 0.95

  // A block takes as many columns as make up this many bytes.
  int column_run_bytes = 256;  // halved 1.01, doubled 0.98
  // For a small input in the cache, a block takes as many columns as make up this many bytes. Such
  // narrow blocks spread it over more SMs.
  int cached_column_run_bytes = 64;
  // Where vectors do not divide their axis, columns up to this long use striped ones.
  int striped_column = 3;  // halved 1.07, doubled 1.00
  // From this length, a column's time goes to its steps and not to its result.
  int tall_column = 4096;  // halved 1.08, doubled 1.02
  // The most that the states of one thread's columns take, to fit its registers.
  int thread_state_bytes = 128;  // halved 0.92, doubled 1.09
  // The most that the states of a block's columns take, to fit its shared memory.
  int block_state_bytes = 32 * 1024;  // halved 1.00

  // Rows are cut into parts until there are this many blocks for each SM.
  int blocks_per_sm = 48;  // halved 0.99, doubled 1.10
  // Columns with large states are cut until there are this many blocks for each SM. Few such blocks
  // fit an SM, and their partial results are costly, so they run in one wave.
  int heavy_blocks_per_sm = 2;  // halved 1.12, doubled 1.04
  // With batch invariance, a row is cut into parts of this many steps, however many rows there are.
  int invariant_part_steps = 8192;
  // In a list, a problem with up to this many rows gives each a whole block.
  int few_listed_rows = 16;
};

inline constexpr ReduceTuning kReduceTuning;

}  // namespace tadwise::cuda
