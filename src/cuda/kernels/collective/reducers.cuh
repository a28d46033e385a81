// The running state of each reduction. A reducer starts empty, and has four methods:
//   add(x, position)  takes an element. A thread's elements come in rising order of position.
//   end_batch()       comes after at most kBatchLength elements, and before the next two.
//   merged(other)     is the state of both sets of elements.
//   result(count)     is the reduction of the row, which has `count` elements.
// So the order of the arithmetic is the kernel's choice, and a reducer knows nothing of threads.
//
// IsNarrow says that the elements come straight from 16 bits or fewer, and IsLong that a thread
// takes more than one batch of them.
#pragma once

#include "base/constants.cuh"
#include "collective/sums.cuh"

namespace tw {

template <class T>
using WideOf = Either<kIsReal<T>, f64, Either<kIsSigned<T>, i64, u64>>;

// The lowest integer's magnitude needs the unsigned type.
template <class T>
TW_FN auto magnitude(T x) {
  if constexpr (kIsReal<T>) {
    return real::abs(x);
  } else {
    return static_cast<BitsOf<T>>(integer::abs(x));
  }
}

// The sum of floats, or with IsMean their mean.
template <class T, bool IsNarrow, bool IsLong, bool IsMean>
struct RealSum {
  FloatSum<T, IsNarrow, IsLong> sum;

  TW_METHOD void add(T x, Index /*position*/) { sum.add(x); }
  TW_METHOD void end_batch() { sum.end_batch(); }
  TW_METHOD RealSum merged(const RealSum& other) const { return {sum.merged(other.sum)}; }
  TW_METHOD auto result(Index count) const { return sum.divided_by(IsMean ? count : 1); }
};

// A reducer whose state is one value. The Rule gives its identity, and combines two values.
template <class Value, class Rule>
struct Fold {
  Value value = Rule::template identity<Value>();

  TW_METHOD void add(Value x, Index /*position*/) { value = Rule::combine(value, x); }
  TW_METHOD void end_batch() {}
  TW_METHOD Fold merged(const Fold& other) const { return {Rule::combine(value, other.value)}; }
  TW_METHOD Value result(Index /*count*/) const { return value; }
};

template <bool Largest>
struct Extreme {
  template <class T>
  static TW_METHOD T identity() {
    if constexpr (kIsReal<T>) {
      return Largest ? -real::infinity<T>() : real::infinity<T>();
    } else {
      return Largest ? kLowest<T> : kHighest<T>;
    }
  }
  template <class T>
  static TW_METHOD T combine(T a, T b) {
    if constexpr (kIsReal<T>) {
      return Largest ? real::max(a, b) : real::min(a, b);
    } else {
      return Largest ? integer::max(a, b) : integer::min(a, b);
    }
  }
};

struct IntegerSum {
  template <class T>
  static TW_METHOD T identity() {
    return 0;
  }
  template <class T>
  static TW_METHOD T combine(T a, T b) {
    return integer::add(a, b);
  }
};

// The sum of integers from 16 bits or fewer. A batch of those fits 32 bits, which add in half the
// instructions.
template <class T>
struct NarrowIntegerSum {
  WideOf<T> total = 0;
  i32 batch = 0;

  TW_METHOD void add(T x, Index /*position*/) { batch += static_cast<i32>(x); }
  TW_METHOD void end_batch() { *this = {integer::add(total, static_cast<WideOf<T>>(batch)), 0}; }
  TW_METHOD NarrowIntegerSum merged(const NarrowIntegerSum& other) const {
    return {integer::add(total, other.total), 0};
  }
  TW_METHOD WideOf<T> result(Index /*count*/) const { return total; }
};

template <class T, bool IsNarrow, bool IsLong>
using Sum = Either<kIsReal<T>, RealSum<T, IsNarrow, IsLong, false>,
                   Either<IsNarrow, NarrowIntegerSum<T>, Fold<WideOf<T>, IntegerSum>>>;

struct Product {
  template <class T>
  static TW_METHOD T identity() {
    return 1;
  }
  template <class T>
  static TW_METHOD T combine(T a, T b) {
    if constexpr (kIsReal<T>) {
      return a * b;
    } else {
      return integer::multiply(a, b);
    }
  }
};

// Gives the elements' magnitudes to the reducer Inner.
template <class T, class Inner>
struct OfMagnitudes {
  Inner inner;

