/* Real programs as tadwise expressions: the three strings of tadwise_expr_compile. The tests check
 * each one against a plain reference, and docs/recipes.md shows how they are called. */
#pragma once

typedef struct Recipe {
  const char* inputs;
  const char* outputs;
  const char* body;
} Recipe;

/* Optimizers, for element_apply in place. */
static const Recipe kMomentum = {"w, v, g, lr, mu", "w, v", "v = mu * v - lr * g; w += v"};
static const Recipe kAdagrad = {"w, s, g, lr", "w, s", "s += g * g; w -= lr * g / sqrt(s + 1e-6)"};
static const Recipe kAdadelta = {"w, s, u, g, lr, rho", "w, s, u",
                                 "s = rho * s + (1 - rho) * g * g\n"
                                 "step = g * sqrt((u + 1e-6) / (s + 1e-6))\n"
                                 "u = rho * u + (1 - rho) * step * step\n"
                                 "w -= lr * step"};
static const Recipe kCentredRmsProp = {"w, square, mean, rate, v, g, lr, rho, mu",
                                       "w, square, mean, rate, v",
                                       "square = rho * square + (1 - rho) * g * g\n"
                                       "mean = rho * mean + (1 - rho) * g\n"
                                       "rate = rsqrt(square - mean * mean + 1e-6)\n"
                                       "v = mu * v - lr * rate * g\n"
                                       "w += v"};
static const Recipe kAdam = {
    "w, m, v, g, lr, t", "w, m, v",
    "m = 0.9 * m + 0.1 * g\n"
    "v = 0.999 * v + 0.001 * g * g\n"
    "w -= lr * sqrt(1 - 0.999 ** t) / (1 - 0.9 ** t) * m / (sqrt(v) + 1e-8)"};
static const Recipe kAdamax = {
    "w, m, u, g, lr, t", "w, m, u",
    "m = 0.9 * m + 0.1 * g; u = max(0.999 * u, abs(g)); w -= lr / (1 - 0.9 ** t) * m / u"};
/* `norm` is a rank-0 tensor on the device, from reduce_expr with TADWISE_NORM2. */
static const Recipe kClippedAdamW = {"w, m, v, g, lr, norm", "w, m, v, w_bf16",
                                     "g *= min(1, 1 / (norm + 1e-6))\n"
                                     "m = 0.9 * m + 0.1 * g\n"
                                     "v = 0.999 * v + 0.001 * g * g\n"
                                     "w -= lr * (m / (sqrt(v) + 1e-8) + 0.01 * w)\n"
                                     "w_bf16 = w"};

/* Activations, for element_apply. */
static const Recipe kTanhOfSum = {"a, b, c", "", "tanh(a + b + c)"};
static const Recipe kSwish = {"x, beta", "", "x * sigmoid(beta * x)"};
static const Recipe kErfGelu = {"x", "", "0.5 * x * (1 + erf(x / sqrt(2)))"};
static const Recipe kMaskedRelu = {"x, mask, dy", "y, dx",
                                   "y = relu(x) * mask; dx = dy * mask if x > 0 else 0"};
static const Recipe kClipGradient = {"g, limit", "", "clip(g, -limit, limit)"};
/* `u` is uniform. It is clipped to the f32 values inside (0, 1), so that the noise is finite. */
static const Recipe kGumbelNoise = {"u", "", "-log(-log(clip(u, 2**-126, 1 - 2**-24)))"};

/* For softmax_expr over the last axis. */
static const Recipe kCausalAttention = {
    "s, scale, cap", "", "cap * tanh(s * (scale / cap)) if index(-1) <= index(-2) else -inf"};
static const Recipe kBiasedLogits = {"z, b", "", "z + b"};

/* A classifier's step. `label` is [rows, 1]; the loss is for reduce_expr with TADWISE_SUM. */
static const Recipe kCrossEntropy = {"z, b, lse, label", "",
                                     "lse - (z + b) if index(1) == label else 0"};
static const Recipe kLogitGradient = {"p, label, scale", "", "(p - (index(1) == label)) * scale"};

/* Sampling, for reduce_expr with TADWISE_ARGMAX. `t` and `top`, the row's maximum, are [rows, 1].
 * The noise is finite, so a masked logit stays -inf. Multiplying the noise by `t` picks the same
 * token as dividing the logits by it, and at a temperature of 0 it picks the greedy one. */
static const Recipe kGumbelMax = {"z, t, u", "", "z - t * log(-log(clip(u, 2**-126, 1 - 2**-24)))"};
/* The comparison finds the tokens to drop, so that its NaN at `t` and `min_p` of 0 drops none. */
static const Recipe kMinP = {"z, t, u, top, min_p", "",
                             "noisy = z - t * log(-log(clip(u, 2**-126, 1 - 2**-24)))\n"
                             "-inf if z - top < t * log(min_p) else noisy"};

/* For element_apply, after reduce_expr has given each row's statistics. */
static const Recipe kLayerNorm = {"x, mean, variance", "", "(x - mean) * rsqrt(variance + 1e-5)"};
static const Recipe kQuantize = {"x, amax", "", "x * (448 / max(amax, 1e-12))"};
