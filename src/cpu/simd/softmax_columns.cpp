#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Blocks hold values, unless they hold an x that is Stored and has a row bias.
template <class T, SoftmaxForm Form, class Stored = void>
struct LoopsOver {
  using F = Formulas<T, Form>;
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  static constexpr bool kIsStored = !tw::kSame<Stored, void>;

  TADWISE_INLINE static V value_at(const Block& x, int64_t row, int64_t column) {
    if constexpr (kIsStored) {
      const auto* from = static_cast<const Stored*>(x.data) + row * x.pitch + column;
      return hn::Add(V{load_widened<T, kStep>(from)}, all(F::reals(x.row_bias)[row]));
    } else {
      return load(F::reals(x.data) + row * x.pitch + column);
    }
  }

  static void raise_peaks(const Block& kept, void* peaks, const Block& block) {
    const Block x = block;
    T* copy = static_cast<T*>(const_cast<void*>(kept.data));
    const int64_t copy_pitch = kept.pitch;
    for (int column = 0; column < x.columns; column += kStep) {
      V peak = load(F::reals(peaks) + column);
      auto has_nan = hn::IsNaN(peak);
      for (int64_t row = 0; row < x.rows; ++row) {
        const V next = value_at(x, row, column);
        if (copy != nullptr) store(copy + row * copy_pitch + column, next);
        peak = hn::Max(peak, next);
        has_nan = hn::Or(has_nan, hn::IsNaN(next));
      }
      store(static_cast<T*>(peaks) + column, hn::IfThenElse(has_nan, hn::NaN(Tag<T>()), peak));
    }
  }

  static void follow_peaks(void* bases, ColumnSums sums, const void* peaks, int count,
                           double margin) {
    T* base = static_cast<T*>(bases);
    const T* peak = F::reals(peaks);
    for (int first = 0; first < count; first += kStep) {
      if (hn::AllFalse(Tag<T>(), hn::Gt(hn::Sub(load(peak + first), load(base + first)),
                                        all(static_cast<T>(margin)))))
        continue;
      for (int i = first; i < first + kStep; ++i) {
        if (!(peak[i] - base[i] > margin)) continue;
        // The peak's own term is 1, which rounding must not undercut.
        const double rebased =
            sums.total[i] * __builtin_exp(static_cast<double>(base[i]) - peak[i]);
        sums.total[i] = margin == 0 && rebased < 1 ? 1 : rebased;
        sums.left_out[i] = 0;
        base[i] = peak[i];
      }
    }
  }

  TADWISE_INLINE static void add_batch(double* __restrict totals, double* __restrict left_out,
                                       const T* __restrict batch) {
    for (int lane = 0; lane < kStep; ++lane) {
      if constexpr (tw::kSame<T, float>) {
        totals[lane] += batch[lane];
      } else {
        tw::CompensatedSum sum{totals[lane], left_out[lane] + batch[lane]};
        sum.end_batch();
        totals[lane] = sum.total;
        left_out[lane] = sum.batch;
      }
    }
  }

  // Whether a sum of dy may have overflowed on the way, and so must be taken again in double.
  TADWISE_INLINE static bool may_have_overflowed(V sum) {
    return Form == SoftmaxForm::log_gradient && tw::kSame<T, float> &&
           !hn::AllTrue(Tag<T>(), hn::IsFinite(sum));
  }

  // Adds a vector's worth of columns to `totals`.
  [[gnu::noinline]] static void add_in_double(double* totals, const T* top, int rows,
                                              int64_t pitch) {
    for (int row = 0; row < rows; ++row) {
      for (int lane = 0; lane < kStep; ++lane) totals[lane] += top[row * pitch + lane];
    }
  }

  [[gnu::flatten]] static void sum_columns(ColumnSums sums, const Block& block, bool is_kept,
                                           const void* dy, const void* peaks, Upcoming upcoming) {
    const Block x = block;
    T* values = static_cast<T*>(const_cast<void*>(x.data));
    for (int first = 0; first < x.rows; first += kBatch) {
      const int end = x.rows - first < kBatch ? x.rows : first + kBatch;
      for (int column = 0; column < x.columns; column += kStep) {
        const V peak = load(F::reals(peaks) + column);
        V sum = all(T{0});
        const auto at = [&](int row) { return (first + row) * x.pitch + column; };
        in_fours<T>(
            end - first, 1,
            [&](int row) {
              return F::term(value_at(x, first + row, column), F::dy_at(dy, at(row)), peak);
            },
            [&](int row, V added) {
              ask_for(upcoming, first + row, column);
              if (Form == SoftmaxForm::plain && !kIsStored && is_kept)
                store(values + at(row), added);
              sum = hn::Add(sum, added);
            });
        if (may_have_overflowed(sum)) {
          add_in_double(sums.total + column, F::reals(dy) + at(0), end - first, x.pitch);
          continue;
        }
        T lanes[kStep];
        store(lanes, sum);
        add_batch(sums.total + column, sums.left_out + column, lanes);
      }
    }
  }

  static void column_factors(void* factors, const double* sums, int count, bool zero_masked) {
    F::fill_factors(static_cast<T*>(factors), sums, count, zero_masked);
  }

