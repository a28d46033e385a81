/* The recipes for tadwise_apply, against plain loops that say what each one is for. */
#include "../../examples/c/recipes.h"
#include "support/apply.h"
#include "support/formula/philox.h"
#include "support/reference.h"

enum { kRows = 6, kColumns = 34, kCount = kRows * kColumns };

/* The operands are in the recipe's order. */
static Call* operands_of(const char* inputs, const char* outputs) {
  return sized_call((Sizes){.rows = kRows, .length = kColumns}, inputs, "", outputs);
}

static Array* run_recipe(Recipe recipe, Call* call) {
  describe("%s", recipe.body);
  OK(tadwise_apply(stream, compile(recipe.inputs, recipe.outputs, recipe.body),
                   tensors_of(&call->in), call->in.count, call->axes, 1, tensors_of(&call->out),
                   call->out.count, &error));
  for (int at = 0; at < call->out.count; ++at) fetch(call->out.arrays[at]);
  return call->out.arrays[0];
}

/* Element `index` of a norm of x, w and b. An RMSNorm is not centred, and its b is 0. */
static Number norm_at(Number* const* operands, bool is_centred, int index) {
  const Number* row = operands[0] + index - index % kColumns;
  Number mean = 0;
  Number squares = 0;
  for (int at = 0; is_centred && at < kColumns; ++at) mean += row[at] / kColumns;
  for (int at = 0; at < kColumns; ++at) squares += powl(row[at] - mean, 2) / kColumns;
  return (operands[0][index] - mean) / sqrtl(squares + (is_centred ? 1e-5L : 1e-6L)) *
             operands[1][index % kColumns] +
         operands[2][index % kColumns];
}

/* The derivative of sum(y * dy) by one element of an operand, from a central difference. */
static Number derivative(Number* const* operands, bool is_centred, const Array* dy,
                         Number* element) {
  const Number original = *element;
  Number difference = 0;
  for (int side = -1; side <= 1; side += 2) {
    *element = original + side * 1e-6L;
    for (int index = 0; index < kCount; ++index)
      difference += side * norm_at(operands, is_centred, index) * get(dy, index);
  }
  *element = original;
  return difference / 2e-6L;
}

static void check_norm(Recipe forward_recipe, Call* forward, Recipe backward_recipe,
                       const char* gradients) {
  const bool is_centred = forward->in.count == 3;
  Array** in = forward->in.arrays;
  Number* operands[] = {sum_of(in[0], NULL), sum_of(in[1], NULL),
                        is_centred ? sum_of(in[2], NULL) : new_numbers(kColumns)};
  const Array* y = run_recipe(forward_recipe, forward);
  for (int index = 0; index < kCount; ++index)
    expect_near(y, index, norm_at(operands, is_centred, index), 3e-5);

  Call* backward = operands_of("", gradients);
  add_operand(&backward->in, "x", in[0]);
  add_operand(&backward->in, "w", in[1]);
  const Array* dy =
      add_operand(&backward->in, "dy", randomized(input(TADWISE_F32, y->shape, DENSE), -1, 1));
  for (int at = 1; at < forward->out.count; ++at)
    add_operand(&backward->in, "statistic", forward->out.arrays[at]);
  run_recipe(backward_recipe, backward);
  for (int at = 0; at < backward->out.count; ++at) {
    const Array* gradient = backward->out.arrays[at];
    for (int index = 0; index < gradient->count; ++index)
      expect_near(gradient, index, derivative(operands, is_centred, dy, &operands[at][index]),
                  5e-5);
  }
}

TEST(norms_and_their_gradients) {
  check_norm(kRmsNorm, operands_of("x=f32[N,D] w=f32[D]", "y=f32[N,D] rs=f32[N,1]"),
             kRmsNormBackward, "dx=f32[N,D] dw=f32[D]");
  check_norm(kLayerNorm,
             operands_of("x=f32[N,D] w=f32[D] b=f32[D]", "y=f32[N,D] m=f32[N,1] rs=f32[N,1]"),
             kLayerNormBackward, "dx=f32[N,D] dw=f32[D] db=f32[D]");
}

TEST(fp8_uses_its_whole_range_in_each_row) {
  Call* call = operands_of("x=bf16[N,D]", "q=f8_e4m3fn[N,D] scale=f32[N]");
  Array* x = call->in.arrays[0];
  for (int column = 0; column < kColumns; ++column) set(x, column, 0);
  const Array* q = run_recipe(kQuantize, call);
  for (int row = 0; row < kRows; ++row) {
    Number largest = 0;
    for (int index = row * kColumns; index < (row + 1) * kColumns; ++index) {
      const Number wanted = get(x, index) / get(call->out.arrays[1], row);
      expect_near(q, index, wanted, 0.501 * ulp_of(q->dtype, wanted));
      largest = fmaxl(largest, fabsl(get(q, index)));
    }
    assert_true(largest == (row == 0 ? 0 : 448));
  }
}

TEST(cross_entropy_ignores_a_label_of_minus_100) {
  Call* call = operands_of("z=f32[N,D] label=i64[N,1]<D", "loss=f32[N] dz=f32[N,D]");
  const Array* z = call->in.arrays[0];
  set(call->in.arrays[1], 2, -100);
  const Array* loss = run_recipe(kCrossEntropy, call);
  for (int row = 0; row < kRows; ++row) {
    const int label = (int)get(call->in.arrays[1], row);
    Number sum = 0;
    for (int column = 0; column < kColumns; ++column) sum += expl(get(z, row * kColumns + column));
    expect_near(loss, row, row == 2 ? 0 : -logl(expl(get(z, row * kColumns + label)) / sum), 2e-5);
    for (int column = 0, index = row * kColumns; column < kColumns; ++column, ++index)
      expect_near(call->out.arrays[1], index,
                  row == 2 ? 0 : expl(get(z, index)) / sum - (column == label), 2e-5);
  }
}

