#include "support/number.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "the reference needs a long double that holds any i64");

const tadwise_dtype kDTypes[15] = {TADWISE_BOOL, TADWISE_I8,        TADWISE_I16,    TADWISE_I32,
                                   TADWISE_I64,  TADWISE_U8,        TADWISE_U16,    TADWISE_U32,
                                   TADWISE_U64,  TADWISE_F16,       TADWISE_BF16,   TADWISE_F32,
                                   TADWISE_F64,  TADWISE_F8_E4M3FN, TADWISE_F8_E5M2};
const tadwise_dtype kCommonFloats[4] = {TADWISE_F16, TADWISE_BF16, TADWISE_F32, TADWISE_F64};

const char* name_of(tadwise_dtype dtype) {
  static const char* const kNames[] = {"bool", "i8",  "i16", "i32",       "i64",
                                       "u8",   "u16", "u32", "u64",       "f16",
                                       "bf16", "f32", "f64", "f8_e4m3fn", "f8_e5m2"};
  int index = 0;
  while (kDTypes[index] != dtype) ++index;
  return kNames[index];
}

int size_of(tadwise_dtype dtype) { return (int)(dtype >> 8 & 0xFF) / 8; }
bool is_signed(tadwise_dtype dtype) { return (dtype & 0xFF) == 0; }
bool is_float(tadwise_dtype dtype) { return (dtype & 0xFF) > 1 && dtype != TADWISE_BOOL; }

static int mantissa_bits(tadwise_dtype dtype) {
  if (size_of(dtype) == 1) return dtype == TADWISE_F8_E4M3FN ? 3 : 2;
  if (size_of(dtype) == 2) return dtype == TADWISE_F16 ? 10 : 7;
  return dtype == TADWISE_F32 ? 23 : 52;
}

static int bias_of(tadwise_dtype dtype) {
  return (1 << (8 * size_of(dtype) - mantissa_bits(dtype) - 2)) - 1;
}

/* The suites would spend much of their time in ldexpl. */
static Number two_to_the(int exponent) {
  if (abs(exponent) > 1022) return ldexpl(1, exponent);
  const union {
    uint64_t bits;
    double value;
  } power = {(uint64_t)(exponent + 1023) << 52};
  return power.value;
}

static Number largest_of(tadwise_dtype dtype) {
  if (dtype == TADWISE_F8_E4M3FN) return 448;
  return (2 - two_to_the(-mantissa_bits(dtype))) * two_to_the(bias_of(dtype));
}

/* As ilogbl, which is several times slower. */
static int exponent_of(Number value) {
  const double near = fabs((double)value);
  if (!isnormal(near)) return ilogbl(value);
  uint64_t bits;
  memcpy(&bits, &near, sizeof bits);
  const int exponent = (int)(bits >> 52) - 1023;
  return exponent - (bits << 12 == 0 && fabsl(value) < near);
}

static int exponent_at(tadwise_dtype dtype, Number value) {
  const int lowest = 1 - bias_of(dtype);
  const int own = value != 0 && isfinite(value) ? exponent_of(value) : lowest;
  return own > lowest ? own : lowest;
}

Number ulp_of(tadwise_dtype dtype, Number value) {
  return is_float(dtype) ? two_to_the(exponent_at(dtype, value) - mantissa_bits(dtype)) : 0;
}

typedef union {
  uint32_t bits;
  float value;
} FloatBits;

static bool is_start_of_float(tadwise_dtype dtype) {
  return dtype == TADWISE_F32 || dtype == TADWISE_BF16;
}

Number decode(tadwise_dtype dtype, uint64_t bits) {
  const int unused = 64 - 8 * size_of(dtype);
  bits = bits << unused >> unused;
  if (dtype == TADWISE_BOOL) return bits != 0;
  if (is_signed(dtype)) return (int64_t)(bits << unused) >> unused;
  if (!is_float(dtype)) return bits;
  if (is_start_of_float(dtype)) return (FloatBits){.bits = bits << (unused - 32)}.value;
  const int places = mantissa_bits(dtype);
  const uint64_t fraction = bits & ((1ULL << places) - 1);
  const int exponent = (int)(bits >> places) & (2 * bias_of(dtype) + 1);
  const uint64_t significand = exponent == 0 ? fraction : fraction + (1ULL << places);
  Number magnitude =
      significand * two_to_the((exponent == 0 ? 1 : exponent) - bias_of(dtype) - places);
  if (magnitude > largest_of(dtype)) magnitude = fraction == 0 ? INFINITY : NAN;
  return bits >> (63 - unused) != 0 ? -magnitude : magnitude;
}

uint64_t encode(tadwise_dtype dtype, Number value) {
  if (!is_float(dtype)) return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
  const int places = mantissa_bits(dtype);
  const uint64_t sign = 1ULL << (8 * size_of(dtype) - 1);
  if (isnan(value)) return sign - 1;
  if (is_start_of_float(dtype)) return (FloatBits){.value = (float)value}.bits >> (23 - places);
  const int exponent = exponent_at(dtype, value);
  /* The dtype holds the value, so this is exact; and a long double is slow to make an integer. */
  const double significand = (double)(fabsl(value) * two_to_the(places - exponent));
  const uint64_t magnitude = isinf(value) ? sign - (1ULL << places)
                                          : ((uint64_t)(exponent + bias_of(dtype) - 1) << places) +
                                                (uint64_t)(int64_t)significand;
  return magnitude | (signbit(value) ? sign : 0);
}

Number from_float(tadwise_dtype dtype, Number value) {
  if (dtype == TADWISE_BOOL) return value != 0;
  if (dtype == TADWISE_F32) return (float)value;
  if (dtype == TADWISE_F64) return (double)value;
  if (!is_float(dtype)) {
    const Number end = ldexpl(1, 8 * size_of(dtype) - is_signed(dtype));
    return isnan(value) ? 0 : fminl(fmaxl(truncl(value), is_signed(dtype) ? -end : 0), end - 1) + 0;
  }
  if (isnan(value) || (isinf(value) && dtype != TADWISE_F8_E4M3FN)) return value;
  const Number ulp = ulp_of(dtype, value);
  const Number rounded = rintl(value / ulp) * ulp;
  if (fabsl(rounded) <= largest_of(dtype)) return rounded;
  return copysignl(size_of(dtype) == 1 ? largest_of(dtype) : INFINITY, value);
}

Number from_integer(tadwise_dtype dtype, Number value) {
  if (is_float(dtype) || dtype == TADWISE_BOOL) return from_float(dtype, value);
  return decode(dtype, encode(dtype, value));
}

Number converted(tadwise_dtype to, tadwise_dtype from, Number value) {
  return is_float(from) ? from_float(to, value) : from_integer(to, value);
}

bool is_same(Number a, Number b) {
  return isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b);
}
