// What a consumer's planner decides for the interpreter. A consumer is whatever takes the program's
// results: a map, a reduction, a scan, a softmax or a repeat.
#pragma once

#include <utility>

#include "cpu/interpreter/cache_policy.h"
#include "cpu/interpreter/column_runs.h"

namespace tadwise::cpu {

// The interpreter evaluates a *block* at a time: rows along one axis of the layout, and columns
// along another. A block's values are dense and row-major.
struct BlockShape {
  int row_axis;  // or kNoAxis, if a block is one row
  int column_axis;
  int capacity;  // the most elements that an evaluated block has
  // The block's rows, if the next block lies beside it and continues them. Otherwise 1.
  int continued_rows = 1;
  // False if a block must be evaluated as one run, whatever its width. See `goes_by_rows`.
  bool may_go_by_rows = true;
  // If `column_axis` is too short to fill a block, the columns span all of it and some indices of
  // this axis too. This axis then varies fastest, so that a dense input is loaded by one transpose.
  // A program with gathers cannot have such blocks. For x[n, 2, 3] along axis 1, the rows run along
  // axis 1, `column_axis` is x's axis 2, and this is axis 0. With p indices of it, a block is:
  //
  //   x[0..p, 0, 0]   x[0..p, 0, 1]   x[0..p, 0, 2]
  //   x[0..p, 1, 0]   x[0..p, 1, 1]   x[0..p, 1, 2]
  int second_column_axis = kNoAxis;
};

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
  // One for each slot, if a block's columns span all the axes after its row axis. A program with
  // gathers cannot have such blocks.
  const std::vector<ColumnRuns> column_runs = {};

  [[nodiscard]] DType result_type(int result) const {
    return cpu::result_type(computation, needs, result);
  }

  // Where a block's elements lie in a slot.
  [[nodiscard]] Grid grid_of(int slot, int rows, int columns) const {
    return {rows, columns, computation.stride(shape.row_axis, slot),
            computation.stride(shape.column_axis, slot)};
  }

  // Whether the slot's elements in a block take more than two strides, and so are not one grid.
  [[nodiscard]] bool needs_several_grids(int slot) const {
    if (!column_runs.empty()) return !column_runs[slot].has_one_stride();
    return shape.second_column_axis != kNoAxis &&
           (computation.stride(shape.column_axis, slot) != 0 ||
            computation.stride(shape.second_column_axis, slot) != 0);
  }

  // Cuts a block that has a `second_column_axis` into a grid for each of its rows, or into a single
  // grid if the strides allow. A grid's rows run along `column_axis`, and its columns along
  // `second_column_axis`. It calls `visit(first, offset, grid)` for each in order. `first` is the
  // position of the grid's first element in the dense block, and `offset` is that element's
  // distance from the block's first element in the slot.
  template <class Visit>
  void for_each_grid(int slot, int rows, int columns, const Visit& visit) const {
    const auto length = static_cast<int>(computation.problem.layout.extent[shape.column_axis]);
    const int64_t row_stride = computation.stride(shape.row_axis, slot);
    Grid grid{length, columns / length, computation.stride(shape.column_axis, slot),
              computation.stride(shape.second_column_axis, slot)};
    if (row_stride == length * grid.row_stride) grid.rows *= std::exchange(rows, 1);
    for (int row = 0; row < rows; ++row) visit(row * columns, row * row_stride, grid);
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
