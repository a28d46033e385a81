// Conversions and integer operators on single elements, as both back ends define them. NVRTC
// compiles this file too, so it is C++17 and includes nothing.
#pragma once

#ifndef TW_FN
// Internal linkage keeps a copy compiled for AVX-512 from being picked for every caller.
#define TW_FN [[gnu::always_inline, maybe_unused]] static inline
#endif

namespace tw {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

struct boolean {
  u8 bits;
};

template <class Bits, int Exponent, int Mantissa, bool HasInfinity, bool Saturates>
struct NarrowFloat {
  static constexpr int kMantissa = Mantissa;
  static constexpr int kBias = (1 << (Exponent - 1)) - 1;
  static constexpr u32 kSign = 1U << (Exponent + Mantissa);
  static constexpr u32 kNan = kSign - 1;
  static constexpr u32 kLargest = HasInfinity ? kSign - (1U << Mantissa) - 1 : kNan - 1;
  static constexpr bool kHasInfinity = HasInfinity;
  static constexpr bool kSaturates = Saturates;
  Bits bits;
};
using f8_e4m3fn = NarrowFloat<u8, 4, 3, false, true>;
using f8_e5m2 = NarrowFloat<u8, 5, 2, true, true>;
using f16 = NarrowFloat<u16, 5, 10, true, false>;
using bf16 = NarrowFloat<u16, 8, 7, true, false>;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
inline constexpr bool kSame<A, A> = true;

template <bool Condition, class Yes, class No>
struct Choice {
  using Type = Yes;
};
template <class Yes, class No>
struct Choice<false, Yes, No> {
  using Type = No;
};
template <bool Condition, class Yes, class No>
using Either = typename Choice<Condition, Yes, No>::Type;

template <class T>
constexpr bool kIsReal = kSame<T, f32> || kSame<T, f64>;
template <class T>
constexpr bool kIsNarrow =
    kSame<T, f16> || kSame<T, bf16> || kSame<T, f8_e4m3fn> || kSame<T, f8_e5m2>;
template <class T>
constexpr bool kIsSigned = kSame<T, i8> || kSame<T, i16> || kSame<T, i32> || kSame<T, i64>;

// The unsigned integer of T's size.
template <class T>
using BitsOf =
    Either<sizeof(T) == 8, u64, Either<sizeof(T) == 4, u32, Either<sizeof(T) == 2, u16, u8>>>;

template <class T>
constexpr T kHighest = static_cast<T>(static_cast<BitsOf<T>>(~0ULL) >> (kIsSigned<T> ? 1 : 0));
template <class T>
constexpr T kLowest = static_cast<T>(kIsSigned<T> ? ~kHighest<T> : 0);

template <class To, class From>
TW_FN To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
#ifdef __CUDACC__
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
#else
  return __builtin_bit_cast(To, from);
#endif
}

template <class Narrow>
TW_FN f32 widen(Narrow x) {
  const u32 bits = x.bits;
  if constexpr (kSame<Narrow, bf16>) {
    return bit_cast<f32>(bits << 16);
  } else {
    const u32 magnitude = bits & Narrow::kNan;
    const u32 shifted = magnitude << (23 - Narrow::kMantissa);
    constexpr u32 kRebias = u32{127 - Narrow::kBias} << 23;
    // A subnormal is given a leading 1, which is then subtracted.
    const f32 subnormal =
        bit_cast<f32>(shifted + kRebias + (1U << 23)) - bit_cast<f32>(kRebias + (1U << 23));
    u32 wide = magnitude >> Narrow::kMantissa == 0 ? bit_cast<u32>(subnormal) : shifted + kRebias;
    wide = magnitude > Narrow::kLargest ? shifted | 0x7F800000U : wide;
    return bit_cast<f32>(wide | ((bits & Narrow::kSign) != 0 ? 0x80000000U : 0U));
  }
}

template <class Narrow>
TW_FN Narrow narrow(f32 x) {
  constexpr int kDropped = 23 - Narrow::kMantissa;
  constexpr u32 kRebias = u32{127 - Narrow::kBias} << 23;
  const u32 magnitude = bit_cast<u32>(x) & 0x7FFFFFFFU;
  const u32 to_even = (1U << (kDropped - 1)) - 1 + ((magnitude >> kDropped) & 1);
  u32 bits = (magnitude - kRebias + to_even) >> kDropped;
  if constexpr (!kSame<Narrow, bf16>) {
    // Adding a number whose last place is the subnormals' lets the hardware round.
    constexpr u32 kAnchor = kRebias + (u32{kDropped + 1} << 23);
    const u32 subnormal =
        bit_cast<u32>(bit_cast<f32>(magnitude) + bit_cast<f32>(kAnchor)) - kAnchor;
    bits = magnitude < kRebias + (1U << 23) ? subnormal : bits;
    constexpr u32 kOverflow = Narrow::kLargest + (Narrow::kSaturates ? 0 : 1);
    bits = bits > kOverflow ? kOverflow : bits;
    if constexpr (Narrow::kHasInfinity)
      bits = magnitude == 0x7F800000U ? Narrow::kLargest + 1 : bits;
  }
  bits = magnitude > 0x7F800000U ? Narrow::kNan : bits;
  return {static_cast<BitsOf<Narrow>>(bits | (bit_cast<i32>(x) < 0 ? Narrow::kSign : 0U))};
}

