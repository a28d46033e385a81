// The reducers of a row that is held on the chip. A thread has few elements and can pass over them
// twice, so some reductions take less arithmetic than in collective/reducers.cuh. The rest are the
// same. plan/row_program.cpp rewrites a program to suit these.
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

// Finding the lanes' maximum first takes one exponential, where merging in pairs would take two at
// each step.
template <class T>
TW_FN TermSum<T> warp_merge(const TermSum<T>& own, u32 lanes) {
  if (lanes == 1) return own;
  const T max = warp_reduce(own.max, lanes, [](T a, T b) { return real::max(a, b); });
  return {max, warp_reduce(own.sum_under(max), lanes, [](T a, T b) { return a + b; })};
}

// The variance of f32 values, given their distances from their rounded mean. The sum of those
// distances corrects for that rounding (the corrected two-pass method of Chan, Golub and LeVeque,
// 1983). If the squares overflow, their scaled sum stands in.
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
  // The two products are exact in f64, so their difference does not suffer if they nearly cancel.
  TW_METHOD f32 result(Index count) const {
    const auto n = static_cast<f32>(count);
    const bool fits = real::isfinite(squares);
    const f64 first = fits ? sum : sum * kScale;
    const f64 spread = real::fma(f64{n}, f64{fits ? squares : scaled_squares}, -first * first);
    const auto variance = static_cast<f32>(spread * approximate_reciprocal(n * n));
    if (fits) return real::max(variance, 0.0F);
    // Distances so large that they, or their sum, overflow have a variance that does too.
    if (!real::isfinite(sum) && scaled_squares == scaled_squares) return real::infinity<f32>();
    return real::max(variance, 0.0F) / kScale / kScale;
  }
};

// A sum of f32 values whose result is an f64, and so may be beyond f32's range.
template <bool IsNarrow>
struct WideSum {
  Either<IsNarrow, ScaledSum, PlainAndScaledSum> sum;

  TW_METHOD void add(f32 x, Index /*position*/) { sum.add(x); }
  TW_METHOD void end_batch() {}
  TW_METHOD WideSum merged(const WideSum& other) const { return {sum.merged(other.sum)}; }
  TW_METHOD f64 result(Index /*count*/) const { return sum.widened(); }
};

template <ReduceOp Op, class T, class Result, bool IsNarrow>
TW_FN auto make_stage_reducer() {
  // clang-format off
  if constexpr (Op == ReduceOp::sum_exp) return TermSum<T>{};
  else if constexpr (Op == ReduceOp::variance && kSame<T, f32>) return CenteredVariance{};
  else if constexpr (Op == ReduceOp::sum && kSame<T, f32> && kSame<Result, f64>) return WideSum<IsNarrow>{};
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
