/* What tadwise_apply means at the edges, and what tadwise_apply_results says to allocate. */
#include "support/apply.h"

/* `wanted` lists the outputs with the dtypes and shapes that they must be given. */
static void expect_results(const char* inputs, const char* body, const char* wanted, Shape shape) {
  Call* call = call_of(inputs, body, wanted);
  describe("%s of %s", body, inputs);
  tadwise_result results[4];
  OK(tadwise_apply_results(expr_of(call), tensors_of(&call->in), call->in.count, call->axes, 1,
                           shape.extent, shape.rank, results, call->out.count, &error));
  for (int at = 0; at < call->out.count; ++at) {
    const Array* out = call->out.arrays[at];
    const tadwise_result* got = &results[at];
    if (got->dtype != out->dtype || got->ndim != out->shape.rank ||
        memcmp(got->shape, out->shape.extent, got->ndim * sizeof *got->shape) != 0) {
      fail_with("output %d is %s of rank %d, not %s", at, name_of(got->dtype), got->ndim,
                text_of(out));
    }
  }
}

typedef struct Row {
  const char *inputs, *body, *outputs;
} Row;

TEST(result_dtypes) {
  static const Row kRows[] = {
      /* A statistic is f32 at least, and does not widen the values that use it. */
      {"x=bf16[2,3] w=bf16[3]", "rs = rsqrt(mean(x * x) + 1e-6); y = x * rs * w",
       "y=bf16[2,3] rs=f32[2,1]"},
      {"x=f16[2,3]", "a = max(x); b = std(x); c = x - a", "a=f32[2,1] b=f32[2,1] c=f16[2,3]"},
      {"x=f64[2,3]", "a = norm(x); b = x / a", "a=f64[2,1] b=f64[2,3]"},
      {"x=bf16[2,3] w=f32[3]", "y = x * mean(w)", "y=bf16[2,3]"},
      {"x=bf16[2,3] w=bf16[2,1]", "y = w * mean(x)", "y=bf16[2,1]"},
      {"x=bf16[2,3] s=f64", "y = s * mean(x)", "y=f32[2,1]"},
      {"x=f32[2,3]", "y = bf16(mean(x))", "y=bf16[2,1]"},
      {"z=bf16[2,3] t=i64[2,1]", "a = logsumexp(z) - gather(z, t); b = gather(z, t)",
       "a=f32[2,1] b=bf16[2,3]"},
      /* Softmax and scans keep their argument's dtype. */
      {"x=bf16[2,3]", "a = softmax(x); b = log_softmax(x); c = cumsum(x); d = cummax(x)",
       "a=bf16[2,3] b=bf16[2,3] c=bf16[2,3] d=bf16[2,3]"},
      /* Integers and bools. */
      {"x=i8[2,3]", "a = sum(x); b = prod(x); c = max(x); d = mean(x)",
       "a=i64[2,1] b=i64[2,1] c=i8[2,1] d=f32[2,1]"},
      {"x=u8[2,3]", "a = cumsum(x); b = cumprod(x); c = cummin(x)",
       "a=i64[2,3] b=i64[2,3] c=u8[2,3]"},
      {"x=u64[2,3]", "a = sum(x); b = cumsum(x); c = argmax(x)",
       "a=u64[2,1] b=u64[2,3] c=i64[2,1]"},
      {"x=i32[2,3]", "y = mean(x)", "y=f64[2,1]"},
      {"x=f32[2,3]", "a = any(x); b = all(x); c = sum(x > 0); d = argmin(x)",
       "a=bool[2,1] b=bool[2,1] c=i64[2,1] d=i64[2,1]"},
      {"x=f32[2,3]", "a = extent(1); b = signbit(x); c = x", "a=i64[2,3] b=bool[2,3] c=f32[2,3]"},
      /* Counts, positions, extents, indices and seeds widen nothing. */
      {"x=bf16[2,3]", "a = x / sum(x > 0); b = x * argmax(x); c = x / extent(1)",
       "a=bf16[2,3] b=bf16[2,3] c=bf16[2,3]"},
      {"x=f32[2,3]", "y = sum(x) / sum(x > 0)", "y=f32[2,1]"},
      {"t=f16[2,3] i=u64[2,3]", "y = gather(t, i) * 2", "y=f16[2,3]"},
      {"t=i8[2,3] i=u64[2,3]", "y = gather(t, i) - 1", "y=i8[2,3]"},
      {"s=i64[2,1] c=u64[2,3]", "a = uniform(s, c); b = normal(s)", "a=f32[2,3] b=f32[2,3]"},
      {"x=bf16[2,3] s=i64", "y = x if uniform(s) > 0.1 else 0", "y=bf16[2,3]"}};
  for (int at = 0; at < COUNT_OF(kRows); ++at)
    expect_results(kRows[at].inputs, kRows[at].body, kRows[at].outputs, SCALAR_SHAPE);
}

