// The reductions, whose traits are in ir/reducers.h. NVRTC compiles this file too, so it
// must not include any other.
#pragma once

namespace tadwise {

enum class ReduceOp : unsigned char {
  sum,
  max,
  min,
  prod,
  asum,
  amax,
  amin,
  mean,
  norm2,
  logsumexp,
  variance,
  argmax,
  argmin,
  // The sum of exp(x - max(x)), which is a softmax's denominator. It is 0 for a row of only -inf,
  // and NaN for one that holds +inf.
  sum_exp,
  count,  // how many reductions there are
};

}  // namespace tadwise
