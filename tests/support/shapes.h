/* Random shapes, weighted towards the sizes at which the code changes its method. */
#pragma once

#include "support/array.h"

/* A power of two, a neighbour of one, or anything, up to `most`. */
int64_t random_extent(int64_t most);
/* Of `rank` axes and at most `most` elements. */
Shape random_shape(int rank, int64_t most);
/* A shape that broadcasts to `shape`. */
Shape random_broadcast(Shape shape);
Shape with_extent(Shape shape, int axis, int64_t extent);

/* The row-major number of element `position` of row `row`, where rows run along the axes in the bit
 * set `axes`, and both count in row-major order. */
int64_t index_in_row(Shape shape, uint32_t axes, int64_t row, int64_t position);
/* With those axes dropped, or kept as 1. */
Shape reduced_shape(Shape shape, uint32_t axes, bool keeps);
