/* Recursive descent over Python's syntax. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/formula/tree.h"

enum { kMostNames = 512, kNameBytes = 24 };

typedef struct Parser {
  Formula* formula;
  const char* at;
  struct {
    char text[kNameBytes];
    Node* value;
  } names[kMostNames];
  int name_count;
} Parser;

static size_t name_length(const char* text) {
  size_t length = 0;
  while (isalpha(text[length]) || text[length] == '_' || (length > 0 && isdigit(text[length])))
    ++length;
  return length;
}

static size_t token_length(Parser* parser) {
  const char* text = parser->at += strspn(parser->at, " \t");
  if (name_length(text) > 0 || text[0] == '\0') return name_length(text);
  const bool is_doubled = text[0] == text[1] && strchr("*/<>", text[0]) != NULL;
  return is_doubled || (text[1] == '=' && strchr("+-*/<>=!", text[0]) != NULL) ? 2 : 1;
}

static bool accept(Parser* parser, const char* token) {
  const size_t length = token_length(parser);
  if (length != strlen(token) || strncmp(parser->at, token, length) != 0) return false;
  parser->at += length;
  return true;
}

/* `tokens` ends with NULL. */
static const char* accept_any(Parser* parser, const char* const* tokens) {
  while (*tokens != NULL && !accept(parser, *tokens)) ++tokens;
  return *tokens;
}

static void expect(Parser* parser, const char* token) {
  if (!accept(parser, token)) give_up(parser->formula, "unexpected text", parser->at);
}

static bool accept_name(Parser* parser, char name[kNameBytes]) {
  const size_t length = token_length(parser);
  if (name_length(parser->at) == 0 || length >= kNameBytes) return false;
  memcpy(name, parser->at, length);
  name[length] = '\0';
  parser->at += length;
  return true;
}

static void bind(Parser* parser, const char* name, Node* value) {
  if (parser->name_count == kMostNames) give_up(parser->formula, "too many names", name);
  strcpy(parser->names[parser->name_count].text, name);
  parser->names[parser->name_count++].value = value;
}

static Node* value_named(Parser* parser, const char* name) {
  for (int at = parser->name_count - 1; at >= 0; --at) {
    if (strcmp(parser->names[at].text, name) == 0) return parser->names[at].value;
  }
  give_up(parser->formula, "unknown name", name);
}

static Node* expression(Parser* parser);

static uint32_t axes_argument(Parser* parser) {
  if (accept(parser, "None")) return (1U << parser->formula->rank) - 1;
  if (!accept(parser, "(")) return axis_bit(parser->formula, expression(parser)->value.low);
  uint32_t axes = 0;
  for (; !accept(parser, ")"); accept(parser, ",")) axes |= axes_argument(parser);
  return axes;
}

static bool accept_keyword(Parser* parser, const char* keyword) {
  const char* start = parser->at;
  if (accept(parser, keyword) && accept(parser, "=")) return true;
  parser->at = start;
  return false;
}

static Node* call(Parser* parser, const char* name) {
  Arguments arguments = {0};
  for (; !accept(parser, ")"); accept(parser, ",")) {
    if (accept_keyword(parser, "axis")) {
      arguments.has_axes = true;
      arguments.axes = axes_argument(parser);
    } else if (accept_keyword(parser, "fill")) {
      arguments.fill = expression(parser);
    } else if (accept_keyword(parser, "ddof")) {
      arguments.ddof = (int64_t)expression(parser)->value.low;
    } else if (accept_keyword(parser, "zero_masked")) {
      arguments.zero_masked = expression(parser)->value.low != 0;
    } else if (accept_keyword(parser, "keepdims")) {
      expect(parser, "True");
    } else if (arguments.count < kMostArguments) {
      arguments.positional[arguments.count++] = expression(parser);
    } else {
      give_up(parser->formula, "too many arguments", name);
    }
  }
  return call_node(parser->formula, name, &arguments);
}

