/* Operands of many axes that lie in different orders, have gaps, or interleave. A GPU takes most of
 * these through tiles in shared memory, so each call has several tiles, and some that are cut
 * short. */
#include "support/apply.h"
#include "support/reference.h"

static const tadwise_dtype kFloats[] = {TADWISE_BF16, TADWISE_F16, TADWISE_F32, TADWISE_F64};
static const tadwise_dtype kSizes[] = {TADWISE_U8,   TADWISE_I8,  TADWISE_I16,
                                       TADWISE_BF16, TADWISE_F32, TADWISE_I64};

/* One axis is long, and no two of the others fill a block of the CPU's. */
static Shape shape_of_short_axes(int rank) {
  Shape shape = {.rank = rank};
  for (int axis = 0; axis < rank; ++axis) shape.extent[axis] = 2 + random_below(rank > 3 ? 5 : 19);
  shape.extent[random_below(2) == 0 ? 0 : random_below(rank)] *= 1 + 6000 / count_of(shape);
  return shape;
}

static Shape large_shape(int rank) {
  if (random_below(3) == 0) return shape_of_short_axes(rank);
  const int64_t most = by_device(20000, 90000);
  Shape shape;
  do shape = random_shape(rank, most);
  while (count_of(shape) < most / 8);
  return shape;
}

static int any_order(void) { return PERMUTED | (random_below(2) == 0 ? 0 : (int)random_below(32)); }

static Array* random_input(tadwise_dtype dtype, Shape shape) {
  return randomized(input(dtype, shape, any_order()), -2, 2);
}

TEST(maps_of_operands_in_any_order) {
  FOR_CASES(number, by_device(160, 80)) {
    const Shape shape = large_shape(2 + number % 4);
    Call* call = new_call("y = a * b + c + index(-1); z = a > c");
    add_operand(&call->in, "a", random_input(PICK(kSizes), shape));
    add_operand(&call->in, "b", random_input(PICK(kFloats), random_broadcast(shape)));
    Array* c =
        add_operand(&call->in, "c", randomized(output(TADWISE_F32, shape, any_order()), -2, 2));
    add_operand(&call->out, "y", number % 3 == 0 ? c : output(PICK(kFloats), shape, any_order()));
    add_operand(&call->out, "z", output(TADWISE_BOOL, shape, any_order()));
    expect_formula(call);
  }
}

/* No two of these axes fill a block of the CPU's, and the broadcasts keep them from merging. */
TEST(maps_over_many_short_axes) {
  FOR_CASES(number, by_device(120, 24)) {
    Shape shape = SHAPE(40 + random_below(100));
    while (shape.rank < 3 + number % 4)
      shape.extent[shape.rank++] = 2 + random_below(number % 4 == 0 ? 18 : 4);
    const bool is_copy = number % 3 == 0;
    Call* call = new_call(is_copy ? "y = a" : "y = a * b + index(-2)");
    const Array* a = add_operand(
        &call->in, "a",
        randomized(input(PICK(kSizes), random_broadcast(shape), random_arrangement()), 0, 100));
    Array* b = add_operand(&call->in, "b",
                           randomized(output(TADWISE_F32, shape, random_arrangement()), -2, 2));
    add_operand(&call->out, "y",
                number % 3 == 1
                    ? b
                    : output(is_copy ? a->dtype : PICK(kFloats), shape, random_arrangement()));
    expect_formula(call);
  }
}

TEST(copies_between_any_orders) {
  FOR_CASES(number, by_device(160, 80)) {
    const Shape shape = large_shape(2 + number % 5);
    const tadwise_dtype dtype = PICK(kSizes);
    Array* x = scrambled(input(dtype, shape, any_order()));
    Array* out = output(number % 4 == 0 ? PICK(kSizes) : dtype, shape, any_order());
    describe("%s to %s", text_of(x), text_of(out));
    OK(tadwise_copy(stream, T(x), T(out), &error));
    fetch(out);
    for (int64_t index = 0; index < x->count; ++index) expect_copied(x, index, out, index);
  }
}

TEST(ragged_repeats_of_operands_in_any_order) {
  FOR_CASES(number, by_device(180, 60)) {
    const Shape shape = large_shape(2 + number % 4);
    const int axis = (int)random_below(shape.rank);
    int64_t* counts = allocated(shape.extent[axis], sizeof *counts);
    Array* given = input(TADWISE_I32, SHAPE(shape.extent[axis]), DENSE);
    int64_t total = 0;
    for (int64_t at = 0; at < given->count; ++at) {
      total += counts[at] = random_below(4);
      set(given, at, counts[at]);
    }
    Array* x = scrambled(input(PICK(kSizes), shape, number % 2 == 0 ? DENSE : any_order()));
    Array* out = output(x->dtype, with_extent(shape, axis, total), random_arrangement());
    describe("%s along %d to %s", text_of(x), axis, text_of(out));
    OK(tadwise_repeat_tads(stream, T(x), axis, T(given), T(out), &error));
    expect_repeat(x, axis, counts, fetch(out));
  }
}

