/* The steps of real models, at the sizes where a back end changes how it holds a row. */
#include "support/apply.h"

typedef struct Step {
  const char* inputs;
  const char* body;
  const char* outputs;
  int most_launches; /* while a row fits on the chip */
} Step;

static const Step kSteps[] = {
    {"x=T[N,D] w=T[D]", "y = x * rsqrt(mean(x * x) + 1e-6) * w", "y=T[N,D]", 1},
    {"x=T[N,D] r=T[N,D] w=T[D]", "h = bf16(x + r); y = h * rsqrt(mean(h * h) + 1e-6) * w",
     "h=r y=x", 1},
    {"x=T[N,D] w=T[D] b=f32[D]", "m = mean(x); rs = rsqrt(var(x) + 1e-5); y = (x - m) * rs * w + b",
     "y=T[N,D] m=f32[N,1] rs=f32[N]", 1},
    {"x=T[N,D] dy=T[N,D] w=T[D] rs=f32[N,1]",
     "n = x * rs; g = dy * w; dx = rs * (g - n * mean(g * n)); dw = sum(dy * n, axis=0)",
     "dx=T[N,D] dw=f32[D]", 2},
    {"x=T[N,D] dy=T[N,D] w=T[D] m=f32[N,1] rs=f32[N,1]",
     "n = (x - m) * rs; g = dy * w; dx = rs * (g - mean(g) - n * mean(g * n));"
     "dw = sum(dy * n, axis=0); db = sum(dy, axis=0)",
     "dx=T[N,D] dw=f32[D] db=f32[1,D]", 2},
    /* The sum across rows depends on a sum along them, and dx overwrites dy. */
    {"x=T[N,D] dy=T[N,D]",
     "n = x * rsqrt(mean(x * x) + 1e-6); dx = dy - n * mean(dy * n); dw = sum(dy * n, axis=0)",
     "dx=dy dw=T[D]", 2},
    {"x=T[N,D] w=T[D]",
     "y = x * rsqrt(mean(x * x) + 1e-6) * w; s = max(max(abs(y)), 1e-12) * (1 / 448); q = y * (1 / "
     "s)",
     "q=f8_e4m3fn[N,D] s=f32[N,1]", 1},
    {"z=T[N,D] y=i64[N,1]<D",
     "l = logsumexp(z); loss = l - gather(z, y); dz = exp(z - l) - (index(1) == y)",
     "loss=f32[N] dz=T[N,D]", 1},
    {"z=T[N,D] b=f32[D]",
     "p = softmax(z * 4 + b); entropy = -sum(p * log_softmax(z * 4 + b)); best = argmax(z)",
     "p=z entropy=f32[N] best=i64[N]", 1},
    {"x=T[N,D]", "y = cumsum(x)", "y=T[N,D]", 1},
    /* A scan follows the launch of the reductions that it needs. */
    {"x=T[N,D]", "p = cumsum(softmax(x)); top = cummax(x); kept = cumsum(x > 0)",
     "p=f32[N,D] top=T[N,D] kept=i32[N,D]", 2},
    {"x=T[N,D] w=T[D] c=f32[9,D] p=i32[N,1]<9",
     "j = index(-1) ^ 1; y = rsqrt(mean(x * x) + 1e-6) * "
     "(x * gather(c, p, axis=0) + gather(x, j, fill=0) * gather(w, j, fill=0))",
     "y=T[N,D]", 1},
    {"x=T[N,D] r=T[N,D]", "h = r + (x * (1 / 0.9) if uniform(1234) >= 0.1 else 0); y = h - mean(h)",
     "y=T[N,D]", 1}};

static const tadwise_dtype kDTypesOfModels[] = {TADWISE_F32,  TADWISE_BF16, TADWISE_F32,
                                                TADWISE_BF16, TADWISE_F16,  TADWISE_F64};

static Call* step_call(int number, Sizes sizes) {
  const Step* step = &kSteps[number % COUNT_OF(kSteps)];
  return sized_call(sizes, step->inputs, step->body, step->outputs);
}

