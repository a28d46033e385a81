/* A bad text, axis or shape gets a clear refusal from tadwise_apply, and nothing is written. */
#include "support/apply.h"

static void expect_refused(Call* call, tadwise_status status, const char* words) {
  REFUSED(run_apply(call), status, words);
  for (int at = 0; at < call->out.count; ++at) expect_untouched(call->out.arrays[at]);
}

TEST(habits_from_elsewhere_get_the_spelling_to_use) {
  static const struct {
    const char *body, *words;
  } kCases[] = {{"sum(x, dim=0)", "axis="},
                {"sum(x, 0)", "axis="},
                {"softmax(x, -1)", "axis="},
                {"x.mean()", "mean(x)"},
                {"x[i]", "gather("},
                {"amax(x)", "max"},
                {"amin(x)", "min"},
                {"sum(x, keepdims=False)", "keepdims"},
                {"sum(x, axis=i)", "literal"},
                {"sum(x, axis=0.5)", "literal"},
                {"sum(x, axis=0, axis=1)", "axis"},
                {"sum(axis=0, x)", "keyword"},
                {"sum(x, ddof=1)", "ddof"},
                {"var(x, ddof=i)", "literal"},
                {"sum(x, fill=0)", "fill"},
                {"sum(x, zero_masked=True)", "zero_masked"},
                {"exp(x, axis=0)", "axis"},
                {"max(x, i, axis=0)", "axis"},
                {"sum()", "argument"},
                {"gather(x)", "argument"},
                {"gather(x * 2, i)", "input"},
                {"t = x * 2; gather(t, i)", "input"},
                {"gather(x, i, axis=(0, 1))", "axis"},
                {"uniform()", "a seed"},
                {"uniform(1, 2, 3)", "a seed"},
                {"gather(x, index(1) / 2)", "integer"},
                {"extent(i)", "literal"}};
  for (int at = 0; at < COUNT_OF(kCases); ++at) {
    describe("%s", kCases[at].body);
    tadwise_expr* expr = NULL;
    REFUSED(tadwise_expr_compile("x, i", NULL, kCases[at].body, &expr, &error),
            TADWISE_BAD_EXPRESSION, kCases[at].words);
  }
}

typedef struct BadCall {
  const char *inputs, *body, *outputs, *words;
} BadCall;

static void expect_invalid(const BadCall* calls, int count) {
  for (const BadCall* bad = calls; bad < calls + count; ++bad)
    expect_refused(call_of(bad->inputs, bad->body, bad->outputs), TADWISE_INVALID_ARGUMENT,
                   bad->words);
}

TEST(bad_axes_and_positions) {
  static const BadCall kCalls[] = {
      {"x=f32[2,3]", "y = sum(x, axis=2)", "y=f32[2,3]", "axis 2"},
      {"x=f32[2,3]", "y = softmax(x, axis=-3)", "y=f32[2,3]", "axis -3"},
      {"x=f32[2,3]", "y = sum(x, axis=(1, -1))", "y=f32[2,3]", "repeated"},
      {"x=f32[2,3]", "y = cumsum(x, axis=None)", "y=f32[2,3]", "one axis"},
      {"x=f32[2,3]", "y = x * extent(2)", "y=f32[2,3]", "axis 2"},
      {"x=f32[2,3]", "y = gather(x, 0, axis=2)", "y=f32[2,3]", "axis 2"},
      {"x=f32[2,0]", "y = argmax(x)", "y=i64[2,1]", "empty"},
      {"x=f32[2,3]", "y = argmax(x)", "y=f32[2,1]", "need an integer"},
      {"x=f32[2,300]", "y = argmin(x)", "y=u8[2,1]", "last index, 299"}};
  expect_invalid(kCalls, COUNT_OF(kCalls));
}

