// The tuning of softmax and reduction of short rows, which go through shared memory.
#pragma once

namespace tadwise::cuda {

struct ShortRowsTuning {
  // The threads of a block.
  int threads = 256;
  // The most vectors that a thread stages.
  int unroll = 4;
  // The most shared memory that a block takes.
  int shared_bytes = 33 * 1024;
  // The most elements of a row that one lane takes.
  int per_lane = 32;
  // The most elements for a lane of a softmax that holds a second value, or a position, for each.
  int per_lane_with_two_values = 20;

  // A row that is not made of whole vectors is staged if it is shorter than this.
  int short_row = 64;
  // Such a row of 16-bit floats is staged if it is shorter than this.
  int short_row_of_halves = 32;
  // Columns up to `longest_column` long are staged if fewer than `few_columns` lie side by side.
  int longest_column = 256;
  int few_columns = 8;
};

inline constexpr ShortRowsTuning kShortRowsTuning;

}  // namespace tadwise::cuda
