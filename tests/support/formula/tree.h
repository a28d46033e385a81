/* A parsed formula: parser.c and builder.c make it, and formula.c evaluates it. */
#pragma once

#include <setjmp.h>

#include "support/formula/accumulator.h"
#include "support/formula/formula.h"

enum { kFormulaAxes = 8, kFormulaNodes = 4096, kFormulaOutputs = 32, kMostArguments = 3 };

typedef enum Role {
  LITERAL,
  INPUT,
  INDEX,
  EXTENT,
  FUNCTION,
  CAST,
  WHERE,
  GATHER,
  UNIFORM,
  NORMAL,
  REDUCTION,
  SCAN,
  SOFTMAX
} Role;

typedef struct Node {
  Role role;
  Kind kind;
  struct Node* arguments[kMostArguments];
  /* The bit set of the axes that the value spans. Its extents there are the call's. */
  uint32_t axes;
  /* Whether it is an integer that comes from an input of 32 bits or more. */
  bool is_wide_integer;

  int input;                /* INPUT */
  int axis;                 /* INDEX, EXTENT and GATHER */
  const Function* function; /* FUNCTION */
  tadwise_dtype dtype;      /* CAST */
  uint32_t along;           /* REDUCTION, SCAN and SOFTMAX: a bit set of axes */
  Reducer reducer;
  uint32_t flags; /* SOFTMAX */

  /* The last element that was computed and its position, and an accumulator for each row. */
  Interval value;
  int64_t position;
  Accumulator* rows;
} Node;

struct Formula {
  FormulaCall call;
  int rank;
  int64_t shape[kFormulaAxes];
  tadwise_dtype type; /* that floats are computed in */
  Node* outputs[kFormulaOutputs];
  Node nodes[kFormulaNodes];
  int node_count;
  /* Where a text that cannot be read ends up. */
  jmp_buf on_failure;
  tadwise_error* failure;
};

/* A function's arguments, as they are written. */
typedef struct Arguments {
  Node* positional[kMostArguments];
  int count;
  bool has_axes;
  uint32_t axes;
  Node* fill;
  int64_t ddof;
  bool zero_masked;
} Arguments;

void give_up(Formula* formula, const char* reason, const char* where) __attribute__((noreturn));
void parse(Formula* formula);

/* An operand's extent along one of the call's axes. */
int64_t extent_along(const Formula* formula, const tadwise_tensor* operand, int axis);
uint32_t axis_bit(const Formula* formula, Number axis);
Node* literal_node(Formula* formula, Kind kind, Number value);
Node* input_node(Formula* formula, int input);
/* `b` is NULL for an operator of one argument. */
Node* operator_node(Formula* formula, const char* name, Node* a, Node* b);
Node* call_node(Formula* formula, const char* name, const Arguments* arguments);
