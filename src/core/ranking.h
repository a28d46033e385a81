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

// An unsigned integer that is lower for a value that ranks earlier, and equal for equal values.
template <bool Smallest, class T>
TW_FN BitsOf<T> rank_key(T value) {
  using Key = BitsOf<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  Key rising = bit_cast<Key>(value);
  if constexpr (kIsReal<T>) {
    // Adding 0 turns -0 into +0.
    rising = bit_cast<Key>(value + 0);
    rising = value != value ? ~Key{0} : (rising & kSign) != 0 ? ~rising : rising | kSign;
  } else if constexpr (kIsSigned<T>) {
    rising ^= kSign;
  }
  return Smallest ? rising : ~rising;
}

// The value that has this key: +0 for either zero, and one NaN for all.
template <bool Smallest, class T>
TW_FN T value_of_key(BitsOf<T> key) {
  using Key = BitsOf<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const Key rising = Smallest ? key : ~key;
  if constexpr (kIsReal<T>) {
    return bit_cast<T>((rising & kSign) != 0 ? rising ^ kSign : ~rising);
  } else {
    return bit_cast<T>(kIsSigned<T> ? rising ^ kSign : rising);
  }
}

// `uniform` lies between 2^-24 and 1 - 2^-24, so the Gumbel noise lies between -2.82 and 16.64. A
// logit that is further than this below the largest is never drawn.
constexpr f32 kGumbelRange = 19.5F;

}  // namespace tw
