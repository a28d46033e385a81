// tadwise.scatter and tadwise.reduce_segments.
#include "reductions.h"
#include "values.h"

namespace binding {
namespace {

using namespace nb::literals;

tadwise_reduce_op scatter_op_from(nb::handle op) {
  const std::string_view name = text_of(op, "op");
  if (name == "set") return TADWISE_SET;
  if (name == "sum" || name == "max" || name == "min") return op_from(op, TakenOps::all);
  throw nb::value_error(
      ("op is " + in_quotes(name) + ", but scatter takes 'set', 'sum', 'max' or 'min'").c_str());
}

nb::object scatter(nb::handle x, nb::handle given_index, const nb::args& args, nb::handle out,
                   nb::handle axis, nb::handle op, bool skip_out_of_range, bool unique,
                   nb::handle stream, const nb::kwargs& inputs) {
  if (out.is_none())
    nb::raise_type_error("scatter needs out=, as in scatter(values, index, out=table, axis=0)");
  BoundValues bound("scatter", x, args, inputs, stream);
  Operands& operands = bound.operands;
  Operand& index = operands.add_argument(given_index, "index");
  take_empty_as_integers(index);
  operands.set_output(0, out, "out");
  if (axis.is_none() && operands.outputs()->ndim > 1)
    nb::raise_type_error("scatter needs axis=, since out has several axes");

  const uint32_t flags = (skip_out_of_range ? TADWISE_SCATTER_SKIP_OUT_OF_RANGE : 0) |
                         (unique ? TADWISE_SCATTER_UNIQUE : 0);
  // With no expression, 'set' keeps the values' bits.
  operands.run(tadwise_scatter, is_expression(x) ? bound.expr() : nullptr, bound.inputs(),
               bound.input_count(), index.descriptor,
               axis.is_none() ? 0 : clamped_axis(integer_from(axis)), scatter_op_from(op), flags,
               operands.outputs());
  return operands.result();
}

nb::object reduce_segments(nb::handle x, nb::handle op, nb::handle given_offsets,
                           const nb::args& args, nb::handle given_axis, nb::handle outputs,
                           nb::handle out, nb::handle dtype, nb::handle stream,
                           const nb::kwargs& inputs) {
  BoundValues bound("reduce_segments", x, args, inputs, stream, outputs, out);
  const Reductions reductions(bound, op);
  const Operand& offsets = bound.operands.add_argument(given_offsets, "offsets");
  if (offsets.shape.rank != 1 || offsets.shape.extent[0] == 0)
    offsets.refuse("must have the shape (n + 1,), for n segments");
  bound.set_outputs(out, reductions.count);

  Shape shape = bound.shape_of_inputs();
  const int axis = axis_within(given_axis, shape.rank);
  shape.extent[axis] = offsets.shape.extent[0] - 1;
  bound.operands.keep_memory_order();
  reductions.need_outputs(bound, shape, dtype);
  bound.operands.run(tadwise_reduce_segments, bound.expr(), bound.inputs(), bound.input_count(),
                     axis, offsets.descriptor, reductions.ops, bound.operands.outputs(),
                     reductions.count);
  return reductions.results(bound);
}

constexpr const char* kScatterDoc =
    R"(Combines values into `out`, in place, at `index` along `axis`: the inverse of gather.

`x` is an array, a number or an expression. `index` has out's rank or rank 0, and broadcasts with the
values. `op` is 'set', 'sum', 'max' or 'min'; with 'set' the last of several values wins. A negative
index is out of range. `unique` is a promise that no two values meet. `axis` may be left out if `out`
has only one. It returns `out`.

>>> tadwise.scatter([1.0, 2.0, 4.0], [2, 0, 2], out=numpy.zeros(3), op="sum")
array([2., 0., 5.]))";

constexpr const char* kSegmentsDoc =
    R"(Reduces each range from offsets[i] to offsets[i + 1] along `axis`, by one op or several.

`x` is an array or an expression, and the ops are those of reduce_expr. An empty segment gives the
op's identity. 'argmax' and 'argmin' count from the start of the axis, and give -1 for an empty one.

>>> tadwise.reduce_segments([1, 2, 3, 4], "sum", [0, 1, 1, 4])
array([1, 0, 9]))";

}  // namespace

void define_indexed(nb::module_& module) {
  module.def("scatter", scatter, nb::arg(), "index"_a, "args"_a, none_by_default("out"),
             none_by_default("axis"), "op"_a = "set", "skip_out_of_range"_a = false,
             "unique"_a = false, none_by_default("stream"), "inputs"_a,
             nb::sig("def scatter(x, /, index, *args, out, axis=None, op='set', "
                     "skip_out_of_range=False, unique=False, stream=None, **inputs)"),
             kScatterDoc);
  module.def(
      "reduce_segments", reduce_segments, nb::arg(), "op"_a, "offsets"_a, "args"_a, "axis"_a = 0,
      none_by_default("outputs"), none_by_default("out"), none_by_default("dtype"),
      none_by_default("stream"), "inputs"_a,
      nb::sig("def reduce_segments(x, /, op, offsets, *args, axis=0, outputs=None, out=None, "
              "dtype=None, stream=None, **inputs)"),
      kSegmentsDoc);
}

}  // namespace binding
