// A softmax's first two passes along rows in one, which does not wait to know the peak.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

using Highest = ShortRows<RowRule<float, true>>;
using Sums = ShortRows<RowRule<float, false>>;
constexpr int kWidth = Sums::kWidth;
using P = Pack<float, kWidth>;

// Logits below this are taken to be masked.
constexpr float kLowestBase = -1000;

// The higher of the row's ends, or its peak if both are masked.
template <class At>
TADWISE_INLINE float base_of(const At& at, int64_t columns) {
  using Rule = RowRule<float, true>;
  P highest = at(columns - kWidth);
  const float higher_end = Rule::combine(at(0)[0], highest[kWidth - 1]);
  if (higher_end > kLowestBase) [[likely]]
    return higher_end;
#pragma GCC unroll 1
  for (int64_t i = 0; i + kWidth < columns; i += kWidth) highest = Rule::combine(highest, at(i));
  return Rule::combine(Highest::across<kWidth>(highest), Rule::identity());
}

// The last vector overlaps the one before it.
template <class At>
TADWISE_INLINE P sum_row(float* kept, const At& at, int64_t columns, float base,
                         const Upcoming& upcoming, int64_t row) {
  const auto make = [&](int64_t i) {
    return by_vectors<float>(at(i) - base,
                             [](Vector<float> x) { return Exponential<float>::rough(x); });
  };
  const auto keep = [&](int64_t i, P made) { std::memcpy(kept + i, &made, sizeof made); };
  P total = {};
  int64_t i = 0;
  for (; i + 4 * kWidth <= columns; i += 4 * kWidth) {
    P made[4];
    for (int k = 0; k < 4; ++k) made[k] = make(i + k * kWidth);
    for (int k = 0; k < 4; ++k) keep(i + k * kWidth, made[k]);
    for (int k = 0; k < 4 * kWidth; k += At::kPerLine) ask_for(upcoming, row, i + k);
    total += (made[0] + made[1]) + (made[2] + made[3]);
  }
#pragma GCC unroll 1
  for (; i < columns; i += kWidth) {
    const int64_t start = i + kWidth <= columns ? i : columns - kWidth;
    const P made = make(start);
    keep(start, made);
    ask_for(upcoming, row, i);
    total += Sums::only_last<kWidth>(made, static_cast<int>(kWidth - (i - start)));
  }
  return total;
}

template <class Logits>
struct Row {
  static constexpr int kPerLine = 64 / sizeof(typename Logits::Element);
  const Logits& logits;
  int64_t row;

  TADWISE_INLINE P operator()(int64_t column) const {
    return logits.template at<kWidth>(row, column);
  }
};

template <class Logits>
[[gnu::flatten]] void add_and_sum(float* kept, float* bases, float* sums, const Block& x,
                                  const Block& bias, Upcoming upcoming) {
  const Logits logits{x, bias};
  const int rows = x.rows;
  const int64_t columns = x.columns;
  for (int row = 0; row < rows; ++row) bases[row] = base_of(Row<Logits>{logits, row}, columns);
  Sums::fold_each<kWidth>(sums, rows, [&](int row) {
    return sum_row(kept + row * columns, Row<Logits>{logits, row}, columns, bases[row], upcoming,
                   row);
  });
}

}  // namespace

TermsLoop softmax_terms(DType dtype, const DType* bias) {
  return with_logits<float>(
      dtype, bias, []<class Logits>(const Logits*) -> TermsLoop { return add_and_sum<Logits>; });
}

}  // namespace tadwise::cpu::TADWISE_ISA
