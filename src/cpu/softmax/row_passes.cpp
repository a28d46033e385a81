#include "cpu/softmax/row_passes.h"

namespace tadwise::cpu {

Block RowPasses::view_last_input(const int64_t* offsets, int rows, int columns) {
  const auto loads = static_cast<int>(plan_.evaluator.computation.code.loads.size());
  return io_.evaluator().view(offsets, rows, columns, loads - 1);
}

void RowPasses::sum(std::byte* terms, const int64_t* offsets, int rows, int columns) {
  const StoredRowLoops& stored = plan_.rows.stored;
  const Evaluator& evaluator = io_.evaluator();
  auto* sums = static_cast<float*>(sums_);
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
}

// Does `rows` of the block's rows, from `first_row` on. `offsets` are those of that row.
void RowPasses::sum_from_maxima(std::byte* terms, const int64_t* offsets, int first_row, int rows,
                                int columns, const NextBlock& next) {
  const ptrdiff_t skipped = ptrdiff_t{first_row} * size_of(plan_.type);
  void* maxima = static_cast<std::byte*>(maxima_) + skipped;
  const void* x = nullptr;
  if (plan_.rows.stored.logits != nullptr && columns >= kChunk) {
    std::byte* logits = io_.results() + skipped * columns;
    plan_.rows.stored.logits(logits, maxima, io_.evaluator().view(offsets, rows, columns),
                             view_last_input(offsets, rows, columns));
    x = logits;
  } else {
    x = io_.logits(offsets, rows, columns);
    plan_.rows.find_maxima(maxima, {x, rows, columns, columns});
  }
  plan_.rows.loops->sum(terms + skipped * columns, static_cast<std::byte*>(sums_) + skipped,
                        {x, rows, columns, columns}, maxima, next);
}

RowSummary RowPasses::summary_of(int row) const {
  const double sum = io_.get(sums_, row);
  const double max = io_.get(maxima_, row);
  // The search for the maximum may miss a NaN. It is made the maximum here, so that another block's
  // infinite maximum cannot hide it.
  return {std::isnan(sum) && max != HUGE_VAL ? sum : max, sum};
}

}  // namespace tadwise::cpu
