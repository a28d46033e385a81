#include "support/reference.h"

enum { kCalls = 10 };

/* Makes each call in turn. Good tensors are f32[2, 3]. */
static tadwise_status call(int number, tadwise_stream* on, const tadwise_tensor* x,
                           const tadwise_tensor* out) {
  const tadwise_reduce_op op = TADWISE_SUM;
  const int32_t axis = -1;
  switch (number) {
    /* clang-format off */
    case 0: return tadwise_copy(on, x, out, &error);
    case 1: return tadwise_tile(on, x, out, &error);
    case 2: return tadwise_repeat_tads(on, x, 0, NULL, out, &error);
    case 3: return tadwise_element_apply(on, NULL, x, 1, out, 1, &error);
    case 4: return tadwise_softmax_bias(on, x, NULL, 0, 0, out, &error);
    case 5: return tadwise_softmax_expr(on, NULL, x, 1, 0, 0, out, NULL, &error);
    case 6: return tadwise_softmax_grad(on, x, x, 0, 0, out, &error);
    case 7: return tadwise_reduce_same(on, op, x, NULL, 0, out, &error);
    case 8: return tadwise_reduce_expr(on, NULL, x, 1, NULL, 0, &op, out, 1, &error);
    default: return tadwise_apply(on, compile("x", NULL, "x - mean(x)"), x, 1, &axis, 1, out, 1, &error);
      /* clang-format on */
  }
}

/* Spoils a good descriptor in each way in turn, and returns what the message must say; or NULL. */
static const char* spoil(int way, tadwise_tensor* t) {
  static const int64_t kNegative[] = {2, -3};
  static const int64_t kHuge[] = {INT64_MAX, INT64_MAX};
  static const int64_t kLowest[] = {INT64_MIN, 1};
  static const int64_t kOther[] = {5, 7};
  static const int64_t kZeros[] = {0, 0};
  switch (way) {
    /* clang-format off */
    case 0: t->data = NULL; return "NULL data";
    case 1: t->shape = NULL; return "NULL shape";
    case 2: t->ndim = -1; return "ndim -1";
    case 3: t->dtype = 0x22002; return "unknown dtype";
    case 4: t->device_type = 99; return "device type 99";
    case 5: t->shape = kNegative; return "negative extent -3";
    case 6: t->shape = kHuge; return "overflow";
    case 7: t->strides = kHuge; return "overflow";
    case 8: t->strides = kLowest; return "overflow";
    case 9: t->byte_offset = UINT64_MAX - 3; return "overflow";
    case 10: t->byte_offset += 2; return "not aligned";
    case 11: t->device_type = TADWISE_CUDA; t->device_id = 77; return "CUDA device 77";
    case 12: t->shape = kOther; t->strides = kZeros; return "shape [";
    default: return NULL;
      /* clang-format on */
  }
}

TEST(every_call_refuses_every_bad_descriptor) {
  Array* x = filled(input(TADWISE_F32, SHAPE(2, 3), DENSE), 1);
  for (int number = 0; number < kCalls; ++number) {
    Array* out = output(TADWISE_F32, SHAPE(2, 3), DENSE);
    describe("call %d", number);
    INVALID(call(number, NULL, T(x), T(out)), "stream is NULL");
    INVALID(call(number, stream, NULL, T(out)), "is NULL");
    INVALID(call(number, stream, T(x), NULL), "is NULL");
    for (int way = 0;; ++way) {
      tadwise_tensor both[] = {tensor(x), tensor(out)};
      const char* words = spoil(way / 2, &both[way % 2]);
      if (words == NULL) break;
      describe("call %d, way %d", number, way);
      INVALID(call(number, stream, &both[0], &both[1]), words);
    }
    tadwise_tensor deep = tensor(x);
    deep.ndim = 33;
    REFUSED(call(number, stream, &deep, T(out)), TADWISE_UNSUPPORTED, "ndim 33");
    expect_untouched(out);
    OK(call(number, stream, T(x), T(out)));
  }
}

TEST(softmax_arguments) {
  Array* x = filled(input(TADWISE_F32, SHAPE(2, 3), DENSE), 1);
  Array* out = output(TADWISE_F32, SHAPE(2, 3), DENSE);
  Array* five = output(TADWISE_F32, SHAPE(5), DENSE);
  INVALID(tadwise_softmax_bias(stream, T(x), T(five), 0, 0, T(out), &error),
          "softmax_bias: bias shape [5] does not broadcast to x shape [2, 3]");
  INVALID(tadwise_softmax_bias(stream, T(x), NULL, 2, 0, T(out), &error),
          "axis 2 is out of range for rank 2");
  INVALID(tadwise_softmax_bias(stream, T(x), NULL, INT32_MIN, 0, T(out), &error), "out of range");
  INVALID(tadwise_softmax_bias(stream, T(x), NULL, 0, 4, T(out), &error), "flags 4");
  INVALID(tadwise_softmax_bias(stream, T(x), T(ARRAY(TADWISE_I32, 1)), 0, 0, T(out), &error),
          "bias has dtype i32");
  INVALID(tadwise_softmax_expr(stream, NULL, T(x), 1, 0, 0, T(out), T(five), &error),
          "logsumexp shape [5] must be [3] or [1, 3]");
  INVALID(tadwise_softmax_expr(stream, compile("x", "p, q", "p = x; q = x"), T(x), 1, 0, 0, T(out),
                               NULL, &error),
          "2 outputs");
  INVALID(tadwise_softmax_expr(stream, compile("x", NULL, "index(2)"), T(x), 1, 0, 0, T(out), NULL,
                               &error),
          "index axis 2");
  assert_int_equal(tadwise_softmax_bias(stream, T(x), NULL, 2, 0, T(out), NULL),
                   TADWISE_INVALID_ARGUMENT);
  expect_untouched(out);
}

