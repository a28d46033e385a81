#include "support/apply.h"
#include "support/reference.h"

static Array* apply(const char* body, Array* a, Array* b, tadwise_dtype dtype) {
  Array* out = output(dtype, a->shape, DENSE);
  describe("%s", body);
  OK(tadwise_element_apply(stream, compile("a, b", NULL, body),
                           (tadwise_tensor[]){tensor(a), tensor(b == NULL ? a : b)}, 2, T(out), 1,
                           &error));
  return out;
}

TEST(several_outputs_over_any_views) {
  const tadwise_expr* expr =
      compile("a, b, c", "p, q", "t = a * b; p = t - c; q = t < c or index(0) == 1");
  FOR_CASES(number, 150) {
    const Shape shape = random_shape(1 + number % 4, 50000);
    const bool mixes = number % 3 == 0;
    const tadwise_dtype dtype = kCommonFloats[random_below(3)];
    Array* in[3];
    tadwise_tensor inputs[3];
    for (int at = 0; at < 3; ++at) {
      in[at] =
          input(mixes ? PICK(((tadwise_dtype[]){TADWISE_U8, TADWISE_I16, TADWISE_F16, TADWISE_F32}))
                      : dtype,
                random_below(2) == 0 ? shape : random_broadcast(shape), random_arrangement());
      inputs[at] = tensor(randomized(in[at], -20, 20));
    }
    Array* p = output(dtype, shape, random_arrangement());
    Array* q = output(number % 2 == 0 ? TADWISE_BOOL : dtype, shape, random_arrangement());
    describe("%s, %s, %s to %s, %s", text_of(in[0]), text_of(in[1]), text_of(in[2]), text_of(p),
             text_of(q));
    OK(tadwise_element_apply(stream, expr, inputs, 3, (tadwise_tensor[]){tensor(p), tensor(q)}, 2,
                             &error));
    fetch(p);
    fetch(q);
    for (int64_t index = 0; index < p->count; ++index) {
      const Number product =
          (float)(get_broadcast(in[0], shape, index) * get_broadcast(in[1], shape, index));
      const Number c = get_broadcast(in[2], shape, index);
      expect_near(p, index, (float)(product - c), 0);
      expect_same(q, index, product < c || index / (p->count / shape.extent[0]) == 1);
    }
  }
}

/* The first result is also an operand of the second, and its memory ends with its last element, so
 * that sanitizers see a read past it. */
TEST(a_short_output_that_is_used_again) {
  Array* a = filled(input(TADWISE_F32, SHAPE(20), DENSE), 2.5);
  Array* outs[] = {input(TADWISE_F32, SHAPE(20), DENSE), output(TADWISE_F32, SHAPE(20), DENSE)};
  OK(tadwise_element_apply(stream, compile("a", "y, z", "y = floor(a); z = y * 3"), T(a), 1,
                           (tadwise_tensor[]){tensor(outs[0]), tensor(outs[1])}, 2, &error));
  expect_same(download(outs[0]), 19, 2);
  expect_same(fetch(outs[1]), 19, 6);
}

TEST(thirty_two_operands) {
  char names[256] = "";
  char body[256] = "0";
  tadwise_tensor inputs[31];
  for (int at = 0; at < 31; ++at) {
    sprintf(names + strlen(names), "x%d,", at);
    sprintf(body + strlen(body), "+x%d", at);
    inputs[at] =
        tensor(filled(input(TADWISE_F16, SHAPE(40, 50), at % 2 == 0 ? DENSE : REVERSED), at));
  }
  Array* out = output(TADWISE_F32, SHAPE(40, 50), DENSE);
  OK(tadwise_element_apply(stream, compile(names, NULL, body), inputs, 31, T(out), 1, &error));
  fetch(out);
  for (int64_t index = 0; index < out->count; ++index) expect_same(out, index, 465);
}

TEST(an_expression_at_the_size_limit) {
  char* body = (char*)new_numbers(4096);
  for (int turn = 0; turn < 682; ++turn) strcat(body, "a = sin(a) / 2 + b\n");
  Array* out = fetch(apply(strcat(body, "a"), ARRAY(TADWISE_F32, 0, 1, 2),
                           ARRAY(TADWISE_F32, 0.25, 1, 2), TADWISE_F32));
  for (int index = 0; index < 3; ++index) {
    Number a = index;
    for (int turn = 0; turn < 682; ++turn) a = sinl(a) / 2 + (index == 0 ? 0.25L : index);
    expect_near(out, index, a, 1e-6);
  }
}

