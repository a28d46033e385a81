// What a consumer's planner decides for the interpreter. A consumer is whatever takes the program's
// results: a map, a reduction, a scan, a softmax or a repeat.
#pragma once

#include "cpu/interpreter/block_shape.h"
#include "cpu/interpreter/cache_policy.h"

namespace tadwise::cpu {

// How far past a result's last element the consumer's loops read.
enum class Overread : uint8_t {
  none,
  block,  // to the end of the block's last chunk
  rows,   // to the end of each row's last chunk
};

struct ConsumerNeeds {
  // The result stays in the input's dtype. This is only for a program whose results are one load or
  // one gather.
  bool keeps_stored_dtype = false;
  Overread overread = Overread::none;
  // A bit for each input that the interpreter prefetches. The consumer sees to the others.
  uint64_t prefetched_slots = ~uint64_t{0};
  // If this is not 0, the interpreter prefetches the elements that lie this many indices further
  // along the last kept axis. Otherwise it prefetches the next block.
  int64_t prefetch_distance = 0;
};

inline DType result_type(const Computation& computation, const ConsumerNeeds& needs, int result) {
  const Bytecode::Result& described = computation.code.results[result];
  return needs.keeps_stored_dtype ? described.stored_as : described.type;
}

// Whether the consumer can skip the interpreter, and *view* blocks of so many columns: read them
// from the program's one input, where that lies.
inline bool can_view(const Computation& computation, const ConsumerNeeds& needs, int row_axis,
                     int column_axis, int64_t columns) {
  if (!computation.code.only_loads()) return false;
  if (needs.overread != Overread::none && columns % kChunk != 0) return false;
  const Bytecode::Load& load = computation.code.loads[0];
  // Narrow rows with gaps between them are better packed.
  return computation.problem.operands[load.slot].source == Source::memory &&
         load.dtype == result_type(computation, needs, 0) &&
         computation.stride(column_axis, load.slot) == 1 &&
         (columns >= kChunk || computation.stride(row_axis, load.slot) == columns);
}

// How many of `rows` a block takes. It prefers a multiple of kChunk, since a block of whole chunks
// can be read in place.
inline int rows_that_fit(int64_t capacity, int64_t columns, int64_t rows) {
  // The first two comparisons keep the product from overflowing.
  if (rows <= capacity && rows * std::min(columns, capacity + 1) <= capacity)
    return static_cast<int>(rows);
  const auto fitting = static_cast<int>(std::max<int64_t>(capacity / columns, 1));
  return fitting > kChunk ? fitting / kChunk * kChunk : fitting;
}

struct EvaluatorPlan {
  const Computation computation;
  const BlockShape shape;
  const ConsumerNeeds needs;
  const CachePolicy cache;

  [[nodiscard]] DType result_type(int result) const {
    return cpu::result_type(computation, needs, result);
  }

  // Where a block's elements lie in a slot, unless the shape has spanned axes.
  [[nodiscard]] Grid grid_of(int slot, int rows, int columns) const {
    return {rows, columns, computation.stride(shape.row_axis, slot),
            computation.stride(shape.column_axis, slot)};
  }

  // Whether blocks of so many columns are evaluated *by rows*: a row at a time, and not as one run.
  // That spares copying a broadcast value out to every element. But the loops start anew in each
  // row, and a chain's last group overlaps the one before it, so some elements are computed twice.
  [[nodiscard]] bool goes_by_rows(int columns) const {
    constexpr int kLeastUnit = 64;
    constexpr int kLeastColumnsForEachRepeated = 7;
    const int group = computation.code.largest_group[computation.isa];
    if (!shape.may_go_by_rows) return false;
    // A gather gains the most, since an index for each row lets it take whole rows.
    if (computation.code.has_gather) return columns >= std::max(group, kChunk);
    // A row is rounded up to whole units, and at most an eighth of that length may be
    // repeated work.
    const int unit = std::max(group, kLeastUnit);
    const int repeated = -columns & (unit - 1);
    return columns >= std::max(unit, kLeastColumnsForEachRepeated * repeated);
  }

  // The distance in elements from a block to the next, which lies beside it or below it.
  [[nodiscard]] int64_t to_next_block(const Grid& grid) const {
    return shape.continued_rows > 1 ? grid.columns : grid.rows * grid.row_stride;
  }
};

}  // namespace tadwise::cpu
