// The log-sum-exp, and the sum of exp(x - max). The state of both is the sum of exp(x - origin),
// and the maximum. Each piece of a row, or of a vector of columns, is read twice: for its maximum,
// which may move the origin, and then for its terms.
//
// The origin moves only when an element is far above it, so that rising data does not round the sum
// at every step. It is always finite, and the exponential's argument is clamped, so only a NaN
// makes a term that is not finite.
#include "cpu/simd/exp.h"
#include "cpu/simd/math.h"
#include "cpu/simd/monoids.h"
#include "cpu/simd/reducers.h"
#include "cpu/simd/state_reducer.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
struct ExponentialSum {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  // Each lane adds a batch of groups of four vectors.
  static constexpr int kPiece = tw::kBatchLength * 4 * kStep;
  // How far above the origin an element may be before the origin moves.
  static constexpr T kMargin = 8;
  static constexpr T kMasked = -__builtin_inf();  // its term is 0

  T origin = Max<T>::identity();
  T highest = Max<T>::identity();  // it may miss a NaN, which then shows in the sum
  tw::CompensatedSum sum;

  // Takes in a new maximum, and moves the origin up to it if it is more than kMargin above. The
  // origin stays finite, so that x - origin is never inf - inf, which is NaN.
  TADWISE_INLINE void raise(T candidate) {
    highest = max(candidate, highest);
    if (highest - origin > kMargin) move_origin(min(highest, tw::real::largest<T>()));
  }
  TADWISE_INLINE void move_origin(T higher) {
    if (sum.total != 0) sum = sum.times(__builtin_exp(static_cast<double>(origin) - higher));
    origin = higher;
  }
  TADWISE_INLINE void add_terms(double terms) {
    sum.add(terms);
    sum.end_batch();
  }

  // The exponential's argument is clamped, so that an element of +inf has a finite term. The result
  // is then made from `highest`, which is +inf.
  TADWISE_INLINE static V term(V x, V origins) {
    return Exponential<T>::fast_exp(at_most(x - origins, 2 * kMargin));
  }

  // Folds `of(vector)` over a piece: its whole vectors, and then `rest`.
  template <class Monoid, class Of>
  TADWISE_INLINE static T fold_piece(const T* x, int whole, V rest, const Of& of) {
    V lanes = of(rest);
    int i = 0;
    const auto at = [&](int k) { return of(load(x + i + k * kStep)); };
    for (; i + 4 * kStep <= whole; i += 4 * kStep) {
      prefetch_elements<4 * kStep>(x + i, kPiece * sizeof(T));
      lanes = Monoid::combine(lanes, combine_four<Monoid>(at(0), at(1), at(2), at(3)));
    }
    TADWISE_NO_UNROLL
    for (; i < whole; i += kStep) lanes = Monoid::combine(lanes, at(0));
    return fold_lanes<Monoid>(lanes);
  }

  [[gnu::noinline]] TADWISE_FLATTEN void add_row(const T* x, int count, int64_t /*position*/) {
    for (; count > 0; count -= kPiece, x += kPiece) {
      const int length = min(count, kPiece);
      const int whole = length / kStep * kStep;
      const V rest = whole == 0 ? load_padded(x, length, kMasked)
                     : lane_numbers<T, kStep>() < static_cast<T>(kStep - (length - whole))
                         ? splat(kMasked)
                         : load(x + length - kStep);
      raise(fold_piece<Max<T>>(x, whole, rest, [](V values) { return values; }));
      const V origins = splat(origin);
      add_terms(
          fold_piece<Add<T>>(x, whole, rest, [&](V values) { return term(values, origins); }));
    }
  }

  // Adds a batch of rows to the states of at most a vector of columns.
  [[gnu::noinline]] static void add_batch(ExponentialSum* states, const T* top, int rows,
                                          int columns, int64_t pitch) {
    V values[tw::kBatchLength];
    V maxima = splat(Max<T>::identity());
    for (int row = 0; row < rows; ++row, top += pitch) {
      values[row] = columns == kStep ? load(top) : load_padded(top, columns, T{0});
      maxima = max(values[row], maxima);
    }
    T lanes[kStep];
    store(lanes, maxima);
    for (int lane = 0; lane < columns; ++lane) {
      states[lane].raise(lanes[lane]);
      lanes[lane] = states[lane].origin;
    }
    const V origins = load(lanes);
    V terms = {};
    for (int row = 0; row < rows; ++row) terms += term(values[row], origins);
    store(lanes, terms);
    for (int lane = 0; lane < columns; ++lane) states[lane].add_terms(lanes[lane]);
  }

  void merge(const ExponentialSum& later) {
    if (later.origin > origin) move_origin(later.origin);
    highest = max(later.highest, highest);
    add_terms(later.sum.result() * __builtin_exp(static_cast<double>(later.origin) - origin));
  }

