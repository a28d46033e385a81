#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tadwise {

// Divides counts, which are not negative, and rounds up. Small calls mostly get by without the
// division.
constexpr int64_t divide_up(int64_t a, int64_t b) {
  return a <= b ? (a > 0 ? 1 : 0) : (a + b - 1) / b;
}
constexpr int64_t round_up(int64_t a, int64_t b) { return (a + b - 1) / b * b; }

// The nearest powers of two that are at least and at most `a`, but between 1 and 2^30.
constexpr int power_of_two_above(int64_t a) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min<int64_t>(a, 1 << 30))));
}
constexpr int power_of_two_below(int64_t a) {
  return static_cast<int>(
      std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(a, 1, 1 << 30))));
}

}  // namespace tadwise