TEST(bad_axes_in_the_call) {
  static const struct {
    const char* body;
    int32_t axes[2];
    int32_t count;
    const char* words;
  } kCases[] = {{"y = sum(x)", {0}, 0, "axis"},
                {"y = cumsum(x)", {0}, 0, "axis"},
                {"y = softmax(x)", {0}, 0, "axis"},
                {"y = cumsum(x)", {0, 1}, 2, "one axis"},
                {"y = cummax(x)", {0}, TADWISE_ALL_AXES, "one axis"},
                {"y = sum(x)", {2}, 1, "axis 2"},
                {"y = sum(x)", {0, -2}, 2, "repeated"},
                {"y = sum(x)", {0}, -2, "axis_count -2"}};
  for (int at = 0; at < COUNT_OF(kCases); ++at) {
    Call* call = call_of("x=f32[2,3]", kCases[at].body, "y=f32[2,3]");
    memcpy(call->axes, kCases[at].axes, sizeof kCases[at].axes);
    call->axis_count = kCases[at].count;
    expect_refused(call, TADWISE_INVALID_ARGUMENT, kCases[at].words);
  }
}

TEST(bad_shapes) {
  static const BadCall kCalls[] = {
      {"x=f32[2,3] w=f32[4]", "y = x * sum(w)", "y=f32[2,3]", "[4]"},
      {"x=f32[2,3]", "y = sum(x)", "y=f32[4,1]", "[4, 1]"},
      /* The first output is right, and must not be written either. */
      {"x=f32[2,3]", "a = x; b = x - sum(x)", "a=f32[2,3] b=f32[2,1]", "[2, 1]"},
      {"x=f32[2,3]", "a = x; b = sum(x)", "a=f32[2,3] b=f32[3]", "[3]"},
      {"x=f32[2,3]", "y = sum(x, axis=None)", "y=f32[3]", "[3]"},
      {"x=f32[2,3]", "y = sum(x)", "y=f32[]", "[]"},
      {"x=f32[2,3,4]", "y = sum(x, axis=1)", "y=f32[4,2]", "[4, 2]"},
      {"t=f32[2,9] i=i32[3,1]<9", "y = gather(t, i)", "y=f32[3,1]", "does not broadcast"}};
  expect_invalid(kCalls, COUNT_OF(kCalls));
}

/* The call has no elements, but the scan's value would have 2^64. */
TEST(a_count_that_overflows_beside_an_empty_axis) {
  Call* call = call_of("a=f32[0,1,1] b=f32[1,1,1] c=f32[1,1,1]",
                       "e = a; s = sum(cumsum(b * c), axis=None)", "e=f32[0,1,1] s=f32[1,1,1]");
  tensors_of(&call->in);
  tadwise_tensor* inputs = call->in.tensors;
  inputs[1].shape = (int64_t[]){1, 1LL << 32, 1};
  inputs[2].shape = (int64_t[]){1, 1, 1LL << 32};
  inputs[1].strides = inputs[2].strides = (int64_t[]){0, 0, 0};
  INVALID(tadwise_apply(stream, expr_of(call), inputs, 3, call->axes, 1, tensors_of(&call->out), 2,
                        &error),
          "overflows");
  expect_untouched(call->out.arrays[1]);
}

TEST(silent_traps_of_a_gather) {
  static const BadCall kCalls[] = {
      {"t=f32[3] i=i32[3,1]<3", "y = gather(t, i, axis=0)", "y=f32[3,3]", "axis"},
      {"t=f32[] i=i32[3]<1", "y = gather(t, i)", "y=f32[3]", "axis"},
      {"z=f32[3,3] labels=i64[3]<3", "y = logsumexp(z) - gather(z, labels)", "y=f32[3,3]", "rank"},
      {"z=f32[3,3] labels=i64[3]<2", "y = gather(z, labels + 1)", "y=f32[3,3]", "rank"},
      {"t=f32[2,8]", "y = sum(gather(t, index(1)))", "y=f32[2,1]", "index("},
      {"t=f32[2,8]", "y = gather(t, extent(1) - 1)", "y=f32[2,1]", "extent("}};
  expect_invalid(kCalls, COUNT_OF(kCalls));
}

