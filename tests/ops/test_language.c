#include "support/reference.h"

static void expect_result(const char* names, const char* body, Number wanted) {
  describe("%s", body);
  Array* out = output(TADWISE_F64, SHAPE(1), DENSE);
  const tadwise_tensor inputs[] = {tensor(ARRAY(TADWISE_F64, 3)), tensor(ARRAY(TADWISE_I32, 2))};
  OK(tadwise_element_apply(stream, compile(names, NULL, body), inputs, 2, T(out), 1, &error));
  EXPECT(out, wanted);
}

/* With a = 3.0 and b = 2; the values are Python's. */
TEST(python_syntax_as_people_type_it) {
  const struct {
    const char* body;
    Number wanted;
  } cases[] = {{"-a ** 2", -9},
               {"b ** b ** 3", 256},
               {"2 ** -1 + a * -b", -5.5},
               {"a - b - 1", 0},
               {"1 < b < a < 4", 1},
               {"1 < a < b", 0},
               {"not a == b and b != 0", 1},
               {"1 if a < 0 else 2 if b < 0 else 3", 3},
               {"b | 4 & 12 ^ 1 << b + 1", 14},
               {"10 ** -8", 1e-8},
               {"7 // -2 + 7 % -2 + -7.5 // 2", -9},
               {"2 ** 62 + 2 ** 62 - 2 ** 63", 0},
               {"True + True + ~0", 1},
               {".5 + 1. + 1E-1 * 0 + 1_000 + 0x_F + 0o7 + 0b11 + 00", 1026.5},
               {"1e999", INFINITY},
               {"1e-999", 0},
               {"max(a, b, 7, 1) + min(a, b,)", 9},
               {"t = a\r\n\tt *= b # doubled\r\n  t /= 4; t -= 1;; t;\r\n", 0.5},
               {"(a +\n b) + \\\n 1", 6},
               {"\xEF\xBB\xBF"
                "a\xC2\xA0+\xC2\xA0"
                "b",
                5},
               {"pi = 1; exp = 2; pi + exp", 3},
               {"cos(pi)", -1},
               {"unused = a; b", 2}};
  FOR_CASES(number, COUNT_OF(cases))
    expect_result("a, b", cases[number].body, cases[number].wanted);
}

TEST(names_cannot_disturb_the_generated_code) {
  expect_result("float, threadIdx", "v0 = float; x0 = threadIdx; inputs = v0 - x0; inputs", 1);
  expect_result("\xCE\xB1, \xE5\x8F\x98\xE9\x87\x8F",
                "\xCE\xB1 - \xE5\x8F\x98\xE9\x87\x8F # */ \" \\", 1);
}

TEST(mistakes_are_named) {
  const struct {
    const char *inputs, *outputs, *body, *words;
  } cases[] = {
      {"a, b", NULL, "a && b", "line 1, column 3: '&&' is not part of the language: write 'and'"},
      {"a, b", NULL, "a || b", "write 'or'"},
      {"a", NULL, "!a", "write 'not'"},
      {"a", NULL, "a ? 1 : 0", "a if condition else b"},
      {"a", NULL, "np.exp(a)", "no 'np.'"},
      {"a", NULL, "std::exp(a)", "name alone"},
      {"a", NULL, "a * 1.0f", "write '1.0'"},
      {"a", NULL, "2a", "to multiply, write '*'"},
      {"a", NULL, "a ^ 0.5", "write '**'"},
      {"a", NULL, "a \xE2\x88\x92 1", "ASCII minus"},
      {"a", NULL, "a\xFF", "UTF-8"},
      {"a", NULL, "fabsf(a)", "write 'abs'"},
      {"a", NULL, "true", "write 'True'"},
      {"a", NULL, "t = 1\r\n\xCE\xB1 = t + b", "line 2, column 9: unknown name 'b'"},
      {"a", NULL, "(a + 1", "expected ')', found the end of the text"},
      {"a", NULL, "a +", "expected a name, a number or '('"},
      {"a", NULL, "fmaxf(a, 1)", "write 'fmax'"},
      {"a", NULL, "fminf(a, 1)", "write 'fmin'"},
      {"a", NULL, "10 ** 10 ** 10", "64 bits"},
      {"a", NULL, "a a", "expected an operator"},
      {"a", NULL, "a if a", "expected 'else'"},
      {"a", NULL, "exp(a, a)", "exp takes 1 argument, not 2"},
      {"a", NULL, "clip()", "clip takes 3 arguments, not 0"},
      {"exp", NULL, "exp(1)", "cannot be called"},
      {"a", NULL, "index(a)", "integer literal"},
      {"a", NULL, "18446744073709551616", "64 bits"},
      {"a", NULL, "a + 10 ** 100", "64 bits"},
      {"a", NULL, "1 << 9999999999999", "64 bits"},
      {"a", NULL, "010", "octal"},
      {"a", NULL, "", "expected an expression"},
      {"a", NULL, "y = a", "the last statement is the output"},
      {"a", "y", "a + 1", "expected an assignment"},
      {"a", "y, z", "y = a", "'z' is never assigned"},
      {"a", "y", "y += a", "unknown name 'y'"},
      {"a", "y", "a + 1 = a", "only a name can be assigned"},
      {"a, a", NULL, "a", "in inputs, line 1, column 4: 'a' is listed twice"},
      {"a b", NULL, "a", "expected ','"},
      {"if", NULL, "1", "expected a name"},
      {"nan", NULL, "1", "is a constant"}};
  for (int at = 0; at < COUNT_OF(cases); ++at) {
    describe("%s", cases[at].body);
    tadwise_expr* expr = (tadwise_expr*)&error;
    REFUSED(
        tadwise_expr_compile(cases[at].inputs, cases[at].outputs, cases[at].body, &expr, &error),
        TADWISE_BAD_EXPRESSION, cases[at].words);
    assert_null(expr);
  }
}

