// The operators that are a few instructions each and that chains do not have, as plain loops over
// whole chunks, which the compiler vectorises.
#include "cpu/simd/target.h"

// Some operators have no vector form on some targets.
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class First, class T, class Function>
TADWISE_INLINE void for_elements(void* out, const Argument& a, const Argument& b, const Argument& c,
                                 size_t count, const Function& function) {
  using Value = decltype(function(First{}, T{}, T{}));
  using Result = tw::Either<tw::kSame<Value, bool>, tw::i32, Value>;
  const Argument first = a;
  const Argument second = b;
  const Argument third = c;
  for (size_t chunk = 0; chunk < count; chunk += kChunk) {
    const First* x = static_cast<const First*>(first.data) + (chunk & first.mask);
    const T* y = static_cast<const T*>(second.data) + (chunk & second.mask);
    const T* z = static_cast<const T*>(third.data) + (chunk & third.mask);
    Result* results = static_cast<Result*>(out) + chunk;
#pragma omp simd
    for (int i = 0; i < kChunk; ++i) results[i] = function(x[i], y[i], z[i]);
  }
}

#define TADWISE_CASE_WITH(First, name, formula)                                                   \
  case Op::name:                                                                                  \
    return [](void* out, const Argument& x, const Argument& y, const Argument& z, size_t count) { \
      for_elements<First, T>(                                                                     \
          out, x, y, z, count,                                                                    \
          [](First a, [[maybe_unused]] T b, [[maybe_unused]] T c) { return formula; });           \
    };
#define TADWISE_CASE(name, formula) TADWISE_CASE_WITH(T, name, formula)
#define TADWISE_INTEGER_CASE(name, ...) TADWISE_CASE(name, tw::integer::name(__VA_ARGS__))
#define TADWISE_BUILTIN(name)                                                  \
  (sizeof(T) == 4 ? static_cast<T>(__builtin_##name##f(static_cast<float>(a))) \
                  : static_cast<T>(__builtin_##name(a)))

template <class T>
Primitive integer_primitive(Op op) {
  switch (op) {
    TADWISE_INTEGER_CASE(add, a, b)
    TADWISE_INTEGER_CASE(subtract, a, b)
    TADWISE_INTEGER_CASE(multiply, a, b)
    TADWISE_INTEGER_CASE(floor_divide, a, b)
    TADWISE_INTEGER_CASE(modulo, a, b)
    TADWISE_INTEGER_CASE(pow, a, b)
    TADWISE_INTEGER_CASE(negate, a)
    TADWISE_INTEGER_CASE(abs, a)
    TADWISE_INTEGER_CASE(sign, a)
    TADWISE_INTEGER_CASE(min, a, b)
    TADWISE_INTEGER_CASE(max, a, b)
    TADWISE_INTEGER_CASE(bit_and, a, b)
    TADWISE_INTEGER_CASE(bit_or, a, b)
    TADWISE_INTEGER_CASE(bit_xor, a, b)
    TADWISE_INTEGER_CASE(shift_left, a, b)
    TADWISE_INTEGER_CASE(shift_right, a, b)
    default: return nullptr;
  }
}

template <class T>
Primitive real_primitive(Op op) {
  switch (op) {
    TADWISE_CASE(sign, tw::real::sign(a))
    TADWISE_CASE(copysign, tw::real::copysign(a, b))
    TADWISE_CASE(floor, TADWISE_BUILTIN(floor))
    TADWISE_CASE(ceil, TADWISE_BUILTIN(ceil))
    TADWISE_CASE(trunc, TADWISE_BUILTIN(trunc))
    TADWISE_CASE(round, TADWISE_BUILTIN(nearbyint))
    TADWISE_CASE(isnan, a != a)
    TADWISE_CASE(isinf, TADWISE_BUILTIN(fabs) == tw::real::infinity<T>())
    TADWISE_CASE(isfinite, TADWISE_BUILTIN(fabs) < tw::real::infinity<T>())
    default: return math_primitive(op, sizeof(T) == 4 ? DType::f32 : DType::f64);
  }
}

}  // namespace

Primitive primitive(Op op, DType type) {
  return with_value_type(type, [op]<class T>(T) -> Primitive {
    switch (op) {
      TADWISE_CASE_WITH(tw::i32, where, a != 0 ? b : c)
      TADWISE_CASE(less, a < b)
      TADWISE_CASE(less_equal, a <= b)
      TADWISE_CASE(greater, a > b)
      TADWISE_CASE(greater_equal, a >= b)
      TADWISE_CASE(equal, a == b)
      TADWISE_CASE(not_equal, a != b)
      default:
        if constexpr (tw::kIsReal<T>) {
          return real_primitive<T>(op);
        } else {
          return integer_primitive<T>(op);
        }
    }
  });
}

extern const Kernels kKernels;
const Kernels kKernels = {
    chain,         writer,           primitive,        to_stored,       to_values,
    write_indices, gather,           scatter,          expand,          copy,
    copy_fetching, stream,           finish_streaming, softmax_peaks,   softmax_logits,
    softmax_terms, softmax_gradient, softmax_rows,     softmax_columns, softmax_stored_columns,
    reducer};

}  // namespace tadwise::cpu::TADWISE_ISA
