#include "support/reference.h"

/* Another view of an f32 array's memory, from its element `first`. */
static tadwise_tensor view_of(Array* array, int64_t first, int rank, const int64_t* shape,
                              const int64_t* strides) {
  tadwise_tensor view = tensor(array);
  view.byte_offset += first * sizeof(float);
  view.ndim = rank;
  view.shape = shape;
  view.strides = strides;
  return view;
}

static Array* ramp(int64_t count) {
  Array* array = output(TADWISE_F32, SHAPE(count), DENSE);
  for (int64_t index = 0; index < count; ++index) set(array, index, index);
  return array;
}

TEST(adding_its_own_transpose) {
  enum { kSide = 300 };
  Array* x = ramp(kSide * kSide);
  const int64_t shape[] = {kSide, kSide};
  const tadwise_tensor views[] = {view_of(x, 0, 2, shape, NULL),
                                  view_of(x, 0, 2, shape, (int64_t[]){1, kSide})};
  OK(tadwise_element_apply(stream, compile("x, xt", "x", "x += xt"), views, 2, views, 1, &error));
  fetch(x);
  for (int64_t index = 0; index < x->count; ++index) {
    const int64_t row_plus_column = index / kSide + index % kSide;
    expect_same(x, index, row_plus_column * (kSide + 1));
  }
}

TEST(shifting_a_run_either_way) {
  enum { kCount = 100000 };
  FOR_CASES(number, 4) {
    const int64_t distance = number < 2 ? 1 : 3001;
    const int64_t from = number % 2 == 0 ? distance : 0;
    const int64_t to = distance - from;
    Array* x = ramp(kCount);
    const int64_t shape[] = {kCount - distance};
    const tadwise_tensor views[] = {view_of(x, from, 1, shape, NULL),
                                    view_of(x, to, 1, shape, NULL)};
    OK(tadwise_copy(stream, views, views + 1, &error));
    fetch(x);
    for (int64_t index = 0; index < kCount; ++index)
      expect_same(x, index, index >= to && index < to + shape[0] ? index - to + from : index);
  }
}

TEST(swapping_in_place) {
  Array* a = ramp(4096);
  Array* b = filled(output(TADWISE_F32, SHAPE(4096), DENSE), -1);
  const tadwise_tensor both[] = {tensor(a), tensor(b)};
  OK(tadwise_element_apply(stream, compile("a, b", "a, b", "t = a; a = b; b = t"), both, 2, both, 2,
                           &error));
  fetch(a);
  fetch(b);
  for (int64_t index = 0; index < a->count; ++index) {
    expect_same(a, index, -1);
    expect_same(b, index, index);
  }
}

/* Each element must be updated once, and from the old values alone. */
TEST(updates_in_place) {
  static const int64_t kCounts[] = {100, 128, 129, 2048, 5000};
  FOR_CASES(number, COUNT_OF(kCounts) * 2) {
    const int outputs = 1 + number % 2;
    Array* a = ramp(kCounts[number / 2]);
    Array* b = filled(output(TADWISE_F32, a->shape, DENSE), 3);
    const tadwise_tensor both[] = {tensor(a), tensor(b)};
    const tadwise_expr* expr = outputs == 1 ? compile("a, b", "p", "p = a + b")
                                            : compile("a, b", "p, q", "p = a + b; q = a * b");
    OK(tadwise_element_apply(stream, expr, both, 2, both, outputs, &error));
    fetch(a);
    fetch(b);
    for (int64_t index = 0; index < a->count; ++index) {
      expect_same(a, index, index + 3);
      expect_same(b, index, outputs == 1 ? 3 : index * 3);
    }
  }
}

/* Brute force says which outputs overlap themselves, and what the others must hold afterwards. */
TEST(any_two_views_of_one_buffer) {
  enum { kSize = 400, kMiddle = 200 };
  FOR_CASES(number, device_type == TADWISE_CPU ? 3000 : 60) {
    Array* buffer = ramp(kSize);
    const int64_t shape[] = {1 + random_below(5), 1 + random_below(6)};
    int64_t strides[2][2];
    int64_t first[2];
    for (int at = 0; at < 4; ++at) strides[at / 2][at % 2] = random_below(25) - 12;
    for (int at = 0; at < 2; ++at) first[at] = kMiddle + random_below(9);
    float wanted[kSize];
    int writes[kSize] = {0};
    bool overlaps = false;
    for (int index = 0; index < kSize; ++index) wanted[index] = (float)index;
    for (int64_t index = 0; index < shape[0] * shape[1]; ++index) {
      int64_t place[2];
      for (int at = 0; at < 2; ++at)
        place[at] =
            first[at] + index / shape[1] * strides[at][0] + index % shape[1] * strides[at][1];
      overlaps |= ++writes[place[1]] > 1;
      wanted[place[1]] = (float)place[0];
    }
    const tadwise_tensor x = view_of(buffer, first[0], 2, shape, strides[0]);
    const tadwise_tensor out = view_of(buffer, first[1], 2, shape, strides[1]);
    REFUSED(tadwise_copy(stream, &x, &out, &error),
            overlaps ? TADWISE_INVALID_ARGUMENT : TADWISE_OK, "out overlaps itself");
    fetch(buffer);
    for (int index = 0; index < kSize; ++index)
      expect_same(buffer, index, overlaps ? (float)index : wanted[index]);
  }
}

