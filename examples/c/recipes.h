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

/* For softmax_expr over the last axis. */
static const Recipe kCausalAttention = {
    "s, scale, cap", "", "cap * tanh(s * (scale / cap)) if index(-1) <= index(-2) else -inf"};

/* The rest are for tadwise_apply along the last axis of [rows, width]. */

/* Norms. A backward pass takes the statistics that the forward pass gave. */
static const Recipe kRmsNorm = {"x, w", "y, rs", "rs = rsqrt(mean(x * x) + 1e-6); y = x * rs * w"};
static const Recipe kRmsNormBackward = {"x, w, dy, rs", "dx, dw",
                                        "n = x * rs; g = dy * w\n"
                                        "dx = rs * (g - n * mean(g * n))\n"
                                        "dw = sum(dy * n, axis=0)"};
static const Recipe kLayerNorm = {"x, w, b", "y, m, rs",
                                  "m = mean(x); rs = rsqrt(var(x) + 1e-5)\n"
                                  "y = (x - m) * rs * w + b"};
static const Recipe kLayerNormBackward = {"x, w, dy, m, rs", "dx, dw, db",
                                          "n = (x - m) * rs; g = dy * w\n"
                                          "dx = rs * (g - mean(g) - n * mean(g * n))\n"
                                          "dw = sum(dy * n, axis=0); db = sum(dy, axis=0)"};

/* `q` is an e4m3fn output, and q * scale is about x. */
static const Recipe kQuantize = {
    "x", "q, scale", "scale = max(max(abs(x)), 1e-12) * (1 / 448); q = x * (1 / scale)"};

/* `label` is [rows, 1]. A row whose label is -100 is ignored. */
static const Recipe kCrossEntropy = {
    "z, label", "loss, dz",
    "l = logsumexp(z); counts = label != -100\n"
    "loss = l - gather(z, label if counts else 0) if counts else 0\n"
    "dz = exp(z - l) - (index(1) == label) if counts else 0"};

/* `id` and `position` are [rows, 1], and pick rows of the tables. */
static const Recipe kEmbedding = {"table, id", "", "gather(table, id, axis=0)"};
static const Recipe kRotaryEmbedding = {
    "x, cosines, sines, position", "",
    "other = gather(x, index(1) ^ 1) * (1 if index(1) & 1 else -1)\n"
    "x * gather(cosines, position, axis=0) + other * gather(sines, position, axis=0)"};

/* The same seed gives the same mask, so this is also its own backward pass. */
static const Recipe kDropout = {"x, p, seed", "", "x * (1 / (1 - p)) if uniform(seed) >= p else 0"};

/* Sampling. `uniform` is never 0 or 1, so the noise is finite and a masked logit stays -inf.
 * Multiplying the noise by the temperature `t` picks the same token as dividing the logits by it,
 * and at a temperature of 0 it picks the greedy one. */
static const Recipe kGumbelMax = {"z, t, seed", "", "argmax(z - t * log(-log(uniform(seed))))"};
/* The comparison finds the tokens to drop, so that its NaN at `t` and `min_p` of 0 drops none. */
static const Recipe kMinP = {"z, t, seed, min_p", "",
                             "noisy = z - t * log(-log(uniform(seed)))\n"
                             "argmax(-inf if z - max(z) < t * log(min_p) else noisy)"};
