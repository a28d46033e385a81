// Python's grammar for expressions and assignments. Expressions are read by operator precedence,
// with a stack of our own in place of recursion, so deep nesting needs none of the caller's stack.
#include <algorithm>

#include "core/float_mode.h"
#include "core/layout.h"
#include "lang/functions.h"

namespace tadwise {
namespace {

enum Precedence : int {
  kBracket,  // lower than all, so that only its own closing token ends it
  kConditional,
  kOr,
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

// A construct that is waiting for the value that is now being read.
struct Pending {
  enum class Kind : uint8_t {
    infix,       // operands: the left side
    comparison,  // operands: the left side; and in a chain, the conjunction of the earlier links
    logical_not,
    prefix,
    unary_plus,
    condition,    // after 'if'; operands: the value if true
    alternative,  // after 'else'; operands: the value if true, and the condition
    parenthesis,
    call,
  };

  Kind kind;
  int precedence;
  const Token* token;  // the operator, or the function's name
  Op op = Op::load;
  std::vector<int> operands = {};
  FunctionCall call = {};  // its arguments so far

  // Whether it counts towards kMaxNesting. A run of left-associative operators does not pile up.
  [[nodiscard]] bool nests() const {
    return (kind != Kind::infix && kind != Kind::comparison) || precedence == kPower;
  }
};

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
  using Kind = Pending::Kind;
  static constexpr size_t kMostKeywords = 8;  // of one call; no function takes as many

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

  // Reads operands, and the tokens after each, until nothing is pending and no operator follows.
  int expression() {
    for (int value = operand();;) {
      if (push_infix(value) || push_conditional(value)) {
        value = operand();
        continue;
      }
      value = fold(value, kConditional);
      if (pending_.empty()) return value;
      value = close_bracket(value);
    }
  }

  void push(Pending pending) {
    if (pending.nests() && ++depth_ > kMaxNesting) {
      fail(TADWISE_UNSUPPORTED, "the expression's nesting is deeper than ", kMaxNesting);
    }
    pending_.push_back(std::move(pending));
  }

  Pending pop() {
    Pending last = std::move(pending_.back());
    pending_.pop_back();
    if (last.nests()) --depth_;
    return last;
  }

  [[nodiscard]] bool awaits(Kind kind) const {
    return !pending_.empty() && pending_.back().kind == kind;
  }

  // Pushes prefix operators and opening brackets, up to a number, a name or a call with no
  // value in it.
  int operand() {
    while (true) {
      const Token& token = peek();
      const bool allows_not = pending_.empty() || pending_.back().precedence <= kNot;
      if (allows_not && accept("not")) {
        push({Kind::logical_not, kNot, &token});
      } else if (accept("-") || accept("~")) {
        push({Kind::prefix, kUnary, &token, token.text == "-" ? Op::negate : Op::bit_not});
      } else if (accept("+")) {
        push({Kind::unary_plus, kUnary, &token});
      } else if (accept("(")) {
        push({Kind::parenthesis, kBracket, &token});
      } else if (token.kind == TokenKind::number) {
        return builder_.literal(take().number, token.place);
      } else if (token.kind == TokenKind::name) {
        take();
        if (!accept("(")) return builder_.variable(token);
        push({.kind = Kind::call, .precedence = kBracket, .token = &token, .call = {&token}});
        if (!start_argument()) return add_call(builder_, pop().call);
      } else {
        expected("a name, a number or '('");
      }
    }
  }

  // If an infix operator comes next, takes it with `value` on its left.
  bool push_infix(int value) {
    const Infix* infix = peek().kind == TokenKind::symbol ? find_infix(peek().text) : nullptr;
    if (infix == nullptr) return false;
    const Token& token = take();
    if (infix->precedence != kComparison) {
      // Only ** groups from the right.
      const int left = infix->precedence == kPower ? value : fold(value, infix->precedence);
      push({Kind::infix, infix->precedence, &token, infix->op, {left}});
      return true;
    }
    // a < b < c means a < b and b < c.
    std::vector<int> operands{fold(value, kComparison + 1)};
    if (awaits(Kind::comparison)) operands.push_back(apply(pop(), operands[0]));
    push({Kind::comparison, kComparison, &token, infix->op, operands});
    return true;
  }

