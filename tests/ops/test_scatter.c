#include "support/apply.h"
#include "support/hostile.h"
#include "support/indexed.h"

static const tadwise_reduce_op kOps[] = {TADWISE_SUM, TADWISE_SET, TADWISE_MAX, TADWISE_MIN};
enum { SKIP = TADWISE_SCATTER_SKIP_OUT_OF_RANGE, UNIQUE = TADWISE_SCATTER_UNIQUE };

static tadwise_status run_scatter(Array* x, Array* index, int axis, tadwise_reduce_op op,
                                  uint32_t flags, Array* out) {
  describe("op %d, flags %u, %s at %s along %d into %s", op, flags, text_of(x), text_of(index),
           axis, text_of(out));
  return tadwise_scatter(stream, NULL, T(x), 1, T_OR_NULL(index), axis, op, flags, T_OR_NULL(out),
                         &error);
}

static int64_t extent_along(const Array* array, int axis, int rank) {
  const int own_axis = axis - (rank - array->shape.rank);
  return own_axis < 0 ? 1 : array->shape.extent[own_axis];
}

static void check_scatter(Array* x, Array* index, int axis, tadwise_reduce_op op, uint32_t flags,
                          Array* out) {
  const int rank = out->shape.rank;
  const int64_t own_length = extent_along(x, axis, rank);
  const Shape shape =
      with_extent(out->shape, axis, own_length != 1 ? own_length : extent_along(index, axis, rank));
  Number* values = new_numbers(count_of(shape));
  for (int64_t at = 0; at < count_of(shape); ++at) values[at] = get_broadcast(x, shape, at);
  const uint64_t* old = bits_of(out);
  OK(run_scatter(x, index, axis - (int)random_below(2) * rank, op, flags, out));
  expect_scatter(values, x->dtype, shape, index, axis, op, old, out);
}

static Array* random_values(tadwise_dtype dtype, Shape shape, int arrangement) {
  Array* x = input(dtype, shape, arrangement);
  return is_float(dtype) ? randomized(x, -2, 3) : scrambled(x);
}

/* Some elements have any bits, and some those of a signalling NaN in f32 or bf16. Arithmetic on one
 * that no index names would change them. */
static Array* random_target(tadwise_dtype dtype, Shape shape, int arrangement) {
  const uint64_t signalling = size_of(dtype) == 2 ? 0xFF81 : 0xFF800001;
  Array* out = randomized(output(dtype, shape, arrangement), -2, 3);
  for (int64_t at = random_below(20); dtype != TADWISE_BOOL && at < out->count;
       at += 1 + random_below(30))
    set_bits(out, at, random_below(2) == 0 ? random_bits() : signalling);
  return out;
}

typedef enum Spread { EVEN, SKEWED, ONE_HOT, SORTED, kSpreads } Spread;

static Array* spread_over(Array* index, int64_t bins, Spread spread) {
  const int64_t hot = random_below(bins);
  for (int64_t at = 0; at < index->count; ++at) {
    const int64_t places[] = {random_below(bins),
                              (int64_t)exp(random_between(0, log(bins + 1))) - 1, hot,
                              at * bins / index->count};
    set(index, at, places[spread]);
  }
  return index;
}

/* No index comes twice in a row along `axis`. */
static Array* made_distinct(Array* index, int axis, int64_t bins) {
  const int64_t length = index->shape.extent[axis];
  int64_t* places = allocated(bins, sizeof *places);
  for (int64_t at = 0; at < bins; ++at) places[at] = at;
  for (int64_t row = 0; row < index->count / length; ++row) {
    for (int64_t at = 0; at < length; ++at) {
      const int64_t other = at + random_below(bins - at);
      const int64_t place = places[other];
      places[other] = places[at];
      set(index, index_in_row(index->shape, 1U << axis, row, at), places[at] = place);
    }
  }
  return index;
}

/* Rows of values into the rows of a table, as in the gradient of an embedding. */
static void check_rows(tadwise_dtype dtype, int64_t length, int64_t width, int64_t bins,
                       Spread spread, tadwise_reduce_op op) {
  check_scatter(random_values(dtype, SHAPE(length, width), DENSE),
                spread_over(input(TADWISE_I64, SHAPE(length, 1), DENSE), bins, spread), 0, op, 0,
                random_target(dtype, SHAPE(bins, width), DENSE));
}

