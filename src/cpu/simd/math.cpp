// The float functions that need a math library. Each is taken from glibc's vector library, libmvec,
// which is searched at the function's first use. Where that has none, a form from portable_math.h
// does the lanes that it covers, and libm does the rest one by one.
#include "cpu/simd/math.h"

#include <math.h>

#include "cpu/simd/portable_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// The letter by which libmvec names this instruction set, or 0 if we do not use it here.
constexpr char kVectorAbi = TADWISE_HAS_AVX512       ? 'e'
                            : HWY_TARGET == HWY_AVX2 ? 'd'
                            : HWY_ARCH_ARM           ? 'n'
                                                     : 0;

// A function of libm with one or two arguments, and its vector form.
template <class T>
class LibraryFunction {
 public:
  using V = Vector<T>;
  // A function of one argument is called through this type too, and ignores the second register.
  using VectorForm = V (*)(V, V);

  constexpr LibraryFunction(const char* name, T (*scalar)(T), VectorForm portable)
      : name_(name), unary_(scalar), portable_(portable) {}
  constexpr LibraryFunction(const char* name, T (*scalar)(T, T), VectorForm portable)
      : name_(name), binary_(scalar), portable_(portable) {}

  TADWISE_INLINE V operator()(V a, V b) {
    const VectorForm vector_form = __atomic_load_n(&vector_form_, __ATOMIC_RELAXED);
    return vector_form != nullptr ? vector_form(a, b) : without_vector_form(a, b);
  }

 private:
  // Threads may search at the same time, and then find the same function.
  [[gnu::noinline]] V without_vector_form(V a, V b) {
    if (kVectorAbi != 0 && !__atomic_load_n(&is_missing_, __ATOMIC_RELAXED)) {
      const auto found = reinterpret_cast<VectorForm>(find_vector_function(
          kVectorAbi, kLanes<T>, unary_ != nullptr ? 1 : 2, name_, sizeof(T) == 4));
      if (found != nullptr) {
        __atomic_store_n(&vector_form_, found, __ATOMIC_RELAXED);
        return found(a, b);
      }
      __atomic_store_n(&is_missing_, true, __ATOMIC_RELAXED);
    }
    const V covered = portable_ != nullptr ? portable_(a, b) : splat(static_cast<T>(NAN));
    // NOLINTNEXTLINE(misc-redundant-expression)
    return any_true(covered != covered) ? with_nans_from_libm(covered, a, b) : covered;
  }

  [[gnu::noinline]] V with_nans_from_libm(V covered, V a, V b) const {
    T results[kLanes<T>];
    T first[kLanes<T>];
    T second[kLanes<T>];
    store(results, covered);
    store(first, a);
    store(second, b);
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      if (!__builtin_isnan(results[lane])) continue;
      results[lane] = unary_ != nullptr ? unary_(first[lane]) : binary_(first[lane], second[lane]);
    }
    return load(results);
  }

  const char* name_;
  T (*unary_)(T) = nullptr;
  T (*binary_)(T, T) = nullptr;
  VectorForm portable_;  // may be null
  VectorForm vector_form_ = nullptr;
  bool is_missing_ = false;
};

// Stores `function(a, b, c)` for each vector of the arguments.
template <class T, class Function>
TADWISE_INLINE void for_vectors(void* out, Chunks a, Chunks b, Chunks c, size_t count,
                                Function&& function) {
  TADWISE_NO_UNROLL
  for (size_t index = 0; index < count; index += kLanes<T>) {
    const auto at = [&](const Chunks& argument) {
      return load(static_cast<const T*>(argument.data) + (index & argument.mask));
    };
    store(static_cast<T*>(out) + index, function(at(a), at(b), at(c)));
  }
}

