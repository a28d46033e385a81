// Exponentials and their kin, from e^x = 2^k e^r with k whole and |r| at most ln(2) / 2.
#pragma once

#include "cpu/simd/target.h"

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
  TADWISE_INLINE static V exact(V x) {
    const Reduced reduced(at_least(at_most(x, kIsF32 ? 89 : 710), kIsF32 ? -104 : -746));
    // Two factors, since 2^k itself may be out of range.
    const V half = hn::MulAdd(reduced.k, all(T{0.5}), all(kRounder));
    const V rest = hn::Add(hn::Sub(reduced.k, hn::Sub(half, all(kRounder))), all(kRounder));
    const V e_to_r = hn::Add(series_less_one < kIsF32 ? 7 : 13 > (reduced.r), all(T{1}));
    return hn::Mul(hn::Mul(e_to_r, power_of_two(half)), power_of_two(rest));
  }

  // For x from -60 to 0: within 4e-6 in f32 and 1e-15 in f64. It is 0 where the result would be
  // subnormal.
  TADWISE_INLINE static V decay(V x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    if constexpr (kIsF32)
      return by_fraction(
          x, {0.00186714452F, 0.00901699972F, 0.055799935F, 0.240164444F, 0.693151312F});
#endif
    const V bounded = at_least(x, kIsF32 ? -88 : -709);
    const Reduced reduced(bounded);
    if constexpr (!kIsF32) return hn::Mul(series<0, 12>(reduced.r), power_of_two(reduced.rounded));
    // Taylor's sixth term is folded into the fourth and the second, by Chebyshev's economisation.
    const V r = hn::NegMulAdd(reduced.k, all(kLn2High + kLn2Low), bounded);
    const V squared = hn::Mul(r, r);
    const V high =
        hn::MulAdd(r, all(static_cast<T>(1 / kFactorial<5>)), all(static_cast<T>(0.0419169)));
    const V middle =
        hn::MulAdd(r, all(static_cast<T>(1 / kFactorial<3>)), all(static_cast<T>(0.4999887)));
    const V e_to_r = hn::MulAdd(hn::MulAdd(high, squared, middle), squared, hn::Add(r, all(T{1})));
    return hn::Mul(e_to_r, power_of_two(reduced.rounded));
  }

  // For any x: within 8e-6 in f32 from -87 to 88, and at least e^88 above that.
  TADWISE_INLINE static V rough(V x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    if constexpr (kIsF32)
      return by_fraction(x, {0.0134266855F, 0.0522424722F, 0.241280206F, 0.693044845F});
#endif
    return decay(at_most(x, 88));
  }

  // e^x - 1, for x from 0 to 50.
  TADWISE_INLINE static V less_one(V x) {
    const Reduced reduced(x);
    const V scale = power_of_two(reduced.rounded);
    return hn::MulAdd(series_less_one < kIsF32 ? 8 : 14 > (reduced.r), scale,
                      hn::Sub(scale, all(T{1})));
  }

  // These pass NaN on, which is what x86 does with a second operand.
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  TADWISE_INLINE static V at_least(V x, T least) { return hn::Max(all(least), x); }
  TADWISE_INLINE static V at_most(V x, T most) { return hn::Min(all(most), x); }
#else
  TADWISE_INLINE static V at_least(V x, T least) {
    return hn::IfThenElse(hn::Lt(x, all(least)), all(least), x);
  }
  TADWISE_INLINE static V at_most(V x, T most) {
    return hn::IfThenElse(hn::Gt(x, all(most)), all(most), x);
  }
#endif

  TADWISE_INLINE static V tanh(V x) {
    const V grown = less_one(hn::Mul(at_most(hn::Abs(x), 20), all(T{2})));
    return hn::CopySign(hn::Div(grown, hn::Add(grown, all(T{2}))), x);
  }

  TADWISE_INLINE static V sigmoid(V x) {
    const V small = exact(hn::Neg(hn::Abs(x)));
    return hn::Div(hn::IfThenElse(hn::Lt(x, all(T{0})), small, all(T{1})),
                   hn::Add(small, all(T{1})));
  }

  // Held finite, so that -inf times 0 gives -0, the limit.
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

  struct Reduced {
    V rounded;
    V k;
    V r;

    TADWISE_INLINE explicit Reduced(V x)
        : rounded(hn::MulAdd(x, all(static_cast<T>(1.4426950408889634074)), all(kRounder))),
          k(hn::Sub(rounded, all(kRounder))),
          r(hn::NegMulAdd(k, all(kLn2Low), hn::NegMulAdd(k, all(kLn2High), x))) {}
  };

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  // One instruction takes a power's fraction, and another scales by the rest of it. `minimax` has
  // the coefficients of 2^fraction, from the highest down to that of the first power.
  template <int Degree>
  TADWISE_INLINE static V by_fraction(V x, const float (&minimax)[Degree]) {
    const V power = hn::Mul(x, all(1.44269504F));
    const V fraction{_mm512_reduce_ps(power.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
    V sum = all(minimax[0]);
    for (int term = 1; term < Degree; ++term) sum = hn::MulAdd(sum, fraction, all(minimax[term]));
    sum = hn::MulAdd(sum, fraction, all(1.0F));
    return V{_mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(power.raw, all(-126.0F).raw, _CMP_NLT_UQ),
                                    sum.raw, power.raw)};
  }
#endif

  TADWISE_INLINE static V power_of_two(V rounded) {
    const hn::RebindToUnsigned<Tag<T>> bits;
    return hn::BitCast(Tag<T>(), hn::ShiftLeft<kMantissa>(hn::BitCast(bits, rounded)));
  }

  // Taylor's terms First to Last, over r^First.
  template <int First, int Last>
  TADWISE_INLINE static V series(V r) {
    if constexpr (First == Last) {
      return all(static_cast<T>(1 / kFactorial<Last>));
    } else {
      return hn::MulAdd(series<First + 1, Last>(r), r, all(static_cast<T>(1 / kFactorial<First>)));
    }
  }

  template <int Last>
  TADWISE_INLINE static V series_less_one(V r) {
    return hn::MulAdd(series<2, Last>(r), hn::Mul(r, r), r);
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