static Array* target_of(tadwise_dtype dtype, int count, const Number* values) {
  Array* out = output(dtype, SHAPE(count), DENSE);
  for (int at = 0; at < count; ++at) set(out, at, values[at]);
  return out;
}

TEST(known_answers) {
  static const Number kWanted[][4] = {
      {11, -0.0, 14, NAN}, {1, -0.0, 3, NAN}, {10, -0.0, 7, NAN}, {1, -0.0, -1, NAN}};
  for (int at = 0; at < COUNT_OF(kOps); ++at) {
    Array* out = target_of(TADWISE_F32, NUMBERS(10, -0.0, 5, 6));
    OK(run_scatter(ARRAY(TADWISE_F32, 7, 1, NAN, -1, 3), ARRAY(TADWISE_I32, 2, 0, 3, 2, 2), 0,
                   kOps[at], 0, out));
    expect_values(fetch(out), 4, kWanted[at]);
  }
}

/* Scatters so many copies of a value to element 0 of a pair of old values. */
static Array* scatter_copies(int64_t count, tadwise_dtype dtype, Number value, tadwise_reduce_op op,
                             Array* out) {
  OK(run_scatter(filled(input(dtype, SHAPE(count), DENSE), value),
                 filled(input(TADWISE_I32, SHAPE(count), DENSE), 0), 0, op, 0, out));
  return out;
}

/* Such values change nothing in their own dtype, but do in the output's. */
TEST(values_that_equal_the_ops_identity_still_count) {
  for (int64_t count = 3; count < 10000; count *= 11) {
    EXPECT(
        scatter_copies(count, TADWISE_U64, 0, TADWISE_MAX, target_of(TADWISE_I64, NUMBERS(-5, -5))),
        0, -5);
    EXPECT(scatter_copies(count, TADWISE_F32, -INFINITY, TADWISE_MAX,
                          target_of(TADWISE_BOOL, NUMBERS(0, 0))),
           1, 0);
    Array* zeros = fetch(scatter_copies(count, TADWISE_F32, 0, TADWISE_SUM,
                                        target_of(TADWISE_F32, NUMBERS(-0.0, -0.0))));
    assert_true(!signbit(get(zeros, 0)) && signbit(get(zeros, 1)));
  }
}

TEST(every_op_and_spread_in_tables_of_every_size) {
  /* The count of indices, the width of a row, and the rows of the table. */
  static const int64_t kSizes[][3] = {{1, 5, 3},        {7, 1, 4},          {100, 3, 40},
                                      {300, 64, 500},   {33, 2051, 20},     {2000, 40, 7},
                                      {5000, 1, 16},    {9001, 8, 3000},    {150001, 1, 256},
                                      {70000, 2, 5000}, {200000, 1, 100003}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSizes) * COUNT_OF(kOps) * kSpreads) {
    const int64_t* size = kSizes[number / kSpreads / COUNT_OF(kOps)];
    check_rows(TADWISE_F32, size[0], size[1], size[2], number % kSpreads,
               kOps[number / kSpreads % COUNT_OF(kOps)]);
  }
}

TEST(random_sizes) {
  FOR_COSTLY_CASES(number, by_device(200, 30)) {
    const int64_t length = random_extent(number % 8 == 0 ? 200000 : 5000);
    const int64_t width = random_extent(1 + 100000 / length);
    check_rows(TADWISE_BF16, length, width, random_extent(1 + 100000 / width),
               random_below(kSpreads), kOps[number % 2]);
  }
}

/* Too many indices for a hash table, and too few for a bin for each element, so the CPU sorts them.
 */