  // If the 'if' or the 'else' of a conditional comes next, takes it with `value` before it.
  bool push_conditional(int& value) {
    value = fold(value, kOr);
    if (awaits(Kind::condition)) {
      if (!accept("else")) expected("'else'");
      const Pending condition = pop();
      push({Kind::alternative,
            kConditional,
            condition.token,
            Op::where,
            {condition.operands[0], value}});
      return true;
    }
    const Token& token = peek();
    if (!accept("if")) return false;
    push({Kind::condition, kBracket, &token, Op::where, {value}});
    return true;
  }

  // `value` ends a parenthesis or an argument. Returns the value that is in hand after that.
  int close_bracket(int value) {
    if (awaits(Kind::parenthesis)) {
      if (!accept(")")) expected("')'");
      pop();
      return value;
    }
    FunctionCall& call = pending_.back().call;
    if (call.keywords.empty()) {
      call.arguments.push_back(value);
    } else {
      call.keywords.back().value = value;
    }
    end_argument();
    return start_argument() ? operand() : add_call(builder_, pop().call);
  }

  void end_argument() {
    if (!accept(",") && peek().text != ")") expected("',' or ')'");
  }

  // Reads up to the next value among a call's arguments. If there is none, it takes the closing
  // bracket and returns false.
  bool start_argument() {
    FunctionCall& call = pending_.back().call;
    while (!accept(")")) {
      if (peek().kind != TokenKind::name || tokens_[next_ + 1].text != "=") {
        if (!call.keywords.empty()) expected("a keyword, since one came before");
        return true;
      }
      const Token& name = take();
      take();
      for (const auto& earlier : call.keywords) {
        if (earlier.name->text == name.text) reject(name.place, name, " is given twice");
      }
      if (call.keywords.size() == kMostKeywords) reject(name.place, "there are too many keywords");
      call.keywords.push_back({&name, 0});
      // Misspellings such as `dim=` are read as axes too, so that the refusal can suggest `axis=`.
      if (name.text != "axis" && name.text != "axes" && !name.text.starts_with("dim")) return true;
      call.axes = axes();
      end_argument();
    }
    return false;
  }

  // Reads None, one axis, or a tuple of them.
  WrittenAxes axes() {
    if (peek().text == "None") {
      take();
      return {WrittenAxes::Kind::all};
    }
    if (!accept("(")) return {WrittenAxes::Kind::listed, {axis()}};
    WrittenAxes tuple{WrittenAxes::Kind::listed};
    while (!accept(")")) {
      if (tuple.listed.size() == kMaxRank) reject(peek().place, "there are too many axes");
      tuple.listed.push_back(axis());
      end_argument();
    }
    return tuple;
  }

  int axis() {
    const Place place = peek().place;
    const bool is_negative = !accept("+") && accept("-");
    if (peek().kind > TokenKind::number) expected("an axis, a tuple of axes or None");
    const Token& token = take();
    int term = token.kind == TokenKind::name ? builder_.variable(token)
                                             : builder_.literal(token.number, place);
    if (is_negative) term = builder_.apply(Op::negate, place, {term});
    return axis_number(builder_.term(term), place, "'axis='");
  }

  // Applies the pending operators of at least this precedence, with `value` as the last operand.
  int fold(int value, int least_precedence) {
    while (!pending_.empty() && pending_.back().precedence >= least_precedence)
      value = apply(pop(), value);
    return value;
  }

  int apply(const Pending& pending, int right) {
    const Place place = pending.token->place;
    const std::vector<int>& operands = pending.operands;
    switch (pending.kind) {
      case Kind::infix:
        if (pending.precedence > kAnd)
          return builder_.apply(pending.op, place, {operands[0], right});
        return builder_.apply(pending.op, place,
                              {builder_.truth(operands[0], place), builder_.truth(right, place)});
      case Kind::comparison: {
        const int link = builder_.apply(pending.op, place, {operands[0], right});
        return operands.size() == 1 ? link
                                    : builder_.apply(Op::bit_and, place, {operands[1], link});
      }
      case Kind::logical_not:
        return builder_.apply(Op::bit_not, place, {builder_.truth(right, place)});
      case Kind::prefix: return builder_.apply(pending.op, place, {right});
      case Kind::alternative:
        return builder_.apply(pending.op, place, {operands[1], operands[0], right});
      default: return right;  // a unary plus; brackets are never folded
    }
  }

  std::vector<Token> tokens_;
  size_t next_ = 0;
  std::vector<Pending> pending_;
  int depth_ = 0;  // how many of those nest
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
