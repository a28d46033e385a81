/* Floor division and remainders of integers by one number, which the CPU does by multiplying. */
#include "support/array.h"

static const tadwise_dtype kIntegers[] = {TADWISE_I8,  TADWISE_U8,  TADWISE_I16,
                                          TADWISE_U16, TADWISE_I32, TADWISE_I64};

static int64_t signed_at(const Array* array, int64_t index) { return (int64_t)get(array, index); }

/* Every value of a narrow dtype. For a wide one, any bits, the limits, and the neighbours of the
 * divisor's largest multiples, where a reciprocal's error would show first. */
static Array* dividends(tadwise_dtype dtype, int64_t divisor) {
  const bool is_narrow = size_of(dtype) <= 2;
  Array* x = scrambled(
      input(dtype, SHAPE((size_of(dtype) == 2 ? 65536 : 1000) + random_below(40)), DENSE));
  for (int64_t index = 0; is_narrow && index < x->count; ++index)
    set_bits(x, index, (uint64_t)index);
  const int64_t highest = dtype == TADWISE_I32 ? INT32_MAX : INT64_MAX;
  const int64_t multiple = highest / divisor * divisor;
  const int64_t edges[] = {highest,   -highest - 1,  multiple, multiple - 1,
                           -multiple, -multiple - 1, 0,        -1};
  for (int at = 0; !is_narrow && at < COUNT_OF(edges); ++at) set_bits(x, at, (uint64_t)edges[at]);
  return x;
}

/* Small, near a power of two, or anything up to the dtype's highest value. */
static int64_t any_divisor(tadwise_dtype dtype, int number) {
  const int bits = 8 * size_of(dtype) - (dtype == TADWISE_U8 || dtype == TADWISE_U16 ? 0 : 1);
  const int64_t highest = (int64_t)((1ULL << bits) - 1);
  if (number % 3 == 0) return 1 + random_below(12);
  if (number % 3 == 1) return (2LL << random_below(bits - 1)) + random_below(3) - 1;
  return number % 2 == 0 ? highest : 1 + random_below(highest);
}

TEST(by_a_literal_and_by_a_scalar) {
  FOR_CASES(number, COUNT_OF(kIntegers) * by_device(48, 4)) {
    const tadwise_dtype dtype = kIntegers[number % COUNT_OF(kIntegers)];
    const int turn = number / COUNT_OF(kIntegers);
    const int64_t divisor = any_divisor(dtype, turn);
    const bool is_literal = turn % 4 != 3;
    char body[96] = "q = x // d; r = x % d";
    if (is_literal)
      snprintf(body, sizeof body, "q = x // %lld; r = x %% %lld", (long long)divisor,
               (long long)divisor);
    Array* x = dividends(dtype, divisor);
    Array* quotients = output(dtype, x->shape, DENSE);
    Array* remainders = output(dtype, x->shape, DENSE);
    describe("%s by %lld", text_of(x), (long long)divisor);
    OK(tadwise_element_apply(stream, compile(is_literal ? "x" : "x, d", "q, r", body),
                             (tadwise_tensor[]){tensor(x), tensor(host_scalar(dtype, divisor))},
                             is_literal ? 1 : 2,
                             (tadwise_tensor[]){tensor(quotients), tensor(remainders)}, 2, &error));
    fetch(quotients);
    fetch(remainders);
    for (int64_t index = 0; index < x->count; ++index) {
      const int64_t dividend = signed_at(x, index);
      const int64_t truncated = dividend % divisor;
      const int64_t floored = dividend / divisor - (truncated < 0 ? 1 : 0);
      expect_same(quotients, index, floored);
      expect_same(remainders, index, truncated < 0 ? truncated + divisor : truncated);
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(by_a_literal_and_by_a_scalar))
