// What loads and stores both ask about a block's place in memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "cpu/simd/interface/kernels.h"

namespace tadwise::cpu {

// Whether the grid's elements are consecutive, in row-major order.
inline bool is_one_run(const Grid& grid) {
  if (grid.columns == 1) return grid.rows == 1 || grid.row_stride == 1;
  return grid.column_stride == 1 && (grid.rows == 1 || grid.row_stride == grid.columns);
}

// Whether each row is a run that is long enough to be copied by itself.
inline bool has_long_runs(const Grid& grid) {
  return grid.column_stride == 1 && grid.columns >= kChunk;
}

// Whether each row is a run so short that a call for each would take longer than its copy.
inline bool has_short_runs(const Grid& grid, int64_t element_size) {
  constexpr int kLongestShortRun = 8 * kCacheLineBytes;
  return grid.column_stride == 1 && grid.row_stride != 0 &&
         grid.columns * element_size <= kLongestShortRun;
}

// The table that copies rows of consecutive elements from one pitch to another.
inline RunTable table_of_rows(const Grid& grid, int64_t to_pitch, int64_t from_pitch,
                              int64_t element_size) {
  static constexpr int64_t kAtStart = 0;
  return {.to = {&kAtStart, to_pitch * element_size},
          .from = {&kAtStart, from_pitch * element_size},
          .rows = grid.rows,
          .runs = 1,
          .run_bytes = static_cast<int>(grid.columns * element_size)};
}

// Fills a dense block with copies of its first row, which double at each step.
inline void repeat_row(const Kernels& kernels, std::byte* block, int64_t row_bytes, int rows) {
  for (int done = 1; done < rows; done *= 2)
    kernels.copy(block + done * row_bytes, block, std::min(done, rows - done) * row_bytes);
}

// Prefetches `bytes`, from `ahead` bytes past `start`. The interpreter touches memory in bursts,
// and this keeps memory busy between them. The addresses need not be valid.
inline void prefetch_run(const std::byte* start, int64_t ahead, int64_t bytes) {
  const auto first = reinterpret_cast<uintptr_t>(start) + ahead;
  for (int64_t line = 0; line < bytes; line += kCacheLineBytes)
    __builtin_prefetch(reinterpret_cast<const void*>(first + line), 0, 2);
}

}  // namespace tadwise::cpu
