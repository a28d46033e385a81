#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tadwise {

// A 128-bit digest that tells programs and files apart. It detects accidents, not attacks.
class Hash {
 public:
  Hash& add(uint64_t word) {
    low_ = mix(low_ ^ word) + high_;
    high_ = mix(high_ + word + 0x9E3779B97F4A7C15) ^ low_;
    return *this;
  }

  Hash& add(std::string_view bytes) {
    for (size_t at = 0; at < bytes.size(); at += 8) {
      uint64_t word = 0;
      std::memcpy(&word, bytes.data() + at, std::min<size_t>(8, bytes.size() - at));
      add(word);
    }
    return add(bytes.size());
  }

  [[nodiscard]] std::array<uint64_t, 2> digest() const { return {low_, high_}; }

 private:
  // SplitMix64's finaliser.
  static uint64_t mix(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
  }

  uint64_t low_ = 1;
  uint64_t high_ = 2;
};

}  // namespace tadwise