TEST(indices_seeds_and_counters_are_integers) {
  static const char* const kBodies[] = {"y = gather(x, x)", "y = uniform(x)", "y = normal(1, x)"};
  for (int at = 0; at < COUNT_OF(kBodies); ++at)
    expect_refused(call_of("x=f32[2,3]", kBodies[at], "y=f32[2,3]"), TADWISE_BAD_EXPRESSION,
                   "integer");
}

TEST(outputs_that_overlap_each_other) {
  Call* call = call_of("x=f32[2,3]", "a = x; b = x - sum(x)", "a=f32[2,3]");
  add_operand(&call->out, "b", call->out.arrays[0]);
  expect_refused(call, TADWISE_INVALID_ARGUMENT, "overlap");
}

TEST(the_other_calls_send_reductions_and_scans_to_apply) {
  static const char* const kBodies[] = {"y = x - mean(x)", "y = x / max(x)",
                                        "y = cumsum(x, axis=0)", "y = softmax(x)",
                                        "y = gather(x, argmax(x)) + x"};
  const tadwise_reduce_op op = TADWISE_SUM;
  for (int at = 0; at < COUNT_OF(kBodies); ++at) {
    describe("%s", kBodies[at]);
    Call* call = call_of("x=f32[2,3]", kBodies[at], "y=f32[2,3]");
    const tadwise_expr* expr = expr_of(call);
    const tadwise_tensor* x = tensors_of(&call->in);
    const tadwise_tensor* y = tensors_of(&call->out);
    INVALID(tadwise_element_apply(stream, expr, x, 1, y, 1, &error), "tadwise_apply");
    INVALID(tadwise_softmax_expr(stream, expr, x, 1, 1, 0, y, NULL, &error), "tadwise_apply");
    INVALID(tadwise_reduce_expr(stream, expr, x, 1, NULL, 0, &op, y, 1, &error), "tadwise_apply");
    expect_untouched(call->out.arrays[0]);
  }
}

TEST(bad_arguments_of_apply_results) {
  const tadwise_expr* expr = compile("x", NULL, "sum(x * uniform(1))");
  const tadwise_tensor* x = T(input(TADWISE_F32, SHAPE(2, 1), DENSE));
  const int32_t axis = 1;
  tadwise_result result = {.ndim = -7};
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 1, NULL, 0, NULL, 1, &error), "results is NULL");
  INVALID(tadwise_apply_results(expr, NULL, 1, &axis, 1, NULL, 0, &result, 1, &error), "is NULL");
  INVALID(tadwise_apply_results(expr, x, 1, NULL, 1, NULL, 0, &result, 1, &error), "axes is NULL");
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 1, NULL, 2, &result, 1, &error), "NULL");
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 1, NULL, 0, &result, 2, &error), "output");
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 0, NULL, 0, &result, 1, &error), "axis");
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 1, (int64_t[]){3, 1}, 2, &result, 1, &error),
          "[3, 1]");
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 1, (int64_t[]){-1}, 1, &result, 1, &error),
          "negative");
  /* Neither the input nor the result would tell tadwise_apply that there are five columns. */
  INVALID(tadwise_apply_results(expr, x, 1, &axis, 1, (int64_t[]){5}, 1, &result, 1, &error),
          "shape");
  assert_int_equal(result.ndim, -7);
}

RUN_ON_EVERY_TARGET(ENTRY(habits_from_elsewhere_get_the_spelling_to_use),
                    ENTRY(bad_axes_and_positions), ENTRY(bad_axes_in_the_call), ENTRY(bad_shapes),
                    ENTRY(a_count_that_overflows_beside_an_empty_axis),
                    ENTRY(silent_traps_of_a_gather), ENTRY(indices_seeds_and_counters_are_integers),
                    ENTRY(outputs_that_overlap_each_other),
                    ENTRY(the_other_calls_send_reductions_and_scans_to_apply),
                    ENTRY(bad_arguments_of_apply_results))
