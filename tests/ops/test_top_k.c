#include "support/apply.h"
#include "support/indexed.h"
#include "support/ranking.h"

static tadwise_status run_top_k(Array* x, int axis, uint32_t flags, Array* values, Array* indices) {
  describe("%s along %d, flags %u, into %s and %s", text_of(x), axis, flags, text_of(values),
           text_of(indices));
  return tadwise_top_k(stream, NULL, T(x), 1, axis, flags, T_OR_NULL(values), T_OR_NULL(indices),
                       &error);
}

static void check_top_k(Array* x, int axis, int64_t k, uint32_t flags) {
  const Shape selected = with_extent(x->shape, axis, k);
  Array* values = output(x->dtype, selected, DENSE);
  Array* indices = output(TADWISE_I64, selected, DENSE);
  OK(run_top_k(x, axis, flags, values, indices));
  expect_top_k(sum_of(x, NULL), x->dtype, x->shape, axis, flags, values, indices);
}

TEST(known_answers) {
  Array* x = ARRAY(TADWISE_F32, 3, -0.0, NAN, 7, 0.0, -INFINITY, 7, INFINITY, NAN);
  Array* values = output(TADWISE_F32, SHAPE(9), DENSE);
  Array* indices = output(TADWISE_I32, SHAPE(9), DENSE);
  OK(run_top_k(x, -1, 0, values, indices));
  EXPECT(values, NAN, NAN, INFINITY, 7, 7, 3, -0.0, 0.0, -INFINITY);
  EXPECT(indices, 2, 8, 7, 3, 6, 0, 1, 4, 5);
  OK(run_top_k(x, 0, TADWISE_TOP_K_SMALLEST, values, indices));
  EXPECT(values, -INFINITY, -0.0, 0.0, 3, 7, 7, INFINITY, NAN, NAN);
  EXPECT(indices, 5, 1, 4, 0, 3, 6, 7, 2, 8);
}

TEST(every_pattern_in_rows_of_every_size) {
  static const int64_t kSizes[][3] = {{700, 8, 2},     {150, 64, 8},    {40, 256, 33},
                                      {9, 1000, 5},    {5, 4099, 300},  {3, 32000, 50},
                                      {1, 151936, 20}, {2, 70001, 1024}};
  FOR_COSTLY_CASES(number, kRowPatterns * COUNT_OF(kSizes) * 2) {
    const int64_t* size = kSizes[number / kRowPatterns / 2];
    const bool is_narrow = number / kRowPatterns % 2;
    check_top_k(
        rows_of(is_narrow ? TADWISE_BF16 : TADWISE_F32, size[0], size[1], number % kRowPatterns), 1,
        size[2], number / kRowPatterns / 2 % 3 == 1 && is_narrow ? TADWISE_TOP_K_SMALLEST : 0);
  }
}

TEST(every_pattern_with_smallest) {
  FOR_CASES(number, kRowPatterns * 2) {
    const bool is_long = number >= kRowPatterns;
    check_top_k(rows_of(TADWISE_F32, 2, is_long ? 20011 : 100, number % kRowPatterns), 1, 40,
                TADWISE_TOP_K_SMALLEST);
  }
}

TEST(random_lengths_and_k) {
  FOR_COSTLY_CASES(number, by_device(200, 40)) {
    const int64_t length = random_extent(number % 8 == 0 ? 300000 : 10000);
    const int64_t rows = random_extent(1 + 30000 / length);
    const int64_t k = random_extent(length < 4096 ? length : 4096);
    check_top_k(rows_of(TADWISE_F32, rows, length, random_below(kRowPatterns)), 1, k, 0);
  }
}

TEST(k_of_1_the_whole_row_and_the_limit) {
  static const int64_t kSizes[][3] = {{50, 1, 1},      {3000, 2, 1},     {70, 33, 1},
                                      {2, 5000, 1},    {1, 300007, 1},   {3000, 2, 2},
                                      {70, 33, 33},    {3, 1025, 1025},  {2, 4096, 4096},
                                      {2, 4097, 4096}, {1, 300007, 4096}};
  static const RowPattern kPatterns[] = {SPECIAL_VALUES, TWO_VALUES, ASCENDING};
  FOR_COSTLY_CASES(number, COUNT_OF(kSizes) * COUNT_OF(kPatterns)) {
    const int64_t* size = kSizes[number / COUNT_OF(kPatterns)];
    check_top_k(rows_of(TADWISE_F32, size[0], size[1], kPatterns[number % COUNT_OF(kPatterns)]), 1,
                size[2], 0);
  }
}

TEST(many_long_rows) {
  FOR_COSTLY_CASES(number, 2)
  check_top_k(rows_of(TADWISE_BF16, number == 0 ? 300 : 70, 2500 + 9000 * number, SPREAD_OUT), 1,
              10, 0);
}

