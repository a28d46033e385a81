// The tuning of repeats with a count for each index.
// common.h explains the measurements beside the numbers.
#pragma once

namespace tadwise::cuda {

struct RepeatTuning {
  // The most output positions in one block's piece: a power of two.
  int longest_piece = 65536;
  // Pieces are made shorter, down to `shortest_piece`, until there are this many for each SM.
  int pieces_per_sm = 8;      // halved 0.98, doubled 1.04
  int shortest_piece = 1024;  // halved 1.00, doubled 1.01
  // The registers of a thread that copies elements.
  int registers = 48;  // halved 0.94, doubled 1.09
  // With this many bytes for each position, a table of sources is small beside the output.
  int table_worth_bytes = 32;  // halved 0.96, doubled 1.23
};

inline constexpr RepeatTuning kRepeatTuning;

}  // namespace tadwise::cuda
