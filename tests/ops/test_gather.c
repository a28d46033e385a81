#include "support/apply.h"
#include "support/indexed.h"

TEST(known_answers) {
  Call* call =
      call_of("", "y = gather(t, i); z = take_along_axis(t, i - 1, fill=-7)", "y=i32[4] z=i32[4]");
  add_operand(&call->in, "t", ARRAY(TADWISE_I16, 10, 20, 30));
  add_operand(&call->in, "i", ARRAY(TADWISE_U8, 2, 0, 0, 1));
  applied(call);
  EXPECT(call->out.arrays[0], 30, 10, 10, 20);
  EXPECT(call->out.arrays[1], 20, -7, -7, 10);
}

TEST(tables_and_indices_of_every_dtype_and_view) {
  FOR_CASES(number, by_device(240, 45)) {
    const Shape shape = random_shape(1 + (int)random_below(3), 4000);
    const int axis = (int)random_below(shape.rank);
    const int64_t length = random_extent(100);
    const tadwise_dtype dtype = kDTypes[number % COUNT_OF(kDTypes)];
    const uint32_t all = (1U << shape.rank) - 1;
    const Shape table = with_extent(
        reduced_shape(shape, random_below(2) * (random_bits() & all), true), axis, length);
    const Shape indices = reduced_shape(shape, random_bits() & all, true);
    char body[64];
    sprintf(body, "y = gather(t, i, axis=%d)", axis);
    Call* call = new_call(body);
    add_operand(&call->in, "t", scrambled(input(dtype, table, random_arrangement())));
    add_operand(&call->in, "i",
                randomized(input(kDTypes[1 + random_below(8)], indices, random_arrangement()), 0,
                           (double)length));
    add_operand(&call->out, "y", output(dtype, shape, random_arrangement()));
    expect_formula(call);
  }
}

TEST(indices_of_every_form) {
  static const char* const kBodies[] = {
      "y = gather(t, 3)", "y = gather(t, k)", "y = gather(t, extent(1) - 1 - index(1)) + t",
      "y = gather(t, gather(i, i))", "y = gather(t, argmax(t)) - t",
      "y = gather(t, cumsum(t > 0) - 1, fill=nan)", "y = gather(t, i32(uniform(1) * 8))",
      "y = gather(t, i32(t > 0), axis=0)", "y = gather(t, i - 4, fill=t * 2)",
      "y = gather(t, i * 3, fill=mean(t))", "y = gather(t, i if i != 2 else 0) if i != 2 else 0",
      /* In 32 bits, these indices would wrap into the range. */
      "y = gather(t, i * 65536 * 65536, fill=9)", "y = gather(w, i) * gather(w, index(1) // 2)"};
  FOR_CASES(number, COUNT_OF(kBodies)) {
    Call* call = call_of("t=f32[5,8] i=i32[5,8]<8 w=bf16[8]", kBodies[number], "y=f32[5,8]");
    add_operand(&call->in, "k", host_scalar(TADWISE_I64, 6));
    expect_formula(call);
  }
}

TEST(a_table_may_be_the_output) {
  static const char* const kBodies[] = {
      "y = gather(x, extent(1) - 1 - index(1))",
      "y = gather(x, (index(0) + 1) % extent(0), axis=0) - mean(x)"};
  FOR_CASES(number, COUNT_OF(kBodies))
    expect_formula(call_of("x=f32[70,1030]", kBodies[number], "y=x"));
}

TEST(an_empty_table_gives_the_fill) {
  EXPECT(
      applied(call_of("t=f32[0] i=i32[2]", "y = gather(t, i, fill=5)", "y=f32[2]"))->out.arrays[0],
      5, 5);
}

/* The table's memory ends with its last element, so that a sanitizer sees a read past it. */
TEST(an_index_out_of_range_is_reported) {
  static const struct {
    const char *inputs, *body, *outputs;
  } kCalls[] = {{"i=i64[N,D]<37 t=f32[N,37]", "y = gather(t, i)", "y=f32[N,D]"},
                {"i=i64[N,1]<37 t=bf16[37,D]", "y = gather(t, i, axis=0)", "y=bf16[N,D]"},
                {"i=i64[N,D]<37 t=f32[37]", "y = gather(t, i) if 0 <= i < 37 else 0", "y=f32[N,D]"},
                {"i=i64[N,1]<37 t=f32[N,37]", "y = logsumexp(t) - gather(t, i)", "y=f32[N]"},
                {"i=i64[N,D]<37 t=f32[37]", "g = gather(t, i); y = g - mean(g)", "y=f32[N,D]"},
                {"i=i64[N,D]<37 t=f32[37]", "y = cumsum(gather(t, i), axis=0)", "y=f32[N,D]"}};
  static const int64_t kIndices[] = {37, -1, 1LL << 32, INT64_MIN, INT64_MAX};
  FOR_CASES(number, COUNT_OF(kCalls) * COUNT_OF(kIndices)) {
    const int form = number / COUNT_OF(kIndices);
    const int64_t wrong = kIndices[number % COUNT_OF(kIndices)];
    Call* call = sized_call((Sizes){.rows = 41, .length = form % 2 == 0 ? 1000 : 64},
                            kCalls[form].inputs, kCalls[form].body, kCalls[form].outputs);
    Array* indices = call->in.arrays[0];
    const int64_t place = number % 2 == 0 ? indices->count - 1 : random_below(indices->count);
    set(indices, place, wrong);
    char text[32];
    sprintf(text, "%lld", (long long)wrong);
    expect_out_of_range(run_apply(call), text, "37");
    fetch(call->out.arrays[0]);

    set(indices, place, 36);
    expect_formula(call);
  }
}

