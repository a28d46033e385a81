/* The recipes for element_apply and softmax_expr. */
#include "../../examples/c/recipes.h"
#include "support/reference.h"

enum { kRows = 37, kColumns = 203, kMost = 9 };

static const tadwise_expr* compiled(Recipe recipe) {
  return compile(recipe.inputs, recipe.outputs, recipe.body);
}

static Array* matrix(double low, double high) {
  return randomized(output(TADWISE_F32, SHAPE(kRows, kColumns), DENSE), low, high);
}
static Array* per_row(tadwise_dtype dtype) { return output(dtype, SHAPE(kRows, 1), DENSE); }
static Array* scalar(Number value) { return host_scalar(TADWISE_F64, value); }

/* Lists of arrays end with NULL. */
#define LIST(...) ((Array*[]){__VA_ARGS__, NULL})
static int list_tensors(Array** arrays, tadwise_tensor* tensors) {
  int count = 0;
  for (; arrays[count] != NULL; ++count) tensors[count] = tensor(arrays[count]);
  return count;
}

/* `formula` takes one element of each input in x, and leaves the outputs' at its start. */
static void check(Recipe recipe, Array** in, Array** out, void (*formula)(Number* x)) {
  describe("%s", recipe.body);
  tadwise_tensor inputs[kMost];
  tadwise_tensor outputs[kMost];
  Number* values = new_numbers(out[0]->count * kMost);
  for (int64_t index = 0; index < out[0]->count; ++index) {
    for (int at = 0; in[at] != NULL; ++at)
      values[index * kMost + at] = get_broadcast(in[at], out[0]->shape, index);
    formula(values + index * kMost);
  }
  OK(tadwise_element_apply(stream, compiled(recipe), inputs, list_tensors(in, inputs), outputs,
                           list_tensors(out, outputs), &error));
  for (int at = 0; out[at] != NULL; ++at) {
    fetch(out[at]);
    for (int64_t index = 0; index < out[0]->count; ++index) {
      const Number wanted = values[index * kMost + at];
      expect_near(out[at], index, wanted,
                  2e-6 * (1 + fabsl(wanted)) + ulp_of(out[at]->dtype, wanted) / 2);
    }
  }
}

static void momentum(Number* x) { x[0] += x[1] = x[4] * x[1] - x[3] * x[2]; }
static void adagrad(Number* x) { x[0] -= x[3] * x[2] / sqrtl((x[1] += x[2] * x[2]) + 1e-6L); }
static void adadelta(Number* x) {
  x[1] = x[5] * x[1] + (1 - x[5]) * x[3] * x[3];
  const Number step = x[3] * sqrtl(x[2] + 1e-6L) / sqrtl(x[1] + 1e-6L);
  x[2] = x[5] * x[2] + (1 - x[5]) * step * step;
  x[0] -= x[4] * step;
}
static void rms_prop(Number* x) {
  x[1] += (1 - x[7]) * (x[5] * x[5] - x[1]);
  x[2] += (1 - x[7]) * (x[5] - x[2]);
  x[3] = 1 / sqrtl(x[1] - x[2] * x[2] + 1e-6L);
  x[0] += x[4] = x[8] * x[4] - x[6] * x[3] * x[5];
}
static Number adam_direction(Number* x) {
  x[1] += (x[3] - x[1]) / 10;
  x[2] += (x[3] * x[3] - x[2]) / 1000;
  return x[1] / (sqrtl(x[2]) + 1e-8L);
}
static void adam(Number* x) {
  x[0] -= x[4] * sqrtl(1 - powl(0.999L, x[5])) / (1 - powl(0.9L, x[5])) * adam_direction(x);
}
static void adamax(Number* x) {
  x[1] += (x[3] - x[1]) / 10;
  x[2] = fmaxl(0.999L * x[2], fabsl(x[3]));
  x[0] -= x[4] / (1 - powl(0.9L, x[5])) * x[1] / x[2];
}
static void clipped_adamw(Number* x) {
  x[3] /= fmaxl(x[5] + 1e-6L, 1);
  x[3] = x[0] -= x[4] * (adam_direction(x) + x[0] / 100);
}

