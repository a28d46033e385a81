// The operators that take a few instructions each, and that chains do not have. Each is a scalar
// formula inside a loop over one chunk, which the compiler vectorises.
#include "cpu/simd/math.h"
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// The first argument has type First, and the others have type T. A bool result is stored as i32.
template <class First, class T, class Function>
TADWISE_INLINE void for_elements(void* out, Chunks a, Chunks b, Chunks c, size_t count,
                                 const Function& function) {
  using Value = decltype(function(First{}, T{}, T{}));
  using Result = tw::Either<tw::kSame<Value, bool>, tw::i32, Value>;
  for (size_t chunk = 0; chunk < count; chunk += kChunk) {
    const First* x = static_cast<const First*>(a.data) + (chunk & a.mask);
    const T* y = static_cast<const T*>(b.data) + (chunk & b.mask);
    const T* z = static_cast<const T*>(c.data) + (chunk & c.mask);
    Result* results = static_cast<Result*>(out) + chunk;
#pragma omp simd
    for (int i = 0; i < kChunk; ++i) results[i] = function(x[i], y[i], z[i]);
  }
}

// Compilers make poor work of a loop that turns comparisons of 8-byte values into i32. So this one
// is written in vectors, and takes the lower half of each lane of two masks.
template <class T, class Compare, size_t... Lane>
TADWISE_INLINE void compare_vectors(void* out, Chunks a, Chunks b, size_t count,
                                    const Compare& compare,
                                    std::index_sequence<Lane...> /*lanes*/) {
  const auto mask_at = [&](size_t index) {
    return as_lanes_of<tw::i32>(compare(load(static_cast<const T*>(a.data) + (index & a.mask)),
                                        load(static_cast<const T*>(b.data) + (index & b.mask))));
  };
  for (size_t index = 0; index < count; index += kLanes<tw::i32>) {
    Vector<tw::i32> mask = mask_at(index);
    if constexpr (sizeof(T) == 8)
      mask = __builtin_shufflevector(mask, mask_at(index + kLanes<T>), (2 * Lane)...);
    store(static_cast<tw::i32*>(out) + index, mask & 1);
  }
}

#define TADWISE_COMPARISON(name, symbol)                                                  \
  case Op::name:                                                                          \
    return [](void* out, const Chunks& x, const Chunks& y, const Chunks&, size_t count) { \
      compare_vectors<T>(                                                                 \
          out, x, y, count, [](Vector<T> a, Vector<T> b) { return a symbol b; },          \
          std::make_index_sequence<kLanes<tw::i32>>());                                   \
    };

// A case for the operator `name`, whose `formula` is in terms of a, b and c.
#define TADWISE_CASE_WITH(First, name, formula)                                             \
  case Op::name:                                                                            \
    return [](void* out, const Chunks& x, const Chunks& y, const Chunks& z, size_t count) { \
      for_elements<First, T>(                                                               \
          out, x, y, z, count,                                                              \
          [](First a, [[maybe_unused]] T b, [[maybe_unused]] T c) { return formula; });     \
    };
