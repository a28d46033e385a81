// The later passes along a softmax's rows.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Goes through dense rows a vector at a time, and gives each lane the number that its row has.
template <class T>
class Spreader {
 public:
  TADWISE_INLINE explicit Spreader(int columns)
      : columns_(columns), whole_rows_(kLanes<T> / columns), rest_(kLanes<T> % columns) {
    for (int i = 0, row = 0; i < columns + kLanes<T>; ++row) {
      for (int column = 0; column < columns; ++column) rows_[i++] = row;
    }
  }

  // Stores `make(index, spread)` at each index, where `spread(numbers)` is the vector for it.
  template <class Make>
  TADWISE_INLINE void fill(T* out, int count, const Make& make) const {
    int row = 0;
    int column = 0;
    const auto next = [&](int index) {
      const auto lanes = hn::SetTableIndices(Tag<T>(), rows_ + column);
      const auto made = make(index, [&](const T* numbers) {
        return hn::TableLookupLanes(load(numbers + row), lanes);
      });
      column += rest_;
      row += whole_rows_ + (column >= columns_ ? 1 : 0);
      column -= column >= columns_ ? columns_ : 0;
      return made;
    };
    in_fours<T>(count, kLanes<T>, next,
                [&](int index, Vector<T> made) { store(out + index, made); });
  }

 private:
  int columns_;
  int whole_rows_;
  int rest_;
  hwy::MakeSigned<T> rows_[2 * kSpreadRow + kChunk];
};

template <class T, SoftmaxForm Form>
struct Loops {
  using F = Formulas<T, Form>;
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;

  using Sums = ShortRows<RowRule<T, false>>;

  // Less than a vector, filled up.
  struct Padded {
    T lanes[kStep];

    Padded(const void* data, int count, T filling) {
      for (int i = 0; i < kStep; ++i)
        lanes[i] = i < count ? static_cast<const T*>(data)[i] : filling;
    }
  };

  TADWISE_INLINE static const T* dy_from(const void* dy, int64_t first) {
    return F::kIsGradient ? F::reals(dy) + first : nullptr;
  }

  // These two take at least a vector. The last one overlaps the one before it.
  template <class Ask>
  TADWISE_INLINE static V sum_row(T* kept, const T* x, const T* dy, int64_t count, V peak,
                                  const Ask& ask) {
    const auto make = [&](int64_t at, V logits) {
      ask(at);
      return F::term(logits, F::dy_at(dy, at), peak);
    };
    const auto keep = [&](int64_t at, V made) {
      if constexpr (Form == SoftmaxForm::plain) store(kept + at, made);
    };
    const V last = load(x + count - kStep);
    V total = all(T{0});
    int64_t i = 0;
    const auto sum_fours = [&](int64_t end) {
      V sum = all(T{0});
      for (; i + 4 * kStep <= end; i += 4 * kStep) {
        V made[4];
        for (int k = 0; k < 4; ++k) made[k] = make(i + k * kStep, load(x + i + k * kStep));
        for (int k = 0; k < 4; ++k) keep(i + k * kStep, made[k]);
        sum = hn::Add(sum, hn::Add(hn::Add(made[0], made[1]), hn::Add(made[2], made[3])));
      }
      return sum;
    };
    // A lane makes at most 64 additions in a row, so that little is lost to rounding.
    constexpr int kTier = 64 * 4 * kStep;
    while (kTier < kLongestPiece && count - i > kTier) total = hn::Add(total, sum_fours(i + kTier));
    total = kTier < kLongestPiece ? hn::Add(total, sum_fours(count)) : sum_fours(count);
    if (i == count) return total;
#pragma GCC unroll 1
    for (; i + kStep <= count; i += kStep) {
      const V made = make(i, load(x + i));
      keep(i, made);
      total = hn::Add(total, made);
    }
    if (i == count) return total;
    const V made = make(count - kStep, last);
    keep(count - kStep, made);
    return hn::Add(total, hn::IfThenZeroElse(hn::FirstN(Tag<T>(), kStep - (count - i)), made));
  }

