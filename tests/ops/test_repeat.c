#include "support/reference.h"

/* `counts` holds one for each index; `given` is how the call gets them, and may be NULL. */
static void check_repeat(Array* x, int axis, const int64_t* counts, Array* given,
                         tadwise_dtype dtype, int arrangement) {
  int64_t total = 0;
  for (int64_t at = 0; at < x->shape.extent[axis]; ++at) total += counts[at];
  Array* out = output(dtype, with_extent(x->shape, axis, total), arrangement);
  describe("x %s, axis %d, counts %s, out %s", text_of(x), axis, text_of(given), text_of(out));
  OK(tadwise_repeat_tads(stream, T(x), random_below(2) == 0 ? axis : axis - x->shape.rank,
                         given == NULL ? NULL : T(given), T(out), &error));
  expect_repeat(x, axis, counts, fetch(out));
}

static int64_t* equal_counts(int64_t length, int64_t count) {
  int64_t* counts = allocated(length, sizeof *counts);
  for (int64_t at = 0; at < length; ++at) counts[at] = count;
  return counts;
}

static Array* array_of_counts(tadwise_dtype dtype, const int64_t* counts, int64_t length,
                              int arrangement) {
  Array* array = input(dtype, SHAPE(length), arrangement);
  for (int64_t at = 0; at < length; ++at) set(array, at, counts[at]);
  return array;
}

TEST(one_count_over_any_view) {
  FOR_CASES(number, 120) {
    const Shape shape = random_shape(1 + number % 4, 8000);
    const int axis = (int)random_below(shape.rank);
    const int64_t count = random_below(10);
    const tadwise_dtype dtype = PICK(kDTypes);
    Array* given[] = {NULL, NULL, host_scalar(TADWISE_U8, count), ARRAY(TADWISE_I32, count)};
    check_repeat(scrambled(input(dtype, shape, random_arrangement())), axis,
                 equal_counts(shape.extent[axis], count), PICK(given),
                 number % 3 == 0 ? PICK(kDTypes) : dtype, random_arrangement());
  }
}

TEST(narrow_elements_along_the_last_axis) {
  static const tadwise_dtype kSizes[] = {TADWISE_U8, TADWISE_BF16, TADWISE_F32};
  FOR_CASES(number, 3 * 18) {
    const tadwise_dtype dtype = kSizes[number % 3];
    check_repeat(scrambled(input(dtype, SHAPE(5, 1003), DENSE)), 1,
                 equal_counts(1003, 2 + number / 3), NULL, dtype,
                 number % 4 == 0 ? SHIFTED : DENSE);
  }
}

TEST(a_count_for_each_index) {
  FOR_CASES(number, 90) {
    const Shape shape = random_shape(1 + number % 3, 20000);
    const int axis = (int)random_below(shape.rank);
    const int64_t length = shape.extent[axis];
    int64_t* counts = equal_counts(length, 0);
    for (int64_t at = 0; at < length; ++at) counts[at] = random_below(8);
    const tadwise_dtype dtype = PICK(kDTypes);
    Array* given = array_of_counts(kDTypes[1 + random_below(8)], counts, length,
                                   random_arrangement() | (number % 2 == 0 ? ON_HOST : 0));
    check_repeat(scrambled(input(dtype, shape, random_arrangement())), axis, counts, given,
                 number % 4 == 0 ? PICK(kDTypes) : dtype, random_arrangement());
  }
}

TEST(a_count_for_each_narrow_row) {
  static const tadwise_dtype kSizes[] = {TADWISE_U8, TADWISE_BF16, TADWISE_F32, TADWISE_I64};
  FOR_CASES(number, 48) {
    const int64_t length = 2500;
    const int64_t width = number < 24 ? 2 + number / 4 : 8 + random_below(123);
    int64_t* counts = equal_counts(length, 0);
    for (int64_t at = 0; at < length; ++at) counts[at] = random_below(4);
    counts[random_below(length)] = 3000;
    const tadwise_dtype dtype = kSizes[number % 4];
    check_repeat(scrambled(input(dtype, SHAPE(length, width), random_arrangement())), 0, counts,
                 array_of_counts(TADWISE_I32, counts, length, DENSE), dtype,
                 number % 3 == 0 ? SHIFTED : DENSE);
  }
}

TEST(huge_counts_and_runs_of_zeros) {
  FOR_CASES(number, 12) {
    const int64_t length = number < 2 ? 4300000 : 30000;
    int64_t* counts = equal_counts(length, number % 3 == 2);
    for (int turn = 0; turn < 5; ++turn) counts[random_below(length)] = random_extent(60000);
    counts[number % 2 == 0 ? 0 : length - 1] = 40000;
    Array* x = scrambled(input(TADWISE_I16, SHAPE(length, number % 4 == 3 ? 16 : 1), DENSE));
    check_repeat(x, 0, counts, array_of_counts(TADWISE_I32, counts, length, DENSE), TADWISE_I16,
                 number % 2 * SHIFTED);
  }
}