TEST(reductions_of_operands_in_any_order) {
  static const tadwise_reduce_op kOps[] = {TADWISE_SUM,    TADWISE_MAX,      TADWISE_ARGMAX,
                                           TADWISE_ARGMIN, TADWISE_VARIANCE, TADWISE_LOGSUMEXP,
                                           TADWISE_MIN,    TADWISE_NORM2};
  FOR_CASES(number, by_device(480, 120)) {
    const Shape shape = large_shape(2 + number % 4);
    const tadwise_reduce_op op = PICK(kOps);
    const bool is_real = op == TADWISE_VARIANCE || op == TADWISE_LOGSUMEXP || op == TADWISE_NORM2;
    const tadwise_dtype dtype = is_real ? PICK(kFloats) : PICK(kSizes);
    const uint32_t set =
        number % 3 == 0 ? 1 + random_below((1 << shape.rank) - 1) : 1U << random_below(shape.rank);
    int32_t axes[kMostAxes];
    int32_t axis_count = 0;
    for (int axis = 0; axis < shape.rank; ++axis) {
      if (set >> axis & 1) axes[axis_count++] = axis;
    }
    Array* operands[] = {randomized(input(dtype, shape, any_order()), -60, 60),
                         filled(input(dtype, shape, any_order()), 0)};
    const int count = number % 5 == 0 ? 2 : 1;
    const tadwise_dtype type = dtype == TADWISE_F64 || dtype == TADWISE_I64 ? dtype
                               : is_float(dtype)                            ? TADWISE_F32
                                                                            : TADWISE_I32;
    const bool is_position = op == TADWISE_ARGMAX || op == TADWISE_ARGMIN;
    Array* out = output(op == TADWISE_MIN                 ? dtype
                        : is_position || !is_float(dtype) ? TADWISE_I64
                                                          : type,
                        reduced_shape(shape, set, false), random_arrangement());
    describe("reduction %d of %s and %s, axes %x", op, text_of(operands[0]), text_of(operands[1]),
             set);
    const tadwise_tensor inputs[] = {tensor(operands[0]), tensor(operands[1])};
    OK(tadwise_reduce_expr(
        stream, count == 2 ? compile("x, zero", NULL, "x + zero") : compile("x", NULL, "x"), inputs,
        count, axes, axis_count, &op, T(out), 1, &error));
    expect_reduction(sum_of(operands[0], count == 2 ? operands[1] : NULL), type, shape, set, op,
                     fetch(out));
  }
}

/* They are too long for one tile. On a small GPU, there are enough that no block shares one. */
TEST(many_odd_columns_of_bytes) {
  const Shape shape = SHAPE(300, 4607);
  Array* x = scrambled(input(TADWISE_U8, shape, DENSE));
  Array* out = output(TADWISE_I64, SHAPE(shape.extent[1]), DENSE);
  OK(tadwise_reduce_expr(stream, compile("x", NULL, "x"), T(x), 1, (int32_t[]){0}, 1,
                         (tadwise_reduce_op[]){TADWISE_SUM}, T(out), 1, &error));
  expect_reduction(sum_of(x, NULL), TADWISE_I32, shape, 1, TADWISE_SUM, fetch(out));
}

TEST(fused_rows_of_operands_in_any_order) {
  static const char* const kBodies[] = {
      "y = softmax(x + w); s = max(x)", "y = softmax(x + w); s = logsumexp(x + w)",
      "s = mean(x); y = (x - s) * rsqrt(mean(square(x - s)) + 1) * w"};
  FOR_CASES(number, by_device(240, 60)) {
    const Shape shape = large_shape(2 + number % 4);
    Call* call = new_call(PICK(kBodies));
    call->axes[0] = (int32_t)random_below(shape.rank);
    const tadwise_dtype dtype = PICK(kFloats);
    Array* x = add_operand(&call->in, "x", randomized(output(dtype, shape, any_order()), -2, 2));
    add_operand(&call->in, "w",
                random_input(dtype, number % 2 == 0 ? shape : random_broadcast(shape)));
    add_operand(&call->out, "y", number % 5 == 0 ? x : output(dtype, shape, any_order()));
    add_operand(&call->out, "s",
                output(TADWISE_F32, with_extent(shape, call->axes[0], 1), any_order()));
    expect_formula(call);
  }
}

TEST(softmaxes_of_operands_in_any_order) {
  FOR_CASES(number, by_device(160, 30)) {
    const Shape shape = large_shape(2 + number % 4);
    Call* call =
        new_call(number % 2 == 0 ? "y = softmax(x + w)"
                                 : "y = softmax(x + w if index(-1) <= index(0) + 30 else -9)");
    call->axes[0] = (int32_t)random_below(shape.rank);
    const tadwise_dtype dtype = PICK(kFloats);
    Array* x = add_operand(&call->in, "x", randomized(output(dtype, shape, any_order()), -2, 2));
    add_operand(&call->in, "w", random_input(dtype, random_broadcast(shape)));
    add_operand(&call->out, "y", number % 5 == 0 ? x : output(dtype, shape, any_order()));
    expect_formula(call);
  }
}

