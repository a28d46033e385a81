#include "support/formula/accumulator.h"

#include <float.h>

static Number radius_of(Interval x) { return is_point(x) ? 0 : (x.high - x.low) / 2; }
static Number midpoint_of(Interval x) { return is_point(x) ? x.low : x.low + radius_of(x); }
static Number larger(Number a, Number b) { return a > b ? a : b; }
static Interval negated(Interval x) { return (Interval){-x.high, -x.low}; }

static void add_to_maximum(Accumulator* row, Interval x) {
  if (row->count == 0 || isnan(x.low)) {
    row->extreme = x;
  } else if (!isnan(row->extreme.low)) {
    row->extreme = (Interval){larger(row->extreme.low, x.low), larger(row->extreme.high, x.high)};
  }
}

/* `total` is the most that any element but the winner can be. */
static void add_to_argmax(Accumulator* row, Interval x) {
  if (row->count == 0) {
    row->total = -INFINITY;
    row->extreme = x;
  } else if (isnan(row->extreme.low)) {
    return;
  } else if (isnan(x.low) || x.low > row->extreme.low) {
    row->total = larger(row->total, row->extreme.high);
    row->extreme = x;
    row->winner = row->count;
  } else {
    row->total = larger(row->total, x.high);
  }
  row->radius += radius_of(x);
}

/* `extreme` has the least and the greatest magnitude of a partial product, in any order. */
static void add_to_product(Accumulator* row, Number middle, Number radius) {
  if (row->count == 0) row->total = row->extreme.low = row->extreme.high = 1;
  row->radius = row->radius * (fabsl(middle) + radius) + fabsl(row->total) * radius;
  row->total *= middle;
  if (middle == 0 || !isfinite(middle)) return;
  *(fabsl(middle) < 1 ? &row->extreme.low : &row->extreme.high) *= fabsl(middle);
  if (row->extreme.low < DBL_MIN || row->extreme.high > DBL_MAX) row->is_unknown = true;
}

/* Welford's method, on differences from the first element. `magnitude` is their mean. */
static void add_to_variance(Accumulator* row, Number middle) {
  if (row->count == 0) row->origin = middle;
  const Number deviation = middle - row->origin - row->magnitude;
  row->magnitude += deviation / (row->count + 1);
  row->total += deviation * (middle - row->origin - row->magnitude);
}

/* Arithmetic on infinities is very slow in long double, so terms that vanish are left out. */
static Number exp_or_zero(Number x) { return x > -1000 ? expl(x) : 0; }

static void add_to_log_sum_exp(Accumulator* row, Number middle) {
  if (row->count == 0 || isnan(middle) || middle > row->origin) {
    row->total = row->count == 0 ? 1 : row->total * exp_or_zero(row->origin - middle) + 1;
    row->origin = middle;
  } else if (isfinite(middle) && isfinite(row->origin)) {
    row->total += exp_or_zero(middle - row->origin);
  }
}

static void add_integer(Accumulator* row, Reduction op, Interval x) {
  const uint64_t bits = encode(TADWISE_U64, x.low);
  row->integer = op == SUM ? row->integer + bits : row->count == 0 ? bits : row->integer * bits;
  row->radius += radius_of(x);
  if (op == PROD && !is_point(x)) row->is_unknown = true;
}

static void add_real(Accumulator* row, Reduction op, Number middle, Number radius) {
  if (op == SUM || op == MEAN) {
    row->total += middle;
    row->radius += radius;
    row->magnitude += fabsl(middle) + radius;
  } else if (op == PROD) {
    add_to_product(row, middle, radius);
  } else if (op == LOGSUMEXP) {
    add_to_log_sum_exp(row, middle);
    row->radius = larger(row->radius, radius);
  } else {
    if (op == VAR) add_to_variance(row, middle);
    if (op == NORM) row->total += middle * middle;
    row->radius += radius * radius;
  }
}

void accumulate(Accumulator* row, const Reducer* reducer, Interval x) {
  const Reduction op = reducer->op;
  if (op == ANY || op == ALL) x = is_anything(x) ? (Interval){0, 1} : cast(x, true, TADWISE_BOOL);
  if (!isfinite(radius_of(x))) {
    row->is_unknown = true;
  } else if (op == ARGMAX || op == ARGMIN) {
    add_to_argmax(row, op == ARGMAX ? x : negated(x));
  } else if (op >= MAX) {
    add_to_maximum(row, op == MAX || op == ANY ? x : negated(x));
  } else if (reducer->is_real) {
    add_real(row, op, midpoint_of(x), radius_of(x));
  } else {
    add_integer(row, op, x);
  }
  ++row->count;
}

