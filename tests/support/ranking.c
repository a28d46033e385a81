#include "support/ranking.h"

#include "support/formula/philox.h"

static Number pattern_value(RowPattern pattern, tadwise_dtype dtype, int64_t at, int64_t length) {
  static const Number kSpecial[] = {NAN, INFINITY, -INFINITY, 0.0L, -0.0L, 1, -1};
  const Number usual = 2 * (random_between(-3, 3) + random_between(-3, 3));
  switch (pattern) {
    case ALL_EQUAL: return 1.5;
    case TWO_VALUES: return random_below(3) == 0 ? 2 : 1;
    case ASCENDING: return 16.0L * at / length - 8;
    case DESCENDING: return 8 - 16.0L * at / length;
    case LAST_BITS_DIFFER: return 1 + random_below(200) * ulp_of(dtype, 1);
    case PEAKS_TOGETHER: return usual / 4 + (at > length - 200 ? 10 : 0);
    case PEAKS_AT_A_STRIDE: return usual / 4 + (at % 256 == 3 ? 10 : 0);
    case MOSTLY_MASKED: return at == length / 2 || random_below(1000) == 0 ? usual : -INFINITY;
    case BOTH_ZEROS: return random_below(2) == 0 ? 0.0L : -0.0L;
    case SPECIAL_VALUES: return random_below(length) < 12 ? PICK(kSpecial) : usual;
    default: return usual;
  }
}

Array* patterned(Array* x, int axis, RowPattern pattern) {
  if (pattern == ANY_BITS) return scrambled(x);
  const int64_t length = x->shape.extent[axis];
  const int64_t step = index_in_row(x->shape, 1U << axis, 0, 1);
  for (int64_t index = 0; index < x->count; ++index)
    set(x, index,
        pattern_value(pattern, x->dtype, length == 1 ? 0 : index / step % length, length));
  return x;
}

Array* rows_of(tadwise_dtype dtype, int64_t rows, int64_t length, RowPattern pattern) {
  return patterned(input(dtype, SHAPE(rows, length), DENSE), 1, pattern);
}

/* `key` is 0 for a NaN, because a comparison with one is very slow in long double. */
typedef struct Element {
  Number key;
  int64_t position;
  int nan_rank; /* -1 for a NaN that ranks first, 1 for one that ranks last, or else 0 */
} Element;

static int compare_ranks(const void* first, const void* second) {
  const Element* a = first;
  const Element* b = second;
  if (a->nan_rank != b->nan_rank) return a->nan_rank - b->nan_rank;
  if (a->key != b->key) return a->key > b->key ? -1 : 1;
  return a->position < b->position ? -1 : 1;
}

/* One row, and its elements from the first in rank to the last. */
typedef struct Ranking {
  Element* elements;
  int64_t length;
  int64_t first; /* the row-major number of the row's first element */
  int64_t step;
} Ranking;

static Ranking new_ranking(Shape shape, int axis) {
  const int64_t length = shape.extent[axis];
  Element* elements = allocated(length, sizeof *elements);
  return (Ranking){elements, length, 0, index_in_row(shape, 1U << axis, 0, 1)};
}

static void rank_row(Ranking* ranking, const Number* values, int64_t first, bool smallest) {
  ranking->first = first;
  for (int64_t at = 0; at < ranking->length; ++at) {
    const Number value = values[first + at * ranking->step];
    ranking->elements[at] = isnan(value) ? (Element){0, at, smallest ? 1 : -1}
                                         : (Element){smallest ? -value : value, at, 0};
  }
  qsort(ranking->elements, ranking->length, sizeof(Element), compare_ranks);
}

void expect_top_k(const Number* rows, tadwise_dtype type, Shape shape, int axis, uint32_t flags,
                  Array* values, Array* indices) {
  if (values != NULL) fetch(values);
  if (indices != NULL) fetch(indices);
  const Shape selected = (values != NULL ? values : indices)->shape;
  Ranking ranking = new_ranking(shape, axis);
  for (int64_t row = 0; row < count_of(shape) / ranking.length; ++row) {
    rank_row(&ranking, rows, index_in_row(shape, 1U << axis, row, 0),
             flags & TADWISE_TOP_K_SMALLEST);
    for (int64_t rank = 0; rank < selected.extent[axis]; ++rank) {
      const int64_t index = index_in_row(selected, 1U << axis, row, rank);
      const int64_t position = ranking.elements[rank].position;
      const Number value = rows[ranking.first + position * ranking.step];
      if (indices != NULL) expect_same(indices, index, position);
      if (values != NULL) expect_same(values, index, converted(values->dtype, type, value));
    }
  }
}

/* Softmax's bound, which also serves for a share of the probability and for a Gumbel score. */
static const Number kRoundingError = 2e-5L;

