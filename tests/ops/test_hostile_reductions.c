/* Reductions of data that makes plain sums overflow, underflow, drift or cancel. */
#include "support/hostile.h"

/* Over axis 1 if x has three axes, and else over its only one. */
static Array* reduced(tadwise_reduce_op op, Array* x) {
  const int32_t axis = x->shape.rank == 3 ? 1 : 0;
  const tadwise_dtype real = x->dtype == TADWISE_F64 ? TADWISE_F64 : TADWISE_F32;
  Array* out = output(op >= TADWISE_ARGMAX ? TADWISE_I64 : real,
                      reduced_shape(x->shape, 1U << axis, false), DENSE);
  OK(tadwise_reduce_expr(stream, NULL, T(x), 1, &axis, 1, &op, T(out), 1, &error));
  return fetch(out);
}

TEST(every_kind_of_data_in_every_class_of_shape) {
  static const tadwise_reduce_op kOthers[] = {TADWISE_MAX,   TADWISE_MIN,  TADWISE_ASUM,
                                              TADWISE_AMAX,  TADWISE_AMIN, TADWISE_ARGMAX,
                                              TADWISE_ARGMIN};
  FOR_CASES(number, kHostilities * kShapeClasses * 3) {
    const Hostility kind = number % kHostilities;
    const tadwise_dtype half = random_below(3) == 0 ? TADWISE_F16 : TADWISE_BF16;
    const tadwise_dtype dtype =
        ((tadwise_dtype[]){TADWISE_F32, TADWISE_F64, half})[number / kHostilities % 3];
    Array* x = made_hostile(input(dtype, shape_of_class(number / kHostilities / 3), DENSE), kind);
    const Number* values = sum_of(x, NULL);
    const tadwise_reduce_op ops[] = {TADWISE_SUM,      TADWISE_MEAN,      TADWISE_NORM2,
                                     TADWISE_VARIANCE, TADWISE_LOGSUMEXP, PICK(kOthers)};
    /* Sums of f64 may overflow on the way. */
    const bool is_huge = kind == EVERY_MAGNITUDE || kind == LARGEST || kind == HUGE_AND_CANCELLING;
    for (int at = dtype == TADWISE_F64 && is_huge ? 2 : 0; at < COUNT_OF(ops); ++at) {
      describe("op %d of %s, data of kind %d", ops[at], text_of(x), kind);
      expect_reduction(values, dtype == TADWISE_F64 ? dtype : TADWISE_F32, x->shape, 2, ops[at],
                       reduced(ops[at], x));
    }
  }
}

/* Values that are computed, and reduced by several ops at once, take other loops. */
TEST(several_ops_of_an_expression) {
  const tadwise_expr* negated = compile("x", NULL, "-x");
  const tadwise_reduce_op ops[] = {TADWISE_VARIANCE, TADWISE_MEAN, TADWISE_NORM2};
  FOR_CASES(number, kHostilities * 3) {
    const Hostility kind = number % kHostilities;
    Array* x = input(number % 2 == 0 ? TADWISE_F32 : TADWISE_BF16,
                     shape_of_class((int)random_below(kShapeClasses)), random_arrangement());
    Number* values = sum_of(made_hostile(x, kind), NULL);
    for (int64_t index = 0; index < x->count; ++index) values[index] = -values[index];
    Array* outs[3];
    tadwise_tensor outputs[3];
    for (int at = 0; at < 3; ++at)
      outputs[at] =
          tensor(outs[at] = output(TADWISE_F32, reduced_shape(x->shape, 2, false), DENSE));
    describe("%s, data of kind %d", text_of(x), kind);
    OK(tadwise_reduce_expr(stream, negated, T(x), 1, (int32_t[]){1}, 1, ops, outputs, 3, &error));
    for (int at = 0; at < 3; ++at)
      expect_reduction(values, TADWISE_F32, x->shape, 2, ops[at], fetch(outs[at]));
  }
}

static Array* zeros_but_for_the_ends(tadwise_dtype dtype, int64_t length, Number first,
                                     Number last) {
  Array* x = filled(input(dtype, SHAPE(length), DENSE), 0);
  set(x, 0, first);
  set(x, length - 1, last);
  return x;
}

TEST(known_answers) {
  expect_near(reduced(TADWISE_VARIANCE, zeros_but_for_the_ends(TADWISE_F64, 100000, 0.1, 0)), 0,
              9.9999e-8L, 1e-20L);
  EXPECT(reduced(TADWISE_MEAN, ARRAY(TADWISE_F32, 3e38, 3e38)), 3e38);
  Array* alternating = input(TADWISE_F32, SHAPE(64), DENSE);
  for (int at = 0; at < 64; ++at) set(alternating, at, at % 2 == 0 ? 3e38 : -3e38);
  EXPECT(reduced(TADWISE_SUM, alternating), 0);
  expect_near(reduced(TADWISE_NORM2, ARRAY(TADWISE_F64, 3e200, 4e200)), 0, 5e200L, 1e185L);
  expect_near(reduced(TADWISE_NORM2, ARRAY(TADWISE_F64, 3e-200, 4e-200)), 0, 5e-200L, 1e-215L);
  expect_near(reduced(TADWISE_VARIANCE, ARRAY(TADWISE_F64, 0, 2e154, 1e154)), 0, 2e308L / 3,
              1e293L);
  EXPECT(reduced(TADWISE_LOGSUMEXP, zeros_but_for_the_ends(TADWISE_F32, 2049, INFINITY, NAN)), NAN);
}

RUN_ON_EVERY_TARGET(ENTRY(every_kind_of_data_in_every_class_of_shape),
                    ENTRY(several_ops_of_an_expression), ENTRY(known_answers))
