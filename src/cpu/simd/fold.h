// The inner loops of folds, which fill in a FoldLoops. A fold is described by three small types:
//
//   Reader   loads a vector of elements as a vector of lanes: it may widen, square, or make keys.
//            It names its Element and its Monoid, and has `load(elements)`. `kIsPlain` says that
//            loading changes nothing. It may have `load_four`, for four vectors at once.
//   Monoid   combines lanes; see monoids.h.
//   Totals   keeps each output's result so far. It names its Total, and has `start()`,
//            `add(total, lane)` and `merge(total, later)`.
//
// There are many Readers, so only the four loops that read elements depend on one. Everything else
// is shared by all the folds with the same Monoid or Totals. With four lanes, those loops hold:
//
//   along_rows      lane i has columns i, i + 4, i + 8, ... of one row
//   along_streams   lane i of vector k has elements i, i + 4, i + 8, ... of run k
//   down_columns    lane i has every row of column i
#pragma once

#include "cpu/simd/short_rows.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class Reader>
struct ElementLoops {
  using Element = typename Reader::Element;
  using Monoid = typename Reader::Monoid;
  using Lane = typename Monoid::Lane;
  using V = Vector<Lane>;
  static constexpr int kStep = kLanes<Lane>;

  TADWISE_INLINE static V load_four(const Element* x) {
    if constexpr (requires { Reader::load_four(x); }) {
      return Reader::load_four(x);
    } else {
      return combine_four<Monoid>(Reader::load(x), Reader::load(x + kStep),
                                  Reader::load(x + 2 * kStep), Reader::load(x + 3 * kStep));
    }
  }

  // The last vector overlaps the one before it.
  static void load_lanes(void* lanes, const void* elements, int count, int64_t prefetch_bytes) {
    const auto* x = static_cast<const Element*>(elements);
    Lane* out = static_cast<Lane*>(lanes);
    const int64_t last = count - kStep;
    TADWISE_NO_UNROLL
    for (int64_t at = 0; at < last; at += kStep) {
      if (prefetch_bytes != 0) prefetch(x + at, prefetch_bytes);
      store(out + at, Reader::load(x + at));
    }
    store(out + last, Reader::load(x + last));
  }

  static void along_rows(void* vectors, const void* elements, int rows, int columns, int64_t pitch,
                         int whole, int64_t prefetch_bytes) {
    const int in_fours = whole / (4 * kStep) * (4 * kStep);
    const int singles = (whole - in_fours) / kStep;
    for (int64_t row = 0; row < rows; ++row) {
      const Element* from = static_cast<const Element*>(elements) + row * pitch;
      V lanes = keep_last<Monoid>(Reader::load(from + columns - kStep), columns - whole);
      TADWISE_NO_UNROLL
      for (const Element* end = from + in_fours; from != end; from += 4 * kStep) {
        if (prefetch_bytes != 0) prefetch_elements<4 * kStep>(from, prefetch_bytes);
        lanes = Monoid::combine(lanes, load_four(from));
      }
      if (prefetch_bytes != 0) prefetch_elements<4 * kStep>(from, prefetch_bytes);
      // For rows of a few vectors, these branches cost less than a loop.
      if (singles > 0) lanes = Monoid::combine(lanes, Reader::load(from));
      if (singles > 1) lanes = Monoid::combine(lanes, Reader::load(from + kStep));
      if (singles > 2) lanes = Monoid::combine(lanes, Reader::load(from + 2 * kStep));
      store(static_cast<Lane*>(vectors) + row * kStep, lanes);
    }
  }

  static void along_streams(void* vectors, const void* elements, int64_t apart, int steps,
                            int64_t prefetch_bytes) {
    const auto* x = static_cast<const Element*>(elements);
    V lanes[kReadStreams];
    TADWISE_UNROLL
    for (int k = 0; k < kReadStreams; ++k) lanes[k] = splat(Monoid::identity());
    TADWISE_NO_UNROLL
    for (; steps > 0; --steps, x += kStep) {
      TADWISE_UNROLL
      for (int k = 0; k < kReadStreams; ++k) {
        prefetch(x + k * apart, prefetch_bytes);
        lanes[k] = Monoid::combine(lanes[k], Reader::load(x + k * apart));
      }
    }
    TADWISE_UNROLL
    for (int k = 0; k < kReadStreams; ++k) store(static_cast<Lane*>(vectors) + k * kStep, lanes[k]);
  }

