// The running state of each reduction. `add` takes elements in rising order of position; `settle`
// comes after at most 32 of them, and before `merged` or `result`.
#pragma once

#include "operands.cuh"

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

// With kTiered, f32 batches are summed in f64. Without it, a thread adds too few to need that.
template <class T>
struct Sum {
  static constexpr bool kBatches = kSame<T, f32> && kTiered;
  Either<kIsReal<T> && !kTiered, T, WideOf<T>> total = 0;
  T batch = 0;

  TW_METHOD void add(T x, Index /*position*/) {
    if constexpr (kBatches) {
      batch += x;
    } else {
      accumulate(x);
    }
  }
  TW_METHOD void settle() {
    if constexpr (kBatches) total += batch;
    batch = 0;
  }
  TW_METHOD Sum merged(const Sum& other) const {
    Sum both{total, 0};
    both.accumulate(other.total);
    return both;
  }
  TW_METHOD auto result(Index /*count*/) const { return total; }

  TW_METHOD void accumulate(decltype(total) x) {
    if constexpr (kIsReal<T>) {
      total += x;
    } else {
      total = integer::add(total, x);
    }
  }
};

// A state that is one value, and one way to combine two.
template <class Value, class Rule>
struct Fold {
  Value value = Rule::template identity<Value>();

  TW_METHOD void add(Value x, Index /*position*/) { value = Rule::combine(value, x); }
  TW_METHOD void settle() {}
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
  TW_METHOD void settle() { inner.settle(); }
  TW_METHOD OfMagnitudes merged(const OfMagnitudes& other) const {
    return {inner.merged(other.inner)};
  }
  TW_METHOD auto result(Index count) const { return inner.result(count); }
};

template <class T>
struct Mean {
  Sum<T> sum;

  TW_METHOD void add(T x, Index position) { sum.add(x, position); }
  TW_METHOD void settle() { sum.settle(); }
  TW_METHOD Mean merged(const Mean& other) const { return {sum.merged(other.sum)}; }
  TW_METHOD auto result(Index count) const {
    return sum.total / static_cast<decltype(sum.total)>(count);
  }
};

struct Norm {
  f64 squares = 0;

  TW_METHOD void add(f64 x, Index /*position*/) { squares = real::fma(x, x, squares); }
  TW_METHOD void settle() {}
  TW_METHOD Norm merged(const Norm& other) const { return {squares + other.squares}; }
  TW_METHOD f64 result(Index /*count*/) const { return real::sqrt(squares); }
};

// Sums of distances from the first element, which is near enough to the mean that little cancels.
struct Variance {
  f64 origin = 0;
  f64 sum = 0;
  f64 squares = 0;
  i64 count = 0;

  TW_METHOD void add(f64 x, Index /*position*/) {
    if (count++ == 0) origin = x;
    const f64 distance = x - origin;
    sum += distance;
    squares = real::fma(distance, distance, squares);
  }
  TW_METHOD void settle() {}
  TW_METHOD Variance merged(const Variance& other) const {
    if (count == 0) return other;
    if (other.count == 0) return *this;
    const f64 gap = other.origin - origin;
    const f64 moved_sum = real::fma(static_cast<f64>(other.count), gap, other.sum);
    return {origin, sum + moved_sum, squares + real::fma(gap, other.sum + moved_sum, other.squares),
            count + other.count};
  }
  TW_METHOD f64 result(Index /*count*/) const {
    const f64 share = 1 / static_cast<f64>(count);
    return real::max((squares - sum * (sum * share)) * share, 0.0);
  }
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
      settle();
      const T higher = real::min(x, real::largest<T>());
      total = total_from(higher);
      origin = higher;
    }
    batch += decay(x - origin);
  }
  TW_METHOD void settle() {
    total += batch;
    batch = 0;
  }
  TW_METHOD LogSumExp merged(const LogSumExp& other) const {
    const T both = real::max(origin, other.origin);
    return {total_from(both) + other.total_from(both), both, 0};
  }
  TW_METHOD T result(Index /*count*/) const { return origin + real::log(static_cast<T>(total)); }

  TW_METHOD f64 total_from(T higher) const { return total * decay(origin - higher); }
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
  TW_METHOD void settle() {}
  TW_METHOD Winner merged(const Winner& other) const {
    const bool loses =
        position < other.position ? beats(other.best, best) : !beats(best, other.best);
    return loses ? other : *this;
  }
  TW_METHOD Index result(Index /*count*/) const { return position; }
};

// In the order of ReduceOp.
template <int Op, class T>
TW_FN auto make_reducer() {
  using Magnitude = decltype(magnitude(T{}));
  // clang-format off
  if constexpr (Op == 0) return Sum<T>{};
  else if constexpr (Op == 1) return Fold<T, Extreme<true>>{};
  else if constexpr (Op == 2) return Fold<T, Extreme<false>>{};
  else if constexpr (Op == 3) return Fold<WideOf<T>, Product>{};
  else if constexpr (Op == 4) return OfMagnitudes<T, Sum<Magnitude>>{};
  else if constexpr (Op == 5) return OfMagnitudes<T, Fold<Magnitude, Extreme<true>>>{};
  else if constexpr (Op == 6) return OfMagnitudes<T, Fold<Magnitude, Extreme<false>>>{};
  else if constexpr (Op == 7) return Mean<T>{};
  else if constexpr (Op == 8) return Norm{};
  else if constexpr (Op == 9) return LogSumExp<T>{};
  else if constexpr (Op == 10) return Variance{};
  else return Winner<T, Op == 11>{};
  // clang-format on
}

template <int Number>
constexpr int kOpOf = kReduceOp[kInputs + Number];
template <int Number>
using Reducer = decltype(make_reducer<kOpOf<Number>, Result<Number>>());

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

  TW_METHOD void settle() {
    for_each<0, kResults>([&](auto number) { reducer_in<TW_VALUE_OF(number)>(list).settle(); });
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
