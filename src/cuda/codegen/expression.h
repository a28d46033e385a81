#pragma once

#include <string>
#include <string_view>

#include "ir/program.h"

namespace tadwise::cuda {

// The kernels' name for the type in which `dtype` is stored.
std::string_view stored_name(DType dtype);

// The device function `evaluate`, which takes one element of each input and returns one of each
// result. Each node of the program becomes one line, such as `const f32 v2 = v0 + v1;`.
std::string generate_evaluate(const Program& program, int input_count, bool is_outlined);

}  // namespace tadwise::cuda