TEST(many_indices_in_a_table_that_is_larger_still) {
  static const int64_t kSizes[][3] = {{40000, 1, 500000}, {12000, 3, 60000}, {40000, 6, 50000}};
  static const tadwise_dtype kTypes[] = {TADWISE_F32, TADWISE_F64, TADWISE_I16};
  FOR_COSTLY_CASES(number, COUNT_OF(kSizes) * kSpreads) {
    const int64_t* size = kSizes[number / kSpreads];
    const tadwise_dtype dtype = kTypes[number % COUNT_OF(kTypes)];
    Array* index =
        spread_over(input(TADWISE_I32, SHAPE(size[0], 1), DENSE), size[2], number % kSpreads);
    for (int64_t at = number; at < index->count; at += 97)
      set(index, at, at % 2 == 0 ? -1 : size[2]);
    check_scatter(random_values(dtype, SHAPE(size[0], size[1]), DENSE), index, 0,
                  number % 5 == 4 ? TADWISE_MAX : TADWISE_SUM, SKIP,
                  random_target(dtype, SHAPE(size[2], size[1]), random_arrangement()));
  }
}

TEST(every_dtype) {
  FOR_CASES(number, COUNT_OF(kDTypes) * by_device(8, 2)) {
    const int round = number / COUNT_OF(kDTypes);
    check_rows(kDTypes[number % COUNT_OF(kDTypes)], round % 2 == 0 ? 90 : 3000,
               round % 2 == 0 ? 9 : 1, 50, SKEWED, round == 0 ? TADWISE_SUM : PICK(kOps));
  }
}

TEST(values_are_converted) {
  static const tadwise_dtype kPairs[][2] = {
      {TADWISE_BF16, TADWISE_F32}, {TADWISE_F32, TADWISE_F16},  {TADWISE_F32, TADWISE_F64},
      {TADWISE_I16, TADWISE_F32},  {TADWISE_BOOL, TADWISE_I64}, {TADWISE_F32, TADWISE_I32}};
  FOR_CASES(number, COUNT_OF(kPairs) * by_device(4, 2)) {
    const tadwise_dtype* pair = kPairs[number % COUNT_OF(kPairs)];
    /* Sums of quarters are exact, so the one that is cut to an integer is not in doubt. */
    Array* x = input(pair[0], SHAPE(200, 6), DENSE);
    for (int64_t at = 0; at < x->count; ++at) set(x, at, (random_below(80) - 20) / 4.0);
    check_scatter(x, spread_over(input(TADWISE_I32, SHAPE(200, 1), DENSE), 30, SKEWED), 0,
                  kOps[number / COUNT_OF(kPairs)], 0,
                  randomized(output(pair[1], SHAPE(30, 6), DENSE), -9, 9));
  }
}

/* The index varies along any set of axes, and the values broadcast. */
TEST(any_axis_view_and_index) {
  FOR_CASES(number, by_device(400, 40)) {
    const Shape shape = random_shape(1 + (int)random_below(4), number % 6 == 0 ? 30000 : 2000);
    const int axis = (int)random_below(shape.rank);
    const int64_t length = shape.extent[axis];
    const bool is_unique = number % 5 == 1;
    const bool skips = number % 5 == 2;
    const int64_t bins = is_unique ? length + random_below(length + 3) : random_extent(length + 9);
    const uint32_t constant_along = random_bits() & ((1U << shape.rank) - 1) & ~(1U << axis);
    Array* index = input(bins < 128 ? kDTypes[1 + random_below(8)] : kDTypes[3 + random_below(2)],
                         reduced_shape(shape, constant_along, true), random_arrangement());
    if (is_unique) {
      made_distinct(index, axis, bins);
    } else {
      randomized(index, skips ? -3 : 0, (double)bins + (skips ? 3 : 0));
    }
    const tadwise_dtype dtype = PICK(kCommonFloats);
    check_scatter(random_values(dtype, number % 3 == 0 ? random_broadcast(shape) : shape,
                                random_arrangement()),
                  index, axis, PICK(kOps), (is_unique ? UNIQUE : 0) | (skips ? SKIP : 0),
                  random_target(dtype, with_extent(shape, axis, bins), random_arrangement()));
  }
}

/* As in a histogram of each row, or of each column. */
TEST(an_index_for_every_value) {
  static const int64_t kSizes[][3] = {
      {300, 20, 6}, {3, 20000, 50}, {2, 30000, 9000}, {9, 33000, 110000}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSizes) * 4) {
    const int64_t* size = kSizes[number / 4];
    const int axis = number % 2;
    const Shape shape = with_extent(SHAPE(size[0], size[0]), axis, size[1]);
    check_scatter(random_values(TADWISE_F32, shape, DENSE),
                  spread_over(input(TADWISE_I32, shape, DENSE), size[2], SKEWED), axis,
                  kOps[number / 2 % 2], 0,
                  random_target(TADWISE_F32, with_extent(shape, axis, size[2]), DENSE));
  }
}

