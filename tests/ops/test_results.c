/* What tadwise_element_results and tadwise_reduce_results say to allocate. */
#include "support/array.h"

/* It has no data, and is on a GPU that need not exist. */
#define DESCRIBED(dtype, ...)                                              \
  ((tadwise_tensor){NULL, TADWISE_CUDA, 5, SHAPE(__VA_ARGS__).rank, dtype, \
                    (int64_t[]){__VA_ARGS__}, NULL, 0})

static void expect_result(const tadwise_result* got, tadwise_dtype dtype, Shape shape) {
  assert_string_equal(name_of(got->dtype), name_of(dtype));
  assert_int_equal(got->ndim, shape.rank);
  for (int axis = 0; axis < shape.rank; ++axis)
    assert_int_equal(got->shape[axis], shape.extent[axis]);
}

TEST(elementwise_outputs_take_the_broadcast_shape) {
  const tadwise_tensor inputs[] = {DESCRIBED(TADWISE_F16, 4, 1), DESCRIBED(TADWISE_U8, 3)};
  tadwise_result results[2];
  OK(tadwise_element_results(compile("a, b", "y, z", "y = a * b; z = b > 1"), inputs, 2, results, 2,
                             &error));
  expect_result(&results[0], TADWISE_F16, SHAPE(4, 3));
  expect_result(&results[1], TADWISE_BOOL, SHAPE(4, 3));
  /* tadwise_element_apply broadcasts an input even if the text does not read it. */
  OK(tadwise_element_results(compile("a, b", NULL, "b"), inputs, 2, results, 1, &error));
  expect_result(&results[0], TADWISE_U8, SHAPE(4, 3));
  OK(tadwise_element_results(NULL, inputs, 1, results, 1, &error));
  expect_result(&results[0], TADWISE_F16, SHAPE(4, 1));
}

TEST(a_table_does_not_broadcast_along_its_gathered_axis) {
  const tadwise_tensor inputs[] = {DESCRIBED(TADWISE_F32, 100, 8), DESCRIBED(TADWISE_I64, 5, 1)};
  const tadwise_expr* lookup = compile("t, i", NULL, "gather(t, i, axis=0)");
  tadwise_result result;
  OK(tadwise_element_results(lookup, inputs, 2, &result, 1, &error));
  expect_result(&result, TADWISE_F32, SHAPE(5, 8));
  OK(tadwise_reduce_results(lookup, inputs, 2, (int32_t[]){-1}, 1, (int32_t[]){TADWISE_SUM}, 0,
                            &result, 1, &error));
  expect_result(&result, TADWISE_F32, SHAPE(5));
}

TEST(reductions_have_numpys_dtypes) {
  enum { kOps = 13 };
  static const tadwise_reduce_op kOrder[kOps] = {
      TADWISE_SUM,      TADWISE_ASUM,   TADWISE_PROD,  TADWISE_MAX,   TADWISE_MIN,
      TADWISE_AMAX,     TADWISE_AMIN,   TADWISE_MEAN,  TADWISE_NORM2, TADWISE_LOGSUMEXP,
      TADWISE_VARIANCE, TADWISE_ARGMAX, TADWISE_ARGMIN};
  /* The values' dtype, and those of a sum and of a mean. */
  static const tadwise_dtype kRows[][3] = {
      {TADWISE_BOOL, TADWISE_I64, TADWISE_F64},   {TADWISE_I8, TADWISE_I64, TADWISE_F64},
      {TADWISE_U16, TADWISE_U64, TADWISE_F64},    {TADWISE_I64, TADWISE_I64, TADWISE_F64},
      {TADWISE_BF16, TADWISE_BF16, TADWISE_BF16}, {TADWISE_F64, TADWISE_F64, TADWISE_F64}};
  for (int row = 0; row < COUNT_OF(kRows); ++row) {
    const tadwise_dtype* dtypes = kRows[row];
    const tadwise_tensor x = DESCRIBED(dtypes[0], 2, 3);
    tadwise_result results[kOps];
    OK(tadwise_reduce_results(NULL, &x, 1, (int32_t[]){0}, 1, kOrder, 0, results, kOps, &error));
    for (int at = 0; at < kOps; ++at) {
      expect_result(&results[at],
                    at < 3    ? dtypes[1]
                    : at < 7  ? dtypes[0]
                    : at < 11 ? dtypes[2]
                              : TADWISE_I64,
                    SHAPE(3));
    }
  }
}