// The Chebyshev interpolants of the normal quantile's f, as polynomials in sqrt(w + 1) - 2.5, from
// the highest power down.
template <class T>
constexpr T kQuantileSeries[] = {
    -2.7229268210397604e-12, -1.1201652500167066e-12, 7.2471956803543848e-11,
    1.3560816325189707e-11,  -9.0663323114479958e-10, 5.6220019426806655e-11,
    7.0717188592047502e-9,   -2.4927202181501475e-9,  -3.8236339657004594e-8,
    2.7383386509863349e-8,   1.4843873220270015e-7,   -1.8276225782950022e-7,
    -3.9543117763085906e-7,  8.6120033431077831e-7,   4.8760923460554707e-7,
    -2.9690371798225832e-6,  1.6218701715090035e-6,   6.9972893689627019e-6,
    -1.3076147507103774e-5,  -6.0647340005908549e-6,  4.848661112918856e-5,
    -3.917708951373424e-5,   -1.0789585113853131e-4,  2.5477842475053602e-4,
    4.2434711552925371e-5,   -8.6680389327491622e-4,  8.8993058099668214e-4,
    1.6988706835032512e-3,   -4.821355047916682e-3,   5.3102860711146957e-4,
    0.014191764802303255,    -0.020196310977950631,   -0.01484374902143446,
    0.089059202893893481,    -0.13956694373373179,    0.088768673272271832,
    2.9712306792470479,      6.0324314091355406};
template <>
constexpr float kQuantileSeries<float>[] = {
    7.2106927e-7F,  -8.86790268e-6F, 3.01439874e-6F, 1.07159303e-4F,  -1.25255232e-4F,
    -5.4619005e-4F, 1.04993414e-3F,  1.29529623e-3F, -4.91066918e-3F, 8.33415117e-4F,
    0.0142158438F,  -0.0203253069F,  -0.0148445949F, 0.0890870837F,   -0.139567634F,
    0.0887663308F,  2.97123074F,     6.03243144F};

// These choose among the overloads of a libm function's name.
using Unary = double (*)(double);
using Binary = double (*)(double, double);

template <class T>
struct MathLoops {
  using V = Vector<T>;
  using E = Exponential<T>;

  // Stores a vector's remainders, unless a quotient is too large for that; and returns whether it
  // has. A small quotient rounds to the true one or to one more, and with the true one a fused
  // remainder is exact.
  TADWISE_INLINE static bool store_small_fmod(T* out, V a, V b) {
    constexpr auto kRounder = static_cast<T>(sizeof(T) == 4 ? 0x1p23 : 0x1p52);
    const V ratio = abs(a) / abs(b);
    if (!TADWISE_HAS_FMA ||
        any_true(~((ratio < kRounder / 4) & (abs(b) < tw::real::infinity<T>()))))
      return false;
    const V nearest = (ratio + kRounder) - kRounder;
    const V quotient = mul_add(-nearest, abs(b), abs(a)) < 0 ? nearest - 1 : nearest;
    store(out, copy_sign(mul_add(-quotient, abs(b), abs(a)), a));
    return true;
  }

  // libmvec has no fmod, so the remainders of large quotients come from libm. `Formula(a, b,
  // remainder)` is then applied in a loop of its own, which the compiler vectorises.
  template <T (*Formula)(T, T, T)>
  static void loop_after_fmod(void* out, const Chunks& a, const Chunks& b, const Chunks& /*c*/,
                              size_t count) {
    for (size_t chunk = 0; chunk < count; chunk += kChunk) {
      const T* x = static_cast<const T*>(a.data) + (chunk & a.mask);
      const T* y = static_cast<const T*>(b.data) + (chunk & b.mask);
      T* results = static_cast<T*>(out) + chunk;
      for (int first = 0; first < kChunk; first += kLanes<T>) {
        if (store_small_fmod(results + first, load(x + first), load(y + first))) continue;
        for (int i = first; i < first + kLanes<T>; ++i)
          results[i] = static_cast<T>(::fmod(static_cast<double>(x[i]), static_cast<double>(y[i])));
      }
#pragma omp simd
      for (int i = 0; i < kChunk; ++i) results[i] = Formula(x[i], y[i], results[i]);
    }
  }