TEST(optimizers_update_in_place_in_one_call) {
  Array* w = matrix(-1, 1);
  Array* m = matrix(-0.3, 0.3);
  Array* g = matrix(-1, 1);
  Array* s = matrix(0.5, 1);
  Array* u = matrix(0.5, 1);
  Array* v = matrix(-1, 1);
  Array* lr = scalar(0.01);
  check(kCentredRmsProp, LIST(w, s, m, u, v, g, lr, scalar(0.95), scalar(0.9)), LIST(w, s, m, u, v),
        rms_prop);
  check(kMomentum, LIST(w, m, g, lr, scalar(0.9)), LIST(w, m), momentum);
  check(kAdagrad, LIST(w, s, g, lr), LIST(w, s), adagrad);
  check(kAdadelta, LIST(w, s, u, g, lr, scalar(0.95)), LIST(w, s, u), adadelta);
  check(kAdam, LIST(w, m, s, g, lr, host_scalar(TADWISE_I32, 50)), LIST(w, m, s), adam);
  check(kAdamax, LIST(w, m, u, g, lr, host_scalar(TADWISE_I32, 50)), LIST(w, m, u), adamax);
}

TEST(adamw_is_clipped_by_a_norm_that_stays_on_the_device) {
  Array* w = matrix(-1, 1);
  Array* m = matrix(-0.3, 0.3);
  Array* v = matrix(0.5, 1);
  Array* g = randomized(input(TADWISE_BF16, w->shape, DENSE), -1, 1);
  Array* norm = output(TADWISE_F32, SCALAR_SHAPE, DENSE);
  OK(tadwise_reduce_expr(stream, NULL, T(g), 1, NULL, TADWISE_ALL_AXES,
                         (tadwise_reduce_op[]){TADWISE_NORM2}, T(norm), 1, &error));
  expect_reduction(sum_of(g, NULL), TADWISE_F32, g->shape, 3, TADWISE_NORM2, fetch(norm));
  check(kClippedAdamW, LIST(w, m, v, g, scalar(0.1), norm),
        LIST(w, m, v, output(TADWISE_BF16, w->shape, DENSE)), clipped_adamw);
}

static void tanh_of_sum(Number* x) { x[0] = tanhl(x[0] + x[1] + x[2]); }
static void swish(Number* x) { x[0] /= 1 + expl(-x[1] * x[0]); }
static void erf_gelu(Number* x) { x[0] *= erfcl(-x[0] / sqrtl(2)) / 2; }
static void masked_relu(Number* x) {
  const Number passes = x[0] > 0 && x[1] != 0;
  x[0] *= passes;
  x[1] = x[2] * passes;
}
static void clip_gradient(Number* x) { x[0] = fabsl(x[0]) > x[1] ? copysignl(x[1], x[0]) : x[0]; }

TEST(activations) {
  Array* x = matrix(-5, 5);
  Array* y = matrix(0, 0);
  check(kTanhOfSum, LIST(x, matrix(-1, 1), randomized(per_row(TADWISE_F32), -1, 1)), LIST(y),
        tanh_of_sum);
  check(kSwish, LIST(x, scalar(1.702)), LIST(y), swish);
  check(kErfGelu, LIST(x), LIST(y), erf_gelu);
  check(kMaskedRelu, LIST(x, scrambled(per_row(TADWISE_BOOL)), matrix(-1, 1)),
        LIST(y, matrix(0, 0)), masked_relu);
  check(kClipGradient, LIST(x, scalar(2)), LIST(y), clip_gradient);
}

TEST(causal_attention_with_a_soft_cap) {
  Array* scores = randomized(input(TADWISE_BF16, SHAPE(3, 70, 70), DENSE), -300, 300);
  Array* weights = output(TADWISE_BF16, scores->shape, DENSE);
  const tadwise_tensor inputs[] = {tensor(scores), tensor(scalar(0.125)), tensor(scalar(20))};
  OK(tadwise_softmax_expr(stream, compiled(kCausalAttention), inputs, 3, -1, 0, T(weights), NULL,
                          &error));
  Number* logits = new_numbers(scores->count);
  for (int64_t index = 0; index < scores->count; ++index) {
    logits[index] =
        index % 70 <= index / 70 % 70 ? 20 * tanhl(get(scores, index) / 160) : -INFINITY;
  }
  expect_softmax(logits, 2, 0, false, fetch(weights), NULL);
}

RUN_ON_EVERY_TARGET(ENTRY(optimizers_update_in_place_in_one_call),
                    ENTRY(adamw_is_clipped_by_a_norm_that_stays_on_the_device), ENTRY(activations),
                    ENTRY(causal_attention_with_a_soft_cap))
