// Expression, and the three operations that take one.

#include "arguments.h"

namespace binding {
namespace {

using namespace nb::literals;

// Names come as a sequence, or in one string with commas.
nb::tuple names_from(nb::handle names) {
  if (names.is_none()) return {};
  nb::list parts;
  for (const nb::handle part :
       PyUnicode_Check(names.ptr()) ? names.attr("split")(",") : nb::borrow(names)) {
    text_of(part, "a name");
    if (const nb::object name = part.attr("strip")(); nb::len(name) > 0) parts.append(name);
  }
  return nb::tuple(parts);
}

struct Expression {
  Expression(nb::handle text, nb::handle input_names, nb::handle output_names)
      : body(nb::borrow(text)), inputs(names_from(input_names)), outputs(names_from(output_names)) {
    const nb::object join = nb::str(",").attr("join");
    tadwise_expr* made = nullptr;
    call(tadwise_expr_compile, text_of(join(inputs), "inputs"), text_of(join(outputs), "outputs"),
         text_of(body, "the expression"), &made);
    compiled.reset(made, tadwise_expr_destroy);
    if (tadwise_expr_input_count(made) != static_cast<int>(inputs.size()) ||
        tadwise_expr_output_count(made) != std::max<int>(outputs.size(), 1)) {
      throw nb::value_error("a name may not hold a comma or a '#'");
    }
  }

  [[nodiscard]] int output_count() const { return tadwise_expr_output_count(compiled.get()); }

  nb::object body;
  nb::tuple inputs;
  nb::tuple outputs;
  std::shared_ptr<tadwise_expr> compiled;
};

bool is_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

// Text is compiled once for each set of names. With no `outputs`, a dict for `out` names them.
nb::object expression_from(nb::handle expr, const nb::kwargs& inputs, nb::handle outputs,
                           nb::handle out) {
  constexpr size_t kMostKept = 512;
  static nb::dict& kept = *new nb::dict;
  if (!PyUnicode_Check(expr.ptr())) {
    if (!nb::isinstance<Expression>(expr))
      nb::raise_type_error("the expression must be a string or an Expression");
    if (!outputs.is_none()) nb::raise_type_error("an Expression has its outputs already");
    return nb::borrow(expr);
  }
  nb::object names = nb::borrow(outputs.is_none() && PyDict_Check(out.ptr()) ? out : outputs);
  if (!names.is_none() && !PyUnicode_Check(names.ptr())) names = nb::tuple(names);
  const nb::object key = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(inputs.size()) + 2));
  Py_ssize_t filled = 0;
  for (const nb::handle part : {expr, nb::handle(names)})
    PyTuple_SET_ITEM(key.ptr(), filled++, part.inc_ref().ptr());
  for (const auto [name, value] : inputs)
    PyTuple_SET_ITEM(key.ptr(), filled++, name.inc_ref().ptr());
  if (PyObject* found = PyDict_GetItem(kept.ptr(), key.ptr())) return nb::borrow(found);
  nb::object made = nb::cast(Expression(expr, inputs.keys(), names));
  if (kept.size() >= kMostKept) kept.clear();
  kept[key] = made;
  return made;
}

// A call of an expression, with its inputs bound by position or by name.
class Bound {
 public:
  Bound(nb::object expression, const nb::args& args, const nb::kwargs& inputs, nb::handle stream)
      : operands(stream),
        owner_(std::move(expression)),
        expression_(*nb::inst_ptr<Expression>(owner_)) {
    const size_t count = expression_.inputs.size();
    if (args.size() + inputs.size() != count) {
      nb::raise_type_error(
          "the expression takes the inputs %s, but the call gives %zu; text takes its inputs by "
          "name",
          nb::repr(expression_.inputs).c_str(), args.size() + inputs.size());
    }
    uint32_t whole_numbers = 0;
    for (size_t index = 0; index < count; ++index) {
      PyObject* name = PyTuple_GET_ITEM(expression_.inputs.ptr(), index);
      PyObject* value = index < args.size() ? PyTuple_GET_ITEM(args.ptr(), index)
                                            : PyDict_GetItem(inputs.ptr(), name);
      if (value == nullptr)
        nb::raise_type_error("the input '%s' is missing", PyUnicode_AsUTF8(name));
      const Operand& operand = operands.add_input(value, PyUnicode_AsUTF8(name));
      if (PyLong_CheckExact(value) && static_cast<int64_t>(operand.number) >= 0)
        whole_numbers |= 1U << index;
    }
    // Like a literal, a Python integer needs no cast beside u64.
    if (whole_numbers == 0 ||
        std::ranges::count(operands.inputs(), TADWISE_U64, &tadwise_tensor::dtype) == 0)
      return;
    for (size_t index = 0; index < count; ++index) {
      if ((whole_numbers >> index & 1) != 0) operands.inputs()[index].dtype = TADWISE_U64;
    }
  }

  void set_outputs(nb::handle out, int count) {
    if (PyDict_Check(out.ptr())) {
      for (const auto [name, array] : nb::borrow<nb::dict>(out)) {
        const Py_ssize_t index = PySequence_Index(expression_.outputs.ptr(), name.ptr());
        if (index < 0) throw nb::python_error();
        operands.set_output(static_cast<int>(index), array, text_of(name, "a key of out"));
      }
    } else if (!out.is_none()) {
      if ((is_list(out) ? static_cast<int>(nb::len(out)) : 1) != count)
        nb::raise_type_error("out must hold %d arrays", count);
      for (int index = 0; index < count; ++index)
        operands.set_output(index, is_list(out) ? out[index] : out, "out");
    }
  }