TEST(reduce_arguments) {
  Array* x = filled(input(TADWISE_F32, SHAPE(300), DENSE), 1);
  Array* out = output(TADWISE_F32, SCALAR_SHAPE, DENSE);
  Array* byte = output(TADWISE_U8, SCALAR_SHAPE, DENSE);
  const int32_t twice[] = {0, -1};
  const tadwise_reduce_op argmax = TADWISE_ARGMAX;
  INVALID(tadwise_reduce_same(stream, 7, T(x), twice, 1, T(out), &error),
          "unknown op 7; the ops are SUM (0), MAX (1), MIN (2), PROD (3), ASUM (4), AMAX (5), "
          "AMIN (6), MEAN (32), NORM2 (33), LOGSUMEXP (34), VARIANCE (35), ARGMAX (36), "
          "ARGMIN (37)");
  INVALID(tadwise_reduce_same(stream, TADWISE_MEAN, T(x), twice, 1, T(out), &error),
          "MEAN may change the dtype, which reduce_same keeps; use reduce_expr");
  INVALID(tadwise_reduce_same(stream, TADWISE_SUM, T(x), twice, 2, T(out), &error),
          "axis 0 is repeated");
  INVALID(tadwise_reduce_same(stream, TADWISE_SUM, T(x), NULL, 1, T(out), &error), "axes is NULL");
  INVALID(tadwise_reduce_same(stream, TADWISE_SUM, T(x), twice, -2, T(out), &error),
          "axis_count -2");
  INVALID(tadwise_reduce_same(stream, TADWISE_SUM, T(x), twice, INT32_MAX, T(out), &error),
          "axis_count");
  INVALID(tadwise_reduce_same(stream, TADWISE_SUM, T(x), twice, 1, T(byte), &error),
          "out dtype u8 is not x dtype f32");
  INVALID(tadwise_reduce_expr(stream, NULL, T(x), 1, twice, 1, &argmax, T(out), 1, &error),
          "need an integer");
  INVALID(tadwise_reduce_expr(stream, NULL, T(x), 1, twice, 1, &argmax, T(byte), 1, &error),
          "last index, 299");
  INVALID(tadwise_reduce_expr(stream, NULL, T(input(TADWISE_F32, SHAPE(0), DENSE)), 1, twice, 1,
                              &argmax, T(byte), 1, &error),
          "empty");
  INVALID(tadwise_reduce_expr(stream, NULL, T(x), 1, twice, 1, NULL, T(out), 1, &error),
          "ops is NULL");
  INVALID(tadwise_reduce_expr(stream, NULL, T(x), 1, twice, 1, &argmax, T(out), 0, &error),
          "output_count is 0");
  INVALID(tadwise_reduce_expr(stream, NULL, T(x), -1, twice, 1, &argmax, T(out), 1, &error),
          "the call gives -1");
  REFUSED(tadwise_reduce_expr(stream, NULL, T(x), 1, twice, 1, &argmax, T(out), 32, &error),
          TADWISE_UNSUPPORTED, "32 operands");
  expect_untouched(out);
  expect_untouched(byte);
}

/* One element, broadcast. A refusal must not take time or memory in step with the extent. */
TEST(calls_on_vast_views) {
  static const int64_t kVast = 1LL << 40;
  static const int64_t kZero = 0;
  tadwise_tensor x = tensor(ARRAY(TADWISE_F32, 1));
  tadwise_tensor counts = tensor(filled(input(TADWISE_I64, SHAPE(1), ON_HOST), 1));
  x.shape = counts.shape = &kVast;
  x.strides = counts.strides = &kZero;
  Array* out = output(TADWISE_F32, SHAPE(3), DENSE);
  for (int number = 0; number < kCalls; ++number) {
    describe("call %d", number);
    INVALID(call(number, stream, &x, &x), "overlaps itself");
    INVALID(call(number, stream, &x, T(out)), "1099511627776");
  }
  INVALID(tadwise_repeat_tads(stream, &x, 0, &counts, T(out), &error),
          "counts add up to 1099511627776");
  INVALID(tadwise_repeat_tads(stream, &x, 0, &counts, &x, &error), "overlaps itself");
  expect_untouched(out);
}

