#include "core/error.h"
#include "core/simplify.h"
#include "ops/call.h"
#include "ops/shapes.h"

namespace tadwise {
namespace {

std::optional<ReduceOp> read_scatter_op(tadwise_reduce_op code) {
  switch (code) {
    case TADWISE_SET: return std::nullopt;
    case TADWISE_SUM: return ReduceOp::sum;
    case TADWISE_MAX: return ReduceOp::max;
    case TADWISE_MIN: return ReduceOp::min;
    default: refuse("op ", code, " is not one of a scatter's: SET (64), SUM (0), MAX (1), MIN (2)");
  }
}

// The shape of the values: the output's, but for the extent that the inputs and the index have
// along the axis.
void find_scattered_shape(Shape& shape, const Formula& formula, std::span<const View> inputs,
                          const View& index, const View& out, int axis) {
  for (const View& input : inputs) {
    if (input.shape.rank > out.shape.rank)
      refuse(input.name, " shape ", input.shape, " has a higher rank than out shape ", out.shape);
  }
  if (index.shape.rank != 0 && index.shape.rank != out.shape.rank) {
    refuse("index shape ", index.shape, " must have rank 0 or that of out shape ", out.shape,
           "; give it axes of extent 1, as [n, 1] for the rows [n] of a table");
  }
  set_unit_shape(shape, out.shape.rank);
  broadcast_inputs(shape, formula, inputs, all_but_tables(formula));
  broadcast_with(shape, index.shape, index.name);
  for (int other = 0; other < shape.rank; ++other) {
    if (other != axis && shape.extent[other] != 1 &&
        shape.extent[other] != out.shape.extent[other]) {
      refuse("the inputs and the index have shape ", shape, ", which off axis ", axis,
             " does not broadcast to out shape ", out.shape);
    }
  }
  for (int other = 0; other < shape.rank; ++other) {
    if (other != axis) shape.extent[other] = out.shape.extent[other];
  }
  if (empty_axes(shape) == 0) check_count(shape);
  check_coordinates(formula, inputs, shape);
}

}  // namespace

void scatter(Call& call, const Expression* expression, TensorList inputs,
             const tadwise_tensor* index_tensor, int32_t given_axis, tadwise_reduce_op op,
             uint32_t flags, const tadwise_tensor* out_tensor) {
  ScatterProblem problem;
  problem.op = read_scatter_op(op);
  check_flags(flags, TADWISE_SCATTER_SKIP_OUT_OF_RANGE | TADWISE_SCATTER_UNIQUE);
  const Expression& values = one_value(expression);
  call.add_inputs(inputs, values.input_count());
  const View& index = call.add_argument(index_tensor, "index");
  const View& out = call.add_output(out_tensor, "out");
  check_integer(index);
  const int axis = normalize_axis(given_axis, out.shape.rank);

  CallTypes types;
  types.result_count = 1;
  types.no_bool_results = problem.op.has_value();
  types.real_results = problem.op && is_float(out.dtype) ? 1 : 0;
  types.note_output(out.dtype);
  const Formula& formula = call.type(values, types).formula;
  // One more slot is for a GPU's search for duplicates.
  call.check_slot_count(1);
  Shape shape;
  find_scattered_shape(shape, formula, call.inputs(), index, out, axis);
  if (empty_axes(shape) != 0) return;
  if (expression == nullptr && !problem.op) call.type_as_copy();
  call.resolve_overlap(0);

  call.state(problem, shape);
  problem.index = call.slot_of(&index);
  const int out_slot = call.slot_of(&out);
  Layout& layout = problem.layout;
  const auto add_axes = [&](bool index_varies) {
    const int first = layout.rank;
    for (int other = 0; other < shape.rank; ++other) {
      if (other != axis && (index.broadcast_stride(other, shape.rank) != 0) == index_varies)
        call.add_axis(problem, shape, other);
    }
    return simplify_axes(problem, first, layout.rank, out_slot);
  };
  if (add_axes(false) == 0) insert_unit_axis(layout, 0);
  layout.kept_rank = layout.rank;
  add_axes(true);
  call.add_axis_with_output_extents(problem, shape, axis);
  problem.operands[out_slot].table.is_checked = (flags & TADWISE_SCATTER_SKIP_OUT_OF_RANGE) == 0;
  problem.is_unique = (flags & TADWISE_SCATTER_UNIQUE) != 0 || shape.extent[axis] == 1;
  call.run({&problem});
}

}  // namespace tadwise
