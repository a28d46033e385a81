/* Past 2^31 and 2^32 elements. It needs about 9 GB on the CPU, and is left out of the quick set. */
#include "support/formula/philox.h"
#include "support/reference.h"

static void release(void* data) { tadwise_free(stream, data, NULL); }

static tadwise_tensor huge(tadwise_dtype dtype, const Shape* shape, const char* body) {
  tadwise_tensor made = {NULL, device_type, 0, shape->rank, dtype, shape->extent, NULL, 0};
  OK(tadwise_alloc(stream, device_type, (size_t)count_of(*shape) * size_of(dtype), &made.data,
                   &error));
  release_later(release, made.data);
  OK(tadwise_element_apply(stream, compile(NULL, NULL, body), NULL, 0, &made, 1, &error));
  return made;
}

static void expect_element(tadwise_tensor of, int64_t index, Number wanted, Number tolerance) {
  Array* element = output(of.dtype, SCALAR_SHAPE, ON_HOST);
  of.ndim = 0;
  of.byte_offset = (uint64_t)index * size_of(of.dtype);
  describe("element %lld", (long long)index);
  OK(tadwise_copy(stream, &of, T(element), &error));
  expect_near(element, 0, wanted, tolerance);
}

/* The first and the last, and those on each side of 2^31 and 2^32. */
#define FOR_LANDMARKS(index, count)                                                   \
  for (int64_t at = 0, index,                                                         \
               marks[] = {0, INT32_MAX, 1LL << 31, UINT32_MAX, 1LL << 32, (count)-1}; \
       at < 6 && (index = marks[at] < (count) ? marks[at] : 1, true); ++at)

/* A number below 251 for each row, which tells it from its neighbours and from the rows that an
 * offset which wrapped at a power of two would reach. */
static int64_t tag_of(int64_t row) { return row % 251; }

/* The softmax, in place, of rows that are 0 but for a 1 at the row's tag. */
static void check_tagged_softmax(Shape shape) {
  const int64_t length = shape.extent[1];
  const int64_t inner = shape.extent[2];
  char body[96];
  snprintf(body, sizeof body, "index(1) == (index(0) * %lld + index(2)) %% 251", (long long)inner);
  const tadwise_tensor x = huge(TADWISE_BF16, &shape, body);
  OK(tadwise_softmax_bias(stream, &x, NULL, 1, 0, &x, &error));
  const Number low = 1 / (length - 1 + expl(1));
  FOR_LANDMARKS(index, count_of(shape)) {
    const int64_t outer = index / inner / length;
    const int64_t tag = tag_of(outer * inner + index % inner);
    const int64_t tagged = (outer * length + tag) * inner + index % inner;
    expect_element(x, tagged, low * expl(1), low / 50);
    expect_element(x, index, index == tagged ? low * expl(1) : low, low / 50);
  }
}

TEST(softmax_of_many_rows) { check_tagged_softmax(SHAPE(4194307, 1024, 1)); }

/* On a GPU these go in more than four slices, each of which takes scratch memory. They need 22 GB.
 */
TEST(softmax_of_many_rows_that_are_read_twice) {
  only_on(TADWISE_CUDA);
  const Shape shapes[] = {SHAPE(128, 65536, 1024), SHAPE(10000, 1100000, 1)};
  FOR_CASES(number, COUNT_OF(shapes)) check_tagged_softmax(shapes[number]);
}

TEST(softmax_of_one_long_row) {
  const Shape shape = SHAPE(INT32_MAX);
  const tadwise_tensor x = huge(TADWISE_F32, &shape, "index(0) % 251 / 64");
  OK(tadwise_softmax_bias(stream, &x, NULL, 0, 0, &x, &error));
  Number sum = 0;
  for (int tag = 0; tag < 251; ++tag) {
    const int64_t count = (INT32_MAX - 1 - tag) / 251 + 1;
    sum += count * expl(tag / 64.0L);
  }
  FOR_LANDMARKS(index, INT32_MAX) {
    const Number wanted = expl(tag_of(index) / 64.0L) / sum;
    expect_element(x, index, wanted, 2e-5L * wanted);
  }
}

