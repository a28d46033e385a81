// The random numbers of expressions, as both back ends define them. NVRTC compiles this file too,
// so it is C++17 and includes only scalar.h.
//
// They come from Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
// 1, 2, 3", 2011), which scrambles a counter of four words under a key of two. It has no state, so
// any thread can draw any element's number.
#pragma once

#include "core/scalar.h"

namespace tw {

constexpr int kPhiloxRounds = 10;
constexpr u32 kPhiloxMultipliers[2] = {0xD2511F53U, 0xCD9E8D57U};
// What the key's words grow by after each round.
constexpr u32 kPhiloxKeySteps[2] = {0x9E3779B9U, 0xBB67AE85U};

struct PhiloxWords {
  u32 first;
  u32 second;
  u32 third;
  u32 fourth;
};

TW_FN PhiloxWords philox(PhiloxWords words, u64 key) {
  constexpr u64 kFirstMultiplier = kPhiloxMultipliers[0];
  constexpr u64 kThirdMultiplier = kPhiloxMultipliers[1];
  constexpr u32 kLowStep = kPhiloxKeySteps[0];
  constexpr u32 kHighStep = kPhiloxKeySteps[1];
  auto low_key = static_cast<u32>(key);
  auto high_key = static_cast<u32>(key >> 32);
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const u64 of_first = kFirstMultiplier * words.first;
    const u64 of_third = kThirdMultiplier * words.third;
    words = {static_cast<u32>(of_third >> 32) ^ words.second ^ low_key, static_cast<u32>(of_third),
             static_cast<u32>(of_first >> 32) ^ words.fourth ^ high_key,
             static_cast<u32>(of_first)};
    low_key += kLowStep;
    high_key += kHighStep;
  }
  return words;
}

// ((word >> 9) + 0.5) / 2^23. The word's top bits become those of a float from 1 to 2, and the
// subtraction is exact.
TW_FN f32 uniform_of_word(u32 word) {
  return bit_cast<f32>(0x3F800000U | word >> 9) - (1 - 0x1p-24F);
}

// Four consecutive counters share one block of Philox.
TW_FN f32 uniform(u64 seed, u64 counter) {
  const u64 block = counter / 4;
  const PhiloxWords words =
      philox({static_cast<u32>(block), static_cast<u32>(block >> 32), 0, 0}, seed);
  const bool is_odd = (counter & 1) != 0;
  const u32 early = is_odd ? words.second : words.first;
  const u32 late = is_odd ? words.fourth : words.third;
  return uniform_of_word((counter & 2) != 0 ? late : early);
}

}  // namespace tw
