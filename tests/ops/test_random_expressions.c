/* Random expressions of the exact operators must give the reference's very bits. */
#include "support/reference.h"

enum { kInputs = 3, kMostNodes = 256 };

/* Each takes its arguments where it has a '$'. */
static const char* const kShared[] = {"($ + $)",
                                      "($ - $)",
                                      "($ * $)",
                                      "min($, $)",
                                      "max($, $)",
                                      "(-$)",
                                      "abs($)",
                                      "($ if $ < $ else $)",
                                      "sign($)",
                                      "square($)",
                                      "where($ == $ or not $, $, $)"};
static const char* const kForFloats[] = {"($ / $)",  "sqrt($)",  "floor($)", "ceil($)",
                                         "trunc($)", "round($)", "bf16($)",  "copysign($, 0.5)"};
static const char* const kForIntegers[] = {"($ // $)", "($ % $)", "($ & $)", "($ | $)",
                                           "($ ^ $)",  "(~$)",    "i8($)",   "($ >> 3)"};

typedef struct Node {
  int op; /* among the shared ones and then the type's own; or -1 for an input */
  int arguments[5];
} Node;

static Node nodes[kMostNodes];
static int node_count;
static char text[8192];
static tadwise_dtype type;

static int grow(int depth) {
  const int number = node_count++;
  Node* node = &nodes[number];
  if (depth == 0 || node_count > kMostNodes - 64 || random_below(6) == 0) {
    *node = (Node){-1, {(int)random_below(kInputs)}};
    strcat(text, (char[]){(char)('a' + node->arguments[0]), '\0'});
    return number;
  }
  node->op = (int)random_below(COUNT_OF(kShared) + COUNT_OF(kForFloats));
  const int own = node->op - COUNT_OF(kShared);
  int count = 0;
  for (const char* c = own < 0 ? kShared[node->op]
                               : (is_float(type) ? kForFloats : kForIntegers)[own];
       *c; ++c) {
    if (*c == '$') {
      node->arguments[count++] = grow(depth - 1);
    } else {
      strncat(text, c, 1);
    }
  }
  return number;
}

/* A long double would round an f64 result twice, so those are taken in f64 itself. */
static Number arithmetic(char sign, Number a, Number b) {
  if (!is_float(type)) {
    const uint64_t x = encode(type, a);
    const uint64_t y = encode(type, b);
    return decode(type, sign == '+' ? x + y : sign == '-' ? x - y : x * y);
  }
  const double x = (double)a;
  const double y = (double)b;
  return from_float(type, sign == '+'   ? x + y
                          : sign == '-' ? x - y
                          : sign == '*' ? x * y
                          : sign == '/' ? x / y
                                        : sqrt(x));
}

static Number integer_operator(int op, Number a, Number b) {
  const int64_t x = (int64_t)a;
  const int64_t y = (int64_t)b;
  const __int128 remainder = y == 0 ? 0 : ((__int128)x % y + y) % y;
  const __int128 results[] = {
      y == 0 ? 0 : (x - remainder) / y, remainder, x & y, x | y, x ^ y, ~x, (int8_t)x, x >> 3};
  return decode(type, (uint64_t)results[op]);
}

static Number negated(Number a) { return is_float(type) ? -a : arithmetic('-', 0, a); }

static Number value_of(int number, const Number* inputs) {
  const Node* node = &nodes[number];
  if (node->op < 0) return inputs[node->arguments[0]];
  Number x[5] = {0};
  for (int at = 0; at < 5 && node->arguments[at] > 0; ++at)
    x[at] = value_of(node->arguments[at], inputs);
  const bool first_is_less = x[0] < x[1] || (x[0] == x[1] && signbit(x[0]));
  const bool has_nan = isnan(x[0]) || isnan(x[1]);
  const Number shared[] = {arithmetic('+', x[0], x[1]),
                           arithmetic('-', x[0], x[1]),
                           arithmetic('*', x[0], x[1]),
                           has_nan ? NAN : x[!first_is_less],
                           has_nan ? NAN : x[first_is_less],
                           negated(x[0]),
                           signbit(x[0]) ? negated(x[0]) : x[0],
                           x[1] < x[2] ? x[0] : x[3],
                           isnan(x[0]) ? x[0] : (x[0] > 0) - (x[0] < 0),
                           arithmetic('*', x[0], x[0]),
                           x[0] == x[1] || x[2] == 0 ? x[3] : x[4]};
  const int own = node->op - COUNT_OF(kShared);
  if (own < 0) return shared[node->op];
  if (!is_float(type)) return integer_operator(own, x[0], x[1]);
  const Number reals[] = {arithmetic('/', x[0], x[1]),
                          arithmetic('r', x[0], 0),
                          floorl(x[0]),
                          ceill(x[0]),
                          truncl(x[0]),
                          rintl(x[0]),
                          from_float(TADWISE_BF16, x[0]),
                          fabsl(x[0])};
  return reals[own];
}

TEST(random_expressions_views_and_dtypes) {
  static const tadwise_dtype kFamilies[][3] = {{TADWISE_F32, TADWISE_F16, TADWISE_F8_E4M3FN},
                                               {TADWISE_F64, TADWISE_F32, TADWISE_BF16},
                                               {TADWISE_I32, TADWISE_I16, TADWISE_U8},
                                               {TADWISE_I64, TADWISE_U32, TADWISE_I8}};
  FOR_CASES(number, 120) {
    const tadwise_dtype* family = kFamilies[number % 4];
    type = family[0];
    memset(nodes, 0, sizeof nodes);
    node_count = 0;
    text[0] = '\0';
    grow(4);
    /* A GPU computes a costly expression in vectors only if it has many elements. */
    const int64_t width = random_extent(300);
    const Shape shape = number % 11 == 10 ? SHAPE(80000 / width, width)
                                          : random_shape(1 + (int)random_below(3), 3000);
    Array* in[kInputs];
    tadwise_tensor inputs[kInputs];
    for (int at = 0; at < kInputs; ++at) {
      in[at] = input(family[random_below(3)], at == 0 ? shape : random_broadcast(shape),
                     random_arrangement());
      inputs[at] = tensor(random_below(3) == 0 ? scrambled(in[at]) : randomized(in[at], -9, 9));
    }
    Array* out = output(type, shape, random_arrangement());
    describe("%.1500s of %s, %s, %s", text, text_of(in[0]), text_of(in[1]), text_of(in[2]));
    OK(tadwise_element_apply(stream, compile("a, b, c", NULL, text), inputs, kInputs, T(out), 1,
                             &error));
    fetch(out);
    for (int64_t index = 0; index < out->count; ++index) {
      Number values[kInputs];
      for (int at = 0; at < kInputs; ++at) values[at] = get_broadcast(in[at], shape, index);
      expect_same(out, index, value_of(0, values));
    }
  }
}

RUN_ON_EVERY_TARGET(ENTRY(random_expressions_views_and_dtypes))
