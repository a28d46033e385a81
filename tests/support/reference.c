#include "support/reference.h"

#include <float.h>

Number* new_numbers(int64_t count) { return allocated(count, sizeof(Number)); }

Number* sum_of(const Array* x, const Array* bias) {
  Number* sums = new_numbers(x->count);
  for (int64_t index = 0; index < x->count; ++index) {
    sums[index] =
        bias == NULL ? get(x, index) : get(x, index) + get_broadcast(bias, x->shape, index);
  }
  return sums;
}

/* A narrower dtype is allowed one of its own last places more. */
static Number storage_error(const Array* out, Number wanted, bool in_f64) {
  return size_of(out->dtype) < (in_f64 ? 8 : 4) ? ulp_of(out->dtype, wanted) : 0;
}

/* Summing by halves keeps the reference's own rounding out of sight at any length. */
static Number total_of(const Number* terms, int64_t count) {
  if (count <= 1) return count == 1 ? terms[0] : 0;
  return total_of(terms, count / 2) + total_of(terms + count / 2, count - count / 2);
}

Number higher_or_nan(Number a, Number b) {
  return isnan(a) || a > b || (a == b && !signbit(a)) ? a : b;
}

void expect_softmax(const Number* logits, int axis, uint32_t flags, bool in_f64, const Array* out,
                    const Array* logsumexp) {
  const int64_t length = out->shape.extent[axis];
  const Number bound = in_f64 ? 1e-13L : 2e-5L;
  const bool is_log = flags & TADWISE_SOFTMAX_LOG;
  int64_t* indices = allocated(length, sizeof *indices);
  Number* terms = new_numbers(length);
  for (int64_t row = 0; row < out->count / length; ++row) {
    Number peak = -INFINITY;
    const int64_t first = index_in_row(out->shape, 1U << axis, row, 0);
    const int64_t step = index_in_row(out->shape, 1U << axis, row, 1) - first;
    for (int64_t at = 0; at < length; ++at) {
      indices[at] = first + at * step;
      peak = higher_or_nan(peak, logits[indices[at]]);
    }
    /* Arithmetic on infinities and NaNs is very slow in long double, so it is left out. */
    for (int64_t at = 0; at < length; ++at) {
      const bool counts = isfinite(peak) && logits[indices[at]] - peak > -1000;
      terms[at] = counts ? expl(logits[indices[at]] - peak) : 0;
    }
    const Number sum = total_of(terms, length);
    const Number log_sum = logl(sum);
    const bool is_zeroed = peak == -INFINITY && flags & TADWISE_SOFTMAX_ZERO_MASKED;
    for (int64_t at = 0; at < length; ++at) {
      const Number logit = logits[indices[at]];
      if (!isfinite(peak) && !is_zeroed) {
        expect_same(out, indices[at], NAN);
      } else if (!isfinite(logit)) {
        expect_near(out, indices[at], is_log ? -INFINITY : 0, 0);
      } else {
        const Number wanted = is_log ? logit - peak - log_sum : terms[at] / sum;
        /* Logits within ±30 are at most 60 below the peak. Past that, the bound grows in step. */
        const Number own_bound = bound * fmaxl(1, (peak - logit) / 60);
        const Number flushed = !is_log && wanted < (in_f64 ? DBL_MIN : FLT_MIN) ? wanted : 0;
        const Number tolerance =
            own_bound * (is_log ? 1 : wanted) + flushed + storage_error(out, wanted, in_f64);
        expect_near(out, indices[at], wanted, wanted == 0 && !is_log ? 0 : tolerance);
      }
    }
    const Number total = isinf(peak) ? peak : peak + log_sum;
    if (logsumexp != NULL)
      expect_near(logsumexp, row, total, bound + ulp_of(logsumexp->dtype, total));
  }
}

void expect_softmax_grad(const Array* y, const Array* dy, int axis, uint32_t flags,
                         const Array* dx) {
  const int64_t length = y->shape.extent[axis];
  const bool in_f64 = y->dtype == TADWISE_F64 || dx->dtype == TADWISE_F64;
  Number* terms = new_numbers(length);
  for (int64_t row = 0; row < y->count / length; ++row) {
    Number magnitudes = 0;
    for (int64_t at = 0; at < length; ++at) {
      const int64_t index = index_in_row(y->shape, 1U << axis, row, at);
      terms[at] = get(dy, index) * (flags & TADWISE_SOFTMAX_LOG ? 1 : get(y, index));
      magnitudes += fabsl(terms[at]);
    }
    const Number sum = total_of(terms, length);
    for (int64_t at = 0; at < length; ++at) {
      const int64_t index = index_in_row(y->shape, 1U << axis, row, at);
      const Number weight = flags & TADWISE_SOFTMAX_LOG ? expl(get(y, index)) : get(y, index);
      const Number own = get(dy, index) * (flags & TADWISE_SOFTMAX_LOG ? 1 : weight);
      const Number wanted = own - weight * sum;
      expect_near(dx, index, wanted,
                  (in_f64 ? 1e-13L : 4e-6L) * (fabsl(own) + fabsl(weight) * magnitudes) +
                      ulp_of(dx->dtype, wanted));
    }
  }
}

static Number extreme_of(const Number* row, int64_t length, bool largest, bool of_magnitudes) {
  Number highest = -INFINITY;
  for (int64_t at = 0; at < length; ++at) {
    const Number value = of_magnitudes ? fabsl(row[at]) : row[at];
    highest = higher_or_nan(highest, largest ? value : -value);
  }
  return largest ? highest : -highest;
}

