/* Makes the nodes of a formula, and gives each its kind and its axes. */
#include <stdio.h>
#include <string.h>

#include "support/formula/tree.h"

void give_up(Formula* formula, const char* reason, const char* where) {
  snprintf(formula->failure->message, sizeof formula->failure->message,
           "the reference cannot read the formula: %s: %.40s", reason, where);
  longjmp(formula->on_failure, 1);
}

int64_t extent_along(const Formula* formula, const tadwise_tensor* operand, int axis) {
  const int own = axis - (formula->rank - operand->ndim);
  return own < 0 ? 1 : operand->shape[own];
}

static int from_front(const Formula* formula, Number axis) {
  return (int)(axis < 0 ? axis + formula->rank : axis);
}

uint32_t axis_bit(const Formula* formula, Number axis) { return 1U << from_front(formula, axis); }

/* The node spans the axes of its arguments too. */
static Node* add(Formula* formula, Node node) {
  if (formula->node_count == kFormulaNodes) give_up(formula, "too long", formula->call.body);
  for (int at = 0; at < kMostArguments; ++at) {
    if (node.arguments[at] != NULL) node.axes |= node.arguments[at]->axes;
  }
  node.position = -1;
  formula->nodes[formula->node_count] = node;
  return &formula->nodes[formula->node_count++];
}

/* Notes that a node is computed from this value, which may make the call f64. */
static Node* computed_from(Formula* formula, Node* node, const Node* value, bool as_float) {
  if (value == NULL || !value->is_wide_integer) return node;
  if (as_float) formula->type = TADWISE_F64;
  node->is_wide_integer = node->kind == INTEGER;
  return node;
}

static Kind kind_of(tadwise_dtype dtype) {
  return is_float(dtype) ? REAL : dtype == TADWISE_BOOL ? BOOLEAN : INTEGER;
}

static Kind common_kind(const Node* a, const Node* b) {
  return b != NULL && b->kind > a->kind ? b->kind : a->kind;
}

Node* literal_node(Formula* formula, Kind kind, Number value) {
  return add(formula, (Node){.role = LITERAL, .kind = kind, .value = point(value)});
}

Node* input_node(Formula* formula, int input) {
  const tadwise_tensor* tensor = &formula->call.inputs[input];
  Node node = {.role = INPUT, .kind = kind_of(tensor->dtype), .input = input};
  node.is_wide_integer = node.kind == INTEGER && size_of(tensor->dtype) >= 4 && tensor->ndim > 0;
  for (int axis = 0; axis < formula->rank; ++axis)
    node.axes |= (uint32_t)(extent_along(formula, tensor, axis) != 1) << axis;
  return add(formula, node);
}

Node* operator_node(Formula* formula, const char* name, Node* a, Node* b) {
  /* An interval times itself would have a negative part. */
  if (a == b && a->kind == REAL && strcmp(name, "*") == 0)
    return operator_node(formula, "square", a, NULL);
  const Function* function = find_function(name, b == NULL ? 1 : 2, common_kind(a, b));
  if (function == NULL) give_up(formula, "unknown function", name);
  if (a->role == LITERAL && (b == NULL || b->role == LITERAL) && function->ulps == 0) {
    const Number folded = function->of(a->value.low, b == NULL ? 0 : b->value.low);
    return literal_node(formula, function->gives,
                        function->gives == REAL ? (double)folded : folded);
  }
  Node* node = add(
      formula,
      (Node){.role = FUNCTION, .kind = function->gives, .arguments = {a, b}, .function = function});
  computed_from(formula, node, a, function->takes == REAL);
  return computed_from(formula, node, b, function->takes == REAL);
}

/* A node that gives one of two values: `b` may be NULL. */
static Node* choice_node(Formula* formula, Node node, const Node* a, const Node* b) {
  node.kind = common_kind(a, b);
  Node* choice = computed_from(formula, add(formula, node), a, node.kind == REAL);
  return computed_from(formula, choice, b, node.kind == REAL);
}

static Node* gather_node(Formula* formula, const Arguments* arguments) {
  const Node* table = arguments->positional[0];
  const int axis = arguments->has_axes ? __builtin_ctz(arguments->axes) : formula->rank - 1;
  const Node node = {.role = GATHER,
                     .arguments = {arguments->positional[1], arguments->fill},
                     .axes = table->axes & ~(1U << axis),
                     .input = table->input,
                     .axis = axis};
  return choice_node(formula, node, table, arguments->fill);
}

static uint32_t default_axes(const Formula* formula) {
  if (formula->call.axis_count == TADWISE_ALL_AXES) return (1U << formula->rank) - 1;
  uint32_t axes = 0;
  for (int at = 0; at < formula->call.axis_count; ++at)
    axes |= axis_bit(formula, formula->call.axes[at]);
  return axes;
}

