// The calls of the public header. Each checks its arguments, states a device-neutral problem, and
// has its Call run that on the stream.
#pragma once

#include <cstdint>

#include "core/backend.h"
#include "lang/expression.h"

namespace tadwise {

class Call;

// Tensors as the ABI passes them: the pointer may be null and the count anything.
struct TensorList {
  const tadwise_tensor* tensors;
  int32_t count;
};

struct AxisList {
  const int32_t* axes;
  int32_t count;
};

void copy(Call& call, const tadwise_tensor* x, const tadwise_tensor* out);
void tile(Call& call, const tadwise_tensor* x, const tadwise_tensor* out);
void repeat_tads(Call& call, const tadwise_tensor* x, int32_t axis, const tadwise_tensor* counts,
                 const tadwise_tensor* out);

void element_apply(Call& call, const Expression* expression, TensorList inputs, TensorList outputs);
void element_results(const Expression* expression, TensorList inputs, tadwise_result* results,
                     int32_t output_count);
void result_dtypes(const Expression* expression, TensorList inputs, tadwise_dtype* dtypes,
                   int32_t output_count);

void apply(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
           TensorList outputs);
void apply_each(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
                TensorList outputs, int32_t item_count);
void apply_results(const Expression* expression, TensorList inputs, AxisList axes,
                   const int64_t* given_extents, int32_t given_rank, tadwise_result* results,
                   int32_t output_count);

void softmax_bias(Call& call, const tadwise_tensor* x, const tadwise_tensor* bias, int32_t axis,
                  uint32_t flags, const tadwise_tensor* out);
void softmax_expr(Call& call, const Expression* expression, TensorList inputs, int32_t axis,
                  uint32_t flags, const tadwise_tensor* out, const tadwise_tensor* logsumexp);
void softmax_grad(Call& call, const tadwise_tensor* y, const tadwise_tensor* dy, int32_t axis,
                  uint32_t flags, const tadwise_tensor* dx);

void reduce_same(Call& call, tadwise_reduce_op op, const tadwise_tensor* x, AxisList axes,
                 const tadwise_tensor* out);
void reduce_expr(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
                 const tadwise_reduce_op* ops, TensorList outputs);
void reduce_results(const Expression* expression, TensorList inputs, AxisList axes,
                    const tadwise_reduce_op* ops, uint32_t flags, tadwise_result* results,
                    int32_t output_count);
void reduce_segments(Call& call, const Expression* expression, TensorList inputs, int32_t axis,
                     const tadwise_tensor* offsets, const tadwise_reduce_op* ops,
                     TensorList outputs);

void scatter(Call& call, const Expression* expression, TensorList inputs,
             const tadwise_tensor* index, int32_t axis, tadwise_reduce_op op, uint32_t flags,
             const tadwise_tensor* out);

void top_k(Call& call, const Expression* expression, TensorList inputs, int32_t axis,
           uint32_t flags, const tadwise_tensor* values, const tadwise_tensor* indices);

// The filters may be null.
struct SampleArguments {
  const tadwise_tensor* top_k;
  const tadwise_tensor* top_p;
  const tadwise_tensor* min_p;
  const tadwise_tensor* seed;
};
void sample(Call& call, const Expression* expression, TensorList inputs, int32_t axis,
            const SampleArguments& arguments, const tadwise_tensor* tokens,
            const tadwise_tensor* logprobs);

}  // namespace tadwise
