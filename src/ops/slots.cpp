#include "ops/slots.h"

#include <cstdlib>
#include <cstring>

#include "ops/shapes.h"

namespace tadwise {
namespace {

int from_front(int axis, int rank) { return axis < 0 ? axis + rank : axis; }

Operand value_operand(int64_t value) {
  return {Source::value, DType::i64, nullptr, static_cast<uint64_t>(value), {}};
}

// The stride along `axis` of an array that spans `axes` of the shape in row-major order.
int64_t dense_stride(const Shape& shape, AxisSet axes, int axis) {
  return contains(axes, axis) ? count_along(shape, axes & ~all_axes(axis + 1)) : 0;
}

}  // namespace

Operand operand_of(const View& view, bool is_input) {
  Operand operand{Source::memory, view.dtype, view.data, 0, {}};
  if (is_input && view.shape.rank == 0 && view.device_type == TADWISE_CPU) {
    operand.source = Source::value;
    std::memcpy(&operand.bits, view.data, size_of(view.dtype));
  }
  return operand;
}

Operand SlotFiller::operand_of(const Binding& binding) const {
  const int axis = from_front(binding.axis, shape.rank);
  switch (binding.kind) {
    case Binding::Kind::input: return tadwise::operand_of(inputs[binding.number], true);
    case Binding::Kind::output: return tadwise::operand_of(outputs[binding.number], false);
    case Binding::Kind::table:
    case Binding::Kind::table_extent: {
      const View& view = inputs[binding.number];
      const int own_axis = axis - (shape.rank - view.shape.rank);
      const TableAxis along{view.shape.extent[own_axis], view.stride[own_axis], binding.is_checked};
      if (binding.kind == Binding::Kind::table_extent) return value_operand(along.extent);
      return {Source::table, view.dtype, view.data, 0, along};
    }
    case Binding::Kind::index:
    case Binding::Kind::position: return {Source::index, DType::i64, nullptr, 0, {}};
    case Binding::Kind::extent: return value_operand(shape.extent[axis]);
    case Binding::Kind::count: return value_operand(count_along(shape, binding.axes));
    case Binding::Kind::temporary:
      return {Source::memory, temporary_dtypes[binding.number], temporaries[binding.number], 0, {}};
  }
  __builtin_unreachable();
}

int64_t SlotFiller::stride_of(const Binding& binding, int axis) const {
  const bool is_its_axis = from_front(binding.axis, shape.rank) == axis;
  switch (binding.kind) {
    case Binding::Kind::input: return inputs[binding.number].broadcast_stride(axis, shape.rank);
    case Binding::Kind::output: return outputs[binding.number].stride[axis];
    case Binding::Kind::table:
      return is_its_axis ? 0 : inputs[binding.number].broadcast_stride(axis, shape.rank);
    case Binding::Kind::index: return is_its_axis ? 1 : 0;
    case Binding::Kind::position: return dense_stride(shape, all_axes(shape.rank), axis);
    case Binding::Kind::temporary: return dense_stride(shape, binding.axes, axis);
    default: return 0;
  }
}

int largest_input(const Problem& problem) {
  const Layout& layout = problem.layout;
  int largest = 0;
  double most_bytes = -1;
  for (int slot = 0; slot < problem.input_count; ++slot) {
    const Operand& operand = problem.operands[slot];
    if (operand.source != Source::memory && operand.source != Source::table) continue;
    double span =
        1 + static_cast<double>(std::abs(operand.table.stride) * (operand.table.extent - 1));
    for (int axis = 0; axis < layout.rank; ++axis)
      span += static_cast<double>(std::abs(layout.stride[axis][slot]) * (layout.extent[axis] - 1));
    const double bytes = span * size_of(operand.dtype);
    if (bytes <= most_bytes) continue;
    most_bytes = bytes;
    largest = slot;
  }
  return largest;
}

}  // namespace tadwise
