// The reductions. ir/reducers.h has their traits. NVRTC compiles this file too, so it includes
// nothing.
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
  count,  // how many reductions there are
};

}  // namespace tadwise