TEST(sums_and_a_transpose) {
  enum { kRows = 65539, kColumns = 65536 };
  const Shape shape = SHAPE(kRows, kColumns);
  /* Each element is the tag of its place in memory, but for the last, which is the highest. */
  tadwise_tensor x =
      huge(TADWISE_U8, &shape,
           "255 if index(0) + index(1) == 131073 else (index(0) * 65536 + index(1)) % 251");
  Array* sums = output(TADWISE_I64, SHAPE(kRows), DENSE);
  Array* all[] = {output(TADWISE_I64, SCALAR_SHAPE, DENSE),
                  output(TADWISE_I64, SCALAR_SHAPE, DENSE)};
  const tadwise_reduce_op ops[] = {TADWISE_SUM, TADWISE_ARGMAX};
  OK(tadwise_reduce_expr(stream, NULL, &x, 1, (int32_t[]){1}, 1, ops, T(sums), 1, &error));
  OK(tadwise_reduce_expr(stream, NULL, &x, 1, NULL, TADWISE_ALL_AXES, ops,
                         (tadwise_tensor[]){tensor(all[0]), tensor(all[1])}, 2, &error));
  fetch(sums);
  Number total = 0;
  for (int64_t row = 0; row < kRows; total += get(sums, row++)) {
    int64_t sum = (int64_t)(kColumns / 251) * (250 * 251 / 2);
    for (int column = 0; column < kColumns % 251; ++column) sum += tag_of(row * kColumns + column);
    expect_same(sums, row, row + 1 < kRows ? sum : sum + 255 - tag_of(count_of(shape) - 1));
  }
  EXPECT(all[0], total);
  EXPECT(all[1], count_of(shape) - 1);

  const Shape turned = SHAPE(kColumns, kRows);
  const tadwise_tensor out = huge(TADWISE_U8, &turned, "255");
  x.shape = turned.extent;
  x.strides = (int64_t[]){1, kColumns};
  OK(tadwise_copy(stream, &x, &out, &error));
  FOR_LANDMARKS(index, count_of(shape) - 1)
    expect_element(out, index, tag_of(index % kRows * kColumns + index / kRows), 0);
}

static void apply_along_rows(const char* outputs, const char* body, const tadwise_tensor* x,
                             const tadwise_tensor* out, int32_t output_count) {
  OK(tadwise_apply(stream, compile("x", outputs, body), x, 1, (int32_t[]){-1}, 1, out, output_count,
                   &error));
}

TEST(stages_over_many_rows) {
  enum { kRows = 4194307, kColumns = 1024 };
  const Shape shape = SHAPE(kRows, kColumns);
  const tadwise_tensor x = huge(TADWISE_U8, &shape, "index(0) % 251 + (index(1) == 5)");
  Array* sums = output(TADWISE_F64, SHAPE(kColumns), DENSE);
  apply_along_rows("y, s", "y = max(x) + x - min(x); s = sum(x, axis=0)", &x,
                   (tadwise_tensor[]){x, tensor(sums)}, 2);
  FOR_LANDMARKS(index, count_of(shape)) {
    expect_element(x, index, tag_of(index / kColumns) + 1, 0);
    expect_element(x, index - index % kColumns + 5, tag_of(index / kColumns) + 2, 0);
  }
  int64_t total = 0;
  for (int64_t row = 0; row < kRows; ++row) total += tag_of(row);
  fetch(sums);
  for (int column = 0; column < kColumns; ++column)
    expect_same(sums, column, total + (column == 5) * kRows);
}

TEST(a_scan_a_gather_and_random_numbers_along_one_long_row) {
  const Shape shape = SHAPE((1LL << 32) + 1000);
  const tadwise_tensor x = huge(TADWISE_U8, &shape, "1");
  apply_along_rows(NULL, "(cumsum(x) - 1) % 251", &x, &x, 1);
  FOR_LANDMARKS(index, shape.extent[0]) expect_element(x, index, tag_of(index), 0);

  Array* picked = output(TADWISE_U8, SHAPE(2), DENSE);
  apply_along_rows(NULL, "gather(x, 2 ** 31 + index(0) * (2 ** 31 + 999))", &x, T(picked), 1);
  EXPECT(picked, tag_of(1LL << 31), tag_of(shape.extent[0] - 1));

  apply_along_rows(NULL, "uniform(7) * 256", &x, &x, 1);
  FOR_LANDMARKS(index, shape.extent[0])
    expect_element(x, index, floorl(uniform_at(7, index) * 256), 0);
}

TEST(a_huge_count) {
  const Shape shape = SHAPE((1LL << 32) + 3);
  const tadwise_tensor out = huge(TADWISE_U8, &shape, "0");
  OK(tadwise_repeat_tads(stream, T(ARRAY(TADWISE_U8, 1, 2, 3)), 0,
                         T(ARRAY(TADWISE_I64, 1, (1LL << 32) + 1, 1)), &out, &error));
  FOR_LANDMARKS(index, shape.extent[0])
    expect_element(out, index, 1 + (index > 0) + (index > 1LL << 32), 0);
}