TEST(result_shapes) {
  static const Row kRows[] = {
      {"x=f32[2,3,4]", "a = sum(x); b = sum(x, axis=(0, -1)); c = sum(x, axis=None); d = x - a",
       "a=f32[2,3,1] b=f32[1,3,1] c=f32[1,1,1] d=f32[2,3,4]"},
      /* An output that depends on no reduction has the call's shape. */
      {"x=f32[2,3] w=f32[3]", "a = w * 2; b = sum(w); c = cumsum(w); d = x",
       "a=f32[2,3] b=f32[1,1] c=f32[2,3] d=f32[2,3]"},
      {"x=f32[2,3] w=f32[3]", "a = w - mean(w); b = x", "a=f32[1,3] b=f32[2,3]"},
      {"x=f32[2,1] w=f32[3]", "a = sum(x) + index(1); b = w", "a=f32[2,3] b=f32[2,3]"},
      {"t=f32[9,4] i=i32[5,1]", "y = gather(t, i, axis=0)", "y=f32[5,4]"},
      {"t=f32[9,1,4] i=i32[5,2,1]", "y = sum(gather(t, i, axis=0), axis=1)", "y=f32[5,1,4]"},
      /* An input that is not read counts for the rank alone. */
      {"x=f32[3] unused=f32[7,5]", "y = x", "y=f32[1,3]"},
      {"x=f32[0,3]", "a = sum(x); b = sum(x, axis=0)", "a=f32[0,1] b=f32[1,3]"}};
  for (int at = 0; at < COUNT_OF(kRows); ++at)
    expect_results(kRows[at].inputs, kRows[at].body, kRows[at].outputs, SCALAR_SHAPE);
  expect_results("", "y = uniform(1)", "y=f32[4,5]", SHAPE(4, 5));
  expect_results("w=f32[5]", "y = w * uniform(1); s = sum(y)", "y=f32[4,5] s=f32[4,1]",
                 SHAPE(4, 1));
}

TEST(results_read_no_data) {
  const int64_t shape[] = {1 << 20, 1 << 20};
  const tadwise_tensor x = {NULL, TADWISE_CUDA, 5, 2, TADWISE_F16, shape, NULL, 0};
  tadwise_result result;
  OK(tadwise_apply_results(compile("x", NULL, "sum(x)"), &x, 1, (int32_t[]){0}, 1, NULL, 0, &result,
                           1, &error));
  assert_true(result.dtype == TADWISE_F32 && result.shape[0] == 1 && result.shape[1] == 1 << 20);
}

/* The output of a body whose x is [[1, 2, 4], [-3, 0, 9]]. */
static Array* of_matrix(const char* dtype, const char* body, const char* outputs) {
  char inputs[16];
  sprintf(inputs, "x=%s[2,3]", dtype);
  Call* call = call_of(inputs, body, outputs);
  for (int at = 0; at < 6; ++at) set(call->in.arrays[0], at, (Number[]){1, 2, 4, -3, 0, 9}[at]);
  return applied(call)->out.arrays[0];
}

/* These are small enough to work out without the reference interpreter. */
TEST(known_answers) {
  EXPECT(of_matrix("f32", "y = x - sum(x)", "y=f32[2,3]"), -6, -5, -3, -9, -6, 3);
  EXPECT(of_matrix("f32", "y = max(x, axis=0) - min(x)", "y=f32[2,3]"), 0, 1, 8, 4, 5, 12);
  EXPECT(of_matrix("f32", "y = var(x, axis=0)", "y=f32[3]"), 4, 1, 6.25);
  EXPECT(of_matrix("f32", "y = var(x, axis=0, ddof=1)", "y=f32[3]"), 8, 2, 12.5);
  EXPECT(of_matrix("f32", "y = std(x, axis=0)", "y=f32[1,3]"), 2, 1, 2.5);
  EXPECT(of_matrix("f32", "y = var(x, ddof=3)", "y=f32[2]"), INFINITY, INFINITY);
  EXPECT(of_matrix("i8", "y = cumprod(x)", "y=i64[2,3]"), 1, 2, 8, -3, 0, 0);
  EXPECT(of_matrix("i8", "y = cummin(x, axis=0)", "y=i8[2,3]"), 1, 2, 4, -3, 0, 4);
  EXPECT(of_matrix("f32", "y = argmax(x, axis=None) + 10 * argmin(x)", "y=i64[2]"), 5, 5);
  EXPECT(of_matrix("f32", "y = all(x) + 2 * any(x < 0)", "y=i32[2]"), 1, 2);
  /* An output of the call's rank is broadcast. */
  EXPECT(of_matrix("f32", "y = sum(x)", "y=f32[2,3]"), 7, 7, 7, 6, 6, 6);
  /* A reduction along an axis that its value does not span reduces one element. */
  EXPECT(of_matrix("f32", "y = sum(sum(x), axis=None)", "y=f32[]"), 13);
  EXPECT(of_matrix("f32", "y = sum(2) + sum(index(1)) + 0 * max(x)", "y=f32[2]"), 5, 5);
  EXPECT(of_matrix("f32", "y = cumsum(max(x))", "y=f32[2,3]"), 4, 4, 4, 9, 9, 9);
  EXPECT(of_matrix("f32", "y = softmax(max(x)) + var(max(x))", "y=f32[2]"), 1, 1);
  /* The outputs can give the call its shape. */
  EXPECT(applied(call_of("", "y = sum(index(1)) + extent(0)", "y=i64[2,3]"))->out.arrays[0], 5, 5,
         5, 5, 5, 5);
}

