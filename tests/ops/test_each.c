/* tadwise_apply_each must give what the separate calls would. */
#include "support/apply.h"
#include "support/indexed.h"

enum { kMostItems = 1000 };

/* Its items share one text. It lives until the case or the test ends. */
typedef struct List {
  Call* items[kMostItems];
  int count;
} List;

static List* new_list(void) { return allocated(1, sizeof(List)); }

static Call* add_item(List* list, Call* call) { return list->items[list->count++] = call; }

static tadwise_status run_each(const List* list) {
  const Call* first = list->items[0];
  const size_t input_count = first->in.count;
  const size_t output_count = first->out.count;
  tadwise_tensor* inputs = allocated(list->count * input_count, sizeof *inputs);
  tadwise_tensor* outputs = allocated(list->count * output_count, sizeof *outputs);
  for (int item = 0; item < list->count; ++item) {
    Call* call = list->items[item];
    memcpy(inputs + item * input_count, tensors_of(&call->in), input_count * sizeof *inputs);
    memcpy(outputs + item * output_count, tensors_of(&call->out), output_count * sizeof *outputs);
  }
  describe("%d items of %s", list->count, first->body);
  return tadwise_apply_each(stream, expr_of(first), inputs, first->in.count, first->axes,
                            first->axis_count, outputs, first->out.count, list->count, &error);
}

/* Returns how many launches it took. */
static int64_t check_each(const List* list) {
  for (int item = 0; item < list->count; ++item) {
    tensors_of(&predicted(list->items[item])->in);
    tensors_of(&list->items[item]->out);
  }
  const int64_t before = setting("launches");
  OK(run_each(list));
  const int64_t launches = setting("launches") - before;
  for (int item = 0; item < list->count; ++item) expect_prediction(list->items[item]);
  return launches;
}

typedef struct Step {
  const char *inputs, *body, *outputs;
} Step;

static const Step kAdamW = {
    "w=T[N,D] g=T[N,D] m=f32[N,D] v=f32[N,D] lr=f64 clip=f32[]",
    "c = g * clip; m1 = 0.9 * m + 0.1 * c; v1 = 0.99 * abs(v) + 0.01 * c * c;"
    "w1 = w - lr * (m1 / (sqrt(v1) + 0.001) + 0.01 * w)",
    "w1=w m1=m v1=v"};
static const Step kSumOfSquares = {"g=T[N,D]", "s = sum(g * g, axis=None)", "s=f32[]"};

static Call* item_of(Step step, Sizes sizes) {
  return sized_call(sizes, step.inputs, step.body, step.outputs);
}

TEST(known_answers) {
  List* list = new_list();
  Call* first = add_item(list, call_of("", "y = x * 2 + sum(x)", "y=f32[3]"));
  add_operand(&first->in, "x", ARRAY(TADWISE_F32, 1, 2, 3));
  Call* second = add_item(list, call_of("", first->body, "y=i64[2]"));
  add_operand(&second->in, "x", ARRAY(TADWISE_I8, 100, -7));
  OK(run_each(list));
  EXPECT(first->out.arrays[0], 8, 10, 12);
  EXPECT(second->out.arrays[0], 293, 79);
}

TEST(every_kind_of_formula_over_mixed_shapes) {
  const Step steps[] = {
      kAdamW,
      kSumOfSquares,
      {"x=T[N,D] b=T[D]", "y = x + b", "y=T[N,D]"},
      {"g=T[N,D]", "y = g / (norm(g, axis=None) + 1)", "y=g"},
      {"x=T[N,D]", "top = max(x, axis=None); at = argmin(x, axis=None)", "top=T[] at=i64[]"},
      {"x=T[N,D] w=T[D]", "y = x * rsqrt(mean(x * x) + 1e-6) * w", "y=T[N,D]"},
      {"x=T[N,D]", "y = cumsum(x)", "y=f32[N,D]"},
      {"x=T[N,D]", "s = sum(x, axis=0)", "s=f32[D]"},
      {"t=T[N,D] i=i32[N,1]<D", "y = gather(t, i)", "y=T[N,1]"},
      {"seed=i64", "y = uniform(seed) + index(0) * extent(1)", "y=f32[N,D]"}};
  static const int64_t kSizes[][2] = {{1, 768}, {40, 256}, {1, 1},  {1, 40003},
                                      {3, 257}, {1, 768},  {500, 4}};
  FOR_COSTLY_CASES(number, COUNT_OF(steps) * by_device(2, 1)) {
    const tadwise_dtype dtype =
        (number + number / COUNT_OF(steps)) % 2 == 0 ? TADWISE_F32 : TADWISE_BF16;
    List* list = new_list();
    for (int item = 0; item < COUNT_OF(kSizes); ++item)
      add_item(list, item_of(steps[number % COUNT_OF(steps)],
                             (Sizes){dtype, kSizes[item][0], kSizes[item][1], DENSE}));
    check_each(list);
  }
}

