// The variance. The input is cut into pieces. A vector loop sums each piece's distances from its
// first element, and their squares, in f64. The accumulators of core/accumulators.h then merge the
// pieces, and move the origin towards the mean so that few digits cancel.
#include "cpu/simd/reducers.h"
#include "cpu/simd/state_reducer.h"
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Two sets of sums take turns, so that an addition seldom waits for the one before it.
constexpr int kMomentsStep = 2 * kLanes<double>;

template <class T>
TADWISE_INLINE tw::Moments moments_of(const T* x, int count, double origin) {
  constexpr int kWidth = kLanes<double>;
  Vector<double> sums[2] = {};
  Vector<double> squares[2] = {};
  int i = 0;
  for (; i + kMomentsStep <= count; i += kMomentsStep) {
    TADWISE_UNROLL
    for (int k = 0; k < 2; ++k) {
      const auto distances = convert_lanes<double>(load<T, kWidth>(x + i + k * kWidth)) - origin;
      sums[k] += distances;
      squares[k] += distances * distances;
    }
  }
  tw::Moments moments{origin, 0, 0, count};
  if (i > 0) {
    const Vector<double> both_sums = sums[0] + sums[1];
    const Vector<double> both_squares = squares[0] + squares[1];
    TADWISE_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      moments.sum += both_sums[lane];
      moments.squares += both_squares[lane];
    }
  }
  for (; i < count; ++i) {
    const double distance = x[i] - origin;
    moments.sum += distance;
    moments.squares += distance * distance;
  }
  return moments;
}

// For f32, a piece is all that a block has of a row or of a column.
struct VarianceOfFloats : AccumulatorState<tw::Moments> {
  TADWISE_INLINE void add_row(const float* x, int count, int64_t /*position*/) {
    add_piece(moments_of(x, count, x[0]));
  }
  TADWISE_INLINE void add_piece(tw::Moments piece) {
    const tw::Moments both = accumulator.merged(piece);
    accumulator = both.count >= tw::Moments::kCenteringInterval ? both.centered() : both;
  }
};

struct VarianceOfFloatsLoops : StateLoops<float, VarianceOfFloats> {
  static void add_columns(void* states, const Block& x, int64_t /*position*/) {
    (x.columns < kLanes<double> ? add_few_columns : add_many_columns)(
        static_cast<VarianceOfFloats*>(states), x);
  }

  // Goes down each column in turn, with its sums in registers.
  static void add_few_columns(VarianceOfFloats* states, const Block x) {
    for (int column = 0; column < x.columns; ++column) {
      const float* top = static_cast<const float*>(x.data) + column;
      tw::Moments piece{*top, 0, 0, x.rows};
      for (int64_t row = 0; row < x.rows; ++row) {
        const double distance = top[row * x.pitch] - piece.origin;
        piece.sum += distance;
        piece.squares += distance * distance;
      }
      states[column].add_piece(piece);
    }
  }

  // Goes along each row in turn, so that memory is read in runs.
  static void add_many_columns(VarianceOfFloats* states, const Block x) {
    constexpr int kAtOnce = 256;
    for (int first = 0; first < x.columns; first += kAtOnce) {
      const int count = min(x.columns - first, kAtOnce);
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
        states[first + i].add_piece({top[i], sums[i], squares[i], x.rows});
    }
  }
};

// f64 has no digits to spare, so a piece gives each lane only one batch. If a piece's first element
// is an outlier, the piece is done again about its mean. A piece with huge values goes an element
// at a time, through the accumulator that scales them.
struct VarianceOfDoubles : AccumulatorState<tw::PreciseMoments> {
  void add_row(const double* x, int count, int64_t position) {
    constexpr int kPiece = tw::kBatchLength * kMomentsStep;
    for (; count > 0; count -= kPiece, x += kPiece) {
      const int length = min(count, kPiece);
      tw::Moments piece = moments_of(x, length, x[0]);
      if (tw::needs_lower_scale(x[0], 1) ||
          piece.squares > tw::kLargestScaled * tw::kLargestScaled) {
        AccumulatorState::add_row(x, length, position);
        continue;
      }
      const bool cancels = piece.sum * piece.sum > 0.875 * length * piece.squares;
      if (cancels) piece = moments_of(x, length, piece.mean());
      const tw::PreciseMoments precise{{piece.origin, piece.sum, 0, length}, piece.squares};
      accumulator = accumulator.recent.count == 0 ? precise : accumulator.merged(precise);
    }
  }
};

}  // namespace

const Reducer* variance_reducer(DType type) {
  if (type == DType::f32) return &kStateReducer<float, VarianceOfFloats, VarianceOfFloatsLoops>;
  return type == DType::f64 ? &kStateReducer<double, VarianceOfDoubles> : nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
