/* Built against the 1.1 header beside it, and run against today's library. Neither file is ever
 * edited. It calls every function that 1.1 added, and checks one result of each. */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <tadwise/tadwise.h>

#define HOLDS(name, condition) typedef char name[(condition) ? 1 : -1]
HOLDS(result_layout, sizeof(tadwise_result) == 264 && offsetof(tadwise_result, ndim) == 4 &&
                         offsetof(tadwise_result, shape) == 8);
HOLDS(constants, TADWISE_SET == 64 && TADWISE_SCATTER_SKIP_OUT_OF_RANGE == 1 &&
                     TADWISE_SCATTER_UNIQUE == 2 && TADWISE_TOP_K_SMALLEST == 1 &&
                     TADWISE_RESULTS_KEEP_AXES == 1);

#define CHECK(condition) check(condition, #condition)
#define OK(call) CHECK((call) == TADWISE_OK)

static tadwise_error error;
static const int32_t kLastAxis = -1;

static void check(int holds, const char* text) {
  if (holds) return;
  fprintf(stderr, "not so: %s\n%s\n", text, error.message);
  exit(1);
}

static tadwise_tensor vector_of(void* data, tadwise_dtype dtype, int length) {
  static const int64_t kLengths[] = {0, 1, 2, 3, 4};
  const tadwise_tensor tensor = {data, TADWISE_CPU, 0, 1, dtype, kLengths + length, NULL, 0};
  return tensor;
}

static void formulas(tadwise_stream* stream, const tadwise_tensor* x) {
  float values[4];
  const tadwise_tensor y = vector_of(values, TADWISE_F32, 4);
  const tadwise_reduce_op argmax = TADWISE_ARGMAX;
  tadwise_expr* expr = NULL;
  tadwise_result result;
  OK(tadwise_expr_compile("x", NULL, "cumsum(x) / sum(x)", &expr, &error));
  OK(tadwise_apply(stream, expr, x, 1, &kLastAxis, 1, &y, 1, &error));
  CHECK(values[1] == 0.625F);
  OK(tadwise_apply_each(stream, expr, &y, 1, &kLastAxis, 1, &y, 1, 1, &error));
  CHECK(values[3] == 1 && values[0] == 0.05F);
  OK(tadwise_apply_results(expr, x, 1, &kLastAxis, 1, NULL, 0, &result, 1, &error));
  CHECK(result.dtype == TADWISE_F32 && result.ndim == 1 && result.shape[0] == 4);
  OK(tadwise_reduce_results(NULL, x, 1, &kLastAxis, 1, &argmax, TADWISE_RESULTS_KEEP_AXES, &result,
                            1, &error));
  CHECK(result.dtype == TADWISE_I64 && result.ndim == 1 && result.shape[0] == 1);
  OK(tadwise_element_results(NULL, x, 1, &result, 1, &error));
  CHECK(result.dtype == TADWISE_F32 && result.shape[0] == 4);
  tadwise_expr_destroy(expr);
}

static void selections(tadwise_stream* stream, const tadwise_tensor* x) {
  float values[2] = {0, 0};
  int32_t integers[4] = {0, 0, 0, 0};
  int32_t ones[1] = {1};
  int32_t ends[3] = {0, 1, 4};
  const tadwise_tensor pair = vector_of(values, TADWISE_F32, 2);
  const tadwise_tensor index = vector_of(integers, TADWISE_I32, 4);
  const tadwise_tensor token = vector_of(integers, TADWISE_I32, 1);
  const tadwise_tensor one = vector_of(ones, TADWISE_I32, 1);
  const tadwise_tensor offsets = vector_of(ends, TADWISE_I32, 3);
  const tadwise_reduce_op sum = TADWISE_SUM;
  OK(tadwise_top_k(stream, NULL, x, 1, 0, 0, &pair, NULL, &error));
  CHECK(values[0] == 4 && values[1] == 2);
  OK(tadwise_sample(stream, NULL, x, 1, 0, &one, NULL, NULL, &one, &token, NULL, &error));
  CHECK(integers[0] == 1);
  OK(tadwise_scatter(stream, NULL, x, 1, &index, 0, TADWISE_SUM, 0, &pair, &error));
  CHECK(values[0] == 11 && values[1] == 3);
  OK(tadwise_reduce_segments(stream, NULL, x, 1, 0, &offsets, &sum, &pair, 1, &error));
  CHECK(values[0] == 1 && values[1] == 7);
}

static void graphs_and_events(tadwise_handle* handle, tadwise_stream* stream,
                              const tadwise_tensor* x) {
  float values[4] = {0, 0, 0, 0};
  const tadwise_tensor y = vector_of(values, TADWISE_F32, 4);
  tadwise_graph* graph = NULL;
  tadwise_event* event = NULL;
  int32_t is_done = 0;
  double seconds = -1;
  OK(tadwise_graph_begin(stream, &error));
  OK(tadwise_copy(stream, x, &y, &error));
  OK(tadwise_graph_end(stream, &graph, &error));
  CHECK(values[1] == 0);
  OK(tadwise_graph_launch(stream, graph, &error));
  OK(tadwise_event_create(handle, &event, &error));
  OK(tadwise_event_record(stream, event, &error));
  OK(tadwise_event_synchronize(event, &error));
  OK(tadwise_event_query(event, &is_done, &error));
  OK(tadwise_event_elapsed(event, event, &seconds, &error));
  CHECK(values[1] == 4 && is_done == 1 && seconds == 0);
  tadwise_event_destroy(event);
  tadwise_graph_destroy(graph);
}

int main(void) {
  float values[4] = {1, 4, 1, 2};
  const tadwise_tensor x = vector_of(values, TADWISE_F32, 4);
  tadwise_handle* handle = NULL;
  tadwise_stream* stream = NULL;
  CHECK(tadwise_version() >= 1001000 && tadwise_version() < 2000000);
  OK(tadwise_handle_create(TADWISE_CPU, 0, &handle, &error));
  OK(tadwise_stream_create(handle, &stream, &error));
  formulas(stream, &x);
  selections(stream, &x);
  graphs_and_events(handle, stream, &x);
  tadwise_stream_destroy(stream);
  tadwise_handle_destroy(handle);
  return 0;
}