  // Picks the float or the double version of a libm function.
  template <class OfFloats, class OfDoubles>
  static constexpr auto pick(OfFloats of_floats, OfDoubles of_doubles) {
    if constexpr (sizeof(T) == 4) {
      return of_floats;
    } else {
      return of_doubles;
    }
  }
#define TADWISE_LIBM(Arity, name)                                        \
  LibraryFunction<T>(#name, pick(::name##f, static_cast<Arity>(::name)), \
                     PortableMath<T>::form_of(Op::name))

  TADWISE_INLINE static V gelu(V x) {
    if constexpr (sizeof(T) == 4) {
      const V a = at_most(abs(x), tw::real::kNormalTailEnd);
      return mul_add(-a * normal_tail_factor(a), E::exp(a * a * T{-0.5}), at_least(x, -0.0F));
    } else {
      static constinit LibraryFunction<T> erfc = TADWISE_LIBM(Unary, erfc);
      const V scaled = x * static_cast<T>(-0.70710678118654752440);
      return E::finite_below(x) * (erfc(scaled, scaled) * T{0.5});
    }
  }

  // One vector's formula is too long a chain for the processor to overlap with the next one's, so
  // several are interleaved.
  TADWISE_FLATTEN static void gelu_loop(void* out, const Chunks& a, const Chunks& /*b*/,
                                        const Chunks& /*c*/, size_t count) {
    const Chunks x = a;
    in_fours(
        static_cast<int>(count), kLanes<T>,
        [&](size_t index) { return gelu(load(static_cast<const T*>(x.data) + (index & x.mask))); },
        [&](size_t index, V made) { store(static_cast<T*>(out) + index, made); });
  }

  // The common exponents take one correctly rounded operation. Each lane goes by its own exponent,
  // so that its result does not depend on its neighbours.
  TADWISE_INLINE static V pow(V x, V y, V /*unused*/) {
    static constinit LibraryFunction<T> library = TADWISE_LIBM(Binary, pow);
    const auto is_root = (y == T{0.5}) & (x > 0);
    V power = x * x;
    if (!any_true(y != 2)) return power;
    if (any_true(y == -1)) power = y == -1 ? 1 / x : power;
    if (any_true(is_root)) power = is_root ? square_root(x) : power;
    const auto is_other = ~((y == 2) | (y == -1) | is_root);
    if (any_true(is_other)) power = is_other ? library(x, y) : power;
    return power;
  }

  // One exponent for all the elements is looked at only once.
  TADWISE_FLATTEN static void pow_loop(void* out, const Chunks& a, const Chunks& b, const Chunks& c,
                                       size_t count) {
    const T exponent = b.mask == 0 ? *static_cast<const T*>(b.data) : 0;
    if (exponent == 2) return for_vectors<T>(out, a, a, a, count, [](V x, V, V) { return x * x; });
    if (exponent == -1) return for_vectors<T>(out, a, a, a, count, [](V x, V, V) { return 1 / x; });
    for_vectors<T>(out, a, b, c, count, pow);
  }

  // It takes two passes, since one vector's exponential and logarithm together are too long a chain
  // for the processor to overlap with the next vector's.
  TADWISE_FLATTEN static void logaddexp(void* out, const Chunks& a, const Chunks& b,
                                        const Chunks& /*c*/, size_t count) {
    static constinit LibraryFunction<T> log1p = TADWISE_LIBM(Unary, log1p);
    // Equal infinities would have a NaN as their difference.
    for_vectors<T>(out, a, b, b, count,
                   [](V x, V y, V /*unused*/) { return E::exp(x == y ? V{} : -abs(x - y)); });
    for_vectors<T>(out, a, b, {out, kEveryChunk}, count,
                   [](V x, V y, V small) { return max(x, y) + log1p(small, small); });
  }

  static void softplus(void* out, const Chunks& a, const Chunks& /*b*/, const Chunks& c,
                       size_t count) {
    static constexpr T kZeros[kChunk] = {};
    logaddexp(out, a, {kZeros, 0}, c, count);
  }