/* Narrow elements go through tiles only in large calls: bytes that vectors would take singly, small
 * inputs that would be misaligned, and outputs that are. */
TEST(large_maps_of_narrow_elements) {
  static const char* const kCalls[][3] = {
      {"x=u8[N,D] w=u8[N,D]", "y = x ^ w", "y=u8[N,D]"},
      {"x=bf16[N,D] w=f32[D] b=bf16[D]", "y = x / w + b", "y=bf16[N,D]"},
      {"x=f16[N,D] w=f32[N,1] b=f32[N,1]", "y = x * exp(w) / b", "y=x"}};
  FOR_CASES(number, 36) {
    const int64_t length = 3 + random_extent(3000);
    const char* const* texts = kCalls[number % 3];
    const Sizes sizes = {TADWISE_F32, 70000 / length + 1, length,
                         number % 2 == 0 ? PADDED | SHIFTED : EACH_AT_RANDOM};
    expect_formula(sized_call(sizes, texts[0], texts[1], texts[2]));
  }
}

/* A GPU takes two passes over the first, since no tile holds its rows. It reads the second's weight
 * in turn for each row, since the cache would not keep it. */
TEST(operands_too_large_for_the_chip) {
  FOR_CASES(number, 2) {
    Call* call = new_call(number == 0 ? "y = softmax(x + w)" : "y = x + w");
    const Shape shape = number == 0 ? SHAPE(301, 3501) : SHAPE(3, 530001);
    add_operand(&call->in, "x",
                randomized(input(TADWISE_BF16, shape, number == 0 ? REVERSED : DENSE), -2, 2));
    add_operand(
        &call->in, "w",
        randomized(input(number == 0 ? TADWISE_F32 : TADWISE_F64, SHAPE(shape.extent[1]), DENSE),
                   -2, 2));
    add_operand(&call->out, "y", output(TADWISE_F32, shape, SHIFTED));
    expect_formula(call);
  }
}

/* The elements of `whole` that have index `channel` along its last axis. */
static tadwise_tensor channel_of(Array* whole, int channel) {
  tadwise_tensor view = tensor(whole);
  view.ndim -= 1;
  view.byte_offset += channel * whole->strides[view.ndim] * size_of(whole->dtype);
  return view;
}

/* Each output takes the next input, in rotation. Some of the output's channels may be left out, and
 * must then keep their values. */
TEST(inputs_and_outputs_that_interleave) {
  static const char* const kTexts[][3] = {
      {"a, b", "p, q", "p = b; q = a"},
      {"a, b, c", "p, q, r", "p = b; q = c; r = a"},
      {"a, b, c, d", "p, q, r, s", "p = b; q = c; r = d; s = a"}};
  FOR_CASES(number, by_device(90, 45)) {
    const int used = 2 + number % 3;
    const int channels = used + (random_below(4) == 0);
    Shape shape = large_shape(1 + (int)random_below(3));
    shape.extent[shape.rank++] = channels;
    const int arrangement =
        (int)random_below(32) & (SHIFTED | FLIPPED | (number % 4 == 0 ? PADDED : 0));
    Array* x = randomized(
        input(PICK(kSizes), shape, random_below(3) == 0 ? any_order() : arrangement), 0, 100);
    Array* out = filled(output(PICK(kSizes), shape, arrangement), 111);
    describe("%d channels of %s to %s", used, text_of(x), text_of(out));
    tadwise_tensor inputs[4];
    tadwise_tensor outputs[4];
    for (int channel = 0; channel < used; ++channel) {
      inputs[channel] = channel_of(x, channel);
      outputs[channel] = channel_of(out, channel);
    }
    const char* const* text = kTexts[used - 2];
    OK(tadwise_element_apply(stream, compile(text[0], text[1], text[2]), inputs, used, outputs,
                             used, &error));
    fetch(out);
    for (int64_t index = 0; index < out->count; ++index) {
      const int64_t channel = index % channels;
      if (channel < used) {
        expect_copied(x, index - channel + (channel + 1) % used, out, index);
      } else {
        expect_same(out, index, 111);
      }
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(maps_of_operands_in_any_order), ENTRY(maps_over_many_short_axes),
                    ENTRY(copies_between_any_orders),
                    ENTRY(ragged_repeats_of_operands_in_any_order),
                    ENTRY(reductions_of_operands_in_any_order),
                    ENTRY(fused_rows_of_operands_in_any_order),
                    ENTRY(softmaxes_of_operands_in_any_order), ENTRY(large_maps_of_narrow_elements),
                    ENTRY(operands_too_large_for_the_chip), ENTRY(many_odd_columns_of_bytes),
                    ENTRY(inputs_and_outputs_that_interleave))
