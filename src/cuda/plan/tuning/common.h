// The tuning that all kernel families share. Each family has a policy of its own beside this file.
// The numbers describe classes of shapes, and the planners scale them by the device's properties.
//
// Beside a number stands its measured effect on an H100. "halved 1.04" means that, with half the
// number, the problems whose kernel or launch changed took 1.04 times as long. It is the geometric
// mean of 4 to 10 such problems, out of 20,000 drawn at random with 64 to 190 MB of input. A figure
// is left out where fewer changed, or where the two plans' results were not close.
#pragma once

namespace tadwise::cuda {

struct CommonTuning {
  // An operand that has this many times fewer elements than the largest stays in the cache, so it
  // has no say in the vector's length.
  int cached_ratio = 16;  // halved 1.01, doubled 1.00
  // A call with more operands than this fills the registers with them, so its vectors
  // have at most 4 elements.
  int many_operands = 12;
  // A call with more gathers than this has vectors of one element, which
  // bounds the time to compile.
  int many_tables = 6;
  // An elementwise call gives each element a thread, if an element takes this many instructions or
  // more, and there are at most this many elements for each SM. At 65,536 elements, sin then takes
  // 0.85 of the time and pow 0.59. At four times as many, sin would take 1.23.
  int slow_element_cost = 100;
  int few_elements_per_sm = 512;
  // A row of fewer vectors than this ends so often that it is not worth testing whether a vector
  // lies within it. An operand that is not flat is then always loaded an element at a time.
  int short_row_vectors = 32;  // halved 1.02, doubled 1.00
  // Lanes of a team that read side by side should cover this many bytes.
  int least_run_bytes = 64;  // halved 1.03, doubled 0.97
  // The threads of a block whose teams are parts of warps, or single threads.
  int small_team_block = 128;  // halved 1.04, doubled 1.01
  // Vectors are striped only on an axis that has at least this many of them.
  int least_striped_vectors = 8;
  // A last vector overlaps its neighbour only on an axis that has at least this many of them.
  int least_overlapped_vectors = 4;  // halved 0.95, doubled 1.01

  // A thread whose evaluations would take more instructions than this in all calls the expression,
  // and does not inline it. That bounds the time to compile.
  int inline_budget = 3000;  // halved 1.08, doubled 1.01
  // An expression of no more instructions than this is inlined however often it is evaluated.
  int always_inlined_cost = 40;
  // An expression of more instructions than this calls its costly operators.
  int operator_inline_budget = 1500;
  // What 64-bit offsets add to a thread's registers.
  int wide_index_registers = 24;
};

inline constexpr CommonTuning kCommonTuning;

}  // namespace tadwise::cuda
