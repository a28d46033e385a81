// The tuning that all kernel families share. Each family has a policy of its own beside this file.
// The numbers describe classes of shapes, and the planners scale them by the device's properties.
#pragma once

namespace tadwise::cuda {

struct CommonTuning {
  // An operand that has this many times fewer elements than the largest stays in the cache, so it
  // has no say in the vector's length.
  int cached_ratio = 16;
  // A call with more operands than this fills the registers with them, so its vectors have at most
  // 4 elements.
  int many_operands = 12;
  // A row of fewer vectors than this ends so often that it is not worth testing whether a vector
  // lies within it. An operand that is not flat is then always loaded an element at a time.
  int short_row_vectors = 32;
  // Lanes of a team that read side by side should cover this many bytes.
  int least_run_bytes = 64;
  // The threads of a block whose teams are parts of warps, or single threads.
  int small_team_block = 128;
  // Vectors are striped only on an axis that has at least this many of them.
  int least_striped_vectors = 8;
  // A last vector overlaps its neighbour only on an axis that has at least this many of them.
  int least_overlapped_vectors = 4;

  // A thread whose evaluations would take more instructions than this in all calls the expression,
  // and does not inline it. That bounds the time to compile.
  int inline_budget = 3000;
  // An expression of no more instructions than this is inlined however often it is evaluated.
  int always_inlined_cost = 40;
  // An expression of more instructions than this calls its costly operators.
  int operator_inline_budget = 1500;
  // What 64-bit offsets add to a thread's registers.
  int wide_index_registers = 24;
};

inline constexpr CommonTuning kCommonTuning;

}  // namespace tadwise::cuda
