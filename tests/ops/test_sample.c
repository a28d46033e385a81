#include "support/apply.h"
#include "support/driver.h"
#include "support/indexed.h"
#include "support/ranking.h"

static tadwise_status run_on(tadwise_stream* queue, const tadwise_expr* expr,
                             const tadwise_tensor* inputs, int32_t input_count, int axis,
                             const Draw* draw) {
  return tadwise_sample(queue, expr, inputs, input_count, axis, T_OR_NULL(draw->top_k),
                        T_OR_NULL(draw->top_p), T_OR_NULL(draw->min_p), T_OR_NULL(draw->seed),
                        T_OR_NULL(draw->tokens), T_OR_NULL(draw->logprobs), &error);
}

static Number first_of(const Array* argument) {
  return argument == NULL || argument->count == 0 ? NAN : get(argument, 0);
}

static tadwise_status run_sample(Array* x, int axis, const Draw* draw) {
  describe("%s along %d; top_k %s from %Lg, top_p %s from %Lg, min_p %s from %Lg, seed %s",
           text_of(x), axis, text_of(draw->top_k), first_of(draw->top_k), text_of(draw->top_p),
           first_of(draw->top_p), text_of(draw->min_p), first_of(draw->min_p), text_of(draw->seed));
  return run_on(stream, NULL, T(x), 1, axis, draw);
}

/* Gives a draw what it lacks of a seed and dense outputs, for the rows of a matrix. */
static Draw completed(Draw draw, int64_t rows) {
  if (draw.seed == NULL) draw.seed = scrambled(input(TADWISE_I64, SCALAR_SHAPE, ON_HOST));
  if (draw.tokens == NULL) draw.tokens = output(TADWISE_I32, SHAPE(rows), DENSE);
  if (draw.logprobs == NULL) draw.logprobs = output(TADWISE_F32, SHAPE(rows), DENSE);
  return draw;
}

static Draw check_rows(Array* x, Draw draw) {
  draw = completed(draw, x->shape.extent[0]);
  OK(run_sample(x, -1, &draw));
  expect_draw(sum_of(x, NULL), x->shape, 1, &draw);
  return draw;
}

/* So many rows that each hold these logits. */
static Array* repeated_row(int64_t rows, int length, const Number* logits) {
  Array* x = input(TADWISE_F32, SHAPE(rows, length), DENSE);
  for (int64_t index = 0; index < x->count; ++index) set(x, index, logits[index % length]);
  return x;
}

/* The same filters for all rows. A 0 leaves that one out. */
static Draw filters(int64_t top_k, double top_p, double min_p) {
  return (Draw){.top_k = top_k == 0 ? NULL : host_scalar(TADWISE_I64, top_k),
                .top_p = top_p == 0 ? NULL : host_scalar(TADWISE_F64, top_p),
                .min_p = min_p == 0 ? NULL : host_scalar(TADWISE_F64, min_p)};
}

enum { TOP_K = 1, TOP_P = 2, MIN_P = 4, kFilterSets = 8 };

static Draw random_filters(int set, int64_t length) {
  return filters(set & TOP_K ? random_extent(random_below(3) == 0 ? length : 64) : 0,
                 set & TOP_P ? random_between(0.05, 0.999) : 0,
                 set & MIN_P ? exp(random_between(-9, -0.1)) : 0);
}

TEST(known_answers) {
  Array* x = repeated_row(1, NUMBERS(1, 4, -INFINITY, 4, 2));
  Draw greedy = check_rows(x, filters(1, 0, 0));
  EXPECT(greedy.tokens, 1);
  expect_near(greedy.logprobs, 0, 0, 0);

  /* For the seed 0, Philox's first words are 6627e8d5, e169c58d, bc57ac4c and 9b00dbd8. */
  Draw plain = {.seed = host_scalar(TADWISE_I32, 0)};
  EXPECT(check_rows(repeated_row(1, NUMBERS(0, 0, 0, 0)), plain).tokens, 1);
  plain = check_rows(repeated_row(1, NUMBERS(0, -INFINITY, 0, 0)), plain);
  EXPECT(plain.tokens, 2);
  expect_near(plain.logprobs, 0, -logl(3), 1e-6);
}

