// The first pass along a softmax's rows.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
struct Peaks {
  using Rule = RowRule<T, true>;
  using Short = ShortRows<Rule>;
  static constexpr int kWidth = Short::kWidth;
  using P = Pack<T, kWidth>;

  // An infinite peak makes the sum NaN by itself, so there a NaN must be looked for.
  static void settle(T* __restrict peaks, const T* x, int rows, int columns) {
    int infinite = 0;
    for (int row = 0; row < rows; ++row) {
      peaks[row] = Rule::combine(peaks[row], Rule::identity());
      infinite |= peaks[row] > tw::real::largest<T>() ? 1 : 0;
    }
    for (int row = 0; infinite != 0 && row < rows; ++row, x += columns) {
      for (int i = 0; peaks[row] == tw::real::infinity<T>() && i < columns; ++i) {
        if (__builtin_isnan(x[i])) peaks[row] = x[i];
      }
    }
  }

  // Of rows of a vector or more, whose logits `logits_at(row, column)` gives.
  template <class LogitsAt>
  TADWISE_INLINE static void of_rows(T* peaks, int rows, int columns, const LogitsAt& logits_at) {
    const auto of_row = [&](int64_t row) {
      P highest = Short::template identities<kWidth>();
      int64_t i = 0;
      for (; i + 4 * kWidth <= columns; i += 4 * kWidth) {
        P four[4];
        for (int k = 0; k < 4; ++k) four[k] = logits_at(row, i + k * kWidth);
        highest = Rule::combine(highest, Rule::combine(Rule::combine(four[0], four[1]),
                                                       Rule::combine(four[2], four[3])));
      }
      // The last vector overlaps the one before it.
#pragma GCC unroll 1
      for (; i < columns; i += kWidth)
        highest =
            Rule::combine(highest, logits_at(row, i + kWidth <= columns ? i : columns - kWidth));
      return highest;
    };
    Short::template fold_each<kWidth>(peaks, rows, of_row);
  }

  static void find(void* found, const Block& block) {
    T* peaks = static_cast<T*>(found);
    const T* x = static_cast<const T*>(block.data);
    const int64_t columns = block.columns;
    if (columns < kSpreadRow) {
      Short::fold(peaks, x, block.rows, block.columns, columns);
    } else {
      of_rows(peaks, block.rows, block.columns, [&](int64_t row, int64_t column) {
        return load_pack<T, kWidth>(x + row * columns + column);
      });
    }
    settle(peaks, x, block.rows, block.columns);
  }

  template <class Logits>
  [[gnu::flatten]] static void add_and_find(void* logits, void* found, const Block& x,
                                            const Block& bias) {
    const Logits stored{x, bias};
    const int columns = x.columns;
    T* __restrict out = static_cast<T*>(logits);
    of_rows(static_cast<T*>(found), x.rows, columns, [&](int64_t row, int64_t column) {
      const P sum = stored.template at<kWidth>(row, column);
      std::memcpy(out + row * columns + column, &sum, sizeof sum);
      return sum;
    });
    settle(static_cast<T*>(found), out, x.rows, columns);
  }

  static LogitsLoop loop_for(DType dtype, const DType* bias) {
    return with_logits<T>(dtype, bias, []<class Logits>(const Logits*) -> LogitsLoop {
      return add_and_find<Logits>;
    });
  }
};

}  // namespace

PeaksLoop softmax_peaks(DType type) {
  return type == DType::f32 ? Peaks<float>::find : Peaks<double>::find;
}

LogitsLoop softmax_logits(DType type, DType dtype, const DType* bias) {
  return (type == DType::f32 ? Peaks<float>::loop_for : Peaks<double>::loop_for)(dtype, bias);
}

}  // namespace tadwise::cpu::TADWISE_ISA
