/* Random programs, with reductions and scans along any mix of axes, gathers and random numbers. */
#include "support/apply.h"

enum { kMostValues = 40 };

typedef enum Effect { KEEPS_AXES, REDUCES, SCANS } Effect;

/* A form takes another value at each '$', the one before again at '#', and its axes at '@'. */
typedef struct Form {
  const char* text;
  Effect effect;
} Form;

static const Form kElementwise[] = {{"$ + $", 0},
                                    {"$ - $", 0},
                                    {"$ * $", 0},
                                    {"$ * #", 0},
                                    {"$ * 0.75 + $", 0},
                                    {"$ / (abs($) + 1)", 0},
                                    {"max($, $)", 0},
                                    {"$ if $ > $ else $", 0},
                                    {"tanh($)", 0},
                                    {"exp(-abs($))", 0},
                                    {"rsqrt(square($) + 0.5)", 0},
                                    {"log1p(abs($))", 0},
                                    {"bf16($)", 0},
                                    {"hypot($, $)", 0},
                                    {"silu($)", 0},
                                    {"asinh($)", 0}};

/* The last two are refused along an empty axis. */
static const Form kAlongAxes[] = {{"sum($@)", REDUCES},
                                  {"sum($ * #@)", REDUCES},
                                  {"sum($ > 0@)", REDUCES},
                                  {"mean($@)", REDUCES},
                                  {"var($@)", REDUCES},
                                  {"std($@, ddof=1)", REDUCES},
                                  {"norm($@)", REDUCES},
                                  {"logsumexp($@)", REDUCES},
                                  {"max($@)", REDUCES},
                                  {"min($@, keepdims=True)", REDUCES},
                                  {"prod(1 + tanh($) / 64@)", REDUCES},
                                  {"any($ > 1.9@)", REDUCES},
                                  {"all($ > -1.9@)", REDUCES},
                                  {"$ - mean(#@)", KEEPS_AXES},
                                  {"$ * rsqrt(mean(# * #@) + 0.01)", KEEPS_AXES},
                                  {"$ / (max(abs(#)@) + 0.5)", KEEPS_AXES},
                                  {"($ - min(#@)) * rsqrt(var(#@) + 1)", KEEPS_AXES},
                                  {"exp($ - logsumexp(#@))", KEEPS_AXES},
                                  {"softmax($@)", KEEPS_AXES},
                                  {"log_softmax($@)", KEEPS_AXES},
                                  {"softmax($ if # > -1 else -inf@, zero_masked=True)", KEEPS_AXES},
                                  {"cumsum($@)", SCANS},
                                  {"cumsum($ > 0@)", SCANS},
                                  {"cumprod(1 + tanh($) / 64@)", SCANS},
                                  {"cummax($@)", SCANS},
                                  {"cummin($@)", SCANS},
                                  {"argmax($@)", REDUCES},
                                  {"argmin($@)", REDUCES}};

/* Value k is the local tk. Every value is used, so that the program has no dead code. */
static struct Program {
  Call* call;
  Shape shape;
  double spread; /* float inputs are from -spread to spread */
  const tadwise_dtype* dtypes;
  uint32_t default_axes;
  char body[4096];
  uint32_t axes[kMostValues];    /* the bit set of the axes that each value spans */
  bool is_position[kMostValues]; /* an argmax or an argmin, which needs a wide integer output */
  int count;
} program;

static uint32_t all_axes(void) { return (1U << program.shape.rank) - 1; }
static uint32_t random_axes(void) { return 1 + (uint32_t)random_below(all_axes()); }
static int random_axis(void) { return (int)random_below(program.shape.rank); }
static int either_spelling(int axis) { return axis - (int)random_below(2) * program.shape.rank; }
static tadwise_dtype random_dtype(void) { return program.dtypes[random_below(4)]; }

static Shape shape_along(uint32_t axes) { return reduced_shape(program.shape, ~axes, true); }

static uint32_t axes_of(Shape shape) {
  uint32_t axes = 0;
  for (int axis = 0; axis < shape.rank; ++axis)
    axes |= (uint32_t)(shape.extent[axis] != 1) << (program.shape.rank - shape.rank + axis);
  return axes;
}

__attribute__((format(printf, 2, 3))) static void append(char* text, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsprintf(text + strlen(text), format, arguments);
  va_end(arguments);
}

static int assign(const char* text, uint32_t axes) {
  append(program.body, "t%d = %s; ", program.count, text);
  program.axes[program.count] = axes;
  return program.count++;
}

