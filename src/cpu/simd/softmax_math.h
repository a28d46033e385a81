// What the softmax's loops along rows and down columns share: its formulas, and the loading of
// x + bias from their stored dtypes.
#pragma once

#include "cpu/simd/exp.h"
#include "cpu/simd/narrow_floats.h"
#include "cpu/simd/short_rows.h"

namespace tadwise::cpu::TADWISE_ISA {

// Prefetches the next block's element at the same place as this block's.
TADWISE_INLINE void prefetch_next(const NextBlock& next, int64_t row, int64_t column) {
  prefetch(reinterpret_cast<const void*>(next.address),
           row * next.row_bytes + column * next.element_bytes);
}

struct NoBias {};

// Reads x + bias as vectors of T, from rows of those in their stored dtypes.
template <class T, class Stored, class Bias>
struct StoredLogits {
  using Element = Stored;
  Block x;
  Block bias;

  [[nodiscard]] TADWISE_INLINE Vector<T> at(int64_t row, int64_t column) const {
    auto sum = load_widened<T>(static_cast<const Stored*>(x.data) + row * x.pitch + column);
    if constexpr (!tw::kSame<Bias, NoBias>)
      sum += load_widened<T>(static_cast<const Bias*>(bias.data) + row * bias.pitch + column);
    return sum;
  }
};

// Calls `choose` with a null pointer to the StoredLogits of these dtypes, if they are common ones.
// Returns its result, or else null.
template <class T, class Choose>
TADWISE_INLINE auto with_logits(DType dtype, const DType* bias, const Choose& choose) {
  const auto of = [&]<class Stored>(Stored) {
    if (bias == nullptr) return choose(static_cast<StoredLogits<T, Stored, NoBias>*>(nullptr));
    if (*bias == dtype) return choose(static_cast<StoredLogits<T, Stored, Stored>*>(nullptr));
    return *bias == kTypeOf<T> ? choose(static_cast<StoredLogits<T, Stored, T>*>(nullptr))
                               : nullptr;
  };
  if constexpr (tw::kSame<T, float> && TADWISE_HAS_HALF_CONVERSIONS) {
    if (dtype == DType::f16) return of(tw::f16{});
    if (dtype == DType::bf16) return of(tw::bf16{});
  }
  return dtype == kTypeOf<T> ? of(T{}) : nullptr;
}

template <class V>
TADWISE_INLINE V softmax_term(V x, V row_max) {
  return Exponential<LaneOf<V>>::fast_exp(x - row_max);
}

// Only a wholly masked row has a sum of 0, and its terms are 0 too.
template <class T, class Sum>
[[gnu::noinline]] void softmax_factors(void* __restrict out, const Sum* __restrict sums, int count,
                                       bool zero_masked) {
  const T masked_sum = zero_masked ? 1 : 0;
  for (int i = 0; i < count; ++i) {
    const auto sum = static_cast<T>(sums[i]);
    static_cast<T*>(out)[i] = 1 / (sum == 0 ? masked_sum : sum);
  }
}

}  // namespace tadwise::cpu::TADWISE_ISA
