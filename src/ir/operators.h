// The one table of the operators that a typed program may hold. The rest of the language (square,
// reciprocal, relu, clip, and, or, not, ...) is written in terms of these while typing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/table.h"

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
  asinh,
  acosh,
  atanh,
  hypot,
  cbrt,
  erfc,
  fmod,
  fmin,
  fmax,
  nextafter,
  gather,
  uniform,
  normal_quantile,
  scaled_exp,
  fast_reciprocal,
  reduce,
  sum_rows,
  scan,
  element_count,
  softmax,
  count,  // how many operators there are
};

// An operator's arguments all have one type, but for the bool that `where` takes first.
enum class Signature : uint8_t {
  special,     // ir/program.h describes each of these
  numeric,     // integers or floats, to the same
  comparison,  // integers or floats, to a bool
  bitwise,     // bools or integers, to the same
  integer,     // integers, to the same
  real,        // floats, to the same
  rounding,    // floats, to the same; a bool or an integer is left as it is
  predicate,   // floats, to a bool
};

// How an expression's text asks for an operator.
enum class Spelling : uint8_t {
  function,  // by its name, as in exp(x)
  other,     // by a symbol or a name, or as part of another function
};

struct OperatorInfo {
  Op op;
  std::string_view name;  // also the device function's name
  int arity;
  Signature signature;
  Spelling spelling;
  int cost;  // about how many instructions it takes in f32; bounds unrolling and sizes chunks
};

