// Binds the arguments of a call to an expression's inputs and outputs.
#pragma once

#include <utility>

#include "arguments.h"
#include "expression.h"

namespace binding {

inline bool is_list(nb::handle object) {
  return PyTuple_Check(object.ptr()) || PyList_Check(object.ptr());
}

// `dtype` is one for all `count` outputs, or a list with one for each.
inline nb::object dtype_of_output(nb::handle dtype, int index, int count) {
  if (!is_list(dtype)) return nb::borrow(dtype);
  if (static_cast<int>(nb::len(dtype)) != count)
    nb::raise_type_error("dtype must hold %d dtypes", count);
  return dtype[index];
}

// Puts what a call gives for each of the expression's inputs, by position or by name, in `values`.
inline void match_inputs(nb::handle expression, const nb::args& args, const nb::kwargs& inputs,
                         PyObject** values) {
  const nb::handle names = nb::inst_ptr<Expression>(expression)->inputs;
  const size_t count = nb::len(names);
  if (args.size() + inputs.size() != count) {
    nb::raise_type_error(
        "the expression takes the inputs %s, but the call gives %zu; text takes its inputs by name",
        nb::repr(names).c_str(), args.size() + inputs.size());
  }
  for (size_t index = 0; index < count; ++index) {
    PyObject* key = PyTuple_GetItem(names.ptr(), index);
    values[index] = index < args.size() ? PyTuple_GetItem(args.ptr(), index)
                                        : PyDict_GetItem(inputs.ptr(), key);
    if (values[index] == nullptr) nb::raise_type_error("the input '%s' is missing", name_from(key));
  }
}

// Calls `take(index, array, name)` for each of `count` outputs that `out` gives: one, a list of
// them, or a dict by name.
template <class Take>
void match_outputs(const Expression& expression, nb::handle out, int count, const Take& take) {
  if (PyDict_Check(out.ptr())) {
    for (const auto [name, array] : nb::borrow<nb::dict>(out)) {
      const Py_ssize_t index = PySequence_Index(expression.outputs.ptr(), name.ptr());
      if (index < 0) throw nb::python_error();
      take(static_cast<int>(index), array, text_of(name, "a key of out"));
    }
  } else if (!out.is_none()) {
    if ((is_list(out) ? static_cast<int>(nb::len(out)) : 1) != count)
      nb::raise_type_error("out must hold %d arrays", count);
    for (int index = 0; index < count; ++index) take(index, is_list(out) ? out[index] : out, "out");
  }
}

// A call of an expression, with its inputs bound.
class Bound {
 public:
  Bound(nb::object expression, nb::handle stream)
      : operands(stream), original_(std::move(expression)) {
    operands.input_names = nb::inst_ptr<Expression>(original_)->inputs;
  }
  Bound(nb::object expression, const nb::args& args, const nb::kwargs& inputs, nb::handle stream)
      : Bound(std::move(expression), stream) {
    PyObject* values[Operands::kMostEach];
    match_inputs(original_, args, inputs, values);
    bind(values);
  }

  // Adds a value for each input. A list of calls does so again for each item.
  void bind(PyObject* const* values) {
    in_use_ = original_;
    numbers_ = integers_ = 0;
    const nb::handle names = expression().inputs;
    const char* huge_integer = nullptr;
    for (Py_ssize_t index = 0; index < PyTuple_Size(names.ptr()); ++index) {
      const char* name = name_from(PyTuple_GetItem(names.ptr(), index));
      PyObject* value = values[index];
      values_[index] = value;
      // NumPy's float64 derives from Python's float, but has a dtype.
      if (PyLong_Check(value) || PyFloat_CheckExact(value)) numbers_ |= 1U << index;
      if (PyLong_Check(value) && !PyBool_Check(value)) integers_ |= 1U << index;
      // An integer past 64 bits is needed only by the terms that Python evaluates.
      const bool is_huge = is_huge_integer(value);
      if (is_huge) huge_integer = name;
      operands.add_input(is_huge ? nb::int_(0) : nb::handle(value), name);
    }
    if (integers_ == 0) return;
    const Expression::IntegerTerms& terms = integer_terms();
    make_integer_terms_exact(terms, huge_integer);
    match_integers_to_u64(terms.index_inputs);
  }

  void set_outputs(nb::handle out, int count) {
    match_outputs(expression(), out, count, [&](int index, nb::handle array, const char* name) {
      operands.set_output(index, array, name);
    });
  }

  [[nodiscard]] Shape shape(nb::handle given, int output_count) {
    for (int index = 0; index < output_count && given.is_none(); ++index) {
      if (operands.has_output(index))
        return {operands.outputs()[index].ndim, operands.outputs()[index].shape};
    }
    return given.is_none() ? shape_of_inputs() : Shape(given, "shape");
  }

  // The shape to which the inputs broadcast.
  [[nodiscard]] Shape shape_of_inputs() {
    tadwise_result results[Operands::kMostEach];
    operands.ask(tadwise_element_results, expr(), inputs(), input_count(), results, output_count());
    return {results[0].ndim, results[0].shape};
  }

  // `choose(natural)` gives the dtype of an output that has none from the caller.
  template <class Choose>
  void need_outputs(const Shape& shape, nb::handle dtype, int count, const Choose& choose) {
    tadwise_dtype natural[Operands::kMostEach] = {};
    for (int index = 0; index < count; ++index) {
      if (natural[0] == 0 && !operands.has_output(index)) find_natural_dtypes(natural);
      need_output(operands, index, shape, dtype_of_output(dtype, index, count),
                  choose(natural[index]));
    }
  }

