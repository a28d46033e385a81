// Reductions whose state is one number. Beside what short rows need of it, a Rule has Total, which
// holds a state, and `result`.
#pragma once

#include "cpu/simd/short_rows.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class Rule>
struct Fold {
  using Value = typename Rule::Value;
  using Lane = typename Rule::Lane;
  using Total = typename Rule::Total;
  using Short = ShortRows<Rule>;
  static constexpr bool kHasWhole = Rule::kIsCommon;
  static constexpr int kWidth = kPackBytes / sizeof(Lane);
  using Lanes = Pack<Lane, kWidth>;

  TADWISE_INLINE static Lanes identities() { return Short::template identities<kWidth>(); }
  TADWISE_INLINE static Lanes lifted(const Value* from) {
    return Rule::template lifted<kWidth>(from);
  }

  // These two take `count` steps of four vectors. With `ahead` they prefetch, since the hardware's
  // own prefetching stops at each page.
  TADWISE_INLINE static Lanes in_order(const Value* x, int count, int64_t ahead) {
    Lanes lanes = identities();
#pragma GCC unroll 1
    for (; count > 0; --count, x += 4 * kWidth) {
      for (size_t line = 0; ahead != 0 && line < 4 * kWidth * sizeof(Value); line += 64)
        prefetch(x, ahead + static_cast<int64_t>(line));
      lanes = Rule::combine(lanes, Short::template four<kWidth>(x));
    }
    return lanes;
  }

  TADWISE_INLINE static Lanes in_streams(const Value* x, int64_t apart, int count, int64_t ahead) {
    Lanes lanes[4] = {identities(), identities(), identities(), identities()};
#pragma GCC unroll 1
    for (; count > 0; --count, x += kWidth) {
      for (int k = 0; k < 4; ++k) {
        if (ahead != 0) prefetch(x + k * apart, ahead);
        lanes[k] = Rule::combine(lanes[k], lifted(x + k * apart));
      }
    }
    return Rule::combine(Rule::combine(lanes[0], lanes[1]), Rule::combine(lanes[2], lanes[3]));
  }

  static Total of_row(Total total, const Value* x, int count, int64_t ahead = 0,
                      bool is_large = false) {
    if (count < Short::kLongest) {
      Lane lane;
      Short::fold(&lane, x, 1, count, count);
      return Rule::combine(total, Total{lane});
    }
    const auto add = [&](Lanes lanes) {
      total = Rule::combine(total, Total{Short::template across<kWidth>(lanes)});
    };
    // Memory serves four streams at once faster than one, though a cache does not.
    const int steps = count / (4 * kWidth);
    const bool by_quarters =
        is_large && count >= 4 * kLeastStreamBytes / static_cast<int>(sizeof(Value));
    for (int done = 0; done < steps; done += kBatch) {
      const int batch = steps - done < kBatch ? steps - done : kBatch;
      add(by_quarters ? in_streams(x + done * kWidth, steps * kWidth, batch, ahead)
                      : in_order(x + done * 4 * kWidth, batch, ahead));
    }
    int i = steps * 4 * kWidth;
    if (i == count) return total;
    Lanes rest = Short::template last<kWidth>(x + count, count % kWidth);
#pragma GCC unroll 1
    for (; i + kWidth <= count; i += kWidth) rest = Rule::combine(rest, lifted(x + i));
    add(rest);
    return total;
  }

  static void reset(void* states, int count) {
    for (int i = 0; i < count; ++i) static_cast<Total*>(states)[i] = Rule::identity();
  }

  TADWISE_INLINE static void add_to(Total* __restrict totals, const Lane* __restrict lanes,
                                    int count) {
    for (int i = 0; i < count; ++i) totals[i] = Rule::combine(totals[i], Total{lanes[i]});
  }

  // Of short rows. It calls `take(row, lanes, count)`.
  template <class Take>
  TADWISE_INLINE static void along_rows(const Block& x, const Take& take) {
    constexpr int kAtOnce = 128;
    Lane lanes[kAtOnce];
    for (int first = 0; first < x.rows; first += kAtOnce) {
      const int count = x.rows - first < kAtOnce ? x.rows - first : kAtOnce;
      Short::fold(lanes, static_cast<const Value*>(x.data) + first * x.pitch, count, x.columns,
                  x.pitch, x.is_far);
      take(first, lanes, count);
    }
  }

  static void add_rows(void* states, const Block& block, int64_t /*position*/) {
    const Block x = block;
    const auto* values = static_cast<const Value*>(x.data);
    auto* totals = static_cast<Total*>(states);
    if (x.columns >= Short::kLongest) {
      // The quarters of a shorter row end too soon to be fetched from within them.
      const int64_t row_bytes = x.pitch * static_cast<int64_t>(sizeof(Value));
      const bool from_next_row =
          x.rows > 1 && x.columns <= kRowFetchedWhole / static_cast<int>(sizeof(Value));
      const int64_t ahead = !x.is_far ? 0 : from_next_row ? row_bytes : kPrefetchBytes;
      for (int64_t row = 0; row < x.rows; ++row)
        totals[row] = of_row(totals[row], values + row * x.pitch, x.columns, ahead, x.is_large);
      return;
    }
    along_rows(
        x, [&](int first, const Lane* lanes, int count) { add_to(totals + first, lanes, count); });
  }

