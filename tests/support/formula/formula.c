/* Evaluates a formula at one place of the call's shape at a time. */
#include <stdlib.h>
#include <string.h>

#include "support/formula/philox.h"
#include "support/formula/tree.h"

typedef int64_t Place[kFormulaAxes];

/* The row-major position of a place among these axes. */
static int64_t position_of(const Formula* formula, const Place place, uint32_t axes) {
  int64_t position = 0;
  for (int axis = 0; axes >> axis != 0; ++axis) {
    if (axes >> axis & 1) position = position * formula->shape[axis] + place[axis];
  }
  return position;
}

static void move_to(const Formula* formula, Place place, uint32_t axes, int64_t position) {
  for (int axis = formula->rank - 1; axes != 0; axes &= ~(1U << axis--)) {
    if ((axes >> axis & 1) == 0) continue;
    const bool is_first = axes == 1U << axis;
    place[axis] = is_first ? position : position % formula->shape[axis];
    if (!is_first) position /= formula->shape[axis];
  }
}

static int64_t count_along(const Formula* formula, uint32_t axes) {
  int64_t count = 1;
  for (int axis = 0; axis < formula->rank; ++axis)
    count *= axes >> axis & 1 ? formula->shape[axis] : 1;
  return count;
}

static Interval value_at(Formula* formula, Node* node, const Place place);

/* An argument that the node passes on, or reduces, as a value of its own kind. */
static Interval converted_at(Formula* formula, const Node* node, int argument, const Place place) {
  const Interval value = value_at(formula, node->arguments[argument], place);
  return node->kind == REAL ? rounded(value, formula->type) : value;
}

/* The accumulator of the row through a place, after the row's first `count` elements. */
static const Accumulator* accumulated(Formula* formula, Node* node, const Place place,
                                      int64_t count) {
  const uint32_t kept = node->axes & ~node->along;
  if (node->rows == NULL) node->rows = calloc(count_along(formula, kept), sizeof *node->rows);
  Accumulator* row = &node->rows[position_of(formula, place, kept)];
  if (row->count > count) memset(row, 0, sizeof *row);
  Place other;
  memcpy(other, place, sizeof other);
  while (row->count < count) {
    move_to(formula, other, node->along, row->count);
    accumulate(row, &node->reducer, converted_at(formula, node, 0, other));
  }
  return row;
}

static Interval gathered(Formula* formula, Node* node, const Place place) {
  const tadwise_tensor* table = &formula->call.inputs[node->input];
  const Interval index = value_at(formula, node->arguments[0], place);
  if (!is_point(index)) return anything();
  if (index.low < 0 || index.low >= extent_along(formula, table, node->axis))
    return node->arguments[1] != NULL ? converted_at(formula, node, 1, place) : anything();
  int64_t position = 0;
  for (int axis = 0; axis < formula->rank; ++axis) {
    const int64_t extent = extent_along(formula, table, axis);
    position *= extent;
    if (extent > 1) position += axis == node->axis ? (int64_t)index.low : place[axis];
  }
  return point(formula->call.read(formula->call.context, node->input, position));
}

static Interval drawn(Formula* formula, Node* node, const Place place) {
  const Interval seed = value_at(formula, node->arguments[0], place);
  const Interval counter = node->arguments[1] != NULL
                               ? value_at(formula, node->arguments[1], place)
                               : point(position_of(formula, place, node->axes));
  if (!is_point(seed) || !is_point(counter)) return anything();
  const Number value = uniform_at(encode(TADWISE_U64, seed.low), encode(TADWISE_U64, counter.low));
  if (node->role == UNIFORM) return point(value);
  const Number quantile = normal_quantile(value);
  return widened(point(quantile), 8 * ulp_of(formula->type, quantile));
}

static Interval chosen(Formula* formula, Node* node, const Place place) {
  const Interval condition = value_at(formula, node->arguments[0], place);
  if (!contains(condition, 0)) return converted_at(formula, node, 1, place);
  const Interval otherwise = converted_at(formula, node, 2, place);
  return is_point(condition) ? otherwise : hull(converted_at(formula, node, 1, place), otherwise);
}

static Interval computed(Formula* formula, Node* node, const Place place, int64_t position) {
  Node* const* arguments = node->arguments;
  switch (node->role) {
    case LITERAL: return node->value;
    case INPUT: return point(formula->call.read(formula->call.context, node->input, position));
    case INDEX: return point(place[node->axis]);
    case EXTENT: return point(formula->shape[node->axis]);
    case FUNCTION: {
      const Interval a = value_at(formula, arguments[0], place);
      const Interval b = arguments[1] != NULL ? value_at(formula, arguments[1], place) : a;
      return image_of(node->function, a, b, formula->type);
    }
    case CAST:
      return cast(value_at(formula, arguments[0], place), arguments[0]->kind == REAL, node->dtype);
    case WHERE: return chosen(formula, node, place);
    case GATHER: return gathered(formula, node, place);
    case UNIFORM:
    case NORMAL: return drawn(formula, node, place);
    default: break;
  }
  const int64_t count = node->role == SCAN ? position_of(formula, place, node->along) + 1
                                           : count_along(formula, node->along);
  const Accumulator* row = accumulated(formula, node, place, count);
  if (node->role != SOFTMAX) return result_of(row, &node->reducer);
  return softmax_of(row, converted_at(formula, node, 0, place), node->flags, formula->type);
}

