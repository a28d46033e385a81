// Folding each of many short rows to one number, without a horizontal step for each. Nothing
// outside the rows is read.
//
// A Rule has: Value; Lane, which `lifted` makes of values and `combine` joins; `identity`;
// kIsIdempotent; and kIsCommon, which says that it is worth more code.
#pragma once

#include <utility>

#include "core/accumulators.h"
#include "cpu/simd/pack.h"
#include "cpu/tuning.h"

namespace tadwise::cpu::TADWISE_ISA {

// How many values a lane takes before it goes into a wider total.
inline constexpr int kBatch = tw::kBatchLength;

template <class Rule>
struct ShortRows {
  using Value = typename Rule::Value;
  using Lane = typename Rule::Lane;
  static constexpr int kFullWidth = kPackBytes / sizeof(Lane);
  static constexpr int kWidth = kFullWidth < kChunk ? kFullWidth : kChunk;
  static constexpr int kNarrowWidth = kWidth < 4 ? kWidth : 4;
  static constexpr int kLongest = 2 * kBatch * kFullWidth;

  template <int Count>
  TADWISE_INLINE static Pack<Lane, Count> identities() {
    return Pack<Lane, Count>{} + Rule::identity();
  }

  TADWISE_INLINE static Lane of_one(const Value* x) {
    const Value twice[2] = {*x, *x};
    return Rule::template lifted<2>(twice)[0];
  }

  // With the identity in all but the last `fresh` lanes, unless taking a value twice does no harm.
  template <int Count>
  TADWISE_INLINE static Pack<Lane, Count> only_last(Pack<Lane, Count> lanes, int fresh) {
    if constexpr (Rule::kIsIdempotent) return lanes;
    const auto numbers = counting<Count>(std::make_index_sequence<Count>());
    return numbers >= static_cast<Number>(Count - fresh) ? lanes : identities<Count>();
  }
  template <int Count>
  TADWISE_INLINE static Pack<Lane, Count> last(const Value* end, int fresh) {
    return only_last<Count>(Rule::template lifted<Count>(end - Count), fresh);
  }

  // Of four vectors in a row.
  template <int Count>
  TADWISE_INLINE static Pack<Lane, Count> four(const Value* x) {
    if constexpr (requires { Rule::template lifted_four<Count>(x); }) {
      return Rule::template lifted_four<Count>(x);
    } else {
      const auto at = [&](int k) { return Rule::template lifted<Count>(x + k * Count); };
      return Rule::combine(Rule::combine(at(0), at(1)), Rule::combine(at(2), at(3)));
    }
  }

  // Combines halves until there are at most Count lanes.
  template <int Count, class Lanes>
  TADWISE_INLINE static auto narrowed_to(Lanes lanes) {
    constexpr int kHas = sizeof lanes / sizeof(Lane);
    if constexpr (kHas <= Count) {
      return lanes;
    } else {
      Pack<Lane, kHas / 2> halves[2];
      std::memcpy(halves, &lanes, sizeof lanes);
      return narrowed_to<Count>(Rule::combine(halves[0], halves[1]));
    }
  }

  template <int Count>
  TADWISE_INLINE static Lane across(Pack<Lane, Count> lanes) {
    const auto two = narrowed_to<2>(lanes);
    return Rule::combine(Lane{two[0]}, Lane{two[1]});
  }

  // Folds the lanes of `vector_of(row)`, for each row.
  template <int Count, class VectorOf>
  TADWISE_INLINE static void fold_each(Lane* out, int rows, const VectorOf& vector_of) {
    for (int first = 0; first < rows; first += kChunk) {
      const int count = rows - first < kChunk ? rows - first : kChunk;
      Pack<Lane, Count> vectors[kChunk];
#pragma GCC unroll 1
      for (int row = 0; row < count; ++row) vectors[row] = vector_of(first + row);
      int row = 0;
      for (; row + Count <= count; row += Count) {
        const auto folded = gathered<Count>(vectors + row);
        std::memcpy(out + first + row, &folded, sizeof folded);
      }
#pragma GCC unroll 1
      for (; row < count; ++row) out[first + row] = across<Count>(vectors[row]);
    }
  }

  // Of rows up to kLongest.
  static void fold(Lane* out, const Value* x, int rows, int columns, int64_t pitch,
                   bool is_far = false) {
    int row = 0;
    if constexpr (Rule::kIsCommon) {
      if (pitch == columns && columns >= 2 && columns <= 4) {
        row = (columns == 2   ? by_shuffles<2>
               : columns == 3 ? by_shuffles<3>
                              : by_shuffles<4>)(out, x, rows, is_far);
      } else if (columns >= kNarrowWidth && columns <= 2 * kWidth) {
        constexpr int kHalf = kWidth > 4 ? kWidth / 2 : kWidth;
        row = (columns > kWidth  ? by_pairs<kWidth>
               : columns > kHalf ? by_pairs<kHalf>
                                 : by_pairs<kNarrowWidth>)(out, x, rows, columns, pitch, is_far);
      }
    }
    if (row == rows) return;
    if (columns >= kNarrowWidth) {
      return (columns >= 2 * kFullWidth ? by_full_vectors(columns)
              : columns >= kWidth       ? by_vectors<kWidth>
                                        : by_vectors<kNarrowWidth>)(out + row, x + row * pitch,
                                                              rows - row, columns, pitch, is_far);
    }
    for (; row < rows; ++row) {
      out[row] = of_one(x + row * pitch);
      for (int i = 1; i < columns; ++i)
        out[row] = Rule::combine(out[row], of_one(x + row * pitch + i));
    }
  }

 private:
  using Number = std::make_signed_t<tw::BitsOf<Lane>>;

