// tadwise.apply_each. It binds one item at a time, as `apply` would, and keeps only the
// descriptors.
#include <cstring>
#include <forward_list>
#include <vector>

#include "apply.h"

namespace binding {
namespace {

using namespace nb::literals;

// Copies of descriptors, with the shapes, strides and Python numbers that they point at.
class Descriptors {
 public:
  explicit Descriptors(size_t expected) { tensors_.reserve(expected); }

  void add(const tadwise_tensor& tensor, bool is_number = false) {
    tadwise_tensor& copy = tensors_.emplace_back(tensor);
    copy.shape = store(tensor.shape, tensor.ndim);
    if (tensor.strides != nullptr) copy.strides = store(tensor.strides, tensor.ndim);
    if (is_number) copy.data = store(tensor.data, 1);
  }
  [[nodiscard]] const tadwise_tensor* data() const { return tensors_.data(); }

 private:
  int64_t* store(const void* words, int count) {
    constexpr size_t kChunkWords = 1024;
    if (chunks_.empty() || used_ + count > kChunkWords) {
      chunks_.push_front(std::make_unique_for_overwrite<int64_t[]>(kChunkWords));
      used_ = 0;
    }
    int64_t* place = chunks_.front().get() + std::exchange(used_, used_ + count);
    std::memcpy(place, words, count * sizeof(int64_t));
    return place;
  }

  std::vector<tadwise_tensor> tensors_;
  std::forward_list<std::unique_ptr<int64_t[]>> chunks_;
  size_t used_ = 0;  // of the first chunk
};

// One argument: a list with an entry for each item, or else one value that they all share.
struct Argument {
  [[nodiscard]] PyObject* of_item(size_t item) const {
    return is_shared ? value.ptr() : PyTuple_GetItem(value.ptr(), item);
  }

  const char* name = "";
  nb::object value = nb::none();  // a list is held as a tuple, which no other thread can change
  bool is_shared = true;
};

// A call's inputs and outputs. Their lists must all have one length.
class Arguments {
 public:
  Arguments(nb::handle expression, const nb::args& args, const nb::kwargs& named, nb::handle out) {
    const Expression& compiled = *nb::inst_ptr<Expression>(expression);
    PyObject* values[Operands::kMostEach];
    match_inputs(expression, args, named, values);
    for (size_t index = 0; index < compiled.inputs.size(); ++index)
      inputs.push_back(read(values[index], name_from(compiled.inputs[index].ptr())));

    const int count = compiled.output_count();
    outputs.resize(count);
    const auto take_output = [&](int index, nb::handle arrays, const char* name) {
      if (!arrays.is_none() && !is_list(arrays))
        nb::raise_type_error("out must give each output a list, with an array for each item");
      outputs[index] = read(arrays, name);
    };
    if (count == 1 && !PyDict_Check(out.ptr())) {
      take_output(0, out, "out");
    } else {
      match_outputs(compiled, out, count, take_output);
    }
    if (first_list_ == nullptr)
      nb::raise_type_error("apply_each needs a list among its inputs or outputs; or use apply");
  }

  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  size_t item_count = 0;

 private:
  Argument read(nb::handle value, const char* name) {
    if (!is_list(value)) return {name, nb::borrow(value), true};
    nb::tuple items(value);
    if (first_list_ == nullptr) {
      first_list_ = name;
      item_count = items.size();
    } else if (items.size() != item_count) {
      throw nb::value_error((std::string(name) + " has " + std::to_string(items.size()) +
                             " items, but " + first_list_ + " has " + std::to_string(item_count))
                                .c_str());
    }
    return {name, std::move(items), false};
  }