  TW_METHOD void add(T x, Index position) { inner.add(magnitude(x), position); }
  TW_METHOD void end_batch() { inner.end_batch(); }
  TW_METHOD OfMagnitudes merged(const OfMagnitudes& other) const {
    return {inner.merged(other.inner)};
  }
  TW_METHOD auto result(Index count) const { return inner.result(count); }
};

// A reducer made of an accumulator, which needs no positions.
template <class Accumulator, bool IsLong>
struct Accumulated {
  Accumulator state;

  TW_METHOD void add(f64 x, Index /*position*/) { state.add(x); }
  // A thread that takes only one batch is never due to move the origin of its Moments.
  TW_METHOD void end_batch() {
    if constexpr (IsLong || !kSame<Accumulator, Moments>) state.end_batch();
  }
  TW_METHOD Accumulated merged(const Accumulated& other) const {
    return {state.merged(other.state)};
  }
  TW_METHOD f64 result(Index count) const {
    Accumulator last = state;
    // This is its own count, but is known to be the same for all of a thread's rows. So they share
    // one division.
    if constexpr (kSame<Accumulator, Moments>) last.count = count;
    return last.result();
  }
};

// The Euclidean norm of f32 values, whose squares f64 has the range for.
struct WideNorm {
  f64 squares = 0;

  TW_METHOD void add(f64 x) { squares = real::fma(x, x, squares); }
  TW_METHOD void end_batch() {}
  TW_METHOD WideNorm merged(const WideNorm& other) const { return {squares + other.squares}; }
  TW_METHOD f64 result() const { return real::sqrt(squares); }
};

// The sum of exp(x - origin). The origin moves only when an element is far above it, so that rising
// data does not round the sum at every step.
template <class T>
struct LogSumExp {
  f64 total = 0;
  T origin = -real::largest<T>();
  T batch = 0;

  TW_METHOD void add(T x, Index /*position*/) {
    make_room_for(x);
    batch += fast_exp(x - origin);
  }
  TW_METHOD void end_batch() {
    if constexpr (kSame<T, f64>) {
      CompensatedSum sum{total, batch};
      sum.end_batch();
      *this = {sum.total, origin, sum.batch};
    } else {
      *this = {total + batch, origin, 0};
    }
  }
  TW_METHOD LogSumExp merged(const LogSumExp& other) const {
    const T both = real::max(origin, other.origin);
    return {total_from(both) + other.total_from(both), both, 0};
  }
  TW_METHOD T result(Index /*count*/) const { return origin + real::log(static_cast<T>(total)); }

  TW_METHOD void make_room_for(T x) {
    if (x - origin > 8) {
      const T higher = real::min(x, real::largest<T>());
      *this = {total_from(higher), higher, 0};
    }
  }
  TW_METHOD f64 total_from(T higher) const { return (total + batch) * fast_exp(origin - higher); }
};

// The sum of exp(x - max(x)).
template <class T>
struct SumExp {
  LogSumExp<T> terms;
  T max = -real::largest<T>();

  TW_METHOD void add(T x, Index position) {
    terms.add(x, position);
    max = real::max(max, x);
  }
  TW_METHOD void end_batch() { terms.end_batch(); }
  TW_METHOD SumExp merged(const SumExp& other) const {
    return {terms.merged(other.terms), real::max(max, other.max)};
  }
  TW_METHOD f64 result(Index /*count*/) const { return terms.total_from(max); }
};

// The position of the largest or the smallest element. NaN beats every number, and of equal
// elements the first wins. If nothing beats the identity, that is position 0.
template <class T, bool Largest, bool IsNarrowInteger>
struct ArgExtreme {
  T best = Extreme<Largest>::template identity<T>();
  Index position = 0;

