// What loads and stores both ask about a block's place in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/simd/interface/block.h"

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

// Prefetches `bytes`, from `ahead` bytes past `start`. The interpreter touches memory in bursts,
// and this keeps memory busy between them. The addresses need not be valid.
inline void prefetch_run(const std::byte* start, int64_t ahead, int64_t bytes) {
  const auto first = reinterpret_cast<uintptr_t>(start) + ahead;
  for (int64_t line = 0; line < bytes; line += kCacheLineBytes)
    __builtin_prefetch(reinterpret_cast<const void*>(first + line), 0, 2);
}

}  // namespace tadwise::cpu
