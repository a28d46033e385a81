// The calls of the public header. Each checks its arguments, and hands a back end a problem.
#pragma once

#include <cstdint>

#include "core/backend.h"
#include "expr/expression.h"

namespace tadwise {

// Tensors as the ABI passes them: the pointer may be null and the count anything.
struct TensorList {
  const tadwise_tensor* tensors;
  int32_t count;
};

struct AxisList {
  const int32_t* axes;
  int32_t count;
};

void copy(Stream& stream, const tadwise_tensor* x, const tadwise_tensor* out);
void tile(Stream& stream, const tadwise_tensor* x, const tadwise_tensor* out);
void repeat_tads(Stream& stream, const tadwise_tensor* x, int32_t axis,
                 const tadwise_tensor* counts, const tadwise_tensor* out);

void element_apply(Stream& stream, const Expression* expression, TensorList inputs,
                   TensorList outputs);
void result_dtypes(const Expression* expression, TensorList inputs, tadwise_dtype* dtypes,
                   int32_t output_count);

void softmax_bias(Stream& stream, const tadwise_tensor* x, const tadwise_tensor* bias, int32_t axis,
                  uint32_t flags, const tadwise_tensor* out);
void softmax_expr(Stream& stream, const Expression* expression, TensorList inputs, int32_t axis,
                  uint32_t flags, const tadwise_tensor* out, const tadwise_tensor* logsumexp);
void softmax_grad(Stream& stream, const tadwise_tensor* y, const tadwise_tensor* dy, int32_t axis,
                  uint32_t flags, const tadwise_tensor* dx);

void reduce_same(Stream& stream, tadwise_reduce_op op, const tadwise_tensor* x, AxisList axes,
                 const tadwise_tensor* out);
void reduce_expr(Stream& stream, const Expression* expression, TensorList inputs, AxisList axes,
                 const tadwise_reduce_op* ops, TensorList outputs);

}  // namespace tadwise
