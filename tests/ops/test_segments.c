#include "support/apply.h"
#include "support/hostile.h"
#include "support/indexed.h"

static const tadwise_reduce_op kOps[] = {
    TADWISE_SUM,       TADWISE_MAX,      TADWISE_MIN,   TADWISE_ASUM,   TADWISE_AMAX,
    TADWISE_AMIN,      TADWISE_MEAN,     TADWISE_NORM2, TADWISE_ARGMAX, TADWISE_ARGMIN,
    TADWISE_LOGSUMEXP, TADWISE_VARIANCE, TADWISE_PROD};

static tadwise_status run_segments(Array* x, int axis, Array* offsets, tadwise_reduce_op op,
                                   Array* out) {
  describe("op %d of %s along %d at %s into %s", op, text_of(x), axis, text_of(offsets),
           text_of(out));
  return tadwise_reduce_segments(stream, NULL, T(x), 1, axis, T_OR_NULL(offsets), &op, T(out), 1,
                                 &error);
}

static Array* output_for(const Array* x, int axis, const Array* offsets, tadwise_reduce_op op,
                         int arrangement) {
  const bool keeps_dtype = op < TADWISE_MEAN || is_float(x->dtype);
  return output(op >= TADWISE_ARGMAX ? TADWISE_I32
                : keeps_dtype        ? x->dtype
                                     : TADWISE_F32,
                with_extent(x->shape, axis, offsets->count - 1), arrangement);
}

static void check_segments(Array* x, int axis, Array* offsets, tadwise_reduce_op op,
                           int arrangement) {
  Array* out = output_for(x, axis, offsets, op, arrangement);
  OK(run_segments(x, axis - (int)random_below(2) * x->shape.rank, offsets, op, out));
  expect_segments(sum_of(x, NULL), x->dtype, x->shape, axis, offsets, op, out);
}

static Array* values_for(tadwise_reduce_op op, tadwise_dtype dtype, Shape shape, int arrangement) {
  Array* x = input(dtype, shape, arrangement);
  if (!is_float(dtype)) return op < TADWISE_MEAN ? scrambled(x) : randomized(x, -9, 9);
  return op == TADWISE_PROD ? randomized(x, 0.999, 1.001) : randomized(x, -2, 3);
}

typedef enum Cut { AT_RANDOM, EVENLY, ONE_LONG, RUNS_OF_EMPTY, IN_THE_MIDDLE, kCuts } Cut;

static int compare_offsets(const void* first, const void* second) {
  return (*(const int64_t*)first > *(const int64_t*)second) -
         (*(const int64_t*)first < *(const int64_t*)second);
}

/* Fills `offsets` with cuts of an axis of this length. Only IN_THE_MIDDLE leaves its ends out. */
static Array* cut(Array* offsets, int64_t length, Cut how) {
  const int64_t segments = offsets->count - 1;
  int64_t* places = allocated(offsets->count, sizeof *places);
  for (int64_t at = 0; at <= segments; ++at) {
    const int64_t near_an_end = random_below(length / 50 + 1);
    const int64_t choices[] = {random_below(length + 1), at * length / segments,
                               at % 2 == 0 ? near_an_end : length - near_an_end,
                               random_below(4) * length / 3,
                               length / 4 + random_below(length / 2 + 1)};
    places[at] = choices[how];
  }
  qsort(places, offsets->count, sizeof *places, compare_offsets);
  if (how != IN_THE_MIDDLE) {
    places[0] = 0;
    places[segments] = length;
  }
  for (int64_t at = 0; at <= segments; ++at) set(offsets, at, places[at]);
  return offsets;
}

static Array* offsets_of(int64_t segments, int64_t length, Cut how) {
  return cut(input(TADWISE_I64, SHAPE(segments + 1), DENSE), length, how);
}

