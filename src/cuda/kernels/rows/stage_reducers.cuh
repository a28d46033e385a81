// The reducers of a row that is held on the chip. A thread has few elements and can pass over them
// twice, so sum_exp, and the sums, means and variances of f32 values, take less arithmetic here.
// The other reducers are those of collective/reducers.cuh. plan/row_program.cpp rewrites a program
// to give these reducers the arguments that they expect.
#pragma once

#include "collective/reducers.cuh"
#include "collective/warp.cuh"

namespace tw {

// A sum of exp(x - max). Each thread first finds the maximum of its own elements, and then adds up
// their terms. Two such states merge by scaling the sum with the lower maximum down to the higher
// one (the online softmax of Milakov and Gimelshein, 2018).
template <class T>
struct TermSum {
  T max = -real::largest<T>();  // never -inf, so that a masked element gives 0 and not NaN
  T sum = -T{0};                // adding to -0 takes no instruction

  TW_METHOD void add(T term, Index /*position*/) { sum += term; }
  TW_METHOD void end_batch() {}
  TW_METHOD TermSum merged(const TermSum& other) const {
    const T both = real::max(max, other.max);
    return {both, sum_under(both) + other.sum_under(both)};
  }
  TW_METHOD T result(Index /*count*/) const { return sum; }
  TW_METHOD T maximum() const { return sum == 0 ? -real::infinity<T>() : max; }

  TW_METHOD T sum_under(T higher_max) const { return sum * fast_exp(max - higher_max); }
};

// Merges the lanes' sums. Finding their maximum first takes one exponential in each lane, where
// merging in pairs would take two at each level of the butterfly.
template <class T>
TW_FN TermSum<T> warp_merge(const TermSum<T>& own, u32 lanes) {
  if (lanes == 1) return own;
  const T max = warp_reduce(own.max, lanes, [](T a, T b) { return real::max(a, b); });
  return {max, warp_reduce(own.sum_under(max), lanes, [](T a, T b) { return a + b; })};
}

// Divides by a count, with a reciprocal and one correction. That gives the exact quotient whenever
// f32 can represent it, and avoids the slow paths that a true division has for rare arguments.
TW_FN f32 divide_by_count(f32 x, f32 count) {
  const f32 reciprocal = approximate_reciprocal(count);
  const f32 estimate = x * reciprocal;
  const f32 corrected = real::fma(real::fma(-estimate, count, x), reciprocal, estimate);
  return real::isfinite(estimate) ? corrected : estimate;
}

// The sum or the mean of f32 values. As in collective/sums.cuh, it also keeps a sum of the values
// scaled down, which stands in if the plain sum overflows. Values from 16 bits or fewer lose
// nothing by scaling, and so need only that sum. An f64 result may be beyond f32's range.
template <class Result, bool IsNarrow, bool IsMean>
struct HeldSum {
  static constexpr f32 kScale = IsNarrow ? kSumScale : 0x1p-24F;

  f32 sums[IsNarrow ? 1 : 2] = {};  // the scaled one, and then the plain one

  TW_METHOD void add(f32 x, Index /*position*/) {
    sums[0] = real::fma(x, kScale, sums[0]);
    if constexpr (!IsNarrow) sums[1] += x;
  }
  TW_METHOD void end_batch() {}
  TW_METHOD HeldSum merged(HeldSum other) const {
    other.sums[0] += sums[0];
    if constexpr (!IsNarrow) other.sums[1] += sums[1];
    return other;
  }
  TW_METHOD Result result(Index count) const {
    const f32 plain = IsNarrow ? sums[0] * (1 / kScale) : sums[IsNarrow ? 0 : 1];
    const bool fits = real::isfinite(plain);
    const f32 sum = fits ? plain : sums[0];
    const Result value = IsMean ? divide_by_count(sum, static_cast<f32>(count)) : sum;
    return fits ? value : value * (1 / kScale);
  }
};

// The variance of f32 values, given their distances from their rounded mean. The sum of those
// distances corrects for that rounding (the corrected two-pass method of Chan, Golub and LeVeque,
// 1983). If the sum of the squares is huge, that of the scaled distances' squares stands in.
struct CenteredVariance {
  static constexpr f32 kScale = 0x1p-80F;

  f32 sum = -0.0F;
  f32 squares = 0;
  f32 scaled_squares = 0;

  TW_METHOD void add(f32 distance, Index /*position*/) {
    sum += distance;
    squares = real::fma(distance, distance, squares);
    scaled_squares = real::fma(distance * kScale, distance * kScale, scaled_squares);
  }
  TW_METHOD void end_batch() {}
  TW_METHOD CenteredVariance merged(const CenteredVariance& other) const {
    return {sum + other.sum, squares + other.squares, scaled_squares + other.scaled_squares};
  }
  // This is (n * squares - sum^2) / n^2. The two terms may nearly cancel, so neither is rounded.
  TW_METHOD f32 result(Index count) const {
    const auto n = static_cast<f32>(count);
    const bool fits = squares < 0x1p100F;
    const f32 first = fits ? sum : sum * kScale;
    const f32 square = first * first;
    const f32 spread =
        real::fma(n, fits ? squares : scaled_squares, -square) - real::fma(first, first, -square);
    const f32 variance = real::max(divide_by_count(spread, n * n), 0.0F);
    if (fits) return variance;
    // With no NaN among the distances, a NaN here comes of an overflow.
    return variance != variance && squares == squares ? real::infinity<f32>()
                                                      : variance * (1 / kScale) * (1 / kScale);
  }
};

template <ReduceOp Op, class T, class Result, bool IsNarrow>
TW_FN auto make_stage_reducer() {
  constexpr bool kIsSum = Op == ReduceOp::sum || Op == ReduceOp::mean;
  // clang-format off
  if constexpr (Op == ReduceOp::sum_exp) return TermSum<T>{};
  else if constexpr (Op == ReduceOp::variance && kSame<T, f32>) return CenteredVariance{};
  else if constexpr (kIsSum && kSame<T, f32>) return HeldSum<Result, IsNarrow, Op == ReduceOp::mean>{};
  else return make_reducer<Op, T, IsNarrow, false>();
  // clang-format on
}

// The list Earlier, and then the reducer of Op over elements of type T.
template <int Count, class Earlier, ReduceOp Op, class T, class Result, bool IsNarrow>
using StageReducers =
    ReducerList<Count, Earlier, T, decltype(make_stage_reducer<Op, T, Result, IsNarrow>())>;

// Adds the state of one of a thread's steps to that of its earlier ones.
template <class Reducer>
TW_FN void add_step(Reducer& state, const Reducer& of_step) {
  state = state.merged(of_step);
}
template <class T>
TW_FN void add_step(TermSum<T>& state, const TermSum<T>& of_step) {
  state.sum += of_step.sum;  // they have the same maximum
}
template <int Count, class Earlier, class Element, class Last>
TW_FN void add_step(ReducerList<Count, Earlier, Element, Last>& state,
                    const ReducerList<Count, Earlier, Element, Last>& of_step) {
  if constexpr (Count > 1) add_step(state.earlier, of_step.earlier);
  add_step(state.last, of_step.last);
}

// Merges each reducer of a list in its own way.
template <int Count, class Earlier, class Element, class Last>
TW_FN ReducerList<Count, Earlier, Element, Last> warp_merge(
    ReducerList<Count, Earlier, Element, Last> list, u32 lanes) {
  if constexpr (Count > 1) list.earlier = warp_merge(list.earlier, lanes);
  list.last = warp_merge(list.last, lanes);
  return list;
}

}  // namespace tw