TEST(views_that_are_apart_need_no_temporary) {
  enum { kRows = 2048, kColumns = 512 };
  Array* matrix = ramp((int64_t)kRows * kColumns);
  const int64_t shape[] = {kRows, kColumns / 2};
  const int64_t strides[] = {kColumns, 1};
  const tadwise_tensor halves[] = {view_of(matrix, 0, 2, shape, strides),
                                   view_of(matrix, kColumns / 2, 2, shape, strides)};
  OK(tadwise_handle_set(handle, "threads", "2", &error));
  OK(tadwise_handle_set(handle, "scratch_peak", "0", &error));
  OK(tadwise_element_apply(stream, compile("a, b", "b", "b -= a"), halves, 2, halves + 1, 1,
                           &error));
  const int64_t temporary = shape[0] * shape[1] * (int64_t)sizeof(float);
  assert_in_range(setting("scratch_peak"), 0, temporary / 16);  // the threads' blocks
  expect_same(fetch(matrix), matrix->count - 1, kColumns / 2.0);
}

TEST(outputs_that_overlap_each_other_are_refused) {
  Array* buffer = ramp(9);
  const int64_t shape[] = {5};
  const tadwise_tensor outputs[] = {view_of(buffer, 0, 1, shape, NULL),
                                    view_of(buffer, 4, 1, shape, NULL)};
  INVALID(tadwise_element_apply(stream, compile("", "p, q", "p = 0; q = 0"), NULL, 0, outputs, 2,
                                &error),
          "outputs[1] overlaps outputs[0]");
  EXPECT(buffer, 0, 1, 2, 3, 4, 5, 6, 7, 8);
}

TEST(every_operation_reads_before_it_writes) {
  const int64_t two[] = {2};
  const int64_t square[] = {2, 2};
  Array* summed = ramp(4);
  const tadwise_tensor matrix = view_of(summed, 0, 2, square, NULL);
  const tadwise_tensor last_row = view_of(summed, 2, 1, two, NULL);
  OK(tadwise_reduce_same(stream, TADWISE_SUM, &matrix, (int32_t[]){1}, 1, &last_row, &error));
  EXPECT(summed, 0, 1, 1, 5);

  Array* repeated = ramp(4);
  const tadwise_tensor middle = view_of(repeated, 1, 1, two, NULL);
  OK(tadwise_repeat_tads(stream, &middle, 0, T(ARRAY(TADWISE_I32, 3, 1)), T(repeated), &error));
  EXPECT(repeated, 1, 1, 1, 2);
  OK(tadwise_tile(stream, (tadwise_tensor[]){view_of(repeated, 2, 1, two, NULL)}, T(repeated),
                  &error));
  EXPECT(repeated, 1, 2, 1, 2);

  Array* logits = randomized(output(TADWISE_F32, SHAPE(64, 3000), DENSE), -3, 3);
  Number* sums = new_numbers(logits->count);
  for (int64_t index = 0; index < logits->count; ++index)
    sums[index] = get(logits, index) + get(logits, index % 3000);
  const int64_t row[] = {3000};
  const tadwise_tensor first_row = view_of(logits, 0, 1, row, NULL);
  OK(tadwise_softmax_bias(stream, T(logits), &first_row, 1, 0, T(logits), &error));
  expect_softmax(sums, 1, 0, false, fetch(logits), NULL);
}

RUN_ON_EVERY_TARGET(ENTRY(adding_its_own_transpose), ENTRY(swapping_in_place),
                    ENTRY(shifting_a_run_either_way), ENTRY(updates_in_place),
                    ENTRY(any_two_views_of_one_buffer),
                    ENTRY(views_that_are_apart_need_no_temporary),
                    ENTRY(outputs_that_overlap_each_other_are_refused),
                    ENTRY(every_operation_reads_before_it_writes))
