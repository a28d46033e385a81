#include "ops/operations.h"

#include <cstring>

#include "abi/boundary.h"

using namespace tadwise;

namespace {

// Reads no further than it takes to know that the text is too long.
std::string_view text_of(const char* text) {
  return text == nullptr ? "" : std::string_view(text, strnlen(text, kMaxTextBytes + 1));
}

}  // namespace

TADWISE_EXPORT tadwise_status tadwise_expr_compile(const char* inputs, const char* outputs,
                                                   const char* body, tadwise_expr** expr,
                                                   tadwise_error* error) {
  return guarded("expr_compile", error, [&] {
    required(expr, "expr") = nullptr;
    *expr = new tadwise_expr(text_of(inputs), text_of(outputs), text_of(&required(body, "body")));
  });
}

TADWISE_EXPORT void tadwise_expr_destroy(tadwise_expr* expr) { delete expr; }

TADWISE_EXPORT int32_t tadwise_expr_input_count(const tadwise_expr* expr) {
  return expr == nullptr ? 0 : expr->input_count();
}

TADWISE_EXPORT int32_t tadwise_expr_output_count(const tadwise_expr* expr) {
  return expr == nullptr ? 0 : expr->output_count();
}

TADWISE_EXPORT tadwise_status tadwise_expr_result_dtypes(const tadwise_expr* expr,
                                                         const tadwise_tensor* inputs,
                                                         int32_t input_count, tadwise_dtype* dtypes,
                                                         int32_t output_count,
                                                         tadwise_error* error) {
  return guarded("expr_result_dtypes", error, [&] {
    result_dtypes(expr, {inputs, input_count}, dtypes, output_count);
  });
}

TADWISE_EXPORT tadwise_status tadwise_copy(tadwise_stream* stream, const tadwise_tensor* x,
                                           const tadwise_tensor* out, tadwise_error* error) {
  return guarded("copy", error, [&] { copy(stream_of(stream), x, out); });
}

TADWISE_EXPORT tadwise_status tadwise_tile(tadwise_stream* stream, const tadwise_tensor* x,
                                           const tadwise_tensor* out, tadwise_error* error) {
  return guarded("tile", error, [&] { tile(stream_of(stream), x, out); });
}

TADWISE_EXPORT tadwise_status tadwise_repeat_tads(tadwise_stream* stream, const tadwise_tensor* x,
                                                  int32_t axis, const tadwise_tensor* counts,
                                                  const tadwise_tensor* out, tadwise_error* error) {
  return guarded("repeat_tads", error,
                 [&] { repeat_tads(stream_of(stream), x, axis, counts, out); });
}

TADWISE_EXPORT tadwise_status tadwise_element_apply(tadwise_stream* stream,
                                                    const tadwise_expr* expr,
                                                    const tadwise_tensor* inputs,
                                                    int32_t input_count,
                                                    const tadwise_tensor* outputs,
                                                    int32_t output_count, tadwise_error* error) {
  return guarded("element_apply", error, [&] {
    element_apply(stream_of(stream), expr, {inputs, input_count}, {outputs, output_count});
  });
}

TADWISE_EXPORT tadwise_status tadwise_softmax_bias(tadwise_stream* stream, const tadwise_tensor* x,
                                                   const tadwise_tensor* bias, int32_t axis,
                                                   uint32_t flags, const tadwise_tensor* out,
                                                   tadwise_error* error) {
  return guarded("softmax_bias", error,
                 [&] { softmax_bias(stream_of(stream), x, bias, axis, flags, out); });
}

TADWISE_EXPORT tadwise_status tadwise_softmax_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                                   const tadwise_tensor* inputs,
                                                   int32_t input_count, int32_t axis,
                                                   uint32_t flags, const tadwise_tensor* out,
                                                   const tadwise_tensor* logsumexp,
                                                   tadwise_error* error) {
  return guarded("softmax_expr", error, [&] {
    softmax_expr(stream_of(stream), expr, {inputs, input_count}, axis, flags, out, logsumexp);
  });
}

TADWISE_EXPORT tadwise_status tadwise_softmax_grad(tadwise_stream* stream, const tadwise_tensor* y,
                                                   const tadwise_tensor* dy, int32_t axis,
                                                   uint32_t flags, const tadwise_tensor* dx,
                                                   tadwise_error* error) {
  return guarded("softmax_grad", error,
                 [&] { softmax_grad(stream_of(stream), y, dy, axis, flags, dx); });
}

TADWISE_EXPORT tadwise_status tadwise_reduce_same(tadwise_stream* stream, tadwise_reduce_op op,
                                                  const tadwise_tensor* x, const int32_t* axes,
                                                  int32_t axis_count, const tadwise_tensor* out,
                                                  tadwise_error* error) {
  return guarded("reduce_same", error, [&] {
    reduce_same(stream_of(stream), op, x, {axes, axis_count}, out);
  });
}

TADWISE_EXPORT tadwise_status tadwise_reduce_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                                  const tadwise_tensor* inputs, int32_t input_count,
                                                  const int32_t* axes, int32_t axis_count,
                                                  const tadwise_reduce_op* ops,
                                                  const tadwise_tensor* outputs,
                                                  int32_t output_count, tadwise_error* error) {
  return guarded("reduce_expr", error, [&] {
    reduce_expr(stream_of(stream), expr, {inputs, input_count}, {axes, axis_count}, ops,
                {outputs, output_count});
  });
}