TEST(every_set_of_filters_in_rows_of_every_size) {
  static const int64_t kSizes[][2] = {{500, 5},  {100, 64},  {30, 1000},
                                      {8, 4099}, {3, 32000}, {1, 151936}};
  FOR_COSTLY_CASES(number, kFilterSets * COUNT_OF(kSizes) * by_device(2, 1)) {
    const int size = number / kFilterSets % COUNT_OF(kSizes);
    const tadwise_dtype dtype =
        (size + number / kFilterSets / COUNT_OF(kSizes)) % 2 == 0 ? TADWISE_F32 : TADWISE_BF16;
    check_rows(rows_of(dtype, kSizes[size][0], kSizes[size][1], SPREAD_OUT),
               random_filters(number % kFilterSets, kSizes[size][1]));
  }
}

/* A cut-off that falls among equal logits must keep the first of them. */
TEST(every_pattern) {
  static const int64_t kSizes[][2] = {{60, 40}, {12, 1500}, {2, 40000}};
  static const int kSets[] = {TOP_K, TOP_P, TOP_K | TOP_P | MIN_P, 0};
  FOR_COSTLY_CASES(number, kRowPatterns * COUNT_OF(kSizes) * COUNT_OF(kSets)) {
    const int64_t* size = kSizes[number / kRowPatterns % COUNT_OF(kSizes)];
    check_rows(rows_of(TADWISE_F32, size[0], size[1], number % kRowPatterns),
               random_filters(kSets[number / kRowPatterns / COUNT_OF(kSizes)], size[1]));
  }
}

TEST(random_lengths) {
  FOR_COSTLY_CASES(number, by_device(100, 30)) {
    const int64_t length = number == 0 ? 300007 : random_extent(number % 8 == 0 ? 200000 : 10000);
    check_rows(rows_of(TADWISE_BF16, random_extent(1 + 30000 / length), length,
                       random_below(SPECIAL_VALUES)),
               random_filters(TOP_K | TOP_P, length));
  }
}

TEST(top_k_has_no_limit) {
  static const int64_t kTopK[] = {1024, 4096, 4097, 19999, 20000, 20001, INT64_MAX};
  FOR_COSTLY_CASES(number, COUNT_OF(kTopK) * 2) {
    Array* x = randomized(input(TADWISE_BF16, SHAPE(3, 20000), DENSE), -1, 1);
    check_rows(x, filters(kTopK[number / 2], number % 2 * 0.8, 0));
  }
}

/* Each row takes its filters from these lists, so that all their combinations meet in one call. */
TEST(filters_at_and_past_their_ends_for_each_row) {
  static const Number kTopK[] = {-5, 0, 1, 2, 50, 1LL << 40};
  static const Number kTopP[] = {-1, 0, 1e-30, 0.5, 0.9999999, 1, 7, NAN};
  static const Number kMinP[] = {-1, 0, 1e-30, 0.1, 1, 2, NAN};
  enum { kRows = COUNT_OF(kTopK) * COUNT_OF(kTopP) * COUNT_OF(kMinP) };
  FOR_COSTLY_CASES(number, 4) {
    Draw draw = {input(TADWISE_I64, SHAPE(kRows), DENSE), input(TADWISE_F32, SHAPE(kRows), DENSE),
                 input(TADWISE_F32, SHAPE(kRows), DENSE),
                 .seed = scrambled(input(TADWISE_U64, SHAPE(kRows), DENSE))};
    for (int row = 0; row < kRows; ++row) {
      set(draw.top_k, row, kTopK[row % COUNT_OF(kTopK)]);
      set(draw.top_p, row, kTopP[row / COUNT_OF(kTopK) % COUNT_OF(kTopP)]);
      set(draw.min_p, row, kMinP[row / COUNT_OF(kTopK) / COUNT_OF(kTopP)]);
    }
    check_rows(rows_of(TADWISE_BF16, kRows, number < 2 ? 70 : 1100,
                       number % 2 == 0 ? SPREAD_OUT : TWO_VALUES),
               draw);
  }
}

