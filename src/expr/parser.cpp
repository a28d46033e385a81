// Python's grammar for expressions and assignments, by precedence climbing.
#include <algorithm>

#include "core/float_mode.h"
#include "core/layout.h"
#include "expr/graph_builder.h"

namespace tadwise {
namespace {

enum Precedence : int {
  kOr = 1,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kUnary,
  kPower
};

struct Infix {
  std::string_view symbol;
  Op op;
  int precedence;
};
constexpr Infix kInfixes[] = {
    {"or", Op::bit_or, kOr},         {"and", Op::bit_and, kAnd},
    {"<", Op::less, kComparison},    {"<=", Op::less_equal, kComparison},
    {">", Op::greater, kComparison}, {">=", Op::greater_equal, kComparison},
    {"==", Op::equal, kComparison},  {"!=", Op::not_equal, kComparison},
    {"|", Op::bit_or, kBitOr},       {"^", Op::bit_xor, kBitXor},
    {"&", Op::bit_and, kBitAnd},     {"<<", Op::shift_left, kShift},
    {">>", Op::shift_right, kShift}, {"+", Op::add, kSum},
    {"-", Op::subtract, kSum},       {"*", Op::multiply, kProduct},
    {"/", Op::divide, kProduct},     {"//", Op::floor_divide, kProduct},
    {"%", Op::modulo, kProduct},     {"**", Op::pow, kPower},
};

const Infix* find_infix(std::string_view symbol) {
  const auto* found = std::ranges::find(kInfixes, symbol, &Infix::symbol);
  return found == std::end(kInfixes) ? nullptr : found;
}

class Parser {
 public:
  Parser(std::string_view body, GraphBuilder& builder)
      : tokens_(tokenize(body)), builder_(builder) {}

  // Returns the last statement's value if that is a bare expression, or else -1.
  int statements(bool ends_in_expression) {
    int bare = -1;
    Place bare_place;
    while (true) {
      while (peek().kind == TokenKind::end_of_statement) take();
      if (bare >= 0 && (peek().kind != TokenKind::end_of_text || !ends_in_expression)) {
        reject(bare_place, "expected an assignment: this value is not used");
      }
      if (peek().kind == TokenKind::end_of_text) break;
      bare_place = peek().place;
      bare = assignment() ? -1 : expression();
      if (peek().text == "=") reject(peek().place, "only a name can be assigned; '==' compares");
      if (peek().kind < TokenKind::end_of_statement) expected("an operator or the statement's end");
    }
    if (ends_in_expression && bare < 0) {
      expected("an expression (with no output names, the last statement is the output)");
    }
    return bare;
  }

 private:
  // Counts a level of recursion for as long as it lives.
  class Nested {
   public:
    explicit Nested(int& depth) : depth_(depth) {
      if (++depth_ > kMaxNesting) {
        fail(TADWISE_UNSUPPORTED, "the expression's nesting is deeper than ", kMaxNesting);
      }
    }
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] const Token& peek() const { return tokens_[next_]; }
  const Token& take() { return tokens_[next_++]; }

  bool accept(std::string_view symbol) {
    const bool found = peek().kind == TokenKind::symbol && peek().text == symbol;
    if (found) take();
    return found;
  }

  [[noreturn]] void expected(std::string_view what) const {
    reject(peek().place, "expected ", what, ", found ", peek());
  }

  bool assignment() {
    if (peek().kind != TokenKind::name) return false;
    const std::string_view sign = tokens_[next_ + 1].text;
    const bool updates = sign == "+=" || sign == "-=" || sign == "*=" || sign == "/=";
    if (sign != "=" && !updates) return false;
    const Token& name = take();
    const Place place = take().place;
    int value = expression();
    if (updates) {
      value = builder_.apply(find_infix(sign.substr(0, 1))->op, place,
                             {builder_.variable(name), value});
    }
    builder_.assign(name, value);
    return true;
  }

  int expression() {
    const int value = operation(kOr);
    const Place place = peek().place;
    if (!accept("if")) return value;
    const Nested nested(depth_);
    const int condition = operation(kOr);
    if (!accept("else")) expected("'else'");
    return builder_.apply(Op::where, place, {condition, value, expression()});
  }

  [[nodiscard]] const Infix* next_infix() const {
    return peek().kind == TokenKind::symbol ? find_infix(peek().text) : nullptr;
  }

