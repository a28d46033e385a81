// The gradient of a plain softmax along rows of f16 or bf16, which are widened as they are read.
// One pass sums y * dy along each row, and a second makes y * (dy - sum). In both, the last vector
// of a row overlaps the one before it.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

template <class Half>
struct GradientOfHalves {
  using V = Vector<float>;
  static constexpr int kStep = kLanes<float>;

  TADWISE_INLINE static const Half* row_of(const Block& block, int64_t row) {
    return static_cast<const Half*>(block.data) + row * block.pitch;
  }
  TADWISE_INLINE static V at(const Half* from) { return load_widened<float>(from); }

  // The next block is below this one, or continues it if it is one piece of a long row.
  TADWISE_INLINE static int64_t bytes_to_next(const Block& block) {
    return (block.rows > 1 ? block.rows * block.pitch : block.columns) * int64_t{sizeof(Half)};
  }

  TADWISE_FLATTEN static void sum(float* sums, const Block& y_block, const Block& dy_block) {
    const int columns = y_block.columns;
    const int64_t y_ahead = bytes_to_next(y_block);
    const int64_t dy_ahead = bytes_to_next(dy_block);
    ShortRows<Add<float>>::fold_each(sums, y_block.rows, [&](int row) {
      const Half* y = row_of(y_block, row);
      const Half* dy = row_of(dy_block, row);
      const auto product = [&](int i) { return at(y + i) * at(dy + i); };
      const int whole = (columns - 1) / kStep * kStep;
      V total = keep_last<Add<float>>(product(columns - kStep), columns - whole);
      int i = 0;
      for (; i + 2 * kStep <= whole; i += 2 * kStep) {
        prefetch(y + i, y_ahead);
        prefetch(dy + i, dy_ahead);
        total += product(i) + product(i + kStep);
      }
      return i < whole ? total + product(i) : total;
    });
  }

  TADWISE_FLATTEN static void finish(float* out, const Block& y_block, const Block& dy_block,
                                     const float* sums) {
    const int columns = y_block.columns;
    for (int row = 0; row < y_block.rows; ++row, out += columns) {
      const Half* y = row_of(y_block, row);
      const Half* dy = row_of(dy_block, row);
      // Subtracting half the sum from half of dy cannot overflow.
      const float half_sum = sums[row] / 2;
      const auto put = [&](int i) {
        store(out + i, (at(y + i) * 2) * (at(dy + i) / 2 - half_sum));
      };
      for (int i = 0; i + kStep < columns; i += kStep) put(i);
      put(columns - kStep);
    }
  }

  static constexpr GradientLoops kLoops = {sum, finish};
};

}  // namespace

const GradientLoops* softmax_gradient(DType dtype) {
  if (dtype == DType::f16) return &GradientOfHalves<tw::f16>::kLoops;
  return dtype == DType::bf16 ? &GradientOfHalves<tw::bf16>::kLoops : nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