TEST(long_rows_with_filters_of_their_own) {
  FOR_COSTLY_CASES(number, 2) {
    check_rows(rows_of(TADWISE_BF16, 8, 50257, number == 0 ? SPREAD_OUT : PEAKS_AT_A_STRIDE),
               (Draw){ARRAY(TADWISE_I32, 0, 1, 50, 50, 0, 0, 9000, 300),
                      ARRAY(TADWISE_F32, 1, 1, 1, 0.9, 0.9, 1, 0.99, 0),
                      ARRAY(TADWISE_F32, 0, 0, 0, 0, 0, 0.05, 0.001, 0),
                      .seed = scrambled(input(TADWISE_I64, SHAPE(8), DENSE))});
  }
}

/* One number on the host, one on the device, or one for each row, with the axis dropped or kept. */
static Array* random_argument(tadwise_dtype dtype, Shape shape, int axis) {
  const int64_t form = random_below(4);
  if (form < 2) return input(dtype, SCALAR_SHAPE, form == 0 ? ON_HOST : DENSE);
  return input(dtype, reduced_shape(shape, 1U << axis, form == 2), random_arrangement());
}

TEST(any_axis_view_dtype_and_form_of_argument) {
  static const tadwise_dtype kLogits[] = {TADWISE_F16, TADWISE_BF16,      TADWISE_F32,
                                          TADWISE_F64, TADWISE_F8_E4M3FN, TADWISE_I16};
  static const tadwise_dtype kTokens[] = {TADWISE_I16, TADWISE_I32, TADWISE_I64};
  FOR_CASES(number, by_device(240, 36)) {
    const Shape shape = random_shape(1 + (int)random_below(4), number % 7 == 0 ? 32000 : 3000);
    const int axis = (int)random_below(shape.rank);
    Array* x = patterned(input(kLogits[number % COUNT_OF(kLogits)], shape, random_arrangement()),
                         axis, SPREAD_OUT);
    Draw draw = {.seed = scrambled(random_argument(kDTypes[1 + random_below(8)], shape, axis))};
    if (random_below(2) == 0)
      draw.top_k = randomized(random_argument(kDTypes[1 + random_below(8)], shape, axis), -3, 40);
    if (random_below(2) == 0)
      draw.top_p = randomized(random_argument(PICK(kCommonFloats), shape, axis), 0.2, 1.1);
    if (random_below(2) == 0)
      draw.min_p = randomized(random_argument(PICK(kCommonFloats), shape, axis), -0.02, 0.2);
    draw.tokens = output(PICK(kTokens), reduced_shape(shape, 1U << axis, random_below(2)),
                         random_arrangement());
    if (random_below(4) != 0)
      draw.logprobs = output(PICK(kCommonFloats), reduced_shape(shape, 1U << axis, random_below(2)),
                             random_arrangement());
    OK(run_sample(x, axis - (int)random_below(2) * shape.rank, &draw));
    expect_draw(sum_of(x, NULL), shape, axis, &draw);
  }
}

TEST(logprobs_of_f64_have_its_precision) {
  static const int kSets[] = {0, TOP_P, TOP_K | TOP_P | MIN_P};
  FOR_CASES(number, COUNT_OF(kSets) * 2) {
    const int64_t length = number % 2 == 0 ? 70 : 20000;
    Draw draw = random_filters(kSets[number / 2], length);
    draw.logprobs = output(TADWISE_F64, SHAPE(4), DENSE);
    check_rows(rows_of(TADWISE_F64, 4, length, SPREAD_OUT), draw);
  }
}

TEST(an_invalid_row_gives_no_token_and_spares_its_neighbours) {
  static const int kSets[] = {0, TOP_K, TOP_P, TOP_K | TOP_P | MIN_P};
  FOR_CASES(number, COUNT_OF(kSets) * 2) {
    const int64_t length = number % 2 == 0 ? 40 : 40000;
    Array* x = rows_of(TADWISE_F32, 5, length, SPREAD_OUT);
    set(x, length - 1, NAN);
    set(x, 2 * length + random_below(length), INFINITY);
    for (int64_t at = 0; at < length; ++at) set(x, 3 * length + at, -INFINITY);
    const Draw draw = check_rows(x, random_filters(kSets[number / 2], length));
    for (int row = 0; row < 5; ++row)
      assert_int_equal(get(draw.tokens, row) >= 0, row == 1 || row == 4);
  }
}

