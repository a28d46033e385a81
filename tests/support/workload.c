#include "support/workload.h"

#include "support/indexed.h"
#include "support/ranking.h"

const char kWorkloadMap[] = "x * 0.5 + 1234.5";
const char kWorkloadStages[] = "cummax(x) - max(x, axis=0) * min(x)";
static const int64_t kCounts[] = {2, 0, 1};

enum { kTopK = 4, kSeed = 11 };
enum { kTopKCall = kWorkloadStagesCall + 1, kSampleCall, kScatterCall, kSegmentsCall, kListCall };

static Array* output_of_call(int number, Shape shape) {
  switch (number) {
    case 4:
    case 5: return output(TADWISE_F32, SHAPE(3), DENSE);
    case kTopKCall: return output(TADWISE_I32, SHAPE(3, kTopK), DENSE);
    case kSampleCall: return output(TADWISE_I32, SHAPE(3), DENSE);
    case kSegmentsCall: return output(TADWISE_F32, SHAPE(3, 2), DENSE);
    default: return output(TADWISE_F32, shape, DENSE);
  }
}

Workload* twin_of(const Workload* workload) {
  Workload* twin = memcpy(malloc(sizeof *twin), workload, sizeof *twin);
  release_later(free, twin);
  twin->tensors[0] = tensor(twin->x);
  twin->tensors[1] = tensor(twin->counts);
  for (int number = 0; number < kWorkloadCalls; ++number) {
    twin->out[number] = output_of_call(number, twin->x->shape);
    twin->tensors[2 + number] = tensor(twin->out[number]);
  }
  twin->tensors[2 + kWorkloadCalls] = tensor(twin->offsets);
  return twin;
}

Workload* new_workload(int64_t length) {
  return twin_of(&(Workload){.expr = compile("x", NULL, kWorkloadMap),
                             .stages = compile("x", NULL, kWorkloadStages),
                             .x = randomized(input(TADWISE_F32, SHAPE(3, length), DENSE), -9, 9),
                             .counts = ARRAY(TADWISE_I32, kCounts[0], kCounts[1], kCounts[2]),
                             .offsets = ARRAY(TADWISE_I32, 0, 2, length)});
}

/* A graph reads a host scalar at each launch, so these two are static. */
static tadwise_status draw(const tadwise_tensor* x, const tadwise_tensor* tokens,
                           tadwise_stream* on, tadwise_error* failure) {
  static int32_t numbers[] = {kTopK, kSeed};
  const tadwise_tensor top_k = {&numbers[0], TADWISE_CPU, 0, 0, TADWISE_I32, NULL, NULL, 0};
  const tadwise_tensor seed = {&numbers[1], TADWISE_CPU, 0, 0, TADWISE_I32, NULL, NULL, 0};
  return tadwise_sample(on, NULL, x, 1, 1, &top_k, NULL, NULL, &seed, tokens, NULL, failure);
}

/* The counts name each row once. SET gives the same result however often it is repeated. */
static tadwise_status permute_rows(const Workload* workload, const tadwise_tensor* out,
                                   tadwise_stream* on, tadwise_error* failure) {
  tadwise_tensor index = workload->tensors[1];
  index.ndim = 2;
  index.shape = (const int64_t[]){3, 1};
  index.strides = NULL;
  return tadwise_scatter(on, NULL, workload->tensors, 1, &index, 0, TADWISE_SET, 0, out, failure);
}

static tadwise_status map_each_row(const Workload* workload, const tadwise_tensor* out,
                                   tadwise_stream* on, tadwise_error* failure) {
  tadwise_tensor rows[2][3];
  for (int side = 0; side < 2; ++side) {
    for (int row = 0; row < 3; ++row) {
      tadwise_tensor* view = &rows[side][row];
      *view = side == 0 ? workload->tensors[0] : *out;
      view->byte_offset += row * view->strides[0] * sizeof(float);
      view->ndim = 1;
      ++view->shape;
      ++view->strides;
    }
  }
  return tadwise_apply_each(on, workload->expr, rows[0], 1, NULL, 0, rows[1], 1, 3, failure);
}

