// Folding each of many short rows to one lane. Nothing outside the rows is read.
//
// Folding one vector's lanes takes several shuffles, and would cost more than a short row's loads.
// So each row is first folded to a vector, and then as many vectors as there are lanes are folded
// together. Each step combines neighbouring lanes of two vectors, and halves the number of vectors.
// With four lanes, for a sum of the rows a, b, c and d:
//
//   a0 a1 a2 a3
//   b0 b1 b2 b3   ->   a0+a1  a2+a3  b0+b1  b2+b3
//   c0 c1 c2 c3                                      ->   sum(a)  sum(b)  sum(c)  sum(d)
//   d0 d1 d2 d3   ->   c0+c1  c2+c3  d0+d1  d2+d3
//
// Dense rows of 2 or 4 elements already lie in memory as one of those steps leaves them.
#pragma once

#include "cpu/simd/monoids.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class Monoid>
class ShortRows {
 public:
  using Lane = typename Monoid::Lane;
  // The lanes of the vectors that are used here. Narrow types do not fill a whole vector, since
  // that would take more rows at once than a block may have.
  static constexpr int kWidth = kLanes<Lane> < kChunk ? kLanes<Lane> : kChunk;

  // Sets folded[row] to the fold of each row of lanes.
  [[gnu::noinline]] static void fold(void* folded, const void* lanes, int rows, int columns,
                                     int64_t pitch, int64_t prefetch_bytes, bool may_group) {
    Lane* out = static_cast<Lane*>(folded);
    const Lane* x = static_cast<const Lane*>(lanes);
    if constexpr (Monoid::kIsCommon) {
      const int done = rows < kNarrowWidth || !may_group
                           ? 0
                           : fold_groups(out, x, rows, columns, pitch, prefetch_bytes);
      out += done;
      x += done * pitch;
      rows -= done;
    }
    if (rows == 0) return;
    if (columns >= kWidth) return by_vectors<kWidth>(out, x, rows, columns, pitch, prefetch_bytes);
    if (columns >= kNarrowWidth)
      return by_vectors<kNarrowWidth>(out, x, rows, columns, pitch, prefetch_bytes);
    // A row has at most three lanes here.
    for (int row = 0; row < rows; ++row, x += pitch) {
      const Lane two = columns > 1 ? Monoid::combine(x[0], x[1]) : x[0];
      out[row] = columns > 2 ? Monoid::combine(two, x[2]) : two;
    }
  }

  // Sets out[row] to the fold of the lanes of `vector_of(row)`, which has Count lanes.
  template <int Count = kWidth, class VectorOf>
  TADWISE_INLINE static void fold_each(Lane* out, int rows, const VectorOf& vector_of) {
    for (int first = 0; first < rows; first += kChunk) {
      const int count = min(rows - first, kChunk);
      Vector<Lane, Count> vectors[kChunk];
      TADWISE_NO_UNROLL
      for (int row = 0; row < count; ++row) vectors[row] = vector_of(first + row);
      if (count == 1) {
        out[first] = fold_alone(vectors[0]);
      } else {
        fold_vectors<Count>(out + first, vectors, count);
      }
    }
  }

  // Sets out[i] to the fold of the lanes of vector i, which has Count lanes.
  template <int Count>
  [[gnu::noinline]] TADWISE_FLATTEN static void fold_vectors(void* lanes, const void* vectors,
                                                             int count) {
    constexpr int kGroup = Count < kWidth ? Count : kWidth;
    Lane* out = static_cast<Lane*>(lanes);
    const Lane* from = static_cast<const Lane*>(vectors);
    const auto vector_at = [&](int k) {
      return fold_halves<Monoid, kGroup>(load<Lane, Count>(from + k * Count));
    };
    for (; count >= kGroup; count -= kGroup, out += kGroup, from += kGroup * Count)
      store(out, fold_together<kGroup>(vector_at));
    TADWISE_NO_UNROLL
    for (int k = 0; k < count; ++k) out[k] = fold_alone(vector_at(k));
  }

 private:
  static constexpr int kNarrowWidth = kWidth < 4 ? kWidth : 4;

  // Combines neighbouring lanes: those of `a` give the result's lower half, and `b` its upper.
  template <class V, size_t... Index>
  TADWISE_INLINE static V combine_neighbours(V a, V b, std::index_sequence<Index...> /*lanes*/) {
    return Monoid::combine(__builtin_shufflevector(a, b, (2 * Index)...),
                           __builtin_shufflevector(a, b, (2 * Index + 1)...));
  }

  // Takes Count vectors, `vector_at(first)` and on, as one run, and folds each Count neighbouring
  // lanes of it to one.
  template <int Count, class VectorAt>
  TADWISE_INLINE static auto fold_together(const VectorAt& vector_at, int first = 0) {
    if constexpr (Count == 1) {
      return vector_at(first);
    } else {
      const auto lower = fold_together<Count / 2>(vector_at, first);
      const auto upper = fold_together<Count / 2>(vector_at, first + Count / 2);
      return combine_neighbours(lower, upper,
                                std::make_index_sequence<sizeof lower / sizeof(Lane)>());
    }
  }

