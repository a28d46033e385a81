#include "cpu/simd/exp.h"
#include "cpu/simd/short_rows.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

TADWISE_INLINE void ask_for(const Upcoming& upcoming, int64_t row, int64_t column) {
  __builtin_prefetch(reinterpret_cast<void*>(upcoming.address + row * upcoming.row_bytes + column * upcoming.element_bytes), 0, 2);
}

// A NaN may be missed, but shows in the sum. The peak is never -inf, so that a masked element gives 0.
template <class T, bool IsPeak>
struct RowRule {
  using Value = T;
  using Lane = T;
  static constexpr bool kIsCommon = true;
  static constexpr bool kIsIdempotent = IsPeak;

  TADWISE_INLINE static T identity() { return IsPeak ? -tw::real::largest<T>() : 0; }
  template <int Count>
  TADWISE_INLINE static Pack<T, Count> lifted(const T* from) {
    return load_pack<T, Count>(from);
  }
  template <class U>
  TADWISE_INLINE static U combine(U a, U b) {
    return IsPeak ? (a > b ? a : b) : a + b;
  }
};

// Calls `use(i, make(i))` at each step up to `count`. Four are made before any is used, so that their
// chains of arithmetic can be interleaved.
template <class T, class Make, class Use>
TADWISE_INLINE void in_fours(int count, int step, const Make& make, const Use& use) {
  int i = 0;
  for (; i + 3 * step < count; i += 4 * step) {
    const Vector<T> made[4] = {make(i), make(i + step), make(i + 2 * step), make(i + 3 * step)};
    for (int k = 0; k < 4; ++k) use(i + k * step, made[k]);
  }
#pragma GCC unroll 1
  for (; i < count; i += step) use(i, make(i));
}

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
      const auto made = make(index, [&](const T* numbers) { return hn::TableLookupLanes(load(numbers + row), lanes); });
      column += rest_;
      row += whole_rows_ + (column >= columns_ ? 1 : 0);
      column -= column >= columns_ ? columns_ : 0;
      return made;
    };
    in_fours<T>(count, kLanes<T>, next, [&](int index, Vector<T> made) { store(out + index, made); });
  }

 private:
  int columns_;
  int whole_rows_;
  int rest_;
  hwy::MakeSigned<T> rows_[2 * kSpreadRow + kChunk];
};

template <class T, SoftmaxForm Form>
struct Loops {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  static constexpr bool kIsGradient =
      Form == SoftmaxForm::gradient || Form == SoftmaxForm::log_gradient;

  // Less than a vector, filled up.
  struct Padded {
    T lanes[kStep];

    Padded(const void* data, int count, T filling) {
      for (int i = 0; i < kStep; ++i) lanes[i] = i < count ? static_cast<const T*>(data)[i] : filling;
    }
  };

  static const T* reals(const void* data) { return static_cast<const T*>(data); }
  TADWISE_INLINE static V dy_at(const void* dy, int64_t index) {
    return kIsGradient ? load(reals(dy) + index) : all(T{0});
  }
  TADWISE_INLINE static T log_of(T x) {
    return sizeof(T) == 4 ? __builtin_logf(x) : static_cast<T>(__builtin_log(x));
  }

  // What elements add to the sum. The plain form keeps it.
  TADWISE_INLINE static V term(V x, V dy, V peak) {
    if constexpr (kIsGradient) return Form == SoftmaxForm::gradient ? hn::Mul(x, dy) : dy;
    return Exponential<T>::decay(hn::Sub(x, peak));
  }

  TADWISE_INLINE static V result(V x, V dy, V peak, V factor) {
    if constexpr (Form == SoftmaxForm::plain) return hn::Mul(x, factor);
    if constexpr (Form == SoftmaxForm::log) return hn::Sub(hn::Sub(x, peak), factor);
    if constexpr (Form == SoftmaxForm::gradient) return hn::Mul(x, hn::Sub(dy, factor));
    return hn::NegMulAdd(Exponential<T>::exact(x), factor, dy);
  }