/* A vector of this shape whose elements are all one 0, so that it takes no memory. */
static tadwise_tensor broadcast_zero(tadwise_dtype dtype, const Shape* shape) {
  static const int64_t kNoStride = 0;
  tadwise_tensor zero = tensor(ARRAY(dtype, 0));
  zero.shape = shape->extent;
  zero.strides = &kNoStride;
  return zero;
}

TEST(top_k_and_a_draw_from_one_long_row) {
  const Shape shape = SHAPE((1LL << 32) + 1000);
  const tadwise_tensor x = broadcast_zero(TADWISE_F32, &shape);
  const tadwise_expr* peaks = compile(
      "x", NULL, "x + ((index(0) & 2147483647) == 7) * 100 + (index(0) == 2 ** 32 + 999) * 200");
  Array* values = output(TADWISE_F32, SHAPE(5), DENSE);
  Array* indices = output(TADWISE_I64, SHAPE(5), DENSE);
  OK(tadwise_top_k(stream, peaks, &x, 1, 0, 0, T(values), T(indices), &error));
  EXPECT(values, 200, 100, 100, 100, 0);
  EXPECT(indices, (1LL << 32) + 999, 7, (1LL << 31) + 7, (1LL << 32) + 7, 0);

  /* Three equal logits stand out, so the one with the highest uniform wins. */
  const tadwise_expr* three = compile("x", NULL, "x + ((index(0) & 2147483647) == 7) * 100");
  Array* token = output(TADWISE_I64, SCALAR_SHAPE, DENSE);
  Array* logprob = output(TADWISE_F32, SCALAR_SHAPE, DENSE);
  for (int seed = 0; seed < 2; ++seed) {
    int64_t winner = 7;
    for (int64_t at = 7; at < shape.extent[0]; at += 1LL << 31)
      winner = uniform_at(seed, at) > uniform_at(seed, winner) ? at : winner;
    OK(tadwise_sample(stream, three, &x, 1, 0, seed == 0 ? NULL : T(host_scalar(TADWISE_I32, 3)),
                      NULL, NULL, T(host_scalar(TADWISE_I32, seed)), T(token), T(logprob), &error));
    EXPECT(token, winner);
    expect_near(fetch(logprob), 0, -logl(3), 2e-5L);
  }
}

TEST(top_k_and_draws_from_many_rows) {
  const Shape shape = SHAPE(4194307, 1024);
  const Shape rows = with_extent(shape, 1, 1);
  const tadwise_tensor x = huge(TADWISE_U8, &shape, "100 * (index(1) == index(0) % 251)");
  const tadwise_tensor indices = huge(TADWISE_I16, &rows, "-5");
  const tadwise_tensor tokens = huge(TADWISE_I16, &rows, "-5");
  OK(tadwise_top_k(stream, NULL, &x, 1, 1, 0, NULL, &indices, &error));
  OK(tadwise_sample(stream, NULL, &x, 1, 1, NULL, NULL, NULL, T(host_scalar(TADWISE_I32, 1)),
                    &tokens, NULL, &error));
  FOR_LANDMARKS(index, count_of(shape)) {
    expect_element(indices, index / 1024, tag_of(index / 1024), 0);
    expect_element(tokens, index / 1024, tag_of(index / 1024), 0);
  }
}

TEST(segments_of_one_long_row) {
  const Shape shape = SHAPE((1LL << 32) + 1000);
  const tadwise_tensor x = broadcast_zero(TADWISE_I32, &shape);
  const tadwise_reduce_op ops[] = {TADWISE_SUM, TADWISE_ARGMAX};
  Array* offsets = ARRAY(TADWISE_I64, 8, (1LL << 32) + 1, (1LL << 32) + 1, shape.extent[0]);
  Array* sums = output(TADWISE_I64, SHAPE(3), DENSE);
  Array* places = output(TADWISE_I64, SHAPE(3), DENSE);
  OK(tadwise_reduce_segments(stream, compile("x", NULL, "x + 1 + ((index(0) & 2147483647) == 7)"),
                             &x, 1, 0, T(offsets), ops,
                             (tadwise_tensor[]){tensor(sums), tensor(places)}, 2, &error));
  EXPECT(sums, (1LL << 32) - 6, 0, 1000);
  EXPECT(places, (1LL << 31) + 7, -1, (1LL << 32) + 7);
}

