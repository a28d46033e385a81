// Elements as raw bits, and conversions between dtypes.
#pragma once

namespace tw {

// The bits of one element of each input, or of each result.
template <int Count>
struct Elements {
  u64 bits[Count > 0 ? Count : 1];
};

template <int Size>
using SignedOfSize = Either<Size == 8, i64, Either<Size == 4, i32, Either<Size == 2, i16, i8>>>;
template <int Size, bool IsSigned>
using IntegerOfSize = Either<IsSigned, SignedOfSize<Size>, BitsOf<SignedOfSize<Size>>>;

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

// Gives what `convert` of core/scalar.h does, with the hardware's instructions where it has them.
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

// Widens a float. The hardware's conversions drop the sign of a NaN, so this puts it back.
template <class To, class From>
TW_FN To cast_with_sign(From x) {
  const bool is_negative = to_bits(x) >> (8 * sizeof(From) - 1) != 0;
  return real::copysign(cast<To>(x), is_negative ? To{-1} : To{1});
}

}  // namespace tw
