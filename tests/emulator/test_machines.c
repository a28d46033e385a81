/* GPUs and failures that only the emulated driver can show. It runs with EMULATOR_DEVICES=2. */
#include "support/apply.h"
#include "support/driver.h"
#include "support/workload.h"

static void unset(void* variable) { unsetenv(variable); }

static void set_for_this_case(const char* variable, const char* value) {
  setenv(variable, value, 1);
  release_later(unset, (void*)variable);
}

TEST(a_second_gpu_takes_its_own_tensors_and_streams) {
  tadwise_handle* second = new_handle(1, "");
  tadwise_stream* queue = new_stream(second);
  Workload* workload = new_workload(100);
  INVALID(run_call(workload, 0, queue, &error),
          "is on CUDA device 0, but the stream is on device 1");
  for (int at = 0; at < COUNT_OF(workload->tensors); ++at) workload->tensors[at].device_id = 1;

  tadwise_stream* wrapped = NULL;
  INVALID(tadwise_stream_wrap(handle, tadwise_stream_native(queue), &wrapped, &error),
          "the stream is on CUDA device 1, but the handle is for device 0");
  OK(tadwise_stream_wrap(second, tadwise_stream_native(queue), &wrapped, &error));
  release_later(destroy_stream, wrapped);
  assert_true(run_all(workload, wrapped));
  OK(tadwise_stream_wait(stream, wrapped, &error));
  expect_workload(workload);
}

/* The first call learns the limit, and must give the bits that later ones do. */
TEST(rows_and_columns_make_do_with_smaller_clusters) {
  static const char* const kLimits[] = {"0", "2", "3", "8"};
  FOR_CASES(number, COUNT_OF(kLimits) * 2) {
    set_for_this_case("EMULATOR_CLUSTER", kLimits[number / 2]);
    tadwise_stream* queue = new_stream(handle);
    const int axis = number % 2;
    const Shape shape = axis == 1 ? SHAPE(2, 151936) : SHAPE(7000, 32);
    Array* x = randomized(input(TADWISE_F32, shape, DENSE), -9, 9);
    Array* outs[] = {output(TADWISE_F32, shape, DENSE), output(TADWISE_F32, shape, DENSE)};
    for (int at = 0; at < 2; ++at) {
      OK(tadwise_softmax_bias(queue, T(x), NULL, axis, 0, T(outs[at]), &error));
      fetch(outs[at]);
    }
    expect_softmax(sum_of(x, NULL), axis, 0, false, outs[0], NULL);
    assert_memory_equal(outs[0]->host, outs[1]->host, outs[0]->bytes);
  }
}

/* Merges take two buffers in turn, so a third one reuses the first buffer. */
TEST(a_cluster_merges_again_and_again) {
  expect_formula(call_of("x=f32[2,40000]", "y = (x - mean(x)) * rsqrt(var(x)); t = max(y * y * x)",
                         "y=f32[2,40000] t=f32[2,1]"));
  expect_formula(call_of("x=bf16[5,12001] dy=bf16[5,12001] w=bf16[12001]",
                         "g = dy * w; dx = g - x * mean(g * x); dw = sum(dy * x, axis=0)",
                         "dx=bf16[5,12001] dw=f32[12001]"));
}

/* Makes each allocation and each kernel's loading fail in turn, until `call` gets through. Each
 * time, the first of `arrays` must be as it was. */
static void fail_in_turn(tadwise_status (*call)(tadwise_stream*, const tadwise_tensor*),
                         Array** arrays, int count, int least_failures) {
  int* countdown = (int*)driver_function("emulator_countdown");
  tadwise_tensor tensors[3];
  for (int at = 0; at < count; ++at) tensors[at] = tensor(arrays[at]);
  Array* watched = arrays[0];
  const void* before =
      memcpy(new_numbers((int64_t)watched->bytes / 16), watched->host, watched->bytes);
  for (int turn = 0;; ++turn) {
    tadwise_stream* queue = new_stream(new_handle(0, ""));
    *countdown = turn;
    const tadwise_status status = call(queue, tensors);
    *countdown = -1;
    if (status == TADWISE_OK) {
      assert_in_range(turn, least_failures, 100);
      return;
    }
    assert_int_equal(status, TADWISE_OUT_OF_MEMORY);
    assert_memory_equal(download(watched)->host, before, watched->bytes);
  }
}

