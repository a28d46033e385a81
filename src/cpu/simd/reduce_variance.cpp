// The variance. The input is cut into pieces. A vector loop sums each piece's distances from an
// origin, and their squares. The accumulators of core/accumulators.h then merge the pieces, and
// move the origin towards the mean so that few digits cancel.
//
// The sums are taken in f64, from the piece's first element. But a long row of f32 or less first
// tries f32, from the mean of its first elements. That serves unless the sums show that the origin
// was far from the mean, or that the squares came near the ends of f32's range.
#include "cpu/simd/monoids.h"
#include "cpu/simd/narrow_floats.h"
#include "cpu/simd/reducers.h"
#include "cpu/simd/state_reducer.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

constexpr int kMomentsStep = kLanes<float>;

// The sums for kMomentsStep lanes, in two vectors of f64. An addition then seldom waits for the one
// before it.
struct LaneMoments {
  Vector<double> origins[2];
  Vector<double> sums[2] = {};
  Vector<double> squares[2] = {};

  template <class T>
  TADWISE_INLINE static void widen(Vector<double> (&wide)[2], const T* from) {
    if constexpr (tw::kSame<T, double>) {
      std::memcpy(wide, from, sizeof wide);
    } else {
      widen_halves(wide, load_widened<float>(from));
    }
  }

  template <class T>
  TADWISE_INLINE void add(const T* from) {
    Vector<double> values[2];
    widen(values, from);
    TADWISE_UNROLL
    for (int k = 0; k < 2; ++k) {
      const Vector<double> distances = values[k] - origins[k];
      sums[k] += distances;
      squares[k] = mul_add(distances, distances, squares[k]);
    }
  }

  // The moments of each lane, if each has taken `count` elements.
  TADWISE_INLINE void split(tw::Moments (&moments)[kMomentsStep], int count) const {
    double values[3][kMomentsStep];
    std::memcpy(values, this, sizeof values);
    for (int lane = 0; lane < kMomentsStep; ++lane)
      moments[lane] = {values[0][lane], values[1][lane], values[2][lane], count};
  }
};

// The sums down kMomentsStep columns, from their first elements. f64 has no digits to spare, so its
// sums are then taken again from the means.
template <class T>
TADWISE_INLINE LaneMoments moments_of_columns(const T* top, int rows, int64_t pitch) {
  LaneMoments lanes;
  LaneMoments::widen(lanes.origins, top);
  for (int64_t row = 0; row < rows; ++row) {
    prefetch(top + row * pitch, 4 * kCacheLineBytes);
    lanes.add(top + row * pitch);
  }
  if constexpr (tw::kSame<T, double>) {
    const double share = 1.0 / rows;
    lanes = {{lanes.origins[0] + lanes.sums[0] * share, lanes.origins[1] + lanes.sums[1] * share}};
    for (int64_t row = 0; row < rows; ++row) lanes.add(top + row * pitch);
  }
  return lanes;
}

// Whether values of f64 are small enough to need no scaling, and their sums too. NaNs are not.
TADWISE_INLINE bool need_no_scale(const LaneMoments& lanes) {
  const auto fits = [&](int k) {
    return (abs(lanes.origins[k]) < tw::kLargestScaled) &
           (lanes.squares[k] < tw::kLargestScaled * tw::kLargestScaled);
  };
  return !any_true(~(fits(0) & fits(1)));
}

// The variances of a block's whole columns. The last vector overlaps the one before it.
template <class T>
TADWISE_FLATTEN bool variances_of_columns(void* results, const Block& block) {
  const Block x = block;
  const double share = 1.0 / x.rows;
  for (int next = 0; next < x.columns; next += kMomentsStep) {
    const int column = min(next, x.columns - kMomentsStep);
    const LaneMoments lanes =
        moments_of_columns(static_cast<const T*>(x.data) + column, x.rows, x.pitch);
    if (tw::kSame<T, double> && !need_no_scale(lanes)) return false;
    TADWISE_UNROLL
    for (int k = 0; k < 2; ++k) {
      const Vector<double> centered = lanes.squares[k] - lanes.sums[k] * (lanes.sums[k] * share);
      store(static_cast<double*>(results) + column + k * kLanes<double>,
            at_least(centered * share, 0));
    }
  }
  return true;
}

template <class T>
TADWISE_INLINE void add_one(tw::Moments& moments, T x) {
  const double distance = tw::convert<double>(x) - moments.origin;
  moments.sum += distance;
  moments.squares += distance * distance;
}

template <class T>
TADWISE_INLINE tw::Moments moments_of(const T* x, int count, double origin) {
  LaneMoments lanes{{splat(origin), splat(origin)}};
  int i = 0;
  for (; i + kMomentsStep <= count; i += kMomentsStep) lanes.add(x + i);
  tw::Moments moments{origin, fold_lanes<Add<double>>(lanes.sums[0] + lanes.sums[1]),
                      fold_lanes<Add<double>>(lanes.squares[0] + lanes.squares[1]), count};
  TADWISE_NO_UNROLL
  for (; i < count; ++i) add_one(moments, x[i]);
  return moments;
}

// For f32 or less, a piece is all that a block has of a row or of a column.
template <class T>
struct VarianceOfFloats : AccumulatorState<tw::Moments> {
  using V = Vector<float>;
  // The f32 loop takes four vectors at a step, and starts from the mean of two steps.
  static constexpr int kStep = 4 * kLanes<float>;
  static constexpr int kSample = 2 * kStep;
  static constexpr int kBatch = 16 * kStep;

