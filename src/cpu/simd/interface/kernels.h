// The table through which the rest of the back end calls the loops of simd/. There is one for each
// instruction set.
#pragma once

#include "core/reduce_op.h"
#include "cpu/simd/interface/elementwise.h"
#include "cpu/simd/interface/reducer.h"
#include "cpu/simd/interface/scatter.h"
#include "cpu/simd/interface/select.h"
#include "cpu/simd/interface/softmax.h"

namespace tadwise::cpu {

struct Kernels {
#define TADWISE_KERNEL(Result, name, parameters) Result(*name) parameters;
#include "cpu/simd/interface/kernel_list.h"
#undef TADWISE_KERNEL
};

// A function of glibc's vector math library, or null where that library or the function is missing.
// `abi` is the letter that the architecture's vector function ABI gives the instruction set.
void* find_vector_function(char abi, int lanes, int arity, const char* name, bool is_f32);

}  // namespace tadwise::cpu
