#include "../../examples/c/recipes.h"

#include <float.h>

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

static void reduce_rows(const tadwise_expr* expr, Array** in, const tadwise_reduce_op* ops,
                        Array** out) {
  tadwise_tensor inputs[kMost];
  tadwise_tensor outputs[kMost];
  OK(tadwise_reduce_expr(stream, expr, inputs, list_tensors(in, inputs), (int32_t[]){1}, 1, ops,
                         outputs, list_tensors(out, outputs), &error));
  while (*out != NULL) fetch(*out++);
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
static void gumbel_noise(Number* x) { x[0] = -logl(-logl(x[0])); }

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
  check(kGumbelNoise, LIST(matrix(1e-9, 0.999)), LIST(y), gumbel_noise);
}

TEST(a_classifier_step) {
  Array* z = matrix(-4, 4);
  Array* b = randomized(input(TADWISE_F32, SHAPE(kColumns), DENSE), -1, 1);
  Array* label = randomized(per_row(TADWISE_I64), 0, kColumns);
  Array* p = matrix(0, 0);
  Array* lse = per_row(TADWISE_F32);
  const Number* logits = sum_of(z, b);
  OK(tadwise_softmax_expr(stream, compiled(kBiasedLogits), (tadwise_tensor[]){tensor(z), tensor(b)},
                          2, 1, 0, T(p), T(lse), &error));
  expect_softmax(logits, 1, 0, false, fetch(p), fetch(lse));

  Array* loss = per_row(TADWISE_F32);
  Array* guess = per_row(TADWISE_I32);
  reduce_rows(compiled(kCrossEntropy), LIST(z, b, lse, label), (tadwise_reduce_op[]){TADWISE_SUM},
              LIST(loss));
  reduce_rows(compiled(kBiasedLogits), LIST(z, b), (tadwise_reduce_op[]){TADWISE_ARGMAX},
              LIST(guess));
  expect_reduction(logits, TADWISE_F32, z->shape, 2, TADWISE_ARGMAX, guess);

  Array* dz = matrix(0, 0);
  Array* db = output(TADWISE_F32, SHAPE(kColumns), DENSE);
  const tadwise_tensor inputs[] = {tensor(p), tensor(label), tensor(scalar(1.0 / kRows))};
  OK(tadwise_element_apply(stream, compiled(kLogitGradient), inputs, 3, T(dz), 1, &error));
  OK(tadwise_reduce_same(stream, TADWISE_SUM, T(dz), (int32_t[]){0}, 1, T(db), &error));
  fetch(dz);
  Number* gradients = new_numbers(z->count);
  for (int64_t index = 0; index < z->count; ++index) {
    const bool is_label = index % kColumns == get(label, index / kColumns);
    if (is_label) expect_near(loss, index / kColumns, -logl(get(p, index)), 3e-5);
    gradients[index] = (get(p, index) - is_label) / kRows;
    expect_near(dz, index, gradients[index], 1e-8);
  }
  expect_reduction(gradients, TADWISE_F32, z->shape, 1, TADWISE_SUM, fetch(db));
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

TEST(greedy_gumbel_and_min_p_sampling) {
  const tadwise_reduce_op argmax[] = {TADWISE_ARGMAX};
  Array* z = matrix(-3, 3);
  Array* t = randomized(per_row(TADWISE_F32), 0.5, 2);
  Array* u = matrix(1e-6, 0.9999);
  Array* top = per_row(TADWISE_F32);
  Array* token = per_row(TADWISE_I64);
  reduce_rows(NULL, LIST(z), (tadwise_reduce_op[]){TADWISE_MAX, TADWISE_ARGMAX}, LIST(top, token));
  expect_reduction(sum_of(z, NULL), TADWISE_F32, z->shape, 2, TADWISE_ARGMAX, token);

  Number* noisy = new_numbers(z->count);
  for (int64_t index = 0; index < z->count; ++index)
    noisy[index] = get(z, index) / get(t, index / kColumns) - logl(-logl(get(u, index)));
  reduce_rows(compiled(kGumbelMax), LIST(z, t, u), argmax, LIST(token));
  expect_reduction(noisy, TADWISE_F32, z->shape, 2, TADWISE_ARGMAX, token);

  for (int64_t index = 0; index < z->count; ++index) {
    if (expl((get(z, index) - get(top, index / kColumns)) / get(t, index / kColumns)) < 0.5)
      noisy[index] = -INFINITY;
  }
  reduce_rows(compiled(kMinP), LIST(z, t, u, top, scalar(0.5)), argmax, LIST(token));
  expect_reduction(noisy, TADWISE_F32, z->shape, 2, TADWISE_ARGMAX, token);
}

TEST(gumbel_noise_is_finite_at_both_ends) {
  Array* noise = output(TADWISE_F32, SHAPE(2), DENSE);
  OK(tadwise_element_apply(stream, compiled(kGumbelNoise), T(ARRAY(TADWISE_F32, 0, 1)), 1, T(noise),
                           1, &error));
  /* These are the noise of the least normal f32, and of the greatest f32 below 1. */
  expect_near(fetch(noise), 0, -logl(-logl(FLT_MIN)), 1e-5);
  expect_near(noise, 1, -logl(-logl(nextafterf(1, 0))), 1e-5);
}

static Array* as_row(Array* values) {
  Array* row = input(values->dtype, SHAPE(1, values->count), DENSE);
  for (int64_t index = 0; index < values->count; ++index) set(row, index, get(values, index));
  return row;
}

/* Both sampling recipes must draw the token `wanted` from these logits, at any min-p. */
static void expect_token(Array* logits, double temperature, Array* uniforms, int wanted) {
  const tadwise_reduce_op argmax[] = {TADWISE_ARGMAX};
  const double min_ps[] = {0, 0.05, 1};
  Array* z = as_row(logits);
  Array* u = as_row(uniforms);
  Array* t = filled(input(TADWISE_F32, SHAPE(1, 1), DENSE), temperature);
  Array* top = output(z->dtype, SHAPE(1, 1), DENSE);
  Array* token = output(TADWISE_I64, SHAPE(1, 1), DENSE);
  describe("%s logits at the temperature %g", name_of(z->dtype), temperature);
  reduce_rows(compiled(kGumbelMax), LIST(z, t, u), argmax, LIST(token));
  expect_same(token, 0, wanted);
  reduce_rows(NULL, LIST(z), (tadwise_reduce_op[]){TADWISE_MAX}, LIST(top));
  for (int at = 0; at < COUNT_OF(min_ps); ++at) {
    reduce_rows(compiled(kMinP), LIST(z, t, u, top, scalar(min_ps[at])), argmax, LIST(token));
    expect_same(token, 0, wanted);
  }
}

TEST(sampling_never_picks_a_masked_token) {
  const double temperatures[] = {0, 0.7, 100};
  const Number masks[] = {-INFINITY, -60000};
  for (int kind = 0; kind < COUNT_OF(kCommonFloats); ++kind) {
    const tadwise_dtype dtype = kCommonFloats[kind];
    for (int at = 0; at < COUNT_OF(temperatures); ++at) {
      for (int mask = 0; mask < COUNT_OF(masks); ++mask) {
        Array* z = ARRAY(dtype, masks[mask], masks[mask], -2, masks[mask]);
        expect_token(z, temperatures[at], ARRAY(dtype, 0.5, 1, 0.5, 0.5), 2);
        expect_token(z, temperatures[at], ARRAY(dtype, 0.5, 0.5, 0, 0.5), 2);
        expect_token(z, temperatures[at], ARRAY(dtype, 0, 1, 0, 1), 2);
      }
    }
  }
}

TEST(sampling_is_greedy_at_a_temperature_of_zero) {
  /* At the second temperature, dividing these logits by it would overflow. */
  const double temperatures[] = {0, 2e-38};
  for (int kind = 0; kind < COUNT_OF(kCommonFloats); ++kind) {
    const tadwise_dtype dtype = kCommonFloats[kind];
    Array* u = ARRAY(dtype, 0.9, 1, 0, 0.5);
    for (int at = 0; at < COUNT_OF(temperatures); ++at) {
      expect_token(ARRAY(dtype, 10, 0, 30, 20), temperatures[at], u, 2);
      expect_token(ARRAY(dtype, -40, -30, -20, -10), temperatures[at], u, 3);
    }
  }
}

static void layer_norm(Number* x) { x[0] = (x[0] - x[1]) / sqrtl(x[2] + 1e-5L); }
static void quantize(Number* x) { x[0] *= 448 / x[1]; }

TEST(row_statistics_for_layer_norm_and_fp8) {
  Array* x = matrix(-2, 7);
  Array* statistics[] = {per_row(TADWISE_F32), per_row(TADWISE_F32), per_row(TADWISE_F32), NULL};
  const tadwise_reduce_op ops[] = {TADWISE_MEAN, TADWISE_VARIANCE, TADWISE_AMAX};
  reduce_rows(NULL, LIST(x), ops, statistics);
  for (int at = 0; at < 3; ++at)
    expect_reduction(sum_of(x, NULL), TADWISE_F32, x->shape, 2, ops[at], statistics[at]);
  check(kLayerNorm, LIST(x, statistics[0], statistics[1]), LIST(matrix(0, 0)), layer_norm);
  check(kQuantize, LIST(x, statistics[2]), LIST(output(TADWISE_F8_E4M3FN, x->shape, DENSE)),
        quantize);
}

RUN_ON_EVERY_TARGET(ENTRY(optimizers_update_in_place_in_one_call),
                    ENTRY(adamw_is_clipped_by_a_norm_that_stays_on_the_device), ENTRY(activations),
                    ENTRY(a_classifier_step), ENTRY(causal_attention_with_a_soft_cap),
                    ENTRY(greedy_gumbel_and_min_p_sampling),
                    ENTRY(gumbel_noise_is_finite_at_both_ends),
                    ENTRY(sampling_never_picks_a_masked_token),
                    ENTRY(sampling_is_greedy_at_a_temperature_of_zero),
                    ENTRY(row_statistics_for_layer_norm_and_fp8))
