/* Fused reductions and scans keep the plain ones' bounds on data that is hard on sums. */
#include "support/apply.h"
#include "support/hostile.h"

static const tadwise_dtype kTypes[] = {TADWISE_F32, TADWISE_BF16, TADWISE_F32, TADWISE_F64};

/* Sums of f64 may overflow on the way, so they are not given the largest numbers. */
static Array* hostile_input(int number) {
  const Hostility kind = number % kHostilities;
  const bool is_huge = kind == EVERY_MAGNITUDE || kind == LARGEST || kind == HUGE_AND_CANCELLING;
  const tadwise_dtype dtype = kTypes[random_below(COUNT_OF(kTypes) - is_huge)];
  Shape shape = shape_of_class(number / kHostilities);
  /* The reference is slow, so most of the long rows are cut to a length that a GPU still holds. */
  if (count_of(shape) > 100000 && random_below(4) > 0) shape.extent[1] /= count_of(shape) / 30000;
  return made_hostile(input(dtype, shape, DENSE), kind);
}

/* A call along axis 1. Each letter of `full` names an output of x's shape, and each of `by_row` one
 * with an element for each row. */
static Call* call_on(Array* x, const char* body, const char* full, const char* by_row) {
  const tadwise_dtype real = x->dtype == TADWISE_F64 ? TADWISE_F64 : TADWISE_F32;
  Call* call = new_call(body);
  call->axes[0] = 1;
  add_operand(&call->in, "x", x);
  for (const char* name = full; *name != '\0'; ++name)
    add_operand(&call->out, (char[]){*name, '\0'}, output(real, x->shape, DENSE));
  for (const char* name = by_row; *name != '\0'; ++name)
    add_operand(&call->out, (char[]){*name, '\0'},
                output(real, with_extent(x->shape, 1, 1), DENSE));
  return call;
}

/* The output of the full shape makes the back end hold the row, if it can. */
TEST(reductions_of_a_held_row) {
  FOR_COSTLY_CASES(number, kHostilities * kShapeClasses) {
    expect_formula(call_on(hostile_input(number),
                           "s = sum(x); m = mean(x); v = var(x); n = norm(x); l = logsumexp(x);"
                           "t = max(x); a = 1.0 * argmin(x); y = x - t",
                           "y", "smvnlta"));
  }
}

TEST(scans) {
  FOR_COSTLY_CASES(number, kHostilities * kShapeClasses)
  expect_formula(call_on(hostile_input(number), "s = cumsum(x); t = cummax(x)", "st", ""));
}

TEST(softmax_among_other_stages) {
  FOR_COSTLY_CASES(number, kHostilities * kShapeClasses) {
    expect_formula(
        call_on(hostile_input(number), "p = softmax(x); t = max(p); l = logsumexp(x)", "p", "tl"));
  }
}

/* Only one of the softmaxes follows the pass's row, and their maxima may be far apart. */
TEST(softmaxes_of_one_value_along_two_axes) {
  static const char* const kBodies[] = {"p = softmax(x, axis=0) * softmax(x, axis=1)",
                                        "p = softmax(x, axis=1) + softmax(x, axis=None)",
                                        "p = softmax(x, axis=2) + logsumexp(x, axis=1)"};
  Call* small = call_of("x=f32[2,2]", kBodies[0], "p=f32[2,2]");
  for (int at = 0; at < 4; ++at) set(small->in.arrays[0], at, at % 2 * 200);
  EXPECT(applied(small)->out.arrays[0], 0, 0.5, 0, 0.5);
  FOR_CASES(number, COUNT_OF(kBodies) * 3) {
    const Shape shapes[] = {SHAPE(3, 40, 1), SHAPE(2, 700, 3), SHAPE(4, 9, 33)};
    Array* x = input(PICK(kTypes), shapes[number / COUNT_OF(kBodies)], DENSE);
    expect_formula(
        call_on(randomized(x, -1000, 1000), kBodies[number % COUNT_OF(kBodies)], "p", ""));
  }
}

/* Each column is hostile, and is summed across the rows, which are reduced in the same pass. */
TEST(sums_across_rows) {
  static const int64_t kShapes[][2] = {{64, 256}, {4097, 16}, {1001, 130}};
  FOR_COSTLY_CASES(number, kHostilities * COUNT_OF(kShapes)) {
    const int64_t* shape = kShapes[number / kHostilities];
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_F32 : TADWISE_BF16;
    Array* x =
        made_hostile(input(dtype, SHAPE(1, shape[0], shape[1]), DENSE), number % kHostilities);
    expect_formula(call_on(x, "y = x - max(x, axis=2); s = sum(x); m = mean(x)", "y", "sm"));
  }
}

/* The whole product is in range, although some of its prefixes are not. */
TEST(a_product_is_taken_wide) {
  Call* call = call_of("x=f32[6]", "p = cumprod(x); y = x * prod(x)", "p=f32[6] y=f32[6]");
  call->in.arrays[0] = ARRAY(TADWISE_F32, 0x1p100, 0x1p100, 0x1p-120, 0x1p-120, 0x1p-120, 0x1p127);
  applied(call);
  EXPECT(call->out.arrays[0], 0x1p100, INFINITY, 0x1p80, 0x1p-40, 0, 0x1p-33);
  EXPECT(call->out.arrays[1], 0x1p67, 0x1p67, 0, 0, 0, 0x1p94);
}

RUN_ON_EVERY_TARGET(ENTRY(reductions_of_a_held_row), ENTRY(scans),
                    ENTRY(softmax_among_other_stages), ENTRY(softmaxes_of_one_value_along_two_axes),
                    ENTRY(sums_across_rows), ENTRY(a_product_is_taken_wide))
