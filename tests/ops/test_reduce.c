#include "support/reference.h"

static const tadwise_reduce_op kOps[] = {
    TADWISE_SUM,      TADWISE_MAX,    TADWISE_MIN,   TADWISE_PROD,  TADWISE_ASUM,
    TADWISE_AMAX,     TADWISE_AMIN,   TADWISE_MEAN,  TADWISE_NORM2, TADWISE_LOGSUMEXP,
    TADWISE_VARIANCE, TADWISE_ARGMAX, TADWISE_ARGMIN};
enum { kSameOps = 7 };

/* In a random order, and some from the end. */
static int list_axes(uint32_t axes, int rank, int32_t* list) {
  int count = 0;
  for (int axis = 0; axis < rank; ++axis) {
    if ((axes >> axis & 1) == 0) continue;
    const int64_t other = random_below(++count);
    list[count - 1] = other == count - 1 ? 0 : list[other];
    list[other] = random_below(2) == 0 ? axis : axis - rank;
  }
  return count;
}

static Array* reduce_same(tadwise_reduce_op op, Array* x, uint32_t axes, int arrangement) {
  int32_t list[kMostAxes];
  const int count = list_axes(axes, x->shape.rank, list);
  Array* out = output(x->dtype, reduced_shape(x->shape, axes, random_below(2) == 0), arrangement);
  describe("op %d of %s over axis set %#x", op, text_of(x), axes);
  OK(tadwise_reduce_same(stream, op, T(x), list, count, T(out), &error));
  return fetch(out);
}

static void check_same(tadwise_reduce_op op, Array* x, uint32_t axes, int arrangement) {
  expect_reduction(sum_of(x, NULL), x->dtype, x->shape, axes, op,
                   reduce_same(op, x, axes, arrangement));
}

static Array* reduce_into(tadwise_reduce_op op, Array* x, uint32_t axes, tadwise_dtype dtype) {
  int32_t list[kMostAxes];
  const int count = list_axes(axes, x->shape.rank, list);
  Array* out = output(dtype, reduced_shape(x->shape, axes, false), DENSE);
  describe("op %d of %s over axis set %#x", op, text_of(x), axes);
  OK(tadwise_reduce_expr(stream, NULL, T(x), 1, list, count, &op, T(out), 1, &error));
  return fetch(out);
}

/* Products stay in range, and odd integers never wrap to 0. */
static Array* data_for(tadwise_reduce_op op, Array* x) {
  if (is_float(x->dtype))
    return op == TADWISE_PROD ? randomized(x, 0.98, 1.02) : randomized(x, -2, 3);
  scrambled(x);
  for (int64_t index = 0; op == TADWISE_PROD && index < x->count; ++index)
    set_bits(x, index, bits_at(x, index) | 1);
  return x;
}

TEST(every_op_and_dtype) {
  FOR_CASES(number, kSameOps * COUNT_OF(kDTypes) * 2) {
    const tadwise_reduce_op op = kOps[number % kSameOps];
    const tadwise_dtype dtype = kDTypes[number / kSameOps / 2];
    check_same(op, data_for(op, input(dtype, random_shape(2, 20000), DENSE)), 1U << number % 2,
               DENSE);
  }
}

TEST(every_axis_subset_of_any_view) {
  static const tadwise_dtype kSome[] = {TADWISE_F32, TADWISE_F32, TADWISE_BF16, TADWISE_I8,
                                        TADWISE_I64};
  FOR_CASES(number, 16 * 10) {
    const tadwise_reduce_op op = kOps[random_below(3)];
    Array* x = input(PICK(kSome), random_shape(4, 60000), random_arrangement());
    check_same(op, data_for(op, x), (uint32_t)number % 16, random_arrangement());
  }
}

static const int64_t kLengths[] = {1,  2,   3,   4,   7,    8,    9,    16,    31,    49,
                                   64, 127, 200, 512, 1000, 4096, 5003, 50257, 300007};

