// The operators by which lanes are folded. Each has:
//   Lane            the type of one lane
//   identity()      the lane that changes nothing
//   combine(a, b)   for lanes and for vectors of them
//   kIsIdempotent   true if taking an element twice does no harm, so overlapping loads need no mask
//   kIsCommon       true if it is worth the larger, faster loops for very short rows
#pragma once

#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class T>
struct Add {
  using Lane = T;
  static constexpr bool kIsIdempotent = false;
  static constexpr bool kIsCommon = !tw::kSame<T, tw::u64>;

  TADWISE_INLINE static T identity() { return 0; }
  template <class V>
  TADWISE_INLINE static V combine(V a, V b) {
    return a + b;
  }
};

template <class T>
struct Multiply {
  using Lane = T;
  static constexpr bool kIsIdempotent = false;
  static constexpr bool kIsCommon = false;

  TADWISE_INLINE static T identity() { return 1; }
  template <class V>
  TADWISE_INLINE static V combine(V a, V b) {
    return a * b;
  }
};

// Over floats, it may miss a NaN, and its identity is the lowest finite value. That suits the
// softmax, where a NaN shows in the sum, and where -inf as a row's maximum would make NaNs.
template <class T>
struct Max {
  using Lane = T;
  static constexpr bool kIsIdempotent = true;
  static constexpr bool kIsCommon = true;

  TADWISE_INLINE static T identity() {
    if constexpr (tw::kIsReal<T>) {
      return -tw::real::largest<T>();
    } else {
      return tw::kLowest<T>;
    }
  }
  template <class V>
  TADWISE_INLINE static V combine(V a, V b) {
    return max(a, b);
  }
};

// This is tw::CompensatedSum::end_batch, for vectors.
TADWISE_INLINE void end_batch(Vector<double>& total, Vector<double>& batch) {
  const Vector<double> rounded = total + batch;
  const Vector<double> left_out = batch - (rounded - total);
  batch = abs(left_out) <= tw::real::largest<double>() ? left_out : Vector<double>{};
  total = rounded;
}

// Combines four vectors as a tree, so that each waits for fewer of the others.
template <class Monoid, class V>
TADWISE_INLINE V combine_four(V a, V b, V c, V d) {
  return Monoid::combine(Monoid::combine(a, b), Monoid::combine(c, d));
}

// For a vector that overlaps the one before it: keeps the last `fresh` lanes, and puts the identity
// in the others.
template <class Monoid, class V>
TADWISE_INLINE V keep_last(V lanes, int fresh) {
  if constexpr (Monoid::kIsIdempotent) return lanes;
  constexpr int kCount = kLanesOf<V>;
  using Number = std::make_signed_t<tw::BitsOf<LaneOf<V>>>;
  return lane_numbers<Number, kCount>() >= static_cast<Number>(kCount - fresh)
             ? lanes
             : splat<LaneOf<V>, kCount>(Monoid::identity());
}

// Combines the vector's two halves, again and again, until it has at most Count lanes.
template <class Monoid, int Count, class V>
TADWISE_INLINE auto fold_halves(V lanes) {
  constexpr int kHalf = kLanesOf<V> / 2;
  if constexpr (kLanesOf<V> <= Count) {
    return lanes;
  } else {
    Vector<LaneOf<V>, kHalf> halves[2];
    store(halves, lanes);
    return fold_halves<Monoid, Count>(Monoid::combine(halves[0], halves[1]));
  }
}

// Folds all of a vector's lanes to one.
template <class Monoid, class V>
TADWISE_INLINE LaneOf<V> fold_lanes(V lanes) {
  const auto two = fold_halves<Monoid, 2>(lanes);
  return Monoid::combine(LaneOf<V>{two[0]}, LaneOf<V>{two[1]});
}

}  // namespace tadwise::cpu::TADWISE_ISA
