// Operators that take so many instructions in CUDA's library that a map of narrow elements would
// fall behind memory. These are as exact, but serve only f32, or only the usual range of arguments.
#pragma once

namespace tw {

// The polynomial with those coefficients, from the constant term up, by Horner's rule.
template <class... Higher>
TW_FN f32 polynomial(f32 x, f32 constant, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else {
    return ::fmaf(polynomial(x, higher...), x, constant);
  }
}

// Adding this to a number below 2^22 leaves no bits for its fraction. The sum's low bits are then
// that number, rounded, as an integer.
constexpr f32 kRounder = 0x1.8p23F;
constexpr f32 kSmallestNormal = 0x1p-126F;

namespace integer {

// Divides an `a` of at most 16 bits. Moving it half a unit away from the quotient's step puts the
// ratio at least 1 / 2|b| from any integer, which is far more than the reciprocal's error.
TW_FN i32 narrow_floor_divide(i32 a, i32 b) {
  const auto divisor = static_cast<f32>(b);
  const f32 rounded = fma_downward(static_cast<f32>(a) + real::copysign(0.5F, divisor),
                                   approximate_reciprocal(divisor), kRounder);
  return b == 0 ? 0 : subtract(bit_cast<i32>(rounded), bit_cast<i32>(kRounder));
}
TW_FN i32 narrow_modulo(i32 a, i32 b) {
  return b == 0 ? 0 : subtract(a, multiply(narrow_floor_divide(a, b), b));
}

}  // namespace integer

namespace real {

// These hide the portable templates where one instruction does the job.
TW_FN f32 min(f32 a, f32 b) {
  if constexpr (kArch >= 80) return min_or_nan(a, b);
  return min<f32>(a, b);
}
TW_FN f32 max(f32 a, f32 b) {
  if constexpr (kArch >= 80) return max_or_nan(a, b);
  return max<f32>(a, b);
}

// A small quotient rounds to the true one, or to one more. With the true one, the remainder is
// exact.
TW_FN f32 fmod(f32 a, f32 b) {
  const f32 rounded = ::fmaf(abs(a), approximate_reciprocal(abs(b)), kRounder);
  if (!(rounded < kRounder + 0x1p20F && abs(b) < 0x1p126F)) return ::fmodf(a, b);
  f32 quotient = rounded - kRounder;
  if (::fmaf(-quotient, abs(b), abs(a)) < 0) quotient -= 1;
  return copysign(::fmaf(-quotient, abs(b), abs(a)), a);
}

// log(1 + x) for x from 0 to 1, by a minimax polynomial.
TW_FN f32 log1p_of_fraction(f32 x) {
  return ::fmaf(
      x * polynomial(x, -0.499999315F, 0.33330512F, -0.249585852F, 0.196953908F, -0.15355368F,
                     0.106805027F, -0.0576638803F, 0.0202042647F, -0.0033183971F),
      x, x);
}
TW_FN f64 log1p_of_fraction(f64 x) { return ::log1p(x); }

// `normal_tail_factor` describes the method.
TW_FN f32 gelu(f32 x) {
  const f32 a = ::fminf(abs(x), kNormalTailEnd);
  const f32 u = a * approximate_reciprocal(a + 4);
  const f32 factor =
      normal_tail_factor<f32>([u](f32 sum, f32 next) { return ::fmaf(sum, u, next); });
  return ::fmaf(-a * factor, ::exp2f(a * a * -0.7213475204444817F), max(x, -0.0F));
}

// A number with more than f32's precision, as the sum of two.
struct TwoParts {
  f32 high;
  f32 low;
};

// The logarithm of a positive, normal x. It writes x as 2^e m, with m from sqrt(1/2) to sqrt(2).
// With s = (m - 1) / (m + 1), log2(m) is 2 atanh(s) / ln 2, whose first term needs both parts.
TW_FN TwoParts log2_in_two_parts(f32 x) {
  constexpr f32 kSlope = 2.88539004F;  // 2 / ln 2; the polynomial's constant is the rest of it
  const u32 exponent_bits = (bit_cast<u32>(x) - bit_cast<u32>(0.70710677F)) & 0xFF800000U;
  const f32 e = static_cast<f32>(static_cast<i32>(exponent_bits)) * 0x1p-23F;
  const f32 m = bit_cast<f32>(bit_cast<u32>(x) - exponent_bits);
  const f32 reciprocal = approximate_reciprocal(m + 1);
  const f32 s = (m - 1) * reciprocal;
  const f32 s_low = ::fmaf(-s, m - 1, ::fmaf(-2, s, m - 1)) * reciprocal;
  const f32 high = ::fmaf(kSlope, s, e);
  const f32 low = ::fmaf(kSlope, s_low, ::fmaf(kSlope, s, e - high));
  return {
      high,
      ::fmaf(s, polynomial(s * s, 3.85192598e-8F, 0.961798251F, 0.576753795F, 0.430965066F), low)};
}

TW_OUTLINED inline f32 any_power(f32 x, f32 y) { return ::powf(x, y); }

// Computes 2^(y log2 |x|) as 2^n 2^f, with a whole n and a minimax polynomial in f. The logarithm's
// error grows with n, so extreme powers are left to the library, as are the special values.
TW_FN f32 pow(f32 x, f32 y) {
  const TwoParts log = log2_in_two_parts(abs(x));
  const f32 rounded = ::fmaf(y, log.high + log.low, kRounder);
  const f32 n = rounded - kRounder;
  const f32 power_of_f =
      polynomial(::fmaf(y, log.low, ::fmaf(y, log.high, -n)), 1, 0.693147182F, 0.240226477F,
                 0.0555033237F, 0.00961843692F, 0.00133988785F, 0.000153533736F);
  const f32 power = bit_cast<f32>(bit_cast<u32>(power_of_f) + (bit_cast<u32>(rounded) << 23));
  const bool is_usual = abs(n) < 32 && abs(x) < infinity<f32>();
  if (is_usual && x >= kSmallestNormal) return power;
  if (is_usual && x <= -kSmallestNormal && y == ::truncf(y))
    return y / 2 == ::truncf(y / 2) ? power : -power;
  return bit_cast<u32>(x) == 0 && y > 0 ? 0 : any_power(x, y);
}

}  // namespace real
}  // namespace tw
