#include "ir/softmax.h"

#include <cfloat>

namespace tadwise {
namespace {

// This is y * (dy - sum(dy * y)). Taking the difference of halves keeps it from overflowing.
int add_plain_gradient(ProgramBuilder& builder, int y, int dy, uint64_t axes) {
  const DType type = builder.node(y).type;
  const int terms = builder.apply(Op::multiply, type, dy, y);
  const int sum = builder.collect(Op::reduce, ReduceOp::sum, type, terms, axes);
  const int minus_half_sum = builder.apply(Op::multiply, type, sum, builder.real(-0.5, type));
  const int half = builder.apply(Op::fma, type, dy, builder.real(0.5, type), minus_half_sum);
  const int half_result = builder.apply(Op::multiply, type, half, y);
  return builder.apply(Op::add, type, half_result, half_result);
}

// This is dy - exp(y) * sum(dy). In f32, the sum may be out of range although the results are not.
// Such a sum is scaled down, and the exponentials up.
int add_log_gradient(ProgramBuilder& builder, int y, int dy, uint64_t axes) {
  constexpr DType kWide = DType::f64;
  const DType type = builder.node(y).type;
  int sum = builder.collect(Op::reduce, ReduceOp::sum, kWide, dy, axes);
  int weight = builder.apply(Op::exp, type, y);
  if (type != kWide) {
    const int is_huge =
        builder.apply(Op::greater, DType::boolean, builder.apply(Op::abs, kWide, sum),
                      builder.real(0x1p100, kWide));
    const auto scaled = [&](int node, double factor, DType its_type) {
      const int scale = builder.apply(Op::where, its_type, is_huge, builder.real(factor, its_type),
                                      builder.real(1, its_type));
      return builder.apply(Op::multiply, its_type, node, scale);
    };
    sum = builder.cast(scaled(sum, 0x1p-48, kWide), type, type);
    weight = scaled(weight, 0x1p48, type);
  }
  return builder.apply(Op::fma, type, weight, builder.apply(Op::negate, type, sum), dy);
}

}  // namespace

int add_softmax(ProgramBuilder& builder, int logits, SoftmaxForm form, uint64_t axes) {
  const DType type = builder.node(logits).type;
  // What is subtracted is never -inf, so that a masked logit gives 0 and not NaN.
  const int max = builder.collect(Op::reduce, ReduceOp::max, type, logits, axes);
  const int lowest = builder.real(type == DType::f64 ? -DBL_MAX : -FLT_MAX, type);
  const int shift = builder.apply(Op::max, type, max, lowest);
  const int one = builder.real(1, type);
  int sum = builder.collect(Op::reduce, ReduceOp::sum_exp, type, logits, axes);
  if (form.zero_masked) {
    const int is_masked = builder.apply(Op::equal, DType::boolean, sum, builder.real(0, type));
    sum = builder.apply(Op::where, type, is_masked, one, sum);
  }
  if (!form.log) {
    return builder.apply(Op::scaled_exp, type, logits, shift,
                         builder.apply(Op::divide, type, one, sum));
  }
  const int shifted = builder.apply(Op::subtract, type, logits, shift);
  return builder.apply(Op::subtract, type, shifted, builder.apply(Op::log, type, sum));
}

int add_softmax_gradient(ProgramBuilder& builder, int y, int dy, SoftmaxForm form, uint64_t axes) {
  return form.log ? add_log_gradient(builder, y, dy, axes)
                  : add_plain_gradient(builder, y, dy, axes);
}

}  // namespace tadwise