TEST(unique_indices) {
  static const int64_t kSizes[][3] = {{16, 1024, 100}, {20000, 1, 20000}};
  FOR_CASES(number, COUNT_OF(kSizes) * COUNT_OF(kOps)) {
    const int64_t* size = kSizes[number / COUNT_OF(kOps)];
    check_scatter(random_values(TADWISE_BF16, SHAPE(size[0], size[1]), DENSE),
                  made_distinct(input(TADWISE_I32, SHAPE(size[0], 1), DENSE), 0, size[2]), 0,
                  kOps[number % COUNT_OF(kOps)], UNIQUE,
                  random_target(TADWISE_BF16, SHAPE(size[2], size[1]), DENSE));
  }
}

/* With one position along the axis, this is a write to a cache. With more, they all meet. */
TEST(an_index_of_rank_0) {
  FOR_CASES(number, 8) {
    Array* index = filled(input(TADWISE_I64, SCALAR_SHAPE, number % 2 == 0 ? ON_HOST : DENSE), 17);
    check_scatter(random_values(TADWISE_F32, SHAPE(3, number < 4 ? 1 : 700, 64), DENSE), index, 1,
                  kOps[number / 2 % 2], 0, random_target(TADWISE_F32, SHAPE(3, 20, 64), DENSE));
  }
}

TEST(a_histogram_needs_no_inputs) {
  FOR_CASES(number, 4) {
    const Shape shape = SHAPE(number < 2 ? 50 : 100003);
    const bool counts = number % 2 == 0;
    Array* index = spread_over(input(TADWISE_U8, shape, DENSE), 256, SKEWED);
    Array* out = filled(output(TADWISE_I64, SHAPE(256), DENSE), 0);
    Number* values = new_numbers(index->count);
    for (int64_t at = 0; at < index->count; ++at) values[at] = counts ? 1 : at;
    const tadwise_reduce_op op = counts ? TADWISE_SUM : TADWISE_MAX;
    const uint64_t* old = bits_of(out);
    OK(tadwise_scatter(stream, compile(NULL, NULL, counts ? "1" : "index(0)"), NULL, 0, T(index), 0,
                       op, 0, T(out), &error));
    expect_scatter(values, TADWISE_I64, shape, index, 0, op, old, out);
  }
}

/* Once apply's elements have been checked, they are the values to scatter. */
TEST(an_expression_gives_the_values) {
  static const char* const kCalls[][2] = {
      {"x=bf16[500,24] w=f32[24]", "y = x * w - 1"},
      {"t=f32[37,24] i=i32[500,1]<37 h=f32[500,1]", "y = gather(t, i, axis=0) * h"},
      {"x=f32[500,24]", "y = x * (uniform(5) > 0.125) + index(0)"}};
  FOR_CASES(number, COUNT_OF(kCalls) * 2) {
    Call* call = call_of(kCalls[number / 2][0], kCalls[number / 2][1], "y=f32[500,24]");
    expect_formula(call);
    const Array* y = call->out.arrays[0];
    Array* index = spread_over(input(TADWISE_I32, SHAPE(500, 1), DENSE), 90, SKEWED);
    Array* out = random_target(TADWISE_F32, SHAPE(90, 24), DENSE);
    const uint64_t* old = bits_of(out);
    OK(tadwise_scatter(stream, expr_of(call), tensors_of(&call->in), call->in.count, T(index), 0,
                       kOps[number % 2], 0, T(out), &error));
    expect_scatter(sum_of(y, NULL), y->dtype, y->shape, index, 0, kOps[number % 2], old, out);
  }
}

