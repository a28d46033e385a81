// Repeats with a count for each index along one axis.
//
// A task is a range of *output* positions along that axis, so that one huge count is shared out
// like any other work. A first launch sums each segment of the counts. From those sums a task finds
// the segment in which its range starts, and reads the counts from there. With the counts
// 2, 0, 5 and 1, and two tasks:
//
//   output position   0  1  2  3 | 4  5  6  7
//   input index       0  0  2  2 | 2  2  2  3
//   task              0          | 1
//
// If the sub-tensor behind each index is one short row, many of those are evaluated at once, and
// their copies are collected before they are stored. Any other wide sub-tensor is a small map for
// each copy. In any other narrow one, each element is expanded along the axis by itself.
// A short axis with others before it is not cut at all (repeat_short_axis.cpp).
#pragma once

#include "cpu/interpreter/map.h"

namespace tadwise::cpu {

struct RepeatTuning {
  // The counts in a segment. A task reads at most this many that lie before its range.
  static constexpr int kSegmentCounts = 1024;
  // The counts that are read, and the elements that are evaluated, at a time.
  static constexpr int kCountsAtOnce = 512;
  // A sub-tensor of this many elements is wide.
  static constexpr int kLeastWideElements = 8;
  // A sub-tensor of one axis and up to this many bytes is a short row.
  static constexpr int kLongestShortRowBytes = 512;
  // Copies are collected until there are this many bytes to store.
  static constexpr int kExpandedBytes = 8192;
  // An axis is short if it has up to this many indices before and after it is repeated, and if a
  // block has room for two of it.
  static constexpr int kLongestShortAxis = 128;
  // Tasks that expand start at multiples of this, so that they seldom write to one cache line.
  static constexpr int kPieceAlignment = 64;
  // Each piece of the axis must first find its start, so it gets more work than other tasks.
  static constexpr int64_t kWorkPerPiece = 2 * ThreadTuning::kWorkPerTask;
};

enum class RepeatMethod : uint8_t { elements, short_rows, sub_tensors, short_axis };

struct RepeatPlan {
  const RepeatProblem& problem;
  EvaluatorPlan evaluator;
  RepeatMethod method;
  LoopNest blocks;  // of one wide sub-tensor
  // The axes before the repeated one, and for single elements those after it too.
  LoopNest others;
  // A task is one range of each of these.
  Partition other_ranges;
  Partition pieces;       // of the output positions
  Launch summing_launch;  // a task for each segment but the last, and so perhaps none
  Launch launch;
};

RepeatPlan plan_repeat(const Target& target, const RepeatProblem& problem);
void run_plan(const Runner& runner, const RepeatPlan& plan);
void run_short_axis(const Runner& runner, const RepeatPlan& plan);
std::string_view method_of(const RepeatPlan& plan);

}  // namespace tadwise::cpu
