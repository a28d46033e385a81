// The passes of a softmax that runs down columns. Each column has a lane of its own, so no pass
// needs a step across lanes. With vectors of 4:
//
//              lane 0    lane 1    lane 2    lane 3  |  next vector
//   row 0      x[0][0]   x[0][1]   x[0][2]   x[0][3] |  x[0][4] ...
//   row 1      x[1][0]   x[1][1]   x[1][2]   x[1][3] |  x[1][4] ...
//   maxima     m[0]      m[1]      m[2]      m[3]    |  m[4] ...
//
// A lane sums a batch of rows, and the batch then goes into its column's f64 total.
#include "core/accumulators.h"
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// The steps that depend only on the type in which the softmax is computed.
template <class T>
struct ColumnSteps {
  static constexpr int kStep = kLanes<T>;

  static void rebase(void* all_bases, ColumnSums sums, const void* all_maxima, int count,
                     double margin) {
    T* bases = static_cast<T*>(all_bases);
    const T* maxima = static_cast<const T*>(all_maxima);
    for (int first = 0; first < count; first += kStep) {
      if (!any_true(load(maxima + first) - load(bases + first) > static_cast<T>(margin))) continue;
      for (int i = first; i < first + kStep; ++i) {
        if (!(maxima[i] - bases[i] > margin)) continue;
        const double rebased =
            sums.total[i] * __builtin_exp(static_cast<double>(bases[i]) - maxima[i]);
        // The maximum's own term is 1, which rounding must not undercut.
        sums.total[i] = margin == 0 && rebased < 1 ? 1 : rebased;
        sums.left_out[i] = 0;
        bases[i] = maxima[i];
      }
    }
  }

  // Adds a batch's sums to the totals of a vector of columns.
  TADWISE_INLINE static void add_batch(double* totals, double* left_out, Vector<T> batch) {
    if constexpr (tw::kSame<T, float>) {
      Vector<double> wide[2];
      widen_halves(wide, batch);
      store(totals, load(totals) + wide[0]);
      store(totals + kLanes<double>, load(totals + kLanes<double>) + wide[1]);
    } else {
      Vector<T> total = load(totals);
      batch += load(left_out);
      end_batch(total, batch);
      store(left_out, batch);
      store(totals, total);
    }
  }
};

// A vector of a block's logits. The block holds values of type T if Stored is void. Otherwise it
// holds x as Stored, and has a row bias.
template <class T, class Stored>
TADWISE_INLINE Vector<T> logits_at(const Block& x, int64_t row, int64_t column) {
  if constexpr (tw::kSame<Stored, void>) {
    return load(static_cast<const T*>(x.data) + row * x.pitch + column);
  } else {
    return load_widened<T>(static_cast<const Stored*>(x.data) + row * x.pitch + column) +
           static_cast<const T*>(x.row_bias)[row];
  }
}

// A column that holds a NaN gets NaN as its maximum.
template <class T, class Stored>
void raise_column_maxima(const Block& saved, void* maxima, const Block& block) {
  const Block x = block;
  T* copy = static_cast<T*>(const_cast<void*>(saved.data));
  const int64_t copy_pitch = saved.pitch;
  for (int column = 0; column < x.columns; column += kLanes<T>) {
    Vector<T> highest = load(static_cast<T*>(maxima) + column);
    Vector<T> nans = highest;
    for (int64_t row = 0; row < x.rows; ++row) {
      const Vector<T> next = logits_at<T, Stored>(x, row, column);
      if (copy != nullptr) store(copy + row * copy_pitch + column, next);
      highest = max(highest, next);
      nans = next != next ? next : nans;  // NOLINT(misc-redundant-expression)
    }
    // NOLINTNEXTLINE(misc-redundant-expression)
    store(static_cast<T*>(maxima) + column, nans != nans ? nans : highest);
  }
}

template <class T, class Stored = void>
struct DownColumns {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  static constexpr bool kIsStored = !tw::kSame<Stored, void>;

  TADWISE_INLINE static V value_at(const Block& x, int64_t row, int64_t column) {
    return logits_at<T, Stored>(x, row, column);
  }
  TADWISE_INLINE static V of_column(const void* values, int column) {
    return load(static_cast<const T*>(values) + column);
  }

  TADWISE_FLATTEN static void sum(ColumnSums sums, const Block& block, bool is_saved,
                                  const void* maxima, NextBlock next_block) {
    const Block x = block;
    const NextBlock next = next_block;
    T* values = static_cast<T*>(const_cast<void*>(x.data));
    for (int first = 0; first < x.rows; first += tw::kBatchLength) {
      const int rows = min(x.rows - first, tw::kBatchLength);
      for (int column = 0; column < x.columns; column += kStep) {
        const V column_max = of_column(maxima, column);
        V batch = {};
        in_fours(
            rows, 1,
            [&](int row) { return softmax_term(value_at(x, first + row, column), column_max); },
            [&](int row, V term) {
              prefetch_next(next, first + row, column);
              if (!kIsStored && is_saved) store(values + (first + row) * x.pitch + column, term);
              batch += term;
            });
        ColumnSteps<T>::add_batch(sums.total + column, sums.left_out + column, batch);
      }
    }
  }

