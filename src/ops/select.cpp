// tadwise_top_k and tadwise_sample.
#include "core/error.h"
#include "core/simplify.h"
#include "ops/call.h"
#include "ops/shapes.h"
#include "ops/slots.h"

namespace tadwise {
namespace {

const Expression& add_ranked_inputs(Call& call, const Expression* expression, TensorList inputs) {
  const Expression& values = one_value(expression);
  if (values.input_count() == 0) refuse("the expression has no inputs, so no rows to select from");
  call.add_inputs(inputs, values.input_count());
  return values;
}

View* add_optional_output(Call& call, const tadwise_tensor* tensor, const char* name) {
  return tensor == nullptr ? nullptr : &call.add_output(tensor, name);
}

View* add_optional_argument(Call& call, const tadwise_tensor* tensor, const char* name) {
  return tensor == nullptr ? nullptr : &call.add_argument(tensor, name);
}

// Types the expression, and finds the call's shape. `output` is the one that takes floats or values
// of the expression, if there is one.
void type_ranked(Call& call, const Expression& values, const View* output, bool must_be_real,
                 Shape& shape) {
  CallTypes types;
  types.result_count = 1;
  types.no_bool_results = true;
  types.real_results = must_be_real ? 1 : 0;
  if (output != nullptr) types.note_output(output->dtype);
  const Formula& formula = call.type(values, types).formula;
  // One more slot is for the sampler's counter, or for the positions of a top-k in two launches.
  call.check_slot_count(1);
  find_shape_of_inputs(shape, formula, call.inputs());
}

// Appends the slot of the random numbers' counter, and returns it. The counter is the position
// along the row, or else the row-major position in the call's shape.
int add_counter(Problem& problem, const Shape& shape, int axis, bool restarts_in_each_row) {
  Layout& layout = problem.layout;
  const int slot = layout.slot_count++;
  problem.operands[slot] = {Source::index, DType::i64, nullptr, 0, {}};
  const SlotFiller filler{{}, {}, shape};
  const Binding counter{
      .kind = restarts_in_each_row ? Binding::Kind::index : Binding::Kind::position, .axis = axis};
  for (int place = 0; place < layout.kept_rank; ++place)
    layout.stride[place][slot] = filler.stride_of(counter, place < axis ? place : place + 1);
  layout.stride[layout.kept_rank][slot] = filler.stride_of(counter, axis);
  return slot;
}

}  // namespace

void top_k(Call& call, const Expression* expression, TensorList inputs, int32_t given_axis,
           uint32_t flags, const tadwise_tensor* values_tensor,
           const tadwise_tensor* indices_tensor) {
  check_flags(flags, TADWISE_TOP_K_SMALLEST);
  const Expression& ranked = add_ranked_inputs(call, expression, inputs);
  const View* values = add_optional_output(call, values_tensor, "values");
  const View* indices = add_optional_output(call, indices_tensor, "indices");
  if (call.outputs().empty()) refuse("values and indices are both NULL, so there is no k");

  Shape shape;
  type_ranked(call, ranked, values, false, shape);
  const int axis = normalize_axis(given_axis, shape.rank);
  const View& first = call.outputs().front();
  if (first.shape.rank != shape.rank)
    refuse(first.name, " shape ", first.shape, " must have the rank of the inputs' shape ", shape);
  const int64_t k = first.shape.extent[axis];
  for (const View& output : call.outputs()) check_shape_but_for_axis(output, shape, axis, k);
  if (k > shape.extent[axis])
    refuse("k is ", k, ", but axis ", axis, " has only ", shape.extent[axis], " elements");
  if (k > kLargestTopK) fail(TADWISE_UNSUPPORTED, "k is ", k, ", but the limit is ", kLargestTopK);
  if (indices != nullptr) check_signed_position_output(*indices, shape.extent[axis]);
  if (first.count == 0) return;
  call.resolve_overlap(0);

  TopKProblem problem;
  call.state_rows_along(problem, shape, axis);
  simplify(problem, largest_input(problem));
  problem.k = static_cast<int>(k);
  problem.is_smallest = (flags & TADWISE_TOP_K_SMALLEST) != 0;
  problem.values = call.slot_of(values);
  problem.indices = call.slot_of(indices);
  call.run({&problem});
}

void sample(Call& call, const Expression* expression, TensorList inputs, int32_t given_axis,
            const SampleArguments& arguments, const tadwise_tensor* tokens_tensor,
            const tadwise_tensor* logprobs_tensor) {
  const Expression& logits = add_ranked_inputs(call, expression, inputs);
  const View* top_k = add_optional_argument(call, arguments.top_k, "top_k");
  const View* top_p = add_optional_argument(call, arguments.top_p, "top_p");
  const View* min_p = add_optional_argument(call, arguments.min_p, "min_p");
  const View& seed = call.add_argument(arguments.seed, "seed");
  const View& tokens = call.add_output(tokens_tensor, "tokens");
  const View* logprobs = add_optional_output(call, logprobs_tensor, "logprobs");
  if (top_k != nullptr) check_integer(*top_k);
  check_integer(seed);
  if (logprobs != nullptr && !is_float(logprobs->dtype))
    refuse("logprobs has dtype ", name_of(logprobs->dtype), ", but must be a float");

  Shape shape;
  type_ranked(call, logits, logprobs, true, shape);
  const int axis = normalize_axis(given_axis, shape.rank);
  const bool has_seed_for_each_row = seed.shape.rank > 0;
  for (View& argument : call.arguments()) {
    if (argument.shape.rank > 0) restore_reduced_axes(argument, shape, only(axis));
  }
  for (View& output : call.outputs()) restore_reduced_axes(output, shape, only(axis));
  check_signed_position_output(tokens, shape.extent[axis]);
  if (tokens.count == 0) return;
  if (shape.extent[axis] == 0) refuse("axis ", axis, " is empty, so there is no token to draw");
  call.resolve_overlap(0);

  SampleProblem problem;
  call.state_rows_along(problem, shape, axis);
  problem.counter = add_counter(problem, shape, axis, has_seed_for_each_row);
  simplify(problem, largest_input(problem));
  problem.tokens = call.slot_of(&tokens);
  problem.logprobs = call.slot_of(logprobs);
  problem.top_k = call.slot_of(top_k);
  problem.top_p = call.slot_of(top_p);
  problem.min_p = call.slot_of(min_p);
  problem.seed = call.slot_of(&seed);
  problem.is_batch_invariant = call.is_batch_invariant_along(only(axis), shape);
  call.run({&problem});
}

}  // namespace tadwise
