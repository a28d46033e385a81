#include "lang/lexer.h"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tadwise {
namespace {

constexpr std::string_view kKeywords[] = {"and", "or", "not", "if", "else"};

// Longest first.
constexpr std::string_view kSymbols[] = {
    "**", "//", "<<", ">>", "<=", ">=", "==", "!=", "+=", "-=", "*=", "/=", "+", "-",
    "*",  "/",  "%",  "<",  ">",  "=",  "&",  "|",  "^",  "~",  "(",  ")",  ","};

// A byte-order mark, and the spaces that editors and web pages put in.
constexpr std::string_view kSpaces[] = {" ",      "\t",     "\f",     "\uFEFF", "\u00A0", "\u2002",
                                        "\u2003", "\u2009", "\u200B", "\u202F", "\u3000"};

struct Habit {
  std::string_view text;
  std::string_view advice;
};
constexpr Habit kHabits[] = {
    {"&&", "write 'and'"},
    {"||", "write 'or'"},
    {"!", "write 'not'"},
    {"?", "write 'a if condition else b', or where(condition, a, b)"},
    {"::", "write a function's name alone, as in exp(x)"},
    {"/*", "start a comment with '#'"},
    {"[",
     "for elements by their index, write gather(x, i, axis=0); for several axes, write axis=(0, "
     "1); and for a range, slice the tensor before the call"},
    {"@", "there are no matrix products; '*' multiplies elements"},
    {"\u2212", "write the ASCII minus sign '-'"},
    {"\u2013", "write the ASCII minus sign '-'"},
    {"\u2014", "write the ASCII minus sign '-'"},
    {"\u00D7", "write '*'"},
    {"\u00B7", "write '*'"},
    {"\u22C5", "write '*'"},
    {"\u2217", "write '*'"},
    {"\u00F7", "write '/'"},
    {"\u2264", "write '<='"},
    {"\u2265", "write '>='"},
    {"\u2260", "write '!='"},
    {"\u00B2", "write '** 2'"},
    {"\u00B3", "write '** 3'"},
    {"\u221A", "write sqrt(x)"},
    {"\u221E", "write 'inf'"},
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z'); }

int digit_value(char c) {
  if (is_digit(c)) return c - '0';
  return is_letter(c) && c != '_' ? (c | 0x20) - 'a' + 10 : 99;
}

// Whether a decimal that is out of a double's range is too large, not too small.
bool is_huge(std::string_view decimal) {
  const size_t e = std::min(decimal.find('e'), decimal.size());
  const auto point = static_cast<double>(std::min(decimal.find('.'), e));
  double exponent = 0;
  for (const char c : decimal.substr(e)) exponent = is_digit(c) ? exponent * 10 + (c - '0') : 0;
  if (decimal.find('-') != std::string_view::npos) exponent = -exponent;
  return point - static_cast<double>(decimal.find_first_not_of("0.")) + exponent > 0;
}

class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) {}

  std::vector<Token> run() {
    while (!rest_.empty()) step();
    tokens_.push_back({TokenKind::end_of_text, {}, place_, {}});
    return std::move(tokens_);
  }

 private:
  [[nodiscard]] char peek(size_t ahead = 0) const {
    return ahead < rest_.size() ? rest_[ahead] : '\0';
  }

  void advance(size_t bytes) {
    for (const char c : rest_.substr(0, bytes)) place_.column += (c & 0xC0) != 0x80 ? 1 : 0;
    rest_.remove_prefix(bytes);
  }

  void emit(TokenKind kind, size_t bytes, Constant number = {}) {
    tokens_.push_back({kind, rest_.substr(0, bytes), place_, number});
    advance(bytes);
  }

  [[nodiscard]] size_t space_at(size_t at) const {
    for (const std::string_view space : kSpaces) {
      if (rest_.substr(at).starts_with(space)) return space.size();
    }
    return 0;
  }

  [[nodiscard]] const Habit* habit_at(size_t at) const {
    if (rest_.substr(at).starts_with("!=")) return nullptr;
    for (const Habit& habit : kHabits) {
      if (rest_.substr(at).starts_with(habit.text)) return &habit;
    }
    return nullptr;
  }

  // The length of the UTF-8 character at `at`.
  [[nodiscard]] size_t character_at(size_t at) const {
    const auto lead = static_cast<unsigned char>(peek(at));
    const auto second = static_cast<unsigned char>(peek(at + 1));
    if (lead < 0x80) return 1;
    const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    bool valid = lead >= 0xC2 && lead <= 0xF4 && !(lead == 0xE0 && second < 0xA0) &&
                 !(lead == 0xED && second > 0x9F) && !(lead == 0xF0 && second < 0x90) &&
                 !(lead == 0xF4 && second > 0x8F);
    for (size_t next = 1; next < length; ++next) valid &= (peek(at + next) & 0xC0) == 0x80;
    if (!valid) reject(place_, "the text is not valid UTF-8");
    return length;
  }

  // Any character beyond ASCII may be part of a name, but for the spaces and signs above.
  [[nodiscard]] bool is_name_character(size_t at) const {
    const char c = peek(at);
    if ((c & 0x80) == 0) return is_letter(c) || is_digit(c);
    return space_at(at) == 0 && habit_at(at) == nullptr;
  }