static int64_t winner_of(const Number* row, int64_t length, bool largest) {
  int64_t best = 0;
  for (int64_t at = 1; at < length && !isnan(row[best]); ++at) {
    if (isnan(row[at]) || (largest ? row[at] > row[best] : row[at] < row[best])) best = at;
  }
  return best;
}

static Number wrapped_total(const Number* row, int64_t length, tadwise_dtype type,
                            tadwise_reduce_op op) {
  uint64_t total = op == TADWISE_PROD;
  for (int64_t at = 0; at < length; ++at) {
    const uint64_t bits = encode(TADWISE_U64, op == TADWISE_ASUM ? fabsl(row[at]) : row[at]);
    total = op == TADWISE_PROD ? total * bits : total + bits;
  }
  return decode(type == TADWISE_U64 || op == TADWISE_ASUM ? TADWISE_U64 : TADWISE_I64, total);
}

/* The second pass takes out the first one's rounding, so that equal values have no variance. */
static Number mean_of(const Number* row, int64_t length) {
  const Number rough = total_of(row, length) / length;
  Number rest = 0;
  for (int64_t at = 0; at < length; ++at) rest += row[at] - rough;
  return rough + rest / length;
}

/* Reduces a row, and gives the size that the error is relative to. It overwrites the row with its
 * terms. */
static Number real_total(Number* row, int64_t length, tadwise_reduce_op op, Number* scale) {
  const Number peak = op == TADWISE_LOGSUMEXP ? extreme_of(row, length, true, false) : 0;
  const Number mean = op == TADWISE_VARIANCE ? mean_of(row, length) : 0;
  if (!isfinite(peak)) return *scale = peak;
  Number product = 1;
  *scale = 0;
  for (int64_t at = 0; at < length; ++at) {
    const Number value = row[at] - mean;
    const Number term = op == TADWISE_ASUM                              ? fabsl(value)
                        : op == TADWISE_NORM2 || op == TADWISE_VARIANCE ? value * value
                        : op == TADWISE_LOGSUMEXP ? (value - peak > -1000 ? expl(value - peak) : 0)
                                                  : value;
    if (op == TADWISE_PROD) product *= term;
    *scale += fabsl(row[at] = term);
  }
  const Number total = op == TADWISE_PROD ? product : total_of(row, length);
  if (op == TADWISE_MEAN || op == TADWISE_VARIANCE) {
    *scale /= length;
    return total / length;
  }
  const int64_t hundreds = length / 100;
  if (op == TADWISE_PROD) *scale = fabsl(total) * (1 + hundreds);
  if (op == TADWISE_NORM2) return *scale = sqrtl(total);
  if (op != TADWISE_LOGSUMEXP) return total;
  *scale = 1 + fabsl(peak);
  return peak + logl(total);
}

void expect_reduced_row(Number* row, int64_t length, int64_t first_position, tadwise_dtype type,
                        tadwise_reduce_op op, const Array* out, int64_t index) {
  if (op == TADWISE_ARGMAX || op == TADWISE_ARGMIN) {
    expect_same(out, index, first_position + winner_of(row, length, op == TADWISE_ARGMAX));
  } else if (op == TADWISE_MAX || op == TADWISE_MIN || op == TADWISE_AMAX || op == TADWISE_AMIN) {
    const Number extreme =
        extreme_of(row, length, op == TADWISE_MAX || op == TADWISE_AMAX, op >= TADWISE_AMAX);
    expect_same(out, index, converted(out->dtype, type, extreme));
  } else if (!is_float(type) && op < TADWISE_MEAN) {
    expect_same(out, index, from_integer(out->dtype, wrapped_total(row, length, type, op)));
  } else {
    Number scale = 0;
    const Number wanted = real_total(row, length, op, &scale);
    const Number bound = type == TADWISE_F64 ? 1e-13L : 4e-6L;
    expect_near(out, index, wanted, bound * scale + ulp_of(out->dtype, wanted) / 2);
  }
}

void expect_reduction(const Number* values, tadwise_dtype type, Shape shape, uint32_t axes,
                      tadwise_reduce_op op, const Array* out) {
  const int64_t length = count_of(shape) / out->count;
  Number* row = new_numbers(length);
  for (int64_t number = 0; number < out->count; ++number) {
    for (int64_t at = 0; at < length; ++at) row[at] = values[index_in_row(shape, axes, number, at)];
    expect_reduced_row(row, length, 0, type, op, out, number);
  }
}

void expect_copied(const Array* x, int64_t source, const Array* out, int64_t index) {
  if (x->dtype != out->dtype) {
    expect_same(out, index, converted(out->dtype, x->dtype, get(x, source)));
  } else if (bits_at(out, index) != bits_at(x, source)) {
    fail_with("element %lld of %s does not have the bits of element %lld", (long long)index,
              text_of(out), (long long)source);
  }
}

void expect_repeat(const Array* x, int axis, const int64_t* counts, const Array* out) {
  for (int64_t row = 0; out->count > 0 && row < out->count / out->shape.extent[axis]; ++row) {
    int64_t position = 0;
    for (int64_t at = 0; at < x->shape.extent[axis]; ++at) {
      const int64_t source = index_in_row(x->shape, 1U << axis, row, at);
      for (int64_t copy = 0; copy < counts[at]; ++copy) {
        expect_copied(x, source, out, index_in_row(out->shape, 1U << axis, row, position++));
      }
    }
  }
}
