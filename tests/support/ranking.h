/* What tadwise_top_k and tadwise_sample should give, from a full sort of each row, and the rows
 * that are hard on them. */
#pragma once

#include "support/reference.h"

typedef enum RowPattern {
  SPREAD_OUT,
  ALL_EQUAL,
  TWO_VALUES,
  ASCENDING,
  DESCENDING,
  LAST_BITS_DIFFER,
  PEAKS_TOGETHER,
  PEAKS_AT_A_STRIDE,
  MOSTLY_MASKED,
  BOTH_ZEROS,
  /* These may hold NaN or +inf. */
  SPECIAL_VALUES,
  ANY_BITS,
  kRowPatterns
} RowPattern;

/* Fills each row along `axis` with that pattern. */
Array* patterned(Array* x, int axis, RowPattern pattern);
/* A dense input whose rows have that pattern. */
Array* rows_of(tadwise_dtype dtype, int64_t rows, int64_t length, RowPattern pattern);

/* `rows` are the exact values over `shape`, and `type` is their dtype. Either output may be NULL.
 * It fetches them. */
void expect_top_k(const Number* rows, tadwise_dtype type, Shape shape, int axis, uint32_t flags,
                  Array* values, Array* indices);

/* The arguments and outputs of tadwise_sample. All but `seed` and `tokens` may be NULL. */
typedef struct Draw {
  Array *top_k, *top_p, *min_p, *seed, *tokens, *logprobs;
} Draw;

/* Fetches the outputs. Only a cut-off or a winner within rounding error may differ from the exact
 * one. */
void expect_draw(const Number* logits, Shape shape, int axis, const Draw* draw);
