/* Every real function against libm's long double one. It prints the table in docs/numerics.md. */
#include "support/reference.h"

static Number exact_rsqrt(Number x) { return 1 / sqrtl(x); }
static Number exact_reciprocal(Number x) { return 1 / x; }
static Number exact_cube(Number x) { return x * x * x; }
static Number exact_sigmoid(Number x) { return 1 / (1 + expl(-x)); }
static Number exact_silu(Number x) { return x < -1e4 ? -0.0 : x * exact_sigmoid(x); }
static Number exact_gelu(Number x) { return x < -1e4 ? -0.0 : x * erfcl(-x / sqrtl(2)) / 2; }
static Number exact_softplus(Number x) { return x > 100 ? x : log1pl(expl(x)); }
static Number exact_isnan(Number x) { return isnan(x) != 0; }
static Number exact_isinf(Number x) { return isinf(x) != 0; }
static Number exact_isfinite(Number x) { return isfinite(x) != 0; }
/* C leaves the order of the zeros open, and the language puts -0 first. */
static Number exact_fmin(Number a, Number b) {
  return isnan(b) || a < b || (a == b && signbit(a)) ? a : b;
}
static Number exact_fmax(Number a, Number b) { return -exact_fmin(-a, -b); }
static Number exact_signbit(Number x) { return signbit(x) != 0; }
/* The neighbour is one of the type that the call computes in. */
static tadwise_dtype computed_in;
static Number exact_nextafter(Number a, Number b) {
  return computed_in == TADWISE_F64 ? nextafter((double)a, (double)b)
                                    : nextafterf((float)a, (float)b);
}
static Number exact_logaddexp(Number a, Number b) {
  return isnan(a) || isnan(b) ? NAN : fmaxl(a, b) + log1pl(a == b ? 1 : expl(-fabsl(a - b)));
}

typedef struct Function {
  const char* body;
  Number (*unary)(Number);
  Number (*binary)(Number, Number);
  double ulps;
} Function;