TEST(known_answers) {
  static const struct {
    tadwise_reduce_op op;
    Number wanted[4];
  } kCases[] = {{TADWISE_SUM, {2, 0, 18, 5}},
                {TADWISE_MAX, {4, -INFINITY, 7, 5}},
                {TADWISE_MEAN, {1, NAN, 6, 5}},
                {TADWISE_ARGMAX, {1, -1, 4, 6}}};
  Array* x = ARRAY(TADWISE_F32, 100, 4, -2, 4, 7, 7, 5, 100);
  Array* offsets = ARRAY(TADWISE_I32, 1, 3, 3, 6, 7);
  for (int at = 0; at < COUNT_OF(kCases); ++at) {
    Array* out = output_for(x, 0, offsets, kCases[at].op, DENSE);
    OK(run_segments(x, 0, offsets, kCases[at].op, out));
    expect_values(fetch(out), 4, kCases[at].wanted);
  }
}

TEST(every_cut_of_axes_of_every_size) {
  /* The extents before the axis, along it and after it, and the count of segments. */
  static const int64_t kSizes[][4] = {
      {1, 1, 1, 3},        {1, 50, 1, 7},         {1, 3000, 1, 2500}, {1, 200003, 1, 1},
      {1, 150000, 1, 300}, {1, 100000, 1, 60000}, {1, 500, 1, 20000}, {1, 400, 3, 30},
      {1, 3000, 64, 100},  {1, 60, 2051, 9},      {1, 50000, 4, 5},   {300, 40, 1, 6},
      {5, 20001, 1, 77},   {7, 900, 20, 40}};
  static const tadwise_reduce_op kSome[] = {TADWISE_SUM, TADWISE_ARGMAX, TADWISE_VARIANCE};
  FOR_COSTLY_CASES(number, COUNT_OF(kSizes) * kCuts * COUNT_OF(kSome)) {
    const int64_t* size = kSizes[number / COUNT_OF(kSome) / kCuts];
    const tadwise_reduce_op op = kSome[number % COUNT_OF(kSome)];
    /* Equal values are common in bf16, and the first of them must win. */
    check_segments(values_for(op, op == TADWISE_ARGMAX ? TADWISE_BF16 : TADWISE_F32,
                              SHAPE(size[0], size[1], size[2]), DENSE),
                   1, offsets_of(size[3], size[1], number / COUNT_OF(kSome) % kCuts), op, DENSE);
  }
}

TEST(every_op_along_memory_and_across_it) {
  FOR_CASES(number, COUNT_OF(kOps) * 2) {
    const tadwise_reduce_op op = kOps[number / 2];
    const Shape shape = number % 2 == 0 ? SHAPE(20000, 1) : SHAPE(2000, 24);
    Array* x = values_for(op, TADWISE_F32, shape, DENSE);
    for (Cut how = AT_RANDOM; how < kCuts; ++how)
      check_segments(x, 0, offsets_of(90, shape.extent[0], how), op, DENSE);
  }
}

TEST(every_dtype) {
  FOR_CASES(number, COUNT_OF(kDTypes) * by_device(COUNT_OF(kOps), 1)) {
    const tadwise_dtype dtype = kDTypes[number % COUNT_OF(kDTypes)];
    const tadwise_reduce_op op =
        kOps[(number / COUNT_OF(kDTypes) + number % COUNT_OF(kDTypes)) % COUNT_OF(kOps)];
    const Shape shape = random_below(2) == 0 ? SHAPE(700, 1) : SHAPE(200, 9);
    check_segments(values_for(op, dtype, shape, DENSE), 0,
                   offsets_of(100, shape.extent[0], AT_RANDOM), op, DENSE);
  }
}