  TADWISE_INLINE void add_row(const T* x, int count, int64_t /*position*/) {
    const int whole = count >= kSample ? count / kStep * kStep : 0;
    const tw::Moments piece = whole > 0 ? moments_in_f32(x, whole) : tw::Moments{};
    // The f32 sums serve if the squares are well inside f32's range, and if the origin's distance
    // from the mean makes up less than a quarter of them, so that few digits cancel.
    const bool is_accurate = piece.squares > 0x1p-80 && piece.squares < 0x1p120 &&
                             piece.sum * piece.sum < 0.25 * whole * piece.squares;
    const int done = is_accurate ? whole : 0;
    if (is_accurate) add_piece(piece);
    if (done < count) add_piece(moments_of(x + done, count - done, tw::convert<double>(x[done])));
  }
  TADWISE_INLINE void add_piece(tw::Moments piece) {
    const tw::Moments both = accumulator.merged(piece);
    accumulator = both.count >= tw::Moments::kCenteringInterval ? both.centered() : both;
  }

  TADWISE_INLINE static tw::Moments moments_in_f32(const T* x, int count) {
    const auto at = [&](int i, int k) { return load_widened<float>(x + i + k * kLanes<float>); };
    const auto sum_from = [&](int i) { return (at(i, 0) + at(i, 1)) + (at(i, 2) + at(i, 3)); };
    const float origin = fold_lanes<Add<float>>(sum_from(0) + sum_from(kStep)) * (1.0F / kSample);
    tw::Moments moments{origin, 0, 0, count};
    for (int i = 0; i < count;) {
      V sums[2] = {};
      V squares[4] = {};
      for (const int end = min(count, i + kBatch); i < end; i += kStep) {
        V distances[4];
        TADWISE_UNROLL
        for (int k = 0; k < 4; ++k) {
          distances[k] = at(i, k) - origin;
          squares[k] = mul_add(distances[k], distances[k], squares[k]);
        }
        sums[0] += distances[0] + distances[1];
        sums[1] += distances[2] + distances[3];
      }
      moments.sum += fold_lanes<Add<float>>(sums[0] + sums[1]);
      moments.squares +=
          fold_lanes<Add<float>>((squares[0] + squares[1]) + (squares[2] + squares[3]));
    }
    return moments;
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
      add_piece(piece);
    }
  }
  void add_piece(tw::Moments piece) {
    const tw::PreciseMoments precise{{piece.origin, piece.sum, 0, piece.count}, piece.squares};
    accumulator = accumulator.recent.count == 0 ? precise : accumulator.merged(precise);
  }
};

template <class T, class State>
struct VarianceLoops : StateLoops<T, State> {
  static constexpr int kLongestTransposedRow = kTallestWholeColumn;
  static constexpr auto of_columns = variances_of_columns<T>;

  // Goes down each vector of columns with its sums in registers. The last one overlaps the one
  // before it, and only its new lanes are kept.
  static void add_columns(void* all_states, const Block& block, int64_t position) {
    const Block x = block;
    auto* states = static_cast<State*>(all_states);
    if (x.columns < kMomentsStep) return add_narrow_columns(states, x, position);
    // The roundings of so many additions stay well within the bound for f64.
    const int height = tw::kSame<T, double> ? 256 : x.rows;
    for (int row = 0; row < x.rows; row += height) {
      const int rows = min(x.rows - row, height);
      const T* top = static_cast<const T*>(x.data) + row * x.pitch;
      for (int next = 0; next < x.columns; next += kMomentsStep) {
        const int column = min(next, x.columns - kMomentsStep);
        const LaneMoments lanes = moments_of_columns(top + column, rows, x.pitch);
        if (tw::kSame<T, double> && !need_no_scale(lanes)) {
          add_narrow_columns(states + next,
                             {top + next, rows, column + kMomentsStep - next, x.pitch}, position);
          continue;
        }
        tw::Moments pieces[kMomentsStep];
        lanes.split(pieces, rows);
        for (int lane = next - column; lane < kMomentsStep; ++lane)
          states[column + lane].add_piece(pieces[lane]);
      }
    }
  }

  // Goes down each column by itself.
  [[gnu::noinline]] static void add_narrow_columns(State* states, const Block& x,
                                                   int64_t position) {
    if constexpr (tw::kSame<T, double>) {
      StateLoops<T, State>::add_columns(states, x, position);
    } else {
      const T* top = static_cast<const T*>(x.data);
      for (int column = 0; column < x.columns; ++column) {
        tw::Moments piece{tw::convert<double>(top[column]), 0, 0, x.rows};
        for (int64_t row = 1; row < x.rows; ++row) add_one(piece, top[row * x.pitch + column]);
        states[column].add_piece(piece);
      }
    }
  }
};

template <class T, class State = VarianceOfFloats<T>>
constexpr const Reducer& kVariance = kStateReducer<T, State, VarianceLoops<T, State>>;

}  // namespace

const Reducer* variance_reducer(DType type) {
#if TADWISE_HAS_HALF_CONVERSIONS
  if (type == DType::f16) return &kVariance<tw::f16>;
  if (type == DType::bf16) return &kVariance<tw::bf16>;
#endif
  if (type == DType::f32) return &kVariance<float>;
  return type == DType::f64 ? &kVariance<double, VarianceOfDoubles> : nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
