#include "ops/shapes.h"

#include <algorithm>

#include "core/error.h"

namespace tadwise {
namespace {

// The axis of the table itself along which it is gathered.
int own_axis_of(const Binding& table, const View& view, int rank) {
  const int own_axis = normalize_axis(table.axis, rank, "gather's axis") - (rank - view.shape.rank);
  if (own_axis < 0) {
    refuse(view.name, " shape ", view.shape, " is gathered along axis ", table.axis,
           ", which it does not have in a call of rank ", rank, "; give it that rank");
  }
  return own_axis;
}

// The formula's slots after the one for each input: its tables, coordinates and extents, and any
// input that is loaded in a second type.
std::span<const Binding> derived_slots(const Formula& formula, std::span<const View> inputs) {
  return std::span(formula.slots).subspan(inputs.size());
}

}  // namespace

AxisSet read_axes(AxisList list, int rank) {
  if (list.count == TADWISE_ALL_AXES) return all_axes(rank);
  if (list.count < 0) refuse("axis_count ", list.count, " is negative, and not TADWISE_ALL_AXES");
  if (list.count > 0 && list.axes == nullptr) refuse("axes is NULL, with axis_count ", list.count);
  if (list.count > kMaxRank) refuse("axis_count ", list.count, " is above the rank, ", rank);
  AxisSet set = 0;
  for (const int32_t given : std::span(list.axes, list.count)) {
    const int axis = normalize_axis(given, rank);
    if (contains(set, axis)) refuse("axis ", axis, " is repeated in axes");
    set |= only(axis);
  }
  return set;
}

AxisSet domain_of(const Shape& shape, int rank) {
  AxisSet domain = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape.extent[axis] != 1) domain |= only(axis + rank - shape.rank);
  }
  return domain;
}

AxisSet empty_axes(const Shape& shape) {
  AxisSet empty = 0;
  for (int axis = 0; axis < shape.rank; ++axis) empty |= shape.extent[axis] == 0 ? only(axis) : 0;
  return empty;
}

// Beside an extent of 0 the others may be huge, so the product is left to wrap.
int64_t count_along(const Shape& shape, AxisSet axes) {
  uint64_t count = 1;
  for (; axes != 0; axes &= axes - 1) count *= shape.extent[std::countr_zero(axes)];
  return static_cast<int64_t>(count);
}

int highest_rank(std::span<const View> views) {
  int rank = 0;
  for (const View& view : views) rank = std::max(rank, view.shape.rank);
  return rank;
}

void set_unit_shape(Shape& shape, int rank) {
  shape.rank = rank;
  std::fill_n(shape.extent, rank, 1);
}

void broadcast_with(Shape& shape, const Shape& operand, ArgumentName name) {
  int64_t* extents = shape.extent + (shape.rank - operand.rank);
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (extents[axis] != 1 && operand.extent[axis] != 1 && extents[axis] != operand.extent[axis]) {
      refuse(name, " shape ", operand, " does not broadcast with the shape ", shape,
             " of the other operands");
    }
  }
  for (int axis = 0; axis < operand.rank; ++axis) {
    if (extents[axis] == 1) extents[axis] = operand.extent[axis];
  }
}

void broadcast_inputs(Shape& shape, const Formula& formula, std::span<const View> inputs,
                      uint32_t direct) {
  for (size_t number = 0; number < inputs.size(); ++number) {
    const View& input = inputs[number];
    const int rank = input.shape.rank;
    if ((formula.index_inputs >> number & 1) != 0 && rank != 0 && rank != shape.rank) {
      refuse(input.name, " shape ", input.shape,
             " is part of a gather's index, so its rank must be ", "0 or the call's, ", shape.rank,
             "; give it axes of extent 1, as [n, 1] for labels [n]");
    }
    if ((direct >> number & 1) != 0) broadcast_with(shape, input.shape, input.name);
  }
  for (const Binding& table : derived_slots(formula, inputs)) {
    if (table.kind != Binding::Kind::table) continue;
    const View& view = inputs[table.number];
    Shape gathered;
    gathered.assign(view.shape);
    gathered.extent[own_axis_of(table, view, shape.rank)] = 1;
    broadcast_with(shape, gathered, {"the gather from inputs", table.number});
  }
}

void find_shape_of_inputs(Shape& shape, const Formula& formula, std::span<const View> inputs) {
  set_unit_shape(shape, highest_rank(inputs));
  broadcast_inputs(shape, formula, inputs, all_but_tables(formula));
  if (empty_axes(shape) == 0) check_count(shape);
  check_coordinates(formula, inputs, shape);
}

void check_broadcasts(const View& from, const View& to) {
  if (!broadcasts_to(from.shape, to.shape)) {
    refuse(from.name, " shape ", from.shape, " does not broadcast to ", to.name, " shape ",
           to.shape);
  }
}