TEST(integer_sums_are_exact_in_64_bits) {
  Call* call = call_of("", "s = sum(x); c = cumsum(x)", "s=i64[1] c=i64[3]");
  add_operand(&call->in, "x", ARRAY(TADWISE_I64, INT64_MAX, 2, -1));
  EXPECT(applied(call)->out.arrays[0], INT64_MIN);
  EXPECT(call->out.arrays[1], INT64_MAX, INT64_MIN + 1, INT64_MIN);

  call = call_of("", "s = sum(x) // 4", "s=i32[1]");
  add_operand(&call->in, "x", ARRAY(TADWISE_I32, INT32_MAX, INT32_MAX, 2));
  EXPECT(applied(call)->out.arrays[0], 1 << 30);
}

/* 2^24 + 1 is rounded, which shows that the call computes in f32. */
TEST(an_index_or_a_count_leaves_the_call_in_f32) {
  Call* call = call_of("t=f32[1] i=i64[1]<1",
                       "y = (gather(t, i) * 0 + sum(t < 9) + 16777216) - 16777216", "y=f32[1]");
  EXPECT(applied(call)->out.arrays[0], 0);
}

TEST(empty_reductions_give_the_identity) {
  static const struct {
    const char *inputs, *body, *outputs;
    Number wanted;
  } kCases[] = {
      {"x=f32[2,0]", "y = sum(x) + 1", "y=f32[2]", 1},
      {"x=f32[2,0]", "y = prod(x) + norm(x)", "y=f32[2]", 1},
      {"x=f32[2,0]", "y = mean(x)", "y=f32[2]", NAN},
      {"x=f32[2,0]", "y = std(x)", "y=f32[2]", NAN},
      {"x=f32[2,0]", "y = max(x)", "y=f32[2]", -INFINITY},
      {"x=f32[2,0]", "y = logsumexp(x)", "y=f32[2]", -INFINITY},
      {"x=f32[2,0]", "y = 2 * all(x) + any(x)", "y=i32[2]", 2},
      {"x=i8[2,0]", "y = max(x)", "y=i64[2]", INT8_MIN},
      {"x=u16[2,0]", "y = min(x)", "y=i64[2]", UINT16_MAX},
      {"x=f32[2,0] w=f32[2,1]<1", "y = floor(w) + 3 + sum(softmax(x) + cumsum(x))", "y=f32[2]", 3}};
  FOR_CASES(number, COUNT_OF(kCases)) {
    Call* call = call_of(kCases[number].inputs, kCases[number].body, kCases[number].outputs);
    EXPECT(applied(call)->out.arrays[0], kCases[number].wanted, kCases[number].wanted);
  }
}

TEST(masked_rows_of_a_softmax) {
  Call* call = call_of(
      "", "p = softmax(x); z = softmax(x, zero_masked=True); l = log_softmax(x, zero_masked=True)",
      "p=f32[2] z=f32[2] l=f32[2]");
  add_operand(&call->in, "x", ARRAY(TADWISE_F32, -INFINITY, -INFINITY));
  EXPECT(applied(call)->out.arrays[0], NAN, NAN);
  EXPECT(call->out.arrays[1], 0, 0);
  EXPECT(call->out.arrays[2], -INFINITY, -INFINITY);
}