  // Folds one vector in the order of `fold_together`, so that a row has the same result in a group
  // and by itself.
  template <class V>
  TADWISE_INLINE static Lane fold_alone(V lanes) {
    TADWISE_UNROLL
    for (int step = 1; step < kLanesOf<V>; step *= 2)
      lanes = combine_neighbours(lanes, lanes, std::make_index_sequence<kLanesOf<V>>());
    return lanes[0];
  }

  // One column of the rows of three that fill the vectors a, b and c.
  template <int Column, class V, size_t... Index>
  TADWISE_INLINE static V every_third(V a, V b, V c, std::index_sequence<Index...> /*lanes*/) {
    constexpr size_t kTwo = 2 * sizeof...(Index);
    const V early = __builtin_shufflevector(a, b, ((3 * Index + Column) % kTwo)...);
    return __builtin_shufflevector(
        early, c, (3 * Index + Column < kTwo ? Index : 3 * Index + Column - kTwo / 2)...);
  }

  // Folds whole groups of rows in registers, if their length has such a loop. Returns how many rows
  // it did.
  TADWISE_INLINE static int fold_groups(Lane* out, const Lane* x, int rows, int columns,
                                        int64_t pitch, int64_t prefetch_bytes) {
    constexpr int kHalfWidth = kWidth > 4 ? kWidth / 2 : kWidth;
    if (pitch == columns) {
      if (columns == 2) return by_shuffles<2>(out, x, rows, prefetch_bytes);
      if (columns == 3) return by_shuffles<3>(out, x, rows, prefetch_bytes);
      if (columns == 4) return by_shuffles<4>(out, x, rows, prefetch_bytes);
    }
    if (columns < kNarrowWidth || columns > 2 * kWidth) return 0;
    const auto loop = columns > kWidth       ? by_pairs<kWidth>
                      : columns > kHalfWidth ? by_pairs<kHalfWidth>
                                             : by_pairs<kNarrowWidth>;
    return loop(out, x, rows, columns, pitch, prefetch_bytes);
  }

  // For dense rows of 2 to 4 elements, several of which share a vector.
  template <int Columns>
  [[gnu::noinline]] TADWISE_FLATTEN static int by_shuffles(Lane* out, const Lane* from, int rows,
                                                           int64_t prefetch_bytes) {
    const auto vector_at = [&](int k) { return load<Lane, kWidth>(from + k * kWidth); };
    int row = 0;
    for (; row + kWidth <= rows; row += kWidth, from += Columns * kWidth) {
      if (prefetch_bytes != 0) prefetch_elements<Columns * kWidth>(from, prefetch_bytes);
      if constexpr (Columns == 3) {
        constexpr auto kAll = std::make_index_sequence<kWidth>();
        const auto a = vector_at(0), b = vector_at(1), c = vector_at(2);
        store(out + row, Monoid::combine(Monoid::combine(every_third<0>(a, b, c, kAll),
                                                         every_third<1>(a, b, c, kAll)),
                                         every_third<2>(a, b, c, kAll)));
      } else {
        store(out + row, fold_together<Columns>(vector_at));
      }
    }
    return row;
  }

  // For rows of Count to 2 * Count elements: one vector from each end covers the row.
  template <int Count>
  [[gnu::noinline]] TADWISE_FLATTEN static int by_pairs(Lane* out, const Lane* from, int rows,
                                                        int columns, int64_t pitch,
                                                        int64_t prefetch_bytes) {
    const int fresh = columns - Count;
    // It is called for the rows in order.
    const auto next_row = [&](int number) {
      if (number % (kChunk / Count) == 0 && prefetch_bytes != 0) prefetch(from, prefetch_bytes);
      const auto both = Monoid::combine(load<Lane, Count>(from),
                                        keep_last<Monoid>(load<Lane, Count>(from + fresh), fresh));
      from += pitch;
      return both;
    };
    int row = 0;
    for (; row + Count <= rows; row += Count) store(out + row, fold_together<Count>(next_row));
    return row;
  }

  // For rows of Count elements or more. A row's last vector overlaps the one before it.
  template <int Count>
  [[gnu::noinline]] TADWISE_FLATTEN static void by_vectors(Lane* out, const Lane* x, int rows,
                                                           int columns, int64_t pitch,
                                                           int64_t prefetch_bytes) {
    const int whole = (columns - 1) / Count * Count;
    fold_each<Count>(out, rows, [&](int64_t row) {
      const Lane* from = x + row * pitch;
      const auto at = [&](int column) { return load<Lane, Count>(from + column); };
      if (prefetch_bytes != 0) prefetch(from, prefetch_bytes);
      auto lanes = keep_last<Monoid>(at(columns - Count), columns - whole);
      int i = 0;
      // Only the softmax has short rows of more than four vectors.
      if constexpr (Count == kWidth && tw::kIsReal<Lane> && Monoid::kIsCommon) {
        TADWISE_NO_UNROLL
        for (; i + 4 * Count <= whole; i += 4 * Count) {
          lanes = Monoid::combine(
              lanes,
              combine_four<Monoid>(at(i), at(i + Count), at(i + 2 * Count), at(i + 3 * Count)));
        }
      }
      TADWISE_NO_UNROLL
      for (; i < whole; i += Count) lanes = Monoid::combine(lanes, at(i));
      return lanes;
    });
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
