// What the softmax's loops along rows and down columns share.
#pragma once

#include "cpu/simd/exp.h"
#include "cpu/simd/short_rows.h"

namespace tadwise::cpu::TADWISE_ISA {

TADWISE_INLINE void ask_for(const Upcoming& upcoming, int64_t row, int64_t column) {
  __builtin_prefetch(reinterpret_cast<void*>(upcoming.address + row * upcoming.row_bytes +
                                             column * upcoming.element_bytes),
                     0, 2);
}

// A NaN may be missed, but shows in the sum. The peak is never -inf, so that a masked element gives
// 0.
template <class T, bool IsPeak>
struct RowRule {
  using Value = T;
  using Lane = T;
  static constexpr bool kIsCommon = true;
  static constexpr bool kIsIdempotent = IsPeak;

  TADWISE_INLINE static T identity() { return IsPeak ? -tw::real::largest<T>() : 0; }
  template <int Count>
  TADWISE_INLINE static Pack<T, Count> lifted(const T* from) {
    return load_pack<T, Count>(from);
  }
  template <class U>
  TADWISE_INLINE static U combine(U a, U b) {
    return IsPeak ? (a > b ? a : b) : a + b;
  }
};

struct NoBias {};

// x + bias, along rows of those as they are stored.
template <class T, class Stored, class Bias>
struct StoredLogits {
  using Element = Stored;
  Block x;
  Block bias;

  template <int Count>
  [[nodiscard]] TADWISE_INLINE Pack<T, Count> at(int64_t row, int64_t column) const {
    auto sum = load_widened<T, Count>(static_cast<const Stored*>(x.data) + row * x.pitch + column);
    if constexpr (!tw::kSame<Bias, NoBias>)
      sum +=
          load_widened<T, Count>(static_cast<const Bias*>(bias.data) + row * bias.pitch + column);
    return sum;
  }
};

// Calls `choose` with a null pointer to the StoredLogits of these dtypes, if they are common ones.
template <class T, class Choose>
TADWISE_INLINE auto with_logits(DType dtype, const DType* bias, const Choose& choose) {
  const auto of = [&]<class Stored>(Stored) {
    if (bias == nullptr) return choose(static_cast<StoredLogits<T, Stored, NoBias>*>(nullptr));
    if (*bias == dtype) return choose(static_cast<StoredLogits<T, Stored, Stored>*>(nullptr));
    return *bias == DType::f32 && tw::kSame<T, float>
               ? choose(static_cast<StoredLogits<T, Stored, T>*>(nullptr))
               : nullptr;
  };
  if constexpr (tw::kSame<T, float>) {
    if (dtype == DType::f16) return of(tw::f16{});
    if (dtype == DType::bf16) return of(tw::bf16{});
  }
  return dtype == (tw::kSame<T, float> ? DType::f32 : DType::f64) ? of(T{}) : nullptr;
}

// Calls `use(i, make(i))` at each step up to `count`. Four are made before any is used, so that
// their chains of arithmetic can be interleaved.
template <class T, class Make, class Use>
TADWISE_INLINE void in_fours(int count, int step, const Make& make, const Use& use) {
  int i = 0;
  for (; i + 3 * step < count; i += 4 * step) {
    const Vector<T> made[4] = {make(i), make(i + step), make(i + 2 * step), make(i + 3 * step)};
    for (int k = 0; k < 4; ++k) use(i + k * step, made[k]);
  }
#pragma GCC unroll 1
  for (; i < count; i += step) use(i, make(i));
}

template <class T, SoftmaxForm Form>
struct Formulas {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  static constexpr bool kIsGradient =
      Form == SoftmaxForm::gradient || Form == SoftmaxForm::log_gradient;

  TADWISE_INLINE static const T* reals(const void* data) { return static_cast<const T*>(data); }
  TADWISE_INLINE static V dy_at(const void* dy, int64_t index) {
    return kIsGradient ? load(reals(dy) + index) : all(T{0});
  }
  TADWISE_INLINE static T log_of(T x) {
    return sizeof(T) == 4 ? __builtin_logf(x) : static_cast<T>(__builtin_log(x));
  }

  // What elements add to the sum. The plain form keeps it.
  TADWISE_INLINE static V term(V x, V dy, V peak) {
    if constexpr (kIsGradient) return Form == SoftmaxForm::gradient ? hn::Mul(x, dy) : dy;
    return Exponential<T>::decay(hn::Sub(x, peak));
  }

  TADWISE_INLINE static V result(V x, V dy, V peak, V factor) {
    if constexpr (Form == SoftmaxForm::plain) return hn::Mul(x, factor);
    if constexpr (Form == SoftmaxForm::log) return hn::Sub(hn::Sub(x, peak), factor);
    // Taking the difference of halves keeps it from overflowing.
    const V half = all(T{0.5});
    if constexpr (Form == SoftmaxForm::gradient)
      return hn::Mul(hn::Add(x, x), hn::MulSub(dy, half, hn::Mul(factor, half)));
    const V weight = hn::Mul(Exponential<T>::exact(x), hn::Mul(peak, half));
    return hn::Mul(hn::NegMulAdd(weight, factor, hn::Mul(dy, half)), all(T{2}));
  }

  template <class Sum>
  TADWISE_INLINE static void fill_factors(T* __restrict factors, const Sum* __restrict sums,
                                          int count, bool zero_masked) {
    const T for_zero = zero_masked ? 1 : 0;
    for (int i = 0; i < count; ++i) {
      const auto sum = static_cast<T>(sums[i]);
      const T divisor = sum == 0 ? for_zero : sum;
      factors[i] = kIsGradient ? sum : Form == SoftmaxForm::log ? log_of(divisor) : 1 / divisor;
    }
  }
};

// Gives Loops<T, form>::kTable.
template <template <class, SoftmaxForm> class Loops>
TADWISE_INLINE const auto& table_of(DType type, SoftmaxForm form) {
  const auto of_type = [form]<class T>(T) {
    if (form == SoftmaxForm::plain) return &Loops<T, SoftmaxForm::plain>::kTable;
    if (form == SoftmaxForm::log) return &Loops<T, SoftmaxForm::log>::kTable;
    return form == SoftmaxForm::gradient ? &Loops<T, SoftmaxForm::gradient>::kTable
                                         : &Loops<T, SoftmaxForm::log_gradient>::kTable;
  };
  return *(type == DType::f32 ? of_type(float{}) : of_type(double{}));
}

}  // namespace tadwise::cpu::TADWISE_ISA