TEST(items_of_any_dtype_and_view) {
  FOR_CASES(number, by_device(30, 4)) {
    List* list = new_list();
    for (int item = 0; item < 6; ++item) {
      const Sizes sizes = {PICK(kCommonFloats), random_extent(20), random_extent(100),
                           item % 2 == 0 ? SHIFTED : EACH_AT_RANDOM};
      add_item(list, item_of(number % 2 == 0 ? kAdamW : kSumOfSquares, sizes));
    }
    check_each(list);
  }
}

TEST(items_differ_in_rank_and_may_be_empty) {
  static const char* const kItems[][2] = {
      {"x=f32[0]", "y=f32[0] s=f32[]"},       {"x=f32[5,3,7]", "y=x s=f32[]"},
      {"x=f32[]", "y=f32[] s=f32[]"},         {"x=f32[4,0]", "y=f32[4,0] s=f32[1,1]"},
      {"x=i16[1000]", "y=i32[1000] s=i64[]"}, {"x=f32[0]", "y=f32[0] s=f32[]"}};
  List* list = new_list();
  for (int item = 0; item < COUNT_OF(kItems); ++item) {
    add_item(list, call_of(kItems[item][0], "y = x * 3; s = sum(x)", kItems[item][1]))->axis_count =
        TADWISE_ALL_AXES;
  }
  check_each(list);
}

TEST(hundreds_of_items_take_few_launches) {
  FOR_COSTLY_CASES(number, 4) {
    List* list = new_list();
    const int count = number < 2 ? 148 : 700;
    for (int item = 0; item < count; ++item) {
      const int64_t length = item == 77 ? 100000 : random_extent(number < 2 ? 3000 : 200);
      add_item(list, item_of(number % 2 == 0 ? kAdamW : kSumOfSquares,
                             (Sizes){TADWISE_F32, 1 + item % 2, length, DENSE}));
    }
    const int64_t launches = check_each(list);
    if (device_type == TADWISE_CUDA && launches > count / 10)
      fail_with("%d items took %lld launches", count, (long long)launches);
  }
}

TEST(items_may_share_their_inputs) {
  List* list = new_list();
  Array* shared = randomized(input(TADWISE_F32, SHAPE(500), DENSE), -2, 2);
  for (int item = 0; item < 5; ++item)
    add_operand(&add_item(list, call_of("k=f64", "y = x * k", "y=f32[500]"))->in, "x", shared);
  check_each(list);
}

TEST(an_item_may_overlap_itself) {
  List* list = new_list();
  for (int item = 0; item < 3; ++item)
    add_item(list, sized_call((Sizes){.length = 1000 + 3000 * item}, "x=f32[D]",
                              "y = gather(x, extent(0) - 1 - index(0))", "y=x"));
  check_each(list);
}

/* A view of `count` elements of a vector. Both numbers must outlive it. */
static tadwise_tensor view_of(Array* array, int64_t first, const int64_t* count,
                              const int64_t* stride) {
  tadwise_tensor view = tensor(array);
  view.byte_offset += first * size_of(array->dtype);
  view.shape = count;
  view.strides = stride;
  return view;
}

static tadwise_status negate_each(const tadwise_tensor* inputs, const tadwise_tensor* outputs,
                                  int32_t count) {
  return tadwise_apply_each(stream, compile("x", NULL, "-x"), inputs, 1, NULL, 0, outputs, 1, count,
                            &error);
}

TEST(views_that_touch_or_interleave_do_not_overlap) {
  FOR_CASES(number, 2) {
    Array* all = output(TADWISE_F32, SHAPE(3000), DENSE);
    for (int at = 0; at < all->count; ++at) set(all, at, at + 1);
    const int64_t count = 1000;
    const int64_t stride = number == 0 ? 1 : 3;
    tadwise_tensor views[3];
    for (int item = 0; item < 3; ++item)
      views[item] = view_of(all, number == 0 ? item * count : item, &count, &stride);
    OK(negate_each(views, views, 3));
    fetch(all);
    for (int at = 0; at < all->count; ++at) expect_same(all, at, -(at + 1));
  }
}