static Number argument_of(const Array* argument, int64_t row, Number if_missing) {
  return argument == NULL ? if_missing : get(argument, argument->shape.rank == 0 ? 0 : row);
}

static Number below_first(const Ranking* ranking, int64_t rank) {
  const Number logit = ranking->elements[rank].key;
  return isinf(logit) ? logit : logit - ranking->elements[0].key;
}

static Number weight_of(const Ranking* ranking, int64_t rank) {
  const Number logit = below_first(ranking, rank);
  return logit > -1000 ? expl(logit) : 0;
}

/* How many elements pass the filters, if both thresholds are loosened by `slack`. `totals[n]` is
 * the weight of the first n. */
static int64_t count_kept(const Ranking* ranking, const Number* totals, const Draw* draw,
                          int64_t row, Number slack) {
  const Number top_k = argument_of(draw->top_k, row, 0);
  const Number top_p = argument_of(draw->top_p, row, 1);
  const Number min_p = argument_of(draw->min_p, row, 0);
  const int64_t most = top_k > 0 && top_k < ranking->length ? (int64_t)top_k : ranking->length;
  int64_t kept = 1;
  for (; kept < most; ++kept) {
    if (top_p < 1 && totals[kept] >= (top_p + slack) * totals[most]) break;
    /* An element that ties with the first has a weight of exactly 1. */
    const Number loosened = below_first(ranking, kept) == 0 ? min_p : min_p * (1 - slack);
    if (min_p > 0 && weight_of(ranking, kept) < loosened) break;
  }
  return kept;
}

static Number gumbel_score(const Ranking* ranking, const Draw* draw, int64_t row, int64_t rank) {
  /* The noise lies from -3 to 17, so one that is this far down cannot win. */
  if (below_first(ranking, rank) < -25) return -INFINITY;
  const int64_t position = ranking->elements[rank].position;
  const int64_t counter =
      draw->seed->shape.rank == 0 ? ranking->first + position * ranking->step : position;
  const uint64_t seed = encode(TADWISE_U64, argument_of(draw->seed, row, 0));
  return below_first(ranking, rank) - logl(-logl(uniform_at(seed, counter)));
}

static void expect_token(const Ranking* ranking, Number* totals, const Draw* draw, int64_t row) {
  for (int64_t rank = 0; rank < ranking->length; ++rank)
    totals[rank + 1] = totals[rank] + weight_of(ranking, rank);
  int64_t fewest = count_kept(ranking, totals, draw, row, -kRoundingError);
  const int64_t most = count_kept(ranking, totals, draw, row, kRoundingError);

  const long long token = (long long)get(draw->tokens, row);
  int64_t drawn = 0;
  while (drawn < most && ranking->elements[drawn].position != token) ++drawn;
  if (drawn == most)
    fail_with("row %lld drew %lld, which is not among the %lld that pass the filters",
              (long long)row, token, (long long)most);
  if (fewest <= drawn) fewest = drawn + 1;

  const Number score = gumbel_score(ranking, draw, row, drawn);
  for (int64_t rank = 0; rank < fewest; ++rank) {
    const Number rival = gumbel_score(ranking, draw, row, rank);
    if (rival > score + kRoundingError)
      fail_with("row %lld drew %lld with the score %Lg, but %lld has %Lg", (long long)row, token,
                score, (long long)ranking->elements[rank].position, rival);
  }
  if (draw->logprobs == NULL) return;
  const Number highest = below_first(ranking, drawn) - logl(totals[fewest]);
  const Number lowest = below_first(ranking, drawn) - logl(totals[most]);
  const Number bound = draw->logprobs->dtype == TADWISE_F64 ? 1e-13L : kRoundingError;
  expect_near(draw->logprobs, row, (highest + lowest) / 2,
              (highest - lowest) / 2 + bound + ulp_of(draw->logprobs->dtype, lowest));
}

void expect_draw(const Number* logits, Shape shape, int axis, const Draw* draw) {
  fetch(draw->tokens);
  if (draw->logprobs != NULL) fetch(draw->logprobs);
  Ranking ranking = new_ranking(shape, axis);
  Number* totals = new_numbers(ranking.length + 1);
  for (int64_t row = 0; row < draw->tokens->count; ++row) {
    rank_row(&ranking, logits, index_in_row(shape, 1U << axis, row, 0), false);
    if (ranking.elements[0].nan_rank == 0 && isfinite(ranking.elements[0].key)) {
      expect_token(&ranking, totals, draw, row);
    } else {
      expect_same(draw->tokens, row, -1);
      if (draw->logprobs != NULL) expect_same(draw->logprobs, row, NAN);
    }
  }
}
