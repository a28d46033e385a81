#include "ops/operations.h"

#include <cstdio>
#include <cstring>

#include "abi/boundary.h"
#include "core/profiler.h"
#include "ops/call.h"

using namespace tadwise;

namespace {

// Reads no further than it takes to know that the text is too long.
std::string_view text_of(const char* text) {
  return text == nullptr ? "" : std::string_view(text, strnlen(text, kMaxTextBytes + 1));
}

// One line is one write, so that the lines of several threads do not mix.
[[gnu::cold]] void print_line(const char* function, const std::string& text) {
  std::fputs(concat(function, ": ", text, '\n').c_str(), stderr);
}

// What every call that computes goes through: a profiler's range, the way from exceptions to
// statuses, and the line that TADWISE_VERBOSE asks for.
template <class Body>
tadwise_status run_call(const char* function, tadwise_stream* stream, tadwise_error* error,
                        const Body& body) {
  const ProfilerRange range(function);
  constexpr size_t kPrefixLength = std::string_view("tadwise_").size();
  return guarded(function + kPrefixLength, error, [&] {
    Call call(stream_of(stream));
    try {
      body(call);
    } catch (const std::exception& failure) {
      if (call.report().is_verbose) print_line(function, concat("failed: ", failure.what()));
      throw;
    }
    if (call.report().is_verbose) print_line(function, call.summary());
  });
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
  return run_call("tadwise_copy", stream, error, [&](Call& call) { copy(call, x, out); });
}

TADWISE_EXPORT tadwise_status tadwise_tile(tadwise_stream* stream, const tadwise_tensor* x,
                                           const tadwise_tensor* out, tadwise_error* error) {
  return run_call("tadwise_tile", stream, error, [&](Call& call) { tile(call, x, out); });
}

TADWISE_EXPORT tadwise_status tadwise_repeat_tads(tadwise_stream* stream, const tadwise_tensor* x,
                                                  int32_t axis, const tadwise_tensor* counts,
                                                  const tadwise_tensor* out, tadwise_error* error) {
  return run_call("tadwise_repeat_tads", stream, error,
                  [&](Call& call) { repeat_tads(call, x, axis, counts, out); });
}

TADWISE_EXPORT tadwise_status tadwise_element_apply(tadwise_stream* stream,
                                                    const tadwise_expr* expr,
                                                    const tadwise_tensor* inputs,
                                                    int32_t input_count,
                                                    const tadwise_tensor* outputs,
                                                    int32_t output_count, tadwise_error* error) {
  return run_call("tadwise_element_apply", stream, error, [&](Call& call) {
    element_apply(call, expr, {inputs, input_count}, {outputs, output_count});
  });
}

TADWISE_EXPORT tadwise_status tadwise_apply(tadwise_stream* stream, const tadwise_expr* expr,
                                            const tadwise_tensor* inputs, int32_t input_count,
                                            const int32_t* axes, int32_t axis_count,
                                            const tadwise_tensor* outputs, int32_t output_count,
                                            tadwise_error* error) {
  return run_call("tadwise_apply", stream, error, [&](Call& call) {
    apply(call, expr, {inputs, input_count}, {axes, axis_count}, {outputs, output_count});
  });
}

TADWISE_EXPORT tadwise_status tadwise_apply_results(const tadwise_expr* expr,
                                                    const tadwise_tensor* inputs,
                                                    int32_t input_count, const int32_t* axes,
                                                    int32_t axis_count, const int64_t* shape,
                                                    int32_t ndim, tadwise_result* results,
                                                    int32_t output_count, tadwise_error* error) {
  return guarded("apply_results", error, [&] {
    apply_results(expr, {inputs, input_count}, {axes, axis_count}, shape, ndim, results,
                  output_count);
  });
}

TADWISE_EXPORT tadwise_status tadwise_element_results(const tadwise_expr* expr,
                                                      const tadwise_tensor* inputs,
                                                      int32_t input_count, tadwise_result* results,
                                                      int32_t output_count, tadwise_error* error) {
  return guarded("element_results", error, [&] {
    element_results(expr, {inputs, input_count}, results, output_count);
  });
}

TADWISE_EXPORT tadwise_status tadwise_reduce_results(
    const tadwise_expr* expr, const tadwise_tensor* inputs, int32_t input_count,
    const int32_t* axes, int32_t axis_count, const tadwise_reduce_op* ops, uint32_t flags,
    tadwise_result* results, int32_t output_count, tadwise_error* error) {
  return guarded("reduce_results", error, [&] {
    reduce_results(expr, {inputs, input_count}, {axes, axis_count}, ops, flags, results,
                   output_count);
  });
}

TADWISE_EXPORT tadwise_status tadwise_softmax_bias(tadwise_stream* stream, const tadwise_tensor* x,
                                                   const tadwise_tensor* bias, int32_t axis,
                                                   uint32_t flags, const tadwise_tensor* out,
                                                   tadwise_error* error) {
  return run_call("tadwise_softmax_bias", stream, error,
                  [&](Call& call) { softmax_bias(call, x, bias, axis, flags, out); });
}

TADWISE_EXPORT tadwise_status tadwise_softmax_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                                   const tadwise_tensor* inputs,
                                                   int32_t input_count, int32_t axis,
                                                   uint32_t flags, const tadwise_tensor* out,
                                                   const tadwise_tensor* logsumexp,
                                                   tadwise_error* error) {
  return run_call("tadwise_softmax_expr", stream, error, [&](Call& call) {
    softmax_expr(call, expr, {inputs, input_count}, axis, flags, out, logsumexp);
  });
}

