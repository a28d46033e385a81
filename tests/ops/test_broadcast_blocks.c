/* Work that is the same along a row, or in every row, at the widths where the CPU's interpreter
 * changes between taking a block as one run and taking it by rows. Each call is large enough for
 * such work to be set apart. */
#include "support/apply.h"
#include "support/reference.h"

static const struct {
  const char* inputs;
  const char* body;
  const char* outputs;
} kFormulas[] = {
    {"x=T[N,D] v=f32[D] w=T[D]", "y = x * rsqrt(v * v + 1) * w", "y=T[N,D]"},
    {"x=T[N,D] v=T[N,1]", "y = x * exp(v) + (v > 0)", "y=x"},
    {"x=T[N,D] a=f32 u=T[N,1] v=T[D]", "y = x * sqrt(a * a + 1) + tanh(u) * sigmoid(v)",
     "y=T[N,D]"},
    {"x=T[N,D] u=T[N,1] v=T[D]", "p = exp(u); q = tanh(v); r = v; y = x * p + q",
     "p=f32[N,D] q=f32[N,D] r=T[N,D] y=x"},
    {"x=T[N,D] u=i32[N,1] v=i16[D]", "y = x if (u * 3 + 1) % 5 > (v ^ index(1)) % 5 else u",
     "y=T[N,D]"},
    {"x=T[N,D] w=T[D]", "y = x * w + gather(x, index(1) ^ 1, fill=0)", "y=T[N,D]"},
    {"x=T[N,D]", "y = gather(x, extent(1) - 1 - index(1))", "y=T[N,D]"},
    {"t=T[9,D] i=i32[N,1]<9 g=f32[N,1]", "y = gather(t, i, axis=0) * g", "y=T[N,D]"},
    {"t=T[9,D] i=u8[N,1]<9", "y = floor(gather(t, i, axis=0))", "y=f32[N,D]"},
    {"t=T[9,D] i=i64[N,1]<9 x=T[N,D]", "y = sum(gather(t, i, axis=0) * x)", "y=f32[N,1]"},
};

TEST(every_formula_at_every_width) {
  static const int64_t kWidths[] = {15,  16,  40,  64,  65,  100,  120,
                                    128, 192, 300, 512, 515, 1030, 2100};
  static const tadwise_dtype kDTypes[] = {TADWISE_BF16, TADWISE_F16, TADWISE_F32, TADWISE_F64};
  FOR_CASES(number, COUNT_OF(kFormulas) * COUNT_OF(kWidths)) {
    const int64_t width = kWidths[number / COUNT_OF(kFormulas)];
    const Sizes sizes = {PICK(kDTypes), 30000 / width + 1, width,
                         random_below(3) == 0 ? EACH_AT_RANDOM : DENSE};
    const int which = number % COUNT_OF(kFormulas);
    expect_formula(sized_call(sizes, kFormulas[which].inputs, kFormulas[which].body,
                              kFormulas[which].outputs));
  }
}

/* What depends only on `u` and `v` stays the same for many blocks, and then changes. */
TEST(work_that_is_the_same_for_many_blocks) {
  static const char* const kBodies[] = {"y = x * cos(u) + exp(v); z = cos(u)",
                                        "t = tanh(u * v); y = x * t + t; z = x - sqrt(t + 2)",
                                        "y = x if exp(u) > index(-1) % 3 else v; z = -y"};
  FOR_CASES(number, by_device(72, 12)) {
    const Shape shape = SHAPE(2 + random_below(4), 3 + random_below(9), 2 + random_extent(400),
                              3 + random_below(9));
    Call* call = new_call(kBodies[number % COUNT_OF(kBodies)]);
    const int arrangement = number % 2 == 0 ? DENSE : random_arrangement();
    Array* x =
        add_operand(&call->in, "x", randomized(output(TADWISE_F32, shape, arrangement), -2, 2));
    add_operand(
        &call->in, "u",
        randomized(input(TADWISE_F32, with_extent(shape, number / 3 % 3, 1), DENSE), -2, 2));
    add_operand(&call->in, "v",
                randomized(input(TADWISE_F16, random_broadcast(shape), DENSE), -2, 2));
    add_operand(&call->out, "y", number % 5 == 0 ? x : output(TADWISE_F32, shape, arrangement));
    add_operand(&call->out, "z", output(TADWISE_F32, shape, DENSE));
    expect_formula(call);
  }
}

TEST(fma_with_each_argument_broadcast_in_each_way) {
  enum { kRows = 5, kColumns = 128 };
  static const char* const kShapes[] = {"5,128", "5,1", "1,128", "1,1"};
  FOR_CASES(number, 64) {
    const int ways[] = {number % 4, number / 4 % 4, number / 16};
    char inputs[64];
    snprintf(inputs, sizeof inputs, "a=f32[%s] b=f32[%s] c=f32[%s]", kShapes[ways[0]],
             kShapes[ways[1]], kShapes[ways[2]]);
    Call* call = applied(call_of(inputs, "y = fma(a, b, c)", "y=f32[5,128]"));
    for (int index = 0; index < kRows * kColumns; ++index) {
      const int places[] = {index, index / kColumns, index % kColumns, 0};
      float values[3];
      for (int at = 0; at < 3; ++at) values[at] = (float)get(call->in.arrays[at], places[ways[at]]);
      if (get(call->out.arrays[0], index) != fmaf(values[0], values[1], values[2]))
        fail_with("element %d is wrong", index);
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(every_formula_at_every_width),
                    ENTRY(work_that_is_the_same_for_many_blocks),
                    ENTRY(fma_with_each_argument_broadcast_in_each_way))
