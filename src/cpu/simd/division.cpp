// Floor division of integers, and the remainders that go with it. No instruction set divides
// integer vectors. So a division by one number multiplies by its reciprocal. Any other takes a
// chunk of small integers as floats, which hold them exactly.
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

// Division by a divisor of 2 or more, as in Granlund and Montgomery's "Division by Invariant
// Integers using Multiplication". The floor of a negative a over d is the complement of that of a's
// complement. So every dividend lacks its word's top bit, and a reciprocal of one word is exact.
template <class T>
class InvariantDivisor {
 public:
  using Bits = tw::BitsOf<T>;
  // A byte is multiplied as 16 bits.
  using Word = tw::Either<sizeof(T) == 1, uint16_t, Bits>;
  using Wide = tw::Either<sizeof(T) == 8, unsigned __int128, uint64_t>;

  explicit InvariantDivisor(T divisor)
      : divisor_(divisor),
        shift_(63 - __builtin_clzll(divisor_ - uint64_t{1})),
        reciprocal_(
            static_cast<Word>(((Wide{1} << (8 * sizeof(Word) + shift_)) - 1) / divisor_ + 1)) {}

  template <bool IsRemainder>
  TADWISE_INLINE void divide(T* out, const T* a, size_t count) const {
    if constexpr (sizeof(T) == 8) {
      for (const T* end = a + count; a != end; a += kChunk, out += kChunk) {
        // This scalar loop keeps too few loads in flight without a prefetch.
        prefetch_elements<kChunk>(a, kPrefetchBytes);
        TADWISE_UNROLL
        for (int i = 0; i < kChunk; ++i)
          out[i] = result_of<IsRemainder>(static_cast<Bits>(a[i]), static_cast<Bits>(a[i] >> 63));
      }
    } else {
      const auto step = [&]<int Count>(size_t i) {
        const auto x = load<T, Count>(a + i);
        store(out + i, result_of<IsRemainder>(as_lanes_of<Bits>(x), as_lanes_of<Bits>(x < 0)));
      };
      constexpr int kRest = kLanes<T> < kChunk ? kLanes<T> : kChunk;
      size_t i = 0;
      for (; i + kLanes<T> <= count; i += kLanes<T>) step.template operator()<kLanes<T>>(i);
      for (; kRest < kLanes<T> && i < count; i += kRest) step.template operator()<kRest>(i);
    }
  }

 private:
  // `signs` has all its bits set where x is negative.
  template <bool IsRemainder, class V>
  [[nodiscard]] TADWISE_INLINE V result_of(V x, V signs) const {
    const V quotients = quotients_of(x ^ signs) ^ signs;
    return IsRemainder ? x - quotients * divisor_ : quotients;
  }

  // Lanes of 8 or 32 bits are multiplied as the lower and the upper halves of wider ones.
  template <class V>
  [[nodiscard]] TADWISE_INLINE V quotients_of(V x) const {
    if constexpr (sizeof(T) == 8) {
      return static_cast<V>(Wide{x} * reciprocal_ >> 64) >> shift_;
    } else if constexpr (sizeof(T) == 4) {
      const auto pairs = as_lanes_of<uint64_t>(x);
      const auto upper = multiply_words(pairs >> 32, reciprocal_) & 0xFFFFFFFF00000000;
      return as_lanes_of<Bits>(multiply_words(pairs, reciprocal_) >> 32 | upper) >> shift_;
    } else if constexpr (sizeof(T) == 2) {
      return multiply_high(x, reciprocal_) >> shift_;
    } else {
      const auto pairs = as_lanes_of<uint16_t>(x);
      const auto of = [&](auto bytes) { return multiply_high(bytes, reciprocal_) >> shift_; };
      return as_lanes_of<Bits>(of(pairs & 0xFF) | of(pairs >> 8) << 8);
    }
  }

  Bits divisor_;
  int shift_;
  Word reciprocal_;
};

// `b` must be one divisor of 2 or more.
template <class T, bool IsRemainder>
TADWISE_FLATTEN void divide_by_invariant(void* out, const Chunks& a, const Chunks& b,
                                         const Chunks& /*c*/, size_t count) {
  InvariantDivisor<T>(*static_cast<const T*>(b.data))
      .template divide<IsRemainder>(static_cast<T*>(out), static_cast<const T*>(a.data), count);
}

template <class T, bool IsRemainder>
void divide(void* out, const Chunks& a, const Chunks& b, const Chunks& c, size_t count) {
  using AsFloats = AsReal<T, tw::Either<sizeof(T) == 4, float, double>>;
  // Finding the reciprocal takes as long as a few chunks do.
  if constexpr (tw::kIsSigned<T>) {
    if (b.mask == 0 && a.mask != 0 && count >= 4 * kChunk && *static_cast<const T*>(b.data) >= 2)
      return divide_by_invariant<T, IsRemainder>(out, a, b, c, count);
  }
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
  const auto in_narrow_lanes = [op]<class T>(T) -> Primitive {
    return op == Op::modulo ? divide_by_invariant<T, true> : divide_by_invariant<T, false>;
  };
  if (type == DType::i8) return in_narrow_lanes(tw::i8{});
  if (type == DType::u8) return in_narrow_lanes(tw::u8{});
  if (type == DType::i16) return in_narrow_lanes(tw::i16{});
  return with_value_type(type, [op]<class T>(T) -> Primitive {
    if constexpr (std::is_integral_v<T>)
      return op == Op::modulo ? divide<T, true> : divide<T, false>;
    return nullptr;
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