  void new_line(bool ends_statement) {
    const size_t bytes = rest_.starts_with("\r\n") ? 2 : 1;
    ends_statement ? emit(TokenKind::end_of_statement, bytes) : advance(bytes);
    place_ = {place_.line + 1, 1};
  }

  void step() {
    const char c = peek();
    if (c == '\n' || c == '\r') return new_line(depth_ == 0);
    if (c == '\\' && (peek(1) == '\n' || peek(1) == '\r')) {
      advance(1);
      return new_line(false);
    }
    if (const size_t space = space_at(0); space > 0) return advance(space);
    if (c == '#') return advance(std::min(rest_.find_first_of("\r\n"), rest_.size()));
    if (c == ';') return emit(TokenKind::end_of_statement, 1);
    if (is_digit(c) || (c == '.' && is_digit(peek(1)))) return number();
    if (is_name_character(0)) return name();
    if (c == '.') reject_attribute();
    if (const Habit* habit = habit_at(0)) {
      reject(place_, "'", habit->text, "' is not part of the language: ", habit->advice);
    }
    for (const std::string_view symbol : kSymbols) {
      if (!rest_.starts_with(symbol)) continue;
      depth_ += c == '(' ? 1 : c == ')' && depth_ > 0 ? -1 : 0;
      return emit(TokenKind::symbol, symbol.size());
    }
    if (c < ' ' || c == 0x7F) reject(place_, "unexpected control character ", int{c});
    reject(place_, "unexpected character '", c, "'");
  }

  // For np.exp(x) and for x.mean().
  [[noreturn]] void reject_attribute() const {
    constexpr size_t kLongestFunction = 16;
    size_t length = 0;
    while (length < kLongestFunction && (is_letter(peek(1 + length)) || is_digit(peek(1 + length))))
      ++length;
    const bool is_call = length > 0 && peek(1 + length) == '(';
    reject(place_, "'.' is not part of the language: write a function's name alone, as in ",
           is_call ? rest_.substr(1, length) : "exp", "(x), with no 'np.' or 'x.' before it");
  }

  void name() {
    size_t length = 0;
    while (is_name_character(length)) length += character_at(length);
    const bool keyword = std::ranges::count(kKeywords, rest_.substr(0, length)) > 0;
    emit(keyword ? TokenKind::symbol : TokenKind::name, length);
  }

  // Appends the digits at `at` to `digits`; an underscore may stand before any but the first.
  size_t read_digits(size_t at, int base, std::string& digits, bool after_prefix = false) const {
    for (bool first = !after_prefix;; first = false) {
      const size_t digit = at + (peek(at) == '_' && !first ? 1 : 0);
      if (digit_value(peek(digit)) >= base) return at;
      digits += peek(digit);
      at = digit + 1;
    }
  }

  void number() {
    const char marker = peek() == '0' ? static_cast<char>(peek(1) | 0x20) : '\0';
    const int base = marker == 'x' ? 16 : marker == 'o' ? 8 : marker == 'b' ? 2 : 10;
    std::string digits;
    size_t length = read_digits(base == 10 ? 0 : 2, base, digits, base != 10);
    const size_t whole_length = length;
    if (base == 10 && peek(length) == '.') length = read_digits(length + 1, 10, digits += '.');
    if (base == 10 && (peek(length) | 0x20) == 'e') {
      const size_t sign = peek(length + 1) == '-' || peek(length + 1) == '+' ? 1 : 0;
      if (is_digit(peek(length + 1 + sign))) {
        digits += peek(length + 1) == '-' ? "e-" : "e";
        length = read_digits(length + 1 + sign, 10, digits);
      }
    }
    if (digits.empty()) reject(place_, "expected digits after '", rest_.substr(0, length), "'");
    if (is_name_character(length)) reject_suffix(length);
    emit(TokenKind::number, length, length == whole_length ? integer(digits, base) : real(digits));
  }

  [[noreturn]] void reject_suffix(size_t length) const {
    const std::string_view number = rest_.substr(0, length);
    if (std::string_view("fFlLuUdD").find(peek(length)) != std::string_view::npos &&
        !is_name_character(length + 1)) {
      reject(place_, "numbers take no suffix: write '", number, "'");
    }
    reject(place_, "malformed number after '", number, "'; to multiply, write '*'");
  }

  [[nodiscard]] Constant integer(const std::string& digits, int base) const {
    Constant value;
    for (const char digit : digits) {
      value.whole = value.whole * base + digit_value(digit);
      if (!value.fits_64_bits()) reject(place_, "the integer does not fit 64 bits; write a float");
    }
    if (base == 10 && digits[0] == '0' && value.whole != 0) {
      reject(place_, "an integer may not start with 0; for octal, write '0o'");
    }
    return value;
  }

  static Constant real(const std::string& digits) {
    double value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      value = is_huge(digits) ? HUGE_VAL : 0;
    }
    return Constant::of_real(value);
  }

  std::string_view rest_;
  Place place_;
  int depth_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

void append(std::string& text, const Token& token) {
  if (token.kind == TokenKind::end_of_text) {
    text += "the end of the text";
  } else if (token.kind == TokenKind::end_of_statement) {
    text += "the end of the statement";
  } else {
    text += concat('\'', token.text, '\'');
  }
}

std::vector<Token> tokenize(std::string_view text) { return Lexer(text).run(); }

}  // namespace tadwise