/* Noise that was added before the maximum was subtracted would be rounded away. */
TEST(logits_that_are_huge_or_far_from_0) {
  static const double kRanges[][2] = {{1e6, 1e6 + 8}, {-3e7, -3e7 + 8}, {1e30, 1e30},
                                      {-3e38, 3e38},  {-1e-40, 1e-40},  {-2000, 2000}};
  static const int kSets[] = {0, TOP_P, TOP_K | TOP_P | MIN_P};
  FOR_CASES(number, COUNT_OF(kRanges) * COUNT_OF(kSets) * 2) {
    const double* range = kRanges[number % COUNT_OF(kRanges)];
    const Shape shape = number / COUNT_OF(kRanges) % 2 == 0 ? SHAPE(60, 40) : SHAPE(1, 20000);
    check_rows(randomized(input(TADWISE_F32, shape, DENSE), range[0], range[1]),
               random_filters(kSets[number / COUNT_OF(kRanges) / 2], shape.extent[1]));
  }
}

/* Once apply's elements have been checked, they are the logits to draw from. */
TEST(an_expression_gives_the_logits) {
  static const char* const kCalls[][2] = {
      {"x=bf16[N,D] h=f32[N,1]", "y = x * 4 / (2.5 + h)"},
      {"x=bf16[N,D] t=f32[N,37] i=i32[N,D]<37", "y = x + gather(t, i) * 3"},
      {"x=bf16[N,D] w=f32[D]", "y = x * w if index(1) % 3 == 1 else -inf"}};
  FOR_CASES(number, COUNT_OF(kCalls) * 2) {
    Call* call = sized_call((Sizes){.rows = 4, .length = number % 2 == 0 ? 70 : 20000},
                            kCalls[number / 2][0], kCalls[number / 2][1], "y=f32[N,D]");
    expect_formula(call);
    const Draw draw = completed(filters(50, 0.9, 0), 4);
    OK(run_on(stream, expr_of(call), tensors_of(&call->in), call->in.count, 1, &draw));
    expect_draw(sum_of(call->out.arrays[0], NULL), call->out.arrays[0]->shape, 1, &draw);
  }
}

TEST(a_gather_out_of_range_is_reported) {
  Call* call = call_of("t=f32[37] i=i32[4,50]<37", "y = gather(t, i)", "y=f32[4,50]");
  set(call->in.arrays[1], 123, 999);
  const Draw draw = completed((Draw){0}, 4);
  expect_out_of_range(run_on(stream, expr_of(call), tensors_of(&call->in), 2, 1, &draw), "999",
                      "37");
  fetch(draw.tokens);
}

/* Pearson's statistic has a mean of `degrees`, and a standard deviation of sqrt(2 * degrees). The
 * seeds are fixed, so a sampler that passes always passes. */
