#include <algorithm>

#include "core/error.h"
#include "core/simplify.h"
#include "ir/reducers.h"
#include "ops/call.h"

namespace tadwise {
namespace {

// The op's name in the public header, without the prefix.
std::string public_name(const ReducerInfo& info) {
  std::string name(info.name);
  for (char& letter : name) letter = letter >= 'a' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return name;
}

[[noreturn]] void refuse_op(tadwise_reduce_op code) {
  std::string ops;
  for (const ReducerInfo& info : kReducers) {
    if (info.code != ReducerInfo::kNoCode)
      ops += concat(ops.empty() ? "" : ", ", public_name(info), " (", info.code, ')');
  }
  refuse("unknown op ", code, "; the ops are ", ops);
}

const ReducerInfo& read_op(tadwise_reduce_op code) {
  const auto* info = std::ranges::find(kReducers, code, &ReducerInfo::code);
  if (info == kReducers.end() || code == ReducerInfo::kNoCode) refuse_op(code);
  return *info;
}

AxisSet read_axes(AxisList list, int rank) {
  if (list.count == TADWISE_ALL_AXES) return static_cast<AxisSet>((uint64_t{1} << rank) - 1);
  if (list.count < 0) refuse("axis_count ", list.count, " is negative, and not TADWISE_ALL_AXES");
  if (list.count > 0 && list.axes == nullptr) refuse("axes is NULL, with axis_count ", list.count);
  if (list.count > kMaxRank) refuse("axis_count ", list.count, " is above the rank, ", rank);
  AxisSet set = 0;
  for (const int32_t given : std::span(list.axes, list.count)) {
    const int axis = normalize_axis(given, rank);
    if (contains(set, axis)) refuse("axis ", axis, " is repeated in axes");
    set |= AxisSet{1} << axis;
  }
  return set;
}

void broadcast_shapes(std::span<const View> inputs, Shape& shape) {
  shape.rank = 0;
  for (const View& input : inputs) shape.rank = std::max(shape.rank, input.shape.rank);
  std::fill_n(shape.extent, shape.rank, 1);
  for (const View& input : inputs) {
    int64_t* extents = shape.extent + (shape.rank - input.shape.rank);
    for (int axis = 0; axis < input.shape.rank; ++axis) {
      if (extents[axis] == 1) extents[axis] = input.shape.extent[axis];
    }
    if (!broadcasts_to(input.shape, shape)) {
      refuse(input.name, " shape ", input.shape, " does not broadcast with the shape ", shape,
             " of the inputs before it");
    }
  }
}

// How many elements each output takes in. An empty output may make it saturate.
int64_t reduced_count(const Shape& shape, AxisSet reduced) {
  double total = 1;
  uint64_t count = 1;
  bool empty = false;
  for (int axis = 0; axis < shape.rank; ++axis) {
    const int64_t extent = shape.extent[axis];
    if (contains(reduced, axis) && extent == 0) return 0;
    if (contains(reduced, axis)) count *= extent;
    empty |= extent == 0;
    total *= static_cast<double>(extent);
  }
  if (empty) return 1;
  if (total > 0x1p60) refuse("the inputs broadcast to shape ", shape, ", whose count overflows");
  return static_cast<int64_t>(count);
}

void check_position_output(const View& output, int64_t count) {
  if (!is_integer(output.dtype)) {
    refuse(output.name, " has dtype ", name_of(output.dtype),
           ", but ARGMAX and ARGMIN need an integer");
  }
  if (count == 0) refuse("ARGMAX and ARGMIN have no result for an empty reduction");
  const int value_bits = 8 * size_of(output.dtype) - (is_signed(output.dtype) ? 1 : 0);
  if (value_bits < 63 && count - 1 >= int64_t{1} << value_bits) {
    refuse(output.name, " dtype ", name_of(output.dtype), " cannot hold the last index, ",
           count - 1);
  }
}

// Conversion takes the infinities to the output's own extremes, except that -inf would be a true
// bool.
double result_of_nothing(ReduceOp op, DType dtype) {
  return op == ReduceOp::max && dtype == DType::boolean ? 0 : info_of(op).of_nothing;
}

int largest_input(std::span<const View> inputs) {
  return static_cast<int>(std::ranges::max_element(inputs, {}, &View::span_bytes) - inputs.begin());
}

void run(Call& call, const Expression& expression, AxisList axes, const tadwise_reduce_op* ops) {
  Shape shape;
  broadcast_shapes(call.inputs(), shape);
  const AxisSet reduced = read_axes(axes, shape.rank);
  const int64_t count = reduced_count(shape, reduced);

  ReduceProblem problem;
  CallTypes types;
  types.no_bool_results = true;
  bool keeps_order = false;
  for (View& output : call.outputs()) {
    const uint32_t index = types.result_count++;
    const ReduceOp op = problem.ops[index] = read_op(ops[index]).op;
    restore_reduced_axes(output, shape, reduced);
    if (finds_position(op)) {
      check_position_output(output, count);
      keeps_order = true;
    } else {
      types.note_output(output.dtype);
      if (info_of(op).gives == Reduced::real) types.real_results |= 1U << index;
    }
  }
  call.type(expression, types, shape.rank);
  if (call.outputs().front().count == 0) return;
  call.resolve_overlap(0);
  if (count == 0) {
    double identities[kMaxOperands];
    for (size_t index = 0; index < call.outputs().size(); ++index)
      identities[index] = result_of_nothing(problem.ops[index], call.outputs()[index].dtype);
    return call.fill(call.outputs(), identities);
  }

  call.state(problem);
  for (const bool in_reduced : {false, true}) {
    problem.layout.kept_rank = problem.layout.rank;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (contains(reduced, axis) == in_reduced) call.add_axis(problem, shape, axis);
    }
  }
  problem.primary_input = largest_input(call.inputs());
  simplify(problem, problem.primary_input, true, keeps_order ? kKeepOrder : problem.primary_input);
  call.run({&problem});
}

}  // namespace

void reduce_same(Call& call, tadwise_reduce_op op, const tadwise_tensor* x, AxisList axes,
                 const tadwise_tensor* out) {
  if (const ReducerInfo& info = read_op(op); info.gives != Reduced::same) {
    refuse(public_name(info),
           " may change the dtype, which reduce_same keeps; use reduce_expr for it");
  }
  const DType from = call.add_input(x, "x").dtype;
  const DType to = call.add_output(out, "out").dtype;
  if (from != to) {
    refuse("out dtype ", name_of(to), " is not x dtype ", name_of(from), "; reduce_expr converts");
  }
  run(call, or_identity(nullptr), axes, &op);
}

void reduce_expr(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
                 const tadwise_reduce_op* ops, TensorList outputs) {
  const Expression& values = or_identity(expression);
  if (values.input_count() == 0) refuse("the expression has no inputs, so no shape to reduce");
  if (outputs.count < 1) refuse("output_count is ", outputs.count, ", but must be 1 or more");
  if (ops == nullptr) refuse("ops is NULL");
  if (outputs.count > kMaxOperands - values.input_count()) {
    fail(TADWISE_UNSUPPORTED, "output_count ", outputs.count, " makes more than ", kMaxOperands,
         " operands");
  }
  call.add_inputs(inputs, values.input_count());
  call.add_outputs(outputs, values.output_count() == 1 ? outputs.count : values.output_count());
  run(call, values, axes, ops);
}

}  // namespace tadwise
