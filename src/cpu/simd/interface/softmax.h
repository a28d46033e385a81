// The loops of the plain softmax. A row takes three passes: find its maximum, sum the *term*
// exp(x - max) of each element, and multiply the terms by a *factor*, which is 1 over that sum.
#pragma once

#include <cstdint>

#include "cpu/simd/interface/block.h"

namespace tadwise::cpu {

// The row loops take a row, or a piece of one, of at most this many elements.
inline constexpr int kLongestRowPiece = 4096;

// Many rows that are shorter than this are *flattened*: the loops treat their block as one run, in
// which a vector continues from one row into the next, so that no lane is idle.
inline constexpr int kFlattenedRow = 64;
[[gnu::always_inline]] constexpr bool flattens(int rows, int64_t columns) {
  return columns < kFlattenedRow && rows > 2;
}

// Exact. Finds the maximum of each row of a dense block.
using RowMaxLoop = void (*)(void* maxima, const Block& x);

// The second and third passes along dense rows. `maxima`, `sums` and `factors` hold a value for
// each row. The loops are exact, and may work in place, unless the rows are flattened.
struct RowLoops {
  void (*sum)(void* terms, void* sums, const Block& x, const void* maxima, NextBlock next);
  void (*factors)(void* factors, const void* sums, int count, bool zero_masked);
  void (*finish)(void* out, const Block& terms, const void* factors);
};

// Exact. Makes dense logits from x and a bias in their stored dtypes, and finds each row's maximum.
// A row must have at least kChunk elements.
using LogitsLoop = void (*)(void* logits, void* maxima, const Block& x, const Block& bias);

// A sum for each column. When the terms are f64, `left_out` holds the rounding error that Kahan's
// summation has yet to add to `total`.
struct ColumnSums {
  double* total;
  double* left_out;
};

// The passes of a softmax that runs down the columns of its blocks. `maxima`, `bases` and `factors`
// hold a value for each column. `is_saved` says that `x` is the copy which `raise_maxima` made. It
// is then replaced by the terms, so that each exponential is taken only once.
struct ColumnLoops {
  // Raises each column's maximum to the block's, and copies x to `saved` if that has data.
  void (*raise_maxima)(const Block& saved, void* maxima, const Block& x);
  // The sums are of exp(x - base). Where a maximum is more than `margin` above its base, this makes
  // it the base, and rescales the sum.
  void (*rebase)(void* bases, ColumnSums sums, const void* maxima, int count, double margin);
  void (*sum)(ColumnSums sums, const Block& x, bool is_saved, const void* maxima, NextBlock next);
  void (*factors)(void* factors, const double* sums, int count, bool zero_masked);
  void (*finish)(void* out, const Block& x, bool is_saved, const void* maxima, const void* factors,
                 NextBlock next);
  // All the passes, for a block that holds its columns from top to bottom. It must have at least
  // kChunk columns.
  void (*all_passes)(void* out, const Block& x, bool zero_masked, NextBlock next);
};

}  // namespace tadwise::cpu
