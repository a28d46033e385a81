/* Softmax and its gradient, of data that makes plain sums overflow, underflow or drift. */
#include "support/hostile.h"

TEST(every_kind_of_logits_in_every_class_of_shape) {
  FOR_CASES(number, kHostilities * kShapeClasses * 3) {
    const Hostility kind = number % kHostilities;
    const tadwise_dtype dtype =
        ((tadwise_dtype[]){TADWISE_F32, TADWISE_F64, TADWISE_BF16})[number / kHostilities % 3];
    Array* x = made_hostile(input(dtype, shape_of_class(number / kHostilities / 3), DENSE), kind);
    const uint32_t flags = (uint32_t)random_below(4);
    const bool has_non_finite = kind >= INFINITY_THEN_NAN;
    Array* out = output(dtype, x->shape, DENSE);
    Array* totals = has_non_finite || random_below(2) == 0
                        ? output(dtype == TADWISE_F64 ? dtype : TADWISE_F32,
                                 reduced_shape(x->shape, 2, false), DENSE)
                        : NULL;
    describe("%s, data of kind %d, flags %u", text_of(x), kind, flags);
    OK(tadwise_softmax_expr(stream, NULL, T(x), 1, 1, flags, T(out),
                            totals != NULL ? T(totals) : NULL, &error));
    expect_softmax(sum_of(x, NULL), 1, flags, dtype == TADWISE_F64, fetch(out),
                   totals != NULL ? fetch(totals) : NULL);
  }
}

/* The first element has half of the probability, and the others share the rest. */
TEST(gradients_near_the_top_of_the_range) {
  static const Hostility kKinds[] = {HUGE_AND_CANCELLING, LARGEST, EVERY_MAGNITUDE};
  FOR_CASES(number, COUNT_OF(kKinds) * kShapeClasses * 4) {
    const Hostility kind = kKinds[number % 3];
    const uint32_t flags = number / 3 % 2 == 0 ? 0 : TADWISE_SOFTMAX_LOG;
    const tadwise_dtype dtype = number / 6 % 2 == 0 ? TADWISE_F32 : TADWISE_BF16;
    const Shape shape = shape_of_class(number / 12);
    Array* dy = made_hostile(input(dtype, shape, DENSE), kind);
    Array* y = input(dtype, shape, DENSE);
    for (int64_t index = 0; index < y->count; ++index) {
      const bool is_first = index / shape.extent[2] % shape.extent[1] == 0;
      const Number probability = is_first ? 0.49L : 0.49L / (shape.extent[1] - 1);
      set(y, index, flags != 0 ? logl(probability) : probability);
    }
    Array* dx = output(dtype, shape, DENSE);
    describe("%s, data of kind %d, flags %u", text_of(dy), kind, flags);
    OK(tadwise_softmax_grad(stream, T(y), T(dy), 1, flags, T(dx), &error));
    expect_softmax_grad(y, dy, 1, flags, fetch(dx));
  }
}

RUN_ON_EVERY_TARGET(ENTRY(every_kind_of_logits_in_every_class_of_shape),
                    ENTRY(gradients_near_the_top_of_the_range))