TEST(every_length_along_and_across) {
  static const int64_t kWidths[] = {2, 3, 8, 17, 64, 600};
  FOR_CASES(number, COUNT_OF(kLengths) * 4) {
    const int64_t length = kLengths[number / 4];
    const Shape shape = SHAPE(
        1 + 9000 / length, length,
        number % 4 < 2 ? 1 : kWidths[random_below(length > 4000 ? 3 : 6) % (length < 200 ? 4 : 6)]);
    Array* x = randomized(input(number % 2 == 0 ? TADWISE_F32 : TADWISE_BF16, shape, DENSE), -2, 3);
    check_same(kOps[random_below(2)], x, 2, DENSE);
  }
}

/* Vectors do not divide the last axis, be it kept or reduced; no element may count twice. */
TEST(an_awkward_last_axis) {
  static const int64_t kShapes[][3] = {{900, 3, 3},  {40, 8, 49},  {7, 300, 13},
                                       {2, 2, 4099}, {3, 700, 27}, {1, 3000, 15}};
  static const tadwise_reduce_op kSome[] = {TADWISE_SUM, TADWISE_ARGMAX, TADWISE_VARIANCE};
  FOR_CASES(number, COUNT_OF(kShapes) * 6) {
    const int64_t* extents = kShapes[number / 6];
    const tadwise_reduce_op op = kSome[number % 3];
    const uint32_t axes = number % 2 == 0 ? 2 : 5;
    Array* x = input(random_below(2) == 0 ? TADWISE_F32 : TADWISE_BF16,
                     SHAPE(extents[0], extents[1], extents[2]), random_below(2) * SHIFTED);
    randomized(x, -2, 3);
    expect_reduction(sum_of(x, NULL), TADWISE_F32, x->shape, axes, op,
                     reduce_into(op, x, axes, op == TADWISE_ARGMAX ? TADWISE_I32 : TADWISE_F32));
  }
}

TEST(rank_32) {
  Shape shape = {32, {0}};
  for (int axis = 0; axis < 32; ++axis) shape.extent[axis] = axis % 3 == 0 ? 2 : 1;
  check_same(TADWISE_SUM, scrambled(input(TADWISE_I32, shape, PERMUTED)), 0xC3A5A5A5, PERMUTED);
}

TEST(several_ops_of_an_expression) {
  const tadwise_expr* one = compile("a, b", NULL, "a * b");
  const tadwise_expr* three = compile("a, b", "p, q, r", "p = a * b; q = a; r = b > 0");
  FOR_CASES(number, 90) {
    const Shape shape = random_shape(1 + number % 3, 50000);
    const uint32_t axes = (uint32_t)random_below(1 << shape.rank);
    const tadwise_dtype type = number % 5 == 0 ? TADWISE_F64 : TADWISE_F32;
    Array* a = randomized(
        input(number % 2 == 0 ? TADWISE_F16 : TADWISE_BF16, shape, random_arrangement()), -2, 3);
    Array* b = randomized(input(TADWISE_I8, random_broadcast(shape), random_arrangement()), -4, 4);
    Array* outs[3];
    tadwise_tensor outputs[3];
    tadwise_reduce_op ops[3];
    for (int at = 0; at < 3; ++at) {
      do ops[at] = PICK(kOps);
      while (ops[at] == TADWISE_PROD || (at == 0 && ops[at] >= TADWISE_ARGMAX));
      outs[at] = output(ops[at] >= TADWISE_ARGMAX ? TADWISE_I32 : type,
                        reduced_shape(shape, axes, at == 1), random_arrangement());
      outputs[at] = tensor(outs[at]);
    }
    int32_t list[kMostAxes];
    const int count = list_axes(axes, shape.rank, list);
    const bool has_three = number % 4 == 0;
    describe("ops %d, %d, %d of %s and %s over axis set %#x", ops[0], ops[1], ops[2], text_of(a),
             text_of(b), axes);
    OK(tadwise_reduce_expr(stream, has_three ? three : one,
                           (tadwise_tensor[]){tensor(a), tensor(b)}, 2, list, count, ops, outputs,
                           3, &error));
    for (int at = 0; at < 3; ++at) {
      Number* values = new_numbers(a->count);
      for (int64_t index = 0; index < a->count; ++index) {
        const Number factor = get_broadcast(b, shape, index);
        values[index] = !has_three || at == 0 ? get(a, index) * factor
                        : at == 1             ? get(a, index)
                                              : factor > 0;
      }
      expect_reduction(values, type, shape, axes, ops[at], fetch(outs[at]));
    }
  }
}

