#include "support/formula/interval.h"

#include <string.h>

bool contains(Interval x, Number value) {
  return is_anything(x) || (isnan(value) ? isnan(x.low) : x.low <= value && value <= x.high);
}

Interval hull(Interval a, Interval b) {
  if (isnan(a.low) || isnan(b.low)) return isnan(a.low) && isnan(b.low) ? a : anything();
  return (Interval){a.low < b.low ? a.low : b.low, a.high > b.high ? a.high : b.high};
}

Interval widened(Interval x, Number margin) {
  if (is_point(x) && !isfinite(x.low)) return x;
  return isfinite(margin) ? (Interval){x.low - margin, x.high + margin} : anything();
}

Interval rounded(Interval x, tadwise_dtype type) {
  return type == TADWISE_F64 ? (Interval){(double)x.low, (double)x.high}
                             : (Interval){(float)x.low, (float)x.high};
}

Interval cast(Interval x, bool from_floats, tadwise_dtype to) {
  if (is_anything(x)) return x;
  const tadwise_dtype from = from_floats ? TADWISE_F64 : TADWISE_I64;
  if (is_point(x)) return point(converted(to, from, x.low));
  if (to == TADWISE_BOOL) return (Interval){!contains(x, 0), 1};
  const Interval ends = {converted(to, from, x.low), converted(to, from, x.high)};
  const bool wraps = !from_floats && !is_float(to) && ends.high - ends.low != x.high - x.low;
  return wraps ? anything() : ends;
}

