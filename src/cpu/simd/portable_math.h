// Vector forms of libm's functions, for where glibc has none. On x86-64 it has most of them from
// version 2.35 on, and on aarch64 from 2.39 or 2.40 on.
//
// Each form covers the arguments for which it is within 4 ULP, and gives NaN in the other lanes.
// The caller then asks libm for those lanes, so no form needs to know C's special values.
#pragma once

#include <hwy/contrib/math/math-inl.h>

#include <limits>
#include <numbers>

#include "cpu/simd/exp.h"

namespace tadwise::cpu::TADWISE_ISA {

#if TADWISE_HAS_HIGHWAY
template <class T>
class PortableMath {
 public:
  using V = Vector<T>;
  // A function of one argument ignores the second.
  using Form = V (*)(V, V);

  // Returns null if `op` has no form for this type.
  static constexpr Form form_of(Op op) {
// Highway's function of x, in the lanes for which `is_covered` holds. It may read the result, y.
#define TADWISE_FROM_HIGHWAY(Function, is_covered)                        \
  [](V x, V) {                                                            \
    const V y = from_highway<V>(hn::Function(TagOf<V>(), to_highway(x))); \
    return only_where(is_covered, y);                                     \
  }
    switch (op) {
      case Op::log: return TADWISE_FROM_HIGHWAY(Log, is_between(0, x, kLargest));
      case Op::log2: return TADWISE_FROM_HIGHWAY(Log2, is_between(0, x, kLargest));
      case Op::log10: return TADWISE_FROM_HIGHWAY(Log10, is_between(0, x, kLargest));
      case Op::log1p: return TADWISE_FROM_HIGHWAY(Log1p, is_between(-1, x, kLargest));
      case Op::sin: return TADWISE_FROM_HIGHWAY(Sin, is_well_reduced(x, y) & ~is_minus_zero(x));
      case Op::cos: return TADWISE_FROM_HIGHWAY(Cos, is_well_reduced(x, y));
      case Op::asin: return TADWISE_FROM_HIGHWAY(Asin, abs(x) <= 1);
      case Op::acos: return TADWISE_FROM_HIGHWAY(Acos, abs(x) <= 1);
      case Op::atan: return TADWISE_FROM_HIGHWAY(Atan, abs(x) < kLargest);
      case Op::asinh: return TADWISE_FROM_HIGHWAY(Asinh, abs(x) < kLargest);
      case Op::acosh: return TADWISE_FROM_HIGHWAY(Acosh, is_between(1, x, kLargest));
      case Op::atanh: return TADWISE_FROM_HIGHWAY(Atanh, abs(x) < 1);
      case Op::exp2: return exp2;
      case Op::expm1: return expm1;
      case Op::sinh: return sinh;
      case Op::cosh: return cosh;
      default: break;
    }
#undef TADWISE_FROM_HIGHWAY
    if constexpr (kIsF32) {
      if (op == Op::erf) return erf;
      if (op == Op::pow) return pow;
    }
    return nullptr;
  }

 private:
  using E = Exponential<T>;
  static constexpr bool kIsF32 = sizeof(T) == 4;
  static constexpr T kLargest = std::numeric_limits<T>::max();
  // e^x is a normal number for every x of a smaller magnitude.
  static constexpr T kExpLimit = kIsF32 ? 87 : 706;

  TADWISE_INLINE static auto is_between(T low, V x, T high) { return (low < x) & (x < high); }

  TADWISE_INLINE static auto is_minus_zero(V x) {
    return as_lanes_of<tw::BitsOf<T>>(x) == tw::real::kSignBit<T>;
  }

  template <class Mask>
  TADWISE_INLINE static V only_where(Mask is_covered, V y) {
    return is_covered ? y : splat(static_cast<T>(__builtin_nan("")));
  }

  // A sine first takes a multiple of pi from x, with an error that grows with x. That error would
  // show in a result close to 0.
  TADWISE_INLINE static auto is_well_reduced(V x, V y) {
    return (abs(x) < 39000) & (abs(y) >= abs(x) * T{0x1p-20});
  }

  // With k the whole number nearest to x, 2^x is 2^k e^((x - k) ln 2).
  static V exp2(V x, V /*unused*/) {
    constexpr int kMantissa = std::numeric_limits<T>::digits - 1;
    constexpr int kBias = std::numeric_limits<T>::max_exponent - 1;
    // Adding it rounds x, and leaves the biased exponent of 2^k in the low bits.
    constexpr T kRounder = static_cast<T>((int64_t{3} << (kMantissa - 1)) + kBias);
    const V rounded = x + kRounder;
    const V fraction = x - (rounded - kRounder);
    const V scale = as_lanes_of<T>(as_lanes_of<tw::BitsOf<T>>(rounded) << kMantissa);
    return only_where(abs(x) < T{kBias - 2}, scale * E::exp(fraction * std::numbers::ln2_v<T>));
  }

  static V expm1(V x, V /*unused*/) {
    return only_where(x < kExpLimit, copy_sign(E::exp_minus_one(at_least(x, -kExpLimit)), x));
  }

  static V sinh(V x, V /*unused*/) {
    const V grown = E::exp_minus_one(abs(x));
    return only_where(abs(x) < kExpLimit, copy_sign((grown + grown / (grown + 1)) * T{0.5}, x));
  }

  static V cosh(V x, V /*unused*/) {
    const V grown = E::exp(abs(x));
    return only_where(abs(x) < kExpLimit, grown * T{0.5} + T{0.5} / grown);
  }

  // Below 1 this is Taylor's series. From there on it is 1 - 2 Phi(-sqrt(2) |x|), where Phi is the
  // normal distribution's function.
  static V erf(V x, V /*unused*/) {
    const V square = x * x;
    V series = {};
    [&]<int... N>(std::integer_sequence<int, N...>) {
      ((series = mul_add(series, -square, splat(kErfTerm<10 - N>))), ...);
    }
    (std::make_integer_sequence<int, 11>());
    const V a = at_most(abs(x) * std::numbers::sqrt2_v<T>, tw::real::kNormalTailEnd);
    const V tail = normal_tail_factor(a) * E::exp(-square);
    return abs(x) < 1 ? x * series : copy_sign(1 - 2 * tail, x);
  }
  template <int N>
  static constexpr T kErfTerm = static_cast<T>(2 * std::numbers::inv_sqrtpi /
                                               (kFactorial<N> * (2 * N + 1)));

  // e^(y log x) loses about 7 bits, so it is computed in f64.
  static V pow(V x, V y) {
    using Wide = Vector<double>;
    Wide bases[2];
    Wide exponents[2];
    widen_halves(bases, x);
    widen_halves(exponents, y);
    const auto power = [&](int half) {
      const Wide log = from_highway<Wide>(hn::Log(TagOf<Wide>(), to_highway(bases[half])));
      return convert_lanes<float>(Exponential<double>::exp(exponents[half] * log));
    };
    const Vector<float, kLanes<double>> halves[] = {power(0), power(1)};
    return only_where(is_between(0, x, kLargest) & (abs(y) < kLargest),
                      __builtin_bit_cast(V, halves));
  }
};
#else
// Highway would emulate these a lane at a time, which is slower than libm.
template <class T>
struct PortableMath {
  static constexpr std::nullptr_t form_of(Op /*op*/) { return nullptr; }
};
#endif

}  // namespace tadwise::cpu::TADWISE_ISA