  // What is added to the logarithm of the sum.
  [[nodiscard]] double shift() const {
    return highest == tw::real::infinity<T>() ? highest : origin;
  }
  // The sum of exp(x - max). Adding highest * 0 makes it NaN if the maximum is +inf, as
  // exp(inf - inf) would.
  [[nodiscard]] double result(int64_t /*length*/) const {
    const double wide = highest;
    return sum.result() * __builtin_exp(origin - wide) + wide * 0;
  }
};

template <class T>
struct ExponentialLoops : StateLoops<T, ExponentialSum<T>> {
  using State = ExponentialSum<T>;

  static void add_columns(void* states, const Block& x, int64_t /*position*/) {
    for (int row = 0; row < x.rows; row += tw::kBatchLength) {
      for (int column = 0; column < x.columns; column += kLanes<T>) {
        State::add_batch(static_cast<State*>(states) + column,
                         static_cast<const T*>(x.data) + row * x.pitch + column,
                         min(x.rows - row, tw::kBatchLength), min(x.columns - column, kLanes<T>),
                         x.pitch);
      }
    }
  }
};

template <class T>
struct LogSumExpLoops : ExponentialLoops<T> {
  using State = ExponentialSum<T>;
  using V = Vector<T>;
  static constexpr int kLongestTransposedRow = kTallestWholeColumn;
  // The logarithms of so many sums are taken by one call.
  static constexpr int kAtOnce = 16 * kChunk;

  // Replaces each sum by its logarithm. The array must have room for whole chunks.
  template <class Sum>
  static void take_logarithms(Sum* sums, int count) {
    for (; count % kChunk != 0; ++count) sums[count] = 1;
    const Chunks all{sums, kEveryChunk};
    math_primitive(Op::log, kTypeOf<Sum>)(sums, all, all, all, count);
  }

  static void finish(void* results, const void* all_states, int count, int64_t /*length*/) {
    for (int first = 0; first < count; first += kAtOnce) {
      const State* states = static_cast<const State*>(all_states) + first;
      const int taken = min(count - first, kAtOnce);
      double sums[kAtOnce];
      for (int i = 0; i < taken; ++i) sums[i] = states[i].sum.result();
      take_logarithms(sums, taken);
      for (int i = 0; i < taken; ++i)
        static_cast<double*>(results)[first + i] = states[i].shift() + sums[i];
    }
  }

  // Stores the maxima of a vector of columns, and the sums of their terms. Two partial sums keep
  // each within a batch.
  TADWISE_INLINE static void sum_columns(T* maxima, T* sums, const T* top, int rows,
                                         int64_t pitch) {
    V highest = splat(Max<T>::identity());
    for (int row = 0; row < rows; ++row) {
      prefetch(top + row * pitch, 4 * kCacheLineBytes);
      highest = max(load(top + row * pitch), highest);
    }
    const V origins = at_most(highest, tw::real::largest<T>());
    const auto term = [&](int row) { return State::term(load(top + row * pitch), origins); };
    V even = rows % 2 != 0 ? term(rows - 1) : V{};
    V odd = {};
    for (int row = 1; row < rows; row += 2) {
      even += term(row - 1);
      odd += term(row);
    }
    store(maxima, highest);
    store(sums, even + odd);
  }

  // The last piece, and the last vector of a piece, may overlap the one before it.
  TADWISE_FLATTEN static bool of_columns(void* results, const Block& block) {
    const Block x = block;
    for (int next = 0; next < x.columns; next += kAtOnce) {
      const int first = min(next, x.columns - kChunk);
      const int count = min(x.columns - first, kAtOnce);
      T maxima[kAtOnce];
      T sums[kAtOnce];
      for (int i = 0; i < count; i += kLanes<T>) {
        const int at = min(i, count - kLanes<T>);
        sum_columns(maxima + at, sums + at, static_cast<const T*>(x.data) + first + at, x.rows,
                    x.pitch);
      }
      take_logarithms(sums, count);
      for (int i = 0; i < count; ++i)
        static_cast<double*>(results)[first + i] = static_cast<double>(maxima[i]) + sums[i];
    }
    return true;
  }
};

template <class T>
const Reducer* exponential_reducer_of(ReduceOp op) {
  using State = ExponentialSum<T>;
  return op == ReduceOp::logsumexp ? &kStateReducer<T, State, LogSumExpLoops<T>>
                                   : &kStateReducer<T, State, ExponentialLoops<T>>;
}

}  // namespace

const Reducer* exponential_reducer(ReduceOp op, DType type) {
  if (type == DType::f32) return exponential_reducer_of<float>(op);
  return type == DType::f64 ? exponential_reducer_of<double>(op) : nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