#define C_FUNCTION(name) \
  { #name "(a)", name##l, NULL, 4 }
static const Function kFunctions[] = {
    {"sqrt(a)", sqrtl, NULL, 0.5},
    {"reciprocal(a)", exact_reciprocal, NULL, 0.5},
    {"rsqrt(a)", exact_rsqrt, NULL, 4},
    {"a ** 3", exact_cube, NULL, 4},
    C_FUNCTION(exp),
    C_FUNCTION(exp2),
    C_FUNCTION(expm1),
    C_FUNCTION(log),
    C_FUNCTION(log2),
    C_FUNCTION(log10),
    C_FUNCTION(log1p),
    C_FUNCTION(sin),
    C_FUNCTION(cos),
    C_FUNCTION(tan),
    C_FUNCTION(asin),
    C_FUNCTION(acos),
    C_FUNCTION(atan),
    C_FUNCTION(sinh),
    C_FUNCTION(cosh),
    C_FUNCTION(tanh),
    C_FUNCTION(erf),
    C_FUNCTION(erfc),
    C_FUNCTION(asinh),
    C_FUNCTION(acosh),
    C_FUNCTION(atanh),
    C_FUNCTION(cbrt),
    {"hypot(a, b)", NULL, hypotl, 4},
    {"fmod(a, b)", NULL, fmodl, 0},
    {"fmin(a, b)", NULL, exact_fmin, 0},
    {"fmax(a, b)", NULL, exact_fmax, 0},
    {"nextafter(a, b)", NULL, exact_nextafter, 0},
    {"pow(a, b)", NULL, powl, 4},
    {"atan2(a, b)", NULL, atan2l, 4},
    {"sigmoid(a)", exact_sigmoid, NULL, 6},
    {"silu(a)", exact_silu, NULL, 6},
    {"gelu(a)", exact_gelu, NULL, 8},
    {"softplus(a)", exact_softplus, NULL, 6},
    {"logaddexp(a, b)", NULL, exact_logaddexp, 6},
    {"isnan(a)", exact_isnan, NULL, 0},
    {"isinf(a)", exact_isinf, NULL, 0},
    {"isfinite(a)", exact_isfinite, NULL, 0},
    {"signbit(a)", exact_signbit, NULL, 0},
};

enum { kCount = 65536 };

/* Every 16-bit value; or special values in every pair, any bits, and values of everyday sizes. */
static Array* arguments_of(tadwise_dtype dtype, bool is_second) {
  static const Number kSpecial[] = {0.0,  -0.0,   1,        -1,        2,    -2,     0.5,   -0.5,
                                    3,    -3,     88.7,     -87,       -103, -103.9, 89.4,  709.7,
                                    -708, -745,   710,      1e-45,     1e38, -1e38,  1e308, 5e-324,
                                    1e22, M_PI_2, INFINITY, -INFINITY, NAN};
  const int count = COUNT_OF(kSpecial);
  Array* x = scrambled(input(dtype, SHAPE(kCount), DENSE));
  for (int index = 0; index < kCount; ++index) {
    if (size_of(dtype) == 2 && !is_second) {
      set_bits(x, index, (uint64_t)index);
    } else if (index < count * count) {
      set(x, index, kSpecial[is_second ? index / count : index % count]);
    } else if (index % 4 != 0) {
      set(x, index, ldexp(random_between(-1, 1), (int)random_below(index % 4 == 1 ? 11 : 3)));
    }
  }
  return x;
}

/* The last place that a function's error is counted in, as the documentation defines it. */
static Number unit_of(const Function* function, tadwise_dtype type, Number a, Number b,
                      Number wanted) {
  const Number own = ulp_of(type, wanted);
  if (function->unary == exact_silu && a < 0) return fmaxl(own, -a * ulp_of(type, 0));
  if (function->unary == exact_gelu && a < -1) return fmaxl(own * a * a, -a * ulp_of(type, 0));
  if (function->binary == exact_logaddexp)
    return fmaxl(own, ulp_of(type, fmaxl(fabsl(fmaxl(a, b)), 1)));
  return own;
}

static double worst_error(const Function* function, tadwise_dtype dtype) {
  const tadwise_dtype type = dtype == TADWISE_F64 ? dtype : TADWISE_F32;
  computed_in = type;
  Array* a = arguments_of(dtype, false);
  Array* b = arguments_of(dtype, true);
  /* pow(1, NaN) and pow(NaN, 0) are 1 only for a quiet NaN, and the reference sees every NaN as
   * that. */
  for (int index = 0; function->binary == powl && index < kCount; ++index) {
    if (isnan(get(a, index))) set(a, index, NAN);
    if (isnan(get(b, index))) set(b, index, NAN);
  }
  /* A GPU computes costly functions in vectors only for more elements than one row has. */
  Array* out = output(type, SHAPE(by_device(1, 2), kCount), DENSE);
  OK(tadwise_element_apply(stream, compile("a, b", NULL, function->body),
                           (tadwise_tensor[]){tensor(a), tensor(b)}, 2, T(out), 1, &error));
  fetch(out);
  double worst = 0;
  for (int index = 0; index < out->count; ++index) {
    const Number x = get(a, index % kCount);
    const Number y = get(b, index % kCount);
    const Number wanted = function->unary != NULL ? function->unary(x) : function->binary(x, y);
    const Number got = get(out, index);
    const Number unit = unit_of(function, type, x, y, wanted);
    const bool is_special = !isfinite(got) || !isfinite(wanted) || (wanted == 0 && got == 0);
    /* The slack is for the reference's own rounding. */
    if (is_special ? !is_same(got, from_float(type, wanted))
                   : fabsl(got - wanted) > (function->ulps + 0.001) * unit) {
      fail_with("%s of %s %La, %La is %La, not %La", function->body, name_of(dtype), x, y, got,
                wanted);
    }
    if (!is_special) worst = fmax(worst, (double)(fabsl(got - wanted) / unit));
  }
  return worst;
}

TEST(every_function_is_within_its_bound) {
  FOR_CASES(number, COUNT_OF(kFunctions)) {
    double in_f32 = 0;
    for (int at = 0; at < 3; ++at)
      in_f32 = fmax(in_f32, worst_error(&kFunctions[number], kCommonFloats[at]));
    printf("ulp | `%s` | %.2f | %.2f |\n", kFunctions[number].body, in_f32,
           worst_error(&kFunctions[number], TADWISE_F64));
  }
}

static Array* applied_to(const char* body, Array* a, Array* b, Array* out) {
  OK(tadwise_element_apply(stream, compile("a, b", NULL, body),
                           (tadwise_tensor[]){tensor(a), tensor(b)}, 2, T(out), 1, &error));
  return fetch(out);
}

/* A GPU divides these through a reciprocal in f32. */
TEST(every_narrow_integer_divides_exactly) {
  static const tadwise_dtype kNarrow[] = {TADWISE_I16, TADWISE_U16};
  FOR_CASES(number, 4) {
    Array* a = input(kNarrow[number % 2], SHAPE(kCount), DENSE);
    for (int index = 0; index < kCount; ++index) set_bits(a, index, (uint64_t)index);
    Array* b = ARRAY(TADWISE_I32, 0, 1, -1, 3, -3, 7, 41, -255, 32767, -32768, 65535, 65536,
                     16777217, INT32_MAX, INT32_MIN);
    b->shape = SHAPE(b->count, 1);
    const bool is_remainder = number >= 2;
    const Array* out = applied_to(is_remainder ? "a % b" : "a // b", a, b,
                                  output(TADWISE_I32, SHAPE(b->count, kCount), DENSE));
    for (int64_t index = 0; index < out->count; ++index) {
      const Number x = get(a, index % kCount);
      const Number y = get(b, index / kCount);
      const Number quotient = floorl(x / y) + 0;
      expect_same(out, index, y == 0 ? 0 : is_remainder ? x - quotient * y : quotient);
    }
  }
}

/* A CPU divides a chunk as floats if all its integers are small enough. Each run of 64 here has one
 * magnitude, and lies on or beside multiples of its divisors. */
TEST(integers_of_every_magnitude_divide_exactly) {
  static const tadwise_dtype kWide[] = {TADWISE_I32, TADWISE_I64, TADWISE_U64};
  FOR_CASES(number, 6) {
    const tadwise_dtype dtype = kWide[number % 3];
    const bool is_signed = dtype != TADWISE_U64;
    const int bits = 8 * size_of(dtype) - 1;
    Array* a = input(dtype, SHAPE(kCount), DENSE);
    Array* b = input(dtype, SHAPE(kCount), DENSE);
    for (int index = 0; index < kCount; ++index) {
      const int magnitude = 1 + index / 64 % (bits - 1);
      const int64_t divisor = random_below(INT64_C(1) << (1 + random_below(magnitude)));
      const int64_t any = random_below(INT64_C(1) << magnitude);
      const int64_t dividend =
          divisor == 0 ? any : llabs(any / divisor * divisor + random_below(3) - 1);
      set(a, index, is_signed && random_below(2) == 0 ? -dividend : dividend);
      set(b, index, is_signed && random_below(2) == 0 ? -divisor : divisor);
    }
    if (is_signed) {
      set(a, 0, -ldexpl(1, bits));
      set(b, 0, -1);
    }
    const bool is_remainder = number >= 3;
    const Array* out =
        applied_to(is_remainder ? "a % b" : "a // b", a, b, output(dtype, SHAPE(kCount), DENSE));
    for (int index = 0; index < kCount; ++index) {
      const __int128 x = (__int128)get(a, index);
      const __int128 y = (__int128)get(b, index);
      const __int128 quotient = y == 0 ? 0 : x / y - (x % y != 0 && (x < 0) != (y < 0));
      /* The lowest integer over -1 wraps. */
      const __int128 wrapped = is_signed && quotient == (__int128)1 << bits ? x : quotient;
      expect_same(out, index, y == 0 ? 0 : (Number)(is_remainder ? x - quotient * y : wrapped));
    }
  }
}

/* There a rounded quotient is one too many, or only just right. */
TEST(remainders_beside_multiples_are_exact) {
  FOR_CASES(number, 2) {
    const tadwise_dtype dtype = number == 0 ? TADWISE_F32 : TADWISE_F64;
    Array* a = input(dtype, SHAPE(kCount), DENSE);
    Array* b = randomized(input(dtype, SHAPE(kCount), DENSE), -3, 3);
    for (int index = 0; index < kCount; ++index) {
      const int64_t most = INT64_C(2) << index / 64 % (number == 0 ? 26 : 55);
      set(a, index, get(b, index) * (1 + random_below(most)) / (1 + index % 2));
      set_bits(a, index, bits_at(a, index) + random_below(3) - 1);
    }
    const Array* out = applied_to("fmod(a, b)", a, b, output(dtype, SHAPE(kCount), DENSE));
    for (int index = 0; index < kCount; ++index)
      expect_same(out, index, fmodl(get(a, index), get(b, index)));
  }
}

TEST(small_powers_of_small_integers_are_exact) {
  enum { kBases = 41, kExponents = 5 };
  Array* a = input(TADWISE_F32, SHAPE(kBases), DENSE);
  Array* b = input(TADWISE_F32, SHAPE(kExponents, 1), DENSE);
  for (int index = 0; index < kBases; ++index) set(a, index, index - 20);
  for (int index = 0; index < kExponents; ++index) set(b, index, index);
  const Array* out =
      applied_to("pow(a, b)", a, b, output(TADWISE_F32, SHAPE(kExponents, kBases), DENSE));
  for (int index = 0; index < out->count; ++index)
    expect_same(out, index, powl(get(a, index % kBases), get(b, index / kBases)));
}

RUN_ON_EVERY_TARGET(ENTRY(every_function_is_within_its_bound),
                    ENTRY(every_narrow_integer_divides_exactly),
                    ENTRY(integers_of_every_magnitude_divide_exactly),
                    ENTRY(remainders_beside_multiples_are_exact),
                    ENTRY(small_powers_of_small_integers_are_exact))