TADWISE_EXPORT tadwise_status tadwise_softmax_grad(tadwise_stream* stream, const tadwise_tensor* y,
                                                   const tadwise_tensor* dy, int32_t axis,
                                                   uint32_t flags, const tadwise_tensor* dx,
                                                   tadwise_error* error) {
  return run_call("tadwise_softmax_grad", stream, error,
                  [&](Call& call) { softmax_grad(call, y, dy, axis, flags, dx); });
}

TADWISE_EXPORT tadwise_status tadwise_reduce_same(tadwise_stream* stream, tadwise_reduce_op op,
                                                  const tadwise_tensor* x, const int32_t* axes,
                                                  int32_t axis_count, const tadwise_tensor* out,
                                                  tadwise_error* error) {
  return run_call("tadwise_reduce_same", stream, error, [&](Call& call) {
    reduce_same(call, op, x, {axes, axis_count}, out);
  });
}

TADWISE_EXPORT tadwise_status tadwise_reduce_expr(tadwise_stream* stream, const tadwise_expr* expr,
                                                  const tadwise_tensor* inputs, int32_t input_count,
                                                  const int32_t* axes, int32_t axis_count,
                                                  const tadwise_reduce_op* ops,
                                                  const tadwise_tensor* outputs,
                                                  int32_t output_count, tadwise_error* error) {
  return run_call("tadwise_reduce_expr", stream, error, [&](Call& call) {
    reduce_expr(call, expr, {inputs, input_count}, {axes, axis_count}, ops,
                {outputs, output_count});
  });
}

TADWISE_EXPORT tadwise_status tadwise_reduce_segments(
    tadwise_stream* stream, const tadwise_expr* expr, const tadwise_tensor* inputs,
    int32_t input_count, int32_t axis, const tadwise_tensor* offsets, const tadwise_reduce_op* ops,
    const tadwise_tensor* outputs, int32_t output_count, tadwise_error* error) {
  return run_call("tadwise_reduce_segments", stream, error, [&](Call& call) {
    reduce_segments(call, expr, {inputs, input_count}, axis, offsets, ops, {outputs, output_count});
  });
}

TADWISE_EXPORT tadwise_status tadwise_apply_each(tadwise_stream* stream, const tadwise_expr* expr,
                                                 const tadwise_tensor* inputs, int32_t input_count,
                                                 const int32_t* axes, int32_t axis_count,
                                                 const tadwise_tensor* outputs,
                                                 int32_t output_count, int32_t item_count,
                                                 tadwise_error* error) {
  return run_call("tadwise_apply_each", stream, error, [&](Call& call) {
    apply_each(call, expr, {inputs, input_count}, {axes, axis_count}, {outputs, output_count},
               item_count);
  });
}

TADWISE_EXPORT tadwise_status tadwise_scatter(tadwise_stream* stream, const tadwise_expr* expr,
                                              const tadwise_tensor* inputs, int32_t input_count,
                                              const tadwise_tensor* index, int32_t axis,
                                              tadwise_reduce_op op, uint32_t flags,
                                              const tadwise_tensor* out, tadwise_error* error) {
  return run_call("tadwise_scatter", stream, error, [&](Call& call) {
    scatter(call, expr, {inputs, input_count}, index, axis, op, flags, out);
  });
}

TADWISE_EXPORT tadwise_status tadwise_top_k(tadwise_stream* stream, const tadwise_expr* expr,
                                            const tadwise_tensor* inputs, int32_t input_count,
                                            int32_t axis, uint32_t flags,
                                            const tadwise_tensor* values,
                                            const tadwise_tensor* indices, tadwise_error* error) {
  return run_call("tadwise_top_k", stream, error, [&](Call& call) {
    top_k(call, expr, {inputs, input_count}, axis, flags, values, indices);
  });
}

TADWISE_EXPORT tadwise_status
tadwise_sample(tadwise_stream* stream, const tadwise_expr* expr, const tadwise_tensor* inputs,
               int32_t input_count, int32_t axis, const tadwise_tensor* top_k,
               const tadwise_tensor* top_p, const tadwise_tensor* min_p, const tadwise_tensor* seed,
               const tadwise_tensor* tokens, const tadwise_tensor* logprobs, tadwise_error* error) {
  return run_call("tadwise_sample", stream, error, [&](Call& call) {
    sample(call, expr, {inputs, input_count}, axis, {top_k, top_p, min_p, seed}, tokens, logprobs);
  });
}

TADWISE_EXPORT tadwise_status tadwise_graph_launch(tadwise_stream* stream, tadwise_graph* graph,
                                                   tadwise_error* error) {
  return run_call("tadwise_graph_launch", stream, error, [&](Call& call) {
    ExecutableGraph& recorded = *required(graph, "graph").graph;
    check_same_device(recorded, "graph", call.stream(), "stream");
    refuse_under_capture(call.stream(), "a graph cannot be launched");
    call.stream().launch(recorded, call.report());
  });
}
