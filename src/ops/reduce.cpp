#include <algorithm>

#include "core/counts.h"
#include "core/error.h"
#include "core/simplify.h"
#include "ir/reducers.h"
#include "ops/call.h"
#include "ops/results.h"
#include "ops/shapes.h"
#include "ops/slots.h"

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
  refuse(code == TADWISE_SET ? "SET is for tadwise_scatter alone" : concat("unknown op ", code),
         "; the ops are ", ops);
}

const ReducerInfo& read_op(tadwise_reduce_op code) {
  const auto* info = std::ranges::find(kReducers, code, &ReducerInfo::code);
  if (info == kReducers.end() || code == ReducerInfo::kNoCode) refuse_op(code);
  return *info;
}

// The result of reducing no elements. Conversion takes the infinities to the output's own extremes,
// except that -inf would become a true bool.
double result_of_nothing(ReduceOp op, DType dtype) {
  return op == ReduceOp::max && dtype == DType::boolean ? 0 : info_of(op).of_nothing;
}

// The dtype that NumPy would give the reduction of such values.
DType result_dtype(const ReducerInfo& info, DType values) {
  if (info.gives == Reduced::position) return DType::i64;
  if (is_float(values)) return values;
  if (info.gives == Reduced::real) return DType::f64;
  const bool can_grow =
      info.op == ReduceOp::sum || info.op == ReduceOp::asum || info.op == ReduceOp::prod;
  if (!can_grow) return values;
  return is_integer(values) && !is_signed(values) ? DType::u64 : DType::i64;
}

// Sets the problem's ops, types the expression for them, and finds the call's shape.
void type_reduction(Call& call, const Expression& expression, const tadwise_reduce_op* ops,
                    ReduceProblem& problem, Shape& shape) {
  CallTypes types;
  types.no_bool_results = true;
  for (const View& output : call.outputs()) {
    const uint32_t index = types.result_count++;
    const ReduceOp op = problem.ops[index] = read_op(ops[index]).op;
    if (!finds_position(op)) types.note_output(output.dtype);
    if (info_of(op).gives == Reduced::real) types.real_results |= 1U << index;
  }
  const Formula& formula = call.type(expression, types).formula;
  call.check_slot_count();
  find_shape_of_inputs(shape, formula, call.inputs().first(expression.input_count()));
}

// Checks the counts of a reduction's operands, and returns how many outputs it must have.
int expected_outputs(const Expression& values, const tadwise_reduce_op* ops, int32_t output_count) {
  check_elementwise(values);
  if (values.input_count() == 0) refuse("the expression has no inputs, so no shape to reduce");
  if (output_count < 1) refuse("output_count is ", output_count, ", but must be 1 or more");
  if (ops == nullptr) refuse("ops is NULL");
  if (output_count > kMaxOperands - values.input_count()) {
    fail(TADWISE_UNSUPPORTED, "output_count ", output_count, " makes more than ", kMaxOperands,
         " operands");
  }
  return values.output_count() == 1 ? output_count : values.output_count();
}

// Offsets in host memory are checked here if a GPU is to get a copy of them.
IntegerList read_offsets(Stream& stream, const View& view, int64_t extent) {
  const bool on_cpu = stream.device().type() == TADWISE_CPU;
  const IntegerList offsets{view.data, view.dtype, view.stride[0], view.count,
                            on_cpu || view.device_type == TADWISE_CPU};
  if (on_cpu || !offsets.on_host) return offsets;
  if (stream.is_capturing())
    fail(TADWISE_UNSUPPORTED, "a GPU's graph cannot capture offsets in CPU memory");
  check_offsets(offsets, extent);
  return offsets;
}

