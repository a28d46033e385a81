// The Expression class, and the operations that store, reduce or take the softmax of its elements.
#include "reductions.h"

namespace binding {
namespace {

using namespace nb::literals;

nb::object element_apply(nb::handle expr, const nb::args& args, nb::handle outputs, nb::handle out,
                         nb::handle dtype, nb::handle shape, nb::handle like, nb::handle stream,
                         const nb::kwargs& inputs) {
  Bound bound(expression_from("element_apply", expr, args, inputs, outputs, out), args, inputs,
              stream);
  const int count = bound.output_count();
  bound.operands.add_model(like);
  bound.set_outputs(out, count);
  if (count > 1 || !bound.operands.has_output(0) || !dtype.is_none()) {
    bound.need_outputs(bound.shape(shape, count), dtype, count,
                       [](tadwise_dtype natural) { return natural; });
  }
  bound.operands.run(tadwise_element_apply, bound.expr(), bound.inputs(), bound.input_count(),
                     bound.operands.outputs(), count);
  return bound.results(count, count > 1);
}

nb::object softmax_expr(nb::handle expr, const nb::args& args, nb::handle axis, bool log,
                        bool zero_masked, nb::handle logsumexp, bool keepdims, nb::handle out,
                        nb::handle dtype, nb::handle given_shape, nb::handle like,
                        nb::handle stream, const nb::kwargs& inputs) {
  Bound bound(expression_from("softmax_expr", expr, args, inputs, nb::none(), nb::none()), args,
              inputs, stream);
  Operands& operands = bound.operands;
  operands.add_model(like);
  operands.set_output(0, out, "out");
  if (!PyBool_Check(logsumexp.ptr())) operands.set_output(1, logsumexp, "logsumexp");
  const Shape shape = bound.shape(given_shape, 1);
  bound.need_outputs(shape, dtype, 1, [](tadwise_dtype natural) {
    return is_float(natural) ? natural : tadwise_dtype{TADWISE_F32};
  });
  if (logsumexp.ptr() == Py_True) {
    operands.need_output(1, Axes(axis).reduced_shape(operands, shape, keepdims),
                         operands.outputs()->dtype == TADWISE_F64 ? TADWISE_F64 : TADWISE_F32);
  }
  operands.run(tadwise_softmax_expr, bound.expr(), bound.inputs(), bound.input_count(),
               clamped_axis(integer_from(axis)), softmax_flags(log, zero_masked),
               operands.outputs(), operands.has_output(1) ? operands.outputs() + 1 : nullptr);
  return bound.results(2, operands.has_output(1));
}

nb::object reduce_expr(nb::handle expr, nb::handle op, const nb::args& args, nb::handle axis,
                       bool keepdims, nb::handle outputs, nb::handle out, nb::handle dtype,
                       nb::handle stream, const nb::kwargs& inputs) {
  Bound bound(expression_from("reduce_expr", expr, args, inputs, outputs, out), args, inputs,
              stream);
  const Reductions reductions(bound, op);
  bound.set_outputs(out, reductions.count);
  const Axes axes(axis);
  reductions.need_outputs(
      bound, axes.reduced_shape(bound.operands, bound.shape_of_inputs(), keepdims), dtype);
  bound.operands.run(tadwise_reduce_expr, bound.expr(), bound.inputs(), bound.input_count(),
                     axes.list, axes.count, reductions.ops, bound.operands.outputs(),
                     reductions.count);
  return reductions.results(bound);
}

template <auto Member>
PyObject* get(PyObject* self, void* /*closure*/) {
  if (!nb::inst_ready(self))
    return PyErr_Format(PyExc_TypeError, "the Expression is not initialised");
  return (nb::inst_ptr<Expression>(self)->*Member).inc_ref().ptr();
}

// Expression's call slot, which forwards to its method `_call`. The name `__call__` is taken by the
// Python function that torch.compile traces.
PyObject* call_expression(PyObject* self, PyObject* args, PyObject* keywords) {
  static const nb::handle method = nb::object(nb::type<Expression>().attr("_call")).release();
  const Py_ssize_t count = PyTuple_Size(args);
  const nb::object with_self = nb::steal(PyTuple_New(count + 1));
  if (!with_self.is_valid()) return nullptr;
  for (Py_ssize_t at = 0; at <= count; ++at)
    PyTuple_SetItem(with_self.ptr(), at, Py_NewRef(at == 0 ? self : PyTuple_GetItem(args, at - 1)));
  return PyObject_Call(method.ptr(), with_self.ptr(), keywords);
}

constexpr const char* kExpressionDoc =
    R"doc(A compiled expression, for any dtypes, shapes and device.

It may stand wherever a text may, and takes its inputs by position too. Calling it is element_apply.

>>> step = tadwise.Expression("w -= lr * g", inputs="w, g, lr", outputs="w")
>>> step([1.0, 2.0], [4.0, 4.0], lr=0.25)
array([0., 1.]))doc";

constexpr const char* kElementApplyDoc =
    R"doc(Evaluates an expression over its broadcast inputs, in one pass.

A text takes its inputs as keywords. With several `outputs`, it returns a tuple.

>>> tadwise.element_apply("max(a * b, 0)", a=[1.0, -2.0, 3.0], b=2)
array([2., 0., 6.]))doc";

