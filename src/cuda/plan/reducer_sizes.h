// What the planners must know of the reducers in kernels/collective/reducers.cuh.
#pragma once

#include <span>

#include "core/layout.h"
#include "cuda/kernels/base/config.h"
#include "ir/program.h"

namespace tadwise::cuda {

// A bound on the size of a reducer of elements of that type. The kernels assert it.
constexpr int reducer_bytes(ReduceOp op, DType type) {
  switch (op) {
    case ReduceOp::variance: return type == DType::f64 ? 48 : 32;
    case ReduceOp::norm2: return type == DType::f64 ? 24 : 8;
    case ReduceOp::logsumexp: return 8 + 2 * size_of(type);
    case ReduceOp::sum_exp: return 16 + 2 * size_of(type);
    case ReduceOp::sum:
    case ReduceOp::asum:
    case ReduceOp::mean:
    case ReduceOp::argmax:
    case ReduceOp::argmin: return 16;
    default: return 8;
  }
}

// Whether the value comes straight from 16 bits or fewer.
constexpr bool is_narrow(const Node& node) {
  return (node.op == Op::load || node.op == Op::gather || node.op == Op::cast) &&
         size_of(node.dtype) < 4;
}

static_assert(std::extent_v<decltype(tw::ReducersConfig::outputs.at)> == kMaxOperands);

// A reducer for each of the program's results, for sums of a single batch.
inline tw::ReducersConfig reducers_of(const Program& program, std::span<const ReduceOp> ops) {
  tw::ReducersConfig reducers{.state_bytes = 0, .is_long = false, .outputs = {}};
  for (const ReduceOp op : ops) {
    const Node& result = program.result(reducers.outputs.size);
    int shares_with = -1;
    for (int other = 0; op == ReduceOp::logsumexp && other < std::ssize(ops); ++other) {
      if (ops[other] == ReduceOp::sum_exp && &program.result(other) == &result) shares_with = other;
    }
    reducers.outputs.at[reducers.outputs.size++] = {op, is_narrow(result), shares_with};
    // An output that shares another's state has an empty struct, which padding may make 8 bytes.
    reducers.state_bytes += shares_with < 0 ? reducer_bytes(op, result.type) : 8;
  }
  return reducers;
}

}  // namespace tadwise::cuda
