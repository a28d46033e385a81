// tadwise.top_k and tadwise.sample.
#include "values.h"

namespace binding {
namespace {

using namespace nb::literals;

nb::object top_k(nb::handle x, nb::handle given_k, const nb::args& args, nb::handle given_axis,
                 bool smallest, nb::handle out, nb::handle dtype, nb::handle stream,
                 const nb::kwargs& inputs) {
  BoundValues bound("top_k", x, args, inputs, stream);
  Operands& operands = bound.operands;
  if (!out.is_none() && !(is_list(out) && nb::len(out) == 2))
    nb::raise_type_error("out must be a pair: the values and the indices, or None for either");
  bound.set_outputs(out, 2);

  Shape shape = bound.shape_of_inputs();
  const int axis = axis_within(given_axis, shape.rank);
  const int64_t k = integer_from(given_k);
  if (k < 0 || k > shape.extent[axis]) {
    throw nb::value_error(("k is " + std::to_string(k) + ", but must be from 0 to " +
                           std::to_string(shape.extent[axis]) + ", the length of axis " +
                           std::to_string(axis))
                              .c_str());
  }
  shape.extent[axis] = k;
  operands.keep_memory_order();
  bound.need_outputs(shape, dtype, 1, [](tadwise_dtype natural) { return natural; });
  operands.need_output(1, shape, TADWISE_I64);
  // The library takes k from the values, and compares the indices with them.
  const tadwise_tensor& values = operands.outputs()[0];
  if (values.ndim == shape.rank && values.shape[axis] != k)
    throw nb::value_error("out does not have k elements along the axis");

  operands.run(tadwise_top_k, bound.expr(), bound.inputs(), bound.input_count(), axis,
               smallest ? TADWISE_TOP_K_SMALLEST : 0, &values, operands.outputs() + 1);
  return bound.results(2, true);
}

const tadwise_tensor* add_filter(Operands& operands, nb::handle filter, const char* name) {
  return filter.is_none() ? nullptr : operands.add_argument(filter, name).descriptor;
}

nb::object sample(nb::handle x, const nb::args& args, nb::handle given_seed, nb::handle given_top_k,
                  nb::handle given_top_p, nb::handle given_min_p, nb::handle axis,
                  nb::handle logprobs, bool keepdims, nb::handle out, nb::handle dtype,
                  nb::handle stream, const nb::kwargs& inputs) {
  BoundValues bound("sample", x, args, inputs, stream);
  Operands& operands = bound.operands;
  if (given_seed.is_none())
    nb::raise_type_error("sample needs seed=, which should be a new one at each step");
  const tadwise_tensor* top_k = add_filter(operands, given_top_k, "top_k");
  const tadwise_tensor* top_p = add_filter(operands, given_top_p, "top_p");
  const tadwise_tensor* min_p = add_filter(operands, given_min_p, "min_p");
  const tadwise_tensor* seed = operands.add_argument(given_seed, "seed").descriptor;
  operands.set_output(0, out, "out");
  if (!PyBool_Check(logprobs.ptr())) operands.set_output(1, logprobs, "logprobs");

  const Shape logits = bound.shape_of_inputs();
  const int along = axis_within(axis, logits.rank);
  const Shape rows = Axes(axis).reduced_shape(operands, logits, keepdims);
  need_output(operands, 0, rows, dtype, TADWISE_I64);
  if (logprobs.ptr() == Py_True) {
    tadwise_dtype natural[Operands::kMostEach];
    bound.find_natural_dtypes(natural);
    operands.need_output(1, rows, natural[0] == TADWISE_F64 ? TADWISE_F64 : TADWISE_F32);
  }
  operands.run(tadwise_sample, bound.expr(), bound.inputs(), bound.input_count(), along, top_k,
               top_p, min_p, seed, operands.outputs(),
               operands.has_output(1) ? operands.outputs() + 1 : nullptr);
  return bound.results(2, operands.has_output(1));
}

constexpr const char* kTopKDoc =
    R"doc(The k largest values along `axis`, in order, and their positions.

`x` is an array or an expression. Of equal values the first comes first, and NaN counts as the
largest. k is at most 4096. `dtype` is that of the values, and `out` is a pair.

>>> tadwise.top_k([1.0, 7.0, 3.0, 7.0], 3)
(array([7., 7., 3.]), array([1, 3, 2]))
>>> tadwise.top_k("abs(x - 2)", 1, x=[9, 3, -4], smallest=True)
(array([1]), array([1])))doc";

constexpr const char* kSampleDoc =
    R"(Draws one position from the softmax of each row of logits; with `logprobs`, a pair.

`x` is an array or an expression. The filters apply in the order top_k, top_p, min_p. Each of them,
and the seed, is one number or an array with one for each row. Equal seeds give equal draws. A row
with NaN or +inf, or with only -inf, gives -1.

>>> tadwise.sample("z / t", z=[[0.0, 9.0, 1.0], [5.0, 0.0, 1.0]], t=0.7, top_p=0.9, seed=1)
array([1, 0]))";

}  // namespace

void define_selections(nb::module_& module) {
  module.def("top_k", top_k, nb::arg(), "k"_a, "args"_a, "axis"_a = -1, "smallest"_a = false,
             none_by_default("out"), none_by_default("dtype"), none_by_default("stream"),
             "inputs"_a,
             nb::sig("def top_k(x, /, k, *args, axis=-1, smallest=False, out=None, dtype=None, "
                     "stream=None, **inputs)"),
             kTopKDoc);
  module.def(
      "sample", sample, nb::arg(), "args"_a, none_by_default("seed"), none_by_default("top_k"),
      none_by_default("top_p"), none_by_default("min_p"), "axis"_a = -1, "logprobs"_a = false,
      "keepdims"_a = false, none_by_default("out"), none_by_default("dtype"),
      none_by_default("stream"), "inputs"_a,
      nb::sig("def sample(x, /, *args, seed, top_k=None, top_p=None, min_p=None, axis=-1, "
              "logprobs=False, keepdims=False, out=None, dtype=None, stream=None, **inputs)"),
      kSampleDoc);
}

}  // namespace binding
