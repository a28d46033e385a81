/* Calls of tadwise_apply, and their comparison with the reference interpreter. */
#pragma once

#include "support/formula/formula.h"
#include "support/shapes.h"

enum { kMostOperands = 32 };

typedef struct Operands {
  char names[256];
  Array* arrays[kMostOperands];
  tadwise_tensor tensors[kMostOperands];
  int count;
} Operands;

/* It lives until the case or the test ends. Its axes start as {-1}. */
typedef struct Call {
  const char* body;
  Operands in;
  Operands out;
  int32_t axes[kMostAxes];
  int32_t axis_count;
  Interval* wanted[kMostOperands];
} Call;

Call* new_call(const char* body);
Array* add_operand(Operands* operands, const char* name, Array* array);
const tadwise_tensor* tensors_of(Operands* operands);
tadwise_expr* expr_of(const Call* call);

/* What the letters T, N and D stand for in a list of operands, and how those lie in memory. */
typedef struct Sizes {
  tadwise_dtype dtype;
  int64_t rows;
  int64_t length;
  int arrangement;
} Sizes;
enum { EACH_AT_RANDOM = -1 };

/* A call from lists of operands such as "x=T[N,D] w=f32[4] i=i64[N,1]<D seed=i64". An operand with
 * no shape is a scalar on the host. Inputs are random: from -2 to 2, or indices below the limit
 * after '<'. An output such as "y=x" is that input, in place. */
Call* sized_call(Sizes sizes, const char* inputs, const char* body, const char* outputs);
/* The same for dense operands that use no letters. */
Call* call_of(const char* inputs, const char* body, const char* outputs);

tadwise_status run_apply(Call* call);
/* Runs the call, and fetches its outputs. */
Call* applied(Call* call);

/* Whether the reference bounds most elements of each output. It cannot after a division by a value
 * that may be 0, for example. The inputs must not change after this. */
bool is_bounded(Call* call);
/* Runs the call, and checks its outputs: all of a small one, and the ends and an even sample of a
 * large one. */
void expect_formula(Call* call);
/* The two halves of that, for a call that is run in another way. `predicted` comes before the run.
 */
Call* predicted(Call* call);
void expect_prediction(Call* call);