// Rounds to an odd last bit if it rounds at all, so that `narrow` of it has rounded only once.
template <class From>
TW_FN f32 round_to_odd(From x) {
  if constexpr (kSame<From, f64>) {
    const f32 nearest = static_cast<f32>(x);
    const f64 back = nearest;
    const bool above = x < 0 ? back < x : back > x;
    const bool inexact = back < x || back > x;
    return bit_cast<f32>((bit_cast<u32>(nearest) - (above ? 1U : 0U)) | (inexact ? 1U : 0U));
  } else if constexpr (sizeof(From) == 8) {
    // Past 2^53, the low bits count only as "more than nothing".
    const bool fits = static_cast<u64>(x) + (kIsSigned<From> ? 1ULL << 52 : 0) < 1ULL << 53;
    const From sticky = (x & ~From{0x7FF}) | ((x & 0x7FF) != 0 ? 0x800 : 0);
    return round_to_odd(static_cast<f64>(fits ? x : sticky));
  } else if constexpr (sizeof(From) == 4 && !kSame<From, f32>) {
    return round_to_odd(static_cast<f64>(x));
  } else {
    return static_cast<f32>(x);
  }
}

template <class To, class From>
TW_FN To saturate(From x) {
  // NOLINTNEXTLINE(bugprone-integer-division): half of it is what the integer type holds
  constexpr From kPastHighest = static_cast<From>(kHighest<To> / 2 + 1) * 2;
  constexpr auto kLeast = static_cast<From>(kLowest<To>);
  const From low_clamped = x < kLeast ? kLeast : x;
  const auto within = static_cast<To>(low_clamped < kPastHighest ? low_clamped : From{0});
  return x >= kPastHighest ? kHighest<To> : within;
}

