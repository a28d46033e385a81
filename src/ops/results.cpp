#include "ops/results.h"

#include <algorithm>

#include "core/error.h"
#include "ops/call.h"
#include "ops/shapes.h"

namespace tadwise {

DescribedInputs::DescribedInputs(const Expression& expression, TensorList inputs) {
  check_list(inputs, "inputs", expression.input_count());
  count_ = inputs.count;
  CallTypes types;
  types.result_count = expression.output_count();
  for (int slot = 0; slot < inputs.count; ++slot) {
    views_[slot].read_without_data(&inputs.tensors[slot], "inputs", slot);
    types.set_input(slot, views_[slot].dtype, views_[slot].shape.rank);
  }
  typed_ = &expression.typed_for(types, uncached_);
}

void set_result(tadwise_result& result, DType dtype, const Shape& shape) {
  result = {code_of(dtype), shape.rank, {}};
  std::copy_n(shape.extent, shape.rank, result.shape);
}

void element_results(const Expression* expression, TensorList inputs, tadwise_result* results,
                     int32_t output_count) {
  const Expression& asked = or_identity(expression);
  check_output_count(asked, output_count);
  check_elementwise(asked);
  if (results == nullptr) refuse("results is NULL");
  const DescribedInputs described(asked, inputs);
  const Formula& formula = described.typed().formula;
  Shape shape;
  find_shape_of_inputs(shape, formula, described.views());
  for (int output = 0; output < output_count; ++output)
    set_result(results[output], formula.natural_dtypes[output], shape);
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
