// The operations that take no expression.
#include "arguments.h"
#include "tensor.h"

namespace binding {
namespace {

using namespace nb::literals;

nb::object softmax_bias(nb::handle x, nb::handle bias, nb::handle axis, bool log, bool zero_masked,
                        nb::handle out, nb::handle dtype, nb::handle stream) {
  Operands operands(stream);
  const Operand& logits = operands.add_input(x, "x");
  const tadwise_tensor* added = nullptr;
  if (!bias.is_none())
    added =
        operands.add_input(PyLong_Check(bias.ptr()) ? nb::float_(bias) : bias, "bias").descriptor;
  operands.set_output(0, out, "out");
  need_output(operands, 0, logits.shape, dtype, logits.descriptor->dtype);
  operands.run(tadwise_softmax_bias, logits.descriptor, added, clamped_axis(integer_from(axis)),
               softmax_flags(log, zero_masked), operands.outputs());
  return operands.result();
}

nb::object softmax_grad(nb::handle y, nb::handle dy, nb::handle axis, bool log, nb::handle out,
                        nb::handle dtype, nb::handle stream) {
  Operands operands(stream);
  const Operand& result = operands.add_input(y, "y");
  const Operand& gradient = operands.add_input(dy, "dy");
  operands.set_output(0, out, "out");
  need_output(operands, 0, result.shape, dtype, result.descriptor->dtype);
  operands.run(tadwise_softmax_grad, result.descriptor, gradient.descriptor,
               clamped_axis(integer_from(axis)), softmax_flags(log, false), operands.outputs());
  return operands.result();
}

// Adds the operands of a call that converts x to the output's dtype. A Python integer past 64 bits
// has no dtype of its own, so it is taken only where it becomes a float.
Operand& add_converted(Operands& operands, nb::handle x, nb::handle out, nb::handle dtype) {
  const bool is_huge = is_huge_integer(x);
  Operand& source = operands.add_input(is_huge ? nb::float_(x) : x, "x");
  operands.set_output(0, out, "out");
  if (is_huge && !(operands.has_output(0) ? is_float(operands.outputs()->dtype)
                                          : !dtype.is_none() && is_float(dtype_from(dtype)))) {
    refuse_huge_integer("x");
  }
  return source;
}

nb::object copy(nb::handle x, nb::handle out, nb::handle dtype, nb::handle stream) {
  Operands operands(stream);
  const Operand& source = add_converted(operands, x, out, dtype);
  need_output(operands, 0, source.shape, dtype, source.descriptor->dtype);
  operands.run(tadwise_copy, source.descriptor, operands.outputs());
  return operands.result();
}

nb::object tile(nb::handle x, nb::handle reps, nb::handle out, nb::handle dtype,
                nb::handle stream) {
  Operands operands(stream);
  const Operand& source = add_converted(operands, x, out, dtype);
  const Shape repetitions(reps, "reps");
  Shape shape = source.shape.rank > repetitions.rank ? source.shape : repetitions;
  for (int from_end = 1; from_end <= shape.rank; ++from_end) {
    const auto at = [&](const Shape& of) {
      return from_end <= of.rank ? of.extent[of.rank - from_end] : 1;
    };
    shape.extent[shape.rank - from_end] = checked_product(at(source.shape), at(repetitions));
  }
  need_output(operands, 0, shape, dtype, source.descriptor->dtype);
  const tadwise_tensor& target = operands.outputs()[0];
  if (!std::equal(shape.extent, shape.extent + shape.rank, target.shape,
                  target.shape + target.ndim)) {
    throw nb::value_error("out does not have the shape that x and reps give");
  }
  operands.run(tadwise_tile, source.descriptor, &target);
  return operands.result();
}

// Makes x one axis long, as numpy.repeat does when it has no axis. Only a view with gaps is copied.
std::optional<Tensor> flatten(Operands& operands, Operand& x) {
  int64_t count = 1;
  bool is_dense = true;
  for (int axis = x.shape.rank - 1; axis >= 0; count *= x.shape.extent[axis--]) {
    is_dense &=
        x.descriptor->strides == nullptr || x.shape.extent[axis] == 1 || x.strides[axis] == count;
  }
  std::optional<Tensor> dense;
  tadwise_tensor flat = *x.descriptor;
  if (!is_dense && !operands.is_described()) {
    flat = dense.emplace(operands.new_tensor(x.shape, flat.dtype)).descriptor();
    operands.run(tadwise_copy, x.descriptor, &flat);
  }
  x.set({flat.data, flat.device_type, flat.device_id, 1, flat.dtype, &count, nullptr,
         flat.byte_offset});
  return dense;
}

// For counts on a GPU, this waits for it.
int64_t total_of(Operands& operands, const Operand& counts, int64_t length) {
  if (operands.is_recorded() && counts.array.is_valid())
    counts.refuse("may change before a launch, so a graph needs out= or output_size=");
  if (operands.is_described() && counts.descriptor->data == nullptr)
    counts.refuse("decide the result's size, so torch.compile needs out= or output_size=");
  int64_t total = 0;
  const tadwise_tensor on_host{&total, TADWISE_CPU, 0, 0, TADWISE_I64, nullptr, nullptr, 0};
  const auto sum_into = [&](tadwise_stream* stream, const tadwise_tensor& target) {
    const tadwise_reduce_op sum = TADWISE_SUM;
    call(tadwise_reduce_expr, stream, nullptr, counts.descriptor, 1, nullptr, TADWISE_ALL_AXES,
         &sum, &target, 1);
  };
  if (counts.descriptor->device_type == TADWISE_CPU) {
    sum_into(default_stream({}).get(), on_host);
  } else {
    const Tensor on_gpu(Shape(), TADWISE_I64, operands.device(), operands.shared_stream());
    const tadwise_tensor source = on_gpu.descriptor();
    sum_into(operands.stream(), source);
    operands.run(tadwise_copy, &source, &on_host);
  }
  const bool is_one_count = counts.shape.rank == 0 || counts.shape.extent[0] == 1;
  return checked_product(std::max<int64_t>(total, 0), is_one_count ? length : 1);
}

nb::object repeat_tads(nb::handle x, nb::handle counts, nb::handle axis, nb::handle output_size,
                       nb::handle out, nb::handle dtype, nb::handle stream) {
  Operands operands(stream);
  Operand& source = operands.add_input(x, "x");
  Operand& given = operands.add_input(counts, "counts");
  take_empty_as_integers(given);
  operands.set_output(0, out, "out");
  const std::optional<Tensor> dense =
      axis.is_none() && source.shape.rank != 1 ? flatten(operands, source) : std::nullopt;
  const int32_t along = axis.is_none() ? 0 : clamped_axis(integer_from(axis));
  Shape shape = source.shape;
  if (!operands.has_output(0) && along >= -shape.rank && along < shape.rank) {
    int64_t& extent = shape.extent[along < 0 ? along + shape.rank : along];
    extent = output_size.is_none() ? total_of(operands, given, extent) : integer_from(output_size);
  }
  need_output(operands, 0, shape, dtype, source.descriptor->dtype);
  operands.run(tadwise_repeat_tads, source.descriptor, along, given.descriptor, operands.outputs());
  return operands.result();
}

nb::object reduce_same(nb::handle x, nb::handle op_name, nb::handle axis, bool keepdims,
                       nb::handle out, nb::handle dtype, nb::handle stream) {
  Operands operands(stream);
  const Operand& source = operands.add_input(x, "x");
  operands.set_output(0, out, "out");
  const tadwise_reduce_op op = op_from(op_name, TakenOps::that_keep_dtype);
  const Axes axes(axis);
  const Shape shape =
      operands.has_output(0) ? Shape() : axes.reduced_shape(operands, source.shape, keepdims);
  need_output(operands, 0, shape, dtype, source.descriptor->dtype);
  if (operands.outputs()->dtype != source.descriptor->dtype) {
    operands.run(tadwise_reduce_expr, nullptr, source.descriptor, 1, axes.list, axes.count, &op,
                 operands.outputs(), 1);
  } else {
    operands.run(tadwise_reduce_same, op, source.descriptor, axes.list, axes.count,
                 operands.outputs());
  }
  return operands.result();
}

constexpr const char* kSoftmaxBiasDoc =
    R"doc(softmax(x + bias) along `axis`, or with `log` its logarithm.

With `zero_masked`, a row of only -inf gives zeros, and not NaN.

>>> tadwise.softmax_bias([1.0, 3.0, 5.0], bias=[2.0, 0.0, -numpy.inf])
array([0.5, 0.5, 0. ]))doc";

constexpr const char* kSoftmaxGradDoc =
    R"doc(The gradient of a softmax's input, from its result `y` and that one's gradient `dy`.

>>> tadwise.softmax_grad([0.5, 0.5], [1.0, 0.0])
array([ 0.25, -0.25]))doc";