TEST(a_sum_is_rounded_once_with_the_old_value) {
  /* 257 is halfway between two bf16 values. In f32, the last term would be lost. */
  Array* narrow = target_of(TADWISE_BF16, NUMBERS(256, 256));
  OK(run_scatter(ARRAY(TADWISE_BF16, 1, 0x1p-20, 1), ARRAY(TADWISE_I32, 0, 0, 1), 0, TADWISE_SUM, 0,
                 narrow));
  EXPECT(narrow, 258, 256);
  /* So would the last bit of each of these values. */
  narrow = target_of(TADWISE_BF16, NUMBERS(256, -256, 258, 256));
  OK(run_scatter(ARRAY(TADWISE_F32, 1 + 0x1p-23, -1 - 0x1p-23, 1 - 0x1p-23, 1),
                 ARRAY(TADWISE_I32, 0, 1, 2, 3), 0, TADWISE_SUM, UNIQUE, narrow));
  EXPECT(narrow, 258, -258, 258, 256);

  FOR_CASES(number, 3) {
    const Shape shape = SHAPE(((int64_t[]){4, 1000, 100000})[number]);
    Array* out = target_of(TADWISE_F32, NUMBERS(0, 0x1p24));
    OK(run_scatter(filled(input(TADWISE_F32, shape, DENSE), 0.5),
                   filled(input(TADWISE_I32, shape, DENSE), 1), 0, TADWISE_SUM, 0, out));
    EXPECT(out, 0, 0x1p24 + shape.extent[0] / 2.0);
  }
}

TEST(hostile_values_at_one_hot_index) {
  FOR_COSTLY_CASES(number, kHostilities * 3) {
    const Shape shapes[] = {SHAPE(1, 40, 5), SHAPE(1, 3000, 16), SHAPE(1, 150000, 1)};
    const Shape shape = shapes[number / kHostilities];
    Array* x = made_hostile(input(TADWISE_F32, shape, DENSE), number % kHostilities);
    Array* index = filled(input(TADWISE_I32, with_extent(shape, 2, 1), DENSE), 2);
    for (int at = 0; at < 3; at += 2) {
      check_scatter(x, index, 1, kOps[at], 0,
                    filled(output(TADWISE_F32, with_extent(shape, 1, 3), DENSE), 0));
    }
  }
}

TEST(set_keeps_the_bits_of_its_values) {
  static const tadwise_dtype kFloats[] = {TADWISE_F8_E5M2, TADWISE_F16, TADWISE_F32};
  FOR_CASES(number, COUNT_OF(kFloats)) {
    Array* x = scrambled(input(kFloats[number], SHAPE(3000), DENSE));
    Array* index = made_distinct(input(TADWISE_I32, x->shape, DENSE), 0, x->count);
    Array* out = output(x->dtype, x->shape, DENSE);
    OK(run_scatter(x, index, 0, TADWISE_SET, 0, out));
    fetch(out);
    for (int64_t at = 0; at < x->count; ++at) expect_copied(x, at, out, (int64_t)get(index, at));
  }
}

TEST(the_bits_depend_on_neither_timing_nor_threads) {
  static const int64_t kSizes[][3] = {
      {200000, 1, 16}, {100000, 2, 5000}, {3000, 96, 300}, {90000, 1, 140000}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSizes) * 2) {
    const int64_t* size = kSizes[number / 2];
    Array* x = random_values(TADWISE_F64, SHAPE(size[0], size[1]), DENSE);
    Array* index = spread_over(input(TADWISE_I32, SHAPE(size[0], 1), DENSE), size[2],
                               number % 2 == 0 ? SKEWED : ONE_HOT);
    Array* outs[5];
    for (int at = 0; at < COUNT_OF(outs); ++at) {
      OK(tadwise_handle_set(handle, "threads", (char[]){"12372"[at], '\0'}, &error));
      outs[at] = filled(output(TADWISE_F64, SHAPE(size[2], size[1]), DENSE), 0.1);
      OK(run_scatter(x, index, 0, TADWISE_SUM, 0, outs[at]));
      assert_memory_equal(fetch(outs[at])->host, outs[0]->host, outs[0]->bytes);
    }
  }
}

TEST(the_values_and_the_index_may_be_the_output) {
  Array* both = made_distinct(output(TADWISE_I32, SHAPE(5000), DENSE), 0, 5000);
  Array* index = input(TADWISE_I32, both->shape, DENSE);
  for (int64_t at = 0; at < both->count; ++at) set(index, at, get(both, at));
  const uint64_t* old = bits_of(both);
  OK(run_scatter(both, both, 0, TADWISE_SUM, 0, both));
  expect_scatter(sum_of(index, NULL), TADWISE_I32, index->shape, index, 0, TADWISE_SUM, old, both);
}

