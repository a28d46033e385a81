#include "support/reference.h"

static void check_copy(Array* x, Array* out) {
  describe("%s to %s", text_of(x), text_of(out));
  OK(tadwise_copy(stream, T(x), T(out), &error));
  fetch(out);
  for (int64_t index = 0; index < out->count; ++index) {
    if (x->count == out->count) {
      expect_copied(x, index, out, index);
    } else {
      expect_same(out, index, converted(out->dtype, x->dtype, get_broadcast(x, out->shape, index)));
    }
  }
}

/* Values of `from` at and beside the ties and limits of `to`; or all of them, if they are few. */
static Array* hard_values(tadwise_dtype from, tadwise_dtype to) {
  if (size_of(from) <= 2) {
    Array* all = input(from, SHAPE(65536), DENSE);
    for (int64_t index = 0; index < all->count; ++index) set_bits(all, index, (uint64_t)index);
    return all;
  }
  Array* x = scrambled(input(from, SHAPE(65536), DENSE));
  const uint64_t top_bit = 1ULL << (8 * size_of(to) - 1);
  for (int64_t index = 0; index < 60000; index += 6) {
    const Number held = decode(to, index < 3000 ? top_bit - (uint64_t)index / 6 : random_bits());
    Number edge = held + ulp_of(to, held) / 2;
    if (index % 60 == 0) edge = ldexpl(1, (int)(index / 60 % 140) - (is_float(from) ? 70 : 0));
    if (index % 60 == 6 && is_float(to)) {
      const Number whole = from_float(to, ldexpl(random_between(1, 2), (int)random_below(64)));
      edge = whole + ulp_of(to, whole) / 2;
    }
    for (int at = 0; at < 6; ++at) {
      set_bits(x, index + at,
               encode(from, from_float(from, at < 3 ? edge : -edge)) + (uint64_t)(at % 3 - 1));
    }
  }
  const Number specials[] = {0.0,   -0.0, INFINITY, -INFINITY, NAN,       65519.99,
                             65520, 464,  465,      61440,     0x1.ffp127};
  for (int at = 0; at < COUNT_OF(specials); ++at) set(x, 60000 + at, specials[at]);
  return x;
}

TEST(every_conversion_at_its_ties_and_limits) {
  FOR_CASES(number, 15 * 15) {
    const tadwise_dtype to = kDTypes[number % 15];
    Array* x = hard_values(kDTypes[number / 15], to);
    check_copy(x, output(to, x->shape, DENSE));
  }
}

TEST(conversions_round_once_saturate_and_wrap) {
  const struct {
    tadwise_dtype from, to;
    Number value, wanted;
  } cases[] = {{TADWISE_F32, TADWISE_I32, NAN, 0},
               {TADWISE_F32, TADWISE_I32, INFINITY, INT32_MAX},
               {TADWISE_F32, TADWISE_U8, 300, 255},
               {TADWISE_I64, TADWISE_U8, 100000, 160},
               {TADWISE_F64, TADWISE_F16, 1 + 0x1p-11 + 0x1p-40, 1 + 0x1p-10},
               {TADWISE_I64, TADWISE_BF16, 0x1p60L + 0x1p52L + 1, 0x1p60 + 0x1p53},
               {TADWISE_F32, TADWISE_F8_E4M3FN, INFINITY, 448},
               {TADWISE_F32, TADWISE_F8_E5M2, 1e9, 57344},
               {TADWISE_F32, TADWISE_F8_E5M2, -INFINITY, -INFINITY}};
  FOR_CASES(number, COUNT_OF(cases)) {
    Array* out = output(cases[number].to, SHAPE(1), DENSE);
    check_copy(ARRAY(cases[number].from, cases[number].value), out);
    expect_same(out, 0, cases[number].wanted);
  }
}

