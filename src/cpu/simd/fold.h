// Reductions whose state is one number. Beside what short rows need of it, a Rule has:
//   Total         the type that holds a state
//   total_of      converts one vector lane's partial result to a Total
//   with_lane     combines a Total with one more lane
//   result        gives the output for a Total
//   kMayOverflow  true if a result that is not finite may come from an overflow on the way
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

  // Takes `count` steps of four vectors. With `ahead` it prefetches, since the hardware's own
  // prefetching stops at each page.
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

  TADWISE_INLINE static void add_across(Total& total, Lanes lanes) {
    total = Rule::with_lane(total, Short::template across<kWidth>(lanes));
  }

  // Memory serves several streams at once faster than one, though a cache does not. Each has
  // `steps` vectors, and it calls `take(lanes)` with a vector for each after every batch.
  template <class Take>
  TADWISE_INLINE static void in_streams(const Value* x, int64_t apart, int steps, int64_t ahead,
                                        const Take& take) {
    for (; steps > 0; steps -= kBatch) {
      Lanes lanes[kStreams];
      for (Lanes& of_stream : lanes) of_stream = identities();
#pragma GCC unroll 1
      for (int left = steps < kBatch ? steps : kBatch; left > 0; --left, x += kWidth) {
        for (int k = 0; k < kStreams; ++k) {
          prefetch(x + k * apart, ahead);
          lanes[k] = Rule::combine(lanes[k], lifted(x + k * apart));
        }
      }
      take(lanes);
    }
  }

  // Of a row's values from `first` on. The whole row has at least a vector.
  static Total of_rest(Total total, const Value* x, int first, int count, int64_t ahead) {
    for (int steps = (count - first) / (4 * kWidth); steps > 0; steps -= kBatch) {
      const int batch = steps < kBatch ? steps : kBatch;
      add_across(total, in_order(x + first, batch, ahead));
      first += batch * 4 * kWidth;
    }
    if (first == count) return total;
    Lanes rest = Short::template last<kWidth>(x + count, count % kWidth);
#pragma GCC unroll 1
    for (; first + kWidth <= count; first += kWidth) rest = Rule::combine(rest, lifted(x + first));
    add_across(total, rest);
    return total;
  }

  static Total of_row(Total total, const Value* x, int count) {
    if (count >= Short::kLongest) return of_rest(total, x, 0, count, 0);
    Lane lane;
    Short::fold(&lane, x, 1, count, count);
    return Rule::with_lane(total, lane);
  }

  static Total of_row_in_streams(Total total, const Value* x, int count, int64_t ahead) {
    const int steps = count / (kStreams * kWidth);
    in_streams(x, steps * kWidth, steps, ahead, [&](Lanes* lanes) {
      for (int half = kStreams / 2; half > 0; half /= 2) {
        for (int k = 0; k < half; ++k) lanes[k] = Rule::combine(lanes[k], lanes[k + half]);
      }
      add_across(total, lanes[0]);
    });
    return of_rest(total, x, steps * kStreams * kWidth, count, ahead);
  }

  static bool has_streams_of_rows(const Block& x) {
    return x.is_large && x.rows >= kStreams && x.columns >= kLeastStreamedVectors * kWidth;
  }

  // Each stream is a run of rows. Returns how many rows it did.
  static int add_streams_of_rows(Total* totals, const Block& x) {
    const int run = x.rows / kStreams;
    const int steps = x.columns / kWidth;
    for (int row = 0; row < run; ++row) {
      const Value* first = static_cast<const Value*>(x.data) + row * x.pitch;
      in_streams(first, run * x.pitch, steps, kStreamPrefetchBytes, [&](const Lanes* lanes) {
        for (int k = 0; k < kStreams; ++k) add_across(totals[row + k * run], lanes[k]);
      });
      for (int k = 0; steps * kWidth < x.columns && k < kStreams; ++k) {
        add_across(totals[row + k * run],
                   Short::template last<kWidth>(first + k * run * x.pitch + x.columns,
                                                x.columns % kWidth));
      }
    }
    return run * kStreams;
  }

  static void reset(void* states, int count) {
    for (int i = 0; i < count; ++i)
      static_cast<Total*>(states)[i] = Rule::total_of(Rule::identity());
  }

  TADWISE_INLINE static void add_to(Total* __restrict totals, const Lane* __restrict lanes,
                                    int count) {
    for (int i = 0; i < count; ++i) totals[i] = Rule::with_lane(totals[i], lanes[i]);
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
    const bool has_streams = has_streams_of_rows(x);
    if (!has_streams && x.columns < Short::kLongest) {
      return along_rows(x, [&](int first, const Lane* lanes, int count) {
        add_to(totals + first, lanes, count);
      });
    }
    constexpr auto kSize = static_cast<int64_t>(sizeof(Value));
    const bool streams_within = x.is_large && x.columns * kSize >= kStreams * kLeastStreamBytes;
    // The streams of a shorter row end too soon to be fetched from within them.
    const bool from_next_row = x.rows > 1 && x.columns * kSize <= kRowFetchedWhole;
    for (int64_t row = has_streams ? add_streams_of_rows(totals, x) : 0; row < x.rows; ++row) {
      const Value* from = values + row * x.pitch;
      totals[row] = streams_within
                        ? of_row_in_streams(totals[row], from, x.columns,
                                            from_next_row ? x.pitch * kSize : kStreamPrefetchBytes)
                        : of_rest(totals[row], from, 0, x.columns, x.is_far ? kPrefetchBytes : 0);
    }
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

  // This and `merge` have several callers, and copies of their loops are slow to compile.
  [[gnu::noinline]] static void add_down(Total* totals, const Value* x, int rows, int columns,
                                         int64_t pitch) {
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

  [[gnu::noinline]] static void merge(void* states, const void* later, int count) {
    auto* totals = static_cast<Total*>(states);
    for (int i = 0; i < count; ++i)
      totals[i] = Rule::combine(totals[i], static_cast<const Total*>(later)[i]);
  }

  using Result = decltype(Rule::result(Total{}, 0));

  static bool whole(void* out, const Block& x, bool by_column) {
    auto* results = static_cast<Result*>(out);
    int overflows = 0;
    const auto take = [&](int first, const Lane* __restrict lanes, int count) {
      int found = 0;
      for (int i = 0; i < count; ++i) {
        results[first + i] = Rule::result(Rule::total_of(lanes[i]), 0);
        if constexpr (Rule::kMayOverflow) found |= tw::real::isfinite(lanes[i]) ? 0 : 1;
      }
      overflows |= found;
    };
    if (by_column) {
      if (x.columns < kWidth || x.rows > 2 * batch_for(x.columns) || x.rows > kBatch) return false;
      down_batch(x, false, take);
      return overflows == 0;
    }
    if (x.columns >= Short::kLongest || has_streams_of_rows(x)) return false;
    along_rows(x, take);
    return overflows == 0;
  }

  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i) {
      static_cast<Result*>(results)[i] = Rule::result(static_cast<const Total*>(states)[i], length);
    }
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
