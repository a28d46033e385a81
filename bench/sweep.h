#pragma once

#include "case.h"

namespace bench {

// RMSNorm and layer norm, forward and backward, at widths from 8 to 131,072. Each id is
// sweep/norm/dtype/width. An activation has 256 MB on a GPU, and 16 MB on the CPU.
std::vector<Case> norm_sweep(int32_t device_type);

}  // namespace bench
