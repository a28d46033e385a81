#include "cpu/softmax/row_passes.h"

namespace tadwise::cpu {

void RowPasses::sum(std::byte* terms, const int64_t* offsets, int rows, int columns) {
  const Evaluator& evaluator = io_.evaluator();
  const void* x = io_.results();
  if (plan_.rows.stored_logits != nullptr && columns >= kChunk) {
    // The last input is the bias, or x again if there is none.
    const auto last = static_cast<int>(plan_.evaluator.computation.code.loads.size()) - 1;
    plan_.rows.stored_logits(io_.results(), maxima_, evaluator.view(offsets, rows, columns),
                             evaluator.view(offsets, rows, columns, last));
  } else {
    x = io_.logits(offsets, rows, columns);
    plan_.rows.find_maxima(maxima_, {x, rows, columns, columns});
  }
  const NextBlock next = plan_.method == SoftmaxMethod::short_rows
                             ? evaluator.next_block(offsets, rows, 0)
                             : evaluator.next_block(offsets, 0, columns);
  plan_.rows.loops->sum(terms, sums_, {x, rows, columns, columns}, maxima_, next);
}

RowSummary RowPasses::summary_of(int row) const {
  const double sum = io_.get(sums_, row);
  const double max = io_.get(maxima_, row);
  // The search for the maximum may miss a NaN. It is made the maximum here, so that another block's
  // infinite maximum cannot hide it.
  return {std::isnan(sum) && max != HUGE_VAL ? sum : max, sum};
}

}  // namespace tadwise::cpu