constexpr const char* kRepeatDoc = R"doc(Repeats each index along `axis`, as numpy.repeat does.

With counts on a GPU, `out` or `output_size` saves a wait.

>>> tadwise.repeat_tads([7, 8, 9], [2, 0, 1])
array([7, 7, 9]))doc";

constexpr const char* kTileDoc = R"doc(Lays copies of `x` side by side, as numpy.tile does.

>>> tadwise.tile([1, 2], 3)
array([1, 2, 1, 2, 1, 2]))doc";

constexpr const char* kReduceSameDoc =
    R"doc(Reduces over `axis` (all by default), into x's dtype unless it is given another.

`op` is 'sum', 'prod', 'max' or 'min'; or for magnitudes, 'asum', 'amax' or 'amin'.

>>> tadwise.reduce_same([[1, -5], [2, 3]], "amax", axis=1)
array([5, 3]))doc";

constexpr const char* kCopyDoc =
    R"doc(Broadcasts, restrides and converts, also between the host and a GPU.

A float becomes an integer by truncation, and saturates.

>>> tadwise.copy([1.9, -4.0, 300.0], dtype="uint8")
array([  1,   0, 255], dtype=uint8))doc";

}  // namespace

void define_operations(nb::module_& module) {
  const auto define = [&](const char* name, auto function, const char* doc, auto... arguments) {
    module.def(name, function, arguments..., "out"_a = nb::none(), "dtype"_a = nb::none(),
               "stream"_a = nb::none(), doc);
  };
  define("softmax_bias", softmax_bias, kSoftmaxBiasDoc, "x"_a, "bias"_a = nb::none(), "axis"_a = -1,
         nb::kw_only(), "log"_a = false, "zero_masked"_a = false);
  define("softmax_grad", softmax_grad, kSoftmaxGradDoc, "y"_a, "dy"_a, "axis"_a = -1, nb::kw_only(),
         "log"_a = false);
  define("repeat_tads", repeat_tads, kRepeatDoc, "x"_a, "counts"_a, "axis"_a = nb::none(),
         nb::kw_only(), "output_size"_a = nb::none());
  define("tile", tile, kTileDoc, "x"_a, "reps"_a, nb::kw_only());
  define("reduce_same", reduce_same, kReduceSameDoc, "x"_a, "op"_a, "axis"_a = nb::none(),
         nb::kw_only(), "keepdims"_a = false);
  define("copy", copy, kCopyDoc, "x"_a, nb::kw_only());
}

}  // namespace binding