TEST(a_scatter_into_a_huge_table) {
  const Shape shape = SHAPE((1LL << 32) + 1000);
  const tadwise_tensor out = huge(TADWISE_U8, &shape, "1");
  Array* index = ARRAY(TADWISE_I64, (1LL << 32) + 5, 5, 1LL << 31, (1LL << 32) + 5);
  OK(tadwise_scatter(stream, NULL, T(ARRAY(TADWISE_U8, 10, 20, 40, 80)), 1, T(index), 0,
                     TADWISE_SUM, 0, &out, &error));
  expect_element(out, 5, 21, 0);
  expect_element(out, 1LL << 31, 41, 0);
  expect_element(out, (1LL << 32) + 5, 91, 0);
  expect_element(out, 1LL << 32, 1, 0);
}

TEST(a_scatter_of_many_rows) {
  enum { kRowsOfEachTag = 16712, kColumns = 1024 };
  const Shape shape = SHAPE(251 * kRowsOfEachTag, kColumns);
  const Shape rows = with_extent(shape, 1, 1);
  const tadwise_tensor x = huge(TADWISE_U8, &shape, "index(0) % 251 + (index(1) == 5)");
  const tadwise_tensor index = huge(TADWISE_I32, &rows, "index(0) % 251");
  Array* sums = filled(output(TADWISE_I64, SHAPE(251, kColumns), DENSE), 0);
  OK(tadwise_scatter(stream, NULL, &x, 1, &index, 0, TADWISE_SUM, 0, T(sums), &error));
  fetch(sums);
  for (int64_t at = 0; at < sums->count; ++at) {
    const int64_t value = at / kColumns + (at % kColumns == 5);
    expect_same(sums, at, value * kRowsOfEachTag);
  }
}

TEST(a_histogram_of_more_than_2_to_the_32_indices) {
  const Shape shape = SHAPE((1LL << 32) + 1000);
  const tadwise_tensor index = huge(TADWISE_U8, &shape, "(index(0) & 2147483647) == 7");
  Array* counts = filled(output(TADWISE_I64, SHAPE(2), DENSE), 0);
  OK(tadwise_scatter(stream, compile(NULL, NULL, "1"), NULL, 0, &index, 0, TADWISE_SUM, 0,
                     T(counts), &error));
  EXPECT(counts, shape.extent[0] - 3, 3);
}

TEST(a_list_with_a_huge_item) {
  const Shape shapes[] = {SHAPE(1000), SHAPE((1LL << 32) + 1000), SHAPE(5)};
  tadwise_tensor items[COUNT_OF(shapes)];
  for (int at = 0; at < COUNT_OF(shapes); ++at)
    items[at] = huge(TADWISE_U8, &shapes[at], "index(0) % 251");
  OK(tadwise_apply_each(stream, compile("x", NULL, "x + 1"), items, 1, NULL, 0, items, 1,
                        COUNT_OF(items), &error));
  for (int item = 0; item < COUNT_OF(shapes); ++item) {
    FOR_LANDMARKS(index, shapes[item].extent[0])
      expect_element(items[item], index, tag_of(index) + 1, 0);
  }
}

TEST(past_the_integers_that_f32_holds) {
  const Shape tall = SHAPE(20000000, 2);
  const tadwise_tensor ones = huge(TADWISE_F32, &tall, "1");
  Array* sums = output(TADWISE_F32, SHAPE(2), DENSE);
  OK(tadwise_reduce_same(stream, TADWISE_SUM, &ones, (int32_t[]){0}, 1, T(sums), &error));
  EXPECT(sums, 2e7, 2e7);
  for (int axis = 0; axis < 3; ++axis) {
    Array* out = output(TADWISE_U8, with_extent(SHAPE(1, 1, 1), axis, (1 << 24) + 1), DENSE);
    OK(tadwise_tile(stream, T(ARRAY(TADWISE_U8, 7)), T(out), &error));
    fetch(out);
    for (int64_t index = 0; index < out->count; ++index)
      assert_int_equal(out->host[out->start + index], 7);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(softmax_of_many_rows), ENTRY(softmax_of_many_rows_that_are_read_twice),
                    ENTRY(softmax_of_one_long_row), ENTRY(sums_and_a_transpose),
                    ENTRY(stages_over_many_rows),
                    ENTRY(a_scan_a_gather_and_random_numbers_along_one_long_row),
                    ENTRY(a_huge_count), ENTRY(top_k_and_a_draw_from_one_long_row),
                    ENTRY(top_k_and_draws_from_many_rows), ENTRY(segments_of_one_long_row),
                    ENTRY(a_scatter_into_a_huge_table), ENTRY(a_scatter_of_many_rows),
                    ENTRY(a_histogram_of_more_than_2_to_the_32_indices),
                    ENTRY(a_list_with_a_huge_item), ENTRY(past_the_integers_that_f32_holds))