static void check_step(int number, int64_t rows, int64_t length, int arrangement) {
  expect_formula(step_call(number, (Sizes){PICK(kDTypesOfModels), rows, length, arrangement}));
}

/* The length itself, or a neighbour of it, or anything down to half of it. */
static int64_t length_near(int64_t length) {
  const int64_t choices[] = {length,     length,         length + 1,
                             length - 1, length / 4 * 3, length - random_below(length / 2 + 1)};
  const int64_t chosen = PICK(choices);
  return chosen < 1 ? 1 : chosen;
}

static int rows_arrangement(void) {
  static const int kArrangements[] = {DENSE, DENSE, DENSE, DENSE, SHIFTED, PADDED};
  return PICK(kArrangements);
}

/* Each step meets each power of two from 1 to 2^17. */
TEST(rows_of_every_length) {
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps) * 18) {
    const int64_t length = length_near(1 << number / COUNT_OF(kSteps));
    check_step(number, random_extent(1 + 12000 / length) + (length < 40000), length,
               rows_arrangement());
  }
}

/* On a GPU, the short ones go through shared memory, and the long ones leave part of a cluster
 * over. */
TEST(odd_rows_between_the_powers_of_two) {
  static const int64_t kShapes[][2] = {{150, 65}, {70, 97}, {3, 24593}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps) * COUNT_OF(kShapes)) {
    const int64_t* shape = kShapes[number / COUNT_OF(kSteps)];
    check_step(number, shape[0], shape[1], DENSE);
  }
}

TEST(rows_too_long_to_hold) {
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps))
  check_step(number, 1, length_near(by_device(300000, 600000)), rows_arrangement());
}

/* There are more rows than a GPU has blocks at once, so each block takes several. */
TEST(many_rows) {
  static const int64_t kShapes[][2] = {{20011, 8}, {3001, 100}, {700, 1024}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps) * COUNT_OF(kShapes)) {
    const int64_t* shape = kShapes[number / COUNT_OF(kSteps)];
    check_step(number, shape[0] / by_device(5, 1), length_near(shape[1]), rows_arrangement());
  }
}

/* On a GPU, a thread takes several vectors, which share their weights if the rows divide its block.
 */
TEST(many_short_rows_with_several_weights) {
  static const int64_t kLengths[] = {96, 128, 2, 512};
  static const int kArrangements[] = {PADDED, SHIFTED, DENSE};
  FOR_CASES(number, COUNT_OF(kLengths) * COUNT_OF(kArrangements)) {
    const int64_t length = kLengths[number % COUNT_OF(kLengths)];
    const Sizes sizes = {PICK(kDTypesOfModels), by_device(50000, 2500000) / length + 3, length,
                         kArrangements[number / COUNT_OF(kLengths)]};
    expect_formula(sized_call(sizes, "x=T[N,D] m=f32[D] w=T[D] r=f32[N,1]", "y = (x - m) * w + r",
                              "y=T[N,D]"));
  }
}

TEST(columns) {
  static const int64_t kShapes[][2] = {{300, 8}, {70, 256}, {4, 16384}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps) * COUNT_OF(kShapes)) {
    const int64_t* shape = kShapes[number / COUNT_OF(kSteps)];
    check_step(number, length_near(shape[0]), length_near(shape[1]), REVERSED | rows_arrangement());
  }
}

TEST(views_of_every_kind) {
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps) * by_device(6, 2))
  check_step(number, random_extent(20), random_extent(1000), EACH_AT_RANDOM);
}

