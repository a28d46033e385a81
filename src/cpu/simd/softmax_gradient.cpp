// A softmax's gradient along rows of halves, which are widened as they are read.
#include "cpu/simd/softmax_math.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

using Sums = ShortRows<RowRule<float, false>>;
constexpr int kWidth = Sums::kWidth;
using P = Pack<float, kWidth>;

// The last vector of a row overlaps the one before it.
template <class Half>
struct Gradient {
  TADWISE_INLINE static const Half* row_of(const Block& block, int64_t row) {
    return static_cast<const Half*>(block.data) + row * block.pitch;
  }
  TADWISE_INLINE static P at(const Half* from) { return load_widened<float, kWidth>(from); }

  [[gnu::flatten]] static void sum(float* sums, const Block& y_block, const Block& dy_block) {
    const int columns = y_block.columns;
    const auto ahead = [&](const Block& block) {
      return (block.rows > 1 ? block.rows * block.pitch : columns) *
             static_cast<int64_t>(sizeof(Half));
    };
    const int64_t y_ahead = ahead(y_block);
    const int64_t dy_ahead = ahead(dy_block);
    Sums::fold_each<kWidth>(sums, y_block.rows, [&](int row) {
      const Half* y = row_of(y_block, row);
      const Half* dy = row_of(dy_block, row);
      const auto product = [&](int i) { return at(y + i) * at(dy + i); };
      const int whole = (columns - 1) / kWidth * kWidth;
      P total = Sums::only_last<kWidth>(product(columns - kWidth), columns - whole);
      int i = 0;
      for (; i + 2 * kWidth <= whole; i += 2 * kWidth) {
        prefetch(y + i, y_ahead);
        prefetch(dy + i, dy_ahead);
        total += product(i) + product(i + kWidth);
      }
      return i < whole ? total + product(i) : total;
    });
  }

  static void finish(float* out, const Block& y_block, const Block& dy_block, const float* sums) {
    const int columns = y_block.columns;
    for (int row = 0; row < y_block.rows; ++row, out += columns) {
      const Half* y = row_of(y_block, row);
      const Half* dy = row_of(dy_block, row);
      // Taking the difference of halves keeps it from overflowing.
      const float half_sum = sums[row] / 2;
      const auto put = [&](int i) {
        const P result = (at(y + i) * 2) * (at(dy + i) / 2 - half_sum);
        std::memcpy(out + i, &result, sizeof result);
      };
      for (int i = 0; i + kWidth < columns; i += kWidth) put(i);
      put(columns - kWidth);
    }
  }

  static constexpr GradientLoops kTable = {sum, finish};
};

}  // namespace

const GradientLoops* softmax_gradient(DType dtype) {
  if (dtype == DType::f16) return &Gradient<tw::f16>::kTable;
  return dtype == DType::bf16 ? &Gradient<tw::bf16>::kTable : nullptr;
}

}  // namespace tadwise::cpu::TADWISE_ISA
