#pragma once

#include <cstdint>

namespace tadwise {

// Of counts, which are not negative. Small calls mostly get by without the division.
constexpr int64_t divide_up(int64_t a, int64_t b) {
  return a <= b ? (a > 0 ? 1 : 0) : (a + b - 1) / b;
}
constexpr int64_t round_up(int64_t a, int64_t b) { return (a + b - 1) / b * b; }

}  // namespace tadwise
