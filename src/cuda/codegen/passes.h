#pragma once

#include <string>

#include "cuda/plan/kernel_spec.h"

namespace tadwise::cuda {

// The generated part of a kernel of rows, which kernels/rows/passes.cuh shows.
std::string generate_passes(const KernelSpec& kernel, const tw::RowsConfig& config);

}  // namespace tadwise::cuda
