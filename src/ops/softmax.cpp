#include "core/error.h"
#include "core/lazy.h"
#include "ops/passes.h"
#include "ops/shapes.h"

namespace tadwise {
namespace {

void check_floats(std::span<const View> views) {
  for (const View& view : views) {
    if (!is_float(view.dtype)) {
      refuse(view.name, " has dtype ", name_of(view.dtype), ", which is not a float");
    }
  }
}

void check_same_shape(const View& view, const View& model) {
  if (view.shape != model.shape) {
    refuse(view.name, " shape ", view.shape, " is not ", model.name, " shape ", model.shape);
  }
}

// An expression with two outputs gives the gradient's y and dy.
void run(Call& call, const Expression& expression, int32_t given_axis, uint32_t flags) {
  check_flags(flags, TADWISE_SOFTMAX_LOG | TADWISE_SOFTMAX_ZERO_MASKED);
  check_floats(call.outputs());
  const View& out = call.outputs().front();
  const Shape& shape = out.shape;
  const int axis = normalize_axis(given_axis, shape.rank);
  View* logsumexp = call.outputs().size() > 1 ? &call.outputs().back() : nullptr;
  if (logsumexp != nullptr) restore_reduced_axes(*logsumexp, shape, only(axis));

  CallTypes types;
  types.result_count = expression.output_count();
  types.real_results = ~0U;
  for (const View& output : call.outputs()) types.note_output(output.dtype);
  types.softmax = {.kind = expression.output_count() == 2 ? SoftmaxCall::Kind::gradient
                           : logsumexp != nullptr ? SoftmaxCall::Kind::softmax_and_log_sum_exp
                                                  : SoftmaxCall::Kind::softmax,
                   .form = {.log = (flags & TADWISE_SOFTMAX_LOG) != 0,
                            .zero_masked = (flags & TADWISE_SOFTMAX_ZERO_MASKED) != 0}};
  const TypedExpression& typed = call.type(expression, types);
  check_inputs_fit(typed.formula, call.inputs(), out);
  run_formula(call, typed, shape, only(axis));
}

}  // namespace

void softmax_bias(Call& call, const tadwise_tensor* x, const tadwise_tensor* bias, int32_t axis,
                  uint32_t flags, const tadwise_tensor* out) {
  static constinit Lazy<Expression> biased;
  const View& logits = call.add_input(x, "x");
  const Expression* expression = nullptr;
  if (bias != nullptr) {
    check_broadcasts(call.add_input(bias, "bias"), logits);
    expression = &biased.get([] { return std::make_unique<Expression>("x, b", "", "x + b"); });
  }
  check_floats(call.inputs());
  check_same_shape(call.add_output(out, "out"), logits);
  run(call, or_identity(expression), axis, flags);
}

void softmax_expr(Call& call, const Expression* expression, TensorList inputs, int32_t axis,
                  uint32_t flags, const tadwise_tensor* out, const tadwise_tensor* logsumexp) {
  const Expression& logits = or_identity(expression);
  check_elementwise(logits);
  if (logits.output_count() != 1) {
    refuse("the expression has ", logits.output_count(),
           " outputs, but the logits must be its one");
  }
  call.add_inputs(inputs, logits.input_count());
  call.add_output(out, "out");
  if (logsumexp != nullptr) call.add_output(logsumexp, "logsumexp");
  run(call, logits, axis, flags);
}

void softmax_grad(Call& call, const tadwise_tensor* y, const tadwise_tensor* dy, int32_t axis,
                  uint32_t flags, const tadwise_tensor* dx) {
  static constinit Lazy<Expression> both;
  const View& probabilities = call.add_input(y, "y");
  check_broadcasts(call.add_input(dy, "dy"), probabilities);
  check_floats(call.inputs());
  check_same_shape(call.add_output(dx, "dx"), probabilities);
  const auto make = [] { return std::make_unique<Expression>("y, dy", "a, b", "a = y; b = dy"); };
  run(call, both.get(make), axis, flags);
}

}  // namespace tadwise