TEST(integers_never_trap) {
  Array* a = ARRAY(TADWISE_I32, 7, INT32_MIN, -7, 7, -1);
  Array* b = ARRAY(TADWISE_I32, 0, -1, 2, -2, -3);
  EXPECT(apply("a % b", a, b, TADWISE_I32), 0, 0, 1, -1, -1);
  EXPECT(apply("a // b", a, b, TADWISE_I32), 0, INT32_MIN, -4, -4, 0);
  EXPECT(apply("a ** b", a, b, TADWISE_I32), 1, 0, 49, 0, -1);
  EXPECT(apply("a << b * 16", a, b, TADWISE_I32), 7, 0, 0, 0, 0);
  EXPECT(apply("a >> b * 16", a, b, TADWISE_I32), 7, -1, -1, 0, -1);
  EXPECT(apply("abs(a)", a, b, TADWISE_I32), 7, INT32_MIN, 7, 7, 1);
}

TEST(floats_divide_as_in_python) {
  Array* a = ARRAY(TADWISE_F64, 7.5, -7.5, 7.5, 1, -1, 6, 1);
  Array* b = ARRAY(TADWISE_F64, 2, 2, -2, 0, INFINITY, -3, 0.1);
  EXPECT(apply("a % b", a, b, TADWISE_F64), 1.5, 0.5, -0.5, NAN, INFINITY, -0.0,
         0.09999999999999995);
  EXPECT(apply("a // b", a, b, TADWISE_F64), 3, -4, -4, INFINITY, -1, -2, 9);
}

TEST(min_and_max_pass_nan_on_and_order_the_zeros) {
  FOR_CASES(number, 2) {
    const tadwise_dtype dtype = kCommonFloats[2 + number];
    Array* a = ARRAY(dtype, NAN, 1, 0.0, -0.0, -3);
    Array* b = ARRAY(dtype, 1, NAN, -0.0, 0.0, 2);
    EXPECT(apply("min(a, b)", a, b, dtype), NAN, NAN, -0.0, -0.0, -3);
    EXPECT(apply("maximum(a, b)", a, b, dtype), NAN, NAN, 0.0, 0.0, 2);
    EXPECT(apply("relu(a)", a, b, dtype), NAN, 1, 0.0, 0.0, 0.0);
    EXPECT(apply("max(a, b)", a, host_scalar(dtype, -0.0), dtype), NAN, 1, 0.0, -0.0, -0.0);
    EXPECT(apply("max(a, b)", a, host_scalar(dtype, NAN), dtype), NAN, NAN, NAN, NAN, NAN);
    EXPECT(apply("clip(a, -1, 0.5)", a, b, dtype), NAN, 0.5, 0.0, -0.0, -1);
  }
}

TEST(arithmetic_is_not_fused) {
  Array* a = ARRAY(TADWISE_F32, 1 + 0x1p-12);
  EXPECT(apply("a * a - 1", a, NULL, TADWISE_F32), 0x1p-11);
  EXPECT(apply("fma(a, a, -1)", a, NULL, TADWISE_F32), 0x1p-11 + 0x1p-24);
}