static tadwise_status softmax_in_place(tadwise_stream* queue, const tadwise_tensor* x) {
  return tadwise_softmax_bias(queue, x, NULL, 1, 0, x, &error);
}

/* The short rows are cut into six slices, the last of which has so few that it needs a second
 * kernel. The long ones fit no block, so they take a reduction in two launches, its temporaries,
 * and a map. */
TEST(a_softmax_of_several_launches_writes_all_or_nothing) {
  FOR_CASES(is_long, 2) {
    set_for_this_case("EMULATOR_INDEX_LIMIT", "8000");
    set_for_this_case("EMULATOR_CLUSTER", "1");
    Array* x = randomized(output(TADWISE_F32, SHAPE(17, is_long ? 40000 : 1536), DENSE), -9, 9);
    const Number* logits = sum_of(x, NULL);
    fail_in_turn(softmax_in_place, &x, 1, is_long ? 5 : 2);
    expect_softmax(logits, 1, 0, false, fetch(x), NULL);

    tadwise_handle* own = new_handle(0, "");
    char launches[8];
    OK(softmax_in_place(new_stream(own), T(x)));
    OK(tadwise_handle_get(own, "launches", launches, sizeof launches, &error));
    assert_string_equal(launches, is_long ? "3" : "6");
  }
}

static tadwise_status sum_and_product(tadwise_stream* queue, const tadwise_tensor* tensors) {
  const tadwise_reduce_op ops[] = {TADWISE_SUM, TADWISE_PROD};
  return tadwise_reduce_expr(queue, NULL, &tensors[2], 1, (int32_t[]){1}, 1, ops, tensors, 2,
                             &error);
}

/* Each output is filled by a kernel of its own. */
TEST(an_empty_reduction_writes_all_or_nothing) {
  Array* arrays[] = {output(TADWISE_F32, SHAPE(2), DENSE), output(TADWISE_I16, SHAPE(2), DENSE),
                     input(TADWISE_F32, SHAPE(2, 0), DENSE)};
  fail_in_turn(sum_and_product, arrays, 3, 2);
  EXPECT(arrays[0], 0, 0);
  EXPECT(arrays[1], 1, 1);
}

static tadwise_status copy_second_to_first(tadwise_stream* queue, const tadwise_tensor* tensors) {
  return tadwise_copy(queue, &tensors[1], &tensors[0], &error);
}

/* Its second piece is misaligned, and so needs another kernel than the first. */
TEST(an_upload_in_pieces_writes_all_or_nothing) {
  const Shape shape = SHAPE((1 << 22) + 2);
  Array* arrays[] = {output(TADWISE_U8, shape, DENSE),
                     scrambled(input(TADWISE_I8, shape, ON_HOST))};
  fail_in_turn(copy_second_to_first, arrays, 2, 3);
  fetch(arrays[0]);
  assert_memory_equal(arrays[0]->host + arrays[0]->start, arrays[1]->host, arrays[1]->count);
}

RUN_ON_EVERY_TARGET(ENTRY(a_second_gpu_takes_its_own_tensors_and_streams),
                    ENTRY(rows_and_columns_make_do_with_smaller_clusters),
                    ENTRY(a_cluster_merges_again_and_again),
                    ENTRY(a_softmax_of_several_launches_writes_all_or_nothing),
                    ENTRY(an_empty_reduction_writes_all_or_nothing),
                    ENTRY(an_upload_in_pieces_writes_all_or_nothing))