TEST(steps_along_other_axes) {
  static const Step kOthers[] = {
      {"x=T[2,N,3,D] w=T[N,3,1] b=T[N,3,1]",
       "y = silu((x - mean(x, axis=(2, 3))) * rsqrt(var(x, axis=(2, 3)) + 1e-5) * w + b)",
       "y=T[2,N,3,D]", 0},
      {"x=T[D,N] w=f32[N] b=f32[N]",
       "y = relu((x - mean(x, axis=0)) * rsqrt(var(x, axis=0) + 1e-5) * w + b)", "y=T[D,N]", 0},
      {"x=T[3,N,D]", "m = mean(x, axis=(0, 2)); y = (x - m) / std(x, axis=(0, 2), ddof=1)",
       "y=x m=f32[N]", 0},
      {"e=T[11,1,D] slot=i32[N,8,1]<11 gate=f32[N,8,1]",
       "y = sum(gate * gather(e, slot, axis=0), axis=1)", "y=T[N,D]", 0},
      {"wte=T[11,D] id=i64[N,1]<11", "y = gather(wte, id, axis=0)", "y=T[N,D]", 0},
      {"z=T[N,D] y=i64[N,1]<D",
       "l = logsumexp(z); loss = l - gather(z, y); total = sum(loss, axis=None)",
       "loss=f32[N] total=f32[]", 0},
      {"x=T[N,D]", "q = x * (448 / max(abs(x), axis=None))", "q=f8_e4m3fn[N,D]", 0},
      {"x=T[N,D]", "y = cumsum(cumsum(x, axis=0), axis=1)", "y=f32[N,D]", 0},
      {"x=T[N,D]", "y = softmax(log_softmax(x, axis=0))", "y=T[N,D]", 0}};
  static const int64_t kShapes[][2] = {{100, 16}, {16, 512}, {4, 8192}};
  FOR_COSTLY_CASES(number, COUNT_OF(kOthers) * COUNT_OF(kShapes)) {
    const Step* step = &kOthers[number % COUNT_OF(kOthers)];
    const int64_t* shape = kShapes[number / COUNT_OF(kOthers)];
    const Sizes sizes = {PICK(kDTypesOfModels), length_near(shape[0]), length_near(shape[1]),
                         rows_arrangement()};
    expect_formula(sized_call(sizes, step->inputs, step->body, step->outputs));
  }
}

/* On the CPU, a strip takes many of these planes, and the last strip takes what is left. */
TEST(many_small_planes) {
  static const Step kPlanes[] = {
      {"x=T[N,D,3]", "y = log_softmax(x, axis=1)", "y=x", 0},
      {"x=T[N,D,2] w=T[D,1] b=f32[2] s=f32[N,1,1]",
       "m = mean(x, axis=1); y = (x - m) * rsqrt(var(x, axis=1) + 1e-5) * w + b * s",
       "y=T[N,D,2] m=f32[N,2]", 0},
      {"x=T[2,N,5,D] w=T[5,D] k=u8[N,5,1]<9",
       "y = x * w - max(x * w) + (index(1) + index(2) + index(3) == k); a = argmin(x); h = x > 0",
       "y=T[2,N,5,D] a=i16[2,N,5] h=bool[2,N,5,D]", 0},
      {"x=T[N,D,16] r=T[N,1,16]", "y = x * r / sum(abs(x), axis=1)", "y=f32[N,D,16]", 0},
      {"x=T[N,2,3,D]", "y = softmax(x, axis=(1, 3))", "y=T[N,2,3,D]", 0}};
  static const int64_t kShapes[][2] = {{8, 2}, {257, 3}, {700, 4}, {33, 11}};
  FOR_CASES(number, COUNT_OF(kPlanes) * COUNT_OF(kShapes) * by_device(4, 1)) {
    const Step* step = &kPlanes[number % COUNT_OF(kPlanes)];
    const int64_t* shape = kShapes[number / COUNT_OF(kPlanes) % COUNT_OF(kShapes)];
    const Sizes sizes = {PICK(kDTypesOfModels), shape[0], shape[1],
                         random_below(2) == 0 ? DENSE : EACH_AT_RANDOM};
    expect_formula(sized_call(sizes, step->inputs, step->body, step->outputs));
  }
}