  template <int Count, size_t... Index>
  TADWISE_INLINE static Pack<Number, Count> counting(std::index_sequence<Index...> /*lanes*/) {
    return Pack<Number, Count>{static_cast<Number>(Index)...};
  }

  // Combines neighbouring lanes, of `a` and then of `b`.
  template <class Lanes, size_t... Index>
  TADWISE_INLINE static Lanes pairwise(Lanes a, Lanes b, std::index_sequence<Index...> /*lanes*/) {
    return Rule::combine(__builtin_shufflevector(a, b, (2 * Index)...),
                         __builtin_shufflevector(a, b, (2 * Index + 1)...));
  }

  // Combines each Count neighbouring lanes of Count vectors.
  template <int Count, class Lanes>
  TADWISE_INLINE static Lanes gathered(const Lanes* vectors) {
    if constexpr (Count == 1) {
      return *vectors;
    } else {
      return pairwise(gathered<Count / 2>(vectors), gathered<Count / 2>(vectors + Count / 2),
                      std::make_index_sequence<sizeof(Lanes) / sizeof(Lane)>());
    }
  }

  template <int Column, class Lanes, size_t... Index>
  TADWISE_INLINE static Lanes every_third(const Lanes* vectors,
                                          std::index_sequence<Index...> /*lanes*/) {
    constexpr size_t kTwo = 2 * sizeof...(Index);
    const Lanes early =
        __builtin_shufflevector(vectors[0], vectors[1], ((3 * Index + Column) % kTwo)...);
    return __builtin_shufflevector(
        early, vectors[2], (3 * Index + Column < kTwo ? Index : 3 * Index + Column - kTwo / 2)...);
  }

  // Returns how many rows it did.
  template <int Columns>
  static int by_shuffles(Lane* out, const Value* x, int rows, bool is_far) {
    int row = 0;
    for (; row + kWidth <= rows; row += kWidth, x += Columns * kWidth) {
      Pack<Lane, kWidth> vectors[Columns];
      for (int i = 0; i < Columns; ++i) {
        if (is_far) prefetch(x + i * kWidth, kPrefetchBytes);
        vectors[i] = Rule::template lifted<kWidth>(x + i * kWidth);
      }
      if constexpr (Columns == 3) {
        constexpr auto kLanesOfVector = std::make_index_sequence<kWidth>();
        vectors[0] = Rule::combine(Rule::combine(every_third<0>(vectors, kLanesOfVector),
                                                 every_third<1>(vectors, kLanesOfVector)),
                                   every_third<2>(vectors, kLanesOfVector));
      } else {
        vectors[0] = gathered<Columns>(vectors);
      }
      std::memcpy(out + row, vectors, sizeof vectors[0]);
    }
    return row;
  }

  // For rows that two vectors cover. Returns how many it did.
  template <int Count>
  static int by_pairs(Lane* out, const Value* x, int rows, int columns, int64_t pitch,
                      bool is_far) {
    int row = 0;
    for (; row + Count <= rows; row += Count) {
      Pack<Lane, Count> vectors[Count];
#pragma GCC unroll 16
      for (int i = 0; i < Count; ++i, x += pitch) {
        if (i % (kChunk / Count) == 0 && is_far) prefetch(x, kPrefetchBytes);
        vectors[i] = Rule::combine(Rule::template lifted<Count>(x),
                                   last<Count>(x + columns, columns - Count));
      }
      const auto folded = gathered<Count>(vectors);
      std::memcpy(out + row, &folded, sizeof folded);
    }
    return row;
  }

  // After its fours, a row has so many Singles before its last vector, if that is known.
  template <int Count, int Singles = -1>
  static void by_vectors(Lane* out, const Value* x, int rows, int columns, int64_t pitch,
                         bool is_far) {
    constexpr int kPerLine = 64 / sizeof(Value);
    const int whole = (columns - 1) / Count * Count;
    const int in_fours = Count < kWidth ? 0 : whole / (4 * Count) * (4 * Count);
    fold_each<(Count < kWidth ? Count : kWidth)>(out, rows, [&](int64_t row) {
      const Value* from = x + row * pitch;
      Pack<Lane, Count> lanes = last<Count>(from + columns, columns - whole);
#pragma GCC unroll 1
      for (const Value* end = from + in_fours; from != end; from += 4 * Count) {
        for (int i = 0; is_far && i < 4 * Count; i += kPerLine) prefetch(from + i, kPrefetchBytes);
        lanes = Rule::combine(lanes, four<Count>(from));
      }
      if constexpr (Singles >= 0) {
        for (int i = 0; is_far && i < (Singles + 1) * Count; i += kPerLine)
          prefetch(from + i, kPrefetchBytes);
        for (int i = 0; i < Singles; ++i)
          lanes = Rule::combine(lanes, Rule::template lifted<Count>(from + i * Count));
      } else {
        if (is_far) prefetch(from + whole - in_fours, kPrefetchBytes);
#pragma GCC unroll 1
        for (int i = 0; i < whole - in_fours; i += Count) {
          if (Count >= kPerLine && is_far) prefetch(from + i, kPrefetchBytes);
          lanes = Rule::combine(lanes, Rule::template lifted<Count>(from + i));
        }
      }
      return narrowed_to<kWidth>(lanes);
    });
  }

  TADWISE_INLINE static auto by_full_vectors([[maybe_unused]] int columns) {
    if constexpr (Rule::kIsCommon && TADWISE_WIDE_X86) {
      constexpr decltype(&by_vectors<kFullWidth, 0>) kBySingles[] = {
          by_vectors<kFullWidth, 0>, by_vectors<kFullWidth, 1>, by_vectors<kFullWidth, 2>,
          by_vectors<kFullWidth, 3>};
      return kBySingles[(columns - 1) / kFullWidth % 4];
    } else {
      return &by_vectors<kFullWidth>;
    }
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