TEST(non_finite_values_stay_in_their_own_row) {
  static const Number kOdd[] = {NAN, INFINITY, -INFINITY};
  FOR_CASES(number, COUNT_OF(kOps) * 4) {
    const tadwise_reduce_op op = kOps[number / 4];
    const int64_t length = op == TADWISE_PROD ? 50 : kLengths[random_below(COUNT_OF(kLengths) - 1)];
    const Shape shape = number % 2 == 0 ? SHAPE(8, length) : SHAPE(length, 8);
    const uint32_t axes = number % 2 == 0 ? 2 : 1;
    Array* x = data_for(op, input(number % 4 < 2 ? TADWISE_F32 : TADWISE_F64, shape, DENSE));
    for (int row = 0; row < 6; ++row) {
      for (int64_t copy = 0; copy < (row < 3 ? 2 : length); ++copy) {
        set(x, index_in_row(shape, axes, row, row < 3 ? random_below(length) : copy),
            kOdd[row % 3]);
      }
    }
    expect_reduction(sum_of(x, NULL), x->dtype, shape, axes, op,
                     reduce_into(op, x, axes, op >= TADWISE_ARGMAX ? TADWISE_I64 : x->dtype));
  }
}

TEST(the_first_of_equal_winners_wins) {
  FOR_CASES(number, 30) {
    const tadwise_reduce_op op = number % 2 == 0 ? TADWISE_ARGMAX : TADWISE_ARGMIN;
    const tadwise_dtype dtype = PICK(kDTypes);
    Array* x = input(dtype, random_shape(3, 200000), random_arrangement());
    for (int64_t index = 0; index < x->count; ++index)
      set(x, index, PICK(((Number[]){0.0, -0.0, number % 3})));
    const uint32_t axes = 1 + (uint32_t)random_below(7);
    expect_reduction(sum_of(x, NULL), dtype, x->shape, axes, op,
                     reduce_into(op, x, axes, TADWISE_U32));
  }
}

TEST(extremes_at_the_limits) {
  EXPECT(reduce_same(TADWISE_MAX, ARRAY(TADWISE_F32, -INFINITY, -INFINITY), 1, DENSE), -INFINITY);
  EXPECT(reduce_same(TADWISE_MAX, ARRAY(TADWISE_F32, -0.0, 0.0), 1, DENSE), 0.0);
  EXPECT(reduce_same(TADWISE_MIN, ARRAY(TADWISE_F32, 0.0, -0.0), 1, DENSE), -0.0);
  EXPECT(reduce_same(TADWISE_MAX, ARRAY(TADWISE_U8, 0, 0), 1, DENSE), 0);
  EXPECT(reduce_same(TADWISE_MAX, ARRAY(TADWISE_I32, INT32_MIN), 1, DENSE), INT32_MIN);
  EXPECT(reduce_same(TADWISE_AMAX, ARRAY(TADWISE_I32, INT32_MAX, INT32_MIN), 1, DENSE), INT32_MIN);
  EXPECT(reduce_same(TADWISE_AMIN, ARRAY(TADWISE_I64, INT64_MIN, -7), 1, DENSE), 7);
}

