// What generated code builds on: elements as bits, conversions, and the operators.
#pragma once

// clang-format off
#include "platform.cuh"
#include "parameters.h"
// clang-format on

namespace tw {

// One element of each input, or each result.
template <int Count>
struct Cells {
  u64 bits[Count > 0 ? Count : 1];
};

template <class T>
TW_FN T from_bits(u64 bits) {
  if constexpr (kSame<T, bool>) {
    return bits != 0;
  } else {
    return bit_cast<T>(static_cast<BitsOf<T>>(bits));
  }
}

template <class T>
TW_FN u64 to_bits(T value) {
  if constexpr (kSame<T, bool>) {
    return value ? 1 : 0;
  } else {
    return bit_cast<BitsOf<T>>(value);
  }
}

// For scratch memory, which is small.
template <class T>
TW_FN T* global_pointer(u64 address) {
  return reinterpret_cast<T*>(address);
}

template <int Bytes>
TW_FN u64 load_bits(u64 address) {
  u32 words[2] = {};
  load_global<Bytes>(address, words);
  return words[0] | u64{words[1]} << 32;
}

template <int Bytes>
TW_FN void store_bits(u64 address, u64 bits) {
  const u32 words[2] = {static_cast<u32>(bits), static_cast<u32>(bits >> 32)};
  store_global<Bytes>(address, words);
}

template <class Narrow>
constexpr bool kNarrowsInHardware = kIsNarrow<Narrow>&& kArch >= (sizeof(Narrow) == 2 ? 80 : 89);

template <class Narrow>
TW_FN u32 narrow_pair(f32 low, f32 high) {
  if constexpr (kSame<Narrow, f16>) {
    return narrow_f16_pair(low, high);
  } else if constexpr (kSame<Narrow, bf16>) {
    return narrow_bf16_pair(low, high);
  } else if constexpr (kSame<Narrow, f8_e4m3fn>) {
    return narrow_e4m3_pair(low, high);
  } else {
    // Infinity's code follows that of the largest value.
    return narrow_e5m2_pair(low, high) + (fabsf(low) == real::infinity<f32>() ? 1 : 0) +
           (fabsf(high) == real::infinity<f32>() ? 256 : 0);
  }
}

// `convert`, with the hardware's instructions where it has them.
template <class To, class From>
TW_FN To cast(From x) {
  if constexpr (kSame<From, f16>) {
    return cast<To>(widen_f16(x.bits));
  } else if constexpr (kSame<From, f8_e5m2>) {
    return cast<To>(widen_f16(static_cast<u16>(x.bits << 8)));
  } else if constexpr (kSame<From, f8_e4m3fn> && kArch >= 89) {
    return cast<To>(widen_e4m3(x.bits));
  } else if constexpr (kNarrowsInHardware<To>) {
    return from_bits<To>(narrow_pair<To>(round_to_odd(x), 0));
  } else {
    return convert<To>(x);
  }
}

// e^x for x that is at most a little above 0. In f32 its error grows to 3e-6 at -60.
TW_FN f32 decay(f32 x) { return quick_exp2(x * 1.4426950408889634F); }
TW_FN f64 decay(f64 x) { return ::exp(x); }

namespace real {

#define TW_FROM_LIBRARY(name, function) \
  template <class T, class... More>     \
  TW_FN T name(T x, More... more) {     \
    if constexpr (kSame<T, f32>) {      \
      return ::function##f(x, more...); \
    } else {                            \
      return ::function(x, more...);    \
    }                                   \
  }
#define TW_AS_IN_LIBRARY(name) TW_FROM_LIBRARY(name, name)
TW_FROM_LIBRARY(abs, fabs)
TW_FROM_LIBRARY(round, rint)
TW_AS_IN_LIBRARY(floor)
TW_AS_IN_LIBRARY(ceil)
TW_AS_IN_LIBRARY(trunc)
TW_AS_IN_LIBRARY(sqrt)
TW_AS_IN_LIBRARY(rsqrt)
TW_AS_IN_LIBRARY(fma)
TW_AS_IN_LIBRARY(fmod)
TW_AS_IN_LIBRARY(pow)
TW_AS_IN_LIBRARY(exp)
TW_AS_IN_LIBRARY(exp2)
TW_AS_IN_LIBRARY(expm1)
TW_AS_IN_LIBRARY(log)
TW_AS_IN_LIBRARY(log2)
TW_AS_IN_LIBRARY(log10)
TW_AS_IN_LIBRARY(log1p)
TW_AS_IN_LIBRARY(sin)
TW_AS_IN_LIBRARY(cos)
TW_AS_IN_LIBRARY(tan)
TW_AS_IN_LIBRARY(asin)
TW_AS_IN_LIBRARY(acos)
TW_AS_IN_LIBRARY(atan)
TW_AS_IN_LIBRARY(atan2)
TW_AS_IN_LIBRARY(sinh)
TW_AS_IN_LIBRARY(cosh)
TW_AS_IN_LIBRARY(tanh)
TW_AS_IN_LIBRARY(erf)
TW_AS_IN_LIBRARY(erfc)
#undef TW_AS_IN_LIBRARY
#undef TW_FROM_LIBRARY

// These hide the portable templates where one instruction does the job.
TW_FN f32 min(f32 a, f32 b) {
  if constexpr (kArch >= 80) return min_or_nan(a, b);
  return min<f32>(a, b);
}
TW_FN f32 max(f32 a, f32 b) {
  if constexpr (kArch >= 80) return max_or_nan(a, b);
  return max<f32>(a, b);
}

template <class T>
TW_FN T modulo(T a, T b) {
  return floored_remainder(b, fmod(a, b));
}
template <class T>
TW_FN T floor_divide(T a, T b) {
  return round(floored_quotient(a, b, fmod(a, b)));
}

template <class T>
TW_FN bool isnan(T x) {
  return x != x;
}
template <class T>
TW_FN bool isinf(T x) {
  return abs(x) == infinity<T>();
}

template <class T>
TW_FN T sigmoid(T x) {
  const T small = exp(-abs(x));
  const T numerator = x < 0 ? small : T{1};
  if constexpr (kSame<T, f32>) {
    return numerator * quick_reciprocal(1 + small);
  } else {
    return numerator / (1 + small);
  }
}

// The factor is held finite so that -inf gives -0, the limit.
template <class T>
TW_FN T silu(T x) {
  return max(x, -largest<T>()) * sigmoid(x);
}
template <class T>
TW_FN T gelu(T x) {
  return max(x, -largest<T>()) * (T{0.5} * erfc(x * static_cast<T>(-0.70710678118654752440)));
}

template <class T>
TW_FN T softplus(T x) {
  return max(x, T{0}) + log1p(exp(-abs(x)));
}
template <class T>
TW_FN T logaddexp(T a, T b) {
  return max(a, b) + log1p(exp(a == b ? T{0} : -abs(a - b)));
}

}  // namespace real
}  // namespace tw
