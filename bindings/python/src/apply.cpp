// tadwise.apply, whose outputs may differ in shape.
#include "apply.h"

#include <numeric>

namespace binding {
namespace {

using namespace nb::literals;

int64_t count_of(const int64_t* extents, int rank) {
  return std::accumulate(extents, extents + rank, int64_t{1}, checked_product);
}

// The broadcast shape of the outputs that the caller gave, which may be larger than that of the
// inputs. Only outputs of the call's rank take part. A mismatch is left for the library to report.
Shape shape_of_outputs(Bound& bound) {
  Shape shape;
  const int input_rank = bound.operands.highest_input_rank();
  for (int index = 0; index < bound.output_count(); ++index) {
    if (!bound.operands.has_output(index)) continue;
    const tadwise_tensor& out = bound.operands.outputs()[index];
    if (out.ndim < std::max(input_rank, shape.rank)) continue;
    if (out.ndim > shape.rank) shape = Shape(out.ndim, out.shape);
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (shape.extent[axis] == 1) shape.extent[axis] = out.shape[axis];
    }
  }
  return shape;
}

void allocate_outputs(Bound& bound, const Axes& axes, nb::handle given_shape, nb::handle dtype) {
  const int count = bound.output_count();
  const Shape shape = given_shape.is_none() ? shape_of_outputs(bound) : Shape(given_shape, "shape");
  // If every input has rank 0, `inputs_for_dtypes` may give the arrays an axis, which the results
  // then have too. So the rank is taken from the real operands.
  const int rank = std::max(shape.rank, bound.operands.highest_input_rank());
  tadwise_tensor with_axes[Operands::kMostEach];
  tadwise_result results[Operands::kMostEach];
  bound.operands.ask(tadwise_apply_results, bound.expr(), bound.inputs_for_dtypes(with_axes),
                     bound.input_count(), axes.list, axes.count, shape.extent, shape.rank, results,
                     count);
  for (int index = 0; index < count; ++index) {
    const tadwise_result& result = results[index];
    need_output(bound.operands, index, Shape(rank, result.shape),
                dtype_of_output(dtype, index, count), result.dtype);
    const tadwise_tensor& out = bound.operands.outputs()[index];
    if (!given_shape.is_none() && count_of(out.shape, out.ndim) != count_of(result.shape, rank))
      throw nb::value_error("out does not have the shape that the inputs and shape give");
  }
}

nb::object apply(nb::handle expr, const nb::args& args, nb::handle axis, nb::handle outputs,
                 nb::handle out, nb::handle dtype, nb::handle given_shape, nb::handle like,
                 nb::handle stream, const nb::kwargs& inputs) {
  Bound bound(strict_expression_from("apply", expr, args, inputs, outputs, out), args, inputs,
              stream);
  const int count = bound.output_count();
  bound.operands.add_model(like);
  bound.set_outputs(out, count);

  const Axes axes(axis);
  need_apply_outputs(bound, axes, given_shape, dtype);
  bound.operands.run(tadwise_apply, bound.expr(), bound.inputs(), bound.input_count(), axes.list,
                     axes.count, bound.operands.outputs(), count);
  return bound.results(count, count > 1);
}

constexpr const char* kApplyDoc =
    R"doc(Evaluates a formula that may reduce and scan, as NumPy would with keepdims=True.

A text takes its inputs as keywords. `axis` is that of each reduction, softmax and scan that names
none. With several `outputs`, it returns a tuple.

>>> tadwise.apply("x / sum(x)", x=[[1.0, 3.0], [2.0, 2.0]])
array([[0.25, 0.75],
       [0.5 , 0.5 ]])
>>> tadwise.apply("m = mean(x); y = cumsum(x - m)", x=[1.0, 2.0, 6.0], outputs="y, m")
(array([-2., -3.,  0.]), array([3.])))doc";

}  // namespace

void need_apply_outputs(Bound& bound, const Axes& axes, nb::handle shape, nb::handle dtype) {
  bool is_complete = dtype.is_none() && shape.is_none();
  for (int index = 0; index < bound.output_count(); ++index)
    is_complete &= bound.operands.has_output(index);
  bound.operands.keep_memory_order();
  if (!is_complete) allocate_outputs(bound, axes, shape, dtype);
}

void define_apply(nb::module_& module) {
  module.def("apply", apply, nb::arg(), "args"_a, "axis"_a.none() = -1, none_by_default("outputs"),
             none_by_default("out"), none_by_default("dtype"), none_by_default("shape"),
             none_by_default("like"), none_by_default("stream"), "inputs"_a,
             nb::sig("def apply(expr, /, *args, axis=-1, outputs=None, out=None, dtype=None, "
                     "shape=None, like=None, stream=None, **inputs)"),
             kApplyDoc);
}

}  // namespace binding