TEST(an_input_or_a_local_shadows_a_new_function) {
  Call* call = call_of("", "sum = mean + gather; y = sum * norm", "y=f32[1]");
  add_operand(&call->in, "mean", ARRAY(TADWISE_F32, 1));
  add_operand(&call->in, "gather", ARRAY(TADWISE_F32, 2));
  add_operand(&call->in, "norm", ARRAY(TADWISE_F32, 5));
  EXPECT(applied(call)->out.arrays[0], 15);
}

TEST(numpys_names_are_aliases) {
  static const char* const kBodies[] = {
      "y = arcsin(x) == asin(x) and arccos(x) == acos(x) and arctan(x) == atan(x) and arctan2(x, "
      "3) == atan2(x, 3)",
      "y = arcsinh(x) == asinh(x) and arccosh(x + 1) == acosh(x + 1) and arctanh(x) == atanh(x) "
      "and power(x, x) == x ** x"};
  FOR_CASES(number, COUNT_OF(kBodies))
    EXPECT(applied(call_of("x=f32[3]<1", kBodies[number], "y=bool[3]"))->out.arrays[0], 1, 1, 1);
}

/* A GPU's own conversions drop it. The second body takes it through the stages of a row, in f64. */
TEST(the_sign_of_an_input_nan_is_read) {
  static const tadwise_dtype kFloats[] = {TADWISE_F8_E4M3FN, TADWISE_F8_E5M2, TADWISE_F16,
                                          TADWISE_BF16,      TADWISE_F32,     TADWISE_F64};
  static const char* const kCalls[][2] = {
      {"s = signbit(x); y = copysign(2, x)", "s=bool[4] y=f32[4]"},
      {"s = signbit(x); y = copysign(sum(isnan(x)), x)", "s=bool[4] y=f64[4]"}};
  FOR_CASES(number, COUNT_OF(kFloats) * COUNT_OF(kCalls)) {
    const char* const* texts = kCalls[number % COUNT_OF(kCalls)];
    Call* call = call_of("", texts[0], texts[1]);
    Array* x =
        add_operand(&call->in, "x", ARRAY(kFloats[number / COUNT_OF(kCalls)], 0, NAN, -0.0, 1));
    set_bits(x, 0, UINT64_MAX); /* a negative NaN in every dtype */
    EXPECT(applied(call)->out.arrays[0], 1, 0, 1, 0);
    EXPECT(call->out.arrays[1], -2, 2, -2, 2);
  }
}

/* The reference must be tight, or the other suites would pass wrong results. */
TEST(the_reference_allows_no_more_than_the_bounds) {
  Call* call =
      call_of("", "a = x * rsqrt(mean(x * x)); b = cumsum(x) * x; c = softmax(x); d = x * 0.1",
              "a=f32[2] b=f32[2] c=f32[2] d=f32[2]");
  add_operand(&call->in, "x", ARRAY(TADWISE_F32, 1, 7));
  assert_true(is_bounded(call));
  const Number wanted[] = {1.4L, 56, 1 / (1 + expl(-6)), 7 * 0.1F};
  const Number bounds[] = {3e-6L, 4.2e-6L, 2.1e-5L, 0};
  for (int at = 0; at < 4; ++at) {
    const Interval allowed = call->wanted[at][1];
    assert_true(contains(allowed, wanted[at]));
    assert_true(allowed.high - allowed.low <= 2 * bounds[at] * wanted[at]);
  }
}

TEST(a_negative_narrow_integer_is_the_largest_u64) {
  Array* out = output(TADWISE_I64, SCALAR_SHAPE, DENSE);
  OK(tadwise_reduce_expr(stream, compile("x", NULL, "i8(x)"), T(ARRAY(TADWISE_U64, 1, 200, 3, 4)),
                         1, (int32_t[]){0}, 1, (tadwise_reduce_op[]){TADWISE_ARGMAX}, T(out), 1,
                         &error));
  EXPECT(out, 1);
}

RUN_ON_EVERY_TARGET(ENTRY(a_negative_narrow_integer_is_the_largest_u64), ENTRY(result_dtypes),
                    ENTRY(result_shapes), ENTRY(results_read_no_data), ENTRY(known_answers),
                    ENTRY(integer_sums_are_exact_in_64_bits),
                    ENTRY(an_index_or_a_count_leaves_the_call_in_f32),
                    ENTRY(empty_reductions_give_the_identity), ENTRY(masked_rows_of_a_softmax),
                    ENTRY(an_input_or_a_local_shadows_a_new_function),
                    ENTRY(numpys_names_are_aliases), ENTRY(the_sign_of_an_input_nan_is_read),
                    ENTRY(the_reference_allows_no_more_than_the_bounds))
