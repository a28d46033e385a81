// Reducers whose state is a struct: the variance, the log-sum-exp, and the fallbacks of the sums
// and norms whose fast loops have left the range of their type.
#pragma once

#include "core/accumulators.h"
#include "cpu/simd/pack.h"
#include "cpu/tuning.h"

namespace tadwise::cpu::TADWISE_ISA {

// The loops of a reducer over elements of type T. A State starts empty. It takes a run of elements
// by `add_row`; or one at a time by `add`, with a `end_batch` after each batch. It also has `merge`
// and `result`.
template <class T, class State>
struct ByState {
  static constexpr bool kHasWhole = false;
  using Total = State;
  using Result = decltype(State{}.result(0));

  static void reset(void* states, int count) {
    for (int i = 0; i < count; ++i) static_cast<State*>(states)[i] = State{};
  }
  static void add_rows(void* states, const Block& x, int64_t position) {
    for (int64_t row = 0; row < x.rows; ++row) {
      static_cast<State*>(states)[row].add_row(static_cast<const T*>(x.data) + row * x.pitch,
                                               x.columns, position);
    }
  }
  static void add_columns(void* states, const Block& x, int64_t position) {
    auto* of_columns = static_cast<State*>(states);
    for (int64_t row = 0; row < x.rows; ++row) {
      const T* values = static_cast<const T*>(x.data) + row * x.pitch;
      for (int column = 0; column < x.columns; ++column)
        of_columns[column].add(values[column], position + row);
      if ((row + 1) % tw::kBatchLength != 0 && row + 1 != x.rows) continue;
      for (int column = 0; column < x.columns; ++column) of_columns[column].end_batch();
    }
  }
  static void merge(void* states, const void* later, int count) {
    for (int i = 0; i < count; ++i)
      static_cast<State*>(states)[i].merge(static_cast<const State*>(later)[i]);
  }
  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i)
      static_cast<Result*>(results)[i] = static_cast<const State*>(states)[i].result(length);
  }
};

// A State made of an accumulator of core/accumulators.h, which takes a row an element at a time.
template <class Accumulator>
struct Accumulated {
  Accumulator state;

  void add_row(const double* x, int count, int64_t /*position*/) {
    Accumulator own = state;
    for (int i = 0; i < count; ++i) {
      own.add(x[i]);
      if ((i + 1) % tw::kBatchLength == 0) own.end_batch();
    }
    own.end_batch();
    state = own;
  }
  void add(double x, int64_t /*position*/) { state.add(x); }
  void end_batch() { state.end_batch(); }
  void merge(const Accumulated& later) { state = state.merged(later.state); }
  [[nodiscard]] double result(int64_t /*length*/) const { return state.result(); }
};

// The fallback of a sum of f32 or narrower floats. In double it cannot overflow.
template <class Stored>
struct WideSum {
  double total = 0;

  static bool is_needed(const void* states, int count) {
    int overflows = 0;
    for (int i = 0; i < count; ++i)
      overflows |= tw::real::isfinite(static_cast<const double*>(states)[i]) ? 0 : 1;
    return overflows != 0;
  }

  void add_row(const Stored* x, int count, int64_t /*position*/) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; ++i) sum += tw::convert<double>(x[i]);
    total += sum;
  }
  void add(Stored x, int64_t /*position*/) { total += tw::convert<double>(x); }
  void end_batch() {}
  void merge(const WideSum& later) { total += later.total; }
  [[nodiscard]] double result(int64_t /*length*/) const { return total; }
};

// The fallback of a norm of f64, whose fast loops square the elements as they are.
struct NormOfAnyRange : Accumulated<tw::ScaledNorm> {
  // Inside these limits, no square that counts has underflowed, and merging cannot overflow.
  static bool is_needed(const void* states, int count) {
    for (int i = 0; i < count; ++i) {
      const double squares = static_cast<const tw::ScaledNorm*>(states)[i].squares.total;
      if (squares < 0x1p-900 || squares > 0x1p1000) return true;
    }
    return false;
  }
};

// The moments of a run of elements about `origin`.
template <class T>
TADWISE_INLINE tw::Moments moments_of(const T* x, int count, double origin) {
  constexpr int kWidth = kPackBytes / 8;
  Pack<double, kWidth> sums[2] = {};
  Pack<double, kWidth> squares[2] = {};
  int i = 0;
  for (; i + 2 * kWidth <= count; i += 2 * kWidth) {
    for (int k = 0; k < 2; ++k) {
      const auto distances = converted<double>(load_pack<T, kWidth>(x + i + k * kWidth)) - origin;
      sums[k] += distances;
      squares[k] += distances * distances;
    }
  }
  tw::Moments moments{origin, 0, 0, count};
  for (int k = 0; i > 0 && k < kWidth; ++k) {
    moments.sum += sums[0][k] + sums[1][k];
    moments.squares += squares[0][k] + squares[1][k];
  }
  for (; i < count; ++i) {
    moments.sum += x[i] - origin;
    moments.squares += (x[i] - origin) * (x[i] - origin);
  }
  return moments;
}