TEST(any_axis_view_and_form_of_offsets) {
  FOR_CASES(number, by_device(400, 30)) {
    const Shape shape = random_shape(1 + (int)random_below(4), number % 6 == 0 ? 30000 : 2000);
    const int axis = (int)random_below(shape.rank);
    const int64_t length = shape.extent[axis];
    const tadwise_reduce_op op = PICK(kOps);
    Array* offsets =
        input(length < 128 ? kDTypes[1 + random_below(8)] : kDTypes[2 + random_below(3)],
              SHAPE(1 + random_extent(length + 5)),
              random_arrangement() | (number % 2 == 0 ? ON_HOST : 0));
    check_segments(values_for(op, PICK(kCommonFloats), shape, random_arrangement()), axis,
                   cut(offsets, length, random_below(kCuts)), op, random_arrangement());
  }
}

/* Once apply's elements have been checked, they are the values to reduce. */
TEST(several_outputs_of_an_expression) {
  static const char* const kBodies[] = {
      "a = x * w - 1", "a = gather(t, i, axis=0) * x; b = x + index(0); c = gather(t, i, axis=0)"};
  static const tadwise_reduce_op kThree[] = {TADWISE_MEAN, TADWISE_ARGMIN, TADWISE_LOGSUMEXP};
  FOR_CASES(number, 4) {
    const bool has_one = number < 2;
    const Sizes sizes = {.rows = 3000, .length = number % 2 == 0 ? 1 : 12};
    Call* call = sized_call(
        sizes, has_one ? "x=bf16[N,D] w=f32[D]" : "x=f32[N,D] t=f32[37,D] i=i32[N,1]<37",
        kBodies[number / 2], has_one ? "a=f32[N,D]" : "a=f32[N,D] b=f32[N,D] c=f32[N,D]");
    expect_formula(call);
    Array* offsets = offsets_of(200, sizes.rows, ONE_LONG);
    Array* outs[3];
    tadwise_tensor outputs[3];
    for (int at = 0; at < 3; ++at)
      outputs[at] =
          tensor(outs[at] = output_for(call->out.arrays[0], 0, offsets, kThree[at], DENSE));
    OK(tadwise_reduce_segments(stream, expr_of(call), tensors_of(&call->in), call->in.count, 0,
                               T(offsets), kThree, outputs, 3, &error));
    for (int at = 0; at < 3; ++at) {
      const Array* values = call->out.arrays[has_one ? 0 : at];
      expect_segments(sum_of(values, NULL), TADWISE_F32, values->shape, 0, offsets, kThree[at],
                      outs[at]);
    }
  }
}

TEST(hostile_data_in_one_long_segment) {
  static const tadwise_reduce_op kSums[] = {TADWISE_SUM, TADWISE_NORM2, TADWISE_VARIANCE,
                                            TADWISE_LOGSUMEXP};
  FOR_COSTLY_CASES(number, kHostilities * 3) {
    const Shape shapes[] = {SHAPE(1, 49, 1), SHAPE(1, 140003, 1), SHAPE(1, 9001, 16)};
    const Shape shape = shapes[number / kHostilities];
    Array* x = made_hostile(input(TADWISE_F32, shape, DENSE), number % kHostilities);
    Array* offsets = ARRAY(TADWISE_I64, 0, 0, shape.extent[1], shape.extent[1]);
    for (int at = 0; at < COUNT_OF(kSums); ++at) check_segments(x, 1, offsets, kSums[at], DENSE);
  }
}

/* A difference of running sums would lose the small segments, and spread the NaN. */
TEST(a_segment_is_not_affected_by_its_neighbours) {
  static const Number kLoud[] = {1e30, NAN, INFINITY, -1e30};
  FOR_CASES(number, 2) {
    const Shape shape = number == 0 ? SHAPE(30000, 1) : SHAPE(3000, 24);
    Array* x = values_for(TADWISE_SUM, TADWISE_F32, shape, DENSE);
    for (int64_t at = 0; at < x->count; at += 1 + random_below(300)) set(x, at, PICK(kLoud));
    Array* offsets = offsets_of(shape.extent[0] / 20, shape.extent[0], IN_THE_MIDDLE);
    check_segments(x, 0, offsets, TADWISE_SUM, DENSE);
    check_segments(x, 0, offsets, TADWISE_ARGMAX, DENSE);
  }
}

