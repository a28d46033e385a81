// The Expression class, and the operations that store, reduce or take the softmax of its elements.
#include "reductions.h"

namespace binding {
namespace {

using namespace nb::literals;

nb::object element_apply(nb::handle expr, const nb::args& args, nb::handle outputs, nb::handle out,
                         nb::handle dtype, nb::handle shape, nb::handle like, nb::handle stream,
                         const nb::kwargs& inputs) {
  Bound bound(expression_from("element_apply", expr, inputs, outputs, out), args, inputs, stream);
  const int count = bound.output_count();
  bound.operands.add_model(like);
  bound.set_outputs(out, count);
  if (count > 1 || !bound.operands.has_output(0) || !dtype.is_none()) {
    bound.need_outputs(bound.shape(shape, count), dtype, count,
                       [](int, tadwise_dtype natural) { return natural; });
  }
  call(tadwise_element_apply, bound.operands.stream(), bound.expr(), bound.inputs(),
       bound.input_count(), bound.operands.outputs(), count);
  return bound.results(count, count > 1);
}

nb::object softmax_expr(nb::handle expr, const nb::args& args, nb::handle axis, bool log,
                        bool zero_masked, nb::handle logsumexp, bool keepdims, nb::handle out,
                        nb::handle dtype, nb::handle given_shape, nb::handle like,
                        nb::handle stream, const nb::kwargs& inputs) {
  Bound bound(expression_from("softmax_expr", expr, inputs, nb::none(), nb::none()), args, inputs,
              stream);
  Operands& operands = bound.operands;
  operands.add_model(like);
  operands.set_output(0, out, "out");
  if (!PyBool_Check(logsumexp.ptr())) operands.set_output(1, logsumexp, "logsumexp");
  const Shape shape = bound.shape(given_shape, 1);
  bound.need_outputs(shape, dtype, 1, [](int, tadwise_dtype natural) {
    return is_float(natural) ? natural : tadwise_dtype{TADWISE_F32};
  });
  if (logsumexp.ptr() == Py_True) {
    operands.need_output(1, Axes(axis).reduce(shape, keepdims),
                         operands.outputs()->dtype == TADWISE_F64 ? TADWISE_F64 : TADWISE_F32);
  }
  call(tadwise_softmax_expr, operands.stream(), bound.expr(), bound.inputs(), bound.input_count(),
       clamped_axis(integer_from(axis)), softmax_flags(log, zero_masked), operands.outputs(),
       operands.has_output(1) ? operands.outputs() + 1 : nullptr);
  return bound.results(2, operands.has_output(1));
}

nb::object reduce_expr(nb::handle expr, nb::handle op, const nb::args& args, nb::handle axis,
                       bool keepdims, nb::handle outputs, nb::handle out, nb::handle dtype,
                       nb::handle stream, const nb::kwargs& inputs) {
  Bound bound(expression_from("reduce_expr", expr, inputs, outputs, out), args, inputs, stream);
  const Reductions reductions(bound, op);
  bound.set_outputs(out, reductions.count);
  const Axes axes(axis);
  reductions.need_outputs(bound, axes.reduce(bound.shape_of_inputs(), keepdims), dtype);
  call(tadwise_reduce_expr, bound.operands.stream(), bound.expr(), bound.inputs(),
       bound.input_count(), axes.list, axes.count, reductions.ops, bound.operands.outputs(),
       reductions.count);
  return reductions.results(bound);
}

}  // namespace

void define_expressions(nb::module_& module) {
  nb::class_<Expression>(module, "Expression", nb::is_final(),
                         "A compiled expression, for any dtypes, shapes and device.")
      .def(nb::init<nb::handle, nb::handle, nb::handle>(), "body"_a, "inputs"_a = nb::tuple(),
           none_by_default("outputs"))
      .def_ro("body", &Expression::body)
      .def_ro("inputs", &Expression::inputs)
      .def_ro("outputs", &Expression::outputs)
      .def("__reduce__",
           [](const Expression& self) {
             return nb::make_tuple(nb::type<Expression>(),
                                   nb::make_tuple(self.body, self.inputs, self.outputs));
           })
      .def(
          "__call__",
          [](nb::handle self, const nb::args& args, nb::handle out, nb::handle dtype,
             nb::handle shape, nb::handle like, nb::handle stream, const nb::kwargs& inputs) {
            return element_apply(self, args, nb::none(), out, dtype, shape, like, stream, inputs);
          },
          "args"_a, none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
          none_by_default("like"), none_by_default("stream"), "inputs"_a);

  module.def("element_apply", element_apply, nb::arg(), "args"_a, none_by_default("outputs"),
             none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
             none_by_default("like"), none_by_default("stream"), "inputs"_a,
             nb::sig("def element_apply(expr, /, *args, outputs=None, out=None, dtype=None, "
                     "shape=None, like=None, stream=None, **inputs)"),
             "Evaluates an expression over its broadcast inputs, in one pass.");
  module.def("softmax_expr", softmax_expr, nb::arg(), "args"_a, "axis"_a = -1, "log"_a = false,
             "zero_masked"_a = false, "logsumexp"_a = false, "keepdims"_a = false,
             none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
             none_by_default("like"), none_by_default("stream"), "inputs"_a,
             nb::sig("def softmax_expr(expr, /, *args, axis=-1, log=False, zero_masked=False, "
                     "logsumexp=False, keepdims=False, out=None, dtype=None, shape=None, "
                     "like=None, stream=None, **inputs)"),
             "The softmax of an expression's values; with `logsumexp`, a pair.");
  module.def("reduce_expr", reduce_expr, nb::arg(), nb::arg(), "args"_a, none_by_default("axis"),
             "keepdims"_a = false, none_by_default("outputs"), none_by_default("out"),
             none_by_default("dtype"), none_by_default("stream"), "inputs"_a,
             nb::sig("def reduce_expr(expr, op, /, *args, axis=None, keepdims=False, outputs=None, "
                     "out=None, dtype=None, stream=None, **inputs)"),
             "Reduces an expression's values by one op or several.");
}

}  // namespace binding
