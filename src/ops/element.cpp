#include "core/error.h"
#include "ops/call.h"

namespace tadwise {

void element_apply(Call& call, const Expression* expression, TensorList inputs,
                   TensorList outputs) {
  const Expression& applied = or_identity(expression);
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
  for (const View& input : call.inputs()) check_broadcasts(input, first);
  call.type(applied, types, first.shape.rank);
  if (first.count == 0) return;

  call.resolve_overlap(outputs.count);
  call.run_map();
}

void result_dtypes(const Expression* expression, TensorList inputs, tadwise_dtype* dtypes,
                   int32_t output_count) {
  const Expression& asked = or_identity(expression);
  check_list(inputs, "inputs", asked.input_count());
  if (output_count != asked.output_count()) {
    refuse("the expression has ", asked.output_count(), " outputs, but output_count is ",
           output_count);
  }
  if (dtypes == nullptr) refuse("dtypes is NULL");

  CallTypes types;
  types.result_count = output_count;
  for (int slot = 0; slot < inputs.count; ++slot) {
    const tadwise_tensor& input = inputs.tensors[slot];
    types.set_input(slot, read_dtype(input.dtype, {"inputs", slot}), input.ndim);
  }
  std::unique_ptr<Expression::Entry> uncached;
  const TypedProgram& typed = asked.typed_for(types, uncached);
  for (int output = 0; output < output_count; ++output) {
    dtypes[output] = code_of(typed.natural_dtypes[output]);
  }
}

}  // namespace tadwise
