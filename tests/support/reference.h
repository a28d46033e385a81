/* What each operation should give, in plain loops over long doubles, and to what tolerance. */
#pragma once

#include "support/shapes.h"

/* The exact values of an expression over a shape, in row-major order. They live until the case
 * ends. */
Number* new_numbers(int64_t count);
/* x plus its bias, which may be NULL. */
Number* sum_of(const Array* x, const Array* bias);
/* The library's max: it passes NaN on, and takes -0 as below +0. */
Number higher_or_nan(Number a, Number b);

/* `logsumexp` may be NULL. `in_f64` is whether the call computes in f64. */
void expect_softmax(const Number* logits, int axis, uint32_t flags, bool in_f64, const Array* out,
                    const Array* logsumexp);
void expect_softmax_grad(const Array* y, const Array* dy, int axis, uint32_t flags,
                         const Array* dx);

/* `type` is the one that `values` are computed in; `axes` is a bit set. */
void expect_reduction(const Number* values, tadwise_dtype type, Shape shape, uint32_t axes,
                      tadwise_reduce_op op, const Array* out);
/* Element `index` of `out` is the reduction of `row`, which this may overwrite. ARGMAX and ARGMIN
 * count from `first_position`. */
void expect_reduced_row(Number* row, int64_t length, int64_t first_position, tadwise_dtype type,
                        tadwise_reduce_op op, const Array* out, int64_t index);

/* `counts` has one for each index. */
void expect_repeat(const Array* x, int axis, const int64_t* counts, const Array* out);
/* Element `index` of `out` is a converted copy of element `source` of `x`. */
void expect_copied(const Array* x, int64_t source, const Array* out, int64_t index);