TEST(objects_and_settings) {
  tadwise_handle* other = handle;
  tadwise_stream* made = NULL;
  tadwise_expr* expr = NULL;
  char value[256];
  INVALID(tadwise_handle_create(5, 0, &other, &error), "device_type 5");
  assert_null(other);
  INVALID(tadwise_handle_create(device_type, 0, NULL, &error), "handle is NULL");
  REFUSED(tadwise_handle_create(device_type, 99, &other, &error), TADWISE_NO_DEVICE, "99");
  INVALID(tadwise_handle_set(handle, "colour", "red", &error), "unknown key \"colour\"");
  INVALID(tadwise_handle_set(handle, "name", "x", &error), "read-only");
  INVALID(tadwise_handle_set(handle, "threads", "-1", &error), "threads is \"-1\"");
  INVALID(tadwise_handle_set(handle, "threads", "2x", &error), "threads is \"2x\"");
  INVALID(tadwise_handle_set(handle, "isa", "mmx", &error), "mmx");
  INVALID(tadwise_handle_set(handle, NULL, "1", &error), "key is NULL");
  INVALID(tadwise_handle_set(handle, "isa", NULL, &error), "value is NULL");
  INVALID(tadwise_handle_get(handle, "name", value, 2, &error), "value_size is 2");
  INVALID(tadwise_handle_get(handle, "name", NULL, sizeof value, &error), "value is NULL");
  INVALID(tadwise_handle_get(NULL, "name", value, sizeof value, &error), "handle is NULL");
  INVALID(tadwise_stream_create(NULL, &made, &error), "handle is NULL");
  INVALID(tadwise_stream_wrap(handle, NULL, NULL, &error), "stream is NULL");
  INVALID(tadwise_stream_wait(stream, NULL, &error), "other is NULL");
  INVALID(tadwise_stream_synchronize(NULL, &error), "stream is NULL");
  INVALID(tadwise_expr_compile("a", NULL, NULL, &expr, &error), "body is NULL");
  INVALID(tadwise_expr_compile("a", NULL, "a", NULL, &error), "expr is NULL");
  INVALID(tadwise_expr_result_dtypes(NULL, T(ARRAY(TADWISE_F32, 1)), 1, NULL, 1, &error),
          "dtypes is NULL");
  assert_null(tadwise_stream_native(NULL));
  assert_int_equal(
      tadwise_expr_input_count(NULL) + tadwise_expr_output_count(NULL) + tadwise_device_count(7),
      0);
  assert_string_equal(tadwise_status_name(-1), "unknown status");
  tadwise_handle_destroy(NULL);
  tadwise_stream_destroy(NULL);
  tadwise_expr_destroy(NULL);
}

TEST(memory) {
  void* data = &error;
  OK(tadwise_alloc(stream, device_type, 0, &data, &error));
  assert_null(data);
  OK(tadwise_free(NULL, NULL, &error));
  REFUSED(tadwise_alloc(stream, device_type, SIZE_MAX, &data, &error), TADWISE_OUT_OF_MEMORY,
          "bytes");
  INVALID(tadwise_alloc(stream, 4, 8, &data, &error), "device_type 4");
  INVALID(tadwise_alloc(stream, device_type, 8, NULL, &error), "data is NULL");
  INVALID(tadwise_free(stream, &data, &error), "not from tadwise_alloc");
  OK(tadwise_alloc(stream, device_type, 3, &data, &error));
  assert_int_equal((uintptr_t)data % 256, 0);
  OK(tadwise_free(NULL, data, &error));
  INVALID(tadwise_free(stream, data, &error), "freed already");
}

TEST(memory_that_the_gpu_cannot_reach) {
  only_on(TADWISE_CUDA);
  Array* out = output(TADWISE_F32, SHAPE(2, 3), DENSE);
  for (int number = 0; number < kCalls; ++number) {
    tadwise_tensor host = tensor(filled(input(TADWISE_F32, SHAPE(2, 3), ON_HOST), 1));
    if (number > 0) INVALID(call(number, stream, &host, T(out)), "is in CPU memory");
    host.device_type = TADWISE_CUDA;
    INVALID(call(number, stream, &host, T(out)), "host pointer");
    tadwise_tensor far = tensor(out);
    far.strides = (int64_t[]){1LL << 44, 1};
    INVALID(call(number, stream, &far, T(out)), "runs past its allocation");
  }
  void* data = NULL;
  REFUSED(tadwise_alloc(stream, TADWISE_CUDA, (size_t)1 << 44, &data, &error),
          TADWISE_OUT_OF_MEMORY, "on the GPU");
  expect_untouched(out);
}

RUN_ON_EVERY_TARGET(ENTRY(every_call_refuses_every_bad_descriptor), ENTRY(softmax_arguments),
                    ENTRY(reduce_arguments), ENTRY(calls_on_vast_views),
                    ENTRY(objects_and_settings), ENTRY(memory),
                    ENTRY(memory_that_the_gpu_cannot_reach))
