// Reductions whose state is one number. They are written with the compiler's own vectors, since one
// formula must then serve every integer and float type, for vectors and single numbers alike.
//
// A Rule has: Value; Lane, which `lift` makes of a value and `combine` joins; Total, which holds a
// state; and `identity` and `result`.
#pragma once

#include <cstring>

#include "cpu/simd/target.h"
#include "cpu/tuning.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class T, int Count>
struct PackOf {
  // NOLINTNEXTLINE(modernize-use-using): an alias would drop the attribute
  typedef T Type __attribute__((vector_size(sizeof(T) * Count)));
};
template <class T, int Count>
using Pack = typename PackOf<T, Count>::Type;

template <class To, class From>
TADWISE_INLINE auto converted(From pack) {
  return __builtin_convertvector(pack, Pack<To, sizeof(pack) / sizeof(pack[0])>);
}
template <class To, class From>
TADWISE_INLINE auto reinterpreted(From pack) {
  return __builtin_bit_cast(Pack<To, sizeof(pack) / sizeof(To)>, pack);
}

template <class T, int Count>
TADWISE_INLINE Pack<T, Count> load_pack(const T* from) {
  Pack<T, Count> pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

inline constexpr int kPackBytes = HWY_MAX_BYTES < 16 ? 16 : HWY_MAX_BYTES;

template <class Rule>
struct Fold {
  using Value = typename Rule::Value;
  using Lane = typename Rule::Lane;
  using Total = typename Rule::Total;
  static constexpr int kWidth =
      kPackBytes / sizeof(Lane) < kChunk ? kPackBytes / sizeof(Lane) : kChunk;
  // How many values a lane takes before it goes into the wider total.
  static constexpr int kBatch = 32;
  using Lanes = Pack<Lane, kWidth>;

  TADWISE_INLINE static Lanes identities() { return Lanes{} + Rule::identity(); }
  TADWISE_INLINE static Lanes lifted(const Value* from) {
    return Rule::lift(load_pack<Value, kWidth>(from));
  }

  template <int Count>
  TADWISE_INLINE static Lane across(Pack<Lane, Count> lanes) {
    if constexpr (Count == 2) {
      return Rule::combine(Lane{lanes[0]}, Lane{lanes[1]});
    } else {
      Pack<Lane, Count / 2> halves[2];
      std::memcpy(halves, &lanes, sizeof lanes);
      return across<Count / 2>(Rule::combine(halves[0], halves[1]));
    }
  }

  // Of at most 4 * kBatch * kWidth values.
  TADWISE_INLINE static Lane of_piece(const Value* x, int count) {
    Lanes all = identities();
    int i = 0;
    if (count >= 4 * kWidth) {
      Lanes lanes[4] = {all, all, all, all};
      for (; i + 4 * kWidth <= count; i += 4 * kWidth) {
        // The hardware's own prefetching stops at each page.
        for (size_t line = 0; line < 4 * kWidth * sizeof(Value); line += 64) {
          __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(x + i) + line +
                                                     2 * kPrefetchBytes));
        }
        for (int k = 0; k < 4; ++k) lanes[k] = Rule::combine(lanes[k], lifted(x + i + k * kWidth));
      }
      all = Rule::combine(Rule::combine(lanes[0], lanes[1]), Rule::combine(lanes[2], lanes[3]));
    }
    for (; i + kWidth <= count; i += kWidth) all = Rule::combine(all, lifted(x + i));
    if (i < count) {
      static constexpr Lane kNumbers[kChunk] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
      const auto exists = load_pack<Lane, kWidth>(kNumbers) < static_cast<Lane>(count - i);
      all = Rule::combine(all, exists ? lifted(x + i) : identities());
    }
    return across<kWidth>(all);
  }

  TADWISE_INLINE static Total of_row(Total total, const Value* x, int count) {
    constexpr int kPiece = 4 * kBatch * kWidth;
    // Memory serves four streams at once faster than one, so a long row is read by quarters.
    const int quarter = count >= 2 * kPiece ? count / kPiece * kBatch * kWidth : 0;
    for (int first = 0; first < quarter; first += kBatch * kWidth) {
      Lanes lanes[4] = {identities(), identities(), identities(), identities()};
      for (int i = first; i < first + kBatch * kWidth; i += kWidth) {
        for (int k = 0; k < 4; ++k) lanes[k] = Rule::combine(lanes[k], lifted(x + k * quarter + i));
      }
      const Lanes all =
          Rule::combine(Rule::combine(lanes[0], lanes[1]), Rule::combine(lanes[2], lanes[3]));
      total = Rule::combine(total, Total{across<kWidth>(all)});
    }
    x += 4 * quarter;
    count -= 4 * quarter;
    for (; count > 0; x += kPiece, count -= kPiece) {
      total = Rule::combine(total, Total{of_piece(x, count < kPiece ? count : kPiece)});
    }
    return total;
  }

  static void reset(void* states, int count) {
    const int padded = (count + kChunk - 1) / kChunk * kChunk;
    for (int i = 0; i < padded; ++i) static_cast<Total*>(states)[i] = Rule::identity();
  }

  static void add_rows(void* states, const Block& block, int64_t /*position*/) {
    const Block x = block;
    auto* totals = static_cast<Total*>(states);
    for (int64_t row = 0; row < x.rows; ++row) {
      totals[row] =
          of_row(totals[row], static_cast<const Value*>(x.data) + row * x.pitch, x.columns);
    }
  }

  static void add_down(Total* totals, const Value* x, int rows, int columns, int64_t pitch) {
    for (; rows > 0; rows -= kBatch, x += kBatch * pitch) {
      const int batch = rows < kBatch ? rows : kBatch;
      for (int column = 0; column < columns; column += kWidth) {
        Lanes lanes = lifted(x + column);
        for (int64_t row = 1; row < batch; ++row)
          lanes = Rule::combine(lanes, lifted(x + row * pitch + column));
        Lane spilled[kWidth];
        std::memcpy(spilled, &lanes, sizeof lanes);
        for (int k = 0; k < kWidth; ++k)
          totals[column + k] = Rule::combine(totals[column + k], Total{spilled[k]});
      }
      if (rows <= kBatch) break;
    }
  }

  static void add_columns(void* states, const Block& block, int64_t /*position*/) {
    auto* totals = static_cast<Total*>(states);
    const auto* x = static_cast<const Value*>(block.data);
    const int columns = block.columns;
    // Narrow columns fill the lanes if each kWidth of their rows is taken as one.
    const int folded = columns < kChunk && block.pitch == columns ? block.rows / kWidth : 0;
    if (folded > 0) {
      Total wide[kChunk * kWidth];
      reset(wide, columns * kWidth);
      add_down(wide, x, folded, columns * kWidth, int64_t{columns} * kWidth);
      for (int row = 0; row < kWidth; ++row) merge(totals, wide + row * columns, columns);
    }
    const int done = folded * kWidth;
    add_down(totals, x + done * block.pitch, block.rows - done, columns, block.pitch);
  }

  static void merge(void* states, const void* later, int count) {
    auto* totals = static_cast<Total*>(states);
    for (int i = 0; i < count; ++i)
      totals[i] = Rule::combine(totals[i], static_cast<const Total*>(later)[i]);
  }

  using Result = decltype(Rule::result(Total{}, 0));

  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i) {
      static_cast<Result*>(results)[i] = Rule::result(static_cast<const Total*>(states)[i], length);
    }
  }
};

}  // namespace tadwise::cpu::TADWISE_ISA