void check_inputs_fit(const Formula& formula, std::span<const View> inputs, const View& output) {
  for (size_t number = 0; number < inputs.size(); ++number) {
    const View& input = inputs[number];
    if ((all_but_tables(formula) >> number & 1) != 0 || input.shape.rank > output.shape.rank)
      check_broadcasts(input, output);
  }
  if (formula.slots.size() == inputs.size()) return;
  Shape shape;
  shape.assign(output.shape);
  broadcast_inputs(shape, formula, inputs, 0);
  if (shape != output.shape)
    refuse("a gather gives the shape ", shape, ", which is not ", output.name, " shape ",
           output.shape);
  check_coordinates(formula, inputs, shape);
}

void check_count(const Shape& shape) {
  double count = 1;
  for (int axis = 0; axis < shape.rank; ++axis)
    count *= static_cast<double>(std::max<int64_t>(shape.extent[axis], 1));
  if (count > 0x1p60) refuse("the operands broadcast to shape ", shape, ", whose count overflows");
}

void check_coordinates(const Formula& formula, std::span<const View> inputs, const Shape& shape) {
  const std::span<const Binding> derived = derived_slots(formula, inputs);
  for (const Binding& coordinate : derived) {
    const bool is_index = coordinate.kind == Binding::Kind::index;
    if (!is_index && coordinate.kind != Binding::Kind::extent) continue;
    const int axis =
        normalize_axis(coordinate.axis, shape.rank, is_index ? "index axis" : "extent axis");
    if (shape.extent[axis] != 1) continue;
    for (const Binding& table : derived) {
      if (table.kind != Binding::Kind::table || normalize_axis(table.axis, shape.rank) != axis)
        continue;
      const View& view = inputs[table.number];
      if (view.shape.extent[own_axis_of(table, view, shape.rank)] == 1) continue;
      refuse(is_index ? "index(" : "extent(", coordinate.axis, ") has no extent to follow: only ",
             view.name, " shape ", view.shape,
             " has one there, and it is gathered along that axis; ",
             "give the extent by an output or a shape");
    }
  }
}

void check_position_output(const View& output, int64_t count) {
  if (!is_integer(output.dtype)) {
    refuse(output.name, " has dtype ", name_of(output.dtype),
           ", but ARGMAX and ARGMIN need an integer");
  }
  if (count == 0) refuse("ARGMAX and ARGMIN have no result for an empty reduction");
  const int value_bits = 8 * size_of(output.dtype) - (is_signed(output.dtype) ? 1 : 0);
  if (value_bits < 63 && count - 1 >= int64_t{1} << value_bits) {
    refuse(output.name, " dtype ", name_of(output.dtype), " cannot hold the last index, ",
           count - 1);
  }
}

void check_signed_position_output(const View& output, int64_t count) {
  if (!is_signed(output.dtype))
    refuse(output.name, " has dtype ", name_of(output.dtype), ", but must be a signed integer");
  if (count > 0) check_position_output(output, count);
}

void check_shape_but_for_axis(const View& output, const Shape& shape, int axis, int64_t extent) {
  Shape expected;
  expected.assign(shape);
  expected.extent[axis] = extent;
  if (output.shape != expected) {
    refuse(output.name, " shape ", output.shape, " must be ", expected, ", for inputs of shape ",
           shape, " and axis ", axis);
  }
}

void set_reduced_shape(Shape& result, const Shape& shape, AxisSet reduced, bool keeps_axes) {
  result.rank = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (!contains(reduced, axis)) {
      result.extent[result.rank++] = shape.extent[axis];
    } else if (keeps_axes) {
      result.extent[result.rank++] = 1;
    }
  }
}

void restore_reduced_axes(View& output, const Shape& shape, AxisSet reduced) {
  Shape kept_as_1;
  Shape dropped;
  set_reduced_shape(kept_as_1, shape, reduced, true);
  set_reduced_shape(dropped, shape, reduced, false);
  if (output.shape == kept_as_1) return;
  if (output.shape != dropped) {
    refuse(output.name, " shape ", output.shape, " must be ", dropped, " or ", kept_as_1,
           ", to reduce shape ", shape);
  }
  for (int axis = shape.rank - 1, from = dropped.rank; axis >= 0; --axis) {
    output.stride[axis] = contains(reduced, axis) ? 0 : output.stride[--from];
  }
  output.shape.assign(kept_as_1);
}

void restore_unit_axes(View& output, const Shape& value) {
  int64_t strides[kMaxRank];
  int taken = 0;
  bool fits = true;
  for (int axis = 0; axis < value.rank; ++axis) {
    const bool is_kept =
        taken < output.shape.rank && output.shape.extent[taken] == value.extent[axis];
    fits &= is_kept || value.extent[axis] == 1;
    strides[axis] = is_kept ? output.stride[taken++] : 0;
  }
  if (!fits || taken < output.shape.rank) {
    refuse(output.name, " shape ", output.shape, " has a lower rank than the call, so it must be ",
           "its value's shape ", value, " with some 1s left out");
  }
  output.shape.assign(value);
  std::copy_n(strides, value.rank, output.stride);
}

}  // namespace tadwise