  // Folds Count vectors of columns.
  template <int Count>
  TADWISE_INLINE static void down(Lane* out, const Element* from, int rows, int64_t pitch,
                                  int64_t prefetch_bytes) {
    V lanes[Count];
    TADWISE_UNROLL
    for (int k = 0; k < Count; ++k) lanes[k] = splat(Monoid::identity());
    TADWISE_NO_UNROLL
    for (; rows > 0; --rows, from += pitch) {
      prefetch_elements<Count * kStep>(from, prefetch_bytes);
      TADWISE_UNROLL
      for (int k = 0; k < Count; ++k)
        lanes[k] = Monoid::combine(lanes[k], Reader::load(from + k * kStep));
    }
    TADWISE_UNROLL
    for (int k = 0; k < Count; ++k) store(out + k * kStep, lanes[k]);
  }

  // The last vector overlaps the one before it.
  static void down_columns(void* lanes, const void* elements, int rows, int columns, int64_t pitch,
                           int64_t prefetch_bytes) {
    const auto* x = static_cast<const Element*>(elements);
    Lane* out = static_cast<Lane*>(lanes);
    int column = 0;
    for (; column + 4 * kStep <= columns; column += 4 * kStep)
      down<4>(out + column, x + column, rows, pitch, prefetch_bytes);
    TADWISE_NO_UNROLL
    for (; column < columns; column += kStep) {
      const int start = min(column, columns - kStep);
      down<1>(out + start, x + start, rows, pitch, prefetch_bytes);
    }
  }
};

template <class Monoid>
void join_streams(void* vectors) {
  static_assert(kReadStreams == 8);
  const auto* lanes = static_cast<const typename Monoid::Lane*>(vectors);
  constexpr int kStep = kLanes<typename Monoid::Lane>;
  const auto pair = [&](int k) {
    return Monoid::combine(load(lanes + k * kStep), load(lanes + (k + 4) * kStep));
  };
  store(vectors, combine_four<Monoid>(pair(0), pair(2), pair(1), pair(3)));
}

template <class Totals>
struct TotalLoops {
  using Monoid = typename Totals::Monoid;
  using Lane = typename Monoid::Lane;
  using Total = typename Totals::Total;

  static void reset(void* totals, int count) {
    for (int i = 0; i < count; ++i) static_cast<Total*>(totals)[i] = Totals::start();
  }

  static void add_lanes(void* __restrict totals, const void* __restrict lanes, int count) {
    for (int i = 0; i < count; ++i)
      Totals::add(static_cast<Total*>(totals)[i], static_cast<const Lane*>(lanes)[i]);
  }

  // Four places are read before any is written, since a processor may hold a load back until it
  // knows where the stores before it go. If they are one place, its total stays in a register
  // meanwhile.
  TADWISE_FLATTEN static void add_lanes_at(void* all_totals, uint8_t* marks, const int64_t* places,
                                           const void* all_lanes, int count) {
    auto* totals = static_cast<Total*>(all_totals);
    const auto* lanes = static_cast<const Lane*>(all_lanes);
    const auto add = [=](int64_t place, auto... some) {
      Total total = totals[place];
      (Totals::add(total, some), ...);
      totals[place] = total;
      marks[place] = 1;
    };
    TADWISE_NO_UNROLL
    for (; count >= 4; count -= 4, places += 4, lanes += 4) {
      const int64_t a = places[0], b = places[1], c = places[2], d = places[3];
      if (((a ^ b) | (a ^ c) | (a ^ d)) == 0) {
        add(a, lanes[0], lanes[1], lanes[2], lanes[3]);
        continue;
      }
      add(a, lanes[0]);
      add(b, lanes[1]);
      add(c, lanes[2]);
      add(d, lanes[3]);
    }
    TADWISE_NO_UNROLL
    for (int i = 0; i < count; ++i) add(places[i], lanes[i]);
  }

