// The families of reducers. Each function gives null for a type that it has no loops for.
#pragma once

#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {

// reduce_sums.cpp: sum, mean, asum, norm2 and prod.
const Reducer* arithmetic_reducer(ReduceOp op, DType type);

// reduce_extremes.cpp
enum class Direction : uint8_t { highest, lowest };
const Reducer* extreme_reducer(Direction direction, DType type);
const Reducer* magnitude_reducer(Direction direction, DType type);
const Reducer* position_reducer(Direction direction, DType type);

// reduce_variance.cpp
const Reducer* variance_reducer(DType type);

// reduce_exponentials.cpp: logsumexp and sum_exp.
const Reducer* exponential_reducer(ReduceOp op, DType type);

}  // namespace tadwise::cpu::TADWISE_ISA
