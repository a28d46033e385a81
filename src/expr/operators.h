// The one table of the operators that a typed program may hold. The rest of the language (square,
// reciprocal, relu, clip, and, or, not, ...) is written in terms of these while typing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tadwise {

enum class Op : uint8_t {
  load,
  literal,
  cast,
  where,
  add,
  subtract,
  multiply,
  floor_divide,
  modulo,
  pow,
  negate,
  abs,
  sign,
  min,
  max,
  less,
  less_equal,
  greater,
  greater_equal,
  equal,
  not_equal,
  bit_and,
  bit_or,
  bit_xor,
  bit_not,
  shift_left,
  shift_right,
  divide,
  floor,
  ceil,
  trunc,
  round,
  sqrt,
  rsqrt,
  fma,
  copysign,
  exp,
  exp2,
  expm1,
  log,
  log2,
  log10,
  log1p,
  logaddexp,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  atan2,
  sinh,
  cosh,
  tanh,
  erf,
  sigmoid,
  silu,
  gelu,
  softplus,
  isnan,
  isinf,
  isfinite,
};

// An operator's arguments all have one type, but for the bool that `where` takes first.
enum class Signature : uint8_t {
  special,     // load, literal, cast, where
  numeric,     // integers or floats, to the same
  comparison,  // integers or floats, to a bool
  bitwise,     // bools or integers, to the same
  integer,     // integers, to the same
  real,        // floats, to the same
  predicate,   // floats, to a bool
};

struct OperatorInfo {
  Op op;
  std::string_view name;  // also the device function's name
  int arity;
  Signature signature;
  int cost;  // about how many instructions it takes in f32; bounds unrolling and sizes chunks
};

inline constexpr auto kOperators = std::to_array<OperatorInfo>({
    {Op::load, "load", 0, Signature::special, 1},
    {Op::literal, "literal", 0, Signature::special, 0},
    {Op::cast, "cast", 1, Signature::special, 2},
    {Op::where, "where", 3, Signature::special, 1},
    {Op::add, "add", 2, Signature::numeric, 1},
    {Op::subtract, "subtract", 2, Signature::numeric, 1},
    {Op::multiply, "multiply", 2, Signature::numeric, 1},
    {Op::floor_divide, "floor_divide", 2, Signature::numeric, 100},
    {Op::modulo, "modulo", 2, Signature::numeric, 100},
    {Op::pow, "pow", 2, Signature::numeric, 100},
    {Op::negate, "negate", 1, Signature::numeric, 1},
    {Op::abs, "abs", 1, Signature::numeric, 1},
    {Op::sign, "sign", 1, Signature::numeric, 3},
    {Op::min, "min", 2, Signature::numeric, 1},
    {Op::max, "max", 2, Signature::numeric, 1},
    {Op::less, "less", 2, Signature::comparison, 1},
    {Op::less_equal, "less_equal", 2, Signature::comparison, 1},
    {Op::greater, "greater", 2, Signature::comparison, 1},
    {Op::greater_equal, "greater_equal", 2, Signature::comparison, 1},
    {Op::equal, "equal", 2, Signature::comparison, 1},
    {Op::not_equal, "not_equal", 2, Signature::comparison, 1},
    {Op::bit_and, "bit_and", 2, Signature::bitwise, 1},
    {Op::bit_or, "bit_or", 2, Signature::bitwise, 1},
    {Op::bit_xor, "bit_xor", 2, Signature::bitwise, 1},
    {Op::bit_not, "bit_not", 1, Signature::bitwise, 1},
    {Op::shift_left, "shift_left", 2, Signature::integer, 2},
    {Op::shift_right, "shift_right", 2, Signature::integer, 2},
    {Op::divide, "divide", 2, Signature::real, 10},
    {Op::floor, "floor", 1, Signature::real, 1},
    {Op::ceil, "ceil", 1, Signature::real, 1},
    {Op::trunc, "trunc", 1, Signature::real, 1},
    {Op::round, "round", 1, Signature::real, 1},
    {Op::sqrt, "sqrt", 1, Signature::real, 10},
    {Op::rsqrt, "rsqrt", 1, Signature::real, 5},
    {Op::fma, "fma", 3, Signature::real, 1},
    {Op::copysign, "copysign", 2, Signature::real, 1},
    {Op::exp, "exp", 1, Signature::real, 8},
    {Op::exp2, "exp2", 1, Signature::real, 5},
    {Op::expm1, "expm1", 1, Signature::real, 25},
    {Op::log, "log", 1, Signature::real, 25},
    {Op::log2, "log2", 1, Signature::real, 25},
    {Op::log10, "log10", 1, Signature::real, 25},
    {Op::log1p, "log1p", 1, Signature::real, 30},
    {Op::logaddexp, "logaddexp", 2, Signature::real, 45},
    {Op::sin, "sin", 1, Signature::real, 150},
    {Op::cos, "cos", 1, Signature::real, 150},
    {Op::tan, "tan", 1, Signature::real, 150},
    {Op::asin, "asin", 1, Signature::real, 30},
    {Op::acos, "acos", 1, Signature::real, 30},
    {Op::atan, "atan", 1, Signature::real, 25},
    {Op::atan2, "atan2", 2, Signature::real, 60},
    {Op::sinh, "sinh", 1, Signature::real, 30},
    {Op::cosh, "cosh", 1, Signature::real, 20},
    {Op::tanh, "tanh", 1, Signature::real, 15},
    {Op::erf, "erf", 1, Signature::real, 25},
    {Op::sigmoid, "sigmoid", 1, Signature::real, 12},
    {Op::silu, "silu", 1, Signature::real, 15},
    {Op::gelu, "gelu", 1, Signature::real, 35},
    {Op::softplus, "softplus", 1, Signature::real, 40},
    {Op::isnan, "isnan", 1, Signature::predicate, 1},
    {Op::isinf, "isinf", 1, Signature::predicate, 1},
    {Op::isfinite, "isfinite", 1, Signature::predicate, 1},
});

constexpr const OperatorInfo& info_of(Op op) { return kOperators[static_cast<size_t>(op)]; }

static_assert([] {
  for (size_t row = 0; row < kOperators.size(); ++row) {
    if (static_cast<size_t>(kOperators[row].op) != row) return false;
  }
  return kOperators.back().op == Op::isfinite;
}());

}  // namespace tadwise
