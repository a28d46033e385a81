// A softmax's first two passes along rows in one, for results that are narrower than f32.
//
// A softmax is the same whatever is subtracted from its logits, so long as the exponentials stay in
// range. So this loop does not wait to know the maximum. It subtracts the higher of the row's two
// ends, and the caller does the row again in the rare case that the sum comes out too large.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class Logits>
struct OnePassTerms {
  using V = Vector<float>;
  static constexpr int kStep = kLanes<float>;
  // Logits below this are taken to be masked.
  static constexpr float kLowestBase = -1000;

  // The higher of the row's ends, or its maximum if both ends are masked.
  TADWISE_INLINE static float base_of(const Logits& logits, int64_t row, int64_t columns) {
    V highest = logits.at(row, columns - kStep);
    const float higher_end = max<float>(logits.at(row, 0)[0], highest[kStep - 1]);
    if (higher_end > kLowestBase) [[likely]]
      return higher_end;
    TADWISE_NO_UNROLL
    for (int64_t i = 0; i + kStep < columns; i += kStep) highest = max(highest, logits.at(row, i));
    return max(fold_lanes<Max<float>>(highest), Max<float>::identity());
  }

  // Stores the row's terms, and sums them by lane. The last vector overlaps the one before it.
  TADWISE_INLINE static V sum_row(float* terms, const Logits& logits, int64_t row, int64_t columns,
                                  float base, const NextBlock& next) {
    constexpr int kPerLine = kCacheLineBytes / sizeof(typename Logits::Element);
    const auto make = [&](int64_t i) {
      return Exponential<float>::rough_exp(logits.at(row, i) - base);
    };
    V total = {};
    int64_t i = 0;
    for (; i + 4 * kStep <= columns; i += 4 * kStep) {
      const V made[4] = {make(i), make(i + kStep), make(i + 2 * kStep), make(i + 3 * kStep)};
      TADWISE_UNROLL
      for (int k = 0; k < 4; ++k) store(terms + i + k * kStep, made[k]);
      TADWISE_UNROLL
      for (int k = 0; k < 4 * kStep; k += kPerLine) prefetch_next(next, row, i + k);
      total += (made[0] + made[1]) + (made[2] + made[3]);
    }
    TADWISE_NO_UNROLL
    for (; i < columns; i += kStep) {
      const int64_t start = min(i, columns - kStep);
      const V made = make(start);
      store(terms + start, made);
      prefetch_next(next, row, i);
      total += keep_last<Add<float>>(made, static_cast<int>(kStep - (i - start)));
    }
    return total;
  }

  TADWISE_FLATTEN static void run(float* terms, float* bases, float* sums, const Block& x,
                                  const Block& bias, NextBlock next_block) {
    const Logits logits{x, bias};
    const NextBlock next = next_block;
    const int rows = x.rows;
    const int64_t columns = x.columns;
    for (int row = 0; row < rows; ++row) bases[row] = base_of(logits, row, columns);
    ShortRows<Add<float>>::fold_each(sums, rows, [&](int row) {
      return sum_row(terms + row * columns, logits, row, columns, bases[row], next);
    });
  }
};

}  // namespace

TermsLoop softmax_terms(DType dtype, const DType* bias) {
  return with_logits<float>(dtype, bias, []<class Logits>(const Logits*) -> TermsLoop {
    return OnePassTerms<Logits>::run;
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
