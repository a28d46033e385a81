/* The reference's reductions, scans and softmax, with the error bounds of docs/numerics.md. */
#pragma once

#include "support/formula/interval.h"

typedef enum Reduction {
  SUM,
  PROD,
  MEAN,
  VAR,
  NORM,
  LOGSUMEXP,
  MAX,
  MIN,
  ANY,
  ALL,
  ARGMAX,
  ARGMIN
} Reduction;

typedef struct Reducer {
  Reduction op;
  tadwise_dtype type; /* that floats are computed in */
  bool is_real;       /* whether its result is a float */
  int64_t ddof;
  /* Whether a sum may be scaled down on the way, so that the tiniest terms lose bits. */
  bool may_be_scaled;
} Reducer;

/* What is known of a row's first `count` elements. It starts as zeros. */
typedef struct Accumulator {
  int64_t count;
  bool is_unknown;
  int64_t winner;
  uint64_t integer;
  /* `total` is of the elements' midpoints, and `radius` is how much their widths can add. */
  Number total;
  Number radius;
  Number magnitude;
  Number origin; /* the first element of a variance, or the maximum of a log-sum-exp */
  Interval extreme;
} Accumulator;

void accumulate(Accumulator* row, const Reducer* reducer, Interval x);
Interval result_of(const Accumulator* row, const Reducer* reducer);
/* The softmax at element `x`, from the LOGSUMEXP of its whole row. */
Interval softmax_of(const Accumulator* row, Interval x, uint32_t flags, tadwise_dtype type);