TEST(types_follow_the_dtypes_and_the_text) {
  Array* bytes = ARRAY(TADWISE_U8, 200);
  Array* odd = ARRAY(TADWISE_I32, 16777217);
  Array* big = ARRAY(TADWISE_U64, 0xFFFFFFFFFFFFFFFFULL);
  Array* one = ARRAY(TADWISE_F32, 1);
  EXPECT(apply("a + 100", bytes, NULL, TADWISE_I16), 300);
  EXPECT(apply("a + 100", bytes, NULL, TADWISE_U8), 44);
  EXPECT(apply("u8(a + 100) + 1", bytes, NULL, TADWISE_I16), 45);
  EXPECT(apply("a * 1.0", odd, NULL, TADWISE_I32), 16777217);
  EXPECT(apply("f32(a) * 1.0", odd, NULL, TADWISE_I32), 16777216);
  EXPECT(apply("a * 256", odd, NULL, TADWISE_I32), 256);
  EXPECT(apply("a * 256", odd, NULL, TADWISE_I64), 4294967552);
  EXPECT(apply("a * 256", odd, NULL, TADWISE_U64), 4294967552);
  EXPECT(apply("a > 1", big, NULL, TADWISE_BOOL), 1);
  EXPECT(apply("a + u64(b)", big, ARRAY(TADWISE_I8, -1), TADWISE_U64), 0xFFFFFFFFFFFFFFFEULL);
  EXPECT(apply("f64(b) + (a > 0)", big, ARRAY(TADWISE_I8, -3), TADWISE_F64), -2);
  EXPECT(apply("(a + b) - a", one, host_scalar(TADWISE_F64, 1e-10), TADWISE_F32), 0);
  EXPECT(apply("(a + b) - a", one, ARRAY(TADWISE_F64, 0x1p-40), TADWISE_F32), 0x1p-40);
  EXPECT(apply("f16(a / 3) * 3", one, NULL, TADWISE_F32), 0.999755859375);
  EXPECT(apply("a ** -2.0", ARRAY(TADWISE_I32, 1, 2, 3), NULL, TADWISE_F32), 1, 0.25, 1.0L / 9);
  EXPECT(apply("~a", ARRAY(TADWISE_BOOL, 1, 0), NULL, TADWISE_I8), 0, 1);
  EXPECT(apply("a + a", ARRAY(TADWISE_BOOL, 1, 0), NULL, TADWISE_I8), 2, 0);
  Array* out = output(TADWISE_U64, SHAPE(1), DENSE);
  REFUSED(tadwise_element_apply(stream, compile("a, b", NULL, "a + b"),
                                (tadwise_tensor[]){tensor(big), tensor(odd)}, 2, T(out), 1, &error),
          TADWISE_BAD_EXPRESSION, "needs a cast");
}

TEST(result_dtypes_are_those_of_numpy) {
  const struct {
    const char* body;
    tadwise_dtype a, b;
    int b_rank;
    tadwise_dtype wanted;
  } cases[] = {{"a * b + 0.5", TADWISE_BF16, TADWISE_F64, 0, TADWISE_BF16},
               {"a + b", TADWISE_F16, TADWISE_BF16, 1, TADWISE_F32},
               {"a + b", TADWISE_U8, TADWISE_I8, 1, TADWISE_I16},
               {"a + 1", TADWISE_U8, TADWISE_U8, 1, TADWISE_U8},
               {"a / b", TADWISE_I32, TADWISE_I32, 1, TADWISE_F64},
               {"a / b", TADWISE_U8, TADWISE_U8, 1, TADWISE_F32},
               {"a < b", TADWISE_F32, TADWISE_F32, 1, TADWISE_BOOL},
               {"f16(a * b)", TADWISE_F32, TADWISE_F32, 1, TADWISE_F16},
               {"a + b", TADWISE_BOOL, TADWISE_BOOL, 1, TADWISE_I32},
               {"index(0)", TADWISE_F32, TADWISE_F32, 1, TADWISE_I64}};
  for (int at = 0; at < COUNT_OF(cases); ++at) {
    const tadwise_tensor inputs[] = {{.ndim = 1, .dtype = cases[at].a},
                                     {.ndim = cases[at].b_rank, .dtype = cases[at].b}};
    tadwise_dtype got = 0;
    OK(tadwise_expr_result_dtypes(compile("a, b", NULL, cases[at].body), inputs, 2, &got, 1,
                                  &error));
    assert_string_equal(name_of(got), name_of(cases[at].wanted));
  }
}

TEST(a_new_scalar_or_size_compiles_nothing) {
  Array* first = ARRAY(TADWISE_F32, 1, 2, 3);
  EXPECT(apply("a * b", first, host_scalar(TADWISE_F64, 2), TADWISE_F32), 2, 4, 6);
  const int64_t compiled = setting("kernels_compiled");
  EXPECT(apply("a  *  b", ARRAY(TADWISE_F32, 1, 2), host_scalar(TADWISE_F64, 3), TADWISE_F32), 3,
         6);
  assert_int_equal(setting("kernels_compiled"), compiled);
}

TEST(coordinates_with_no_inputs) {
  Array* out = output(TADWISE_I32, SHAPE(2, 3), FLIPPED | REVERSED);
  OK(tadwise_element_apply(stream, compile("", "y", "y = 10 * index(0) + index(-1)"), NULL, 0,
                           T(out), 1, &error));
  EXPECT(out, 0, 1, 2, 10, 11, 12);
}

TEST(an_empty_tensor_needs_no_data) {
  const tadwise_tensor empty = {NULL, device_type, 0, 2, TADWISE_F32, (int64_t[]){0, 3}, NULL, 0};
  OK(tadwise_element_apply(stream, compile("a", NULL, "a + 1"), &empty, 1, &empty, 1, &error));
}