  // What the last vector of a row spills into the next is then overwritten.
  [[gnu::flatten]] static void finish_columns(void* out, const Block& block, bool is_kept,
                                              const void* dy, const void* peaks,
                                              const void* factors, Upcoming upcoming) {
    const Block x = block;
    for (int64_t row = 0; row < x.rows; ++row) {
      const auto finish_with = [&](const auto& term_at) {
        in_fours<T>(
            x.columns, kStep,
            [&](int column) {
              const V peak = load(F::reals(peaks) + column);
              return F::result(term_at(column, peak), F::dy_at(dy, row * x.pitch + column), peak,
                               load(F::reals(factors) + column));
            },
            [&](int column, V made) {
              store(static_cast<T*>(out) + row * x.columns + column, made);
            });
      };
      if (!kIsStored && is_kept) {
        finish_with([&](int column, V /*peak*/) { return value_at(x, row, column); });
        continue;
      }
      finish_with([&](int column, V peak) {
        ask_for(upcoming, row, column);
        const V value = value_at(x, row, column);
        return Form == SoftmaxForm::plain ? F::term(value, peak, peak) : value;
      });
    }
  }

  // Sums a vector's worth of columns of dy, and returns the scales by which `sums` are divided.
  TADWISE_INLINE static V sum_with_scale(T* sums, const T* top, int rows, int64_t pitch) {
    double totals[kStep] = {};
    T scales[kStep];
    add_in_double(totals, top, rows, pitch);
    for (int lane = 0; lane < kStep; ++lane) {
      scales[lane] = static_cast<T>(scale_of_sum(totals[lane]));
      sums[lane] = static_cast<T>(totals[lane] / scales[lane]);
    }
    return load(scales);
  }

  template <int Count>
  TADWISE_INLINE static void whole_vectors(T* out, const Block& x, int column, const void* dy,
                                           bool zero_masked, Upcoming upcoming) {
    const auto at = [&](int64_t row, int k) { return row * x.pitch + column + k * kStep; };
    const auto place = [&](int64_t row, int k) {
      return out + row * x.columns + column + k * kStep;
    };
    V peak[Count];
    V sum[Count];
    for (int k = 0; k < Count; ++k) {
      peak[k] = all(F::kIsGradient ? T{1} : RowRule<T, true>::identity());
      sum[k] = all(T{0});
    }
    for (int row = 0; !F::kIsGradient && row < x.rows; ++row) {
      for (int k = 0; k < Count; ++k) {
        const V value = value_at(x, row, column + k * kStep);
        if constexpr (kIsStored) store(place(row, k), value);
        peak[k] = hn::Max(value, peak[k]);
      }
    }
    for (int row = 0; row < x.rows; ++row) {
      V terms[Count];
      for (int k = 0; k < Count; ++k) {
        const V value = kIsStored ? load(place(row, k)) : value_at(x, row, column + k * kStep);
        terms[k] = F::term(value, F::dy_at(dy, at(row, k)), peak[k]);
      }
      for (int k = 0; k < Count; ++k) {
        ask_for(upcoming, row, column + k * kStep);
        if constexpr (Form == SoftmaxForm::plain) store(place(row, k), terms[k]);
        sum[k] = hn::Add(sum[k], terms[k]);
      }
    }
    T factors[Count * kStep];
    T sums[Count * kStep];
    for (int k = 0; k < Count; ++k) {
      store(sums + k * kStep, sum[k]);
      if (may_have_overflowed(sum[k]))
        peak[k] = sum_with_scale(sums + k * kStep, F::reals(dy) + at(0, k), x.rows, x.pitch);
    }
    F::fill_factors(factors, sums, Count * kStep, zero_masked);
    for (int row = 0; row < x.rows; ++row) {
      for (int k = 0; k < Count; ++k) {
        const V value =
            load(Form == SoftmaxForm::plain ? place(row, k) : F::reals(x.data) + at(row, k));
        store(place(row, k),
              F::result(value, F::dy_at(dy, at(row, k)), peak[k], load(factors + k * kStep)));
      }
    }
  }

  [[gnu::flatten]] static void whole_columns(void* out, const Block& block, const void* dy,
                                             bool zero_masked, Upcoming upcoming) {
    const Block x = block;
    int column = 0;
    for (; column + 4 * kStep <= x.columns; column += 4 * kStep)
      whole_vectors<4>(static_cast<T*>(out), x, column, dy, zero_masked, upcoming);
    for (; column < x.columns; column += kStep)
      whole_vectors<1>(static_cast<T*>(out), x, column, dy, zero_masked, upcoming);
  }

  static constexpr ColumnLoops kTable = {raise_peaks,    follow_peaks,   sum_columns,
                                         column_factors, finish_columns, whole_columns};
};

template <class T, SoftmaxForm Form>
using Loops = LoopsOver<T, Form>;

}  // namespace

const ColumnLoops* softmax_stored_columns([[maybe_unused]] DType dtype) {
#if TADWISE_WIDE_X86
  if (dtype == DType::f32) return &LoopsOver<float, SoftmaxForm::plain, tw::f32>::kTable;
  if (dtype == DType::f16) return &LoopsOver<float, SoftmaxForm::plain, tw::f16>::kTable;
  if (dtype == DType::bf16) return &LoopsOver<float, SoftmaxForm::plain, tw::bf16>::kTable;
#endif
  return nullptr;
}

const ColumnLoops& softmax_columns(DType type, SoftmaxForm form) {
  return table_of<Loops>(type, form);
}

}  // namespace tadwise::cpu::TADWISE_ISA