inline constexpr auto kOperators = std::to_array<OperatorInfo>({
    {Op::load, "load", 0, Signature::special, Spelling::other, 1},
    {Op::literal, "literal", 0, Signature::special, Spelling::other, 0},
    {Op::cast, "cast", 1, Signature::special, Spelling::other, 2},
    {Op::where, "where", 3, Signature::special, Spelling::function, 1},
    {Op::add, "add", 2, Signature::numeric, Spelling::other, 1},
    {Op::subtract, "subtract", 2, Signature::numeric, Spelling::other, 1},
    {Op::multiply, "multiply", 2, Signature::numeric, Spelling::other, 1},
    {Op::floor_divide, "floor_divide", 2, Signature::numeric, Spelling::other, 100},
    {Op::modulo, "modulo", 2, Signature::numeric, Spelling::other, 100},
    {Op::pow, "pow", 2, Signature::numeric, Spelling::function, 100},
    {Op::negate, "negate", 1, Signature::numeric, Spelling::other, 1},
    {Op::abs, "abs", 1, Signature::numeric, Spelling::function, 1},
    {Op::sign, "sign", 1, Signature::numeric, Spelling::function, 3},
    {Op::min, "min", 2, Signature::numeric, Spelling::function, 1},
    {Op::max, "max", 2, Signature::numeric, Spelling::function, 1},
    {Op::less, "less", 2, Signature::comparison, Spelling::other, 1},
    {Op::less_equal, "less_equal", 2, Signature::comparison, Spelling::other, 1},
    {Op::greater, "greater", 2, Signature::comparison, Spelling::other, 1},
    {Op::greater_equal, "greater_equal", 2, Signature::comparison, Spelling::other, 1},
    {Op::equal, "equal", 2, Signature::comparison, Spelling::other, 1},
    {Op::not_equal, "not_equal", 2, Signature::comparison, Spelling::other, 1},
    {Op::bit_and, "bit_and", 2, Signature::bitwise, Spelling::other, 1},
    {Op::bit_or, "bit_or", 2, Signature::bitwise, Spelling::other, 1},
    {Op::bit_xor, "bit_xor", 2, Signature::bitwise, Spelling::other, 1},
    {Op::bit_not, "bit_not", 1, Signature::bitwise, Spelling::other, 1},
    {Op::shift_left, "shift_left", 2, Signature::integer, Spelling::other, 2},
    {Op::shift_right, "shift_right", 2, Signature::integer, Spelling::other, 2},
    {Op::divide, "divide", 2, Signature::real, Spelling::other, 10},
    {Op::floor, "floor", 1, Signature::rounding, Spelling::function, 1},
    {Op::ceil, "ceil", 1, Signature::rounding, Spelling::function, 1},
    {Op::trunc, "trunc", 1, Signature::rounding, Spelling::function, 1},
    {Op::round, "round", 1, Signature::rounding, Spelling::function, 1},
    {Op::sqrt, "sqrt", 1, Signature::real, Spelling::function, 10},
    {Op::rsqrt, "rsqrt", 1, Signature::real, Spelling::function, 5},
    {Op::fma, "fma", 3, Signature::real, Spelling::function, 1},
    {Op::copysign, "copysign", 2, Signature::real, Spelling::function, 1},
    {Op::exp, "exp", 1, Signature::real, Spelling::function, 8},
    {Op::exp2, "exp2", 1, Signature::real, Spelling::function, 5},
    {Op::expm1, "expm1", 1, Signature::real, Spelling::function, 25},
    {Op::log, "log", 1, Signature::real, Spelling::function, 25},
    {Op::log2, "log2", 1, Signature::real, Spelling::function, 25},
    {Op::log10, "log10", 1, Signature::real, Spelling::function, 25},
    {Op::log1p, "log1p", 1, Signature::real, Spelling::function, 30},
    {Op::logaddexp, "logaddexp", 2, Signature::real, Spelling::function, 45},
    {Op::sin, "sin", 1, Signature::real, Spelling::function, 150},
    {Op::cos, "cos", 1, Signature::real, Spelling::function, 150},
    {Op::tan, "tan", 1, Signature::real, Spelling::function, 150},
    {Op::asin, "asin", 1, Signature::real, Spelling::function, 30},
    {Op::acos, "acos", 1, Signature::real, Spelling::function, 30},
    {Op::atan, "atan", 1, Signature::real, Spelling::function, 25},
    {Op::atan2, "atan2", 2, Signature::real, Spelling::function, 60},
    {Op::sinh, "sinh", 1, Signature::real, Spelling::function, 30},
    {Op::cosh, "cosh", 1, Signature::real, Spelling::function, 20},
    {Op::tanh, "tanh", 1, Signature::real, Spelling::function, 15},
    {Op::erf, "erf", 1, Signature::real, Spelling::function, 25},
    {Op::sigmoid, "sigmoid", 1, Signature::real, Spelling::function, 12},
    {Op::silu, "silu", 1, Signature::real, Spelling::function, 15},
    {Op::gelu, "gelu", 1, Signature::real, Spelling::function, 35},
    {Op::softplus, "softplus", 1, Signature::real, Spelling::function, 40},
    {Op::isnan, "isnan", 1, Signature::predicate, Spelling::function, 1},
    {Op::isinf, "isinf", 1, Signature::predicate, Spelling::function, 1},
    {Op::isfinite, "isfinite", 1, Signature::predicate, Spelling::function, 1},
    {Op::asinh, "asinh", 1, Signature::real, Spelling::function, 50},
    {Op::acosh, "acosh", 1, Signature::real, Spelling::function, 50},
    {Op::atanh, "atanh", 1, Signature::real, Spelling::function, 40},
    {Op::hypot, "hypot", 2, Signature::real, Spelling::function, 25},
    {Op::cbrt, "cbrt", 1, Signature::real, Spelling::function, 15},
    {Op::erfc, "erfc", 1, Signature::real, Spelling::function, 35},
    // Typing spells these three with other operators for integers, so back ends see only floats.
    {Op::fmod, "fmod", 2, Signature::numeric, Spelling::function, 100},
    {Op::fmin, "fmin", 2, Signature::numeric, Spelling::function, 1},
    {Op::fmax, "fmax", 2, Signature::numeric, Spelling::function, 1},
    {Op::nextafter, "nextafter", 2, Signature::real, Spelling::function, 15},
    {Op::gather, "gather", 1, Signature::special, Spelling::other, 4},
    {Op::uniform, "uniform", 2, Signature::special, Spelling::other, 15},
    {Op::normal_quantile, "normal_quantile", 1, Signature::real, Spelling::other, 40},
    {Op::scaled_exp, "scaled_exp", 3, Signature::real, Spelling::other, 4},
    // Only a GPU's own rewriting of a softmax makes this. It is within 1 ULP, for a normal result.
    {Op::fast_reciprocal, "fast_reciprocal", 1, Signature::real, Spelling::other, 1},
    {Op::reduce, "reduce", 1, Signature::special, Spelling::other, 2},
    {Op::sum_rows, "sum_rows", 1, Signature::special, Spelling::other, 1},
    {Op::scan, "scan", 1, Signature::special, Spelling::other, 4},
    {Op::element_count, "element_count", 1, Signature::special, Spelling::other, 0},
    // Typing spells this with reductions, so no program holds it.
    {Op::softmax, "softmax", 1, Signature::special, Spelling::other, 0},
});
static_assert(is_indexed_by(kOperators, &OperatorInfo::op));
static_assert(kOperators.size() == static_cast<size_t>(Op::count));

constexpr const OperatorInfo& info_of(Op op) { return kOperators[static_cast<size_t>(op)]; }

// Whether an element of the operator's value depends on other elements of its argument.
constexpr bool is_collective(Op op) {
  return op == Op::reduce || op == Op::sum_rows || op == Op::scan;
}

}  // namespace tadwise
