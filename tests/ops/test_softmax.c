#include "support/reference.h"

enum { kLog = TADWISE_SOFTMAX_LOG, kZeroMasked = TADWISE_SOFTMAX_ZERO_MASKED };

static void check(Array* x, Array* bias, int axis, uint32_t flags, Array* out) {
  describe("x %s, bias %s, axis %d, flags %u", text_of(x), text_of(bias), axis, flags);
  const Number* logits = sum_of(x, bias);
  const bool in_f64 = x->dtype == TADWISE_F64 || out->dtype == TADWISE_F64 ||
                      (bias != NULL && bias->dtype == TADWISE_F64 && bias->shape.rank > 0);
  OK(tadwise_softmax_bias(stream, T(x), bias == NULL ? NULL : T(bias), axis, flags, T(out),
                          &error));
  expect_softmax(logits, axis < 0 ? axis + x->shape.rank : axis, flags, in_f64, fetch(out), NULL);
}

static Array* logits_of(tadwise_dtype dtype, Shape shape, int arrangement) {
  return randomized(input(dtype, shape, arrangement), -15, 15);
}

/* Rows and columns on each side of every change of method. */
static const int64_t kLengths[] = {1,     2,     3,     7,      8,      10,     16,    21,
                                   33,    49,    64,    100,    127,    128,    197,   256,
                                   512,   1000,  1025,  1999,   4096,   4099,   9000,  16385,
                                   32768, 50257, 70001, 131072, 140003, 262144, 600011};

TEST(every_row_length) {
  FOR_CASES(number, COUNT_OF(kLengths) * 3) {
    const int64_t length = kLengths[number / 3];
    const tadwise_dtype dtype = kCommonFloats[1 + number % 3];
    const Shape shape = SHAPE(2 + 20000 / length, length);
    check(logits_of(dtype, shape, DENSE), logits_of(dtype, SHAPE(length), DENSE), -1, 0,
          output(dtype, shape, DENSE));
  }
}

TEST(every_column_length) {
  static const int64_t kWidths[] = {2, 3, 8, 20, 33, 64, 136};
  FOR_CASES(number, (COUNT_OF(kLengths) - 6) * 2) {
    const int64_t length = kLengths[number / 2];
    const tadwise_dtype dtype = kCommonFloats[number % 2 * 2];
    const Shape shape =
        SHAPE(1 + 300 / length, length, kWidths[random_below(length > 5000 ? 4 : 7)]);
    check(logits_of(dtype, shape, DENSE), logits_of(dtype, SHAPE(length, 1), DENSE), 1,
          number % 5 == 0 ? kLog : 0, output(dtype, shape, DENSE));
  }
}

/* Vectors do not divide the last axis. Small slabs are staged whole; short columns are spaced. */
TEST(columns_of_an_awkward_last_axis) {
  static const int64_t kSlabs[][2] = {{2, 2},  {2, 4099}, {3, 3},    {3, 2803},
                                      {5, 49}, {8, 4},    {21, 197}, {21, 515},
                                      {64, 2}, {77, 7},   {300, 13}, {1000, 3}};
  FOR_CASES(number, COUNT_OF(kSlabs) * 4) {
    const int64_t* slab = kSlabs[number / 4];
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_F32 : TADWISE_BF16;
    const Shape shape = SHAPE(2 + 20000 / (slab[0] * slab[1]), slab[0], slab[1]);
    Array* x = randomized(output(dtype, shape, number % 3 == 0 ? SHIFTED : DENSE), -15, 15);
    if (number % 4 < 2) {
      check(x, logits_of(dtype, random_broadcast(shape), DENSE), 1, 0, x);
      continue;
    }
    describe("x %s", text_of(x));
    Array* out = output(dtype, shape, DENSE);
    Array* totals = output(TADWISE_F32, reduced_shape(shape, 2, false), DENSE);
    OK(tadwise_softmax_expr(stream, NULL, T(x), 1, 1, kLog, T(out), T(totals), &error));
    expect_softmax(sum_of(x, NULL), 1, kLog, false, fetch(out), fetch(totals));
  }
}

/* With no bias, a thread holds more of a column. */
TEST(long_columns_alone) {
  static const int64_t kHeights[] = {513, 1025, 3000, 4097, 8209, 12000, 16385, 20481};
  FOR_CASES(number, COUNT_OF(kHeights) * 2) {
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_BF16 : TADWISE_F32;
    const Shape shape = SHAPE(kHeights[number / 2], 32);
    Array* x = logits_of(dtype, shape, DENSE);
    for (int64_t row = 0; row < shape.extent[0]; ++row) set(x, row * 32 + row % 2, -INFINITY);
    check(x, NULL, 0, number % 3 == 2 ? kLog : 0, output(dtype, shape, DENSE));
  }
}