static const char* repeated(const char* before, const char* middle, const char* after, int count) {
  char* text = (char*)new_numbers(2 * count + 16);
  char* end = text;
  for (int at = 0; at < count; ++at) end = stpcpy(end, before);
  end = stpcpy(end, middle);
  for (int at = 0; at < count; ++at) end = stpcpy(end, after);
  return text;
}

TEST(limits_are_exact) {
  const struct {
    const char *before, *after;
    int limit;
    const char* words;
  } cases[] = {{"(", ")", 200, "nesting"},    {"-", "", 200, "nesting"},
               {"abs(", ")", 200, "nesting"}, {"a**", "", 200, "nesting"},
               {"not ", "", 200, "nesting"},  {"a if a else ", "", 200, "nesting"},
               {"", " ", 65535, "64 KiB"},    {"a+", "", 2048, "2048 operations"}};
  for (int at = 0; at < COUNT_OF(cases); ++at) {
    describe("%s", cases[at].before);
    tadwise_expr* expr =
        compile("a", NULL, repeated(cases[at].before, "a", cases[at].after, cases[at].limit));
    REFUSED(tadwise_expr_compile(
                "a", NULL, repeated(cases[at].before, "a", cases[at].after, cases[at].limit + 1),
                &expr, &error),
            TADWISE_UNSUPPORTED, cases[at].words);
  }
  char names[256] = "";
  for (int at = 0; at < 32; ++at) sprintf(names + strlen(names), "x%d,", at);
  tadwise_expr* expr = NULL;
  REFUSED(tadwise_expr_compile(names, NULL, "x0", &expr, &error), TADWISE_UNSUPPORTED,
          "32 operands");
}

/* The test's stack is the smallest that the docs promise. */
TEST(the_deepest_and_the_longest_expressions_run) {
  const struct {
    const char *before, *after;
    int count;
    Number wanted;
  } cases[] = {{"(a+a*", ")", 200, 201},
               {"a or a and a<=a|a^a&a<<a+a*(", ")", 150, 1},
               {"max(-a,", ")", 199, 1},
               {"", "+a", 2048, 2049}};
  FOR_CASES(number, COUNT_OF(cases)) {
    const char* body =
        repeated(cases[number].before, "a", cases[number].after, cases[number].count);
    Array* out = output(TADWISE_I32, SHAPE(1), DENSE);
    OK(tadwise_element_apply(stream, compile("a", NULL, body), T(ARRAY(TADWISE_I32, 1)), 1, T(out),
                             1, &error));
    EXPECT(out, cases[number].wanted);
  }
}

TEST(a_long_message_is_cut_at_a_whole_character) {
  tadwise_expr* expr = NULL;
  REFUSED(tadwise_expr_compile("", NULL, repeated("\xE5\x8F\x98", "", "", 900), &expr, &error),
          TADWISE_BAD_EXPRESSION, "unknown name");
  assert_in_range(strlen(error.message), 1021, 1023);
  assert_int_equal((unsigned char)error.message[strlen(error.message) - 1], 0x98);
}

RUN_ON_EVERY_TARGET(ENTRY(python_syntax_as_people_type_it),
                    ENTRY(names_cannot_disturb_the_generated_code), ENTRY(mistakes_are_named),
                    ENTRY(limits_are_exact), ENTRY(the_deepest_and_the_longest_expressions_run),
                    ENTRY(a_long_message_is_cut_at_a_whole_character))