void run(Call& call, const Expression& expression, AxisList axes, const tadwise_reduce_op* ops) {
  ReduceProblem problem;
  Shape shape;
  type_reduction(call, expression, ops, problem, shape);
  const bool keeps_order =
      std::any_of(problem.ops, problem.ops + call.outputs().size(), finds_position);
  const AxisSet reduced = read_axes(axes, shape.rank);
  // With no outputs to fill, only whether the count is 0 matters.
  const bool is_empty = (empty_axes(shape) & reduced) != 0;
  const int64_t count = is_empty ? 0 : empty_axes(shape) != 0 ? 1 : count_along(shape, reduced);
  for (size_t index = 0; index < call.outputs().size(); ++index) {
    restore_reduced_axes(call.outputs()[index], shape, reduced);
    if (finds_position(problem.ops[index])) check_position_output(call.outputs()[index], count);
  }
  if (call.outputs().front().count == 0) return;
  call.resolve_overlap(0);
  if (count == 0) {
    double identities[kMaxOperands];
    for (size_t index = 0; index < call.outputs().size(); ++index)
      identities[index] = result_of_nothing(problem.ops[index], call.outputs()[index].dtype);
    return call.fill(call.outputs(), identities);
  }

  call.state(problem, shape);
  problem.is_batch_invariant = call.is_batch_invariant_along(reduced, shape);
  for (const bool in_reduced : {false, true}) {
    problem.layout.kept_rank = problem.layout.rank;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (contains(reduced, axis) == in_reduced) call.add_axis(problem, shape, axis);
    }
  }
  problem.primary_input = largest_input(problem);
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
  const int output_count = expected_outputs(values, ops, outputs.count);
  call.add_inputs(inputs, values.input_count());
  call.add_outputs(outputs, output_count);
  run(call, values, axes, ops);
}

void reduce_results(const Expression* expression, TensorList inputs, AxisList axes,
                    const tadwise_reduce_op* ops, uint32_t flags, tadwise_result* results,
                    int32_t output_count) {
  check_flags(flags, TADWISE_RESULTS_KEEP_AXES);
  const Expression& values = or_identity(expression);
  // An expression with one output takes any number of ops. Any other takes one for each output.
  if (expected_outputs(values, ops, output_count) != output_count)
    check_output_count(values, output_count);
  if (results == nullptr) refuse("results is NULL");
  const DescribedInputs described(values, inputs);
  const Formula& formula = described.typed().formula;
  Shape shape;
  find_shape_of_inputs(shape, formula, described.views());
  Shape reduced;
  set_reduced_shape(reduced, shape, read_axes(axes, shape.rank),
                    (flags & TADWISE_RESULTS_KEEP_AXES) != 0);

  // Every op is checked before any result is written.
  for (const tadwise_reduce_op op : std::span(ops, output_count)) read_op(op);
  for (int output = 0; output < output_count; ++output) {
    const DType natural = formula.natural_dtypes[values.output_count() == 1 ? 0 : output];
    set_result(results[output], result_dtype(read_op(ops[output]), natural), reduced);
  }
}

void reduce_segments(Call& call, const Expression* expression, TensorList inputs,
                     int32_t given_axis, const tadwise_tensor* offsets_tensor,
                     const tadwise_reduce_op* ops, TensorList outputs) {
  const Expression& values = or_identity(expression);
  const int output_count = expected_outputs(values, ops, outputs.count);
  call.add_inputs(inputs, values.input_count());
  const View& offsets = call.add_input(offsets_tensor, "offsets", -1, HostMemory::always);
  call.add_outputs(outputs, output_count);
  check_integer(offsets);
  if (offsets.shape.rank != 1 || offsets.count == 0)
    refuse("offsets shape ", offsets.shape, " must be [n + 1], for n segments");

  SegmentsProblem problem;
  Shape shape;
  type_reduction(call, values, ops, problem, shape);
  const int axis = normalize_axis(given_axis, shape.rank);
  problem.length = shape.extent[axis];
  for (int index = 0; index < output_count; ++index) {
    const View& output = call.outputs()[index];
    const ReduceOp op = problem.ops[index];
    check_shape_but_for_axis(output, shape, axis, offsets.count - 1);
    if (finds_position(op)) check_signed_position_output(output, problem.length);
    problem.of_nothing[index] = finds_position(op) ? -1 : result_of_nothing(op, output.dtype);
  }
  if (call.outputs().front().count == 0) return;
  call.resolve_overlap(0);
  problem.offsets = read_offsets(call.stream(), offsets, problem.length);

  shape.extent[axis] = std::max<int64_t>(problem.length, 1);
  call.state_rows_along(problem, shape, axis);
  problem.primary_input = largest_input(problem);
  simplify(problem, problem.primary_input);
  call.run({&problem});
}

}  // namespace tadwise