/* All the terms are alive at once, and are then used in the opposite order. */
TEST(many_live_values_of_narrow_inputs) {
  static const int64_t kCounts[] = {1, 31, 33, 127, 129, 2049, 3100};
  FOR_CASES(number, COUNT_OF(kCounts)) {
    const int terms = 3 + 6 * number;
    char body[2048] = "";
    for (int term = 0; term < terms; ++term)
      sprintf(body + strlen(body), "t%d = a * %d - b; ", term, term + 2);
    strcat(body, "y = f32(c)");
    for (int term = terms - 1; term >= 0; --term)
      sprintf(body + strlen(body), "; y = t%d - y / 2", term);
    const Shape shape = SHAPE(kCounts[number]);
    Array* a = randomized(input(TADWISE_BF16, shape, SHIFTED), -2, 3);
    Array* b = randomized(input(TADWISE_F16, number % 2 == 0 ? shape : SHAPE(1), DENSE), -2, 3);
    Array* c = scrambled(input(TADWISE_U8, shape, DENSE));
    Array* y = output(TADWISE_F32, shape, DENSE);
    const tadwise_tensor inputs[] = {tensor(a), tensor(b), tensor(c)};
    OK(tadwise_element_apply(stream, compile("a, b, c", "y", body), inputs, 3, T(y), 1, &error));
    fetch(y);
    for (int64_t index = 0; index < y->count; ++index) {
      Number wanted = get(c, index);
      for (int term = terms - 1; term >= 0; --term)
        wanted = (float)((float)(get(a, index) * (term + 2) - get_broadcast(b, shape, index)) -
                         wanted / 2);
      expect_same(y, index, wanted);
    }
  }
}

/* A CPU computes in lanes of the inputs' dtype where that gives the same bits. Each formula here is
 * on one side or the other of that line. */
TEST(narrow_integers_act_as_i32) {
  static const tadwise_dtype kNarrow[] = {TADWISE_U8, TADWISE_I8, TADWISE_U16, TADWISE_I16};
  static const char* const kBodies[] = {"y = a * b - a + 3",
                                        "y = (a >> 2) & b",
                                        "y = (a << 3) ^ b | 5",
                                        "y = max(a, b) - min(a, 7)",
                                        "y = a if a <= b else a + b",
                                        "y = (a > b) & (a != 9)",
                                        "y = (a == b) | (a >= 100) | (b < 3)",
                                        "y = a + b",
                                        "y = (a + b) >> 1",
                                        "y = max(a + b, b)",
                                        "y = a * 3 > b",
                                        "y = a < 70000",
                                        "y = min(a, -1)",
                                        "y = a >> 17",
                                        "y = u8(a + b) >> 1",
                                        "y = i16(a * 301) < a"};
  FOR_CASES(number, by_device(4, 1) * 2 * COUNT_OF(kBodies)) {
    const int turn = number / COUNT_OF(kBodies);
    const tadwise_dtype dtype = kNarrow[turn / 2];
    const Shape shape = SHAPE(3, 1 + random_below(9000));
    Call* call = new_call(kBodies[number % COUNT_OF(kBodies)]);
    add_operand(&call->in, "a", scrambled(input(dtype, shape, random_arrangement())));
    add_operand(&call->in, "b",
                scrambled(input(dtype, random_broadcast(shape), random_arrangement())));
    add_operand(&call->out, "y",
                output(turn % 2 == 0 ? dtype : TADWISE_BOOL, shape, random_arrangement()));
    expect_formula(call);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(narrow_integers_act_as_i32), ENTRY(several_outputs_over_any_views),
                    ENTRY(many_live_values_of_narrow_inputs), ENTRY(thirty_two_operands),
                    ENTRY(a_short_output_that_is_used_again),
                    ENTRY(an_expression_at_the_size_limit), ENTRY(integers_never_trap),
                    ENTRY(floats_divide_as_in_python),
                    ENTRY(min_and_max_pass_nan_on_and_order_the_zeros),
                    ENTRY(arithmetic_is_not_fused), ENTRY(types_follow_the_dtypes_and_the_text),
                    ENTRY(result_dtypes_are_those_of_numpy),
                    ENTRY(a_new_scalar_or_size_compiles_nothing), ENTRY(coordinates_with_no_inputs),
                    ENTRY(an_empty_tensor_needs_no_data))