/* The identity of an integer maximum depends on a dtype, which the reference does not follow. */
static Interval identity_of(const Reducer* reducer) {
  switch (reducer->op) {
    case PROD:
    case ALL: return point(1);
    case MEAN:
    case VAR: return point(NAN);
    case LOGSUMEXP: return point(-INFINITY);
    case MAX: return reducer->is_real ? point(-INFINITY) : anything();
    case MIN: return reducer->is_real ? point(INFINITY) : anything();
    default: return point(0);
  }
}

/* The elements' widths move the root of a sum of squares by no more than their own 2-norm. */
static Interval root_of_squares(const Accumulator* row, Number bound) {
  const Interval root = widened(point(sqrtl(row->total)), sqrtl(row->radius));
  return (Interval){root.low < 0 ? 0 : root.low * (1 - bound), root.high * (1 + bound)};
}

static Interval real_result(const Accumulator* row, const Reducer* reducer) {
  /* The second term is for the reference's own rounding. */
  const Number bound = (reducer->type == TADWISE_F64 ? 1e-13L : 4e-6L) + row->count * 0x1p-64L;
  if (reducer->op == NORM) return root_of_squares(row, bound);
  if (reducer->op == VAR) {
    const Interval root = root_of_squares(row, bound / 2);
    const Number divisor = larger(row->count - reducer->ddof, 0);
    /* Each square that is subnormal may be rounded by a whole step. */
    const Number lost = root.high > 0 ? row->count * least_of(reducer->type) : 0;
    return hull(point(larger(0, root.low * root.low - lost) / divisor),
                point((root.high * root.high + lost) / divisor));
  }
  if (reducer->op == LOGSUMEXP) {
    if (!isfinite(row->origin)) return point(row->origin);
    return widened(point(row->origin + logl(row->total)),
                   row->radius + bound * (1 + fabsl(row->origin)));
  }
  if (reducer->op == PROD) {
    if (!isfinite(row->total) && row->radius > 0) return anything();
    return widened(point(row->total),
                   row->radius + (fabsl(row->total) + row->radius) * row->count * 0x1p-52L);
  }
  const Number lost = reducer->may_be_scaled ? row->count * 0x1p11L * least_of(reducer->type) : 0;
  const Interval sum = widened(point(row->total), row->radius + bound * row->magnitude + lost);
  return reducer->op == SUM ? sum : (Interval){sum.low / row->count, sum.high / row->count};
}

Interval result_of(const Accumulator* row, const Reducer* reducer) {
  if (row->is_unknown) return anything();
  if (row->count == 0) return identity_of(reducer);
  switch (reducer->op) {
    case MAX:
    case ANY: return row->extreme;
    case MIN:
    case ALL: return negated(row->extreme);
    case ARGMAX:
    case ARGMIN:
      if (row->radius > 0 && row->total >= row->extreme.low) return (Interval){0, row->count - 1};
      return point(row->winner);
    default:
      if (reducer->is_real) return rounded(real_result(row, reducer), reducer->type);
      return (Interval){(int64_t)row->integer, (int64_t)row->integer + 2 * row->radius};
  }
}

Interval softmax_of(const Accumulator* row, Interval x, uint32_t flags, tadwise_dtype type) {
  const bool is_log = flags & TADWISE_SOFTMAX_LOG;
  if (row->is_unknown) return anything();
  const bool is_zeroed = row->origin == -INFINITY && flags & TADWISE_SOFTMAX_ZERO_MASKED;
  if (!isfinite(row->origin) && !is_zeroed) return point(NAN);
  if (x.low == -INFINITY) return point(is_log ? -INFINITY : 0);
  /* Logits within ±30 are at most 60 below the maximum. Past that, the bound grows in step. */
  const Number distance = row->origin - midpoint_of(x);
  const Number bound = (type == TADWISE_F64 ? 1e-13L : 2e-5L) * larger(1, distance / 60);
  const Interval logarithm =
      widened(point(-distance - logl(row->total)), radius_of(x) + row->radius + bound);
  if (is_log) return rounded(logarithm, type);
  const Number low = exp_or_zero(logarithm.low);
  const Number high = exp_or_zero(logarithm.high);
  if (low >= (type == TADWISE_F64 ? DBL_MIN : FLT_MIN)) return rounded((Interval){low, high}, type);
  /* A subnormal result may be flushed. Or its exponential is rounded, and then the quotient. */
  return rounded((Interval){0, high + least_of(type)}, type);
}