  TADWISE_INLINE static T factor_of(T sum, bool zero_masked) {
    if constexpr (kIsGradient) return sum;
    if (zero_masked && sum == 0) sum = 1;
    return Form == SoftmaxForm::log ? log_of(sum) : 1 / sum;
  }

  template <class Sum>
  TADWISE_INLINE static void fill_factors(T* __restrict factors, const Sum* __restrict sums, int count, bool zero_masked) {
    const T for_zero = zero_masked ? 1 : 0;
    for (int i = 0; i < count; ++i) {
      const auto sum = static_cast<T>(sums[i]);
      factors[i] = factor_of(!kIsGradient && sum == 0 ? for_zero : sum, false);
    }
  }

  // An infinite peak makes the sum NaN by itself, so there a NaN must be looked for.
  TADWISE_INLINE static T unless_nan(T peak, const T* x, int count) {
    for (int i = 0; peak == tw::real::infinity<T>() && i < count; ++i) peak = __builtin_isnan(x[i]) ? x[i] : peak;
    return peak;
  }

  // These three take at least a vector. The last one overlaps the one before it.
  TADWISE_INLINE static T peak_of(const T* x, int count) {
    const V last = load(x + count - kStep);
    V peaks[4] = {last, last, last, last};
    int i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      for (int k = 0; k < 4; ++k) peaks[k] = hn::Max(peaks[k], load(x + i + k * kStep));
    }
    V peak = hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3]));
    for (; i + kStep <= count; i += kStep) peak = hn::Max(peak, load(x + i));
    peak = hn::Max(peak, all(RowRule<T, true>::identity()));
    return unless_nan(hn::GetLane(hn::MaxOfLanes(Tag<T>(), peak)), x, count);
  }

  TADWISE_INLINE static double sum_of(T* kept, const T* x, const void* dy, int count, T peak, Upcoming upcoming) {
    const auto add = [&](V& sum, int at, V logits) {
      const V added = term(logits, dy_at(dy, at), all(peak));
      if constexpr (Form == SoftmaxForm::plain) store(kept + at, added);
      ask_for(upcoming, 0, at);
      sum = hn::Add(sum, added);
    };
    const V last = load(x + count - kStep);
    double total = 0;
    for (int i = 0; i < count;) {
      // A lane adds at most 64 terms before the sum goes to f64.
      const int end = count - i > 128 * kStep ? i + 128 * kStep : count;
      V sums[2] = {all(T{0}), all(T{0})};
      for (; i + 4 * kStep <= end; i += 4 * kStep) {
        // Loaded before any is stored, so that the four chains can be interleaved.
        const V logits[4] = {load(x + i), load(x + i + kStep), load(x + i + 2 * kStep), load(x + i + 3 * kStep)};
        for (int k = 0; k < 4; ++k) add(sums[k % 2], i + k * kStep, logits[k]);
      }
      for (; i + kStep <= end; i += kStep) add(sums[0], i, load(x + i));
      if (i < end) {
        V overlapping = all(T{0});
        add(overlapping, end - kStep, last);
        sums[1] = hn::Add(sums[1], hn::IfThenZeroElse(hn::FirstN(Tag<T>(), kStep - (end - i)), overlapping));
        i = end;
      }
      total += hn::GetLane(hn::SumOfLanes(Tag<T>(), hn::Add(sums[0], sums[1])));
    }
    return total;
  }

  TADWISE_INLINE static void finish_row(T* out, const T* x, const void* dy, int count, T peak, T factor) {
    const auto at = [&](int i) { return result(load(x + i), dy_at(dy, i), all(peak), all(factor)); };
    const V last = at(count - kStep);
    for (int i = 0; i + kStep < count; i += kStep) store(out + i, at(i));
    store(out + count - kStep, last);
  }

  static Summary summarize(void* kept, const void* x, const void* dy, int count, Upcoming upcoming) {
    if (count < kStep) {
      const Padded logits(x, count, kIsGradient ? 0 : -tw::real::infinity<T>());
      const Padded slopes(dy, kIsGradient ? count : 0, 0);
      T terms[kStep];
      const Summary summary = summarize(terms, logits.lanes, slopes.lanes, kStep, upcoming);
      if (Form == SoftmaxForm::plain) std::memcpy(kept, terms, count * sizeof(T));
      return summary;
    }
    const T peak = kIsGradient ? 0 : peak_of(reals(x), count);
    return {peak, sum_of(static_cast<T*>(kept), reals(x), dy, count, peak, upcoming)};
  }

  static void finish(void* out, const void* x, const void* dy, int count, double peak, double factor) {
    if (count < kStep) {
      Padded results(x, count, 0);
      finish(results.lanes, results.lanes, Padded(dy, kIsGradient ? count : 0, 0).lanes, kStep, peak, factor);
      std::memcpy(out, results.lanes, count * sizeof(T));
      return;
    }
    finish_row(static_cast<T*>(out), reals(x), dy, count, static_cast<T>(peak), static_cast<T>(factor));
  }

  // Vectors run on from one row into the next, so that no lane is idle.
  [[gnu::flatten]] static void spread_rows(T* out, T* peaks, T* sums, const Block& block, const void* dy, bool zero_masked, Upcoming upcoming) {
    const T* x = reals(block.data);
    const auto [data, rows, columns, pitch] = block;
    if constexpr (!kIsGradient) {
      ShortRows<RowRule<T, true>>::fold(peaks, x, rows, columns, columns);
      auto any_infinite = hn::FirstN(Tag<T>(), 0);
      for (int row = 0; row < rows; row += kStep) {
        const V peak = hn::Max(load(peaks + row), all(RowRule<T, true>::identity()));
        any_infinite = hn::Or(any_infinite, hn::Gt(peak, all(tw::real::largest<T>())));
        store(peaks + row, peak);
      }
      for (int row = 0; !hn::AllFalse(Tag<T>(), any_infinite) && row < rows; ++row)
        peaks[row] = unless_nan(peaks[row], x + row * columns, columns);
    }
    const Spreader<T> spreader(columns);
    spreader.fill(out, rows * columns, [&](int at, const auto& spread) {
      ask_for(upcoming, 0, at);
      return term(load(x + at), dy_at(dy, at), spread(peaks));
    });
    ShortRows<RowRule<T, false>>::fold(sums, out, rows, columns, columns);
    // The slack after `sums` holds the factors.
    T* factors = sums + rows + kChunk;
    fill_factors(factors, sums, rows, zero_masked);
    const T* source = Form == SoftmaxForm::plain ? out : x;
    spreader.fill(out, rows * columns, [&](int at, const auto& spread) {
      return result(load(source + at), dy_at(dy, at), spread(peaks), spread(factors));
    });
  }

  // A pass over all the rows for each step lets the rows' latencies overlap.
  [[gnu::flatten]] static void whole_rows(void* results, void* row_peaks, void* row_sums, const Block& block, const void* dy, bool zero_masked, Upcoming upcoming) {
    T* out = static_cast<T*>(results);
    T* peaks = static_cast<T*>(row_peaks);
    T* sums = static_cast<T*>(row_sums);
    const auto [data, rows, length, pitch] = block;
    if (length < kStep || (length < kSpreadRow && rows > 2)) return spread_rows(out, peaks, sums, block, dy, zero_masked, upcoming);
    const T* x = reals(data);
    const auto dy_from = [&](int first) { return kIsGradient ? reals(dy) + first : nullptr; };
    for (int row = 0; row < rows; ++row) peaks[row] = kIsGradient ? 0 : peak_of(x + row * length, length);
    for (int row = 0, first = 0; row < rows; ++row, first += length) {
      sums[row] = static_cast<T>(sum_of(out + first, x + first, dy_from(first), length, peaks[row], {upcoming.address + row * upcoming.row_bytes, upcoming.element_bytes, 0}));
    }
    const T* source = Form == SoftmaxForm::plain ? out : x;
    for (int row = 0, first = 0; row < rows; ++row, first += length) {
      finish_row(out + first, source + first, dy_from(first), length, peaks[row], factor_of(sums[row], zero_masked));
    }
  }

  static void raise_peaks(const Block& kept, void* peaks, const Block& block) {
    const Block x = block;
    T* copy = static_cast<T*>(const_cast<void*>(kept.data));
    const int64_t copy_pitch = kept.pitch;
    for (int column = 0; column < x.columns; column += kStep) {
      V peak = load(reals(peaks) + column);
      auto has_nan = hn::IsNaN(peak);
      for (int64_t row = 0; row < x.rows; ++row) {
        const V next = load(reals(x.data) + row * x.pitch + column);
        if (copy != nullptr) store(copy + row * copy_pitch + column, next);
        peak = hn::Max(peak, next);
        has_nan = hn::Or(has_nan, hn::IsNaN(next));
      }
      store(static_cast<T*>(peaks) + column, hn::IfThenElse(has_nan, hn::NaN(Tag<T>()), peak));
    }
  }

  static void follow_peaks(void* bases, double* sums, const void* peaks, int count, double margin) {
    T* base = static_cast<T*>(bases);
    const T* peak = reals(peaks);
    for (int first = 0; first < count; first += kStep) {
      if (hn::AllFalse(Tag<T>(), hn::Gt(hn::Sub(load(peak + first), load(base + first)), all(static_cast<T>(margin))))) continue;
      for (int i = first; i < first + kStep; ++i) {
        if (!(peak[i] - base[i] > margin)) continue;
        // The peak's own term is 1, which rounding must not undercut.
        const double rebased = sums[i] * __builtin_exp(static_cast<double>(base[i]) - peak[i]);
        sums[i] = margin == 0 && rebased < 1 ? 1 : rebased;
        base[i] = peak[i];
      }
    }
  }

  [[gnu::flatten]] static void sum_columns(double* __restrict sums, const Block& block, bool is_kept, const void* dy, const void* peaks, Upcoming upcoming) {
    const Block x = block;
    T* values = static_cast<T*>(const_cast<void*>(x.data));
    for (int first = 0; first < x.rows; first += kBatch) {
      const int end = x.rows - first < kBatch ? x.rows : first + kBatch;
      for (int column = 0; column < x.columns; column += kStep) {
        const V peak = load(reals(peaks) + column);
        V sum = all(T{0});
        const auto at = [&](int row) { return (first + row) * x.pitch + column; };
        in_fours<T>(end - first, 1,
            [&](int row) { return term(load(values + at(row)), dy_at(dy, at(row)), peak); },
            [&](int row, V added) {
              ask_for(upcoming, first + row, column);
              if (Form == SoftmaxForm::plain && is_kept) store(values + at(row), added);
              sum = hn::Add(sum, added);
            });
        T lanes[kStep];
        store(lanes, sum);
        for (int lane = 0; lane < kStep; ++lane) sums[column + lane] += lanes[lane];
      }
    }
  }

  static void column_factors(void* factors, const double* sums, int count, bool zero_masked) {
    fill_factors(static_cast<T*>(factors), sums, count, zero_masked);
  }

  // What the last vector of a row spills into the next is then overwritten.
  [[gnu::flatten]] static void finish_columns(void* out, const Block& block, bool is_kept, const void* dy, const void* peaks, const void* factors, Upcoming upcoming) {
    const Block x = block;
    for (int64_t row = 0; row < x.rows; ++row) {
      const auto finish_with = [&](const auto& value_at) {
        in_fours<T>(x.columns, kStep,
            [&](int column) {
              const V peak = load(reals(peaks) + column);
              return result(value_at(column, peak), dy_at(dy, row * x.pitch + column), peak, load(reals(factors) + column));
            },
            [&](int column, V made) { store(static_cast<T*>(out) + row * x.columns + column, made); });
      };
      const T* values = reals(x.data) + row * x.pitch;
      if (is_kept) {
        finish_with([&](int column, V /*peak*/) { return load(values + column); });
        continue;
      }
      finish_with([&](int column, V peak) {
        ask_for(upcoming, row, column);
        return Form == SoftmaxForm::plain ? term(load(values + column), peak, peak) : load(values + column);
      });
    }
  }

  template <int Count>
  TADWISE_INLINE static void whole_vectors(T* out, const Block& x, int column, const void* dy, bool zero_masked, Upcoming upcoming) {
    const auto at = [&](int64_t row, int k) { return row * x.pitch + column + k * kStep; };
    const auto place = [&](int64_t row, int k) { return out + row * x.columns + column + k * kStep; };
    V peak[Count];
    V sum[Count];
    for (int k = 0; k < Count; ++k) {
      peak[k] = all(RowRule<T, true>::identity());
      sum[k] = all(T{0});
    }
    for (int row = 0; !kIsGradient && row < x.rows; ++row) {
      for (int k = 0; k < Count; ++k) peak[k] = hn::Max(load(reals(x.data) + at(row, k)), peak[k]);
    }
    for (int row = 0; row < x.rows; ++row) {
      V terms[Count];
      for (int k = 0; k < Count; ++k) terms[k] = term(load(reals(x.data) + at(row, k)), dy_at(dy, at(row, k)), peak[k]);
      for (int k = 0; k < Count; ++k) {
        ask_for(upcoming, row, column + k * kStep);
        if constexpr (Form == SoftmaxForm::plain) store(place(row, k), terms[k]);
        sum[k] = hn::Add(sum[k], terms[k]);
      }
    }
    T factors[Count * kStep];
    T sums[Count * kStep];
    for (int k = 0; k < Count; ++k) store(sums + k * kStep, sum[k]);
    fill_factors(factors, sums, Count * kStep, zero_masked);
    for (int row = 0; row < x.rows; ++row) {
      for (int k = 0; k < Count; ++k) {
        const V value = load(Form == SoftmaxForm::plain ? place(row, k) : reals(x.data) + at(row, k));
        store(place(row, k), result(value, dy_at(dy, at(row, k)), peak[k], load(factors + k * kStep)));
      }
    }
  }

  [[gnu::flatten]] static void whole_columns(void* out, const Block& block, const void* dy, bool zero_masked, Upcoming upcoming) {
    const Block x = block;
    int column = 0;
    for (; column + 4 * kStep <= x.columns; column += 4 * kStep) whole_vectors<4>(static_cast<T*>(out), x, column, dy, zero_masked, upcoming);
    for (; column < x.columns; column += kStep) whole_vectors<1>(static_cast<T*>(out), x, column, dy, zero_masked, upcoming);
  }

  static constexpr SoftmaxLoops kTable = {summarize,   finish,         whole_rows,    raise_peaks, follow_peaks,
                                          sum_columns, column_factors, finish_columns, whole_columns};
};

template <class T>
const SoftmaxLoops& loops_of(SoftmaxForm form) {
  if (form == SoftmaxForm::plain) return Loops<T, SoftmaxForm::plain>::kTable;
  if (form == SoftmaxForm::log) return Loops<T, SoftmaxForm::log>::kTable;
  return form == SoftmaxForm::gradient ? Loops<T, SoftmaxForm::gradient>::kTable
                                       : Loops<T, SoftmaxForm::log_gradient>::kTable;
}

}  // namespace

const SoftmaxLoops& softmax(DType type, SoftmaxForm form) {
  return type == DType::f32 ? loops_of<float>(form) : loops_of<double>(form);
}

}  // namespace tadwise::cpu::TADWISE_ISA