TEST(every_dtype) {
  FOR_CASES(number, COUNT_OF(kDTypes) * by_device(6, 2)) {
    const int size = number / COUNT_OF(kDTypes);
    const int64_t length = size == 0 ? 50 : size == 1 ? 20000 : 20 + random_extent(5000);
    check_top_k(rows_of(kDTypes[number % COUNT_OF(kDTypes)], 3, length, ANY_BITS), 1, 17,
                random_below(2) * TADWISE_TOP_K_SMALLEST);
  }
}

/* In f32 or in 32 bits, these would all be ties. */
TEST(values_of_64_bits_that_differ_in_the_last) {
  static const tadwise_dtype kWide[] = {TADWISE_F64, TADWISE_I64, TADWISE_U64};
  FOR_CASES(number, COUNT_OF(kWide) * 2) {
    Array* x = input(kWide[number / 2], SHAPE(3, number % 2 == 0 ? 50 : 20000), DENSE);
    for (int64_t index = 0; index < x->count; ++index)
      set_bits(x, index, 0xC123456700000000 + random_below(3000));
    check_top_k(x, 1, 17, 0);
  }
}

TEST(any_axis_and_view_and_either_output) {
  static const tadwise_dtype kIndexTypes[] = {TADWISE_I16, TADWISE_I32, TADWISE_I64};
  FOR_CASES(number, by_device(300, 36)) {
    const Shape shape = random_shape(1 + (int)random_below(4), number % 6 == 0 ? 32000 : 3000);
    const int axis = (int)random_below(shape.rank);
    const int64_t length = shape.extent[axis];
    const Shape selected = with_extent(shape, axis, random_extent(length < 4096 ? length : 4096));
    const uint32_t flags = random_below(2) * TADWISE_TOP_K_SMALLEST;
    Array* x = patterned(input(PICK(kCommonFloats), shape, random_arrangement()), axis,
                         random_below(kRowPatterns));
    Array* values =
        number % 5 == 1 ? NULL : output(PICK(kCommonFloats), selected, random_arrangement());
    Array* indices =
        number % 5 == 2 ? NULL : output(PICK(kIndexTypes), selected, random_arrangement());
    OK(run_top_k(x, axis - (int)random_below(2) * shape.rank, flags, values, indices));
    expect_top_k(sum_of(x, NULL), x->dtype, shape, axis, flags, values, indices);
  }
}

TEST(rows_at_every_alignment) {
  FOR_CASES(number, 12) {
    const Shape shape = SHAPE(5, number % 3 == 0 ? 61 : number % 3 == 1 ? 1021 : 20001);
    Array* x = input(number % 2 == 0 ? TADWISE_F32 : TADWISE_BF16, shape, SHIFTED | PADDED);
    check_top_k(patterned(x, 1, number < 6 ? DESCENDING : ASCENDING), 1, 9, 0);
  }
}

/* Once apply's elements have been checked, they are what top-k must rank. */
TEST(an_expression_is_ranked) {
  static const char* const kCalls[][2] = {
      {"x=bf16[N,D] w=f32[D]", "y = x * w - 1"},
      {"x=bf16[N,D] t=f32[N,37] i=i32[N,D]<37", "y = gather(t, i) + x"},
      {"x=bf16[N,D]", "y = x if index(1) % 3 == 0 else -inf"},
      {"x=bf16[N,D]", "y = uniform(5) + 0 * x"},
      {"x=bf16[N,D]", "y = x > 1.875"},
      {"w=f32[D] h=f32[N,1]", "y = w + h"}};
  FOR_CASES(number, COUNT_OF(kCalls) * 2) {
    Call* call = sized_call((Sizes){.rows = 4, .length = number % 2 == 0 ? 70 : 20000},
                            kCalls[number / 2][0], kCalls[number / 2][1], "y=f32[N,D]");
    expect_formula(call);
    Array* values = output(TADWISE_F32, SHAPE(4, 30), DENSE);
    Array* indices = output(TADWISE_I32, SHAPE(4, 30), DENSE);
    OK(tadwise_top_k(stream, expr_of(call), tensors_of(&call->in), call->in.count, -1, 0, T(values),
                     T(indices), &error));
    const Array* y = call->out.arrays[0];
    expect_top_k(sum_of(y, NULL), y->dtype, y->shape, 1, 0, values, indices);
  }
}

TEST(a_gather_out_of_range_is_reported) {
  Call* call = call_of("t=f32[37] i=i32[4,50]<37", "y = gather(t, i)", "y=f32[4,5]");
  set(call->in.arrays[1], 123, 999);
  expect_out_of_range(tadwise_top_k(stream, expr_of(call), tensors_of(&call->in), 2, 1, 0,
                                    tensors_of(&call->out), NULL, &error),
                      "999", "37");
  fetch(call->out.arrays[0]);
}