  int operation(int least_precedence) {
    int left = prefixed(least_precedence);
    for (const Infix* infix = next_infix();
         infix != nullptr && infix->precedence >= least_precedence; infix = next_infix()) {
      if (infix->precedence == kComparison) {
        left = comparisons(left);
        continue;
      }
      const Place place = take().place;
      int right =
          infix->precedence == kPower ? nested_operation(kUnary) : operation(infix->precedence + 1);
      if (infix->precedence <= kAnd) {
        left = builder_.truth(left, place);
        right = builder_.truth(right, place);
      }
      left = builder_.apply(infix->op, place, {left, right});
    }
    return left;
  }

  int nested_operation(int least_precedence) {
    const Nested nested(depth_);
    return operation(least_precedence);
  }

  // a < b < c means a < b and b < c.
  int comparisons(int left) {
    int all = -1;
    for (const Infix* infix = next_infix(); infix != nullptr && infix->precedence == kComparison;
         infix = next_infix()) {
      const Place place = take().place;
      const int right = operation(kComparison + 1);
      const int link = builder_.apply(infix->op, place, {left, right});
      all = all < 0 ? link : builder_.apply(Op::bit_and, place, {all, link});
      left = right;
    }
    return all;
  }

  int prefixed(int least_precedence) {
    const Place place = peek().place;
    if (least_precedence <= kNot && accept("not")) {
      return builder_.apply(Op::bit_not, place, {builder_.truth(nested_operation(kNot), place)});
    }
    if (accept("-")) return builder_.apply(Op::negate, place, {nested_operation(kUnary)});
    if (accept("~")) return builder_.apply(Op::bit_not, place, {nested_operation(kUnary)});
    if (accept("+")) return nested_operation(kUnary);
    return atom();
  }

  int atom() {
    if (peek().kind == TokenKind::number) {
      const Token& number = take();
      return builder_.literal(number.number, number.place);
    }
    if (peek().kind == TokenKind::name) {
      const Token& name = take();
      return accept("(") ? call(name) : builder_.variable(name);
    }
    if (!accept("(")) expected("a name, a number or '('");
    const Nested nested(depth_);
    const int value = expression();
    if (!accept(")")) expected("')'");
    return value;
  }

  int call(const Token& function) {
    const Nested nested(depth_);
    std::vector<int> arguments;
    while (!accept(")")) {
      arguments.push_back(expression());
      if (!accept(",") && peek().text != ")") expected("',' or ')'");
    }
    return builder_.call(function, arguments);
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  int depth_ = 0;
  GraphBuilder& builder_;
};

std::vector<Token> parse_names(std::string_view list, const char* what) {
  std::vector<Token> names;
  try {
    bool wants_name = true;
    for (const Token& token : tokenize(list)) {
      if (token.kind >= TokenKind::end_of_statement && token.text != ";") continue;
      if (wants_name ? token.kind != TokenKind::name : token.text != ",") {
        reject(token.place, wants_name ? "expected a name" : "expected ','", ", found ", token);
      }
      wants_name = !wants_name;
      if (wants_name) continue;
      if (std::ranges::count(names, token.text, &Token::text) > 0) {
        reject(token.place, token, " is listed twice");
      }
      names.push_back(token);
      if (names.size() > kMaxOperands) break;
    }
  } catch (const Error& error) {
    fail(error.status(), "in ", what, ", ", error.what());
  }
  return names;
}

}  // namespace

Graph parse(std::string_view inputs, std::string_view outputs, std::string_view body) {
  if (std::max({inputs.size(), outputs.size(), body.size()}) > kMaxTextBytes) {
    fail(TADWISE_UNSUPPORTED, "the text is longer than ", kMaxTextBytes, " bytes (64 KiB)");
  }
  const DefaultFloatMode float_mode;
  const std::vector<Token> input_names = parse_names(inputs, "inputs");
  const std::vector<Token> output_names = parse_names(outputs, "outputs");
  if (input_names.size() + std::max<size_t>(output_names.size(), 1) > kMaxOperands) {
    fail(TADWISE_UNSUPPORTED, "there are more than ", kMaxOperands,
         " operands (inputs and outputs)");
  }

  GraphBuilder builder;
  for (const Token& name : input_names) builder.declare_input(name);
  const int bare = Parser(body, builder).statements(output_names.empty());
  if (bare >= 0) builder.add_result(bare);
  for (const Token& name : output_names) {
    if (!builder.is_assigned(name.text)) {
      fail(TADWISE_BAD_EXPRESSION, "the output ", name, " is never assigned");
    }
    builder.add_result(builder.variable(name), name.text);
  }
  return builder.finish();
}

}  // namespace tadwise