  [[nodiscard]] Shape shape(nb::handle given, int output_count) {
    for (int index = 0; index < output_count && given.is_none(); ++index) {
      if (operands.has_output(index))
        return {operands.outputs()[index].ndim, operands.outputs()[index].shape};
    }
    return given.is_none() ? operands.broadcast_shape() : Shape(given, "shape");
  }

  // `choose(index, natural)` gives the dtype of an output that has none from the caller.
  template <class Choose>
  void need_outputs(const Shape& shape, nb::handle dtype, int count, const Choose& choose) {
    tadwise_dtype natural[Operands::kMostEach] = {};
    const int results = expression_.output_count();
    if (is_list(dtype) && static_cast<int>(nb::len(dtype)) != count)
      nb::raise_type_error("dtype must hold %d dtypes", count);
    for (int index = 0; index < count; ++index) {
      if (natural[0] == 0 && !operands.has_output(index)) {
        call(tadwise_expr_result_dtypes, expr(), inputs(), input_count(), natural, results);
      }
      const nb::object own = is_list(dtype) ? dtype[index] : nb::borrow(dtype);
      need_output(operands, index, shape, own, choose(index, natural[results == 1 ? 0 : index]));
    }
  }

  nb::object results(int count, bool as_tuple) {
    if (!as_tuple) return operands.result();
    nb::list all;
    for (int index = 0; index < count; ++index) all.append(operands.result(index));
    return nb::tuple(all);
  }

  [[nodiscard]] const tadwise_expr* expr() const { return expression_.compiled.get(); }
  [[nodiscard]] int output_count() const { return expression_.output_count(); }
  const tadwise_tensor* inputs() { return operands.inputs().data(); }
  int32_t input_count() { return static_cast<int32_t>(operands.inputs().size()); }

  Operands operands;

 private:
  nb::object owner_;
  const Expression& expression_;
};

nb::object element_apply(nb::handle expr, const nb::args& args, nb::handle outputs, nb::handle out,
                         nb::handle dtype, nb::handle shape, nb::handle like, nb::handle stream,
                         const nb::kwargs& inputs) {
  Bound bound(expression_from(expr, inputs, outputs, out), args, inputs, stream);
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
  Bound bound(expression_from(expr, inputs, nb::none(), nb::none()), args, inputs, stream);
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

// As NumPy's reductions choose.
tadwise_dtype reduced_dtype(tadwise_reduce_op op, tadwise_dtype natural) {
  if (op >= TADWISE_ARGMAX) return TADWISE_I64;
  if (is_float(natural)) return natural;
  if (op >= TADWISE_MEAN) return TADWISE_F64;
  const bool accumulates = op == TADWISE_SUM || op == TADWISE_PROD || op == TADWISE_ASUM;
  if (!accumulates) return natural;
  return (natural & 0xFF) == (TADWISE_U64 & 0xFF) ? TADWISE_U64 : TADWISE_I64;
}

nb::object reduce_expr(nb::handle expr, nb::handle op, const nb::args& args, nb::handle axis,
                       bool keepdims, nb::handle outputs, nb::handle out, nb::handle dtype,
                       nb::handle stream, const nb::kwargs& inputs) {
  Bound bound(expression_from(expr, inputs, outputs, out), args, inputs, stream);
  const int count = is_list(op) ? static_cast<int>(nb::len(op)) : bound.output_count();
  if (count < 1 || count >= Operands::kMostEach) throw nb::value_error("op must hold 1 to 31 ops");
  tadwise_reduce_op ops[Operands::kMostEach];
  for (int index = 0; index < count; ++index) ops[index] = op_from(is_list(op) ? op[index] : op);
  bound.set_outputs(out, count);
  const Axes axes(axis);
  bound.need_outputs(
      axes.reduce(bound.operands.broadcast_shape(), keepdims), dtype, count,
      [&](int index, tadwise_dtype natural) { return reduced_dtype(ops[index], natural); });
  call(tadwise_reduce_expr, bound.operands.stream(), bound.expr(), bound.inputs(),
       bound.input_count(), axes.list, axes.count, ops, bound.operands.outputs(), count);
  return bound.results(count, count > 1 || is_list(op));
}

}  // namespace

void define_expressions(nb::module_& module) {
  const auto none = [](const char* name) { return nb::arg(name) = nb::none(); };
  nb::class_<Expression>(module, "Expression", nb::is_final(),
                         "A compiled expression, for any dtypes, shapes and device.")
      .def(nb::init<nb::handle, nb::handle, nb::handle>(), "body"_a, "inputs"_a = nb::tuple(),
           none("outputs"))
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
          "args"_a, none("out"), none("dtype"), none("shape"), none("like"), none("stream"),
          "inputs"_a);

  module.def("element_apply", element_apply, nb::arg(), "args"_a, none("outputs"), none("out"),
             none("dtype"), none("shape"), none("like"), none("stream"), "inputs"_a,
             "Evaluates an expression over its broadcast inputs, in one pass.");
  module.def("softmax_expr", softmax_expr, nb::arg(), "args"_a, "axis"_a = -1, "log"_a = false,
             "zero_masked"_a = false, "logsumexp"_a = false, "keepdims"_a = false, none("out"),
             none("dtype"), none("shape"), none("like"), none("stream"), "inputs"_a,
             "The softmax of an expression's values; with `logsumexp`, a pair.");
  module.def("reduce_expr", reduce_expr, nb::arg(), nb::arg(), "args"_a, none("axis"),
             "keepdims"_a = false, none("outputs"), none("out"), none("dtype"), none("stream"),
             "inputs"_a, "Reduces an expression's values by one op or several.");
}

}  // namespace binding