TEST(extremes_order_the_zeros_anywhere_in_a_row) {
  enum { kLength = 200 };
  FOR_CASES(number, COUNT_OF(kCommonFloats) * 2) {
    const Number winner = number % 2 == 0 ? 0.0 : -0.0;
    Array* x = filled(input(kCommonFloats[number / 2], SHAPE(kLength, kLength), DENSE), -winner);
    for (int64_t row = 0; row < kLength; ++row) set(x, row * kLength + row, winner);
    Array* out = reduce_same(number % 2 == 0 ? TADWISE_MAX : TADWISE_MIN, x, 2, DENSE);
    for (int64_t row = 0; row < kLength; ++row) expect_same(out, row, winner);
  }
}

TEST(integers_are_summed_wide) {
  EXPECT(reduce_same(TADWISE_SUM, ARRAY(TADWISE_I32, INT32_MAX, 1), 1, DENSE), INT32_MIN);
  EXPECT(reduce_into(TADWISE_SUM, ARRAY(TADWISE_I32, INT32_MAX, 1), 1, TADWISE_I64), 2147483648);
  EXPECT(reduce_into(TADWISE_SUM, ARRAY(TADWISE_I32, INT32_MAX, 1), 1, TADWISE_F32), 2147483648);
  EXPECT(reduce_into(TADWISE_MEAN, ARRAY(TADWISE_I32, 16777217, 16777218), 1, TADWISE_F64),
         16777217.5);
  EXPECT(reduce_same(TADWISE_SUM, filled(input(TADWISE_BOOL, SHAPE(256), DENSE), 1), 1, DENSE), 1);
}

/* Each total is past the range of i32, in which batches of narrow integers are added. */
TEST(long_sums_of_the_largest_narrow_integers) {
  FOR_CASES(number, 4) {
    const Number value = number % 2 == 0 ? INT16_MIN : INT16_MAX;
    const bool is_along_rows = number < 2;
    Array* x = filled(input(TADWISE_I16, is_along_rows ? SHAPE(3, 70001) : SHAPE(70001, 19), DENSE),
                      value);
    const Array* sums = reduce_into(TADWISE_SUM, x, is_along_rows ? 2 : 1, TADWISE_I64);
    for (int64_t index = 0; index < sums->count; ++index) expect_same(sums, index, value * 70001);
  }
}

TEST(empty_reductions_give_the_identity) {
  static const Number kIdentities[] = {0,        -INFINITY, INFINITY, 1,         0,  0,
                                       INFINITY, NAN,       0,        -INFINITY, NAN};
  for (int at = 0; at < COUNT_OF(kIdentities); ++at) {
    EXPECT(reduce_into(kOps[at], input(TADWISE_F32, SHAPE(1, 0), DENSE), 2, TADWISE_F32),
           kIdentities[at]);
    if (at < kSameOps)
      EXPECT(reduce_same(kOps[at], input(TADWISE_I8, SHAPE(0), DENSE), 1, DENSE), kIdentities[at]);
  }
  EXPECT(reduce_same(TADWISE_MAX, input(TADWISE_BOOL, SHAPE(0), DENSE), 1, DENSE), 0);
  expect_untouched(reduce_same(TADWISE_SUM, input(TADWISE_F32, SHAPE(0, 3), DENSE), 2, DENSE));
}

TEST(all_axes_and_none) {
  Array* x = ARRAY(TADWISE_F32, 1, -2, 4);
  Array* total = output(TADWISE_F32, SCALAR_SHAPE, DENSE);
  OK(tadwise_reduce_same(stream, TADWISE_SUM, T(x), NULL, TADWISE_ALL_AXES, T(total), &error));
  EXPECT(total, 3);
  EXPECT(reduce_same(TADWISE_ASUM, x, 0, DENSE), 1, 2, 4);
  EXPECT(reduce_same(TADWISE_AMAX, host_scalar(TADWISE_F64, -0.1), 0, DENSE), 0.1);
}

