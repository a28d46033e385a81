// The float operators that generated code calls, by their names in ir/operators.h. Those that need
// no math library are in core/scalar.h, which the CPU shares.
#pragma once

#include "base/shortcuts.cuh"

namespace tw {

// e^x for the terms of a softmax or a log-sum-exp, where x is at most a little above 0. In f32 it
// is two instructions, and its relative error grows to 3e-6 at -60.
TW_FN f32 fast_exp(f32 x) { return approximate_exp2(x * 1.4426950408889634F); }
TW_FN f64 fast_exp(f64 x) { return ::exp(x); }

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
TW_FROM_LIBRARY(round, rint)
TW_AS_IN_LIBRARY(floor)
TW_AS_IN_LIBRARY(ceil)
TW_AS_IN_LIBRARY(trunc)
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
TW_AS_IN_LIBRARY(asinh)
TW_AS_IN_LIBRARY(acosh)
TW_AS_IN_LIBRARY(atanh)
TW_AS_IN_LIBRARY(hypot)
TW_AS_IN_LIBRARY(cbrt)
TW_AS_IN_LIBRARY(fmin)
TW_AS_IN_LIBRARY(fmax)
TW_AS_IN_LIBRARY(nextafter)
TW_FROM_LIBRARY(normal_quantile, normcdfinv)
#undef TW_AS_IN_LIBRARY
#undef TW_FROM_LIBRARY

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
    return numerator * approximate_reciprocal(1 + small);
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

TW_FN f32 fast_reciprocal(f32 x) { return approximate_reciprocal(x); }
TW_FN f64 fast_reciprocal(f64 x) { return 1 / x; }

template <class T>
TW_FN T scaled_exp(T x, T shift, T factor) {
  return fast_exp(x - shift) * factor;
}

template <class T>
TW_FN T softplus(T x) {
  return max(x, T{0}) + log1p_of_fraction(exp(-abs(x)));
}
template <class T>
TW_FN T logaddexp(T a, T b) {
  return max(a, b) + log1p_of_fraction(exp(a == b ? T{0} : -abs(a - b)));
}

}  // namespace real
}  // namespace tw
