/* What tadwise_scatter and tadwise_reduce_segments should give, and how an index or an offset that
 * is out of range should be reported. */
#pragma once

#include "support/reference.h"

/* The CPU returns the error from the call, and a GPU from the next synchronize, once. The message
 * must hold both texts. */
void expect_out_of_range(tadwise_status of_call, const char* index, const char* extent);

/* The bits of each element, kept for after a call that updates them. */
const uint64_t* bits_of(const Array* array);

/* `values` are exact, over out's shape but for their own extent along `axis`. An index out of range
 * drops its value. It fetches `out`, whose elements had the bits `old`. */
void expect_scatter(const Number* values, tadwise_dtype type, Shape shape, const Array* index,
                    int axis, tadwise_reduce_op op, const uint64_t* old, Array* out);

/* It fetches `out`. */
void expect_segments(const Number* values, tadwise_dtype type, Shape shape, int axis,
                     const Array* offsets, tadwise_reduce_op op, Array* out);