TEST(any_index_into_an_empty_table_is_reported) {
  Call* call = call_of("t=f32[3,0]", "y = gather(t, 5)", "y=f32[3,1]");
  expect_out_of_range(run_apply(call), "5", "0");
}

TEST(an_unsigned_index_is_not_taken_as_negative) {
  Call* call = call_of("t=f32[37]", "y = gather(t, i, fill=8)", "y=f32[2]");
  add_operand(&call->in, "i", ARRAY(TADWISE_U64, UINT64_MAX, 1ULL << 63));
  EXPECT(applied(call)->out.arrays[0], 8, 8);
}

/* Once apply's elements have been checked, they are what the other calls must store or reduce. */
TEST(the_other_calls_take_the_new_functions) {
  static const char* const kBodies[] = {
      "y = gather(t, i) + x", "y = gather(t, i - 3, fill=-1) * extent(1) / 256",
      "y = gather(t, 36) + uniform(3) + normal(4, index(1)) * x",
      "y = hypot(x, cbrt(x)) + asinh(x) + fmax(erfc(x), fmod(x, 0.75)) + signbit(gather(t, i))"};
  static const int64_t kShapes[][2] = {{200, 7}, {3, 5000}};
  FOR_CASES(number, COUNT_OF(kBodies) * COUNT_OF(kShapes)) {
    const int64_t* shape = kShapes[number / COUNT_OF(kBodies)];
    Call* call = sized_call((Sizes){.rows = shape[0], .length = shape[1]},
                            "x=f32[N,D] t=f32[N,37] i=i32[N,D]<37",
                            kBodies[number % COUNT_OF(kBodies)], "y=f32[N,D]");
    expect_formula(call);
    const Array* y = call->out.arrays[0];
    const tadwise_expr* expr = expr_of(call);
    const tadwise_tensor* in = tensors_of(&call->in);

    Array* out = output(TADWISE_F32, y->shape, DENSE);
    OK(tadwise_element_apply(stream, expr, in, 3, T(out), 1, &error));
    fetch(out);
    for (int64_t index = 0; index < y->count; ++index) expect_copied(y, index, out, index);

    const int32_t axis = number % 2;
    const tadwise_reduce_op op = TADWISE_SUM;
    Array* sums = output(TADWISE_F32, reduced_shape(y->shape, 1U << axis, false), DENSE);
    OK(tadwise_reduce_expr(stream, expr, in, 3, &axis, 1, &op, T(sums), 1, &error));
    expect_reduction(sum_of(y, NULL), TADWISE_F32, y->shape, 1U << axis, op, fetch(sums));

    OK(tadwise_softmax_expr(stream, expr, in, 3, 1 - axis, 0, T(out), NULL, &error));
    expect_softmax(sum_of(y, NULL), 1 - axis, 0, false, fetch(out), NULL);
  }
}

TEST(the_other_calls_report_an_index_out_of_range) {
  Call* call = call_of("t=f32[37] i=i32[4,50]<37", "y = gather(t, i)", "y=f32[4,50]");
  set(call->in.arrays[1], 123, 999);
  const tadwise_expr* expr = expr_of(call);
  const tadwise_tensor* in = tensors_of(&call->in);
  const tadwise_tensor* out = tensors_of(&call->out);
  const tadwise_tensor* sums = T(output(TADWISE_F32, SHAPE(4), DENSE));
  const tadwise_reduce_op op = TADWISE_SUM;
  expect_out_of_range(tadwise_element_apply(stream, expr, in, 2, out, 1, &error), "999", "37");
  expect_out_of_range(tadwise_softmax_expr(stream, expr, in, 2, 1, 0, out, NULL, &error), "999",
                      "37");
  expect_out_of_range(tadwise_reduce_expr(stream, expr, in, 2, call->axes, 1, &op, sums, 1, &error),
                      "999", "37");
}

RUN_ON_EVERY_TARGET(ENTRY(known_answers), ENTRY(tables_and_indices_of_every_dtype_and_view),
                    ENTRY(indices_of_every_form), ENTRY(a_table_may_be_the_output),
                    ENTRY(an_empty_table_gives_the_fill), ENTRY(an_index_out_of_range_is_reported),
                    ENTRY(any_index_into_an_empty_table_is_reported),
                    ENTRY(an_unsigned_index_is_not_taken_as_negative),
                    ENTRY(the_other_calls_take_the_new_functions),
                    ENTRY(the_other_calls_report_an_index_out_of_range))
