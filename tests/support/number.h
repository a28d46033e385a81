/* The reference's numbers. A long double holds every value of every dtype exactly. */
#pragma once

#include <math.h>
#include <stdbool.h>

#include "tadwise/tadwise.h"

typedef long double Number;

extern const tadwise_dtype kDTypes[15];
extern const tadwise_dtype kCommonFloats[4];

int size_of(tadwise_dtype dtype);
bool is_float(tadwise_dtype dtype);
bool is_signed(tadwise_dtype dtype);
const char* name_of(tadwise_dtype dtype);

Number decode(tadwise_dtype dtype, uint64_t bits);
/* `value` is one that the dtype holds. */
uint64_t encode(tadwise_dtype dtype, Number value);

/* The documented conversions, from a float and from an integer. */
Number from_float(tadwise_dtype dtype, Number value);
Number from_integer(tadwise_dtype dtype, Number value);
Number converted(tadwise_dtype to, tadwise_dtype from, Number value);

/* The gap between a float dtype's numbers at `value`; 0 for other dtypes. */
Number ulp_of(tadwise_dtype dtype, Number value);

/* Equal, with the zeros told apart and all NaNs alike. */
bool is_same(Number a, Number b);
