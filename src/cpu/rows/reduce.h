// Reductions. A task takes some strips. It reduces each strip to a state for each of its outputs,
// and then stores the results.
//
// If there are too few strips for the threads, the reduced axes are cut into *parts* too. A first
// launch then saves the states of each part of each strip, and a second merges them in order. Parts
// depend on the shape alone, so the thread count has no effect on the results.
#pragma once

#include <array>
#include <string_view>

#include "cpu/rows/strip_reducer.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

struct ReduceTuning {
  // The elements of an evaluated block: few enough that memory accesses overlap the arithmetic, and
  // enough to pay for the dispatch.
  static constexpr int kBlockElements = 4096;
  // A block that is viewed needs no room in the cache, and so is far larger.
  static constexpr int kViewedElements = 1 << 17;
  // But one that several reducers read in turn must stay in the cache meanwhile.
  static constexpr int kRereadElements = 1 << 14;
  // The most outputs in a strip of columns.
  static constexpr int kStripColumns = 4096;
  // In a compact block, rows of up to this many elements are turned into columns.
  static constexpr int kLongestTransposedRow = 8;
  // If each output reduces at most this many elements, the outputs may be stored past the cache.
  static constexpr int kLongestWithLargeOutput = 16;
  // A reduction with fewer strips than kFewStrips is cut into parts, to make up to kWantedTasks.
  static constexpr int64_t kWantedTasks = 128;
  static constexpr int64_t kFewStrips = kWantedTasks / 4;
  static constexpr int64_t kLeastWorkForParts = 4 * ThreadTuning::kWorkPerTask;
  static constexpr int64_t kMostPartialBytes = 2 << 20;
};

struct ReducePlan {
  const ReduceProblem& problem;
  EvaluatorPlan evaluator;
  std::array<Route, kMaxOperands> routes;
  Strips strips;
  Reductions reductions;
  Partition parts;        // of the reduced steps
  Partition strip_tasks;  // of the strips, if there is one part
  Launch launch;
  Launch merge_launch;  // if there are several parts
};

// The blocks of a reduction whose outputs each take a column of a block, or a row.
// Blocks of columns are narrow enough to have `least_rows`: by default, a row for each stream.
StripBlocks choose_reduced_columns(const Computation& computation, const ConsumerNeeds& needs,
                                   int least_rows = kReadStreams);
StripBlocks choose_reduced_rows(const Computation& computation, const ConsumerNeeds& needs);

ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem);
void run_plan(const Runner& runner, const ReducePlan& plan);
std::string_view method_of(const ReducePlan& plan);

}  // namespace tadwise::cpu
