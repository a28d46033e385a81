// The tuning of repeats with a count for each index.
#pragma once

namespace tadwise::cuda {

struct RepeatTuning {
  // The most output positions in one block's piece: a power of two.
  int longest_piece = 65536;
  // Pieces are made shorter, down to `shortest_piece`, until there are this many for each SM.
  int pieces_per_sm = 8;
  int shortest_piece = 1024;
  // The registers of a thread that copies elements.
  int registers = 48;
  // With this many bytes for each position, a table of sources is small beside the output.
  int table_worth_bytes = 32;
};

inline constexpr RepeatTuning kRepeatTuning;

}  // namespace tadwise::cuda
