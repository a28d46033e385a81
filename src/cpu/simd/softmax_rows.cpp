// The second and third passes along a softmax's rows: the sum of each row's terms, and the results.
//
// A long row is walked four vectors at a time. Short rows are flattened into one run, and a shuffle
// gives each lane the maximum or the factor of its own row. With rows of 3 and vectors of 4:
//
//   elements   a0 a1 a2 b0 | b1 b2 c0 c1 | c2 d0 d1 d2
//   maxima     ma ma ma mb | mb mb mc mc | mc md md md
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Walks through flattened rows a vector at a time.
template <class T>
class FlattenedRows {
 public:
  [[gnu::noinline]] explicit FlattenedRows(int columns)
      : columns_(columns), rows_per_vector_(kLanes<T> / columns), rest_(kLanes<T> % columns) {
    for (int i = 0, row = 0; i < columns + kLanes<T>; ++row, i += columns) {
      // Whole vectors are written, and the next row overwrites what is too much.
      for (int column = 0; column < columns; column += kLanes<T>)
        store(row_of_ + i + column, splat<Index>(row));
    }
  }

  // Stores `make(index, per_lane)` at each vector's index. `per_lane(numbers)` takes a number for
  // each row, and gives the vector in which each lane has its own row's.
  template <class Make>
  TADWISE_INLINE void fill(T* out, int count, const Make& make) const {
    const int columns = columns_;
    const int rows_per_vector = rows_per_vector_;
    const int rest = rest_;
    int row = 0;
    int column = 0;
    const auto next = [&](int index) {
      const Vector<T> made =
          make(index, [&](const T* numbers) { return look_up(numbers + row, row_of_ + column); });
      column += rest;
      row += rows_per_vector + (column >= columns ? 1 : 0);
      column -= column >= columns ? columns : 0;
      return made;
    };
    in_fours(count, kLanes<T>, next, [&](int index, Vector<T> made) { store(out + index, made); });
  }

 private:
  using Index = hwy::MakeSigned<T>;

  int columns_;
  int rows_per_vector_;
  int rest_;                                      // of a vector's lanes, after those whole rows
  Index row_of_[2 * kFlattenedRow + 2 * kChunk];  // for each element, from the start of a row
};

template <class T>
struct AlongRows {
  using V = Vector<T>;
  using Sums = ShortRows<Add<T>>;
  static constexpr int kStep = kLanes<T>;

  // Sums the terms of a row of a vector or more, by lane. The last vector overlaps the one before
  // it, and is loaded first because `terms` may be `x`.
  TADWISE_INLINE static V sum_row(T* terms, const T* x, int64_t count, V row_max,
                                  const NextBlock& next) {
    const auto make = [&](int64_t at, V logits) {
      prefetch_next(next, 0, at);
      return softmax_term(logits, row_max);
    };
    const V last = load(x + count - kStep);
    V total = {};
    int64_t i = 0;
    // A lane makes at most 64 additions in a row, so that little is lost to rounding.
    constexpr int64_t kBatch = 64 * 4 * kStep;
    while (i + 4 * kStep <= count) {
      V batch = {};
      for (const int64_t end = min(count, i + kBatch); i + 4 * kStep <= end; i += 4 * kStep) {
        V made[4];
        TADWISE_UNROLL
        for (int k = 0; k < 4; ++k) made[k] = make(i + k * kStep, load(x + i + k * kStep));
        TADWISE_UNROLL
        for (int k = 0; k < 4; ++k) store(terms + i + k * kStep, made[k]);
        batch += (made[0] + made[1]) + (made[2] + made[3]);
      }
      total += batch;
    }
    TADWISE_NO_UNROLL
    for (; i + kStep <= count; i += kStep) {
      const V made = make(i, load(x + i));
      store(terms + i, made);
      total += made;
    }
    if (i == count) return total;
    const V made = make(count - kStep, last);
    store(terms + count - kStep, made);
    return total + keep_last<Add<T>>(made, static_cast<int>(count - i));
  }

