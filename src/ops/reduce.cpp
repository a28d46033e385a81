#include <algorithm>

#include "core/error.h"
#include "core/simplify.h"
#include "ir/reducers.h"
#include "ops/call.h"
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
  refuse("unknown op ", code, "; the ops are ", ops);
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

void run(Call& call, const Expression& expression, AxisList axes, const tadwise_reduce_op* ops) {
  ReduceProblem problem;
  CallTypes types;
  types.no_bool_results = true;
  bool keeps_order = false;
  for (const View& output : call.outputs()) {
    const uint32_t index = types.result_count++;
    const ReduceOp op = problem.ops[index] = read_op(ops[index]).op;
    keeps_order |= finds_position(op);
    if (!finds_position(op)) types.note_output(output.dtype);
    if (info_of(op).gives == Reduced::real) types.real_results |= 1U << index;
  }
  const Formula& formula = call.type(expression, types).formula;
  if (formula.slots.size() + call.outputs().size() > kMaxSlots) {
    fail(TADWISE_UNSUPPORTED, "the operands, gathers, indices and extents are more than ",
         kMaxSlots, " together; tadwise_apply takes any number");
  }

  Shape shape;
  set_unit_shape(shape, highest_rank(call.inputs()));
  broadcast_inputs(shape, formula, call.inputs(), all_but_tables(formula));
  if (empty_axes(shape) == 0) check_count(shape);
  check_coordinates(formula, call.inputs(), shape);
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
  check_elementwise(values);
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