TEST(reduced_axes_are_dropped_or_kept) {
  const tadwise_tensor x = DESCRIBED(TADWISE_F32, 2, 0, 5);
  const tadwise_expr* pair = compile("x", "a, b", "a = x; b = x > 0");
  const tadwise_reduce_op ops[] = {TADWISE_MAX, TADWISE_SUM};
  const int32_t axes[] = {-1, 0};
  tadwise_result results[2];
  OK(tadwise_reduce_results(pair, &x, 1, axes, 2, ops, 0, results, 2, &error));
  expect_result(&results[0], TADWISE_F32, SHAPE(0));
  expect_result(&results[1], TADWISE_I64, SHAPE(0));
  OK(tadwise_reduce_results(pair, &x, 1, axes, 2, ops, TADWISE_RESULTS_KEEP_AXES, results, 2,
                            &error));
  expect_result(&results[0], TADWISE_F32, SHAPE(1, 0, 1));
  OK(tadwise_reduce_results(pair, &x, 1, NULL, 0, ops, 0, results, 2, &error));
  expect_result(&results[0], TADWISE_F32, SHAPE(2, 0, 5));
  OK(tadwise_reduce_results(pair, &x, 1, NULL, TADWISE_ALL_AXES, ops, 0, results, 2, &error));
  assert_int_equal(results[1].ndim, 0);
}

TEST(bad_questions_are_refused_and_write_nothing) {
  const tadwise_tensor x[] = {DESCRIBED(TADWISE_F32, 2, 3), DESCRIBED(TADWISE_F32, 4)};
  const tadwise_expr* sum = compile("a, b", NULL, "a + b");
  const tadwise_expr* pair = compile("x", "a, b", "a = x; b = x");
  const tadwise_reduce_op ops[] = {TADWISE_SUM, 99};
  const int32_t axes[] = {1, -1, 2};
  tadwise_result results[2] = {{.ndim = -7}};
  INVALID(tadwise_element_results(sum, x, 2, results, 1, &error), "does not broadcast");
  INVALID(tadwise_element_results(sum, x, 1, results, 1, &error), "inputs");
  INVALID(tadwise_element_results(pair, x, 1, results, 1, &error), "output");
  INVALID(tadwise_element_results(NULL, x, 1, NULL, 1, &error), "results is NULL");
  INVALID(tadwise_element_results(compile("x", NULL, "sum(x)"), x, 1, results, 1, &error),
          "tadwise_apply");
  INVALID(tadwise_reduce_results(NULL, x, 1, axes, 2, ops, 0, results, 1, &error), "repeated");
  INVALID(tadwise_reduce_results(NULL, x, 1, axes + 2, 1, ops, 0, results, 1, &error), "axis 2");
  INVALID(tadwise_reduce_results(NULL, x, 1, axes, 1, ops, 0, results, 2, &error), "unknown op 99");
  INVALID(tadwise_reduce_results(NULL, x, 1, axes, 1, NULL, 0, results, 1, &error), "ops is NULL");
  INVALID(tadwise_reduce_results(NULL, x, 1, axes, 1, ops, 0, NULL, 1, &error), "results is NULL");
  INVALID(tadwise_reduce_results(NULL, x, 1, axes, 1, ops, 2, results, 1, &error), "flags");
  INVALID(tadwise_reduce_results(pair, x, 1, axes, 1, ops, 0, results, 1, &error), "output");
  assert_int_equal(results[0].ndim, -7);
}

RUN_ON_EVERY_TARGET(ENTRY(elementwise_outputs_take_the_broadcast_shape),
                    ENTRY(a_table_does_not_broadcast_along_its_gathered_axis),
                    ENTRY(reductions_have_numpys_dtypes), ENTRY(reduced_axes_are_dropped_or_kept),
                    ENTRY(bad_questions_are_refused_and_write_nothing))
