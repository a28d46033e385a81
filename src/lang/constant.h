// Literals, and Python's arithmetic on them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "ir/operators.h"

namespace tadwise {

// Ordered by promotion.
enum class Kind : uint8_t { boolean, integer, real };

__extension__ using WideInteger = __int128;

struct Constant {
  Kind kind = Kind::integer;
  WideInteger whole = 0;  // of a bool or an integer
  double real = 0;

  static Constant of_bool(bool value) { return {Kind::boolean, value ? 1 : 0, 0}; }
  static Constant of_integer(WideInteger value) { return {Kind::integer, value, 0}; }
  static Constant of_real(double value) { return {Kind::real, 0, value}; }

  [[nodiscard]] double as_real() const {
    return kind == Kind::real ? real : static_cast<double>(whole);
  }
  [[nodiscard]] bool is_true() const { return as_real() != 0; }
  [[nodiscard]] bool fits_64_bits() const { return whole >= INT64_MIN && whole <= UINT64_MAX; }
};

// Nothing where Python would raise, or for an operator that is left to run time. An integer result
// may not fit 64 bits, and is then not exact either.
std::optional<Constant> fold(Op op, std::span<const Constant> arguments);

}  // namespace tadwise
