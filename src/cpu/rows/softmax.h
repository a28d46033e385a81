// What the softmax over rows and the softmax down columns share.
#pragma once

#include <cmath>

#include "cpu/interpreter/evaluator.h"

namespace tadwise::cpu {

// A softmax's knowledge of part of a row: the sum of exp(x - peak), or for the gradient a plain
// sum.
struct Summary {
  double peak;
  double sum;
};

struct SoftmaxPlan {
  SoftmaxPlan(const Runner& runner, const SoftmaxProblem& problem)
      : problem(problem),
        blocking(runner, problem),
        type(blocking.result_type(0)),
        form(problem.gradient ? (problem.log ? SoftmaxForm::log_gradient : SoftmaxForm::gradient)
                              : (problem.log ? SoftmaxForm::log : SoftmaxForm::plain)),
        axis(problem.layout.rank - 1),
        length(problem.layout.extent[axis]),
        rows(problem.layout) {
    blocking.consumer_prefetches = !problem.gradient;
    blocking.work *= 2;
    blocking.consider_caches();
  }

  // Whether the logits are `x` or `x + bias`, from memory: the first load and the last.
  [[nodiscard]] bool only_adds_bias() const {
    const std::vector<Node>& nodes = problem.program->nodes;
    const std::vector<Bytecode::Load>& loads = blocking.code.loads;
    const bool is_biased = nodes.size() == 3 && loads.size() == 2 && nodes[2].op == Op::add;
    return !problem.gradient && (is_biased || (nodes.size() == 1 && loads.size() == 1)) &&
           problem.operands[loads.front().slot].source == Source::memory &&
           problem.operands[loads.back().slot].source == Source::memory;
  }

  const SoftmaxProblem& problem;
  Blocking blocking;
  DType type;
  SoftmaxForm form;
  int axis;
  int64_t length;
  Steps rows;  // over the kept axes
  int64_t steps_per_task = 1;
};

// The part of a worker that reads logits and writes results.
class SoftmaxWorker {
 public:
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

 protected:
  struct Values {
    const void* x;
    const void* dy;
  };

  SoftmaxWorker(const SoftmaxPlan& plan, Arena& arena)
      : plan_(plan),
        evaluator_(plan.blocking, arena),
        results_(arena.take(static_cast<size_t>(plan.blocking.capacity) * size_of(plan.type))) {}

  Values evaluate(const int64_t* offsets, int rows, int columns) {
    evaluator_.evaluate(offsets, rows, columns);
    return {evaluator_.result(0), plan_.problem.gradient ? evaluator_.result(1) : nullptr};
  }

  void store_results(const int64_t* offsets, int rows, int columns) const {
    evaluator_.store(plan_.problem.input_count, offsets, rows, columns, results_, plan_.type);
  }

  // For `count` rows along the last kept axis, given each one's Summary.
  template <class SummaryAt>
  void store_log_sum_exp(const int64_t* offsets, int count, const SummaryAt& summary_at) const {
    if (plan_.problem.output_count < 2) return;
    const int slot = plan_.problem.input_count + 1;
    const int64_t stride = plan_.blocking.stride(plan_.axis - 1, slot);
    for (int row = 0; row < count; ++row) {
      const Summary summary = summary_at(row);
      const double value =
          summary.peak == HUGE_VAL ? summary.peak : summary.peak + std::log(summary.sum);
      evaluator_.store(slot, offsets[slot] + row * stride, {1, 1, 0, 0}, &value, DType::f64);
    }
  }

  [[nodiscard]] double real_at(const void* values, int index) const {
    return plan_.type == DType::f32 ? static_cast<const float*>(values)[index]
                                    : static_cast<const double*>(values)[index];
  }

  void set_real(void* values, int index, double to) const {
    if (plan_.type == DType::f32) static_cast<float*>(values)[index] = static_cast<float>(to);
    if (plan_.type == DType::f64) static_cast<double*>(values)[index] = to;
  }

  const SoftmaxPlan& plan_;
  Evaluator evaluator_;
  std::byte* results_;
};

void run_softmax_columns(const Runner& runner, const SoftmaxProblem& problem);

}  // namespace tadwise::cpu
