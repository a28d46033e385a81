// The first pass along a softmax's rows, which finds each row's maximum. Lane i of a vector takes
// the columns i, i + lanes, ... of one row, and ShortRows then folds the vectors of several rows
// together. One variant also adds the bias, and leaves the logits for the later passes.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class T>
struct RowMax {
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;

  // Keeps each maximum above -inf, so that a masked element's term is 0 and not NaN. The search may
  // miss a NaN, which then shows in the row's sum. But an infinite maximum makes the sum NaN by
  // itself, so such a row is searched for a NaN here.
  [[gnu::noinline]] static void mend_special_values(T* __restrict maxima, const T* x, int rows,
                                                    int columns) {
    int any_infinite = 0;
    for (int row = 0; row < rows; ++row) {
      maxima[row] = max(maxima[row], Max<T>::identity());
      any_infinite |= maxima[row] > tw::real::largest<T>() ? 1 : 0;
    }
    for (int row = 0; any_infinite != 0 && row < rows; ++row, x += columns) {
      for (int i = 0; maxima[row] == tw::real::infinity<T>() && i < columns; ++i) {
        if (__builtin_isnan(x[i])) maxima[row] = x[i];
      }
    }
  }

  // For rows of a vector or more. A row's last vector overlaps the one before it.
  template <class LogitsAt>
  TADWISE_INLINE static void of_rows(T* maxima, int rows, int64_t columns,
                                     const LogitsAt& logits_at) {
    ShortRows<Max<T>>::fold_each(maxima, rows, [&](int64_t row) {
      V highest = splat(Max<T>::identity());
      int64_t i = 0;
      for (; i + 4 * kStep <= columns; i += 4 * kStep) {
        const V four[4] = {logits_at(row, i), logits_at(row, i + kStep),
                           logits_at(row, i + 2 * kStep), logits_at(row, i + 3 * kStep)};
        highest = max(highest, combine_four<Max<T>>(four[0], four[1], four[2], four[3]));
      }
      TADWISE_NO_UNROLL
      for (; i < columns; i += kStep)
        highest = max(highest, logits_at(row, min(i, columns - kStep)));
      return highest;
    });
  }

  TADWISE_FLATTEN static void find(void* found, const Block& block) {
    T* maxima = static_cast<T*>(found);
    const T* x = static_cast<const T*>(block.data);
    const int64_t columns = block.columns;
    if (columns < kFlattenedRow) {
      ShortRows<Max<T>>::fold(maxima, x, block.rows, block.columns, columns, 0, true);
    } else {
      of_rows(maxima, block.rows, columns,
              [&](int64_t row, int64_t column) { return load(x + row * columns + column); });
    }
    mend_special_values(maxima, x, block.rows, block.columns);
  }

  template <class Logits>
  TADWISE_FLATTEN static void add_and_find(void* logits, void* found, const Block& x,
                                           const Block& bias) {
    const Logits stored{x, bias};
    const int columns = x.columns;
    T* __restrict out = static_cast<T*>(logits);
    of_rows(static_cast<T*>(found), x.rows, columns, [&](int64_t row, int64_t column) {
      const V sum = stored.at(row, column);
      store(out + row * columns + column, sum);
      return sum;
    });
    mend_special_values(static_cast<T*>(found), out, x.rows, columns);
  }

  static LogitsLoop loop_for(DType dtype, const DType* bias) {
    return with_logits<T>(dtype, bias, []<class Logits>(const Logits*) -> LogitsLoop {
      return add_and_find<Logits>;
    });
  }
};

}  // namespace

RowMaxLoop softmax_row_max(DType type) {
  return type == DType::f32 ? RowMax<float>::find : RowMax<double>::find;
}

LogitsLoop softmax_logits(DType type, DType dtype, const DType* bias) {
  return (type == DType::f32 ? RowMax<float>::loop_for : RowMax<double>::loop_for)(dtype, bias);
}

}  // namespace tadwise::cpu::TADWISE_ISA
