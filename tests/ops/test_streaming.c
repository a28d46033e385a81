/* Tensors too large for the CPU's caches, whose outputs are written past them in whole lines. One
 * thread does that from 8 MB on, and two from 16 MB. */
#include "support/apply.h"
#include "support/reference.h"

static void use_threads(int count) {
  only_on(TADWISE_CPU);
  OK(tadwise_handle_set(handle, "threads", count == 1 ? "1" : "2", &error));
}

/* With about 1.1 million elements. */
static Shape rows_of(int64_t length) { return SHAPE(1100000 / length + 1, length); }

TEST(elements_in_rows_that_start_anywhere) {
  static const int64_t kLengths[] = {37, 2401, 100003};
  FOR_CASES(number, 3) {
    use_threads(1);
    const Shape shape = rows_of(kLengths[number]);
    const tadwise_dtype dtype = kCommonFloats[number];
    Array* a = randomized(input(TADWISE_F32, shape, SHIFTED), -2, 3);
    Array* b = randomized(input(TADWISE_F32, SHAPE(shape.extent[0], 1), DENSE), -2, 3);
    Array* outs[] = {output(dtype, shape, SHIFTED | PADDED), output(TADWISE_I16, shape, SHIFTED)};
    const tadwise_tensor inputs[] = {tensor(a), tensor(b)};
    const tadwise_tensor outputs[] = {tensor(outs[0]), tensor(outs[1])};
    describe("a %s, p %s", text_of(a), text_of(outs[0]));
    OK(tadwise_element_apply(stream, compile("a, b", "p, q", "p = a * b; q = p * 64"), inputs, 2,
                             outputs, 2, &error));
    fetch(outs[0]);
    fetch(outs[1]);
    for (int64_t index = 0; index < a->count; ++index) {
      const Number product = (float)(get(a, index) * get(b, index / kLengths[number]));
      expect_same(outs[0], index, from_float(dtype, product));
      expect_same(outs[1], index, truncl(product * 64) + 0.0L);
    }
  }
}

/* An output that is nearly all the traffic is partly left in the cache. */
TEST(outer_products_in_rows_of_whole_lines) {
  FOR_CASES(number, COUNT_OF(kCommonFloats)) {
    use_threads(1);
    enum { kLength = 4288 };
    const tadwise_dtype dtype = kCommonFloats[number];
    const Shape shape = SHAPE(8500000 / kLength / size_of(dtype), kLength);
    Array* a = randomized(input(TADWISE_F16, SHAPE(shape.extent[0], 1), DENSE), -2, 3);
    Array* b = randomized(input(TADWISE_F16, SHAPE(kLength), DENSE), -2, 3);
    Array* out = output(dtype, shape, DENSE);
    describe("out %s", text_of(out));
    OK(tadwise_element_apply(stream, compile("a, b", NULL, "a * b"),
                             (tadwise_tensor[]){tensor(a), tensor(b)}, 2, T(out), 1, &error));
    fetch(out);
    for (int64_t index = 0; index < out->count; ++index)
      expect_same(out, index, from_float(dtype, get(a, index / kLength) * get(b, index % kLength)));
  }
}

TEST(transposes_whose_tiles_end_within_lines) {
  const struct {
    tadwise_dtype dtype;
    Shape shape;
  } cases[] = {{TADWISE_I64, SHAPE(1021, 1100)},
               {TADWISE_F32, SHAPE(61, 18001)},
               {TADWISE_BF16, SHAPE(8501, 251)}};
  FOR_CASES(number, COUNT_OF(cases)) {
    use_threads(number == 0 ? 2 : 1);
    Array* x = scrambled(input(cases[number].dtype, cases[number].shape, REVERSED));
    Array* out = output(x->dtype, x->shape, SHIFTED | (number == 0 ? PADDED : DENSE));
    describe("%s to %s", text_of(x), text_of(out));
    OK(tadwise_copy(stream, T(x), T(out), &error));
    fetch(out);
    for (int64_t index = 0; index < x->count; ++index) expect_copied(x, index, out, index);
  }
}

TEST(softmax_along_rows_and_down_columns) {
  static const int64_t kLengths[] = {10, 1001, 50257, 52000, 301};
  FOR_CASES(number, COUNT_OF(kLengths)) {
    use_threads(1);
    const int axis = number < 3 ? 1 : 0;
    Array* x = randomized(input(TADWISE_F32, rows_of(kLengths[number]), DENSE), -15, 15);
    Array* out = output(TADWISE_F32, x->shape, SHIFTED | (number % 2 == 0 ? DENSE : PADDED));
    describe("x %s, out %s, axis %d", text_of(x), text_of(out), axis);
    OK(tadwise_softmax_bias(stream, T(x), NULL, axis, 0, T(out), &error));
    expect_softmax(sum_of(x, NULL), axis, 0, false, fetch(out), NULL);
  }
}

/* Past 24 MB, rows are read in several streams: runs of rows, or parts of a long one. */
TEST(reductions_of_short_and_long_rows) {
  static const int64_t kLengths[] = {3, 101, 1099, 40009};
  FOR_CASES(number, COUNT_OF(kLengths)) {
    use_threads(1);
    const Shape shape =
        SHAPE((number < 2 ? 1600000 : 3200000) / kLengths[number], kLengths[number]);
    Array* x = randomized(input(TADWISE_F64, shape, DENSE), -2, 3);
    Array* out = output(TADWISE_F64, SHAPE(shape.extent[0]), SHIFTED);
    const Number* values = sum_of(x, NULL);
    for (int turn = 0; turn < 2; ++turn) {
      const tadwise_reduce_op op = turn == 0 ? TADWISE_SUM : TADWISE_MAX;
      describe("op %d of %s", op, text_of(x));
      OK(tadwise_reduce_same(stream, op, T(x), (int32_t[]){1}, 1, T(out), &error));
      expect_reduction(values, TADWISE_F64, shape, 2, op, fetch(out));
    }
  }
}

/* The last stage of a long row cuts it at its output's cache lines, wherever the row starts. */
TEST(stages_of_long_rows_that_start_anywhere) {
  FOR_CASES(number, 2) {
    use_threads(1);
    const Sizes sizes = {number == 0 ? TADWISE_F32 : TADWISE_BF16, 130, 16411, SHIFTED};
    Call* call =
        applied(sized_call(sizes, "x=T[N,D]", "y = x - max(x); z = -x", "y=T[N,D] z=f32[N,D]"));
    const Array* x = call->in.arrays[0];
    for (int64_t first = 0; first < x->count; first += sizes.length) {
      Number highest = -INFINITY;
      for (int64_t at = first; at < first + sizes.length; ++at)
        highest = fmaxl(highest, get(x, at));
      for (int64_t at = first; at < first + sizes.length; ++at) {
        expect_same(call->out.arrays[0], at,
                    from_float(sizes.dtype, (float)(get(x, at) - highest)));
        expect_same(call->out.arrays[1], at, -get(x, at));
      }
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(stages_of_long_rows_that_start_anywhere),
                    ENTRY(elements_in_rows_that_start_anywhere),
                    ENTRY(outer_products_in_rows_of_whole_lines),
                    ENTRY(transposes_whose_tiles_end_within_lines),
                    ENTRY(softmax_along_rows_and_down_columns),
                    ENTRY(reductions_of_short_and_long_rows))