constexpr const char* kSoftmaxExprDoc =
    R"doc(The softmax of an expression's values along `axis`; with `logsumexp`, a pair.

With `zero_masked`, a row of only -inf gives zeros, and not NaN.

>>> tadwise.softmax_expr("x if keep else -inf", x=[1.0, 1.0, 9.0], keep=[True, True, False])
array([0.5, 0.5, 0. ]))doc";

constexpr const char* kReduceExprDoc =
    R"doc(Reduces an expression's values over `axis` (all by default), by one op or several.

The ops are those of reduce_same, and 'mean', 'norm2', 'logsumexp', 'variance', 'argmax' and 'argmin'.

>>> tadwise.reduce_expr("abs(a - b)", ["mean", "argmax"], a=[[1.0, 5.0]], b=2, axis=1)
(array([2.]), array([1])))doc";

}  // namespace

void define_expressions(nb::module_& module) {
  // TorchDynamo can read these descriptors, but not a property that nanobind makes.
  static PyGetSetDef attributes[] = {
      {"body", get<&Expression::body>, nullptr, nullptr, nullptr},
      {"inputs", get<&Expression::inputs>, nullptr, nullptr, nullptr},
      {"outputs", get<&Expression::outputs>, nullptr, nullptr, nullptr},
      {}};
  static PyType_Slot slots[] = {
      {Py_tp_getset, attributes}, {Py_tp_call, reinterpret_cast<void*>(call_expression)}, {}};
  nb::class_<Expression> expression(module, "Expression", nb::is_final(), nb::type_slots(slots),
                                    kExpressionDoc);
  expression
      .def(nb::init<nb::handle, nb::handle, nb::handle>(), "body"_a, "inputs"_a = nb::tuple(),
           none_by_default("outputs"))
      .def("__reduce__",
           [](const Expression& self) {
             return nb::make_tuple(nb::type<Expression>(),
                                   nb::make_tuple(self.body, self.inputs, self.outputs));
           })
      .def(
          "_call",
          [](nb::handle self, const nb::args& args, nb::handle out, nb::handle dtype,
             nb::handle shape, nb::handle like, nb::handle stream, const nb::kwargs& inputs) {
            return element_apply(self, args, nb::none(), out, dtype, shape, like, stream, inputs);
          },
          "args"_a, none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
          none_by_default("like"), none_by_default("stream"), "inputs"_a);
  show_call_to_tracers(expression, "call_expression");

  module.def("element_apply", element_apply, nb::arg(), "args"_a, none_by_default("outputs"),
             none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
             none_by_default("like"), none_by_default("stream"), "inputs"_a,
             nb::sig("def element_apply(expr, /, *args, outputs=None, out=None, dtype=None, "
                     "shape=None, like=None, stream=None, **inputs)"),
             kElementApplyDoc);
  module.def("softmax_expr", softmax_expr, nb::arg(), "args"_a, "axis"_a = -1, "log"_a = false,
             "zero_masked"_a = false, "logsumexp"_a = false, "keepdims"_a = false,
             none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
             none_by_default("like"), none_by_default("stream"), "inputs"_a,
             nb::sig("def softmax_expr(expr, /, *args, axis=-1, log=False, zero_masked=False, "
                     "logsumexp=False, keepdims=False, out=None, dtype=None, shape=None, "
                     "like=None, stream=None, **inputs)"),
             kSoftmaxExprDoc);
  module.def("reduce_expr", reduce_expr, nb::arg(), nb::arg(), "args"_a, none_by_default("axis"),
             "keepdims"_a = false, none_by_default("outputs"), none_by_default("out"),
             none_by_default("dtype"), none_by_default("stream"), "inputs"_a,
             nb::sig("def reduce_expr(expr, op, /, *args, axis=None, keepdims=False, outputs=None, "
                     "out=None, dtype=None, stream=None, **inputs)"),
             kReduceExprDoc);
}

}  // namespace binding
