// Which family of reducers serves each ReduceOp.
#include "cpu/simd/reducers.h"

namespace tadwise::cpu::TADWISE_ISA {

const Reducer* reducer(ReduceOp op, DType type) {
  switch (op) {
    case ReduceOp::sum:
    case ReduceOp::mean:
    case ReduceOp::asum:
    case ReduceOp::norm2:
    case ReduceOp::prod: return arithmetic_reducer(op, type);
    case ReduceOp::max: return extreme_reducer(Direction::highest, type);
    case ReduceOp::min: return extreme_reducer(Direction::lowest, type);
    case ReduceOp::amax: return magnitude_reducer(Direction::highest, type);
    case ReduceOp::amin: return magnitude_reducer(Direction::lowest, type);
    case ReduceOp::argmax: return position_reducer(Direction::highest, type);
    case ReduceOp::argmin: return position_reducer(Direction::lowest, type);
    case ReduceOp::variance: return variance_reducer(type);
    case ReduceOp::logsumexp:
    case ReduceOp::sum_exp: return exponential_reducer(op, type);
    case ReduceOp::count: break;
  }
  return nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