  // A row's last vector may run on into the next row of `out`, which then overwrites it.
  TADWISE_FLATTEN static void finish(void* out, const Block& block, bool is_saved,
                                     const void* maxima, const void* factors,
                                     NextBlock next_block) {
    const Block x = block;
    const NextBlock next = next_block;
    for (int64_t row = 0; row < x.rows; ++row) {
      const auto finish_row = [&](const auto& term_at) {
        in_fours(
            x.columns, kStep,
            [&](int column) { return term_at(column) * of_column(factors, column); },
            [&](int column, V made) {
              store(static_cast<T*>(out) + row * x.columns + column, made);
            });
      };
      if (!kIsStored && is_saved) {
        finish_row([&](int column) { return value_at(x, row, column); });
        continue;
      }
      finish_row([&](int column) {
        prefetch_next(next, row, column);
        return softmax_term(value_at(x, row, column), of_column(maxima, column));
      });
    }
  }

  // All the passes for Count vectors of columns, whose maxima and sums stay in registers. Between
  // passes, `out` holds the widened logits, and then the terms.
  template <int Count>
  TADWISE_INLINE static void all_passes_of(T* out, const Block& x, int column, bool zero_masked,
                                           const NextBlock& next) {
    const auto place = [&](int64_t row, int k) {
      return out + row * x.columns + column + k * kStep;
    };
    V maxima[Count];
    V totals[Count];
    TADWISE_UNROLL
    for (int k = 0; k < Count; ++k) {
      maxima[k] = splat(Max<T>::identity());
      totals[k] = V{};
    }
    for (int row = 0; row < x.rows; ++row) {
      TADWISE_UNROLL
      for (int k = 0; k < Count; ++k) {
        const V value = value_at(x, row, column + k * kStep);
        if constexpr (kIsStored) store(place(row, k), value);
        maxima[k] = max(value, maxima[k]);
      }
    }
    for (int row = 0; row < x.rows; ++row) {
      V terms[Count];
      TADWISE_UNROLL
      for (int k = 0; k < Count; ++k) {
        const V value = kIsStored ? load(place(row, k)) : value_at(x, row, column + k * kStep);
        terms[k] = softmax_term(value, maxima[k]);
      }
      TADWISE_UNROLL
      for (int k = 0; k < Count; ++k) {
        prefetch_next(next, row, column + k * kStep);
        store(place(row, k), terms[k]);
        totals[k] += terms[k];
      }
    }
    T sums[Count * kStep];
    TADWISE_UNROLL
    for (int k = 0; k < Count; ++k) store(sums + k * kStep, totals[k]);
    T factors[Count * kStep];
    softmax_factors<T>(factors, sums, Count * kStep, zero_masked);
    for (int row = 0; row < x.rows; ++row) {
      TADWISE_UNROLL
      for (int k = 0; k < Count; ++k)
        store(place(row, k), load(place(row, k)) * load(factors + k * kStep));
    }
  }

  TADWISE_FLATTEN static void all_passes(void* out, const Block& block, bool zero_masked,
                                         NextBlock next_block) {
    const Block x = block;
    const NextBlock next = next_block;
    int column = 0;
    for (; column + 4 * kStep <= x.columns; column += 4 * kStep)
      all_passes_of<4>(static_cast<T*>(out), x, column, zero_masked, next);
    // The last vector overlaps the one before it.
    for (; column < x.columns; column += kStep)
      all_passes_of<1>(static_cast<T*>(out), x, min(column, x.columns - kStep), zero_masked, next);
  }

  static constexpr ColumnLoops kLoops = {.raise_maxima = raise_column_maxima<T, Stored>,
                                         .rebase = ColumnSteps<T>::rebase,
                                         .sum = sum,
                                         .factors = softmax_factors<T, double>,
                                         .finish = finish,
                                         .all_passes = all_passes};
};

}  // namespace

const ColumnLoops* softmax_stored_columns([[maybe_unused]] DType dtype) {
#if TADWISE_HAS_HALF_CONVERSIONS
  if (dtype == DType::f32) return &DownColumns<float, tw::f32>::kLoops;
  if (dtype == DType::f16) return &DownColumns<float, tw::f16>::kLoops;
  if (dtype == DType::bf16) return &DownColumns<float, tw::bf16>::kLoops;
#endif
  return nullptr;
}

const ColumnLoops& softmax_columns(DType type) {
  return type == DType::f32 ? DownColumns<float>::kLoops : DownColumns<double>::kLoops;
}

}  // namespace tadwise::cpu::TADWISE_ISA