/* Given columns enough to fill it, a GPU keeps the end of each thread's share in shared memory. */
TEST(many_columns_longer_than_registers_hold) {
  static const struct {
    tadwise_dtype dtype;
    int64_t height, width;
  } kCases[] = {{TADWISE_BF16, 2311, 1040}, {TADWISE_F32, 1601, 264},
                {TADWISE_F16, 4603, 1040},  {TADWISE_F32, 7001, 264},
                {TADWISE_BF16, 9973, 528},  {TADWISE_F32, 13309, 264},
                {TADWISE_F16, 17011, 272},  {TADWISE_F8_E5M2, 23003, 288},
                {TADWISE_BF16, 27011, 272}, {TADWISE_F32, 24007, 136}};
  only_on(TADWISE_CUDA);
  const tadwise_expr* scaled = compile("x, scale", NULL, "x * scale");
  FOR_CASES(number, COUNT_OF(kCases) * 2) {
    const tadwise_dtype dtype = kCases[number % COUNT_OF(kCases)].dtype;
    const int64_t height = kCases[number % COUNT_OF(kCases)].height;
    const int64_t width = kCases[number % COUNT_OF(kCases)].width;
    Array* x = randomized(output(dtype, SHAPE(height, width), DENSE), -9, 9);
    const int64_t peak_rows[] = {0, height - 1, random_below(height)};
    for (int column = 0; column < 3; ++column) set(x, peak_rows[column] * width + column, 24);
    for (int64_t row = 0; row < height; ++row) set(x, row * width + 3 + row % 2, -INFINITY);
    set(x, height * width - 1, NAN);
    if (number < COUNT_OF(kCases)) {
      check(x, NULL, 0, number % 3 == 2 ? kLog : 0, x);
      continue;
    }
    describe("x %s", text_of(x));
    Number* logits = sum_of(x, NULL);
    for (int64_t index = 0; index < x->count; ++index) logits[index] /= 2;
    Array* out = output(dtype, x->shape, DENSE);
    Array* totals = output(TADWISE_F32, SHAPE(width), DENSE);
    const tadwise_tensor inputs[] = {tensor(x), tensor(host_scalar(TADWISE_F64, 0.5))};
    OK(tadwise_softmax_expr(stream, scaled, inputs, 2, 0, 0, T(out), T(totals), &error));
    expect_softmax(logits, 0, 0, false, fetch(out), fetch(totals));
  }
}

/* A sum taken in one pass is rescaled as its peak rises. */
TEST(tall_columns_that_keep_rising) {
  enum { kRows = 30000, kColumns = 4 };
  FOR_CASES(number, 4) {
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_F32 : TADWISE_F64;
    const uint32_t flags = number < 2 ? 0 : kLog;
    Array* x = input(dtype, SHAPE(kRows, kColumns), DENSE);
    for (int64_t row = 0; row < kRows; ++row) {
      const Number ramp = (Number)row / kRows;
      const Number columns[kColumns] = {ramp, 60 * ramp - 30, row + 1 == kRows ? 15 : 0,
                                        row < kRows / 2 ? -INFINITY : ramp};
      for (int column = 0; column < kColumns; ++column)
        set(x, row * kColumns + column, columns[column]);
    }
    check(x, NULL, 0, flags, output(dtype, x->shape, DENSE));
  }
}

TEST(any_shape_view_and_dtype) {
  FOR_CASES(number, 240) {
    const Shape shape = random_shape(1 + (int)random_below(4), 40000);
    const bool mixes = random_below(3) == 0;
    const tadwise_dtype dtype = PICK(kCommonFloats);
    const tadwise_dtype out_dtype = mixes ? kDTypes[9 + random_below(6)] : dtype;
    Array* x = logits_of(mixes ? kDTypes[9 + random_below(6)] : dtype, shape, random_arrangement());
    Array* bias = random_below(4) == 0 ? NULL
                                       : logits_of(mixes ? PICK(kCommonFloats) : dtype,
                                                   random_broadcast(shape), random_arrangement());
    check(x, bias, (int)random_below(2 * shape.rank) - shape.rank, (uint32_t)random_below(4),
          output(out_dtype, shape, random_arrangement()));
  }
}

