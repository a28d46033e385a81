// How a softmax's workers read a block of logits, and write its results.
#pragma once

#include <cmath>

#include "cpu/softmax/flush_to_zero.h"
#include "cpu/softmax/softmax.h"

namespace tadwise::cpu {

// What is known of a row, or of a part of one, after the second pass.
struct RowSummary {
  double max;
  double sum;
};

class SoftmaxIo {
 public:
  SoftmaxIo(const SoftmaxPlan& plan, Arena& arena)
      : plan_(plan),
        evaluator_(plan.evaluator, arena),
        results_(
            arena.take(static_cast<size_t>(plan.evaluator.shape.capacity) * size_of(plan.type))),
        log_(plan.evaluator.computation.kernels.primitive(Op::log, DType::f64)),
        maxima_(arena.take<double>(log_sum_exps_in_block())),
        sums_(arena.take<double>(log_sum_exps_in_block())) {}

  // Between these two, subnormal results are 0, except in the expression of the logits.
  void start() {
    evaluator_.start();
    set_flush_to_zero(true);
  }
  void finish() {
    set_flush_to_zero(false);
    evaluator_.finish();
  }

  Evaluator& evaluator() { return evaluator_; }
  // A buffer for one block, from which `store_results` stores.
  [[nodiscard]] std::byte* results() const { return results_; }

  const void* logits(const int64_t* offsets, int rows, int columns) {
    const bool computes = !plan_.evaluator.computation.code.only_loads();
    if (computes) set_flush_to_zero(false);
    evaluator_.evaluate(offsets, rows, columns);
    if (computes) set_flush_to_zero(true);
    return evaluator_.result(0);
  }

  void store_results(const int64_t* offsets, int rows, int columns) const {
    evaluator_.store_block(plan_.problem.input_count, offsets, rows, columns, results_, plan_.type);
  }

  // Stores terms times a factor along a row of the output, or returns false if it cannot.
  [[nodiscard]] bool store_scaled(int64_t offset, int count, const void* terms,
                                  double factor) const {
    return evaluator_.storer().store_scaled(plan_.problem.input_count, offset, count, terms,
                                            plan_.type, factor);
  }

  // If the call wants them, stores the log-sum-exps of a block's `count` softmaxes.
  // `summary_at(index)` gives each one's RowSummary.
  template <class SummaryAt>
  void store_log_sum_exp(const int64_t* offsets, int count, const SummaryAt& summary_at) const {
    if (plan_.problem.output_count < 2) return;
    // A row with +inf has a sum of NaN, but a log-sum-exp of +inf.
    for (int index = 0; index < count; ++index) {
      const RowSummary row = summary_at(index);
      maxima_[index] = row.max;
      sums_[index] = row.max == HUGE_VAL ? 1 : row.sum;
    }
    const auto padded = round_up(count, kChunk);
    std::fill(sums_ + count, sums_ + padded, 1);
    const Chunks sums{sums_, kEveryChunk};
    log_(sums_, sums, sums, sums, padded);
    for (int index = 0; index < count; ++index) maxima_[index] += sums_[index];
    const int slot = plan_.problem.input_count + 1;
    evaluator_.store_along(plan_.method != SoftmaxMethod::columns, slot, offsets[slot], count,
                           maxima_, DType::f64);
  }

  // These read and write an array of the type in which the softmax is computed.
  [[nodiscard]] double get(const void* values, int index) const {
    return plan_.type == DType::f32 ? static_cast<const float*>(values)[index]
                                    : static_cast<const double*>(values)[index];
  }
  void set(void* values, int index, double to) const {
    if (plan_.type == DType::f32) static_cast<float*>(values)[index] = static_cast<float>(to);
    if (plan_.type == DType::f64) static_cast<double*>(values)[index] = to;
  }

 private:
  [[nodiscard]] int log_sum_exps_in_block() const {
    return plan_.problem.output_count < 2
               ? 0
               : std::max(plan_.rows.rows_per_block, plan_.columns.width);
  }

  const SoftmaxPlan& plan_;
  Evaluator evaluator_;
  std::byte* results_;
  // These three are for the log-sum-exps.
  Primitive log_;
  double* maxima_;
  double* sums_;
};

}  // namespace tadwise::cpu