#define TADWISE_CASE(name, formula) TADWISE_CASE_WITH(T, name, formula)
#define TADWISE_INTEGER_CASE(name, ...) TADWISE_CASE(name, tw::integer::name(__VA_ARGS__))
#define TADWISE_BUILTIN(name)                                                  \
  (sizeof(T) == 4 ? static_cast<T>(__builtin_##name##f(static_cast<float>(a))) \
                  : static_cast<T>(__builtin_##name(a)))

// The integer operators that give the same bits for signed and unsigned arguments, so that i64 and
// u64 can share their loops.
template <class T>
Primitive sign_blind_primitive(Op op) {
  switch (op) {
    TADWISE_INTEGER_CASE(add, a, b)
    TADWISE_INTEGER_CASE(subtract, a, b)
    TADWISE_INTEGER_CASE(multiply, a, b)
    TADWISE_INTEGER_CASE(negate, a)
    TADWISE_INTEGER_CASE(bit_and, a, b)
    TADWISE_INTEGER_CASE(bit_or, a, b)
    TADWISE_INTEGER_CASE(bit_xor, a, b)
    TADWISE_INTEGER_CASE(shift_left, a, b)
    default: return nullptr;
  }
}

template <class T>
Primitive integer_primitive(Op op) {
  switch (op) {
    TADWISE_INTEGER_CASE(pow, a, b)
    TADWISE_INTEGER_CASE(abs, a)
    TADWISE_INTEGER_CASE(sign, a)
    TADWISE_INTEGER_CASE(min, a, b)
    TADWISE_INTEGER_CASE(max, a, b)
    TADWISE_INTEGER_CASE(shift_right, a, b)
    default: return sign_blind_primitive<tw::BitsOf<T>>(op);
  }
}

// A chunk of narrow lanes may be less than a vector. So this takes whole vectors, with a broadcast
// argument's chunk repeated to fill one, and then the chunks that remain.
template <class T, class Function>
TADWISE_INLINE void for_narrow_elements(void* out, Chunks a, Chunks b, Chunks c, size_t count,
                                        const Function& function) {
  constexpr int kStep = kLanes<T>;
  size_t done = 0;
  if constexpr (kStep > kChunk) {
    const auto vector_at = [](const Chunks& argument, size_t index) {
      const T* elements = static_cast<const T*>(argument.data);
      return argument.mask == 0 ? splat(*elements) : load(elements + index);
    };
    for (; done + kStep <= count; done += kStep) {
      store(static_cast<T*>(out) + done,
            function(vector_at(a, done), vector_at(b, done), vector_at(c, done)));
    }
  }
  constexpr int kRest = kStep < kChunk ? kStep : kChunk;
  for (; done < count; done += kRest) {
    const auto at = [done](const Chunks& argument) {
      return load<T, kRest>(static_cast<const T*>(argument.data) + (done & argument.mask));
    };
    store(static_cast<T*>(out) + done, function(at(a), at(b), at(c)));
  }
}

// Every value is a T, even a bool. The count of a shift is a literal that is less than T's width.
template <class T>
Primitive narrow_primitive(Op op) {
  using Bits = tw::BitsOf<T>;
#define TADWISE_NARROW_CASE(name, formula)                                                    \
  case Op::name:                                                                              \
    return [](void* out, const Chunks& x, const Chunks& y, const Chunks& z, size_t count) {   \
      [[maybe_unused]] const int places =                                                     \
          *static_cast<const tw::u8*>(y.data) & (8 * sizeof(T) - 1);                          \
      for_narrow_elements<T>(                                                                 \
          out, x, y, z, count,                                                                \
          [&](auto a, [[maybe_unused]] auto b, [[maybe_unused]] auto c) { return formula; }); \
    };
  // Signed and unsigned lanes share these loops.
  if constexpr (tw::kSame<T, Bits>) {
    switch (op) {
      TADWISE_NARROW_CASE(add, a + b)
      TADWISE_NARROW_CASE(subtract, a - b)
      TADWISE_NARROW_CASE(multiply, a * b)
      TADWISE_NARROW_CASE(bit_and, a & b)
      TADWISE_NARROW_CASE(bit_or, a | b)
      TADWISE_NARROW_CASE(bit_xor, a ^ b)
      TADWISE_NARROW_CASE(equal, (a == b) & 1)
      TADWISE_NARROW_CASE(not_equal, (a != b) & 1)
      TADWISE_NARROW_CASE(where, a != 0 ? b : c)
      TADWISE_NARROW_CASE(shift_left, a << places)
      default: break;
    }
  }
  switch (op) {
    TADWISE_NARROW_CASE(min, min(a, b))
    TADWISE_NARROW_CASE(max, max(a, b))
    TADWISE_NARROW_CASE(less, (a < b) & 1)
    TADWISE_NARROW_CASE(less_equal, (a <= b) & 1)
    TADWISE_NARROW_CASE(greater, (a > b) & 1)
    TADWISE_NARROW_CASE(greater_equal, (a >= b) & 1)
    TADWISE_NARROW_CASE(shift_right, a >> places)
    default: return tw::kSame<T, Bits> ? nullptr : narrow_primitive<Bits>(op);
  }
#undef TADWISE_NARROW_CASE
}

// Among floats of one sign, neighbours have neighbouring bits.
template <class T>
TADWISE_INLINE T next_after(T from, T toward) {
  using Bits = tw::BitsOf<T>;
  const Bits step = (from < toward) == (from > 0) ? 1 : ~Bits{0};
  const T next = from == 0 ? tw::real::copysign(tw::bit_cast<T>(Bits{1}), toward)
                           : tw::bit_cast<T>(tw::bit_cast<Bits>(from) + step);
  return from == toward ? toward : __builtin_isunordered(from, toward) ? from + toward : next;
}

template <class T>
Primitive float_primitive(Op op) {
  switch (op) {
    TADWISE_CASE(fmin, tw::real::min(a != a ? b : a, b != b ? a : b))
    TADWISE_CASE(fmax, tw::real::max(a != a ? b : a, b != b ? a : b))
    TADWISE_CASE(nextafter, next_after(a, b))
    TADWISE_CASE(sign, tw::real::sign(a))
    TADWISE_CASE(copysign, tw::real::copysign(a, b))
    TADWISE_CASE(floor, TADWISE_BUILTIN(floor))
    TADWISE_CASE(ceil, TADWISE_BUILTIN(ceil))
    TADWISE_CASE(trunc, TADWISE_BUILTIN(trunc))
    TADWISE_CASE(round, TADWISE_BUILTIN(nearbyint))
    TADWISE_CASE(isnan, a != a)
    TADWISE_CASE(isinf, TADWISE_BUILTIN(fabs) == tw::real::infinity<T>())
    TADWISE_CASE(isfinite, TADWISE_BUILTIN(fabs) < tw::real::infinity<T>())
    default: return math_primitive(op, kTypeOf<T>);
  }
}

template <class T>
Primitive primitive_for(Op op) {
  switch (op) {
    TADWISE_CASE_WITH(tw::i32, where, a != 0 ? b : c)
    TADWISE_COMPARISON(less, <)
    TADWISE_COMPARISON(less_equal, <=)
    TADWISE_COMPARISON(greater, >)
    TADWISE_COMPARISON(greater_equal, >=)
    TADWISE_COMPARISON(equal, ==)
    TADWISE_COMPARISON(not_equal, !=)
    default:
      if constexpr (tw::kIsReal<T>) {
        return float_primitive<T>(op);
      } else {
        return integer_primitive<T>(op);
      }
  }
}

#undef TADWISE_COMPARISON
#undef TADWISE_CASE_WITH
#undef TADWISE_CASE
#undef TADWISE_INTEGER_CASE
#undef TADWISE_BUILTIN

}  // namespace

Primitive primitive(Op op, DType type) {
  if (op == Op::uniform) return draw_uniform;
  if ((op == Op::floor_divide || op == Op::modulo) && !is_float(type))
    return integer_division(op, type);
  if (type == DType::i8) return narrow_primitive<tw::i8>(op);
  if (type == DType::u8) return narrow_primitive<tw::u8>(op);
  if (type == DType::i16) return narrow_primitive<tw::i16>(op);
  if (type == DType::u16) return narrow_primitive<tw::u16>(op);
  return with_value_type(type, [op]<class T>(T) { return primitive_for<T>(op); });
}

}  // namespace tadwise::cpu::TADWISE_ISA