  // Down a batch of rows, of which it takes Count vectors.
  template <int Count>
  TADWISE_INLINE static void down(Lanes* out, const Value* x, int rows, int64_t pitch,
                                  int64_t ahead) {
    Lanes lanes[Count];
    for (int k = 0; k < Count; ++k) lanes[k] = identities();
#pragma GCC unroll 1
    for (; rows > 0; --rows, x += pitch) {
      for (size_t line = 0; line < Count * kWidth * sizeof(Value); line += 64)
        prefetch(x, ahead + static_cast<int64_t>(line));
      for (int k = 0; k < Count; ++k) lanes[k] = Rule::combine(lanes[k], lifted(x + k * kWidth));
    }
    for (int k = 0; k < Count; ++k) out[k] = lanes[k];
  }

  // Down one batch of at least kWidth columns. It calls `take(column, lanes, count)`; the last
  // vector overlaps the one before it, and has the identity there if `masks`.
  template <class Take>
  TADWISE_INLINE static void down_batch(const Block& x, bool masks, const Take& take) {
    constexpr auto kSize = static_cast<int64_t>(sizeof(Value));
    const int rows = x.rows;
    const int columns = x.columns;
    const int64_t pitch = x.pitch;
    const auto* top = static_cast<const Value*>(x.data);
    // Rows longer than a page are streams of their own.
    const int64_t ahead =
        columns * kSize > kLeastStreamBytes ? kPrefetchBytes / 8 : rows * pitch * kSize;
    Lanes lanes[4];
    const auto* spilled = reinterpret_cast<const Lane*>(lanes);
    int column = 0;
    for (; column + 4 * kWidth <= columns; column += 4 * kWidth) {
      down<4>(lanes, top + column, rows, pitch, ahead);
      take(column, spilled, 4 * kWidth);
    }
    for (; column < columns; column += kWidth) {
      const int start = column + kWidth <= columns ? column : columns - kWidth;
      down<1>(lanes, top + start, rows, pitch, ahead);
      if (masks) lanes[0] = Short::template only_last<kWidth>(lanes[0], kWidth - (column - start));
      take(start, spilled, kWidth);
    }
  }

  static int batch_for(int columns) {
    return columns >= kLeastStreamBytes / 4 / static_cast<int>(sizeof(Value)) ? kStreams : kBatch;
  }

  static void add_down(Total* totals, const Value* x, int rows, int columns, int64_t pitch) {
    for (int first = 0, most = batch_for(columns); first < rows; first += most) {
      down_batch(
          {x + first * pitch, rows - first < most ? rows - first : most, columns, pitch}, true,
          [&](int column, const Lane* lanes, int count) { add_to(totals + column, lanes, count); });
    }
  }

  static void add_columns(void* states, const Block& block, int64_t /*position*/) {
    auto* totals = static_cast<Total*>(states);
    const auto* x = static_cast<const Value*>(block.data);
    const int rows = block.rows;
    const int columns = block.columns;
    const int64_t pitch = block.pitch;
    // Narrow columns fill the lanes if several of their rows are taken as one.
    const int together = columns < kWidth ? kWidth : columns < 4 * kWidth ? 4 : 1;
    const int folded =
        pitch == columns && together > 1 && rows >= 8 * together ? rows / together : 0;
    if (folded > 0) {
      Total wide[(kWidth < 16 ? 16 : kWidth) * kWidth];
      reset(wide, columns * together);
      add_down(wide, x, folded, columns * together, int64_t{columns} * together);
      for (int half = together / 2; half > 0; half /= 2)
        merge(wide, wide + half * columns, half * columns);
      merge(totals, wide, columns);
    }
    const int done = folded * together;
    if (columns >= kWidth) return add_down(totals, x + done * pitch, rows - done, columns, pitch);
    // The rest are padded to a vector.
    for (int first = done; first < rows; first += kBatch) {
      const int batch = rows - first < kBatch ? rows - first : kBatch;
      Value padded[kBatch][kWidth] = {};
      for (int row = 0; row < batch; ++row)
        std::memcpy(padded[row], x + (first + row) * pitch, columns * sizeof(Value));
      Lanes lanes;
      down<1>(&lanes, padded[0], batch, kWidth, 0);
      add_to(totals, reinterpret_cast<const Lane*>(&lanes), columns);
    }
  }

  static void merge(void* states, const void* later, int count) {
    auto* totals = static_cast<Total*>(states);
    for (int i = 0; i < count; ++i)
      totals[i] = Rule::combine(totals[i], static_cast<const Total*>(later)[i]);
  }

  using Result = decltype(Rule::result(Total{}, 0));

  static bool whole(void* out, const Block& x, bool by_column) {
    auto* results = static_cast<Result*>(out);
    const auto take = [&](int first, const Lane* __restrict lanes, int count) {
      for (int i = 0; i < count; ++i) results[first + i] = Rule::result(Total{lanes[i]}, 0);
    };
    if (by_column) {
      if (x.columns < kWidth || x.rows > 2 * batch_for(x.columns) || x.rows > kBatch) return false;
      down_batch(x, false, take);
      return true;
    }
    if (x.columns >= Short::kLongest) return false;
    along_rows(x, take);
    return true;
  }

  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i) {
      static_cast<Result*>(results)[i] = Rule::result(static_cast<const Total*>(states)[i], length);
    }
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
