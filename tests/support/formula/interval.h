/* Interval arithmetic for the reference. An interval holds every value that the documented error
 * bounds allow. Correctly rounded operators keep a point a point, so their bits are checked. */
#pragma once

#include "support/number.h"

/* A NaN has NaN at both ends. The whole line stands for anything at all, even a NaN. */
typedef struct Interval {
  Number low;
  Number high;
} Interval;

static inline Interval point(Number value) { return (Interval){value, value}; }
static inline Interval anything(void) { return (Interval){-INFINITY, INFINITY}; }
static inline bool is_point(Interval x) { return !(x.low < x.high); }
static inline bool is_anything(Interval x) { return x.low == -INFINITY && x.high == INFINITY; }
bool contains(Interval x, Number value);
Interval hull(Interval a, Interval b);
/* Wider by `margin` on each side. An infinite or NaN point stays as it is. */
Interval widened(Interval x, Number margin);

/* The gap above 1, and the least positive number, of f32 or f64. */
static inline Number epsilon_of(tadwise_dtype type) {
  return type == TADWISE_F64 ? 0x1p-52L : 0x1p-23L;
}
static inline Number least_of(tadwise_dtype type) {
  return type == TADWISE_F64 ? 0x1p-1074L : 0x1p-149L;
}
/* Each end rounded to f32 or f64. */
Interval rounded(Interval x, tadwise_dtype type);
/* The documented conversion of each end. */
Interval cast(Interval x, bool from_floats, tadwise_dtype to);

typedef enum Kind { BOOLEAN, INTEGER, REAL } Kind;

/* An operator or an elementwise function. */
typedef struct Function {
  const char* name;
  int arity;
  Kind takes; /* REAL converts its arguments to floats */
  Kind gives;
  int ulps; /* 0 if it is exact or correctly rounded */
  /* 0 if it is monotonic on each side of zero in each argument, and else a bound on its slope. */
  double slope;
  Number (*of)(Number a, Number b);
} Function;

/* The form that takes arguments of this kind, or NULL. */
const Function* find_function(const char* name, int arity, Kind arguments);
/* `type` is the one that floats are computed in. A function of one argument ignores `b`. */
Interval image_of(const Function* function, Interval a, Interval b, tadwise_dtype type);
