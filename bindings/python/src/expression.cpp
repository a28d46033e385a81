#include "expression.h"

namespace binding {
namespace {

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

// Text is compiled once for each set of names. With no `outputs`, a dict for `out` names them.
nb::object find_or_compile(nb::handle expr, const nb::args& args, const nb::kwargs& inputs,
                           nb::handle outputs, nb::handle out) {
  constexpr size_t kMostKept = 512;
  static nb::dict& kept = *new nb::dict;
  if (!PyUnicode_Check(expr.ptr())) {
    if (!nb::isinstance<Expression>(expr))
      nb::raise_type_error("the expression must be a string or an Expression");
    if (!outputs.is_none()) nb::raise_type_error("an Expression has its outputs already");
    return nb::borrow(expr);
  }
  if (args.size() > 0) nb::raise_type_error("a text takes its inputs by name, as in x=x");
  nb::object names = nb::borrow(outputs.is_none() && PyDict_Check(out.ptr()) ? out : outputs);
  if (!names.is_none() && !PyUnicode_Check(names.ptr())) names = nb::tuple(names);
  const nb::object key = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(inputs.size()) + 2));
  Py_ssize_t filled = 0;
  for (const nb::handle part : {expr, nb::handle(names)})
    PyTuple_SetItem(key.ptr(), filled++, part.inc_ref().ptr());
  for (const auto [name, value] : inputs)
    PyTuple_SetItem(key.ptr(), filled++, name.inc_ref().ptr());
  if (PyObject* found = PyDict_GetItem(kept.ptr(), key.ptr())) return nb::borrow(found);
  Expression expression(expr, inputs.keys(), names);
  expression.stray_options = python_function("tadwise._stray_options", "find")(expr, inputs);
  nb::object made = nb::cast(std::move(expression));
  if (kept.size() >= kMostKept) kept.clear();
  kept[key] = made;
  return made;
}

}  // namespace

Expression::Expression(nb::handle text, nb::handle input_names, nb::handle output_names)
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

nb::object expression_from(const char* function, nb::handle expr, const nb::args& args,
                           const nb::kwargs& inputs, nb::handle outputs, nb::handle out) {
  nb::object expression = find_or_compile(expr, args, inputs, outputs, out);
  const nb::object& stray = nb::inst_ptr<Expression>(expression)->stray_options;
  if (!stray.is_none()) python_function("tadwise._stray_options", "warn")(function, stray);
  return expression;
}

nb::object strict_expression_from(const char* function, nb::handle expr, const nb::args& args,
                                  const nb::kwargs& inputs, nb::handle outputs, nb::handle out) {
  nb::object expression = find_or_compile(expr, args, inputs, outputs, out);
  const Expression& found = *nb::inst_ptr<Expression>(expression);
  if (!expression.is(expr) && !found.reads_every_input) {
    python_function("tadwise._stray_options", "refuse_unread")(function, expression);
    found.reads_every_input = true;
  }
  return expression;
}

// Compiling lets the GIL go, so the lock that guards a static's initialiser could deadlock.
nb::object identity_expression() {
  static nb::handle identity;
  if (!identity.is_valid())
    identity = nb::cast(Expression(nb::str("x"), nb::str("x"), nb::none())).release();
  return nb::borrow(identity);
}

}  // namespace binding