TEST(the_documented_example) {
  Array* out = output(TADWISE_I32, SHAPE(4), DENSE);
  OK(tadwise_repeat_tads(stream, T(ARRAY(TADWISE_I32, 10, 20, 30)), 0,
                         T(ARRAY(TADWISE_I64, 1, 0, 3)), T(out), &error));
  EXPECT(out, 10, 30, 30, 30);
}

TEST(long_sub_tensors_are_converted_whole) {
  Array* x = randomized(input(TADWISE_F32, SHAPE(3, 5000), DENSE), -1, 1);
  check_repeat(x, 0, (int64_t[]){2, 0, 1}, ARRAY(TADWISE_I64, 2, 0, 1), TADWISE_F64, DENSE);
}

TEST(bad_host_counts_are_refused) {
  Array* x = ARRAY(TADWISE_F32, 1, 2, 3);
  Array* none = output(TADWISE_F32, SHAPE(0), DENSE);
  Array* out = output(TADWISE_F32, SHAPE(4), DENSE);
  const tadwise_tensor negative =
      tensor(array_of_counts(TADWISE_I64, (int64_t[]){-1, -1, 2}, 3, ON_HOST));
  const tadwise_tensor too_few =
      tensor(array_of_counts(TADWISE_I8, (int64_t[]){1, 1, 1}, 3, ON_HOST));
  const tadwise_tensor wrapping =
      tensor(array_of_counts(TADWISE_I64, (int64_t[]){INT64_MAX, INT64_MAX, 6}, 3, ON_HOST));
  INVALID(tadwise_repeat_tads(stream, T(x), 0, &negative, T(none), &error),
          "counts[0] is negative: -1");
  INVALID(tadwise_repeat_tads(stream, T(x), 0, &too_few, T(out), &error), "counts add up to 3");
  INVALID(tadwise_repeat_tads(stream, T(x), 0, &wrapping, T(out), &error),
          "counts add up to at least");
  INVALID(tadwise_repeat_tads(stream, T(x), 0, T(host_scalar(TADWISE_I32, 2)), T(out), &error),
          "counts add up to 6");
  INVALID(tadwise_repeat_tads(stream, T(x), 0, NULL, T(out), &error), "not a multiple");
  INVALID(tadwise_repeat_tads(stream, T(x), 0, T(x), T(out), &error), "not an integer");
  INVALID(tadwise_repeat_tads(stream, T(x), 0, T(ARRAY(TADWISE_I32, 2, 2)), T(out), &error),
          "counts shape [2]");
  expect_untouched(out);
}

TEST(bad_device_counts_are_reported_once_by_synchronize) {
  only_on(TADWISE_CUDA);
  Array* bad[] = {ARRAY(TADWISE_I64, -1, 5, 2), ARRAY(TADWISE_I64, 1, 1, 1),
                  ARRAY(TADWISE_I64, 900, 900, 900), ARRAY(TADWISE_I64, INT64_MAX, INT64_MAX, 8),
                  ARRAY(TADWISE_I64, 3)};
  FOR_CASES(number, COUNT_OF(bad) * 3) {
    const int64_t width = ((int64_t[]){0, 1, 64})[number % 3];
    Array* x = scrambled(input(TADWISE_F32, SHAPE(3, width), DENSE));
    Array* out = output(TADWISE_F32, SHAPE(6, width), DENSE);
    OK(tadwise_repeat_tads(stream, T(x), 0, T(bad[number / 3]), T(out), &error));
    INVALID(tadwise_stream_synchronize(stream, &error), "counts");
    fetch(out);
  }
}

TEST(tiles) {
  FOR_CASES(number, 60) {
    const Shape small = random_shape(number % 4, 600);
    const int added = (int)random_below(2);
    Shape shape = {small.rank + added, {1}};
    memcpy(shape.extent + added, small.extent, small.rank * sizeof(int64_t));
    for (int axis = 0; axis < shape.rank; ++axis) shape.extent[axis] *= 1 + random_below(4);
    Array* x = scrambled(input(PICK(kDTypes), small, random_arrangement()));
    Array* out = output(number % 3 == 0 ? PICK(kDTypes) : x->dtype, shape, random_arrangement());
    describe("%s to %s", text_of(x), text_of(out));
    OK(tadwise_tile(stream, T(x), T(out), &error));
    fetch(out);
    for (int64_t index = 0; index < out->count; ++index) {
      int64_t source = 0;
      int64_t weight = 1;
      for (int64_t axis = small.rank - 1, rest = index; axis >= 0; weight *= small.extent[axis--]) {
        source += rest % small.extent[axis] * weight;
        rest /= shape.extent[axis + added];
      }
      expect_copied(x, source, out, index);
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(one_count_over_any_view), ENTRY(narrow_elements_along_the_last_axis),
                    ENTRY(a_count_for_each_index), ENTRY(a_count_for_each_narrow_row),
                    ENTRY(huge_counts_and_runs_of_zeros), ENTRY(the_documented_example),
                    ENTRY(long_sub_tensors_are_converted_whole), ENTRY(bad_host_counts_are_refused),
                    ENTRY(bad_device_counts_are_reported_once_by_synchronize), ENTRY(tiles))
