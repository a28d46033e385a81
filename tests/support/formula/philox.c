#include "support/formula/philox.h"

void philox(uint32_t words[4], uint64_t key) {
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t left = 0xD2511F53ULL * words[0];
    const uint64_t right = 0xCD9E8D57ULL * words[2];
    words[0] = (uint32_t)(right >> 32) ^ words[1] ^ ((uint32_t)key + round * 0x9E3779B9U);
    words[1] = (uint32_t)right;
    words[2] = (uint32_t)(left >> 32) ^ words[3] ^ ((uint32_t)(key >> 32) + round * 0xBB67AE85U);
    words[3] = (uint32_t)left;
  }
}

Number uniform_at(uint64_t seed, uint64_t counter) {
  uint32_t words[4] = {(uint32_t)(counter / 4), (uint32_t)(counter / 4 >> 32), 0, 0};
  philox(words, seed);
  return ((words[counter % 4] >> 9) + 0.5L) / 0x1p23L;
}

/* Newton's method solves erfc(x) = tail. It works on the logarithm, which is nearly a parabola, and
 * near the median on erf, which keeps the precision there. */
Number normal_quantile(Number probability) {
  const Number tail = 2 * fminl(probability, 1 - probability);
  Number x = sqrtl(-logl(tail));
  for (Number step = x; fabsl(step) > x * 0x1p-40L; x += step) {
    const Number slope = 2 * expl(-x * x) / sqrtl(acosl(-1));
    step = (tail > 0.5L ? 1 - tail - erfl(x) : logl(erfcl(x) / tail) * erfcl(x)) / slope;
  }
  return copysignl(x * sqrtl(2), probability - 0.5L);
}
