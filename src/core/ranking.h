// The order in which top-k and the sampler rank a row's elements, as both back ends define it.
// NVRTC compiles this file too, so it is C++17 and includes only scalar.h.
//
// Elements rank by falling value, and equal ones by rising position. NaN counts as larger than
// every number, and -0 equals +0. With Smallest, they rank by rising value instead.
//
// The sampler applies its filters in this order, and the first element passes them all:
//   top_k   keeps the first top_k elements. It keeps all if it is 0 or less.
//   top_p   keeps the shortest prefix of those whose share of their probability reaches top_p. It
//           keeps all unless it is below 1, and so if it is NaN.
//   min_p   keeps those with exp(logit - max) >= min_p. It keeps all unless it is above 0.
// The token is the kept element with the largest (logit - max) - log(-log(uniform(seed, counter))),
// which is the Gumbel-max trick. A row whose first element is not finite gives -1.
#pragma once

#include "core/scalar.h"

namespace tw {

// Flips all but the sign bit of a positive float. Larger floats then have lower bits, and doing it
// again gives the float back.
template <class Bits>
TW_FN Bits flip_positive(Bits bits) {
  using Signed = Either<sizeof(Bits) == 8, i64, i32>;
  const auto if_negative = static_cast<Bits>(static_cast<Signed>(bits) >> (8 * sizeof(Bits) - 1));
  return bits ^ (~if_negative & ~Bits{0} >> 1);
}

// An unsigned integer that is lower for a value that ranks earlier, and equal for equal values.
template <bool Smallest, class T>
TW_FN BitsOf<T> rank_key(T value) {
  using Key = BitsOf<T>;
  Key falling = 0;
  if constexpr (kIsReal<T>) {
    // Adding 0 turns -0 into +0.
    // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself
    falling = value != value ? 0 : flip_positive(bit_cast<Key>(value + 0));
  } else {
    falling = static_cast<Key>(value) ^ static_cast<Key>(kHighest<T>);
  }
  return Smallest ? ~falling : falling;
}

// The value that has this key: +0 for either zero, and one NaN for all.
template <bool Smallest, class T>
TW_FN T value_of_key(BitsOf<T> key) {
  const BitsOf<T> falling = Smallest ? ~key : key;
  if constexpr (kIsReal<T>) {
    return bit_cast<T>(flip_positive(falling));
  } else {
    return static_cast<T>(falling ^ static_cast<BitsOf<T>>(kHighest<T>));
  }
}

// `uniform` lies between 2^-24 and 1 - 2^-24, so the Gumbel noise lies between -2.82 and 16.64. A
// logit that is further than this below the largest is never drawn.
constexpr f32 kGumbelRange = 19.5F;

}  // namespace tw
