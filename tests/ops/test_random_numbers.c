#include "support/apply.h"
#include "support/formula/philox.h"

static Number uniform_of_word(uint32_t word) { return ((word >> 9) + 0.5L) / 0x1p23L; }

/* The known answers of philox4x32_10 in Random123's kat_vectors. Only the first has a counter that
 * `uniform` can reach, so the others check the reference, which then checks the library. */
TEST(published_known_answers) {
  static const struct {
    uint32_t counter[4];
    uint64_t key;
    uint32_t result[4];
  } kAnswers[] = {{{0, 0, 0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}},
                  {{~0U, ~0U, ~0U, ~0U}, ~0ULL, {0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}},
                  {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                   0x299f31d0a4093822,
                   {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}};
  for (int at = 0; at < COUNT_OF(kAnswers); ++at) {
    uint32_t words[4];
    philox(memcpy(words, kAnswers[at].counter, sizeof words), kAnswers[at].key);
    assert_memory_equal(words, kAnswers[at].result, sizeof words);
  }
  const Array* drawn = applied(call_of("", "u = uniform(0)", "u=f32[4]"))->out.arrays[0];
  for (int at = 0; at < 4; ++at) expect_same(drawn, at, uniform_of_word(kAnswers[0].result[at]));
}

/* Rows of any length and alignment start at any word of Philox's block. */
TEST(the_default_counter_is_the_row_major_position) {
  FOR_CASES(number, by_device(60, 16)) {
    const Shape shape = random_shape((int)random_below(5), 20000);
    Array* seed = scrambled(input(TADWISE_I64, SCALAR_SHAPE, number % 2 == 0 ? ON_HOST : DENSE));
    Array* out = output(number % 4 == 3 ? TADWISE_F64 : TADWISE_F32, shape, random_arrangement());
    describe("%s", text_of(out));
    OK(tadwise_element_apply(stream, compile("s", NULL, "uniform(s)"), T(seed), 1, T(out), 1,
                             &error));
    fetch(out);
    for (int64_t index = 0; index < out->count; ++index)
      expect_same(out, index, uniform_at(bits_at(seed, 0), index));
  }
}

/* Narrow signed seeds and counters are sign-extended. */
TEST(seeds_and_counters_of_every_integer_dtype) {
  FOR_CASES(number, 8) {
    Call* call = new_call("u = uniform(s, c)");
    add_operand(&call->in, "s", scrambled(input(kDTypes[1 + number], SHAPE(9, 1), DENSE)));
    add_operand(&call->in, "c",
                scrambled(input(kDTypes[1 + (number + 3) % 8], SHAPE(9, 37), DENSE)));
    add_operand(&call->out, "u", output(TADWISE_F32, SHAPE(9, 37), DENSE));
    expect_formula(call);
  }
}

TEST(seeds_and_counters_are_computed_in_64_bits) {
  static const char* const kBodies[] = {
      "y = uniform(0xFFFFFFFFFFFFFFFF) - uniform(-1) + uniform(0x123456789ABCDEF0)",
      "y = uniform(s * 65536 * 65536 + 5, index(1) * 0x100000001 + 0x3FFFFFFF0)",
      "y = uniform(7, index(1) - 50) + uniform(s, 3)",
      "y = x * uniform(s + index(0), index(1) + 1)"};
  FOR_CASES(number, COUNT_OF(kBodies))
    expect_formula(call_of("x=f32[5,100] s=i32[5,1]<1000", kBodies[number], "y=f32[5,100]"));
}

TEST(equal_seeds_and_counters_give_equal_numbers) {
  Call* call = call_of(
      "x=f32[7,33]",
      "u = uniform(9); same = all(u == uniform(9, index(0) * 33 + index(1)) and "
      "u == uniform(9) and (normal(9) > 0) == (u > 0.5), axis=None) + 0 * sum(x, axis=None)",
      "same=bool[]");
  EXPECT(applied(call)->out.arrays[0], 1);
}

TEST(the_reference_has_the_tabulated_quantiles) {
  assert_true(fabsl(normal_quantile(0.975L) - 1.959963984540054236L) < 1e-17L);
  assert_true(fabsl(normal_quantile(0.25L) + 0.674489750196081743L) < 1e-17L);
}

/* The counters whose uniforms are nearest to 0, to 1/2 and to 1, out of the first four million. */
static Array* counters_at_the_extremes(uint64_t seed) {
  enum { kCount = 6000 };
  Array* counters = filled(input(TADWISE_I64, SHAPE(kCount), DENSE), 0);
  int found = 0;
  for (uint32_t block = 0; block < 1 << 20; ++block) {
    uint32_t words[4] = {block, 0, 0, 0};
    philox(words, seed);
    for (int word = 0; word < 4 && found < kCount; ++word) {
      if ((words[word] + (1U << 20)) << 1 < 1U << 22) set(counters, found++, 4.0L * block + word);
    }
  }
  assert_true(found > kCount / 2);
  return counters;
}

TEST(normal_is_within_8_ulp) {
  FOR_CASES(number, 2) {
    const Sizes sizes = {.dtype = number == 0 ? TADWISE_F32 : TADWISE_F64};
    expect_formula(sized_call(sizes, "", "y = normal(42)", "y=T[3,10001]"));
    Call* call = sized_call(sizes, "", "y = normal(42, c)", "y=T[6000]");
    add_operand(&call->in, "c", counters_at_the_extremes(42));
    expect_formula(call);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(published_known_answers),
                    ENTRY(the_default_counter_is_the_row_major_position),
                    ENTRY(seeds_and_counters_of_every_integer_dtype),
                    ENTRY(seeds_and_counters_are_computed_in_64_bits),
                    ENTRY(equal_seeds_and_counters_give_equal_numbers),
                    ENTRY(the_reference_has_the_tabulated_quantiles), ENTRY(normal_is_within_8_ulp))