TEST(a_row_of_one_repeated_element) {
  Array* x = rows_of(TADWISE_F32, 3, 5000, SPREAD_OUT);
  x->strides[1] = 0;
  check_top_k(x, 1, 7, 0);
}

TEST(a_row_may_be_sorted_in_place) {
  Array* x = patterned(output(TADWISE_F32, SHAPE(6, 700), DENSE), 1, SPREAD_OUT);
  const Number* before = sum_of(x, NULL);
  OK(run_top_k(x, 1, 0, x, NULL));
  expect_top_k(before, x->dtype, x->shape, 1, 0, x, NULL);
}

TEST(k_of_0_and_no_rows_write_nothing) {
  const Shape shapes[][2] = {
      {SHAPE(3, 5), SHAPE(3, 0)}, {SHAPE(3, 0), SHAPE(3, 0)}, {SHAPE(0, 5), SHAPE(0, 2)}};
  for (int at = 0; at < COUNT_OF(shapes); ++at) {
    Array* values = output(TADWISE_F32, shapes[at][1], DENSE);
    OK(run_top_k(filled(input(TADWISE_F32, shapes[at][0], DENSE), 1), 1, 0, values, NULL));
    expect_untouched(values);
  }
}

TEST(refusals_write_nothing) {
  Array* x = rows_of(TADWISE_F32, 2, 5000, ALL_EQUAL);
  Array* values = output(TADWISE_F32, SHAPE(2, 3), DENSE);
  Array* past_limit = output(TADWISE_F32, SHAPE(2, 4097), DENSE);
  REFUSED(run_top_k(x, 1, 0, past_limit, NULL), TADWISE_UNSUPPORTED, "the limit is 4096");
  INVALID(run_top_k(rows_of(TADWISE_F32, 2, 2, ALL_EQUAL), 1, 0, values, NULL), "only 2 elements");
  INVALID(run_top_k(x, 1, 0, NULL, NULL), "both NULL");
  INVALID(run_top_k(x, 2, 0, values, NULL), "axis 2");
  INVALID(run_top_k(x, 0, 0, values, NULL), "values shape [2, 3] must be [2, 5000]");
  INVALID(run_top_k(x, 1, 2, values, NULL), "flags 2");
  INVALID(run_top_k(host_scalar(TADWISE_F32, 1), 0, 0, values, NULL), "rank 0");
  INVALID(run_top_k(x, 1, 0, output(TADWISE_F32, SHAPE(2), DENSE), NULL), "rank");
  INVALID(run_top_k(x, 1, 0, values, output(TADWISE_I32, SHAPE(2, 4), DENSE)), "indices shape");
  INVALID(run_top_k(x, 1, 0, values, output(TADWISE_U32, SHAPE(2, 3), DENSE)), "signed");
  INVALID(run_top_k(x, 1, 0, values, output(TADWISE_F32, SHAPE(2, 3), DENSE)), "signed");
  INVALID(run_top_k(x, 1, 0, values, output(TADWISE_I8, SHAPE(2, 3), DENSE)), "4999");
  Array* both = output(TADWISE_I32, SHAPE(2, 3), DENSE);
  INVALID(run_top_k(x, 1, 0, both, both), "indices overlaps values");

  static const struct {
    const char *inputs, *outputs, *body, *words;
  } kExpressions[] = {{"x", NULL, "x - mean(x)", "tadwise_apply"},
                      {"x", "a, b", "a = x; b = x", "2 outputs"},
                      {"x, y", NULL, "x + y", "2 inputs"},
                      {NULL, NULL, "index(0)", "no inputs"}};
  for (int at = 0; at < COUNT_OF(kExpressions); ++at) {
    const tadwise_expr* expr =
        compile(kExpressions[at].inputs, kExpressions[at].outputs, kExpressions[at].body);
    INVALID(tadwise_top_k(stream, expr, T(x), 1, 1, 0, T(values), NULL, &error),
            kExpressions[at].words);
  }
  expect_untouched(values);
  expect_untouched(past_limit);
  expect_untouched(both);
}

RUN_ON_EVERY_TARGET(ENTRY(known_answers), ENTRY(every_pattern_in_rows_of_every_size),
                    ENTRY(every_pattern_with_smallest), ENTRY(random_lengths_and_k),
                    ENTRY(k_of_1_the_whole_row_and_the_limit), ENTRY(many_long_rows),
                    ENTRY(every_dtype), ENTRY(values_of_64_bits_that_differ_in_the_last),
                    ENTRY(any_axis_and_view_and_either_output), ENTRY(rows_at_every_alignment),
                    ENTRY(an_expression_is_ranked), ENTRY(a_gather_out_of_range_is_reported),
                    ENTRY(a_row_of_one_repeated_element), ENTRY(a_row_may_be_sorted_in_place),
                    ENTRY(k_of_0_and_no_rows_write_nothing), ENTRY(refusals_write_nothing))
