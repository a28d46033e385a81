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

  // Calls `visit(index, spread)`, where `spread(numbers)` is the vector for that index.
  template <class Visit>
  TADWISE_INLINE void for_each(int count, const Visit& visit) const {
    for (int index = 0, row = 0, column = 0; index < count; index += kLanes<T>) {
      const auto lanes = hn::SetTableIndices(Tag<T>(), rows_ + column);
      visit(index, [&](const T* numbers) { return hn::TableLookupLanes(load(numbers + row), lanes); });
      column += rest_;
      row += whole_rows_ + (column >= columns_ ? 1 : 0);
      column -= column >= columns_ ? columns_ : 0;
    }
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
  static void spread_rows(T* out, T* peaks, T* sums, const Block& block, const void* dy, bool zero_masked, Upcoming upcoming) {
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
    spreader.for_each(rows * columns, [&](int at, const auto& spread) {
      ask_for(upcoming, 0, at);
      store(out + at, term(load(x + at), dy_at(dy, at), spread(peaks)));
    });
    ShortRows<RowRule<T, false>>::fold(sums, out, rows, columns, columns);
    // The slack after `sums` holds the factors.
    T* factors = sums + rows + kChunk;
    for (int row = 0; row < rows; ++row) factors[row] = factor_of(sums[row], zero_masked);
    const T* source = Form == SoftmaxForm::plain ? out : x;
    spreader.for_each(rows * columns, [&](int at, const auto& spread) {
      store(out + at, result(load(source + at), dy_at(dy, at), spread(peaks), spread(factors)));
    });
  }

  // A pass over all the rows for each step lets the rows' latencies overlap.
  static void whole_rows(void* results, void* row_peaks, void* row_sums, const Block& block, const void* dy, bool zero_masked, Upcoming upcoming) {
    T* out = static_cast<T*>(results);
    T* peaks = static_cast<T*>(row_peaks);
    T* sums = static_cast<T*>(row_sums);
    const auto [data, rows, length, pitch] = block;
    if (length < kSpreadRow) return spread_rows(out, peaks, sums, block, dy, zero_masked, upcoming);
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

  static void raise_peaks(const Block& kept, void* peaks, const Block& block, Upcoming upcoming) {
    const Block x = block;
    T* copy = static_cast<T*>(const_cast<void*>(kept.data));
    const int64_t copy_pitch = kept.pitch;
    for (int column = 0; column < x.columns; column += kStep) {
      V peak = load(reals(peaks) + column);
      auto has_nan = hn::IsNaN(peak);
      for (int64_t row = 0; row < x.rows; ++row) {
        const V next = load(reals(x.data) + row * x.pitch + column);
        copy == nullptr ? ask_for(upcoming, row, column) : store(copy + row * copy_pitch + column, next);
        peak = hn::Max(peak, next);
        has_nan = hn::Or(has_nan, hn::IsNaN(next));
      }
      store(static_cast<T*>(peaks) + column, hn::IfThenElse(has_nan, hn::NaN(Tag<T>()), peak));
    }
  }

  static void sum_columns(double* __restrict sums, const Block& block, bool is_kept, const void* dy, const void* peaks, Upcoming upcoming) {
    const Block x = block;
    T* values = static_cast<T*>(const_cast<void*>(x.data));
    for (int first = 0; first < x.rows; first += kBatch) {
      const int end = x.rows - first < kBatch ? x.rows : first + kBatch;
      for (int column = 0; column < x.columns; column += kStep) {
        const V peak = load(reals(peaks) + column);
        V sum = all(T{0});
        for (int64_t row = first, at = first * x.pitch + column; row < end; ++row, at += x.pitch) {
          ask_for(upcoming, row, column);
          const V added = term(load(values + at), dy_at(dy, at), peak);
          if (Form == SoftmaxForm::plain && is_kept) store(values + at, added);
          sum = hn::Add(sum, added);
        }
        T lanes[kStep];
        store(lanes, sum);
        for (int lane = 0; lane < kStep; ++lane) sums[column + lane] += lanes[lane];
      }
    }
  }

  static void column_factors(void* factors, const double* sums, int count, bool zero_masked) {
    for (int i = 0; i < count; ++i)
      static_cast<T*>(factors)[i] = factor_of(static_cast<T>(sums[i]), zero_masked);
  }

  // From the right, so that what the last vector of a row spills into the next is then overwritten.
  static void finish_columns(void* out, const Block& block, bool is_kept, const void* dy, const void* peaks, const void* factors, Upcoming upcoming) {
    const Block x = block;
    for (int column = (x.columns - 1) / kStep * kStep; column >= 0; column -= kStep) {
      const V peak = load(reals(peaks) + column);
      const V factor = load(reals(factors) + column);
      for (int64_t row = 0, at = column; row < x.rows; ++row, at += x.pitch) {
        V value = load(reals(x.data) + at);
        if (!is_kept) ask_for(upcoming, row, column);
        if (Form == SoftmaxForm::plain && !is_kept) value = term(value, value, peak);
        store(static_cast<T*>(out) + row * x.columns + column, result(value, dy_at(dy, at), peak, factor));
      }
    }
  }

  static constexpr SoftmaxLoops kTable = {summarize,   finish,         whole_rows,    raise_peaks,
                                          sum_columns, column_factors, finish_columns};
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