struct VarianceOfFloats : Accumulated<tw::Moments> {
  void add_row(const float* x, int count, int64_t /*position*/) {
    add_piece(moments_of(x, count, x[0]));
  }
  TADWISE_INLINE void add_piece(tw::Moments piece) {
    const tw::Moments both = state.merged(piece);
    state = both.count >= tw::Moments::kCenteringInterval ? both.centered() : both;
  }
};

struct VarianceOfFloatsLoops : ByState<float, VarianceOfFloats> {
  // Each column of a block is a piece, whose moments are taken about its first element.
  static void add_columns(void* states, const Block& x, int64_t /*position*/) {
    constexpr int kAtOnce = 256;
    for (int first = 0; first < x.columns; first += kAtOnce) {
      const int count = x.columns - first < kAtOnce ? x.columns - first : kAtOnce;
      const float* top = static_cast<const float*>(x.data) + first;
      double sums[kAtOnce];
      double squares[kAtOnce];
      for (int i = 0; i < count; ++i) sums[i] = squares[i] = 0;
      for (int64_t row = 0; row < x.rows; ++row) {
        for (int i = 0; i < count; ++i) {
          const double distance = double{top[row * x.pitch + i]} - top[i];
          sums[i] += distance;
          squares[i] += distance * distance;
        }
      }
      for (int i = 0; i < count; ++i)
        static_cast<VarianceOfFloats*>(states)[first + i].add_piece(
            {top[i], sums[i], squares[i], x.rows});
    }
  }
};

// A row goes in pieces that give each lane one batch. If a piece's first element is an outlier, the
// piece is done again about its mean.
struct VarianceOfDoubles : Accumulated<tw::PreciseMoments> {
  void add_row(const double* x, int count, int64_t position) {
    constexpr int kPiece = tw::kBatchLength * 2 * kPackBytes / 8;
    for (; count > 0; count -= kPiece, x += kPiece) {
      const int length = count < kPiece ? count : kPiece;
      tw::Moments piece = moments_of(x, length, x[0]);
      if (tw::needs_lower_scale(x[0], 1) ||
          piece.squares > tw::kLargestScaled * tw::kLargestScaled) {
        Accumulated::add_row(x, length, position);
        continue;
      }
      const bool cancels = piece.sum * piece.sum > 0.875 * length * piece.squares;
      if (cancels) piece = moments_of(x, length, piece.mean());
      const tw::PreciseMoments precise{{piece.origin, piece.sum, 0, length}, piece.squares};
      state = state.recent.count == 0 ? precise : state.merged(precise);
    }
  }
};

template <class T>
using VarianceLoops =
    tw::Either<tw::kSame<T, float>, VarianceOfFloatsLoops, ByState<double, VarianceOfDoubles>>;

// The sum of exp(x - origin), with the softmax's own loop along a row. The origin moves only when
// an element is far above it, so that rising data does not round the sum at every step. It stays
// finite, so an infinite element makes the sum infinite, and only a NaN makes it NaN.
template <class T>
struct LogSumExp {
  double origin = -tw::real::largest<double>();
  tw::CompensatedSum sum;

  void add_row(const T* x, int count, int64_t /*position*/) {
    for (int first = 0; first < count; first += kStepElements) {
      const int length = count - first < kStepElements ? count - first : kStepElements;
      const Block piece{x + first, 1, length, length};
      const Upcoming next{reinterpret_cast<uintptr_t>(x + first + length), sizeof(T), 0};
      T piece_peak;
      T piece_sum;
      softmax_peaks(kTypeOf<T>)(&piece_peak, piece);
      softmax_rows(kTypeOf<T>, SoftmaxForm::log)
          .sum(nullptr, &piece_sum, piece, nullptr, &piece_peak, next);
      // A piece with a NaN never has an infinite peak.
      add_term(piece_peak, piece_peak == tw::real::infinity<T>() ? 1 : piece_sum);
      end_batch();
    }
  }
  void add(double x, int64_t /*position*/) { add_term(x, 1); }
  void end_batch() { sum.end_batch(); }
  void merge(const LogSumExp& later) {
    add_term(later.origin, later.sum.result());
    end_batch();
  }
  [[nodiscard]] double result(int64_t /*length*/) const {
    return origin + __builtin_log(sum.result());
  }

  // Adds weight * exp(x).
  void add_term(double x, double weight) {
    constexpr double kMargin = 8;
    if (x - origin > kMargin) {
      const double higher = tw::real::min(x, tw::real::largest<double>());
      sum = sum.times(__builtin_exp(origin - higher));
      origin = higher;
    }
    sum.add(weight * __builtin_exp(x - origin));
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