  // The library lets rank-0 inputs choose the dtype only if all have rank 0, and then it cannot
  // tell an array from a Python number. So in that case it is told that the arrays have an axis.
  const tadwise_tensor* inputs_for_dtypes(tadwise_tensor (&with_axes)[Operands::kMostEach]) {
    static constexpr int64_t kExtent = 1;
    if (numbers_ == 0 ||
        std::ranges::count(operands.inputs(), 0, &tadwise_tensor::ndim) < input_count())
      return inputs();
    for (int index = 0; index < input_count(); ++index) {
      with_axes[index] = inputs()[index];
      with_axes[index].ndim = (numbers_ >> index & 1) != 0 ? 0 : 1;
      with_axes[index].shape = &kExtent;
      with_axes[index].strides = nullptr;
    }
    return with_axes;
  }

  void find_natural_dtypes(tadwise_dtype* dtypes) {
    tadwise_tensor with_axes[Operands::kMostEach];
    operands.ask(tadwise_expr_result_dtypes, expr(), inputs_for_dtypes(with_axes), input_count(),
                 dtypes, output_count());
  }

  nb::object results(int count, bool as_tuple) {
    if (!as_tuple) return operands.result();
    nb::list all;
    for (int index = 0; index < count; ++index) all.append(operands.result(index));
    return nb::tuple(all);
  }

  [[nodiscard]] const tadwise_expr* expr() const { return expression().compiled.get(); }
  [[nodiscard]] nb::handle given_expression() const { return original_; }
  [[nodiscard]] int output_count() const { return expression().output_count(); }
  const tadwise_tensor* inputs() { return operands.inputs().data(); }
  int32_t input_count() { return static_cast<int32_t>(operands.inputs().size()); }

  Operands operands;

 private:
  [[nodiscard]] const Expression& expression() const { return *nb::inst_ptr<Expression>(in_use_); }
  [[nodiscard]] bool is_integer(int index) const { return (integers_ >> index & 1) != 0; }

  const Expression::IntegerTerms& integer_terms() {
    uint32_t floats = 0;
    for (int index = 0; index < input_count(); ++index)
      floats |= is_float(inputs()[index].dtype) ? 1U << index : 0;
    auto& known = expression().integer_terms;
    const std::pair key(integers_, floats);
    if (const auto found = known.find(key); found != known.end()) return found->second;
    const nb::object terms =
        python_function("tadwise._integer_terms", "IntegerTerms")(in_use_, integers_, floats);
    const Expression::IntegerTerms made{terms.attr("resolve"),
                                        nb::cast<bool>(terms.attr("has_arithmetic")),
                                        nb::cast<uint32_t>(terms.attr("index_inputs"))};
    return known.try_emplace(key, made).first->second;
  }

  // The library would let a term of Python integers alone, such as `n ** 2`, wrap at 32 bits.
  void make_integer_terms_exact(const Expression::IntegerTerms& terms, const char* huge_integer) {
    if (!terms.has_arithmetic && huge_integer == nullptr) return;
    PyObject* integers[Operands::kMostEach];
    size_t count = 0;
    for (int index = 0; index < input_count(); ++index) {
      if (is_integer(index)) integers[count++] = values_[index];
    }
    const nb::object change =
        checked(PyObject_Vectorcall(terms.resolve.ptr(), integers, count, nullptr));
    if (change.is_none() && huge_integer != nullptr) refuse_huge_integer(huge_integer);
    if (change.is_none()) return;
    const bool needs_i64 = nb::cast<bool>(change.attr("needs_i64"));
    const bool needs_u64 = nb::cast<bool>(change.attr("needs_u64"));
    for (int index = 0; index < input_count(); ++index) {
      tadwise_dtype& dtype = operands.inputs()[index].dtype;
      if (is_integer(index) && (dtype == TADWISE_U64 ? !needs_u64 : needs_i64)) dtype = TADWISE_I64;
    }
    const nb::object extra_inputs = change.attr("extra_inputs");
    if (nb::len(extra_inputs) == 0) return;
    in_use_ = change.attr("expression");
    for (const nb::handle value : extra_inputs) {
      numbers_ |= 1U << input_count();
      operands.add_input(value, "a term");
    }
  }

  // Like a literal, a Python integer needs no cast beside u64, unless it is negative. A u64 index
  // or seed does not count, since it is computed apart.
  void match_integers_to_u64(uint32_t index_inputs) {
    bool has_u64 = false;
    for (int index = 0; index < input_count(); ++index)
      has_u64 |= inputs()[index].dtype == TADWISE_U64 && (index_inputs >> index & 1) == 0;
    if (!has_u64) return;
    for (int index = 0; index < input_count(); ++index) {
      tadwise_tensor& input = operands.inputs()[index];
      if (is_integer(index) && *static_cast<const int64_t*>(input.data) >= 0)
        input.dtype = TADWISE_U64;
    }
  }

  nb::object original_;  // the caller's expression, at whose names the operands point
  nb::object in_use_;    // that one, or a rewritten one that has taken its place
  PyObject* values_[Operands::kMostEach];
  uint32_t numbers_ = 0;   // a bit for each input that is a Python number
  uint32_t integers_ = 0;  // a bit for each input that is a Python integer
};

}  // namespace binding