/* A scan over many blocks. The integers make a lost or a repeated part show at any length. */
TEST(long_scans) {
  static const Step kScans[] = {{"x=f32[D]", "y = cumsum(x + 0.5)", "y=x", 0},
                                {"x=i8[D]", "y = cumsum(x)", "y=i64[D]", 0},
                                {"x=f64[D]", "y = cumprod(1 + x / 4096)", "y=f64[D]", 0},
                                {"x=bf16[D]", "y = cummin(x - index(0) / 1024)", "y=f32[D]", 0},
                                {"x=i16[D,4]", "y = cumsum(x, axis=0)", "y=i32[D,4]", 0},
                                {"x=f32[D,3]", "y = cumsum(abs(x), axis=0)", "y=f32[D,3]", 0},
                                {"x=u8[3,D]", "y = cumsum(x)", "y=i64[3,D]", 0}};
  FOR_COSTLY_CASES(number, COUNT_OF(kScans)) {
    const Step* step = &kScans[number];
    const Sizes sizes = {.length = length_near(number < 2 ? 1 << 21 : 1 << 18)};
    expect_formula(sized_call(sizes, step->inputs, step->body, step->outputs));
  }
}

TEST(stages_along_one_axis_are_one_launch) {
  FOR_CASES(number, COUNT_OF(kSteps)) {
    Call* call = step_call(number, (Sizes){TADWISE_BF16, 12, 1024, DENSE});
    tensors_of(&call->in);
    tensors_of(&call->out);
    const int64_t before = setting("launches");
    OK(run_apply(call));
    const int64_t launches = setting("launches") - before;
    if (launches < 1 || launches > kSteps[number].most_launches)
      fail_with("%lld launches", (long long)launches);
  }
}

/* If h were stored, it would take 16 MiB. */
TEST(values_of_the_full_shape_are_not_stored) {
  static const char* const kBodies[] = {
      "h = u * v; y = sum(h - mean(h) - max(h, axis=0), axis=None)",
      "h = u + v; y = sum(softmax(h, axis=0) * (h - mean(h, axis=None)), axis=None)"};
  FOR_CASES(number, COUNT_OF(kBodies)) {
    Call* call = call_of("u=f32[2048,1] v=f32[2048]", kBodies[number], "y=f32[]");
    OK(tadwise_handle_set(handle, "threads", "2", &error));
    OK(tadwise_handle_set(handle, "scratch_peak", "0", &error));
    OK(run_apply(call));
    assert_in_range(setting("scratch_peak"), 1, 8 << 20);
  }
}

TEST(the_bits_do_not_depend_on_the_thread_count) {
  only_on(TADWISE_CPU);
  static const int64_t kShapes[][2] = {{600, 200}, {1, 150001}};
  FOR_COSTLY_CASES(number, COUNT_OF(kSteps) * COUNT_OF(kShapes)) {
    const int64_t* shape = kShapes[number / COUNT_OF(kSteps)];
    Call* call = step_call(number, (Sizes){TADWISE_F32, shape[0], shape[1], DENSE});
    /* Outputs of their own keep the inputs as they are for the second call. */
    Array* first[kMostOperands];
    for (int turn = 0; turn < 2; ++turn) {
      for (int at = 0; at < call->out.count; ++at) {
        first[at] = call->out.arrays[at];
        call->out.arrays[at] = output(first[at]->dtype, first[at]->shape, DENSE);
      }
      OK(tadwise_handle_set(handle, "threads", turn == 0 ? "1" : "5", &error));
      OK(run_apply(call));
    }
    for (int at = 0; at < call->out.count; ++at) {
      if (memcmp(first[at]->host, call->out.arrays[at]->host, first[at]->bytes) != 0)
        fail_with("output %d differs", at);
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(rows_of_every_length), ENTRY(odd_rows_between_the_powers_of_two),
                    ENTRY(rows_too_long_to_hold), ENTRY(many_rows),
                    ENTRY(many_short_rows_with_several_weights), ENTRY(columns),
                    ENTRY(views_of_every_kind), ENTRY(steps_along_other_axes),
                    ENTRY(many_small_planes), ENTRY(long_scans),
                    ENTRY(stages_along_one_axis_are_one_launch),
                    ENTRY(values_of_the_full_shape_are_not_stored),
                    ENTRY(the_bits_do_not_depend_on_the_thread_count))