static Node* atom(Parser* parser) {
  char name[kNameBytes];
  if (accept_name(parser, name))
    return accept(parser, "(") ? call(parser, name) : value_named(parser, name);
  if (accept(parser, "(")) {
    Node* inner = expression(parser);
    expect(parser, ")");
    return inner;
  }
  char* end_of_integer = NULL;
  char* end = NULL;
  const uint64_t integer = strtoull(parser->at, &end_of_integer, 0);
  const double real = strtod(parser->at, &end);
  if (end == parser->at) give_up(parser->formula, "unexpected text", parser->at);
  parser->at = end;
  return end == end_of_integer ? literal_node(parser->formula, INTEGER, integer)
                               : literal_node(parser->formula, REAL, real);
}

static Node* factor(Parser* parser) {
  static const char* const kPrefixes[] = {"-", "~", NULL};
  const char* prefix = accept_any(parser, kPrefixes);
  if (prefix != NULL) return operator_node(parser->formula, prefix, factor(parser), NULL);
  Node* base = atom(parser);
  return accept(parser, "**") ? operator_node(parser->formula, "**", base, factor(parser)) : base;
}

/* From the loosest binding to the tightest. */
enum { kComparisons = 2, kLevels = 9 };
static const char* const kOperators[kLevels][7] = {
    {"or"},       {"and"},    {"<", "<=", ">", ">=", "==", "!="},
    {"|"},        {"^"},      {"&"},
    {"<<", ">>"}, {"+", "-"}, {"*", "/", "//", "%"}};

static Node* operation(Parser* parser, int level) {
  if (level == kLevels) return factor(parser);
  if (level == kComparisons && accept(parser, "not"))
    return operator_node(parser->formula, "not", operation(parser, level), NULL);
  Node* result = operation(parser, level + 1);
  Node* compared = NULL; /* the middle of a chained comparison */
  for (const char* name; (name = accept_any(parser, kOperators[level])) != NULL;) {
    Node* right = operation(parser, level + 1);
    Node* own = operator_node(parser->formula, name, compared != NULL ? compared : result, right);
    result = compared != NULL ? operator_node(parser->formula, "and", result, own) : own;
    if (level == kComparisons) compared = right;
  }
  return result;
}

static Node* expression(Parser* parser) {
  Node* value = operation(parser, 0);
  if (!accept(parser, "if")) return value;
  Node* condition = operation(parser, 0);
  expect(parser, "else");
  const Arguments arguments = {.positional = {condition, value, expression(parser)}, .count = 3};
  return call_node(parser->formula, "where", &arguments);
}

static Node* statement(Parser* parser) {
  static const char* const kAssignments[] = {"=", "+=", "-=", "*=", "/=", NULL};
  const char* start = parser->at;
  char name[kNameBytes];
  const char* assignment = accept_name(parser, name) ? accept_any(parser, kAssignments) : NULL;
  if (assignment == NULL) parser->at = start;
  Node* value = expression(parser);
  if (assignment == NULL) return value;
  const char sign[] = {assignment[0], '\0'};
  if (sign[0] != '=')
    value = operator_node(parser->formula, sign, value_named(parser, name), value);
  bind(parser, name, value);
  return value;
}

void parse(Formula* formula) {
  /* The table of names is too large for the tests' small stack. */
  static Parser parser;
  parser.formula = formula;
  parser.name_count = 0;
  bind(&parser, "pi", literal_node(formula, REAL, acos(-1)));
  bind(&parser, "inf", literal_node(formula, REAL, INFINITY));
  bind(&parser, "nan", literal_node(formula, REAL, NAN));
  bind(&parser, "False", literal_node(formula, BOOLEAN, 0));
  bind(&parser, "True", literal_node(formula, BOOLEAN, 1));

  char name[kNameBytes];
  parser.at = formula->call.input_names != NULL ? formula->call.input_names : "";
  for (int input = 0; accept_name(&parser, name); ++input, accept(&parser, ","))
    bind(&parser, name, input_node(formula, input));

  for (parser.at = formula->call.body; token_length(&parser) > 0;) {
    if (!accept(&parser, ";") && !accept(&parser, "\n")) formula->outputs[0] = statement(&parser);
  }

  parser.at = formula->call.output_names != NULL ? formula->call.output_names : "";
  for (int output = 0; accept_name(&parser, name); ++output, accept(&parser, ","))
    formula->outputs[output] = value_named(&parser, name);
}