TEST(an_output_that_overlaps_another_item_is_refused) {
  Array* all = output(TADWISE_F32, SHAPE(400), DENSE);
  const int64_t count = 100;
  const int64_t stride = 1;
  const tadwise_tensor a = view_of(all, 0, &count, &stride);
  const tadwise_tensor b = view_of(all, 100, &count, &stride);
  const tadwise_tensor c = view_of(all, 300, &count, &stride);
  const tadwise_tensor astride_b = view_of(all, 199, &count, &stride);
  INVALID(negate_each((tadwise_tensor[]){a, b}, (tadwise_tensor[]){b, c}, 2),
          "item 0: outputs[0] overlaps inputs[0] of item 1");
  INVALID(negate_each((tadwise_tensor[]){b, a}, (tadwise_tensor[]){c, astride_b}, 2),
          "item 1: outputs[0] overlaps inputs[0] of item 0");
  INVALID(negate_each((tadwise_tensor[]){a, c, a}, (tadwise_tensor[]){b, c, astride_b}, 3),
          "overlaps outputs[0] of item");
  INVALID(negate_each((tadwise_tensor[]){a, a}, (tadwise_tensor[]){a, a}, 2), "overlaps");
  expect_untouched(all);
}

TEST(a_bad_last_item_stops_them_all) {
  static const struct {
    const char *inputs, *outputs, *words;
  } kBad[] = {{"x=f32[3,4] b=f32[5]", "y=f32[3,4]", "item 20: inputs[1] shape [5]"},
              {"x=f32[3,4] b=f32[4]", "y=f32[2,4]", "item 20: outputs[0] shape [2, 4]"},
              {"x=f32[4] b=f32[4]", "y=f32[4]", "item 20: the expression's axis 1"}};
  FOR_CASES(number, COUNT_OF(kBad)) {
    const char* body = "y = x - mean(x, axis=1) + b";
    List* list = new_list();
    while (list->count < 20) add_item(list, call_of("x=f32[3,4] b=f32[4]", body, "y=f32[3,4]"));
    add_item(list, call_of(kBad[number].inputs, body, kBad[number].outputs));
    INVALID(run_each(list), kBad[number].words);
    for (int item = 0; item < list->count; ++item)
      expect_untouched(list->items[item]->out.arrays[0]);
  }
}

TEST(counts_and_null_lists) {
  Array* out = output(TADWISE_F32, SHAPE(2), DENSE);
  const tadwise_tensor* x = T(ARRAY(TADWISE_F32, 1, 2));
  const tadwise_expr* two_inputs = compile("a, b", NULL, "a + b");
  OK(negate_each(NULL, NULL, 0));
  INVALID(negate_each(x, T(out), -1), "item_count -1");
  INVALID(negate_each(NULL, T(out), 1), "inputs is NULL");
  INVALID(negate_each(x, NULL, 1), "outputs is NULL");
  INVALID(tadwise_apply_each(stream, two_inputs, x, 1, NULL, 0, T(out), 1, 1, &error), "2 inputs");
  INVALID(
      tadwise_apply_each(stream, compile("x", NULL, "sum(x)"), x, 1, NULL, 0, T(out), 1, 1, &error),
      "axis");
  expect_untouched(out);
}

TEST(an_index_out_of_range_is_reported_and_the_other_items_run) {
  List* list = new_list();
  while (list->count < 4)
    add_item(list, predicted(call_of("t=f32[37] i=i32[900]<37", "y = gather(t, i)", "y=f32[900]")));
  set(list->items[1]->in.arrays[1], 123, 999);
  expect_out_of_range(run_each(list), "999", "37");
  fetch(list->items[1]->out.arrays[0]);
  for (int item = 0; item < list->count; ++item) {
    if (item != 1) expect_prediction(list->items[item]);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(known_answers), ENTRY(every_kind_of_formula_over_mixed_shapes),
                    ENTRY(items_of_any_dtype_and_view),
                    ENTRY(items_differ_in_rank_and_may_be_empty),
                    ENTRY(hundreds_of_items_take_few_launches), ENTRY(items_may_share_their_inputs),
                    ENTRY(an_item_may_overlap_itself),
                    ENTRY(views_that_touch_or_interleave_do_not_overlap),
                    ENTRY(an_output_that_overlaps_another_item_is_refused),
                    ENTRY(a_bad_last_item_stops_them_all), ENTRY(counts_and_null_lists),
                    ENTRY(an_index_out_of_range_is_reported_and_the_other_items_run))