static const struct RowFunction {
  const char* name;
  Role role;
  Reduction op;
  uint32_t flags;
} kRowFunctions[] = {{"sum", REDUCTION, SUM, 0},
                     {"prod", REDUCTION, PROD, 0},
                     {"mean", REDUCTION, MEAN, 0},
                     {"var", REDUCTION, VAR, 0},
                     {"norm", REDUCTION, NORM, 0},
                     {"logsumexp", REDUCTION, LOGSUMEXP, 0},
                     {"max", REDUCTION, MAX, 0},
                     {"min", REDUCTION, MIN, 0},
                     {"any", REDUCTION, ANY, 0},
                     {"all", REDUCTION, ALL, 0},
                     {"argmax", REDUCTION, ARGMAX, 0},
                     {"argmin", REDUCTION, ARGMIN, 0},
                     {"cumsum", SCAN, SUM, 0},
                     {"cumprod", SCAN, PROD, 0},
                     {"cummax", SCAN, MAX, 0},
                     {"cummin", SCAN, MIN, 0},
                     {"softmax", SOFTMAX, LOGSUMEXP, 0},
                     {"log_softmax", SOFTMAX, LOGSUMEXP, TADWISE_SOFTMAX_LOG},
                     {0}};

static Kind kind_of_result(Reduction op, Kind argument) {
  switch (op) {
    case SUM:
    case PROD: return argument == REAL ? REAL : INTEGER;
    case MAX:
    case MIN: return argument;
    case ANY:
    case ALL: return BOOLEAN;
    case ARGMAX:
    case ARGMIN: return INTEGER;
    default: return REAL;
  }
}

static Node* row_node(Formula* formula, const struct RowFunction* function,
                      const Arguments* arguments) {
  Node* x = arguments->positional[0];
  Node* node = add(formula, (Node){.role = function->role, .arguments = {x}});
  node->kind = kind_of_result(function->op, x->kind);
  node->along = (arguments->has_axes ? arguments->axes : default_axes(formula)) & x->axes;
  if (node->role == REDUCTION) node->axes &= ~node->along;
  node->reducer =
      (Reducer){.op = function->op, .is_real = node->kind == REAL, .ddof = arguments->ddof};
  node->flags = function->flags | (arguments->zero_masked ? TADWISE_SOFTMAX_ZERO_MASKED : 0);
  return function->op >= ARGMAX ? node : computed_from(formula, node, x, node->kind == REAL);
}

static bool is(const char* name, const char* other) { return strcmp(name, other) == 0; }

Node* call_node(Formula* formula, const char* name, const Arguments* arguments) {
  Node* a = arguments->positional[0];
  Node* b = arguments->positional[1];
  Node* c = arguments->positional[2];
  if (a == NULL) give_up(formula, "no arguments", name);
  for (const struct RowFunction* row = kRowFunctions; row->name != NULL; ++row) {
    if (is(name, row->name) && b == NULL) return row_node(formula, row, arguments);
  }
  for (size_t at = 0; at < sizeof kDTypes / sizeof *kDTypes; ++at) {
    const tadwise_dtype dtype = kDTypes[at];
    if (!is(name, name_of(dtype))) continue;
    if (dtype == TADWISE_F64) formula->type = dtype;
    return add(formula,
               (Node){.role = CAST, .kind = kind_of(dtype), .arguments = {a}, .dtype = dtype});
  }
  if (is(name, "index") || is(name, "extent")) {
    Node node = {.role = EXTENT, .kind = INTEGER, .axis = from_front(formula, a->value.low)};
    if (is(name, "index")) node.role = INDEX, node.axes = 1U << node.axis;
    return add(formula, node);
  }
  if (is(name, "uniform") || is(name, "normal")) {
    return add(formula, (Node){.role = is(name, "normal") ? NORMAL : UNIFORM,
                               .kind = REAL,
                               .arguments = {a, b},
                               .axes = b == NULL ? (1U << formula->rank) - 1 : 0});
  }
  if (is(name, "gather") || is(name, "take_along_axis")) return gather_node(formula, arguments);
  if (is(name, "where"))
    return choice_node(formula, (Node){.role = WHERE, .arguments = {a, b, c}}, b, c);
  if (is(name, "std"))
    return operator_node(formula, "sqrt", call_node(formula, "var", arguments), NULL);
  if (is(name, "clip"))
    return operator_node(formula, "minimum", operator_node(formula, "maximum", a, b), c);
  if (c != NULL) give_up(formula, "unknown function", name);
  return operator_node(formula,
                       is(name, "max")   ? "maximum"
                       : is(name, "min") ? "minimum"
                                         : name,
                       a, b);
}
