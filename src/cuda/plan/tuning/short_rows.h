// The tuning of short rows, which go through shared memory.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct ShortRowsTuning {
  // The threads of a block.
  int threads = 256;  // halved 1.01, doubled 1.07
  // The most vectors that a thread stages.
  int unroll = 4;  // halved 1.06, doubled 0.99
  // The most shared memory that a block takes.
  int shared_bytes = 33 * 1024;  // halved 1.01, doubled 1.06
  // The most elements of a row that one lane takes.
  int per_lane = 32;  // halved 0.95, doubled 1.35

  // A row that is not made of whole vectors is staged if it is shorter than this.
  int short_row = 64;  // halved 0.97, doubled 1.02
  // Such a row of 16-bit floats is staged if it is shorter than this.
  int short_row_of_halves = 32;  // halved 1.22, doubled 1.20
  // Columns up to `longest_column` long are staged if fewer than `few_columns` lie side by side.
  int longest_column = 256;  // halved 1.12, doubled 1.04
  int few_columns = 8;       // halved 1.07
};

inline constexpr ShortRowsTuning kShortRowsTuning;

}  // namespace tadwise::cuda
