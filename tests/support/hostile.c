#include "support/hostile.h"

Number largest_of(tadwise_dtype dtype) { return decode(dtype, encode(dtype, INFINITY) - 1); }

static Number hostile_value(Hostility kind, tadwise_dtype dtype, int64_t at, int64_t length) {
  const Number usual = random_between(-1, 1);
  const Number largest = largest_of(dtype);
  const Number least = decode(dtype, 1);
  const bool is_first = at == 0;
  const bool is_last = at == length - 1;
  switch (kind) {
    case OUTLIER_FIRST: return is_first ? 0 : -16.6L;
    case OUTLIER_LAST: return is_last ? 25 : usual / 1000;
    case FAR_FROM_ZERO: return (100 + usual) / sqrtl(ulp_of(dtype, 1));
    case CONSTANT: return 0.1L;
    case RISING: return 60.0L * at / length - 30;
    case WIDELY_SPREAD: return usual * 300;
    case EVERY_MAGNITUDE: return ldexpl(usual, (int)random_between(ilogbl(least), ilogbl(largest)));
    case LARGEST: return largest;
    /* A partial sum overflows in almost any order, but the whole one is nearly 0. */
    case HUGE_AND_CANCELLING:
      return 2 * at + 1 == length ? 0 : (2 * at < length ? 0.9L : -0.9L) * largest;
    case TINY: return roundl(usual * 1000) * least;
    case INFINITY_THEN_NAN: return is_first ? INFINITY : is_last ? NAN : usual;
    case NAN_THEN_INFINITY: return is_first ? NAN : is_last ? INFINITY : usual;
    default: return is_first ? -INFINITY : is_last ? INFINITY : usual;
  }
}

Array* made_hostile(Array* x, Hostility kind) {
  const int64_t length = x->shape.extent[1];
  const int64_t inner = x->shape.extent[2];
  for (int64_t index = 0; index < x->count; ++index)
    set(x, index, hostile_value(kind, x->dtype, index / inner % length, length));
  return x;
}

Shape shape_of_class(int number) {
  static const int64_t kLengths[][6] = {{2, 3, 8, 33, 49, 64},
                                        {200, 1000, 2049, 4097, 6000, 9001},
                                        {140003, 270337, 300000, 200001, 262144, 150000}};
  static const int64_t kWidths[] = {2, 4, 5, 16, 19, 32, 80};
  const int size = number % 3;
  const int64_t length = PICK(kLengths[size]);
  if (number < 3) return SHAPE(1 + 5000 / length, length, 1);
  const int64_t width = kWidths[random_below(size == 2 ? 3 : size == 1 ? 5 : 7)];
  return SHAPE(1 + 100 / length, size == 2 ? length / 3 : length, width);
}