  const char* first_list_ = nullptr;
};

// Raises the exception that is being handled again, with the item's number in its message.
[[noreturn]] void raise_about_item(size_t item) {
  const std::string prefix = "item " + std::to_string(item) + ": ";
  try {
    throw;
  } catch (const nb::builtin_exception& error) {
    throw nb::builtin_exception(error.type(), (prefix + error.what()).c_str());
  } catch (const nb::python_error& error) {
    if (!error.type().is(PyExc_ValueError)) throw;
    PyErr_Format(PyExc_ValueError, "%s%S", prefix.c_str(), error.value().ptr());
    throw nb::python_error();
  }
}

void bind_item(Bound& bound, const Arguments& arguments, size_t item, const Axes& axes,
               nb::handle dtype) {
  PyObject* values[Operands::kMostEach];
  for (size_t index = 0; index < arguments.inputs.size(); ++index)
    values[index] = arguments.inputs[index].of_item(item);
  bound.bind(values);
  for (int index = 0; index < bound.output_count(); ++index) {
    const Argument& output = arguments.outputs[index];
    bound.operands.set_output(index, output.of_item(item), output.name);
  }
  need_apply_outputs(bound, axes, nb::none(), dtype);
}

// `results` has each item's outputs together. This gives a list for each output.
nb::object lists_of(const std::vector<Operands::Result>& results, size_t output_count) {
  nb::list lists;
  for (size_t output = 0; output < output_count; ++output) {
    nb::list arrays;
    for (size_t at = output; at < results.size(); at += output_count)
      arrays.append(results[at].as_callers_kind());
    if (output_count == 1) return arrays;
    lists.append(arrays);
  }
  return nb::tuple(lists);
}

nb::object apply_each(nb::handle expr, const nb::args& args, nb::handle axis,
                      nb::handle output_names, nb::handle out, nb::handle dtype, nb::handle stream,
                      const nb::kwargs& named) {
  Bound bound(strict_expression_from("apply_each", expr, args, named, output_names, out), stream);
  const Arguments arguments(bound.given_expression(), args, named, out);
  const Axes axes(axis);
  const size_t item_count = arguments.item_count;
  const auto output_count = static_cast<int32_t>(arguments.outputs.size());
  if (item_count > INT32_MAX) throw nb::value_error("a list may have at most 2**31 - 1 items");

  Operands& operands = bound.operands;
  Descriptors inputs(item_count * arguments.inputs.size());
  Descriptors outputs(item_count * output_count);
  std::vector<Operands::Result> results;
  results.reserve(item_count * output_count);
  const tadwise_expr* shared_expr = nullptr;
  for (size_t item = 0; item < item_count; ++item) {
    try {
      bind_item(bound, arguments, item, axes, dtype);
      if (std::exchange(shared_expr, bound.expr()) != bound.expr() && item > 0) {
        throw nb::value_error(
            "a term of Python integers passes 32 bits in some items, and cannot be computed alike "
            "in all; pass those integers as floats");
      }
    } catch (...) {
      raise_about_item(item);
    }
    for (int index = 0; index < bound.input_count(); ++index)
      inputs.add(bound.inputs()[index], operands.holds_number(index));
    for (int index = 0; index < output_count; ++index) {
      outputs.add(operands.outputs()[index]);
      results.push_back(operands.pending_result(index));
    }
    operands.end_item();
  }
  if (item_count > 0) {
    operands.run(tadwise_apply_each, shared_expr, inputs.data(),
                 tadwise_expr_input_count(shared_expr), axes.list, axes.count, outputs.data(),
                 output_count, static_cast<int32_t>(item_count));
    operands.finish();
  }
  return lists_of(results, output_count);
}

constexpr const char* kDoc = R"(`apply` for each item of some lists, in few launches.

An input that is a list or a tuple has an entry for each item; any other is shared by all of them.
`out` has a list for each output. It returns a list, or for several outputs a tuple of lists.

>>> weights, gradients = [numpy.ones(2), numpy.ones(1)], [numpy.ones(2), numpy.full(1, 4.0)]
>>> tadwise.apply_each("w -= lr * g", w=weights, g=gradients, lr=0.25, out={"w": weights})
[array([0.75, 0.75]), array([0.])])";

}  // namespace

void define_apply_each(nb::module_& module) {
  module.def("apply_each", apply_each, nb::arg(), "args"_a, "axis"_a.none() = -1,
             none_by_default("outputs"), none_by_default("out"), none_by_default("dtype"),
             none_by_default("stream"), "inputs"_a,
             nb::sig("def apply_each(expr, /, *args, axis=-1, outputs=None, out=None, dtype=None, "
                     "stream=None, **inputs)"),
             kDoc);
}

}  // namespace binding