/* After the error, the elements that a valid index names may hold anything. */
static void expect_the_others_untouched(const Array* index, const uint64_t* old, Array* out) {
  fetch(out);
  const int64_t width = out->shape.extent[1];
  for (int64_t at = 0; at < index->count; ++at) {
    const Number row = get(index, at);
    for (int64_t column = 0; row >= 0 && row < out->shape.extent[0] && column < width; ++column)
      set_bits(out, (int64_t)row * width + column, old[(int64_t)row * width + column]);
  }
  for (int64_t at = 0; at < out->count; ++at) assert_int_equal(bits_at(out, at), old[at]);
}

TEST(an_index_out_of_range_is_reported_or_skipped) {
  static const int64_t kSizes[][4] = {{1, 64, 37, 0},
                                      {20, 64, 37, UNIQUE},
                                      {300, 64, 37, 0},
                                      {50000, 1, 37, 0},
                                      {9001, 8, 3037, 0}};
  FOR_CASES(number, COUNT_OF(kSizes) * 5) {
    const int64_t* size = kSizes[number / 5];
    const int64_t wrong = ((int64_t[]){size[2], -1, 1LL << 32, INT64_MIN, INT64_MAX})[number % 5];
    const tadwise_reduce_op op = kOps[number % 2];
    Array* x = random_values(TADWISE_F32, SHAPE(size[0], size[1]), DENSE);
    Array* index = input(TADWISE_I64, SHAPE(size[0], 1), DENSE);
    if (size[3] == UNIQUE) {
      made_distinct(index, 0, size[2]);
    } else {
      randomized(index, 1, (double)size[2] - 1);
    }
    set(index, number % 3 == 0 ? index->count - 1 : random_below(index->count), wrong);
    Array* out = random_target(TADWISE_F32, SHAPE(size[2], size[1]), DENSE);
    const uint64_t* old = bits_of(out);
    char text[48];
    sprintf(text, "scatter was given the index %lld,", (long long)wrong);
    expect_out_of_range(run_scatter(x, index, 0, op, size[3], out), text, "37;");
    expect_the_others_untouched(index, old, out);
    check_scatter(x, index, 0, op, size[3] | SKIP, out);
  }
}

TEST(an_unsigned_index_is_not_taken_as_negative_or_cut_short) {
  Array* out = target_of(TADWISE_F32, NUMBERS(0, 0, 0));
  OK(run_scatter(ARRAY(TADWISE_F32, 1, 2, 4, 8),
                 ARRAY(TADWISE_U64, UINT64_MAX, 1ULL << 63, 2, (1ULL << 32) + 1), 0, TADWISE_SUM,
                 SKIP, out));
  EXPECT(out, 0, 0, 4);
}

TEST(a_gather_out_of_range_is_reported_whatever_the_flags) {
  Call* call = call_of("t=f32[37] i=i32[50]<37", "y = gather(t, i)", "y=f32[37]");
  Array* index = filled(input(TADWISE_I32, SHAPE(50), DENSE), 3);
  set(call->in.arrays[1], 49, 999);
  expect_out_of_range(tadwise_scatter(stream, expr_of(call), tensors_of(&call->in), 2, T(index), 0,
                                      TADWISE_SUM, SKIP, tensors_of(&call->out), &error),
                      "gather was given the index 999", "37");
  fetch(call->out.arrays[0]);
}

TEST(empty_operands) {
  Array* out = output(TADWISE_F32, SHAPE(4, 3), DENSE);
  OK(run_scatter(input(TADWISE_F32, SHAPE(0, 3), DENSE), input(TADWISE_I32, SHAPE(0, 1), DENSE), 0,
                 TADWISE_SUM, 0, out));
  expect_untouched(out);

  FOR_CASES(number, 4) {
    const int64_t length = number < 2 ? 1 : 300;
    Array* x = random_values(TADWISE_F32, SHAPE(length, 3), DENSE);
    Array* index = filled(input(TADWISE_I32, SHAPE(length, 1), DENSE), 0);
    Array* no_rows = output(TADWISE_F32, SHAPE(0, 3), DENSE);
    OK(run_scatter(x, index, 0, kOps[number % 2], SKIP, no_rows));
    expect_untouched(no_rows);
    expect_out_of_range(run_scatter(x, index, 0, kOps[number % 2], 0, no_rows), "index 0",
                        "extent 0");
    expect_untouched(no_rows);
  }
}

