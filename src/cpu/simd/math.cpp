// The real functions that chains do not have. They come from glibc's vector library, or where that
// lacks one from libm.
#include <math.h>

#include "cpu/simd/exp.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T, class Function>
TADWISE_INLINE void for_vectors(void* out, const Argument& a, const Argument& b, const Argument& c,
                                size_t count, const Function& function) {
  const Argument first = a;
  const Argument second = b;
  const Argument third = c;
  for (size_t chunk = 0; chunk < count; chunk += kChunk) {
    const auto at = [&](const Argument& argument) {
      return static_cast<const T*>(argument.data) + (chunk & argument.mask);
    };
    // All are computed before any is stored, so that their chains can be interleaved.
    Vector<T> results[kChunk / kLanes<T>];
    for (int lane = 0; lane < kChunk; lane += kLanes<T>) {
      results[lane / kLanes<T>] =
          function(load(at(first) + lane), load(at(second) + lane), load(at(third) + lane));
    }
    for (int lane = 0; lane < kChunk; lane += kLanes<T>)
      store(static_cast<T*>(out) + chunk + lane, results[lane / kLanes<T>]);
  }
}

template <class T>
T lane_of(T (*function)(T), T a, T /*b*/) {
  return function(a);
}
template <class T>
T lane_of(T (*function)(T, T), T a, T b) {
  return function(a, b);
}

template <class T, class Function>
TADWISE_INLINE Vector<T> by_lane(Vector<T> a, Vector<T> b, const Function& function) {
  T first[kLanes<T>];
  T second[kLanes<T>];
  store(first, a);
  store(second, b);
  for (int lane = 0; lane < kLanes<T>; ++lane) first[lane] = function(first[lane], second[lane]);
  return load(first);
}

// Function gives the scalar function, its name and its arity.
template <class T, class Function>
Vector<T> from_library(Vector<T> a, Vector<T> b) {
#if TADWISE_WIDE_X86
  static char not_looked_up;
  static void* found = &not_looked_up;
  void* vectorized = __atomic_load_n(&found, __ATOMIC_RELAXED);
  if (vectorized == &not_looked_up) {
    vectorized = find_vector_function(HWY_TARGET == HWY_AVX2 ? 'd' : 'e', kLanes<T>,
                                      Function::kArity, Function::kName, sizeof(T) == 4);
    __atomic_store_n(&found, vectorized, __ATOMIC_RELAXED);
  }
  using Raw = decltype(a.raw);
  if (vectorized != nullptr)
    return Vector<T>{reinterpret_cast<Raw (*)(Raw, Raw)>(vectorized)(a.raw, b.raw)};
#endif
  return by_lane<T>(a, b, [](T x, T y) { return Function::of(x, y); });
}

#define TADWISE_LIBRARY_FUNCTION(function, arity)                                      \
  struct function##_function {                                                         \
    [[maybe_unused]] static constexpr const char* kName = #function;                   \
    [[maybe_unused]] static constexpr int kArity = arity;                              \
    static float of(float a, float b) { return lane_of<float>(function##f, a, b); }    \
    static double of(double a, double b) { return lane_of<double>(::function, a, b); } \
  };
// clang-format off
#define TADWISE_LIBRARY_OPERATORS(X)                                                             \
  X(exp2, 1) X(expm1, 1) X(log, 1) X(log2, 1) X(log10, 1) X(log1p, 1) X(sin, 1) X(cos, 1)        \
  X(tan, 1) X(asin, 1) X(acos, 1) X(atan, 1) X(sinh, 1) X(cosh, 1) X(erf, 1) X(atan2, 2) X(pow, 2)
// clang-format on
TADWISE_LIBRARY_OPERATORS(TADWISE_LIBRARY_FUNCTION)
TADWISE_LIBRARY_FUNCTION(erfc, 1)

template <class T>
struct Functions {
  using V = Vector<T>;
  using E = Exponential<T>;

  TADWISE_INLINE static V gelu(V x) {
    const V scaled = hn::Mul(x, all(static_cast<T>(-0.70710678118654752440)));
    return hn::Mul(E::finite_below(x),
                   hn::Mul(from_library<T, erfc_function>(scaled, scaled), all(T{0.5})));
  }

  TADWISE_INLINE static V logaddexp(V a, V b) {
    const V small = E::exact(hn::IfThenZeroElse(hn::Eq(a, b), hn::Neg(hn::Abs(hn::Sub(a, b)))));
    return hn::Add(hn::IfThenElse(hn::Gt(a, b), a, b),
                   from_library<T, log1p_function>(small, small));
  }

  static T remainder(T a, T b) {
    return static_cast<T>(fmod(static_cast<double>(a), static_cast<double>(b)));
  }

  // Highway's own is not fused on every target.
  TADWISE_INLINE static V fused(V a, V b, V c) {
#if TADWISE_WIDE_X86
    return hn::MulAdd(a, b, c);
#else
    T addends[kLanes<T>];
    store(addends, c);
    const T* addend = addends;
    return by_lane<T>(a, b, [&](T x, T y) {
      return sizeof(T) == 4 ? static_cast<T>(fmaf(x, y, *addend++))
                            : static_cast<T>(::fma(static_cast<double>(x), static_cast<double>(y),
                                                   static_cast<double>(*addend++)));
    });
#endif
  }
};

#define TADWISE_CASE(name, formula)                                                               \
  case Op::name:                                                                                  \
    return [](void* out, const Argument& x, const Argument& y, const Argument& z, size_t count) { \
      for_vectors<T>(out, x, y, z, count,                                                         \
                     [](V a, [[maybe_unused]] V b, [[maybe_unused]] V c) { return formula; });    \
    };
#define TADWISE_LIBRARY_CASE(name, arity) \
  TADWISE_CASE(name, (from_library<T, name##_function>(a, b)))

template <class T>
Primitive real_primitive(Op op) {
  using V = Vector<T>;
  using F = Functions<T>;
  switch (op) {
    TADWISE_LIBRARY_OPERATORS(TADWISE_LIBRARY_CASE)
    TADWISE_CASE(fma, F::fused(a, b, c))
    TADWISE_CASE(gelu, F::gelu(a))
    TADWISE_CASE(softplus, F::logaddexp(a, all(T{0})))
    TADWISE_CASE(logaddexp, F::logaddexp(a, b))
    TADWISE_CASE(modulo, by_lane<T>(a, b, [](T p, T q) {
                   return tw::real::floored_remainder(q, F::remainder(p, q));
                 }))
    TADWISE_CASE(floor_divide, by_lane<T>(a, b, [](T p, T q) {
                   return static_cast<T>(
                       __builtin_nearbyint(tw::real::floored_quotient(p, q, F::remainder(p, q))));
                 }))
    default: return nullptr;
  }
}

}  // namespace

Primitive math_primitive(Op op, DType type) {
  return type == DType::f32 ? real_primitive<float>(op) : real_primitive<double>(op);
}

}  // namespace tadwise::cpu::TADWISE_ISA
