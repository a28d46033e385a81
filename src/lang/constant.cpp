#include "lang/constant.h"

#include <algorithm>
#include <cmath>

#include "core/scalar.h"

namespace tadwise {
namespace {

constexpr WideInteger kTooLarge = WideInteger{1} << 100;

template <class T>
std::optional<Constant> compare(Op op, T a, T b) {
  switch (op) {
    // clang-format off
    case Op::less: return Constant::of_bool(a < b);
    case Op::less_equal: return Constant::of_bool(a <= b);
    case Op::greater: return Constant::of_bool(a > b);
    case Op::greater_equal: return Constant::of_bool(a >= b);
    case Op::equal: return Constant::of_bool(a == b);
    default: return Constant::of_bool(a != b);
      // clang-format on
  }
}

WideInteger product(WideInteger a, WideInteger b) {
  WideInteger result = 0;
  return __builtin_mul_overflow(a, b, &result) ? kTooLarge : result;
}

WideInteger power(WideInteger base, WideInteger exponent) {
  WideInteger result = 1;
  // Only the parity of a large exponent matters: the result is 0, 1, -1 or too large.
  for (auto left = std::min(exponent, 128 + exponent % 2); left > 0; --left) {
    result = product(result, base);
  }
  return result;
}

std::optional<WideInteger> fold_integers(Op op, WideInteger a, WideInteger b) {
  const auto floored = [&] { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  switch (op) {
    // clang-format off
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return product(a, b);
    case Op::floor_divide: return b == 0 ? 0 : floored();
    case Op::modulo: return b == 0 ? 0 : a - floored() * b;
    case Op::pow: return power(a, b);
    case Op::negate: return -a;
    case Op::abs: return a < 0 ? -a : a;
    case Op::min: return std::min(a, b);
    case Op::max: return std::max(a, b);
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::bit_not: return ~a;
    case Op::shift_left: if (b < 0) return std::nullopt; return product(a, power(2, b));
    case Op::shift_right: if (b < 0) return std::nullopt; return a >> std::min<WideInteger>(b, 100);
    default: return std::nullopt;
      // clang-format on
  }
}

std::optional<double> fold_reals(Op op, double a, double b) {
  switch (op) {
    // clang-format off
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::floor_divide: return std::nearbyint(tw::real::floored_quotient(a, b, std::fmod(a, b)));
    case Op::modulo: return tw::real::floored_remainder(b, std::fmod(a, b));
    case Op::pow: return std::pow(a, b);
    case Op::negate: return -a;
    case Op::abs: return std::fabs(a);
    case Op::min: return tw::real::min(a, b);
    case Op::max: return tw::real::max(a, b);
    case Op::sqrt: return std::sqrt(a);
    case Op::rsqrt: return 1 / std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::exp2: return std::exp2(a);
    case Op::log: return std::log(a);
    case Op::log2: return std::log2(a);
    case Op::log10: return std::log10(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    default: return std::nullopt;
      // clang-format on
  }
}

}  // namespace

std::optional<Constant> fold(Op op, std::span<const Constant> arguments) {
  const Constant& a = arguments.front();
  const Constant& b = arguments.back();
  const Kind kind = std::max(a.kind, b.kind);
  const Signature signature = info_of(op).signature;
  if (op == Op::where) return a.is_true() ? arguments[1] : b;
  if (signature == Signature::comparison) {
    return kind == Kind::real ? compare(op, a.as_real(), b.as_real())
                              : compare(op, a.whole, b.whole);
  }
  if (kind == Kind::real || signature == Signature::real || (op == Op::pow && b.whole < 0)) {
    const auto value = fold_reals(op, a.as_real(), b.as_real());
    return value ? std::optional(Constant::of_real(*value)) : std::nullopt;
  }
  const auto value = fold_integers(op, a.whole, b.whole);
  if (!value) return std::nullopt;
  const bool logical = kind == Kind::boolean && signature == Signature::bitwise;
  return logical ? Constant::of_bool((*value & 1) != 0) : Constant::of_integer(*value);
}

}  // namespace tadwise
