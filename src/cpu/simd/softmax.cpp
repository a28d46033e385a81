#include "cpu/simd/exp.h"
#include "cpu/tuning.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T, SoftmaxForm Form>
struct Loops {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;
  static constexpr bool kIsGradient =
      Form == SoftmaxForm::gradient || Form == SoftmaxForm::log_gradient;

  static const T* reals(const void* data) { return static_cast<const T*>(data); }
  TADWISE_INLINE static V dy_at(const void* dy, int64_t index) {
    return kIsGradient ? load(reals(dy) + index) : all(T{0});
  }
  TADWISE_INLINE static T log_of(T x) {
    return sizeof(T) == 4 ? __builtin_logf(x) : static_cast<T>(__builtin_log(x));
  }

  // What elements add to the sum. The plain form keeps it.
  TADWISE_INLINE static V term(T* kept, V x, V dy, V peak) {
    if constexpr (kIsGradient) return Form == SoftmaxForm::gradient ? hn::Mul(x, dy) : dy;
    const V exponential = Exponential<T>::decay(hn::Sub(x, peak));
    if constexpr (Form == SoftmaxForm::plain) store(kept, exponential);
    return exponential;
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

  // Never -inf, so that a masked element gives 0. A NaN may be missed, but shows in the sum.
  TADWISE_INLINE static T peak_of(const T* x, int count) {
    const V least = all(-tw::real::largest<T>());
    V peaks[4] = {least, least, least, least};
    int i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      for (int k = 0; k < 4; ++k) peaks[k] = hn::Max(peaks[k], load(x + i + k * kStep));
    }
    V peak = hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3]));
    for (; i + kStep <= count; i += kStep) peak = hn::Max(peak, load(x + i));
    if (i < count)
      peak = hn::Max(peak, hn::IfThenElse(hn::FirstN(Tag<T>(), count - i), load(x + i), least));
    T highest = hn::GetLane(hn::MaxOfLanes(Tag<T>(), hn::Max(peak, least)));
    // An infinite peak makes the sum NaN by itself, so here a NaN must be looked for.
    for (i = 0; highest == tw::real::infinity<T>() && i < count; ++i)
      highest = __builtin_isnan(x[i]) ? x[i] : highest;
    return highest;
  }

  TADWISE_INLINE static T sum_of(T* kept, const T* x, const void* dy, int count, T peak) {
    V sums[2] = {all(T{0}), all(T{0})};
    const auto term_at = [&](int i) {
      return term(kept + i, load(x + i), dy_at(dy, i), all(peak));
    };
    int i = 0;
    for (; i + 4 * kStep <= count; i += 4 * kStep) {
      // Loaded before any is stored, so that the four chains can be interleaved.
      const V logits[4] = {load(x + i), load(x + i + kStep), load(x + i + 2 * kStep),
                           load(x + i + 3 * kStep)};
      for (int k = 0; k < 4; ++k) {
        const int at = i + k * kStep;
        sums[k % 2] = hn::Add(sums[k % 2], term(kept + at, logits[k], dy_at(dy, at), all(peak)));
      }
    }
    for (; i < count; i += kStep) {
      sums[0] = hn::Add(sums[0], hn::IfThenElseZero(hn::FirstN(Tag<T>(), count - i), term_at(i)));
    }
    return hn::GetLane(hn::SumOfLanes(Tag<T>(), hn::Add(sums[0], sums[1])));
  }

  static Summary summarize(void* kept, const void* x, const void* dy, int count) {
    // A lane adds at most 64 terms before the sum goes to f64.
    constexpr int kPiece = 128 * kStep;
    Summary summary{kIsGradient ? 0 : peak_of(reals(x), count), 0};
    for (int i = 0; i < count; i += kPiece) {
      summary.sum +=
          sum_of(static_cast<T*>(kept) + i, reals(x) + i, kIsGradient ? reals(dy) + i : nullptr,
                 count - i < kPiece ? count - i : kPiece, static_cast<T>(summary.peak));
    }
    return summary;
  }

  static void finish(void* out, const void* x, const void* dy, int count, double peak,
                     double factor) {
    const V peaks = all(static_cast<T>(peak));
    const V factors = all(static_cast<T>(factor));
    for (int i = 0; i < count; i += kStep) {
      store(static_cast<T*>(out) + i, result(load(reals(x) + i), dy_at(dy, i), peaks, factors));
    }
  }

  // A pass over all the rows for each step lets the rows' latencies overlap.
  static void whole_rows(void* out, Summary* summaries, const Block& x, const void* dy,
                         bool zero_masked) {
    alignas(64) T kept[kBlockElements + kChunk];
    const int length = x.columns;
    const auto dy_from = [&](int64_t first) { return kIsGradient ? reals(dy) + first : nullptr; };
    for (int64_t row = 0; row < x.rows; ++row) {
      summaries[row].peak = kIsGradient ? 0 : peak_of(reals(x.data) + row * length, length);
    }
    for (int64_t row = 0, first = 0; row < x.rows; ++row, first += length) {
      summaries[row].sum =
          kStep == 1 ? summarize(kept + first, reals(x.data) + first, dy_from(first), length).sum
                     : sum_of(kept + first, reals(x.data) + first, dy_from(first), length,
                              static_cast<T>(summaries[row].peak));
    }
    const T* source = Form == SoftmaxForm::plain ? kept : reals(x.data);
    for (int64_t row = 0, first = 0; row < x.rows; ++row, first += length) {
      finish(static_cast<T*>(out) + first, source + first, dy_from(first), length,
             summaries[row].peak, factor_of(static_cast<T>(summaries[row].sum), zero_masked));
    }
  }

  // From the right, so that what the last vector of a row spills into the next is then overwritten.
  template <class Visit>
  TADWISE_INLINE static void for_each_column(const Block& x, const Visit& visit) {
    for (int column = (x.columns - 1) / kStep * kStep; column >= 0; column -= kStep) visit(column);
  }

  static void raise_peaks(void* peaks, const Block& block) {
    const Block x = block;
    for_each_column(x, [&](int column) {
      V peak = load(reals(peaks) + column);
      auto has_nan = hn::IsNaN(peak);
      for (int64_t row = 0; row < x.rows; ++row) {
        const V next = load(reals(x.data) + row * x.pitch + column);
        peak = hn::Max(peak, next);
        has_nan = hn::Or(has_nan, hn::IsNaN(next));
      }
      store(static_cast<T*>(peaks) + column, hn::IfThenElse(has_nan, hn::NaN(Tag<T>()), peak));
    });
  }

  static void sum_columns(void* kept, double* sums, const Block& block, const void* dy,
                          const void* peaks) {
    const Block x = block;
    for_each_column(x, [&](int column) {
      const V peak = load(reals(peaks) + column);
      for (int first = 0; first < x.rows; first += 32) {
        V sum = all(T{0});
        for (int64_t row = first; row < x.rows && row < first + 32; ++row) {
          const int64_t at = row * x.pitch + column;
          sum = hn::Add(
              sum, term(static_cast<T*>(kept) + at, load(reals(x.data) + at), dy_at(dy, at), peak));
        }
        T lanes[kStep];
        store(lanes, sum);
        for (int lane = 0; lane < kStep; ++lane) sums[column + lane] += lanes[lane];
      }
    });
  }

  static void column_factors(void* factors, const double* sums, int count, bool zero_masked) {
    for (int i = 0; i < count; ++i)
      static_cast<T*>(factors)[i] = factor_of(static_cast<T>(sums[i]), zero_masked);
  }

  static void finish_columns(void* out, const Block& block, const void* dy, const void* peaks,
                             const void* factors) {
    const Block x = block;
    for_each_column(x, [&](int column) {
      const V peak = load(reals(peaks) + column);
      const V factor = load(reals(factors) + column);
      for (int64_t row = 0, at = column; row < x.rows; ++row, at += x.pitch) {
        store(static_cast<T*>(out) + at,
              result(load(reals(x.data) + at), dy_at(dy, at), peak, factor));
      }
    });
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
