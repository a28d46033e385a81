#pragma once

#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {

// The loop for a float function that needs a math library, or null if `op` is not such a function.
Primitive math_primitive(Op op, DType type);

// The loop for Op::floor_divide or Op::modulo of integers. In narrow lanes, which may not be u16,
// the divisor must be a literal of 2 or more.
Primitive integer_division(Op op, DType type);

// The loop for Op::uniform.
void draw_uniform(void* out, const Chunks& seeds, const Chunks& counters, const Chunks& unused,
                  size_t count);

}  // namespace tadwise::cpu::TADWISE_ISA