static Interval value_at(Formula* formula, Node* node, const Place place) {
  const int64_t position = position_of(formula, place, node->axes);
  if (node->position != position) {
    node->value = computed(formula, node, place, position);
    node->position = position;
  }
  return node->value;
}

static uint32_t axes_of(const Formula* formula, const tadwise_tensor* operand) {
  uint32_t axes = 0;
  for (int axis = 0; axis < formula->rank; ++axis)
    axes |= (uint32_t)(extent_along(formula, operand, axis) != 1) << axis;
  return axes;
}

Interval formula_output(Formula* formula, int output, int64_t index) {
  const tadwise_tensor* tensor = &formula->call.outputs[output];
  Node* node = formula->outputs[output];
  Place place = {0};
  move_to(formula, place, tensor->ndim < formula->rank ? node->axes : axes_of(formula, tensor),
          index);
  Interval value = value_at(formula, node, place);
  if (node->kind == REAL) value = rounded(value, formula->type);
  /* A softmax in a narrower dtype may be a whole ULP off, where rounding explains only half. */
  if (node->role == SOFTMAX && size_of(tensor->dtype) < size_of(formula->type) && !is_point(value))
    value = widened(value, ulp_of(tensor->dtype, value.high) / 2);
  return cast(value, node->kind == REAL, tensor->dtype);
}

static void broadcast(Formula* formula, const tadwise_tensor* operand, uint32_t axes) {
  for (int axis = 0; axis < formula->rank; ++axis) {
    if ((axes & axes_of(formula, operand)) >> axis & 1)
      formula->shape[axis] = extent_along(formula, operand, axis);
  }
}

/* Gives the call the extents of an input that is read directly, or those that a table passes on. */
static void add_extents(Formula* formula, const Node* node) {
  if (node == NULL || (node->role != INPUT && node->role != GATHER)) return;
  broadcast(formula, &formula->call.inputs[node->input],
            node->role == INPUT ? ~0U : ~(1U << node->axis));
}

static void find_shape(Formula* formula) {
  for (int axis = 0; axis < formula->rank; ++axis) formula->shape[axis] = 1;
  for (const Node* node = formula->nodes; node < formula->nodes + formula->node_count; ++node) {
    for (int at = 0; at < kMostArguments; ++at) add_extents(formula, node->arguments[at]);
  }
  for (int output = 0; output < formula->call.output_count; ++output) {
    const tadwise_tensor* tensor = &formula->call.outputs[output];
    add_extents(formula, formula->outputs[output]);
    if (tensor->ndim == formula->rank) broadcast(formula, tensor, ~0U);
  }
}

static void finish_reducers(Formula* formula) {
  Node* const end = formula->nodes + formula->node_count;
  uint32_t all_axes = 0;
  for (const Node* node = formula->nodes; node < end; ++node) all_axes |= node->along;
  for (Node* node = formula->nodes; node < end; ++node) {
    node->reducer.type = formula->type;
    node->reducer.may_be_scaled = node->role == REDUCTION && node->along != all_axes;
  }
}

static void add_operands(Formula* formula, const tadwise_tensor* operands, int count) {
  for (const tadwise_tensor* operand = operands; operand < operands + count; ++operand) {
    if (operand->ndim > formula->rank) formula->rank = operand->ndim;
    const bool is_scalar_input = operand->ndim == 0 && operands == formula->call.inputs;
    if (operand->dtype == TADWISE_F64 && !is_scalar_input) formula->type = TADWISE_F64;
  }
}

Formula* formula_create(const FormulaCall* call, tadwise_error* failure) {
  Formula* volatile const formula = calloc(1, sizeof *formula);
  formula->call = *call;
  formula->failure = failure;
  formula->type = TADWISE_F32;
  if (setjmp(formula->on_failure) != 0) {
    formula_destroy(formula);
    return NULL;
  }
  add_operands(formula, call->inputs, call->input_count);
  add_operands(formula, call->outputs, call->output_count);
  if (formula->rank > kFormulaAxes) give_up(formula, "too many axes", call->body);
  parse(formula);
  find_shape(formula);
  finish_reducers(formula);
  return formula;
}

void formula_destroy(Formula* formula) {
  for (int at = 0; at < formula->node_count; ++at) free(formula->nodes[at].rows);
  free(formula);
}
