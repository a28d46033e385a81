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

}  // namespace tadwise
