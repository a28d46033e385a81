#include "core/error.h"
#include "ops/passes.h"
#include "ops/shapes.h"

namespace tadwise {

void element_apply(Call& call, const Expression* expression, TensorList inputs,
                   TensorList outputs) {
  const Expression& applied = or_identity(expression);
  check_elementwise(applied);
  call.add_inputs(inputs, applied.input_count());
  call.add_outputs(outputs, applied.output_count());

  const View& first = call.outputs().front();
  CallTypes types;
  types.result_count = outputs.count;
  for (const View& output : call.outputs()) {
    if (output.shape != first.shape) {
      refuse(output.name, " shape ", output.shape, " is not ", first.name, " shape ", first.shape);
    }
    types.note_output(output.dtype);
  }
  const TypedExpression& typed = call.type(applied, types);
  check_inputs_fit(typed.formula, call.inputs(), first);
  if (first.count == 0) return;
  // Dozens of gathers take more slots than one pass has.
  if (typed.formula.slots.size() + outputs.count > kMaxSlots)
    return run_formula(call, typed, first.shape, std::nullopt);

  call.resolve_overlap(outputs.count);
  call.run_map();
}

void result_dtypes(const Expression* expression, TensorList inputs, tadwise_dtype* dtypes,
                   int32_t output_count) {
  const Expression& asked = or_identity(expression);
  check_list(inputs, "inputs", asked.input_count());
  check_output_count(asked, output_count);
  check_elementwise(asked, "tadwise_apply_results");
  if (dtypes == nullptr) refuse("dtypes is NULL");

  CallTypes types;
  types.result_count = output_count;
  for (int slot = 0; slot < inputs.count; ++slot) {
    const tadwise_tensor& input = inputs.tensors[slot];
    types.set_input(slot, read_dtype(input.dtype, {"inputs", slot}), input.ndim);
  }
  std::unique_ptr<Expression::Typings::Entry> uncached;
  const Formula& formula = asked.typed_for(types, uncached).formula;
  for (int output = 0; output < output_count; ++output) {
    dtypes[output] = code_of(formula.natural_dtypes[output]);
  }
}

}  // namespace tadwise
