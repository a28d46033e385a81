// The running state of each reduction. A reducer starts empty, and has four methods:
//   add(x, position)  takes an element. A thread's elements come in rising order of position.
//   end_batch()       comes after at most kBatchLength elements, and before the next two.
//   merged(other)     is the state of both sets of elements.
//   result(count)     is the reduction of the row, which has `count` elements.
// So the order of the arithmetic is the kernel's choice, and a reducer knows nothing of threads.
#pragma once

#include "access/evaluate.cuh"
#include "collective/sums.cuh"

namespace tw {

constexpr ReducersConfig kReducers = kConfig.reducers;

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
  FloatSum<T, IsNarrow, kReducers.is_long> sum;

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

// A reducer made of an accumulator, which needs neither positions nor the count.
template <class Accumulator>
struct Accumulated {
  Accumulator state;

  TW_METHOD void add(f64 x, Index /*position*/) { state.add(x); }
  // A thread that takes only one batch is never due to move the origin of its Moments.
  TW_METHOD void end_batch() {
    if constexpr (kReducers.is_long || !kSame<Accumulator, Moments>) state.end_batch();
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

  TW_METHOD f64 total_from(T higher) const { return (total + batch) * fast_exp(origin - higher); }
};

// The position of the largest or the smallest element. NaN beats every number, and of equal
// elements the first wins. If nothing beats the identity, that is position 0.
template <class T, bool Largest>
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

template <ReduceOp Op, class T, bool IsNarrow>
TW_FN auto make_reducer() {
  using Magnitude = decltype(magnitude(T{}));
  // clang-format off
  if constexpr (Op == ReduceOp::sum) return Sum<T, IsNarrow>{};
  else if constexpr (Op == ReduceOp::max) return Fold<T, Extreme<true>>{};
  else if constexpr (Op == ReduceOp::min) return Fold<T, Extreme<false>>{};
  else if constexpr (Op == ReduceOp::prod) return Fold<WideOf<T>, Product>{};
  else if constexpr (Op == ReduceOp::asum) return OfMagnitudes<T, Sum<Magnitude, IsNarrow>>{};
  else if constexpr (Op == ReduceOp::amax) return OfMagnitudes<T, Fold<Magnitude, Extreme<true>>>{};
  else if constexpr (Op == ReduceOp::amin) return OfMagnitudes<T, Fold<Magnitude, Extreme<false>>>{};
  else if constexpr (Op == ReduceOp::mean) return RealSum<T, IsNarrow, true>{};
  else if constexpr (Op == ReduceOp::norm2) return Accumulated<Either<kSame<T, f64>, ScaledNorm, WideNorm>>{};
  else if constexpr (Op == ReduceOp::logsumexp) return LogSumExp<T>{};
  else if constexpr (Op == ReduceOp::variance) return Accumulated<MomentsOf<T>>{};
  else if constexpr (Op == ReduceOp::argmax) return ArgExtreme<T, true>{};
  else if constexpr (Op == ReduceOp::argmin) return ArgExtreme<T, false>{};
  // clang-format on
}

// The reducer of output Number.
template <int Number>
using Reducer = decltype(make_reducer<kReducers.outputs.at[Number].op, Result<Number>,
                                      kReducers.outputs.at[Number].is_narrow>());

// A tuple of the first Count reducers.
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

// The reducers of all the outputs, which take the results of `evaluate` together.
struct Reducers {
  ReducerList<kResults> list;

  TW_METHOD void add(const Results& results, Index position) {
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      reducer_in<kNumber>(list).add(result_of<kNumber>(results), position);
    });
  }

  TW_METHOD void end_batch() {
    static_for<0, kResults>(
        [&](auto number) { reducer_in<TW_VALUE_OF(number)>(list).end_batch(); });
  }

  TW_METHOD Reducers merged(const Reducers& other) const {
    Reducers both;
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      reducer_in<kNumber>(both.list) =
          reducer_in<kNumber>(list).merged(reducer_in<kNumber>(other.list));
    });
    return both;
  }

  template <class P>
  TW_METHOD void store(const P& p, const Cursor& row_start, Index count) const {
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      store_value<kInputs + kNumber>(p, row_start, reducer_in<kNumber>(list).result(count));
    });
  }
};

// The planner sizes shared and scratch memory by this bound.
static_assert(sizeof(Reducers) <= kReducers.state_bytes);

}  // namespace tw