/* Each row has one kind of trouble, at a random place; the log-sum-exp is checked too. */
TEST(masked_and_non_finite_rows) {
  enum { kRows = 8 };
  FOR_CASES(number, (COUNT_OF(kLengths) - 1) * 2) {
    const int64_t length = kLengths[number / 2];
    const int axis = number % 2 == 0 || length > 20000 ? 1 : 0;
    const Shape shape = axis == 1 ? SHAPE(kRows, length) : SHAPE(length, kRows);
    const uint32_t flags = (uint32_t)random_below(4);
    Array* x = logits_of(TADWISE_F32, shape, DENSE);
    const int64_t place = random_below(length);
    for (int64_t at = 0; at < length; ++at) {
      const Number own = get(x, at);
      const Number rows[kRows] = {-INFINITY,
                                  at == place ? 3 : -INFINITY,
                                  at == place ? NAN : own,
                                  at == place ? INFINITY : own,
                                  at == place ? NAN : -INFINITY,
                                  at < length / 2 ? -INFINITY : own,
                                  at == place ? NAN : INFINITY,
                                  own};
      for (int row = kRows - 1; row >= 0; --row)
        set(x, index_in_row(shape, 1U << axis, row, at), rows[row]);
    }
    describe("x %s, axis %d, flags %u", text_of(x), axis, flags);
    Array* out = output(TADWISE_F32, shape, DENSE);
    Array* totals = output(TADWISE_F32, reduced_shape(shape, 1U << axis, number % 3 == 0), DENSE);
    OK(tadwise_softmax_expr(stream, NULL, T(x), 1, axis, flags, T(out), T(totals), &error));
    expect_softmax(sum_of(x, NULL), axis, flags, false, fetch(out), fetch(totals));
  }
}

/* For narrow results the CPU takes exponentials from a row's ends, and must notice where it cannot.
 */
static Number far_from_the_ends(int kind, int64_t at, int64_t length, int64_t place, Number own) {
  const bool is_end = at == 0 || at == length - 1;
  switch (kind) {
    case 0: return at == place ? 65 : own;
    case 1: return at == place ? 75 : own;
    case 2: return at == place ? 300 : own;
    case 3: return own - 100;
    case 4: return is_end ? -INFINITY : own;
    case 5: return is_end ? -10000 : own;
    case 6: return is_end ? -900 : own;
    case 7: return at == place ? own : -INFINITY;
    case 8: return at == place ? NAN : own;
    case 9: return at == place ? INFINITY : own;
    case 10: return at == 0 ? NAN : -INFINITY;
    case 11: return at == 1 ? 64 : at > length - 9 ? 110 : own;
    default: return -INFINITY;
  }
}

TEST(narrow_rows_whose_peak_is_far_from_their_ends) {
  static const int64_t kSome[] = {16, 64, 197, 2500, 4100, 9000, 270000};
  enum { kKinds = 13 };
  FOR_CASES(number, (COUNT_OF(kSome) - 1) * 3 + 1) {
    const int64_t length = kSome[number / 3];
    const tadwise_dtype dtype = number % 3 == 2 ? TADWISE_F16 : TADWISE_BF16;
    Array* x = input(number % 3 == 1 ? TADWISE_F32 : dtype, SHAPE(kKinds, length), SHIFTED);
    randomized(x, -2, 2);
    const int64_t place = 1 + random_below(length - 2);
    for (int64_t index = 0; index < x->count; ++index)
      set(x, index,
          far_from_the_ends((int)(index / length), index % length, length, place, get(x, index)));
    Array* bias = number % 2 == 0 ? NULL : filled(input(x->dtype, SHAPE(length), DENSE), 0.5);
    check(x, bias, 1, number % 4 < 2 ? 0 : kZeroMasked, output(dtype, x->shape, DENSE));
  }
}

/* Short, kept and twice read; the last strip is not whole vectors. */
TEST(columns_with_a_bias_for_each_row) {
  static const int64_t kShapes[][2] = {{21, 1043}, {64, 288}, {300, 531}, {1100, 2067}};
  FOR_CASES(number, COUNT_OF(kShapes) * 3) {
    const int64_t* extents = kShapes[number / 3];
    const tadwise_dtype dtype =
        (tadwise_dtype[]){TADWISE_F32, TADWISE_F16, TADWISE_BF16}[number % 3];
    const Shape shape = SHAPE(number < 9 ? 2 : 1, extents[0], number < 10 ? extents[1] : 144);
    Array* x = randomized(output(dtype, shape, PADDED), -15, 15);
    Array* bias = logits_of(number % 2 == 0 ? dtype : TADWISE_F32,
                            SHAPE(shape.extent[0], extents[0], 1), random_arrangement());
    set(bias, 3, -INFINITY);
    check(x, bias, 1, 0, number % 4 == 0 ? x : output(dtype, shape, DENSE));
  }
}

