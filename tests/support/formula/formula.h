/* A plain interpreter of the expression language, which says what tadwise_apply may give. It shares
 * no code with the library. It computes only the elements that are asked for, so the benchmark can
 * check a sample of a large result. It is meant for valid calls of rank 8 or less, whose integers
 * do not overflow 32 bits unless the call computes in 64. */
#pragma once

#include "support/formula/interval.h"

/* The arguments of tadwise_expr_compile and tadwise_apply. Only the tensors' dtypes and shapes are
 * read: `read` gives the element of an input at a row-major index. */
typedef struct FormulaCall {
  const char* input_names;
  const char* output_names;
  const char* body;
  const tadwise_tensor* inputs;
  int32_t input_count;
  const int32_t* axes;
  int32_t axis_count;
  const tadwise_tensor* outputs;
  int32_t output_count;
  Number (*read)(void* context, int input, int64_t index);
  void* context;
} FormulaCall;

typedef struct Formula Formula;

/* It keeps the call's pointers. If it cannot read the text, it gives NULL and says why. */
Formula* formula_create(const FormulaCall* call, tadwise_error* failure);
void formula_destroy(Formula* formula);

/* What an output may hold at a row-major index. A scan is quickest if the indices rise. */
Interval formula_output(Formula* formula, int output, int64_t index);