/* Input k is named xk. The first has guard bytes, since it may also be an output. */
static int add_input(tadwise_dtype dtype, Shape shape, double low, double high) {
  Operands* inputs = &program.call->in;
  char name[16] = "";
  append(name, "x%d", inputs->count);
  Array* x = (inputs->count == 0 ? output : input)(dtype, shape, random_arrangement());
  add_operand(inputs, name, dtype == TADWISE_BOOL ? scrambled(x) : randomized(x, low, high));
  return inputs->count - 1;
}

/* Integers stay small, since the reference does not follow products that wrap at 32 bits. */
static int add_data(Shape shape) {
  const tadwise_dtype dtype = random_dtype();
  const double spread = is_float(dtype) ? program.spread : 2;
  return add_input(dtype, shape, -spread, spread);
}

static int new_input(Shape shape) {
  char text[16] = "";
  append(text, "x%d", add_data(shape));
  return assign(text, axes_of(shape));
}

static int leaf(void) {
  if (program.count == 0) return new_input(program.shape);
  const int axis = random_axis();
  const int spelled = either_spelling(axis);
  char text[64] = "";
  switch (random_below(16)) {
    case 0: append(text, "index(%d) %% 5", spelled); return assign(text, 1U << axis);
    case 1: append(text, "extent(%d) %% 7", spelled); return assign(text, 0);
    case 2: return assign(random_below(4) == 0 ? "normal(3)" : "uniform(-8)", all_axes());
    case 3: append(text, "uniform(5, index(%d) * 3)", spelled); return assign(text, 1U << axis);
    case 4:
    case 5:
    case 6: return new_input(random_broadcast(program.shape));
    case 7:
    case 8: return new_input(program.shape);
    default: return (int)random_below(program.count);
  }
}

static int grow(int depth);

/* The axis must have an extent: otherwise index(axis) would be refused. */
static int gather(int depth, int axis) {
  const int64_t length = 1 + random_below(40);
  const int kind = (int)random_below(4);
  char text[128] = "";
  if (kind == 0) {
    append(text, "gather(x0, (index(%d) * 3 + 1) %% extent(%d), axis=%d)", axis, axis, axis);
    return assign(text, program.axes[0] | 1U << axis);
  }
  const Shape table = with_extent(shape_along(random_axes()), axis, length);
  append(text, "gather(x%d, ", add_data(table));
  uint32_t axes = random_axes();
  if (kind == 1 && count_of(program.shape) > 0) {
    const int searched = grow(depth - 1);
    append(text, "argmax(t%d, axis=%d) %% %d", searched, axis, (int)length);
    axes = program.axes[searched] & ~(1U << axis);
  } else if (kind == 2) {
    append(text, "x%d, fill=-1", add_input(TADWISE_I64, shape_along(axes), -3, (double)length + 3));
  } else {
    const tadwise_dtype dtype = random_below(2) == 0 ? TADWISE_I32 : TADWISE_U8;
    append(text, "x%d", add_input(dtype, shape_along(axes), 0, (double)length));
  }
  append(text, ", axis=%d)", either_spelling(axis));
  return assign(text, axes | (axes_of(table) & ~(1U << axis)));
}

/* Most functions take the call's axes, so that stages along the same axes follow one another. */
static uint32_t choose_axes(Effect effect, char* keyword) {
  const bool has_one = __builtin_popcount(program.default_axes) == 1;
  if (random_below(3) > 0 && (effect != SCANS || has_one)) return program.default_axes;
  const uint32_t axes =
      effect == SCANS || random_below(2) == 0 ? 1U << random_axis() : random_axes();
  if (effect != SCANS && axes == all_axes()) {
    append(keyword, ", axis=None");
  } else if (__builtin_popcount(axes) == 1) {
    append(keyword, ", axis=%d", either_spelling(__builtin_ctz(axes)));
  } else {
    append(keyword, ", axis=(");
    for (int axis = 0; axis < program.shape.rank; ++axis) {
      if (axes >> axis & 1) append(keyword, "%d, ", either_spelling(axis));
    }
    append(keyword, ")");
  }
  return axes;
}