TEST(frequencies_follow_the_exact_distribution) {
  static const Number kShares[] = {0.05, 0.3, 0.02, 0.2, 0.08, 0.25, 0.1};
  static const struct {
    int64_t top_k;
    double top_p, min_p;
    double least_kept;
  } kFilters[] = {{0, 0, 0, 0.02},   {3, 0, 0, 0.2},   {0, 0.8, 0, 0.1},
                  {0, 0, 0.2, 0.08}, {4, 0.8, 0, 0.2}, {6, 0.99, 0.75, 0.25}};
  enum { kRows = 20000, kTokens = COUNT_OF(kShares) };
  FOR_CASES(number, COUNT_OF(kFilters) * 2) {
    const __typeof__(kFilters[0])* filter = &kFilters[number / 2];
    Number logits[kTokens];
    Number wanted[kTokens];
    Number total = 0;
    for (int token = 0; token < kTokens; ++token) {
      logits[token] = logl(kShares[token]);
      total += wanted[token] = kShares[token] >= filter->least_kept ? kShares[token] : 0;
    }
    Draw draw = filters(filter->top_k, filter->top_p, filter->min_p);
    if (number % 2 == 1) {
      draw.seed = input(TADWISE_I64, SHAPE(kRows), DENSE);
      for (int row = 0; row < kRows; ++row) set(draw.seed, row, row);
    }
    draw = completed(draw, kRows);
    OK(run_sample(repeated_row(kRows, kTokens, logits), 1, &draw));
    fetch(draw.tokens);

    int counts[kTokens] = {0};
    for (int row = 0; row < kRows; ++row) {
      const int token = (int)get(draw.tokens, row);
      assert_in_range(token, 0, kTokens - 1);
      ++counts[token];
    }
    Number statistic = 0;
    int degrees = -1;
    for (int token = 0; token < kTokens; ++token) {
      const Number expected = kRows * wanted[token] / total;
      if (expected == 0) {
        assert_int_equal(counts[token], 0);
      } else {
        statistic += (counts[token] - expected) * (counts[token] - expected) / expected;
        ++degrees;
      }
    }
    if (statistic > degrees + 6 * sqrtl(2 * degrees))
      fail_with("chi-squared is %Lg, with %d degrees of freedom", statistic, degrees);
  }
}

static Array* part_of(const Array* all, int64_t first_row, Shape shape, int arrangement) {
  Array* part = input(all->dtype, shape, arrangement);
  const int64_t first = first_row * (all->count / all->shape.extent[0]);
  for (int64_t index = 0; index < part->count; ++index)
    set_bits(part, index, bits_at(all, first + index));
  return part;
}

TEST(a_row_with_its_own_seed_has_the_same_bits_in_any_batch) {
  static const int64_t kLengths[] = {13, 257, 4096, 50257};
  static const int kSets[] = {0, TOP_P, TOP_K | TOP_P | MIN_P};
  OK(tadwise_handle_set(handle, "batch_invariant", "1", &error));
  FOR_COSTLY_CASES(number, COUNT_OF(kLengths) * COUNT_OF(kSets)) {
    const int64_t length = kLengths[number % COUNT_OF(kLengths)];
    const int64_t rows = 5 + 100000 / length;
    const Draw shared = random_filters(kSets[number / COUNT_OF(kLengths)], length);
    Array* x = rows_of(TADWISE_F32, rows, length, SPREAD_OUT);
    Draw batch = shared;
    batch.seed = scrambled(input(TADWISE_I64, SHAPE(rows), DENSE));
    batch = check_rows(x, batch);
    for (int64_t count = 1; count <= 3; count += 2) {
      const int64_t first = random_below(rows - count);
      Draw part = shared;
      part.seed = part_of(batch.seed, first, SHAPE(count), DENSE);
      part = check_rows(
          part_of(x, first, SHAPE(count, length), count == 1 ? DENSE : SHIFTED | PADDED), part);
      for (int64_t row = 0; row < count; ++row) {
        expect_copied(batch.tokens, first + row, part.tokens, row);
        expect_copied(batch.logprobs, first + row, part.logprobs, row);
      }
    }
  }
}

/* A token may differ only where two scores are within rounding error, as about one row in 100,000
 * has them. */
TEST(the_cpus_baseline_code_draws_the_same_tokens) {
  tadwise_handle* cpu = NULL;
  OK(tadwise_handle_create(TADWISE_CPU, 0, &cpu, &error));
  release_later(destroy_handle, cpu);
  OK(tadwise_handle_set(cpu, "isa", "baseline", &error));
  tadwise_stream* on_cpu = new_stream(cpu);
  FOR_CASES(number, kFilterSets * 2) {
    const Shape shape = number < kFilterSets ? SHAPE(100, 64) : SHAPE(3, 32000);
    const int64_t rows = shape.extent[0];
    Array* x = rows_of(TADWISE_BF16, rows, shape.extent[1], SPREAD_OUT);
    const Draw own = completed(random_filters(number % kFilterSets, shape.extent[1]), rows);
    OK(run_sample(x, 1, &own));
    Draw other = own;
    other.tokens = output(TADWISE_I32, SHAPE(rows), ON_HOST);
    other.logprobs = NULL;
    OK(run_on(on_cpu, NULL, T(part_of(x, 0, shape, ON_HOST)), 1, 1, &other));
    fetch(own.tokens);
    for (int64_t row = 0; row < rows; ++row) expect_copied(other.tokens, row, own.tokens, row);
  }
}