TEST(in_place) {
  FOR_CASES(number, COUNT_OF(kLengths)) {
    const int axis = number % 3 == 0 && kLengths[number] < 20000 ? 0 : 1;
    const Shape shape = axis == 1 ? SHAPE(3, kLengths[number]) : SHAPE(kLengths[number], 12);
    Array* x = randomized(output(TADWISE_F32, shape, SHIFTED), -30, 0);
    check(x, NULL, axis, (uint32_t)number % 2, x);
  }
}

TEST(nan_beats_a_mask) {
  Array* out = output(TADWISE_F32, SHAPE(2), DENSE);
  check(ARRAY(TADWISE_F32, NAN, 0), ARRAY(TADWISE_F32, -INFINITY, -INFINITY), 0, kZeroMasked, out);
  EXPECT(out, NAN, NAN);
}

TEST(huge_logits_do_not_overflow) {
  Array* x = ARRAY(TADWISE_F32, 1, 2, -1e9);
  Array* out = output(TADWISE_F32, SHAPE(3), DENSE);
  OK(tadwise_softmax_bias(stream, T(x), NULL, 0, 0, T(out), &error));
  expect_near(fetch(out), 0, 0.268941, 1e-6);
  expect_near(out, 1, 0.731059, 1e-6);
  expect_same(out, 2, 0);
  OK(tadwise_softmax_bias(stream, T(ARRAY(TADWISE_F32, 3e38, -3e38, 3e38)), NULL, 0, 0, T(out),
                          &error));
  EXPECT(out, 0.5, 0, 0.5);
}

TEST(the_bias_is_added_in_f32) {
  Array* out = output(TADWISE_F16, SHAPE(2), DENSE);
  check(ARRAY(TADWISE_F16, -20, -21), ARRAY(TADWISE_F16, -65504, -65504), 0, 0, out);
  expect_near(out, 0, 0.731, 1e-3);
}

TEST(equal_values_share_exactly) {
  Array* out = output(TADWISE_BF16, SHAPE(512), DENSE);
  check(filled(input(TADWISE_BF16, SHAPE(512), DENSE), 7), NULL, 0, 0, out);
  for (int index = 0; index < 512; ++index) expect_same(out, index, 1.0L / 512);
}

TEST(every_misalignment) {
  FOR_CASES(number, 32) {
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_F32 : TADWISE_BF16;
    const Shape shape = SHAPE(2, number % 4 < 2 ? 1999 : 24);
    check(logits_of(dtype, shape, SHIFTED), logits_of(dtype, SHAPE(shape.extent[1]), SHIFTED), 1, 0,
          output(dtype, shape, SHIFTED));
  }
}

TEST(gradient) {
  FOR_CASES(number, COUNT_OF(kLengths) - 1 + 50) {
    const bool is_listed = number < COUNT_OF(kLengths) - 1;
    const Shape shape =
        is_listed ? SHAPE(3, kLengths[number]) : random_shape(1 + (int)random_below(3), 30000);
    const int axis = is_listed ? 1 : (int)random_below(shape.rank);
    const tadwise_dtype dtype = PICK(kCommonFloats);
    const uint32_t flags = (uint32_t)random_below(2);
    Array* y = randomized(input(dtype, shape, is_listed ? DENSE : random_arrangement()),
                          flags ? -9 : 0, flags ? 0 : 0.01);
    Array* dy = randomized(input(dtype, shape, is_listed ? DENSE : random_arrangement()), -1, 1);
    Array* dx = output(dtype, shape, is_listed ? DENSE : random_arrangement());
    describe("y %s, dy %s, axis %d, flags %u", text_of(y), text_of(dy), axis, flags);
    OK(tadwise_softmax_grad(stream, T(y), T(dy), axis, flags, T(dx), &error));
    expect_softmax_grad(y, dy, axis, flags, fetch(dx));
  }
}

TEST(gradient_of_halves_in_place) {
  static const int64_t kSome[] = {16, 64, 81, 197, 2500, 4100, 9000, 270000};
  FOR_CASES(number, COUNT_OF(kSome) * 2) {
    const Shape shape = SHAPE(2 + 9000 / kSome[number / 2], kSome[number / 2]);
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_BF16 : TADWISE_F16;
    Array* y = randomized(input(dtype, shape, PADDED), 0, 0.01);
    Array* dy = randomized(input(dtype, shape, DENSE), -1, 1);
    Array* dx = output(dtype, shape, SHIFTED);
    for (int64_t index = 0; index < dx->count; ++index) set(dx, index, get(dy, index));
    describe("y %s, dx %s", text_of(y), text_of(dx));
    OK(tadwise_softmax_grad(stream, T(y), T(dx), 1, 0, T(dx), &error));
    expect_softmax_grad(y, dy, 1, 0, fetch(dx));
  }
}