// Between any two of the stored types and `bool`, by the table in docs/numerics.md.
template <class To, class From>
TW_FN To convert(From x) {
  if constexpr (kSame<From, boolean>) {
    return convert<To>(x.bits != 0);
  } else if constexpr (kSame<To, From>) {
    return x;
  } else if constexpr (kIsNarrow<From>) {
    return convert<To>(widen(x));
  } else if constexpr (kSame<To, bool>) {
    return x != 0;
  } else if constexpr (kSame<To, boolean>) {
    return {static_cast<u8>(x != 0)};
  } else if constexpr (kIsNarrow<To>) {
    return narrow<To>(round_to_odd(x));
  } else if constexpr (kIsReal<From> && !kIsReal<To>) {
    return saturate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

// Operators on i32, i64 and u64. They wrap, and none of them traps.
namespace integer {

template <class T>
TW_FN bool is_negative(T x) {
  return kIsSigned<T> && (static_cast<BitsOf<T>>(x) >> (8 * sizeof(T) - 1)) != 0;
}
template <class T>
TW_FN T add(T a, T b) {
  return static_cast<T>(static_cast<BitsOf<T>>(a) + static_cast<BitsOf<T>>(b));
}
template <class T>
TW_FN T subtract(T a, T b) {
  return static_cast<T>(static_cast<BitsOf<T>>(a) - static_cast<BitsOf<T>>(b));
}
template <class T>
TW_FN T multiply(T a, T b) {
  return static_cast<T>(static_cast<BitsOf<T>>(a) * static_cast<BitsOf<T>>(b));
}
template <class T>
TW_FN T negate(T a) {
  return subtract(T{0}, a);
}
template <class T>
TW_FN T abs(T a) {
  return is_negative(a) ? negate(a) : a;
}
template <class T>
TW_FN T sign(T a) {
  return is_negative(a) ? static_cast<T>(-1) : static_cast<T>(a != 0);
}
template <class T>
TW_FN T min(T a, T b) {
  return a < b ? a : b;
}
template <class T>
TW_FN T max(T a, T b) {
  return a > b ? a : b;
}
template <class T>
TW_FN T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if (kIsSigned<T> && b == static_cast<T>(-1)) return negate(a);
  return a / b - (a % b != 0 && is_negative(a) != is_negative(b) ? 1 : 0);
}
template <class T>
TW_FN T modulo(T a, T b) {
  return b == 0 ? 0 : subtract(a, multiply(floor_divide(a, b), b));
}
template <class T>
TW_FN T pow(T base, T exponent) {
  if (is_negative(exponent)) {
    if (base != 1 && base != static_cast<T>(-1)) return 0;
    return (exponent & 1) != 0 ? base : 1;
  }
  T power = 1;
  for (; exponent != 0; exponent >>= 1) {
    if ((exponent & 1) != 0) power = multiply(power, base);
    base = multiply(base, base);
  }
  return power;
}
template <class T>
TW_FN T shift_left(T a, T count) {
  const auto places = static_cast<BitsOf<T>>(count);
  return places < 8 * sizeof(T) ? static_cast<T>(static_cast<BitsOf<T>>(a) << places) : 0;
}
template <class T>
TW_FN T shift_right(T a, T count) {
  const auto places = static_cast<BitsOf<T>>(count);
  return places < 8 * sizeof(T) ? a >> places : static_cast<T>(is_negative(a) ? -1 : 0);
}
template <class T>
TW_FN T bit_and(T a, T b) {
  return a & b;
}
template <class T>
TW_FN T bit_or(T a, T b) {
  return a | b;
}
template <class T>
TW_FN T bit_xor(T a, T b) {
  return a ^ b;
}

}  // namespace integer

// Operators on f32 and f64 that need no math library, or take what they need of it as an argument.
namespace real {

template <class T>
constexpr BitsOf<T> kSignBit = BitsOf<T>{1} << (8 * sizeof(T) - 1);

template <class T>
TW_FN T infinity() {
  return bit_cast<T>(static_cast<BitsOf<T>>(kSame<T, f32> ? 0x7F800000ULL : 0x7FFULL << 52));
}
template <class T>
TW_FN T largest() {
  return bit_cast<T>(static_cast<BitsOf<T>>(bit_cast<BitsOf<T>>(infinity<T>()) - 1));
}
template <class T>
TW_FN T copysign(T a, T b) {
  return bit_cast<T>((bit_cast<BitsOf<T>>(a) & ~kSignBit<T>) |
                     (bit_cast<BitsOf<T>>(b) & kSignBit<T>));
}

// Each of these two is one instruction on every target, which the compilers spell differently.
#ifdef __CUDACC__
TW_FN f32 abs(f32 a) { return ::fabsf(a); }
TW_FN f64 abs(f64 a) { return ::fabs(a); }
TW_FN f32 sqrt(f32 a) { return ::sqrtf(a); }
TW_FN f64 sqrt(f64 a) { return ::sqrt(a); }
#else
TW_FN f32 abs(f32 a) { return __builtin_fabsf(a); }
TW_FN f64 abs(f64 a) { return __builtin_fabs(a); }
TW_FN f32 sqrt(f32 a) { return __builtin_sqrtf(a); }
TW_FN f64 sqrt(f64 a) { return __builtin_sqrt(a); }
#endif

template <class T>
TW_FN bool isfinite(T a) {
  return abs(a) < infinity<T>();
}
template <class T>
TW_FN T sign(T a) {
  return a > 0 ? T{1} : a < 0 ? T{-1} : a == 0 ? T{0} : a;
}

// Taking the comparison both ways round and joining the bits orders the zeros.
template <class T>
TW_FN T min(T a, T b) {
  return bit_cast<T>(bit_cast<BitsOf<T>>(a < b ? a : b) | bit_cast<BitsOf<T>>(b < a ? b : a));
}
template <class T>
TW_FN T max(T a, T b) {
  return -min(-a, -b);
}

// With a = |x|, gelu(x) is max(x, 0) - a P(-a), where P is the normal distribution function. P(-a)
// is exp(-a^2 / 2) times a smooth factor. This gives that factor in f32, by a minimax polynomial in
// u = a / (a + 4). `step(sum, next)` must return sum * u + next. Beyond kNormalTailEnd, a P(-a)
// rounds to 0.
constexpr f32 kNormalTailEnd = 14.5F;
template <class V, class Step>
TW_FN V normal_tail_factor(const Step& step) {
  const V high = step(step(step(V{} + 0.0970315188F, -0.311405748F), 0.150567293F), 0.860648036F);
  return step(step(step(step(high, -2.10501552F), 2.40413165F), -1.5957669F), 0.5F);
}

// Python's, from C's `remainder = fmod(a, b)`.
template <class T>
TW_FN T floored_remainder(T b, T remainder) {
  if (remainder == 0) return copysign(T{0}, b);
  return (b < 0) != (remainder < 0) ? remainder + b : remainder;
}
// The quotient that goes with it, to be rounded to the nearest whole number.
template <class T>
TW_FN T floored_quotient(T a, T b, T remainder) {
  if (b == 0) return a / b;
  const T quotient = (a - remainder) / b - (remainder != 0 && (b < 0) != (remainder < 0) ? 1 : 0);
  return quotient == 0 ? copysign(T{0}, a / b) : quotient;
}

}  // namespace real
}  // namespace tw