  TADWISE_INLINE static void finish_row(T* out, const T* x, const T* dy, int count, T peak,
                                        T factor) {
    const auto at = [&](int64_t i) {
      return F::result(load(x + i), F::dy_at(dy, i), all(peak), all(factor));
    };
    const V last = at(count - kStep);
    int64_t i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      const V made[4] = {at(i), at(i + kStep), at(i + 2 * kStep), at(i + 3 * kStep)};
      for (int k = 0; k < 4; ++k) store(out + i + k * kStep, made[k]);
    }
    if (i == count) return;
#pragma GCC unroll 1
    for (; i + kStep < count; i += kStep) store(out + i, at(i));
    store(out + count - kStep, last);
  }

  [[gnu::noinline]] static T sum_part_of_vector(T* kept, const T* x, const T* dy, int count,
                                                T peak) {
    const Padded logits(x, count, F::kIsGradient ? 0 : -tw::real::infinity<T>());
    const Padded slopes(dy, F::kIsGradient ? count : 0, 0);
    T terms[kStep];
    store(terms, F::term(load(logits.lanes), load(slopes.lanes), all(peak)));
    if (Form == SoftmaxForm::plain) std::memcpy(kept, terms, count * sizeof(T));
    return hn::GetLane(hn::SumOfLanes(Tag<T>(), load(terms)));
  }

  [[gnu::noinline]] static void finish_part_of_vector(T* out, const T* x, const T* dy, int count,
                                                      T peak, T factor) {
    Padded results(x, count, 0);
    finish_row(results.lanes, results.lanes, Padded(dy, F::kIsGradient ? count : 0, 0).lanes, kStep,
               peak, factor);
    std::memcpy(out, results.lanes, count * sizeof(T));
  }

  [[gnu::flatten]] static void sum(void* terms, void* row_sums, const Block& block, const void* dy,
                                   const void* peaks, Upcoming upcoming) {
    T* kept = static_cast<T*>(terms);
    T* sums = static_cast<T*>(row_sums);
    const T* x = F::reals(block.data);
    const int rows = block.rows;
    const int columns = block.columns;
    const auto ask = [&](int64_t column) {
      if constexpr (!F::kIsGradient) ask_for(upcoming, 0, column);
    };
    if (spreads(rows, columns)) {
      Spreader<T>(columns).fill(kept, rows * columns, [&](int at, const auto& spread) {
        ask(at);
        return F::term(load(x + at), F::dy_at(dy, at), spread(F::reals(peaks)));
      });
      return Sums::fold(sums, kept, rows, columns, columns);
    }
    const auto kept_from = [&](int64_t first) {
      return Form == SoftmaxForm::plain ? kept + first : nullptr;
    };
    if (columns < kStep) {
      for (int row = 0, first = 0; row < rows; ++row, first += columns)
        sums[row] = sum_part_of_vector(kept_from(first), x + first, dy_from(dy, first), columns,
                                       F::reals(peaks)[row]);
      return;
    }
    Sums::template fold_each<Sums::kWidth>(sums, rows, [&](int row) {
      const int64_t first = int64_t{row} * columns;
      T lanes[Sums::kWidth] = {};
      store(lanes, sum_row(kept_from(first), x + first, dy_from(dy, first), columns,
                           all(F::reals(peaks)[row]), ask));
      upcoming.address += upcoming.row_bytes;
      return load_pack<T, Sums::kWidth>(lanes);
    });
  }

  static void factors(void* made, const void* sums, int count, bool zero_masked) {
    F::fill_factors(static_cast<T*>(made), F::reals(sums), count, zero_masked);
  }

  [[gnu::flatten]] static void finish(void* results, const Block& block, const void* dy,
                                      const void* peaks, const void* row_factors) {
    T* out = static_cast<T*>(results);
    const T* x = F::reals(block.data);
    const int rows = block.rows;
    const int columns = block.columns;
    if (spreads(rows, columns)) {
      return Spreader<T>(columns).fill(out, rows * columns, [&](int at, const auto& spread) {
        return F::result(load(x + at), F::dy_at(dy, at), spread(F::reals(peaks)),
                         spread(F::reals(row_factors)));
      });
    }
    for (int row = 0, first = 0; row < rows; ++row, first += columns) {
      const T peak = F::reals(peaks)[row];
      const T factor = F::reals(row_factors)[row];
      columns < kStep
          ? finish_part_of_vector(out + first, x + first, dy_from(dy, first), columns, peak, factor)
          : finish_row(out + first, x + first, dy_from(dy, first), columns, peak, factor);
    }
  }

  static constexpr RowLoops kTable = {sum, factors, finish};
};

}  // namespace

const RowLoops& softmax_rows(DType type, SoftmaxForm form) { return table_of<Loops>(type, form); }

}  // namespace tadwise::cpu::TADWISE_ISA