tadwise_status run_call(const Workload* workload, int number, tadwise_stream* on,
                        tadwise_error* failure) {
  const tadwise_tensor* x = &workload->tensors[0];
  const tadwise_tensor* out = &workload->tensors[2 + number];
  const tadwise_tensor* offsets = &workload->tensors[2 + kWorkloadCalls];
  const int32_t axis = 1;
  const tadwise_reduce_op variance = TADWISE_VARIANCE;
  switch (number) {
    /* clang-format off */
    case 0: return tadwise_element_apply(on, workload->expr, x, 1, out, 1, failure);
    case 1: return tadwise_repeat_tads(on, x, 0, &workload->tensors[1], out, failure);
    case 2: return tadwise_softmax_bias(on, x, NULL, axis, 0, out, failure);
    case 3: return tadwise_softmax_grad(on, x, x, axis, 0, out, failure);
    case 4: return tadwise_reduce_same(on, TADWISE_SUM, x, &axis, 1, out, failure);
    case 5: return tadwise_reduce_expr(on, NULL, x, 1, &axis, 1, &variance, out, 1, failure);
    case 6: return tadwise_softmax_expr(on, NULL, x, 1, axis, 0, out, NULL, failure);
    case 7: return tadwise_copy(on, x, out, failure);
    case 8: return tadwise_tile(on, x, out, failure);
    case 9: return tadwise_repeat_tads(on, x, 0, NULL, out, failure);
    case kWorkloadStagesCall: return tadwise_apply(on, workload->stages, x, 1, &axis, 1, out, 1, failure);
    case kTopKCall: return tadwise_top_k(on, NULL, x, 1, axis, 0, NULL, out, failure);
    case kSampleCall: return draw(x, out, on, failure);
    case kScatterCall: return permute_rows(workload, out, on, failure);
    case kSegmentsCall: return tadwise_reduce_segments(on, NULL, x, 1, axis, offsets, &variance, out, 1, failure);
    default: return map_each_row(workload, out, on, failure);
      /* clang-format on */
  }
}

bool run_all(const Workload* workload, tadwise_stream* on) {
  bool succeeded = true;
  for (int number = 0; number < kWorkloadCalls; ++number)
    succeeded &= run_call(workload, number, on, NULL) == TADWISE_OK;
  return succeeded;
}

bool have_same_bits(const Workload* a, const Workload* b) {
  bool same = true;
  for (int number = 0; number < kWorkloadCalls; ++number) {
    same &= memcmp(a->out[number]->host, b->out[number]->host, a->out[number]->bytes) == 0;
  }
  return same;
}

static void expect_stages(const Number* x, int64_t length, const Array* out) {
  for (int64_t first = 0; first < out->count; first += length) {
    float lowest = INFINITY;
    float running = -INFINITY;
    for (int64_t at = 0; at < length; ++at) lowest = fminf(lowest, (float)x[first + at]);
    for (int64_t at = 0; at < length; ++at) {
      running = fmaxf(running, (float)x[first + at]);
      const float highest = (float)fmaxl(x[at], fmaxl(x[length + at], x[2 * length + at]));
      expect_same(out, first + at, running - highest * lowest);
    }
  }
}

void expect_workload(const Workload* workload) {
  const Array* x = workload->x;
  const Number* values = sum_of(x, NULL);
  for (int number = 0; number < kWorkloadCalls; ++number) fetch(workload->out[number]);
  for (int64_t index = 0; index < x->count; ++index)
    expect_same(workload->out[0], index, (float)(values[index] / 2 + 1234.5));
  expect_repeat(x, 0, kCounts, workload->out[1]);
  expect_softmax(values, 1, 0, false, workload->out[2], NULL);
  expect_softmax_grad(x, x, 1, 0, workload->out[3]);
  expect_reduction(values, TADWISE_F32, x->shape, 2, TADWISE_SUM, workload->out[4]);
  expect_reduction(values, TADWISE_F32, x->shape, 2, TADWISE_VARIANCE, workload->out[5]);
  expect_softmax(values, 1, 0, false, workload->out[6], NULL);
  for (int number = 7; number < 10; ++number) {
    for (int64_t index = 0; index < x->count; ++index)
      expect_copied(x, index, workload->out[number], index);
  }
  const int64_t length = x->shape.extent[1];
  expect_stages(values, length, workload->out[kWorkloadStagesCall]);
  expect_top_k(values, TADWISE_F32, x->shape, 1, 0, NULL, workload->out[kTopKCall]);
  expect_draw(values, x->shape, 1,
              &(Draw){.top_k = host_scalar(TADWISE_I32, kTopK),
                      .seed = host_scalar(TADWISE_I32, kSeed),
                      .tokens = workload->out[kSampleCall]});
  expect_segments(values, TADWISE_F32, x->shape, 1, workload->offsets, TADWISE_VARIANCE,
                  workload->out[kSegmentsCall]);
  for (int64_t index = 0; index < x->count; ++index) {
    expect_copied(x, index, workload->out[kScatterCall],
                  kCounts[index / length] * length + index % length);
    expect_copied(workload->out[0], index, workload->out[kListCall], index);
  }
}
