// Gives a reducer several elements at once, at positions `first`, `first + step` and so on. Some
// reducers then take fewer instructions for each. There are at most kBatchLength of them.
#pragma once

#include "collective/reducers.cuh"

namespace tw {

template <class Reducer, class T, int Count>
TW_FN void add_all(Reducer& reducer, const T (&values)[Count], Index first, Index step) {
  TW_UNROLL
  for (int i = 0; i < Count; ++i) reducer.add(values[i], first + i * step);
}

template <class T, int Count>
TW_FN T largest_of(const T (&values)[Count]) {
  T largest = values[0];
  TW_UNROLL
  for (int i = 1; i < Count; ++i) largest = Extreme<true>::combine(largest, values[i]);
  return largest;
}

// This has the same form as the maximum in a SumExp, so a kernel that has both computes it once.
template <class T, int Count>
TW_FN void add_all(Fold<T, Extreme<true>>& largest, const T (&values)[Count], Index first,
                   Index /*step*/) {
  largest.add(largest_of(values), first);
}

// Only the first element can be the origin.
template <class T, int Count>
TW_FN void add_all_moments(Moments& moments, const T (&values)[Count], f64 scale) {
  if (moments.count == 0) moments.origin = values[0] * scale;
  TW_UNROLL
  for (int i = 0; i < Count; ++i) moments.add_to_started(values[i] * scale);
}

template <bool IsLong, int Count>
TW_FN void add_all(Accumulated<Moments, IsLong>& variance, const f32 (&values)[Count],
                   Index /*first*/, Index /*step*/) {
  add_all_moments(variance.state, values, 1);
}

template <bool IsLong, int Count>
TW_FN void add_all(Accumulated<PreciseMoments, IsLong>& variance, const f64 (&values)[Count],
                   Index /*first*/, Index /*step*/) {
  PreciseMoments& moments = variance.state;
  bool needs_scale = false;
  TW_UNROLL
  for (int i = 0; i < Count; ++i) needs_scale |= needs_lower_scale(values[i], moments.scale);
  if (needs_scale) moments = moments.at_scale(kScaleStep);
  add_all_moments(moments.recent, values, moments.scale);
}

// Only the largest element can move the origin, so there is one branch for them all.
template <class T, int Count>
TW_FN void add_all(LogSumExp<T>& sum, const T (&values)[Count], Index /*first*/, Index /*step*/) {
  sum.make_room_for(largest_of(values));
  TW_UNROLL
  for (int i = 0; i < Count; ++i) sum.batch += fast_exp(values[i] - sum.origin);
}

template <class T, int Count>
TW_FN void add_all(SumExp<T>& sum, const T (&values)[Count], Index first, Index step) {
  add_all(sum.terms, values, first, step);
  sum.max = real::max(sum.max, largest_of(values));
}

// A narrow integer leaves room in a word for its number among the elements. With that in the low
// bits, a plain maximum or minimum finds the first winner.
template <class T, bool Largest, int Count>
TW_FN void add_all(ArgExtreme<T, Largest, true>& winner, const T (&values)[Count], Index first,
                   Index step) {
  constexpr int kBits = 5;
  constexpr int kFlip = Largest ? (1 << kBits) - 1 : 0;  // makes earlier elements the larger
  static_assert(Count <= 1 << kBits);
  i32 best = Extreme<Largest>::template identity<i32>();
  TW_UNROLL
  for (int i = 0; i < Count; ++i)
    best =
        Extreme<Largest>::combine(best, static_cast<i32>(values[i]) * (1 << kBits) + (i ^ kFlip));
  winner.add(static_cast<T>(best >> kBits), first + ((best ^ kFlip) & ((1 << kBits) - 1)) * step);
}

// Each of `results` has an element for each reducer of the list.
template <int Reducers, class Earlier, class Element, class Last, class Results, int Count>
TW_FN void add_all(ReducerList<Reducers, Earlier, Element, Last>& list,
                   const Results (&results)[Count], Index first, Index step) {
  if constexpr (Reducers > 1) add_all(list.earlier, results, first, step);
  Element values[Count];
  TW_UNROLL
  for (int i = 0; i < Count; ++i) values[i] = from_bits<Element>(results[i].bits[Reducers - 1]);
  add_all(list.last, values, first, step);
}

}  // namespace tw