/* A run of small floats may take a faster loop, which one large value must rule out. */
TEST(one_large_float_among_small_ones) {
  static const Number kLarge[] = {0x1p31 - 128, 0x1p31, -0x1p31, -0x1p31 - 256, 0x1p63, NAN};
  FOR_CASES(number, 2 * COUNT_OF(kLarge)) {
    Array* x = input(number % 2 == 0 ? TADWISE_F32 : TADWISE_F64, SHAPE(1003), DENSE);
    for (int64_t index = 0; index < x->count; ++index) set(x, index, (Number)(index - 500) / 4);
    set(x, random_below(x->count), kLarge[number / 2]);
    check_copy(x, output(TADWISE_I64, x->shape, DENSE));
  }
}

TEST(any_view_and_broadcast) {
  FOR_CASES(number, 200) {
    const Shape shape = random_shape((int)random_below(6), 60000);
    const tadwise_dtype dtype = PICK(kDTypes);
    check_copy(scrambled(input(dtype, number % 2 == 0 ? shape : random_broadcast(shape),
                               random_arrangement())),
               output(random_below(3) == 0 ? PICK(kDTypes) : dtype, shape, random_arrangement()));
  }
}

TEST(transposes_of_every_width) {
  static const int64_t kWidths[] = {2,   3,   5,   8,   16,  17,  31,   64,
                                    100, 128, 129, 257, 385, 512, 1021, 4};
  static const tadwise_dtype kSizes[] = {TADWISE_U8, TADWISE_F16, TADWISE_F32, TADWISE_I64};
  FOR_CASES(number, COUNT_OF(kWidths) * 8) {
    const int64_t width = kWidths[number / 8];
    const int64_t height = random_below(2) == 0 ? 100000 / width / 16 * 16 : 100000 / width + 1;
    const Shape shape = number % 2 == 0 ? SHAPE(width, height) : SHAPE(height, width);
    const tadwise_dtype dtype = kSizes[number / 2 % 4];
    check_copy(scrambled(input(dtype, shape, REVERSED)), output(dtype, shape, DENSE));
  }
}

/* Rows that start anywhere in a vector on both sides, with gaps between them or running back. */
TEST(transposes_of_sliced_views) {
  static const tadwise_dtype kSizes[] = {TADWISE_U8, TADWISE_F16, TADWISE_F32, TADWISE_I64};
  FOR_CASES(number, 48) {
    const Shape shape = SHAPE(1 + random_below(2), 5 + random_below(700), 5 + random_below(300));
    const tadwise_dtype dtype = kSizes[number % 4];
    const int view = REVERSED | PADDED | (number % 3 == 0 ? FLIPPED : 0);
    check_copy(
        scrambled(input(dtype, shape, view)),
        output(number % 5 == 0 ? TADWISE_F32 : dtype, shape, number % 8 < 4 ? DENSE : PADDED));
  }
}

TEST(rank_32) {
  Shape shape = {32, {0}};
  for (int axis = 0; axis < 32; ++axis) shape.extent[axis] = axis % 2 == 0 ? 2 : 1;
  check_copy(scrambled(input(TADWISE_I16, shape, PERMUTED | FLIPPED)),
             output(TADWISE_I16, shape, PERMUTED));
}

TEST(between_the_host_and_the_device) {
  FOR_CASES(number, 24) {
    const Shape shape = number < 2 ? SHAPE(2100, 2050) : random_shape(3, 50000);
    const tadwise_dtype dtype = number < 2 ? TADWISE_U8 : PICK(kDTypes);
    const int arrangement = number < 2 ? PADDED : random_arrangement();
    const bool uploads = number % 2 == 0;
    Array* x = input(dtype, number % 6 < 4 ? shape : random_broadcast(shape),
                     arrangement | (uploads ? ON_HOST : 0));
    check_copy(scrambled(x), output(number % 3 == 2 ? TADWISE_F32 : dtype, shape,
                                    arrangement | (uploads ? 0 : ON_HOST)));
  }
}

RUN_ON_EVERY_TARGET(ENTRY(every_conversion_at_its_ties_and_limits),
                    ENTRY(conversions_round_once_saturate_and_wrap),
                    ENTRY(one_large_float_among_small_ones), ENTRY(any_view_and_broadcast),
                    ENTRY(transposes_of_every_width), ENTRY(transposes_of_sliced_views),
                    ENTRY(rank_32), ENTRY(between_the_host_and_the_device))