TEST(refusals_write_nothing) {
  Array* x = filled(input(TADWISE_F32, SHAPE(5, 3), DENSE), 1);
  Array* index = filled(input(TADWISE_I32, SHAPE(5, 1), DENSE), 1);
  Array* out = output(TADWISE_F32, SHAPE(4, 3), DENSE);
  INVALID(run_scatter(x, index, 0, TADWISE_PROD, 0, out), "SET (64), SUM (0), MAX (1), MIN (2)");
  INVALID(run_scatter(x, index, 0, TADWISE_SUM, 4, out), "flags 4");
  INVALID(run_scatter(x, index, 2, TADWISE_SUM, 0, out), "axis 2");
  INVALID(run_scatter(x, index, 1, TADWISE_SUM, 0, out), "does not broadcast to out shape [4, 3]");
  INVALID(run_scatter(x, NULL, 0, TADWISE_SUM, 0, out), "index is NULL");
  INVALID(run_scatter(x, index, 0, TADWISE_SUM, 0, NULL), "out is NULL");
  INVALID(run_scatter(x, x, 0, TADWISE_SUM, 0, out), "index has dtype f32");
  INVALID(run_scatter(x, input(TADWISE_BOOL, index->shape, DENSE), 0, TADWISE_SUM, 0, out),
          "index has dtype bool");
  INVALID(run_scatter(x, ARRAY(TADWISE_I32, 0, 1, 2), 0, TADWISE_SUM, 0, out), "[n, 1]");
  INVALID(run_scatter(x, input(TADWISE_I32, SHAPE(6, 1), DENSE), 0, TADWISE_SUM, 0, out),
          "index shape [6, 1] does not broadcast");
  INVALID(run_scatter(input(TADWISE_F32, SHAPE(1, 5, 3), DENSE), index, 0, TADWISE_SUM, 0, out),
          "higher rank");
  INVALID(tadwise_scatter(stream, compile("x", NULL, "cumsum(x)"), T(x), 1, T(index), 0,
                          TADWISE_SUM, 0, T(out), &error),
          "tadwise_apply");
  INVALID(tadwise_reduce_same(stream, TADWISE_SET, T(out), NULL, 0, T(out), &error),
          "SET is for tadwise_scatter alone");
  out->strides[0] = 0;
  INVALID(run_scatter(x, index, 0, TADWISE_SUM, 0, out), "out overlaps itself");
  expect_untouched(out);
}

RUN_ON_EVERY_TARGET(ENTRY(known_answers), ENTRY(values_that_equal_the_ops_identity_still_count),
                    ENTRY(every_op_and_spread_in_tables_of_every_size), ENTRY(random_sizes),
                    ENTRY(many_indices_in_a_table_that_is_larger_still), ENTRY(every_dtype),
                    ENTRY(values_are_converted), ENTRY(any_axis_view_and_index),
                    ENTRY(an_index_for_every_value), ENTRY(unique_indices),
                    ENTRY(an_index_of_rank_0), ENTRY(a_histogram_needs_no_inputs),
                    ENTRY(an_expression_gives_the_values),
                    ENTRY(a_sum_is_rounded_once_with_the_old_value),
                    ENTRY(hostile_values_at_one_hot_index), ENTRY(set_keeps_the_bits_of_its_values),
                    ENTRY(the_bits_depend_on_neither_timing_nor_threads),
                    ENTRY(the_values_and_the_index_may_be_the_output),
                    ENTRY(an_index_out_of_range_is_reported_or_skipped),
                    ENTRY(an_unsigned_index_is_not_taken_as_negative_or_cut_short),
                    ENTRY(a_gather_out_of_range_is_reported_whatever_the_flags),
                    ENTRY(empty_operands), ENTRY(refusals_write_nothing))