TEST(logits_from_an_expression) {
  const tadwise_expr* expr =
      compile("x, k, scale", NULL, "x * scale - k if index(-1) % 3 != 1 else -inf");
  FOR_CASES(number, 40) {
    const Shape shape = random_shape(2 + number % 2, 30000);
    const int axis = (int)random_below(shape.rank);
    Array* x = logits_of(PICK(kCommonFloats), shape, random_arrangement());
    Array* k = randomized(input(TADWISE_I8, random_broadcast(shape), random_arrangement()), -9, 9);
    Array* out = output(x->dtype, shape, random_arrangement());
    Array* totals = output(TADWISE_F32, reduced_shape(shape, 1U << axis, number % 4 == 0),
                           random_arrangement());
    Number* logits = new_numbers(x->count);
    for (int64_t index = 0; index < x->count; ++index) {
      const bool is_masked = index % shape.extent[shape.rank - 1] % 3 == 1;
      logits[index] = is_masked ? -INFINITY : get(x, index) * 0.5L - get_broadcast(k, shape, index);
    }
    describe("x %s, k %s, axis %d", text_of(x), text_of(k), axis);
    const tadwise_tensor inputs[] = {tensor(x), tensor(k), tensor(host_scalar(TADWISE_F64, 0.5))};
    OK(tadwise_softmax_expr(stream, expr, inputs, 3, axis, kZeroMasked, T(out), T(totals), &error));
    expect_softmax(logits, axis, kZeroMasked, x->dtype == TADWISE_F64, fetch(out), fetch(totals));
  }
}

/* A result may be 0 in place of a subnormal, but a value on the way to a logit may not. */
TEST(logits_that_pass_through_subnormals) {
  Array* x = ARRAY(TADWISE_F32, 0, 0x1p-100);
  Array* out = output(TADWISE_F32, SHAPE(2), DENSE);
  const tadwise_tensor inputs[] = {tensor(x), tensor(host_scalar(TADWISE_F32, 0x1p-40)),
                                   tensor(host_scalar(TADWISE_F32, 0x1p70))};
  OK(tadwise_softmax_expr(stream, compile("x, down, up", NULL, "x * down * up * up"), inputs, 3, 0,
                          0, T(out), NULL, &error));
  expect_near(fetch(out), 0, 1 / (1 + expl(1)), 1e-5);
}

TEST(logits_with_no_inputs) {
  Array* out = output(TADWISE_F32, SHAPE(1, 4), DENSE);
  OK(tadwise_softmax_expr(stream, compile(NULL, NULL, "-index(1)"), NULL, 0, 1, 0, T(out), NULL,
                          &error));
  expect_softmax((Number[]){0, -1, -2, -3}, 1, 0, false, fetch(out), NULL);
}

TEST(empty_rows_have_a_log_sum_exp_of_minus_infinity) {
  Array* out = output(TADWISE_F32, SHAPE(2, 0), DENSE);
  Array* totals = output(TADWISE_F16, SHAPE(2), DENSE);
  OK(tadwise_softmax_expr(stream, NULL, T(input(TADWISE_F32, SHAPE(2, 0), DENSE)), 1, 1, 0, T(out),
                          T(totals), &error));
  EXPECT(totals, -INFINITY, -INFINITY);
  expect_untouched(out);
}

RUN_ON_EVERY_TARGET(ENTRY(every_row_length), ENTRY(every_column_length),
                    ENTRY(columns_of_an_awkward_last_axis), ENTRY(long_columns_alone),
                    ENTRY(many_columns_longer_than_registers_hold),
                    ENTRY(tall_columns_that_keep_rising), ENTRY(any_shape_view_and_dtype),
                    ENTRY(masked_and_non_finite_rows),
                    ENTRY(narrow_rows_whose_peak_is_far_from_their_ends),
                    ENTRY(columns_with_a_bias_for_each_row), ENTRY(in_place),
                    ENTRY(nan_beats_a_mask), ENTRY(huge_logits_do_not_overflow),
                    ENTRY(the_bias_is_added_in_f32), ENTRY(equal_values_share_exactly),
                    ENTRY(every_misalignment), ENTRY(gradient), ENTRY(gradient_of_halves_in_place),
                    ENTRY(logits_from_an_expression), ENTRY(logits_with_no_inputs),
                    ENTRY(logits_that_pass_through_subnormals),
                    ENTRY(empty_rows_have_a_log_sum_exp_of_minus_infinity))
