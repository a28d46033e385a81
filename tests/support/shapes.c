#include "support/shapes.h"

int64_t random_extent(int64_t most) {
  const int64_t anything = (int64_t)exp(random_between(0, log((double)most + 1)));
  const int64_t power = (int64_t)1 << ilogb((double)anything);
  const int64_t choices[] = {anything,  anything,  power,           power,
                             power + 1, power - 1, anything / 8 * 8};
  const int64_t extent = PICK(choices);
  return extent < 1 || extent > most ? anything : extent;
}

Shape random_shape(int rank, int64_t most) {
  Shape shape = {rank, {0}};
  const int first = rank == 0 ? 0 : (int)random_below(rank);
  for (int done = 0; done < rank; ++done) {
    const int64_t extent = random_extent(
        done + 1 == rank || random_below(2) == 0 ? most : (int64_t)sqrt((double)most));
    shape.extent[(first + done) % rank] = extent;
    most /= extent;
  }
  return shape;
}

Shape random_broadcast(Shape shape) {
  const int dropped = random_below(2) == 0 ? 0 : (int)random_below(shape.rank + 1);
  Shape smaller = {shape.rank - dropped, {0}};
  for (int axis = 0; axis < smaller.rank; ++axis) {
    smaller.extent[axis] = random_below(4) == 0 ? 1 : shape.extent[dropped + axis];
  }
  return smaller;
}

Shape with_extent(Shape shape, int axis, int64_t extent) {
  shape.extent[axis] = extent;
  return shape;
}

int64_t index_in_row(Shape shape, uint32_t axes, int64_t row, int64_t position) {
  int64_t index = 0;
  int64_t weight = 1;
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    int64_t* counter = axes >> axis & 1 ? &position : &row;
    index += *counter % shape.extent[axis] * weight;
    *counter /= shape.extent[axis];
    weight *= shape.extent[axis];
  }
  return index;
}

Shape reduced_shape(Shape shape, uint32_t axes, bool keeps) {
  Shape reduced = {0, {0}};
  for (int axis = 0; axis < shape.rank; ++axis) {
    const bool is_reduced = axes >> axis & 1;
    if (keeps || !is_reduced) reduced.extent[reduced.rank++] = is_reduced ? 1 : shape.extent[axis];
  }
  return reduced;
}
