// Exponentials, and the functions that are built on them.
//
// x is split as k ln(2) + r, with k whole and |r| at most ln(2) / 2, so that e^x = 2^k e^r. A short
// polynomial gives e^r, and 2^k is made by shifting k into a float's exponent field. The variants
// differ in the polynomial's degree, and in how much care they take at the ends of the range.
#pragma once

#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {

template <int N>
inline constexpr double kFactorial = N* kFactorial<N - 1>;
template <>
inline constexpr double kFactorial<0> = 1;

template <class T>
class Exponential {
 public:
  using V = Vector<T>;

  // Within 2 ULP everywhere, subnormal results included.
  TADWISE_INLINE static V exp(V x) { return exp_below_overflow(at_most(x, kIsF32 ? 89 : 710)); }

  // For x from -60 to 0: within 4e-6 in f32 and 1e-15 in f64. It is 0 where the result would
  // be subnormal.
  TADWISE_INLINE static V fast_exp(V x) {
#if TADWISE_HAS_AVX512
    if constexpr (kIsF32)
      return by_fraction(
          x, {0.00186714452F, 0.00901699972F, 0.055799935F, 0.240164444F, 0.693151312F});
#endif
    const V bounded = at_least(x, kIsF32 ? -88 : -709);
    const Reduced reduced(bounded);
    if constexpr (!kIsF32) return series<0, 12>(reduced.r) * power_of_two(reduced.rounded);
    // Taylor's sixth term is folded into the fourth and the second, by Chebyshev's economisation.
    const V r = mul_add(reduced.k, splat(-(kLn2High + kLn2Low)), bounded);
    const V squared = r * r;
    const V high = mul_add(r, constant(1 / kFactorial<5>), constant(0.0419169));
    const V middle = mul_add(r, constant(1 / kFactorial<3>), constant(0.4999887));
    return mul_add(mul_add(high, squared, middle), squared, r + 1) * power_of_two(reduced.rounded);
  }

  // For any x whose exponential is a normal number.
  TADWISE_INLINE static V exp_minus_one(V x) {
    const Reduced reduced(x);
    const V scale = power_of_two(reduced.rounded);
    return mul_add(series_minus_one<(kIsF32 ? 8 : 14)>(reduced.r), scale, scale - 1);
  }

  TADWISE_INLINE static V tanh(V x) {
    const V grown = exp_minus_one(at_most(abs(x), 20) * 2);
    return copy_sign(grown / (grown + 2), x);
  }

  TADWISE_INLINE static V sigmoid(V x) {
    const V small = exp_below_overflow(-abs(x));
    return (x < 0 ? small : constant(1)) / (small + 1);
  }

  // Replaces -inf by the lowest finite value. Times 0 that gives -0, which is the limit of silu and
  // of gelu, where -inf would give NaN.
  TADWISE_INLINE static V finite_below(V x) { return at_least(x, -tw::real::largest<T>()); }

 private:
  static constexpr bool kIsF32 = sizeof(T) == 4;
  static constexpr int kMantissa = kIsF32 ? 23 : 52;
  // Adding it rounds to a whole number, and leaves that number's biased exponent in the low bits.
  static constexpr T kRounder = static_cast<T>(kIsF32 ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
  // ln 2 in two parts, the first so short that k times it is exact.
  static constexpr T kLn2High = static_cast<T>(kIsF32 ? 0x1.62e4p-1 : 0x1.62e42feep-1);
  static constexpr T kLn2Low =
      static_cast<T>(kIsF32 ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33);

  TADWISE_INLINE static V constant(double value) { return splat(static_cast<T>(value)); }

  struct Reduced {
    V rounded;  // k + rounder
    V k;
    V r;

    TADWISE_INLINE explicit Reduced(V x, T rounder = kRounder)
        : rounded(mul_add(x, constant(1.4426950408889634074), splat(rounder))),
          k(rounded - rounder),
          r(mul_add(k, splat(-kLn2Low), mul_add(k, splat(-kLn2High), x))) {}
  };

  // 2^k itself may be out of range, so it is applied as two factors. k gets twice the bias, so that
  // half of it is the first factor's biased exponent, and the rest is the second's.
  TADWISE_INLINE static V exp_below_overflow(V x) {
    const Reduced reduced(at_least(x, kIsF32 ? -104 : -746), kRounder + (kIsF32 ? 127 : 1023));
    const auto both = as_lanes_of<tw::BitsOf<T>>(reduced.rounded);
    const auto first = both >> 1 << kMantissa;
    const V scale = as_lanes_of<T>(first);
    return mul_add(series_minus_one<(kIsF32 ? 7 : 13)>(reduced.r), scale, scale) *
           as_lanes_of<T>((both << kMantissa) - first);
  }

#if TADWISE_HAS_AVX512
  // Computes 2^(x / ln 2). One instruction takes that power's fraction, and another scales by the
  // whole part. `minimax` has the coefficients of a polynomial for 2^fraction, from the highest
  // down to that of the first power.
  template <int Degree>
  TADWISE_INLINE static V by_fraction(V x, const float (&minimax)[Degree]) {
    const V power = x * 1.44269504F;
    const V fraction = _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    V sum = splat(minimax[0]);
    TADWISE_UNROLL
    for (int term = 1; term < Degree; ++term) sum = mul_add(sum, fraction, splat(minimax[term]));
    sum = mul_add(sum, fraction, constant(1));
    return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(power, constant(-126), _CMP_NLT_UQ), sum,
                                  power);
  }
#endif

  // 2^k, from k + kRounder.
  TADWISE_INLINE static V power_of_two(V rounded) {
    return as_lanes_of<T>(as_lanes_of<tw::BitsOf<T>>(rounded) << kMantissa);
  }

  // The terms First to Last of Taylor's series for e^r, divided by r^First.
  template <int First, int Last>
  TADWISE_INLINE static V series(V r) {
    if constexpr (First == Last) {
      return constant(1 / kFactorial<Last>);
    } else {
      return mul_add(series<First + 1, Last>(r), r, constant(1 / kFactorial<First>));
    }
  }

  template <int Last>
  TADWISE_INLINE static V series_minus_one(V r) {
    return mul_add(series<2, Last>(r), r * r, r);
  }
};

// Phi(-a) e^(a^2 / 2), where Phi is the normal distribution's function, for a from 0 to
// kNormalTailEnd.
TADWISE_INLINE Vector<float> normal_tail_factor(Vector<float> a) {
  using V = Vector<float>;
  const V u = a / (a + 4);
  return tw::real::normal_tail_factor<V>(
      [u](V sum, float next) { return mul_add(sum, u, splat(next)); });
}

}  // namespace tadwise::cpu::TADWISE_ISA