  // The quantile is (u - 1/2) f(w), with w = -log(4 u (1 - u)), as in Giles's "Approximating the
  // erfinv function". The first factor is exact, so nothing cancels near the median. A uniform u is
  // at least 2^-24 from 0 and 1, so w is below 15.3, and one polynomial covers all of f.
  TADWISE_FLATTEN static void normal_quantile(void* out, const Chunks& a, const Chunks& /*b*/,
                                              const Chunks& /*c*/, size_t count) {
    static constinit LibraryFunction<T> log = TADWISE_LIBM(Unary, log);
    for_vectors<T>(out, a, a, a, count, [](V u, V /*unused*/, V /*unused*/) {
      const V product = 4 * u * (1 - u);
      return log(product, product);
    });
    for_vectors<T>(out, a, {out, kEveryChunk}, a, count, [](V u, V minus_w, V /*unused*/) {
      const V t = square_root(1 - minus_w) - T{2.5};
      V f = {};
      for (const T coefficient : kQuantileSeries<T>) f = mul_add(f, t, splat(coefficient));
      return (u - T{0.5}) * f;
    });
  }

  TADWISE_INLINE static T fmod(T /*a*/, T /*b*/, T remainder) { return remainder; }
  TADWISE_INLINE static T modulo(T /*a*/, T b, T remainder) {
    return tw::real::floored_remainder(b, remainder);
  }
  TADWISE_INLINE static T floor_divide(T a, T b, T remainder) {
    return static_cast<T>(__builtin_nearbyint(tw::real::floored_quotient(a, b, remainder)));
  }

  // Each function has a loop of its own, because a call with one target is predicted best.
#define TADWISE_LIBM_CASE(Arity, name)                                                    \
  case Op::name:                                                                          \
    return [](void* out, const Chunks& a, const Chunks& b, const Chunks&, size_t count) { \
      static constinit LibraryFunction<T> function = TADWISE_LIBM(Arity, name);           \
      for_vectors<T>(out, a, b, b, count, [](V x, V y, V) { return function(x, y); });    \
    };

  static Primitive select(Op op) {
    switch (op) {
      TADWISE_LIBM_CASE(Unary, exp2)
      TADWISE_LIBM_CASE(Unary, expm1)
      TADWISE_LIBM_CASE(Unary, log)
      TADWISE_LIBM_CASE(Unary, log2)
      TADWISE_LIBM_CASE(Unary, log10)
      TADWISE_LIBM_CASE(Unary, log1p)
      TADWISE_LIBM_CASE(Unary, sin)
      TADWISE_LIBM_CASE(Unary, cos)
      TADWISE_LIBM_CASE(Unary, tan)
      TADWISE_LIBM_CASE(Unary, asin)
      TADWISE_LIBM_CASE(Unary, acos)
      TADWISE_LIBM_CASE(Unary, atan)
      TADWISE_LIBM_CASE(Unary, sinh)
      TADWISE_LIBM_CASE(Unary, cosh)
      TADWISE_LIBM_CASE(Unary, erf)
      TADWISE_LIBM_CASE(Unary, erfc)
      TADWISE_LIBM_CASE(Unary, asinh)
      TADWISE_LIBM_CASE(Unary, acosh)
      TADWISE_LIBM_CASE(Unary, atanh)
      TADWISE_LIBM_CASE(Unary, cbrt)
      TADWISE_LIBM_CASE(Binary, hypot)
      TADWISE_LIBM_CASE(Binary, atan2)
      case Op::pow: return pow_loop;
      case Op::fmod: return loop_after_fmod<fmod>;
      case Op::modulo: return loop_after_fmod<modulo>;
      case Op::floor_divide: return loop_after_fmod<floor_divide>;
      case Op::gelu: return gelu_loop;
      case Op::normal_quantile: return normal_quantile;
      case Op::softplus: return softplus;
      case Op::logaddexp: return logaddexp;
      default: return nullptr;
    }
  }
};

#undef TADWISE_LIBM
#undef TADWISE_LIBM_CASE

}  // namespace

Primitive math_primitive(Op op, DType type) {
  return type == DType::f32 ? MathLoops<float>::select(op) : MathLoops<double>::select(op);
}

}  // namespace tadwise::cpu::TADWISE_ISA
