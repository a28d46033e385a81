// The rules for a call's shape and axes that several operations share.
#pragma once

#include <span>

#include "core/view.h"
#include "ir/formula.h"
#include "ops/operations.h"

namespace tadwise {

AxisSet read_axes(AxisList list, int rank);

// The axes of a call of that rank along which the shape, which broadcasts to it, is not 1.
AxisSet domain_of(const Shape& shape, int rank);

// The axes of extent 0.
AxisSet empty_axes(const Shape& shape);

// The product of the extents along those axes.
int64_t count_along(const Shape& shape, AxisSet axes);

int highest_rank(std::span<const View> views);

// A shape of only 1s.
void set_unit_shape(Shape& shape, int rank);

// Broadcasts `shape`, which has the higher rank, with that of `operand`.
void broadcast_with(Shape& shape, const Shape& operand, ArgumentName name);

// Broadcasts `shape` with the inputs in `direct` (a bit for each), and with the result of each
// gather. It refuses a table that lacks its axis, and an index whose input has another rank.
void broadcast_inputs(Shape& shape, const Formula& formula, std::span<const View> inputs,
                      uint32_t direct);

// A bit for each input but those that are only gathered. Outside tadwise_apply, all of these must
// broadcast to the call's shape, even if the expression does not read them.
inline uint32_t all_but_tables(const Formula& formula) {
  return formula.direct_inputs | ~formula.table_inputs;
}

// Sets `shape` to that of a call which the inputs alone decide, and checks it.
void find_shape_of_inputs(Shape& shape, const Formula& formula, std::span<const View> inputs);

void check_broadcasts(const View& from, const View& to);

// Refuses inputs that do not fit a call whose shape is that of `output`.
void check_inputs_fit(const Formula& formula, std::span<const View> inputs, const View& output);

// Refuses a shape with too many elements to count. An extent of 0 counts as 1, since a formula may
// have values that span only the other axes.
void check_count(const Shape& shape);

// Refuses index(k) and extent(k) along an axis that the call lacks, or that only a gathered table
// has an extent along.
void check_coordinates(const Formula& formula, std::span<const View> inputs, const Shape& shape);

// Refuses an output that cannot hold a position among `count` elements.
void check_position_output(const View& output, int64_t count);

// Refuses an output that is not a signed integer, or cannot hold a position among `count` elements.
void check_signed_position_output(const View& output, int64_t count);

// Checks that `output` has `shape`, but for `extent` along `axis`.
void check_shape_but_for_axis(const View& output, const Shape& shape, int axis, int64_t extent);

// Sets `result` to `shape` with the `reduced` axes kept as 1, or else dropped.
void set_reduced_shape(Shape& result, const Shape& shape, AxisSet reduced, bool keeps_axes);

// Checks that `output` has `shape` with the `reduced` axes dropped or kept as 1, and puts
// back any that were dropped.
void restore_reduced_axes(View& output, const Shape& shape, AxisSet reduced);

// Checks that `output` has the shape `value` with some of its 1s left out, and puts those back.
void restore_unit_axes(View& output, const Shape& value);

}  // namespace tadwise
