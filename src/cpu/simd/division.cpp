// Floor division of integers, and the remainders that go with it. No instruction set divides
// integer vectors. But floats hold small integers exactly, so a chunk of those is divided as
// floats.
#include "cpu/simd/math.h"
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Integers of type T, as floats of type Real.
template <class T, class Real>
struct AsReal {
  // Their magnitudes may have so many bits. A rounded quotient times the divisor is then exact.
  static constexpr int kBits = sizeof(Real) == 4 ? 21 : 50;
  // Adding this rounds to a whole number, which is then in the sum's low bits.
  static constexpr auto kRounder = static_cast<Real>(sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52);
  using Bits = tw::BitsOf<T>;
  using RealBits = tw::BitsOf<Real>;

  // Whether every integer of both chunks fits kBits. The bias makes small negative ones positive.
  TADWISE_INLINE static bool are_small(const T* a, const T* b) {
    if constexpr (8 * sizeof(T) <= kBits) {
      return true;
    } else {
      constexpr Bits kBias = tw::kIsSigned<T> ? Bits{1} << (kBits - 1) : 0;
      Bits bits_used = 0;
#pragma omp simd reduction(| : bits_used)
      for (int i = 0; i < kChunk; ++i)
        bits_used |= (static_cast<Bits>(a[i]) + kBias) | (static_cast<Bits>(b[i]) + kBias);
      return bits_used >> kBits == 0;
    }
  }

  // Only AVX-512 converts vectors of 64-bit integers, so these two go by the rounder's bits.
  TADWISE_INLINE static Real from(T x) {
    if constexpr (sizeof(T) == 4) return static_cast<Real>(x);
    return tw::bit_cast<Real>(static_cast<RealBits>(x) + tw::bit_cast<RealBits>(kRounder)) -
           kRounder;
  }
  TADWISE_INLINE static T to_integer(Real whole) {
    return static_cast<T>(tw::bit_cast<RealBits>(whole + kRounder) -
                          tw::bit_cast<RealBits>(kRounder));
  }

  // The nearest quotient is the floor or one more, and the sign of its remainder says which.
  template <bool IsRemainder>
  TADWISE_INLINE static void divide_chunk(T* out, const T* a, const T* b) {
#pragma omp simd
    for (int i = 0; i < kChunk; ++i) {
      const Real dividend = from(a[i]);
      const Real divisor = from(b[i]);
      const Real nearest = (dividend / divisor + kRounder) - kRounder;
      const Real remainder = dividend - nearest * divisor;
      const bool is_one_more = remainder * divisor < 0;
      const Real result =
          IsRemainder ? remainder + (is_one_more ? divisor : 0) : nearest - (is_one_more ? 1 : 0);
      out[i] = to_integer(divisor == 0 ? 0 : result);
    }
  }
};

template <class T, bool IsRemainder>
void divide(void* out, const Chunks& a, const Chunks& b, const Chunks& /*c*/, size_t count) {
  using AsFloats = AsReal<T, tw::Either<sizeof(T) == 4, float, double>>;
  for (size_t chunk = 0; chunk < count; chunk += kChunk) {
    const T* x = static_cast<const T*>(a.data) + (chunk & a.mask);
    const T* y = static_cast<const T*>(b.data) + (chunk & b.mask);
    T* results = static_cast<T*>(out) + chunk;
    if (AsFloats::are_small(x, y)) {
      AsFloats::template divide_chunk<IsRemainder>(results, x, y);
    } else if constexpr (sizeof(T) == 4) {
      AsReal<T, double>::template divide_chunk<IsRemainder>(results, x, y);
    } else {
      for (int i = 0; i < kChunk; ++i)
        results[i] =
            IsRemainder ? tw::integer::modulo(x[i], y[i]) : tw::integer::floor_divide(x[i], y[i]);
    }
  }
}

}  // namespace

Primitive integer_division(Op op, DType type) {
  return with_value_type(type, [op]<class T>(T) -> Primitive {
    if constexpr (std::is_integral_v<T>)
      return op == Op::modulo ? divide<T, true> : divide<T, false>;
    return nullptr;
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
