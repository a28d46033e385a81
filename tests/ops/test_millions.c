/* The bounds of docs/numerics.md, on rows of millions of elements. */
#include "support/hostile.h"

enum { kLength = 2000003 };

/* Two rows along memory, or four across it. Every other one is constant but for its first element,
 * and the rest are logits that rise from -30 to 30. */
static Array* long_rows(tadwise_dtype dtype, bool across) {
  Array* x = input(dtype, across ? SHAPE(1, kLength, 4) : SHAPE(2, kLength, 1), DENSE);
  for (int64_t index = 0; index < x->count; ++index) {
    const int64_t at = across ? index / 4 : index % kLength;
    const bool rises = (across ? index : index / kLength) % 2 == 1;
    set(x, index, rises ? 60.0L * at / kLength - 30 : at == 0 ? 0 : -16.6L);
  }
  return x;
}

TEST(reductions) {
  static const tadwise_reduce_op kOps[] = {TADWISE_SUM, TADWISE_MEAN, TADWISE_NORM2,
                                           TADWISE_VARIANCE, TADWISE_LOGSUMEXP};
  FOR_CASES(number, 4) {
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_F32 : TADWISE_F64;
    Array* x = long_rows(dtype, number >= 2);
    const Number* values = sum_of(x, NULL);
    for (int at = 0; at < COUNT_OF(kOps); ++at) {
      Array* out = output(dtype, reduced_shape(x->shape, 2, false), DENSE);
      describe("op %d of %s", kOps[at], text_of(x));
      OK(tadwise_reduce_expr(stream, NULL, T(x), 1, (int32_t[]){1}, 1, &kOps[at], T(out), 1,
                             &error));
      expect_reduction(values, dtype, x->shape, 2, kOps[at], fetch(out));
    }
  }
}

/* With many outputs, a row is not cut into parts, so one running sum takes all of it. The rows are
 * copies of one, which is 0 and then 0.1 throughout. */
TEST(f64_reductions_that_are_not_split) {
  enum { kCopies = 32 };
  Array* x = filled(input(TADWISE_F64, SHAPE(kLength, 2), DENSE), 0.1);
  set(x, 0, 0);
  set(x, 1, 0);
  tadwise_tensor copies = tensor(x);
  copies.ndim = 3;
  copies.shape = (int64_t[]){kCopies, kLength, 2};
  copies.strides = (int64_t[]){0, 2, 1};
  const Number tenth = 0.1;
  const Number others = kLength - 1;
  const struct {
    tadwise_reduce_op op;
    Number wanted;
  } cases[] = {{TADWISE_SUM, others * tenth},
               {TADWISE_NORM2, sqrtl(others) * tenth},
               {TADWISE_VARIANCE, tenth * tenth * others / kLength / kLength},
               {TADWISE_LOGSUMEXP, logl(1 + others * expl(tenth))}};
  FOR_CASES(number, COUNT_OF(cases)) {
    Array* out = output(TADWISE_F64, SHAPE(kCopies, 2), DENSE);
    OK(tadwise_reduce_expr(stream, NULL, &copies, 1, (int32_t[]){1}, 1, &cases[number].op, T(out),
                           1, &error));
    expect_near(fetch(out), out->count - 1, cases[number].wanted, 1e-13L * cases[number].wanted);
  }
}

TEST(softmax_and_its_gradient) {
  FOR_CASES(number, 8) {
    const tadwise_dtype dtype = number % 2 == 0 ? TADWISE_F32 : TADWISE_F64;
    const uint32_t flags = number < 4 ? 0 : TADWISE_SOFTMAX_LOG;
    Array* x = long_rows(dtype, number % 4 >= 2);
    Array* y = output(dtype, x->shape, DENSE);
    Array* totals = output(dtype, reduced_shape(x->shape, 2, false), DENSE);
    describe("%s, flags %u", text_of(x), flags);
    OK(tadwise_softmax_expr(stream, NULL, T(x), 1, 1, flags, T(y), T(totals), &error));
    expect_softmax(sum_of(x, NULL), 1, flags, dtype == TADWISE_F64, fetch(y), fetch(totals));
    Array* dx = output(dtype, x->shape, DENSE);
    OK(tadwise_softmax_grad(stream, T(y), T(x), 1, flags, T(dx), &error));
    expect_softmax_grad(y, x, 1, flags, fetch(dx));
  }
}

TEST(a_known_answer_down_a_million_rows) {
  Array* x = made_hostile(input(TADWISE_F64, SHAPE(1, 1000000, 8), DENSE), OUTLIER_FIRST);
  OK(tadwise_softmax_bias(stream, T(x), NULL, 1, 0, T(x), &error));
  expect_near(download(x), 7, 0.9418319398828662L, 1e-13L);
}

RUN_ON_EVERY_TARGET(ENTRY(reductions), ENTRY(f64_reductions_that_are_not_split),
                    ENTRY(softmax_and_its_gradient), ENTRY(a_known_answer_down_a_million_rows))