TEST(an_embedding_copies_rows) {
  Call* call = operands_of("table=bf16[50,D] id=i32[N,1]<50", "y=bf16[N,D]");
  const Array* y = run_recipe(kEmbedding, call);
  for (int index = 0; index < kCount; ++index) {
    const int id = (int)get(call->in.arrays[1], index / kColumns);
    expect_copied(call->in.arrays[0], id * kColumns + index % kColumns, y, index);
  }
}

TEST(a_rotary_embedding_turns_each_pair) {
  Call* call =
      operands_of("x=f32[N,D] cosines=f32[9,D] sines=f32[9,D] position=i32[N,1]<9", "y=f32[N,D]");
  Array** in = call->in.arrays;
  for (int index = 0; index < 9 * kColumns; ++index) {
    const int pair = index / 2;
    set(in[1], index, cosl(pair));
    set(in[2], index, sinl(pair));
  }
  const Array* y = run_recipe(kRotaryEmbedding, call);
  for (int index = 0; index < kCount; index += 2) {
    const int pair = ((int)get(in[3], index / kColumns) * kColumns + index % kColumns) / 2;
    const Number angle = atan2l(get(in[0], index + 1), get(in[0], index)) + pair;
    const Number length = hypotl(get(in[0], index), get(in[0], index + 1));
    expect_near(y, index, length * cosl(angle), 1e-6);
    expect_near(y, index + 1, length * sinl(angle), 1e-6);
  }
}

TEST(dropout_keeps_the_mean) {
  Call* call = operands_of("x=f32[N,D]", "y=f32[N,D]");
  add_operand(&call->in, "p", host_scalar(TADWISE_F64, 0.25));
  add_operand(&call->in, "seed", host_scalar(TADWISE_I64, 5));
  const Array* y = run_recipe(kDropout, call);
  for (int index = 0; index < kCount; ++index)
    expect_near(y, index, uniform_at(5, index) < 0.25 ? 0 : get(call->in.arrays[0], index) / 0.75,
                1e-6);
}

enum { kDraws = 4000, kTokens = 4 };

/* Draws many tokens from the same logits, and compares each token's share with its chance. A
 * negative min_p stands for the recipe without one. */
static void expect_chances(Array* logits, double temperature, double min_p, const Number* chances) {
  const Recipe recipe = min_p < 0 ? kGumbelMax : kMinP;
  Call* call = new_call(recipe.body);
  Array* z = add_operand(&call->in, "z", input(logits->dtype, SHAPE(kDraws, kTokens), DENSE));
  for (int index = 0; index < z->count; ++index) set(z, index, get(logits, index % kTokens));
  add_operand(&call->in, "t", host_scalar(TADWISE_F64, temperature));
  add_operand(&call->in, "seed", host_scalar(TADWISE_I64, 11));
  if (min_p >= 0) add_operand(&call->in, "min_p", host_scalar(TADWISE_F64, min_p));
  add_operand(&call->out, "token", output(TADWISE_I64, SHAPE(kDraws), DENSE));
  const Array* tokens = run_recipe(recipe, call);
  for (int token = 0; token < kTokens; ++token) {
    int count = 0;
    for (int draw = 0; draw < kDraws; ++draw) count += get(tokens, draw) == token;
    const Number deviation = sqrtl(kDraws * chances[token] * (1 - chances[token]));
    if (fabsl(count - kDraws * chances[token]) > 4 * deviation)
      fail_with("token %d was drawn %d times, at the temperature %g", token, count, temperature);
  }
}

TEST(tokens_are_drawn_by_their_chances) {
  Array* logits = ARRAY(TADWISE_F32, 2 * logl(1), 2 * logl(2), 2 * logl(3), 2 * logl(4));
  expect_chances(logits, 2, -1, (Number[]){0.1, 0.2, 0.3, 0.4});
  expect_chances(logits, 2, 0.4, (Number[]){0, 2 / 9.0, 3 / 9.0, 4 / 9.0});
}

TEST(sampling_never_picks_a_masked_token_and_is_greedy_at_zero) {
  static const double kMinPs[] = {-1, 0, 0.05, 1};
  /* At the second temperature, dividing the logits by it would overflow. */
  static const double kTemperatures[] = {0, 2e-38, 0.7, 100};
  const Number third[] = {0, 0, 1, 0};
  FOR_CASES(number, COUNT_OF(kCommonFloats)) {
    const tadwise_dtype dtype = kCommonFloats[number];
    for (int at = 0; at < 16; ++at) {
      expect_chances(ARRAY(dtype, -INFINITY, -60000, -2, -INFINITY), kTemperatures[at / 4],
                     kMinPs[at % 4], third);
      if (at < 8)
        expect_chances(ARRAY(dtype, 10, 0, 30, 20), kTemperatures[at / 4], kMinPs[at % 4], third);
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(norms_and_their_gradients), ENTRY(fp8_uses_its_whole_range_in_each_row),
                    ENTRY(cross_entropy_ignores_a_label_of_minus_100),
                    ENTRY(an_embedding_copies_rows), ENTRY(a_rotary_embedding_turns_each_pair),
                    ENTRY(dropout_keeps_the_mean), ENTRY(tokens_are_drawn_by_their_chances),
                    ENTRY(sampling_never_picks_a_masked_token_and_is_greedy_at_zero))