  static void add_vectors(void* totals, int64_t stride, const void* vectors, int count) {
    TADWISE_NO_UNROLL
    for (int i = 0; i < count; ++i) {
      Totals::add(static_cast<Total*>(totals)[i * stride],
                  fold_lanes<Monoid>(load(static_cast<const Lane*>(vectors) + i * kLanes<Lane>)));
    }
  }

  static void merge(void* __restrict totals, const void* __restrict later, int count) {
    for (int i = 0; i < count; ++i)
      Totals::merge(static_cast<Total*>(totals)[i], static_cast<const Total*>(later)[i]);
  }
};

template <class Reader, class Totals>
constexpr FoldLoops make_fold_loops() {
  using Monoid = typename Reader::Monoid;
  using Lane = typename Monoid::Lane;
  using Elements = ElementLoops<Reader>;
  using Short = ShortRows<Monoid>;
  static_assert(tw::kSame<Monoid, typename Totals::Monoid>);
  FoldLoops loops = {
      .element_size = sizeof(typename Reader::Element),
      .lane_size = sizeof(Lane),
      .total_size = sizeof(typename Totals::Total),
      .lanes = kLanes<Lane>,
      // Rows of more than a vector are not worth a pass of their own to load them as lanes.
      .longest_short_row =
          Reader::kIsPlain && Short::kWidth == kLanes<Lane> ? 2 * kLanes<Lane> : kLanes<Lane>,
      .load_lanes = nullptr,
      .along_rows = Elements::along_rows,
      .along_streams = Elements::along_streams,
      .down_columns = Elements::down_columns,
      .fold_short_rows = Short::fold,
      .fold_vectors = Short::template fold_vectors<kLanes<Lane>>,
      .join_streams = join_streams<Monoid>,
      .reset = TotalLoops<Totals>::reset,
      .add_lanes = TotalLoops<Totals>::add_lanes,
      .add_lanes_at = TotalLoops<Totals>::add_lanes_at,
      .add_vectors = TotalLoops<Totals>::add_vectors,
      .merge = TotalLoops<Totals>::merge,
  };
  if constexpr (!Reader::kIsPlain) loops.load_lanes = Elements::load_lanes;
  return loops;
}

template <class Reader, class Totals>
inline constexpr FoldLoops kFoldLoops = make_fold_loops<Reader, Totals>();

// Totals of type T that are combined as the lanes are. T may be wider than a lane.
template <class LaneMonoid, class T = typename LaneMonoid::Lane>
struct PlainTotals {
  using Monoid = LaneMonoid;
  using Total = T;

  TADWISE_INLINE static T start() { return Monoid::identity(); }
  TADWISE_INLINE static void add(T& total, T lane) { total = Monoid::combine(total, lane); }
  TADWISE_INLINE static void merge(T& total, T later) { add(total, later); }
};

template <class Total, auto ResultOf>
[[gnu::noinline]] void finish_totals(void* __restrict results, const void* __restrict totals,
                                     int count, int64_t length) {
  using Result = decltype(ResultOf(Total{}, 0));
  for (int i = 0; i < count; ++i)
    static_cast<Result*>(results)[i] = ResultOf(static_cast<const Total*>(totals)[i], length);
}

// The reducer of a fold. `ResultOf(total, length)` gives an output's result.
template <class Reader, class Totals, auto ResultOf>
constexpr Reducer fold_reducer() {
  using Total = typename Totals::Total;
  return {.state_size = sizeof(Total),
          .result_type = kTypeOf<decltype(ResultOf(Total{}, 0))>,
          .reset = TotalLoops<Totals>::reset,
          .merge = TotalLoops<Totals>::merge,
          .finish = finish_totals<Total, ResultOf>,
          .longest_transposed_row = Reader::Monoid::kIsCommon ? 0 : 8,
          .fold = &kFoldLoops<Reader, Totals>};
}

}  // namespace tadwise::cpu::TADWISE_ISA