TEST(long_sums_of_constant_data_do_not_drift) {
  const Shape shapes[] = {SHAPE(1, 1000003), SHAPE(500000, 2), SHAPE(30000, 32), SHAPE(300, 1024)};
  FOR_CASES(number, COUNT_OF(shapes)) {
    check_same(TADWISE_SUM, filled(input(TADWISE_F32, shapes[number], DENSE), 0.1),
               number % 3 == 0 ? 2 : 1, DENSE);
  }
  EXPECT(reduce_same(TADWISE_SUM, filled(input(TADWISE_BF16, SHAPE(512), DENSE), 1), 1, DENSE),
         512);
  EXPECT(reduce_into(TADWISE_MEAN, filled(input(TADWISE_F16, SHAPE(1 << 20), DENSE), 1e-5), 1,
                     TADWISE_F16),
         1e-5);
}

TEST(variance_does_not_cancel_and_norms_do_not_overflow) {
  FOR_CASES(number, 4) {
    Array* x = randomized(input(TADWISE_F32, number < 2 ? SHAPE(40, 40) : SHAPE(9000, 16), DENSE),
                          9998, 10002);
    const uint32_t axes = 1U << number % 2;
    expect_reduction(sum_of(x, NULL), TADWISE_F32, x->shape, axes, TADWISE_VARIANCE,
                     reduce_into(TADWISE_VARIANCE, x, axes, TADWISE_F32));
  }
  EXPECT(reduce_into(TADWISE_NORM2, ARRAY(TADWISE_F32, 0x3p100, 0x4p100), 1, TADWISE_F32), 0x5p100);
  EXPECT(reduce_into(TADWISE_NORM2, ARRAY(TADWISE_F32, 0x3p-100, 0x4p-100), 1, TADWISE_F32),
         0x5p-100);
}

/* Each row has a NaN with the least or the most payload, of either sign, or an infinity. */
TEST(extremes_pass_on_any_nan) {
  static const tadwise_reduce_op kExtremes[] = {TADWISE_MAX, TADWISE_MIN, TADWISE_AMAX,
                                                TADWISE_AMIN};
  static const int64_t kWidths[] = {2, 3, 4, 6, 11, 17, 40, 70, 2100};
  FOR_CASES(number, COUNT_OF(kCommonFloats) * COUNT_OF(kWidths)) {
    const tadwise_dtype dtype = kCommonFloats[number % 4];
    const int64_t width = kWidths[number / 4];
    const uint64_t sign = 1ULL << (8 * size_of(dtype) - 1);
    const uint64_t infinity = encode(dtype, INFINITY);
    Array* x = randomized(input(dtype, SHAPE(42, width), DENSE), -2, 3);
    for (int64_t row = 0; row < 42; ++row) {
      const uint64_t magnitudes[] = {infinity + 1, sign - 1, infinity};
      set_bits(x, row * width + random_below(width),
               magnitudes[row % 3] | (row % 2 == 0 ? sign : 0));
    }
    for (int op = 0; op < (device_type == TADWISE_CPU ? 4 : 1); ++op)
      check_same(kExtremes[(number / 4 + op) % 4], x, 2, DENSE);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(every_op_and_dtype), ENTRY(extremes_pass_on_any_nan),
                    ENTRY(every_axis_subset_of_any_view), ENTRY(every_length_along_and_across),
                    ENTRY(an_awkward_last_axis), ENTRY(rank_32),
                    ENTRY(several_ops_of_an_expression),
                    ENTRY(non_finite_values_stay_in_their_own_row),
                    ENTRY(the_first_of_equal_winners_wins), ENTRY(extremes_at_the_limits),
                    ENTRY(extremes_order_the_zeros_anywhere_in_a_row),
                    ENTRY(integers_are_summed_wide),
                    ENTRY(long_sums_of_the_largest_narrow_integers),
                    ENTRY(empty_reductions_give_the_identity), ENTRY(all_axes_and_none),
                    ENTRY(long_sums_of_constant_data_do_not_drift),
                    ENTRY(variance_does_not_cancel_and_norms_do_not_overflow))
