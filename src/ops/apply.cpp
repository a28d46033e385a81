#include "ops/apply.h"

#include <algorithm>

#include "core/error.h"
#include "ops/passes.h"
#include "ops/results.h"
#include "ops/shapes.h"

namespace tadwise {
namespace {

// The axes for the reductions and scans that name none, if the call gives any. A call of rank 0 has
// no last axis, so there the bindings' default of -1 is read as the empty set.
std::optional<AxisSet> read_default_axes(AxisList axes, int rank) {
  const bool is_default_of_scalar =
      rank == 0 && axes.count == 1 && axes.axes != nullptr && axes.axes[0] == -1;
  if (axes.count == 0) return std::nullopt;
  return is_default_of_scalar ? 0 : read_axes(axes, rank);
}

// The shape of a value that spans `domain` in a call of that shape.
void set_value_shape(Shape& value, const Shape& shape, AxisSet domain) {
  value.rank = shape.rank;
  for (int axis = 0; axis < shape.rank; ++axis)
    value.extent[axis] = contains(domain, axis) ? shape.extent[axis] : 1;
}

// Checks each output against its value's shape, and gives it the call's rank.
void place_outputs(std::span<View> outputs, const Schedule& schedule, const Shape& shape) {
  for (size_t number = 0; number < outputs.size(); ++number) {
    View& output = outputs[number];
    Shape value;
    set_value_shape(value, shape, schedule.result_domains[number]);
    if (output.shape.rank < shape.rank) {
      restore_unit_axes(output, value);
    } else if (!broadcasts_to(value, output.shape)) {
      refuse(output.name, " shape ", output.shape, " cannot hold its value, of shape ", value);
    }
    if (const AxisSet axes = schedule.position_axes[number]; axes != 0 && output.count > 0)
      check_position_output(output, count_along(shape, axes));
  }
}

void read_given_shape(Shape& shape, const int64_t* extents, int32_t ndim) {
  const tadwise_tensor tensor{
      nullptr, TADWISE_CPU, 0, ndim, TADWISE_U8, const_cast<int64_t*>(extents), nullptr, 0};
  View view;
  view.read_without_data(&tensor, "the requested tensor");
  shape.assign(view.shape);
}

}  // namespace

CheckedApply::CheckedApply(Call& call, const Expression* expression, TensorList inputs,
                           AxisList axes, TensorList outputs)
    : call_(call) {
  const Expression& applied = or_identity(expression);
  call.add_inputs(inputs, applied.input_count());
  call.add_outputs(outputs, applied.output_count());
  CallTypes types;
  types.result_count = outputs.count;
  for (const View& output : call.outputs()) types.note_output(output.dtype);
  const TypedExpression& typed = call.type(applied, types);

  set_unit_shape(shape_, std::max(highest_rank(call.inputs()), highest_rank(call.outputs())));
  broadcast_inputs(shape_, typed.formula, call.inputs(), typed.formula.direct_inputs);
  for (const View& output : call.outputs()) {
    if (output.shape.rank == shape_.rank) broadcast_with(shape_, output.shape, output.name);
  }
  check_count(shape_);
  check_coordinates(typed.formula, call.inputs(), shape_);

  const CallDomains domains =
      domains_of(shape_, call.inputs(), call.outputs(), read_default_axes(axes, shape_.rank),
                 call.stream().device().is_batch_invariant());
  schedule_ = &typed.schedule_for(domains, uncached_schedule_);
  place_outputs(call.outputs(), *schedule_, shape_);
}

void CheckedApply::run() const { run_schedule(call_, *schedule_, shape_); }

void apply(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
           TensorList outputs) {
  CheckedApply(call, expression, inputs, axes, outputs).run();
}

void apply_results(const Expression* expression, TensorList inputs, AxisList axes,
                   const int64_t* given_extents, int32_t given_rank, tadwise_result* results,
                   int32_t output_count) {
  const Expression& asked = or_identity(expression);
  check_output_count(asked, output_count);
  if (results == nullptr) refuse("results is NULL");
  const DescribedInputs described(asked, inputs);
  const std::span<const View> views = described.views();
  const TypedExpression& typed = described.typed();
  const Formula& formula = typed.formula;

  Shape given;
  read_given_shape(given, given_extents, given_rank);
  Shape again;  // the shape that tadwise_apply will find
  set_unit_shape(again, std::max(highest_rank(views), given.rank));
  broadcast_inputs(again, formula, views, formula.direct_inputs);
  Shape shape;
  shape.assign(again);
  broadcast_with(shape, given, {"the requested tensor", -1});
  check_count(shape);
  check_coordinates(formula, views, shape);

  std::unique_ptr<TypedExpression::Schedules::Entry> uncached;
  const Schedule& schedule = typed.schedule_for(
      domains_of(shape, views, {}, read_default_axes(axes, shape.rank), false), uncached);
  const auto set_result_shape = [&](Shape& result, int output) {
    const bool is_reduced = (formula.reduced_results >> output & 1) != 0;
    set_value_shape(result, shape,
                    is_reduced ? schedule.result_domains[output] : all_axes(shape.rank));
  };
  Shape result;
  for (int output = 0; output < output_count; ++output) {
    set_result_shape(result, output);
    broadcast_with(again, result, {"results", output});
  }
  if (again != shape) {
    refuse("shape ", given,
           " would be lost: the inputs and the results give tadwise_apply only the ", "shape ",
           again, "; pass an input that has it, or add an output that is not reduced");
  }
  for (int output = 0; output < output_count; ++output) {
    set_result_shape(result, output);
    set_result(results[output], formula.natural_dtypes[output], result);
  }
}

}  // namespace tadwise