TEST(the_bits_depend_on_neither_timing_nor_threads) {
  FOR_COSTLY_CASES(number, 4) {
    const Shape shape = number % 2 == 0 ? SHAPE(300000, 1) : SHAPE(10000, 24);
    Array* x = values_for(TADWISE_SUM, TADWISE_F64, shape, DENSE);
    Array* offsets = offsets_of(40, shape.extent[0], number < 2 ? ONE_LONG : AT_RANDOM);
    Array* outs[5];
    for (int at = 0; at < COUNT_OF(outs); ++at) {
      OK(tadwise_handle_set(handle, "threads", (char[]){"12372"[at], '\0'}, &error));
      outs[at] = output_for(x, 0, offsets, TADWISE_SUM, DENSE);
      OK(run_segments(x, 0, offsets, TADWISE_SUM, outs[at]));
      assert_memory_equal(fetch(outs[at])->host, outs[0]->host, outs[0]->bytes);
    }
  }
}

TEST(the_output_may_be_the_input) {
  Array* x = randomized(output(TADWISE_F32, SHAPE(5000), DENSE), -2, 3);
  const Number* before = sum_of(x, NULL);
  Array* offsets = offsets_of(5000, 5000, IN_THE_MIDDLE);
  OK(run_segments(x, 0, offsets, TADWISE_SUM, x));
  expect_segments(before, x->dtype, x->shape, 0, offsets, TADWISE_SUM, x);
}

TEST(an_empty_axis_and_no_segments) {
  FOR_CASES(number, 3) {
    const tadwise_reduce_op op =
        ((tadwise_reduce_op[]){TADWISE_SUM, TADWISE_MIN, TADWISE_ARGMAX})[number];
    check_segments(input(TADWISE_F32, SHAPE(0, 5), DENSE), 0, ARRAY(TADWISE_I64, 0, 0, 0), op,
                   DENSE);
  }
  Array* out = output(TADWISE_F32, SHAPE(0), DENSE);
  OK(run_segments(ARRAY(TADWISE_F32, 1, 2), 0, ARRAY(TADWISE_I64, 1), TADWISE_SUM, out));
  expect_untouched(out);
}

/* The input's memory ends with its last element, so that a sanitizer sees a read past it. */
TEST(bad_offsets_are_reported) {
  static const int64_t kSizes[][3] = {{137, 1, 10}, {50037, 1, 4000}, {3037, 24, 50}};
  enum { kFaults = 7 };
  FOR_CASES(number, COUNT_OF(kSizes) * kFaults * 2) {
    const int64_t* size = kSizes[number / 2 / kFaults];
    const int64_t last = size[2];
    const int64_t faults[kFaults][2] = {
        {0, -1},   {last, size[0] + 1},          {last, INT64_MAX}, {0, INT64_MIN}, {last / 2, 1},
        {last, 0}, {last, (1LL << 32) + size[0]}};
    const int64_t* fault = faults[number / 2 % kFaults];
    const bool on_host = number % 2 == 1;
    Array* x = values_for(TADWISE_SUM, TADWISE_F32, SHAPE(size[0], size[1]), DENSE);
    Array* offsets =
        cut(input(TADWISE_I64, SHAPE(last + 1), on_host ? ON_HOST : DENSE), size[0], EVENLY);
    set(offsets, fault[0], fault[1]);
    Array* out = output_for(x, 0, offsets, TADWISE_SUM, DENSE);
    char text[48];
    sprintf(text, "offset %lld,", (long long)fault[1]);
    const tadwise_status status = run_segments(x, 0, offsets, TADWISE_SUM, out);
    if (on_host) {
      INVALID(status, text);
    } else {
      expect_out_of_range(status, text, "37");
    }
    fetch(out);
    check_segments(x, 0, cut(offsets, size[0], AT_RANDOM), TADWISE_SUM, DENSE);
  }
}

