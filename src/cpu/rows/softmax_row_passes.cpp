#include "cpu/rows/softmax_row_passes.h"

#include <numeric>

namespace tadwise::cpu {

Block RowPasses::view_last_input(const int64_t* offsets, int rows, int columns) {
  const auto loads = static_cast<int>(plan_.evaluator.computation.code.loads.size());
  return io_.evaluator().view(offsets, rows, columns, loads - 1);
}

SoftmaxValues RowPasses::sum(std::byte* terms, const int64_t* offsets, int rows, int columns) {
  const StoredRowLoops& stored = plan_.rows.stored;
  const Evaluator& evaluator = io_.evaluator();
  auto* sums = static_cast<float*>(sums_);
  if (reads_stored_gradient(columns)) {
    stored.gradient->sum(sums, evaluator.view(offsets, rows, columns),
                         view_last_input(offsets, rows, columns));
    return {};
  }
  const NextBlock next = plan_.method == SoftmaxMethod::short_rows
                             ? evaluator.next_block(offsets, rows, 0)
                             : evaluator.next_block(offsets, 0, columns);
  if (stored.terms == nullptr || columns < kChunk)
    return sum_from_maxima(terms, offsets, 0, rows, columns, next);
  stored.terms(reinterpret_cast<float*>(terms), static_cast<float*>(maxima_), sums,
               evaluator.view(offsets, rows, columns), view_last_input(offsets, rows, columns),
               next);
  // A row whose base was too far below its maximum is done again.
  for (int row = 0; row < rows; ++row) {
    if (sums[row] <= kHighestSum) continue;
    const MovedOffsets start(plan_.problem.layout, offsets, plan_.axis - 1, row);
    sum_from_maxima(terms, start.offsets(), row, 1, columns, next);
  }
  return {terms, nullptr};
}

// Does `rows` of the block's rows, from `first_row` on. `offsets` are those of that row.
SoftmaxValues RowPasses::sum_from_maxima(std::byte* terms, const int64_t* offsets, int first_row,
                                         int rows, int columns, const NextBlock& next) {
  const ptrdiff_t skipped = ptrdiff_t{first_row} * size_of(plan_.type);
  void* maxima = static_cast<std::byte*>(maxima_) + skipped;
  SoftmaxValues values{};
  if (plan_.rows.stored.logits != nullptr && columns >= kChunk) {
    std::byte* logits = io_.results() + skipped * columns;
    plan_.rows.stored.logits(logits, maxima, io_.evaluator().view(offsets, rows, columns),
                             view_last_input(offsets, rows, columns));
    values.x = logits;
  } else {
    values = io_.evaluate(offsets, rows, columns);
    if (!plan_.problem.gradient) plan_.rows.find_maxima(maxima, {values.x, rows, columns, columns});
  }
  plan_.rows.loops->sum(terms + skipped * columns, static_cast<std::byte*>(sums_) + skipped,
                        {values.x, rows, columns, columns}, values.dy, maxima, next);
  if (plan_.form == SoftmaxForm::log_gradient) scale_sums(values.dy, rows, columns);
  return values;
}

// Gives each row's sum of dy its scale_of_sum, in `maxima_`. A sum that has overflowed in f32 is
// taken again in f64.
void RowPasses::scale_sums(const void* dy, int rows, int columns) {
  if (plan_.type == DType::f64) {
    std::fill_n(static_cast<double*>(maxima_), rows, 1.0);
    return;
  }
  auto* scales = static_cast<float*>(maxima_);
  auto* sums = static_cast<float*>(sums_);
  std::fill_n(scales, rows, 1.0F);
  for (int row = 0; row < rows; ++row) {
    if (std::isfinite(sums[row])) continue;
    const float* first = static_cast<const float*>(dy) + ptrdiff_t{row} * columns;
    const double sum = std::accumulate(first, first + columns, 0.0);
    scales[row] = static_cast<float>(scale_of_sum(sum));
    sums[row] = static_cast<float>(sum / scales[row]);
  }
}

RowSummary RowPasses::summary_of(int row) const {
  const double sum = io_.get(sums_, row);
  if (plan_.form == SoftmaxForm::gradient) return {0, sum};
  const double max = io_.get(maxima_, row);
  if (plan_.form == SoftmaxForm::log_gradient) return {0, sum * max};  // `max` is the scale
  // The search for the maximum may miss a NaN. It is made the maximum here, so that another block's
  // infinite maximum cannot hide it.
  return {std::isnan(sum) && max != HUGE_VAL ? sum : max, sum};
}

void RowPasses::finish(const SoftmaxValues& values, const int64_t* offsets, int rows, int columns) {
  if (reads_stored_gradient(columns)) {
    return plan_.rows.stored.gradient->finish(
        reinterpret_cast<float*>(io_.results()), io_.evaluator().view(offsets, rows, columns),
        view_last_input(offsets, rows, columns), static_cast<float*>(factors_));
  }
  plan_.rows.loops->finish(io_.results(), {values.x, rows, columns, columns}, values.dy, maxima_,
                           factors_);
}

}  // namespace tadwise::cpu
