#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "lang/constant.h"

namespace tadwise {

// Both count from 1; a column counts characters, not bytes.
struct Place {
  int line = 1;
  int column = 1;
};

template <class... Parts>
[[noreturn]] void reject(Place place, const Parts&... parts) {
  fail(TADWISE_BAD_EXPRESSION, "line ", place.line, ", column ", place.column, ": ", parts...);
}

enum class TokenKind : uint8_t { name, number, symbol, end_of_statement, end_of_text };

struct Token {
  TokenKind kind;
  std::string_view text;  // keywords are symbols
  Place place;
  Constant number;
};
void append(std::string& text, const Token& token);

// Ends with an `end_of_text`. Newlines inside brackets do not end a statement.
std::vector<Token> tokenize(std::string_view text);

}  // namespace tadwise
