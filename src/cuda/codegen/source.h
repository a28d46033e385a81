// The generated part of a kernel, which kernels/base/config.h shows. Only numbers, and names from
// our own tables, go into it: never any of the caller's text.
#pragma once

#include <string>

#include "cuda/plan/kernel_spec.h"

namespace tadwise::cuda {

// C++17 that includes the files of kernels/ by their paths in that folder.
std::string generate_source(const KernelSpec& kernel);

}  // namespace tadwise::cuda