static uint64_t bits(Number integer) { return encode(TADWISE_U64, integer); }
static Number wrapped(uint64_t integer) { return (int64_t)integer; }
static Number modulo(Number a, Number b) {
  const Number rest = fmodl(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
static Number higher(Number a, Number b) {
  return isnan(a) || a > b || (a == b && !signbit(a)) ? a : b;
}
/* The limit at -inf is 0. */
static Number gated(Number a, Number gate) { return a == -INFINITY ? -0.0L : a * gate; }
static Number log_add_exp(Number a, Number b) {
  return a == b ? a + logl(2) : higher(a, b) + log1pl(expl(-fabsl(a - b)));
}

/* Each row has a C name, the fields of a Function, and its formula. Of two rows with one name, the
 * first that takes the arguments is used. Integers are computed in 64 bits. */
#define JUMPS INFINITY
#define EXACT_FOR_BOTH(X, id, name, arity, slope, formula)           \
  X(id##_integers, name, arity, INTEGER, INTEGER, 0, slope, formula) \
  X(id##_reals, name, arity, REAL, REAL, 0, slope, formula)
#define TEST_OF_BOTH(X, id, name, arity, slope, formula)             \
  X(id##_integers, name, arity, INTEGER, BOOLEAN, 0, slope, formula) \
  X(id##_reals, name, arity, REAL, BOOLEAN, 0, slope, formula)
#define AS_IN_C(X, name, slope) X(name, #name, 1, REAL, REAL, 4, slope, name##l(a))
/* clang-format off */
#define FUNCTIONS(X)                                                                        \
  X(invert_bool, "~", 1, BOOLEAN, BOOLEAN, 0, 0, a == 0)                                    \
  X(and_bools, "&", 2, BOOLEAN, BOOLEAN, 0, 0, a && b)                                      \
  X(or_bools, "|", 2, BOOLEAN, BOOLEAN, 0, 0, a || b)                                       \
  X(xor_bools, "^", 2, BOOLEAN, BOOLEAN, 0, 0, a != b)                                      \
  X(invert, "~", 1, INTEGER, INTEGER, 0, 0, wrapped(~bits(a)))                              \
  X(and_bits, "&", 2, INTEGER, INTEGER, 0, JUMPS, wrapped(bits(a) & bits(b)))               \
  X(or_bits, "|", 2, INTEGER, INTEGER, 0, JUMPS, wrapped(bits(a) | bits(b)))                \
  X(xor_bits, "^", 2, INTEGER, INTEGER, 0, JUMPS, wrapped(bits(a) ^ bits(b)))               \
  X(shift_left, "<<", 2, INTEGER, INTEGER, 0, JUMPS, bits(b) < 64 ? wrapped(bits(a) << bits(b)) : 0) \
  X(shift_right, ">>", 2, INTEGER, INTEGER, 0, JUMPS, bits(b) < 64 ? floorl(ldexpl(a, -(int)b)) : -(a < 0)) \
  X(add_integers, "+", 2, INTEGER, INTEGER, 0, 0, wrapped(bits(a) + bits(b)))               \
  X(subtract_integers, "-", 2, INTEGER, INTEGER, 0, 0, wrapped(bits(a) - bits(b)))          \
  X(multiply_integers, "*", 2, INTEGER, INTEGER, 0, 0, wrapped(bits(a) * bits(b)))          \
  X(divide_integers, "//", 2, INTEGER, INTEGER, 0, JUMPS, b == 0 ? 0 : (a - modulo(a, b)) / b) \
  X(modulo_integers, "%", 2, INTEGER, INTEGER, 0, JUMPS, b == 0 ? 0 : modulo(a, b))         \
  X(add, "+", 2, REAL, REAL, 0, 0, a + b)                                                   \
  X(subtract, "-", 2, REAL, REAL, 0, 0, a - b)                                              \
  X(multiply, "*", 2, REAL, REAL, 0, 0, a * b)                                              \
  X(divide, "/", 2, REAL, REAL, 0, 0, a / b)                                                \
  X(modulo_reals, "%", 2, REAL, REAL, 0, JUMPS, modulo(a, b))                               \
  X(power, "**", 2, REAL, REAL, 4, 0, powl(a, b))                                           \
  EXACT_FOR_BOTH(X, negate, "-", 1, 0, -a)                                                  \
  EXACT_FOR_BOTH(X, abs, "abs", 1, 0, fabsl(a))                                             \
  EXACT_FOR_BOTH(X, square, "square", 1, 0, a * a)                                          \
  EXACT_FOR_BOTH(X, sign, "sign", 1, 0, isnan(a) ? a : (a > 0) - (a < 0))                   \
  EXACT_FOR_BOTH(X, relu, "relu", 1, 0, higher(a, 0))                                       \
  EXACT_FOR_BOTH(X, floor, "floor", 1, 0, floorl(a))                                        \
  EXACT_FOR_BOTH(X, ceil, "ceil", 1, 0, ceill(a))                                           \
  EXACT_FOR_BOTH(X, trunc, "trunc", 1, 0, truncl(a))                                        \
  EXACT_FOR_BOTH(X, round, "round", 1, 0, rintl(a))                                         \
  EXACT_FOR_BOTH(X, max, "maximum", 2, 0, higher(a, b))                                     \
  EXACT_FOR_BOTH(X, min, "minimum", 2, 0, -higher(-a, -b))                                  \
  TEST_OF_BOTH(X, less, "<", 2, 0, a < b)                                                   \
  TEST_OF_BOTH(X, at_most, "<=", 2, 0, a <= b)                                              \
  TEST_OF_BOTH(X, greater, ">", 2, 0, a > b)                                                \
  TEST_OF_BOTH(X, at_least, ">=", 2, 0, a >= b)                                             \
  TEST_OF_BOTH(X, equal, "==", 2, JUMPS, a == b)                                            \
  TEST_OF_BOTH(X, unequal, "!=", 2, JUMPS, a != b)                                          \
  TEST_OF_BOTH(X, both, "and", 2, 0, a != 0 && b != 0)                                      \
  TEST_OF_BOTH(X, either, "or", 2, 0, a != 0 || b != 0)                                     \
  TEST_OF_BOTH(X, is_zero, "not", 1, 0, a == 0)                                             \
  TEST_OF_BOTH(X, is_nan, "isnan", 1, 0, isnan(a) != 0)                                     \
  TEST_OF_BOTH(X, is_inf, "isinf", 1, 0, isinf(a) != 0)                                     \
  TEST_OF_BOTH(X, is_finite, "isfinite", 1, 0, isfinite(a) != 0)                            \
  TEST_OF_BOTH(X, has_sign, "signbit", 1, 0, signbit(a) != 0)                               \
  X(sqrt, "sqrt", 1, REAL, REAL, 0, 0, sqrtl(a))                                            \
  X(reciprocal, "reciprocal", 1, REAL, REAL, 0, 0, 1 / a)                                   \
  X(copysign, "copysign", 2, REAL, REAL, 0, 0, copysignl(a, b))                             \
  X(fmax, "fmax", 2, REAL, REAL, 0, 0, fmaxl(a, b))                                         \
  X(fmin, "fmin", 2, REAL, REAL, 0, 0, fminl(a, b))                                         \
  X(fmod, "fmod", 2, REAL, REAL, 0, JUMPS, fmodl(a, b))                                     \
  X(rsqrt, "rsqrt", 1, REAL, REAL, 4, 0, 1 / sqrtl(a))                                      \
  X(pow, "pow", 2, REAL, REAL, 4, 0, powl(a, b))                                            \
  X(hypot, "hypot", 2, REAL, REAL, 4, 0, hypotl(a, b))                                      \
  X(atan2, "atan2", 2, REAL, REAL, 4, 0, atan2l(a, b))                                      \
  X(logaddexp, "logaddexp", 2, REAL, REAL, 64, 0, log_add_exp(a, b))                        \
  X(softplus, "softplus", 1, REAL, REAL, 4, 0, log_add_exp(a, 0))                           \
  X(sigmoid, "sigmoid", 1, REAL, REAL, 4, 0, 1 / (1 + expl(-a)))                            \
  X(silu, "silu", 1, REAL, REAL, 4, 1.1, gated(a, 1 / (1 + expl(-a))))                      \
  X(gelu, "gelu", 1, REAL, REAL, 256, 1.13, gated(a, erfcl(-a / sqrtl(2)) / 2))             \
  AS_IN_C(X, exp, 0) AS_IN_C(X, exp2, 0) AS_IN_C(X, expm1, 0) AS_IN_C(X, log, 0)            \
  AS_IN_C(X, log2, 0) AS_IN_C(X, log10, 0) AS_IN_C(X, log1p, 0) AS_IN_C(X, cbrt, 0)         \
  AS_IN_C(X, sin, 1) AS_IN_C(X, cos, 1) AS_IN_C(X, tan, JUMPS) AS_IN_C(X, asin, 0)          \
  AS_IN_C(X, acos, 0) AS_IN_C(X, atan, 0) AS_IN_C(X, sinh, 0) AS_IN_C(X, cosh, 0)           \
  AS_IN_C(X, tanh, 0) AS_IN_C(X, asinh, 0) AS_IN_C(X, acosh, 0) AS_IN_C(X, atanh, 0)        \
  AS_IN_C(X, erf, 0) AS_IN_C(X, erfc, 0)
/* clang-format on */

#define DEFINE(id, name, arity, takes, gives, ulps, slope, formula) \
  static Number id##_of(Number a, Number b __attribute__((unused))) { return formula; }
FUNCTIONS(DEFINE)

#define ROW(id, name, arity, takes, gives, ulps, slope, formula) \
  {name, arity, takes, gives, ulps, slope, id##_of},
static const Function kFunctions[] = {FUNCTIONS(ROW){0}};

const Function* find_function(const char* name, int arity, Kind arguments) {
  for (const Function* row = kFunctions; row->name != NULL; ++row) {
    if (strcmp(row->name, name) == 0 && row->arity == arity && row->takes >= arguments) return row;
  }
  return NULL;
}

/* The places where a function that is monotonic on each side of zero can have its extremes. */
static int corners_of(Interval x, Number corners[4]) {
  corners[0] = x.low;
  if (is_point(x)) return 1;
  corners[1] = x.high;
  corners[2] = -0.0L;
  corners[3] = 0.0L;
  return contains(x, 0) ? 4 : 2;
}

static Interval exact_image(const Function* function, Interval a, Interval b) {
  if (is_anything(a) || is_anything(b)) return anything();
  Interval image = point(function->of(a.low, b.low));
  if (is_point(a) && is_point(b)) return image;
  if (function->slope > 0) {
    const Number margin = function->slope * (a.high - a.low + b.high - b.low);
    return isfinite(image.low) ? widened(image, margin) : anything();
  }
  Number of_a[4];
  Number of_b[4];
  const int a_count = corners_of(a, of_a);
  const int b_count = corners_of(b, of_b);
  for (int i = 0; i < a_count; ++i) {
    for (int j = i == 0; j < b_count; ++j)
      image = hull(image, point(function->of(of_a[i], of_b[j])));
  }
  return image;
}

static Number margin_at(Number value, int ulps, tadwise_dtype type, Number least_unit) {
  if (!isfinite(value)) return 0;
  /* A correctly rounded f64 would be rounded twice here, so the long double's error is allowed. */
  if (ulps == 0) return fabsl(value) * 0x1p-63L;
  return ulps * (fabsl(value) * epsilon_of(type) + least_unit);
}

Interval image_of(const Function* function, Interval a, Interval b, tadwise_dtype type) {
  if (function->arity == 1) b = point(0);
  /* This is most of the calls, and it gives what the general code below would. */
  const bool is_arithmetic = function->gives == REAL && function->ulps == 0 && type == TADWISE_F32;
  if (is_arithmetic && is_point(a) && is_point(b))
    return point((float)function->of((float)a.low, (float)b.low));
  const Interval image = function->takes == REAL
                             ? exact_image(function, rounded(a, type), rounded(b, type))
                             : exact_image(function, a, b);
  if (function->gives == BOOLEAN && is_anything(image)) return (Interval){0, 1};
  if (function->gives != REAL) return image;
  if (function->ulps == 0 && (type == TADWISE_F32 || image.high == 0)) return rounded(image, type);
  /* These two multiply their argument by a factor that may be subnormal. */
  const bool is_gated = function->of == silu_of || function->of == gelu_of;
  const Number unit = least_of(type) * (is_gated && isfinite(a.low) ? fmaxl(1, -a.low) : 1);
  return rounded((Interval){image.low - margin_at(image.low, function->ulps, type, unit),
                            image.high + margin_at(image.high, function->ulps, type, unit)},
                 type);
}