  static TW_METHOD bool beats(T a, T b) { return !(Largest ? a <= b : a >= b) && b == b; }

  TW_METHOD void add(T x, Index at) {
    if (beats(x, best)) *this = {x, at};
  }
  TW_METHOD void end_batch() {}
  TW_METHOD ArgExtreme merged(const ArgExtreme& other) const {
    const bool loses =
        position < other.position ? beats(other.best, best) : !beats(best, other.best);
    return loses ? other : *this;
  }
  TW_METHOD Index result(Index /*count*/) const { return position; }
};

template <ReduceOp Op, class T, bool IsNarrow, bool IsLong>
TW_FN auto make_reducer() {
  using Magnitude = decltype(magnitude(T{}));
  // A negative narrow integer is huge as a u64.
  constexpr bool kFitsSignedWord = IsNarrow && !kIsReal<T> && !kSame<T, u64>;
  // clang-format off
  if constexpr (Op == ReduceOp::sum) return Sum<T, IsNarrow, IsLong>{};
  else if constexpr (Op == ReduceOp::max) return Fold<T, Extreme<true>>{};
  else if constexpr (Op == ReduceOp::min) return Fold<T, Extreme<false>>{};
  else if constexpr (Op == ReduceOp::prod) return Fold<WideOf<T>, Product>{};
  else if constexpr (Op == ReduceOp::asum) return OfMagnitudes<T, Sum<Magnitude, IsNarrow, IsLong>>{};
  else if constexpr (Op == ReduceOp::amax) return OfMagnitudes<T, Fold<Magnitude, Extreme<true>>>{};
  else if constexpr (Op == ReduceOp::amin) return OfMagnitudes<T, Fold<Magnitude, Extreme<false>>>{};
  else if constexpr (Op == ReduceOp::mean) return RealSum<T, IsNarrow, IsLong, true>{};
  else if constexpr (Op == ReduceOp::norm2) return Accumulated<Either<kSame<T, f64>, ScaledNorm, WideNorm>, IsLong>{};
  else if constexpr (Op == ReduceOp::logsumexp) return LogSumExp<T>{};
  else if constexpr (Op == ReduceOp::variance) return Accumulated<MomentsOf<T>, IsLong>{};
  else if constexpr (Op == ReduceOp::argmax) return ArgExtreme<T, true, kFitsSignedWord>{};
  else if constexpr (Op == ReduceOp::argmin) return ArgExtreme<T, false, kFitsSignedWord>{};
  else if constexpr (Op == ReduceOp::sum_exp) return SumExp<T>{};
  // clang-format on
}

// Several reducers that take their elements together. Element is the type of the last one's.
template <int Count, class Earlier, class Element, class Last>
struct ReducerList {
  static constexpr int kCount = Count;

  Earlier earlier;
  Last last;

  // `values` has an element for each reducer.
  template <class Values>
  TW_METHOD void add(const Values& values, Index position) {
    earlier.add(values, position);
    last.add(from_bits<Element>(values.bits[Count - 1]), position);
  }
  TW_METHOD void end_batch() {
    earlier.end_batch();
    last.end_batch();
  }
  TW_METHOD ReducerList merged(const ReducerList& other) const {
    return {earlier.merged(other.earlier), last.merged(other.last)};
  }
};

template <class Element, class Last>
struct ReducerList<1, void, Element, Last> {
  static constexpr int kCount = 1;

  Last last;

  template <class Values>
  TW_METHOD void add(const Values& values, Index position) {
    last.add(from_bits<Element>(values.bits[0]), position);
  }
  TW_METHOD void end_batch() { last.end_batch(); }
  TW_METHOD ReducerList merged(const ReducerList& other) const { return {last.merged(other.last)}; }
};

template <int Number, class List>
TW_FN auto& reducer_in(List& list) {
  if constexpr (Number + 1 == List::kCount) {
    return list.last;
  } else {
    return reducer_in<Number>(list.earlier);
  }
}

}  // namespace tw
