// The running state of each reduction. `add` takes elements in rising order of position;
// `end_batch` comes after at most kBatchLength of them, and before `merged` or `result`.
#pragma once

#include "operands.cuh"
#include "sums.cuh"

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
template <class T, bool IsNarrow, bool IsMean>
struct RealSum {
  FloatSum<T, IsNarrow> sum;

  TW_METHOD void add(T x, Index /*position*/) { sum.add(x); }
  TW_METHOD void end_batch() { sum.end_batch(); }
  TW_METHOD RealSum merged(const RealSum& other) const { return {sum.merged(other.sum)}; }
  TW_METHOD auto result(Index count) const { return sum.divided_by(IsMean ? count : 1); }
};

// A state that is one value, and one way to combine two.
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

template <class T, bool IsNarrow>
using Sum = Either<kIsReal<T>, RealSum<T, IsNarrow, false>, Fold<WideOf<T>, IntegerSum>>;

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

// Another reduction, of the elements' magnitudes.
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

// A reducer made of an accumulator, which needs neither positions nor the count.
template <class Accumulator>
struct Accumulated {
  Accumulator state;

  TW_METHOD void add(f64 x, Index /*position*/) { state.add(x); }
  // A thread that takes only one batch is never due to move the origin of its Moments.
  TW_METHOD void end_batch() {
    if constexpr (kTiered || !kSame<Accumulator, Moments>) state.end_batch();
  }
  TW_METHOD Accumulated merged(const Accumulated& other) const {
    return {state.merged(other.state)};
  }
  TW_METHOD f64 result(Index /*count*/) const { return state.result(); }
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
    if (x - origin > 8) {
      const T higher = real::min(x, real::largest<T>());
      *this = {total_from(higher), higher, 0};
    }
    batch += decay(x - origin);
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

  TW_METHOD f64 total_from(T higher) const { return (total + batch) * decay(origin - higher); }
};

// If nothing beats the identity, the first element is the winner.
template <class T, bool Largest>
struct Winner {
  T best = Extreme<Largest>::template identity<T>();
  Index position = 0;

  static TW_METHOD bool beats(T a, T b) { return !(Largest ? a <= b : a >= b) && b == b; }

  TW_METHOD void add(T x, Index at) {
    if (beats(x, best)) *this = {x, at};
  }
  TW_METHOD void end_batch() {}
  TW_METHOD Winner merged(const Winner& other) const {
    const bool loses =
        position < other.position ? beats(other.best, best) : !beats(best, other.best);
    return loses ? other : *this;
  }
  TW_METHOD Index result(Index /*count*/) const { return position; }
};

// In the order of ReduceOp.
template <int Op, class T, bool IsNarrow>
TW_FN auto make_reducer() {
  using Magnitude = decltype(magnitude(T{}));
  // clang-format off
  if constexpr (Op == 0) return Sum<T, IsNarrow>{};
  else if constexpr (Op == 1) return Fold<T, Extreme<true>>{};
  else if constexpr (Op == 2) return Fold<T, Extreme<false>>{};
  else if constexpr (Op == 3) return Fold<WideOf<T>, Product>{};
  else if constexpr (Op == 4) return OfMagnitudes<T, Sum<Magnitude, IsNarrow>>{};
  else if constexpr (Op == 5) return OfMagnitudes<T, Fold<Magnitude, Extreme<true>>>{};
  else if constexpr (Op == 6) return OfMagnitudes<T, Fold<Magnitude, Extreme<false>>>{};
  else if constexpr (Op == 7) return RealSum<T, IsNarrow, true>{};
  else if constexpr (Op == 8) return Accumulated<Either<kSame<T, f64>, ScaledNorm, WideNorm>>{};
  else if constexpr (Op == 9) return LogSumExp<T>{};
  else if constexpr (Op == 10) return Accumulated<MomentsOf<T>>{};
  else return Winner<T, Op == 11>{};
  // clang-format on
}

template <int Number>
constexpr int kOpOf = kReduceOp[kInputs + Number];
template <int Number>
using Reducer = decltype(make_reducer<kOpOf<Number>, Result<Number>, kIsNarrowResult[Number]>());

template <int Count>
struct ReducerList {
  ReducerList<Count - 1> earlier;
  Reducer<Count - 1> last;
};
template <>
struct ReducerList<1> {
  Reducer<0> last;
};

template <int Number, int Count = kResults, class List>
TW_FN auto& reducer_in(List& list) {
  if constexpr (Number + 1 == Count) {
    return list.last;
  } else {
    return reducer_in<Number, Count - 1>(list.earlier);
  }
}

// One for each output.
struct Reducers {
  ReducerList<kResults> list;

  TW_METHOD void add(const Results& results, Index position) {
    for_each<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      reducer_in<kNumber>(list).add(result_of<kNumber>(results), position);
    });
  }

  TW_METHOD void end_batch() {
    for_each<0, kResults>([&](auto number) { reducer_in<TW_VALUE_OF(number)>(list).end_batch(); });
  }

  TW_METHOD Reducers merged(const Reducers& other) const {
    Reducers both;
    for_each<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      reducer_in<kNumber>(both.list) =
          reducer_in<kNumber>(list).merged(reducer_in<kNumber>(other.list));
    });
    return both;
  }

  template <class P>
  TW_METHOD void store(const P& p, const Cursor& row_start, Index count) const {
    for_each<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      store_value<kInputs + kNumber>(p, row_start, reducer_in<kNumber>(list).result(count));
    });
  }
};

// The planner sizes shared and scratch memory by this bound.
static_assert(sizeof(Reducers) <= kStateBytes);

}  // namespace tw