  // Makes the results of a row of a vector or more. The last vector overlaps the one before it, and
  // is computed first because `out` may be `terms`.
  TADWISE_INLINE static void finish_row(T* out, const T* terms, int count, T factor) {
    const auto at = [&](int64_t i) { return load(terms + i) * factor; };
    const V last = at(count - kStep);
    int64_t i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      const V made[4] = {at(i), at(i + kStep), at(i + 2 * kStep), at(i + 3 * kStep)};
      TADWISE_UNROLL
      for (int k = 0; k < 4; ++k) store(out + i + k * kStep, made[k]);
    }
    if (i == count) return;
    TADWISE_NO_UNROLL
    for (; i + kStep < count; i += kStep) store(out + i, at(i));
    store(out + count - kStep, last);
  }

  // For a row that is shorter than a vector. It takes a scalar, and not a vector, so that GCC
  // clears the AVX registers' upper halves when it returns (see `clear_upper_halves`).
  [[gnu::noinline]] static T sum_tiny_row(T* terms, const T* x, int count, T row_max) {
    const V made = softmax_term(load_padded(x, count, -tw::real::infinity<T>()), splat(row_max));
    std::memcpy(terms, &made, count * sizeof(T));
    return fold_lanes<Add<T>>(made);
  }

  TADWISE_FLATTEN static void sum(void* all_terms, void* row_sums, const Block& block,
                                  const void* row_maxima, NextBlock next) {
    T* terms = static_cast<T*>(all_terms);
    T* sums = static_cast<T*>(row_sums);
    const T* maxima = static_cast<const T*>(row_maxima);
    const T* x = static_cast<const T*>(block.data);
    const int rows = block.rows;
    const int columns = block.columns;
    if (flattens(rows, columns)) {
      FlattenedRows<T>(columns).fill(terms, rows * columns, [&](int at, const auto& per_lane) {
        prefetch_next(next, 0, at);
        return softmax_term(load(x + at), per_lane(maxima));
      });
      return Sums::fold(sums, terms, rows, columns, columns, 0, true);
    }
    if (columns < kStep) {
      for (int row = 0, first = 0; row < rows; ++row, first += columns)
        sums[row] = sum_tiny_row(terms + first, x + first, columns, maxima[row]);
      return;
    }
    Sums::fold_each(sums, rows, [&](int row) {
      const int64_t first = int64_t{row} * columns;
      const V lanes = sum_row(terms + first, x + first, columns, splat(maxima[row]), next);
      next.address += next.row_bytes;
      return lanes;
    });
  }

  static void factors(void* out, const void* sums, int count, bool zero_masked) {
    softmax_factors<T>(out, static_cast<const T*>(sums), count, zero_masked);
  }

  TADWISE_FLATTEN static void finish(void* results, const Block& block, const void* row_factors) {
    T* out = static_cast<T*>(results);
    const T* factors = static_cast<const T*>(row_factors);
    const T* terms = static_cast<const T*>(block.data);
    const int rows = block.rows;
    const int columns = block.columns;
    if (flattens(rows, columns)) {
      return FlattenedRows<T>(columns).fill(out, rows * columns, [&](int at, const auto& per_lane) {
        return load(terms + at) * per_lane(factors);
      });
    }
    for (int row = 0; row < rows; ++row, out += columns, terms += columns) {
      if (columns >= kStep) finish_row(out, terms, columns, factors[row]);
      for (int i = 0; columns < kStep && i < columns; ++i) out[i] = terms[i] * factors[row];
    }
  }

  static constexpr RowLoops kLoops = {sum, factors, finish};
};

}  // namespace

const RowLoops& softmax_rows(DType type) {
  return type == DType::f32 ? AlongRows<float>::kLoops : AlongRows<double>::kLoops;
}

}  // namespace tadwise::cpu::TADWISE_ISA