TEST(no_rows_write_nothing) {
  for (int length = 0; length < 2; ++length) {
    const Draw draw = completed((Draw){0}, 0);
    OK(run_sample(input(TADWISE_F32, SHAPE(0, length), DENSE), 1, &draw));
    expect_untouched(draw.tokens);
  }
}

TEST(refusals_write_nothing) {
  Array* x = rows_of(TADWISE_F32, 2, 300, ALL_EQUAL);
  const Draw good = completed((Draw){0}, 2);
  const struct {
    Draw draw;
    const char* words;
  } cases[] = {{{.top_k = host_scalar(TADWISE_F32, 5)}, "top_k has dtype f32"},
               {{.seed = host_scalar(TADWISE_F64, 5)}, "seed has dtype f64"},
               {{.seed = ARRAY(TADWISE_I64, 1)}, "seed shape [1] must be [2] or [2, 1]"},
               {{.top_p = ARRAY(TADWISE_F32, 1, 1, 1)}, "top_p shape [3]"},
               {{.min_p = filled(input(TADWISE_F32, x->shape, DENSE), 0)}, "min_p shape [2, 300]"},
               {{.tokens = output(TADWISE_U32, SHAPE(2), DENSE)}, "signed"},
               {{.tokens = output(TADWISE_I8, SHAPE(2), DENSE)}, "299"},
               {{.tokens = output(TADWISE_I32, SHAPE(1, 2), DENSE)}, "tokens shape [1, 2]"},
               {{.logprobs = output(TADWISE_I32, SHAPE(2), DENSE)}, "must be a float"},
               {{.logprobs = output(TADWISE_F32, SHAPE(3), DENSE)}, "logprobs shape [3]"}};
  for (int at = 0; at < COUNT_OF(cases); ++at) {
    const Draw draw = completed(cases[at].draw, 2);
    INVALID(run_sample(x, 1, &draw), cases[at].words);
    expect_untouched(draw.tokens);
    expect_untouched(draw.logprobs);
  }
  INVALID(run_sample(x, 1, &(Draw){.tokens = good.tokens}), "seed is NULL");
  INVALID(run_sample(x, 1, &(Draw){.seed = good.seed}), "tokens is NULL");
  INVALID(run_sample(x, -3, &good), "axis -3");
  INVALID(run_sample(input(TADWISE_F32, SHAPE(2, 0), DENSE), 1, &good), "axis 1 is empty");
  INVALID(run_on(stream, compile("x", NULL, "x - max(x)"), T(x), 1, 1, &good), "tadwise_apply");
  expect_untouched(good.tokens);
}

RUN_ON_EVERY_TARGET(ENTRY(known_answers), ENTRY(every_set_of_filters_in_rows_of_every_size),
                    ENTRY(every_pattern), ENTRY(random_lengths), ENTRY(top_k_has_no_limit),
                    ENTRY(filters_at_and_past_their_ends_for_each_row),
                    ENTRY(long_rows_with_filters_of_their_own),
                    ENTRY(any_axis_view_dtype_and_form_of_argument),
                    ENTRY(logprobs_of_f64_have_its_precision),
                    ENTRY(an_invalid_row_gives_no_token_and_spares_its_neighbours),
                    ENTRY(logits_that_are_huge_or_far_from_0),
                    ENTRY(an_expression_gives_the_logits), ENTRY(a_gather_out_of_range_is_reported),
                    ENTRY(frequencies_follow_the_exact_distribution),
                    ENTRY(a_row_with_its_own_seed_has_the_same_bits_in_any_batch),
                    ENTRY(the_cpus_baseline_code_draws_the_same_tokens),
                    ENTRY(no_rows_write_nothing), ENTRY(refusals_write_nothing))
