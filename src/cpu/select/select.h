// Top-k and the sampler. Both find the first elements of each row with a Selector. Top-k then
// stores them, and the sampler draws one.
//
// A task takes some strips of rows. If there are too few for the threads, long rows are cut into
// *parts* too. A first launch then saves each part's first k, and a second selects among those. The
// ranking has no ties, so neither the parts nor the threads have any effect on the results.
#pragma once

#include <string_view>

#include "cpu/interpreter/evaluator.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

struct SelectTuning {
  static constexpr int kBlockElements = 4096;
  // Rows whose elements lie apart are taken so many at a time, so that whole cache lines are used.
  static constexpr int kStridedRows = 16;
  // A part has this much work at least, and many times k elements, so that its threshold gets to
  // skip most of them.
  static constexpr int64_t kLeastPartWork = 2 * ThreadTuning::kWorkPerTask;
  static constexpr int64_t kLeastPartPerRank = 16;
  static constexpr int64_t kTasksPerThread = 4;
  // The sampler ranks at most this many logits. For more, its histograms are faster.
  static constexpr int kMostRankedLogits = 1024;
};

struct SelectPlan {
  EvaluatorPlan evaluator;
  int most_k;
  bool is_smallest;
  int rows_per_strip;
  int block_columns;
  LoopNest strips;
  int64_t parts;          // of each row
  Partition strip_tasks;  // if there is one part
  Launch launch;
  Launch merge_launch;  // if there are several parts

  [[nodiscard]] const Layout& layout() const { return evaluator.computation.problem.layout; }
  [[nodiscard]] int64_t length() const { return layout().extent[layout().rank - 1]; }
  [[nodiscard]] DType type() const { return evaluator.result_type(0); }
  [[nodiscard]] const SelectLoops& loops() const {
    return evaluator.computation.kernels.select(type());
  }
};

struct TopKPlan : SelectPlan {
  const TopKProblem& problem;
};

struct SamplePlan : SelectPlan {
  const SampleProblem& problem;
};

TopKPlan plan_top_k(const Target& target, const TopKProblem& problem);
void run_plan(const Runner& runner, const TopKPlan& plan);

SamplePlan plan_sample(const Target& target, const SampleProblem& problem);
void run_plan(const Runner& runner, const SamplePlan& plan);

std::string_view method_of(const SelectPlan& plan);

}  // namespace tadwise::cpu