static int grow(int depth) {
  if (depth <= 0 || program.count > kMostValues / 2 || program.call->in.count > 6) return leaf();
  const int axis = random_axis();
  if (program.count > 0 && program.shape.extent[axis] != 1 && random_below(8) == 0)
    return gather(depth, axis);
  const int along_count = COUNT_OF(kAlongAxes) - (count_of(program.shape) == 0 ? 2 : 0);
  const Form form =
      random_below(2) == 0 ? PICK(kElementwise) : kAlongAxes[random_below(along_count)];
  char keyword[48] = "";
  const uint32_t along = choose_axes(form.effect, keyword);
  char text[160] = "";
  uint32_t axes = 0;
  int argument = 0;
  for (const char* c = form.text; *c != '\0'; ++c) {
    if (*c == '$') argument = grow(depth - 1 - (int)random_below(2));
    if (*c == '$' || *c == '#') {
      append(text, "t%d", argument);
      axes |= program.axes[argument];
    } else {
      append(text, "%.*s", *c == '@' ? (int)sizeof keyword : 1, *c == '@' ? keyword : c);
    }
  }
  program.is_position[program.count] = strncmp(text, "arg", 3) == 0;
  return assign(text, form.effect == REDUCES ? axes & ~along : axes);
}

/* The value's shape: as it is, broadcast further, or with some of its 1s left out. */
static Shape output_shape(uint32_t axes) {
  const int kind = (int)random_below(6);
  const Shape own = shape_along(kind == 0 ? axes | random_axes() : axes);
  const uint32_t ones = ~axes_of(own);
  return reduced_shape(own, kind == 1 ? ones : kind == 2 ? ones & random_axes() : 0, false);
}

static void add_output(int value, bool is_in_place) {
  Operands* outputs = &program.call->out;
  char name[16] = "";
  append(name, "y%d", outputs->count);
  append(program.body, "%s = t%d; ", name, value);
  tadwise_dtype dtype = random_below(3) == 0 ? random_dtype() : program.dtypes[0];
  if (program.is_position[value]) dtype = TADWISE_I32, is_in_place = false;
  add_operand(outputs, name,
              is_in_place ? program.call->in.arrays[0]
                          : output(dtype, output_shape(program.axes[value]), random_arrangement()));
}

static Call* random_call(Shape shape, double spread) {
  static const tadwise_dtype kFamilies[][4] = {
      {TADWISE_F32, TADWISE_F32, TADWISE_F32, TADWISE_F32},
      {TADWISE_F32, TADWISE_BF16, TADWISE_BF16, TADWISE_BF16},
      {TADWISE_F32, TADWISE_F16, TADWISE_F8_E4M3FN, TADWISE_I8},
      {TADWISE_F32, TADWISE_I16, TADWISE_U8, TADWISE_BOOL},
      {TADWISE_F64, TADWISE_F64, TADWISE_F32, TADWISE_I32}};
  program = (struct Program){
      .call = new_call(program.body), .shape = shape, .spread = spread, .dtypes = PICK(kFamilies)};
  program.default_axes = random_below(2) == 0 ? 1U << (shape.rank - 1) : random_axes();
  Call* call = program.call;
  call->axis_count = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (program.default_axes >> axis & 1) call->axes[call->axis_count++] = either_spelling(axis);
  }
  if (shape.rank > 1 && call->axis_count == shape.rank) call->axis_count = TADWISE_ALL_AXES;

  add_output(grow(2 + (int)random_below(3)), random_below(6) == 0);
  for (int more = (int)random_below(3); more > 0; --more)
    add_output(random_below(2) == 0 ? grow(2) : (int)random_below(program.count), false);
  return call;
}

static void check_random_call(Shape shape, double spread) {
  Call* call = random_call(shape, spread);
  while (!is_bounded(call)) call = random_call(shape, spread);
  expect_formula(call);
}

TEST(small_shapes) {
  FOR_CASES(number, by_device(900, 110))
    check_random_call(random_shape(1 + (int)random_below(4), 1500), 2);
}

/* An exponential of the wrong difference would overflow here. */
TEST(widely_spread_values) {
  FOR_CASES(number, by_device(400, 50))
    check_random_call(random_shape(2 + (int)random_below(2), 1500), 400);
}

TEST(extents_of_one_and_zero) {
  FOR_CASES(number, by_device(400, 40)) {
    const Shape shape = random_shape(1 + (int)random_below(4), 300);
    check_random_call(with_extent(shape, (int)random_below(shape.rank), number / 2 % 2), 2);
  }
}

TEST(shapes_that_threads_and_blocks_share) {
  FOR_COSTLY_CASES(number, 30) {
    Shape shape = random_shape(1 + (int)random_below(3), 80000);
    while (count_of(shape) < 20000) shape = random_shape(shape.rank, 80000);
    check_random_call(shape, 2);
  }
}

RUN_ON_EVERY_TARGET(ENTRY(small_shapes), ENTRY(widely_spread_values),
                    ENTRY(extents_of_one_and_zero), ENTRY(shapes_that_threads_and_blocks_share))
