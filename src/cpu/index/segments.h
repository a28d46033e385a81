// Reductions of segments, by the reducers of every other reduction. A task takes one part of the
// axis for a strip, as cut_groups.h describes. Parts have equal sums of elements and of segments,
// so that neither one long segment nor many empty ones fall to one thread.
//
// A block covers as many whole segments as fit, and a longer segment takes several blocks. If a
// strip is narrow, a short segment is too little work for a call of its reducer. So the short
// segments of a block are sorted by length, and those of one length are reduced side by side, as
// columns:
//
//   block   a0 a1 | b0 b1 b2 | c0 c1 | d0 d1        length 2   a0 c0 d0      length 3   b0
//                                                              a1 c1 d1                 b1
//                                                                                       b2
#pragma once

#include <string_view>

#include "cpu/rows/strip_reducer.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

struct SegmentsTuning {
  // Storing a segment's result is as much work as reducing so many elements.
  static constexpr int64_t kElementsPerSegment = 8;
  // Results are stored when there are about this many.
  static constexpr int kResultsAtOnce = 2048;
  // A strip with fewer outputs than this is narrow.
  static constexpr int kLeastWideOutputs = 12;
  static constexpr int kLongestShortSegment = 32;
};

struct SegmentsPlan {
  const SegmentsProblem& problem;
  EvaluatorPlan evaluator;
  Strips strips;
  int segments_at_once;
  int longest_short;  // or 0, unless the strips are narrow
  Reductions reductions;
  Reductions short_reductions;  // of short segments side by side
  int64_t parts;                // of each strip
  int64_t part_length;    // in elements, with each segment counted as kElementsPerSegment more
  Partition strip_tasks;  // if there is one part
  Launch launch;
  Launch merge_launch;  // if there are several parts
};

SegmentsPlan plan_segments(const Target& target, const SegmentsProblem& problem);
void run_plan(const Runner& runner, const SegmentsPlan& plan);
std::string_view method_of(const SegmentsPlan& plan);

}  // namespace tadwise::cpu