TEST(offsets_of_any_bits_touch_nothing_outside_the_operands) {
  FOR_CASES(number, 12) {
    const Shape shape = number % 2 == 0 ? SHAPE(50037, 1) : SHAPE(3037, 24);
    Array* x = values_for(TADWISE_SUM, TADWISE_F32, shape, DENSE);
    Array* offsets = input(TADWISE_I64, SHAPE(300), DENSE);
    if (number < 6) {
      scrambled(offsets);
    } else {
      randomized(offsets, 0, (double)shape.extent[0]);
    }
    Array* out = output_for(x, 0, offsets, TADWISE_SUM, DENSE);
    expect_out_of_range(run_segments(x, 0, offsets, TADWISE_SUM, out), "offset", "37");
    fetch(out);
  }
}

TEST(refusals_write_nothing) {
  Array* x = filled(input(TADWISE_F32, SHAPE(300, 3), DENSE), 1);
  Array* offsets = ARRAY(TADWISE_I32, 0, 5, 300);
  Array* out = output(TADWISE_F32, SHAPE(2, 3), DENSE);
  INVALID(run_segments(x, 0, offsets, TADWISE_SET, out), "SET is for tadwise_scatter alone");
  INVALID(run_segments(x, 0, offsets, 20, out), "unknown op 20");
  INVALID(run_segments(x, 2, offsets, TADWISE_SUM, out), "axis 2");
  INVALID(run_segments(x, 1, offsets, TADWISE_SUM, out), "must be [300, 2]");
  INVALID(run_segments(x, 0, NULL, TADWISE_SUM, out), "offsets is NULL");
  INVALID(run_segments(x, 0, ARRAY(TADWISE_I32, 0, 5), TADWISE_SUM, out), "must be [1, 3]");
  INVALID(run_segments(x, 0, ARRAY(TADWISE_F32, 0, 5, 9), TADWISE_SUM, out), "not an integer");
  INVALID(run_segments(x, 0, input(TADWISE_I32, SHAPE(0), DENSE), TADWISE_SUM, out), "[n + 1]");
  INVALID(run_segments(x, 0, input(TADWISE_I32, SHAPE(3, 1), DENSE), TADWISE_SUM, out), "[n + 1]");
  INVALID(run_segments(x, 0, offsets, TADWISE_ARGMAX, out), "signed");
  INVALID(run_segments(x, 0, offsets, TADWISE_ARGMAX, output(TADWISE_U32, out->shape, DENSE)),
          "signed");
  INVALID(run_segments(x, 0, offsets, TADWISE_ARGMIN, output(TADWISE_I8, out->shape, DENSE)),
          "299");
  INVALID(tadwise_reduce_segments(stream, NULL, T(x), 1, 0, T(offsets), NULL, T(out), 1, &error),
          "ops is NULL");
  INVALID(tadwise_reduce_segments(stream, compile("x", NULL, "x - mean(x)"), T(x), 1, 0, T(offsets),
                                  kOps, T(out), 1, &error),
          "tadwise_apply");
  expect_untouched(out);
}

RUN_ON_EVERY_TARGET(
    ENTRY(known_answers), ENTRY(every_cut_of_axes_of_every_size),
    ENTRY(every_op_along_memory_and_across_it), ENTRY(every_dtype),
    ENTRY(any_axis_view_and_form_of_offsets), ENTRY(several_outputs_of_an_expression),
    ENTRY(hostile_data_in_one_long_segment), ENTRY(a_segment_is_not_affected_by_its_neighbours),
    ENTRY(the_bits_depend_on_neither_timing_nor_threads), ENTRY(the_output_may_be_the_input),
    ENTRY(an_empty_axis_and_no_segments), ENTRY(bad_offsets_are_reported),
    ENTRY(offsets_of_any_bits_touch_nothing_outside_the_operands), ENTRY(refusals_write_nothing))
