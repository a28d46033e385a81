#include "cpu/rows/strips.h"

#include <cstdlib>

namespace tadwise::cpu {
namespace {

// The most outputs in a strip, if each has a row of a block.
constexpr int kMostStripRows = 512;

}  // namespace

// Subtracting 1 turns a stride of 0 into the largest unsigned number, so an axis along which the
// slot is broadcast counts as the one whose elements lie farthest apart.
bool suits_columns(const Layout& layout, int slot) {
  const auto gap = [&](int axis) {
    return static_cast<uint64_t>(std::abs(layout.stride[axis][slot]) - 1);
  };
  return gap(layout.kept_rank - 1) < gap(layout.rank - 1);
}

StripBlocks blocks_of_kept_rows(const Layout& layout, int capacity, int most_columns) {
  const int kept_axis = layout.kept_rank - 1;
  const int last = layout.rank - 1;
  const auto columns =
      static_cast<int>(std::min<int64_t>(layout.extent[last], std::min(capacity, most_columns)));
  const int rows =
      rows_that_fit(capacity, columns, std::min<int64_t>(layout.extent[kept_axis], kMostStripRows));
  return {.output_takes = OutputTakes::a_row,
          .shape = {kept_axis, last, rows * columns},
          .outputs_per_block = rows,
          .outputs_per_strip = rows,
          .step = columns};
}

StripBlocks blocks_of_rows(const Problem& problem, int capacity) {
  const Layout& layout = problem.layout;
  const int last = layout.rank - 1;
  const int64_t length = layout.extent[last];
  const int64_t neighbours = problem.is_batch_invariant ? 1 : layout.extent[layout.kept_rank - 1];
  if (last == layout.kept_rank || 2 * length > capacity ||
      std::min(capacity / length, layout.extent[last - 1]) <= 4 * neighbours)
    return blocks_of_kept_rows(layout, capacity);
  const int rows = rows_that_fit(capacity, length, layout.extent[last - 1]);
  return {.output_takes = OutputTakes::the_block,
          .shape = {last - 1, last, static_cast<int>(rows * length)},
          .outputs_per_block = 1,
          .outputs_per_strip = 1,
          .step = length,
          .outer_step = rows};
}

StripBlocks blocks_of_columns(const Layout& layout, int capacity, int columns) {
  const int last = layout.rank - 1;
  const int rows = rows_that_fit(capacity, columns, layout.extent[last]);
  return {.output_takes = OutputTakes::a_column,
          .shape = {last, layout.kept_rank - 1, rows * columns},
          .outputs_per_block = columns,
          .outputs_per_strip = columns,
          .step = rows};
}

StripBlocks blocks_of_two_column_axes(const Layout& layout, int capacity, int count) {
  const int last_kept = layout.kept_rank - 1;
  StripBlocks blocks =
      blocks_of_columns(layout, capacity, count * static_cast<int>(layout.extent[last_kept]));
  blocks.shape.second_column_axis = last_kept - 1;
  blocks.outer_kept_step = count;
  return blocks;
}

Strips::Strips(const Layout& layout, const StripBlocks& blocks)
    : blocks(blocks), kept(layout), reduced(layout) {
  const int last = layout.rank - 1;
  kept.add_each(0, layout.kept_rank - 2);
  if (layout.kept_rank > 1) kept.add(layout.kept_rank - 2, blocks.outer_kept_step);
  kept.add(layout.kept_rank - 1, blocks.outputs_per_strip);
  reduced.add_each(layout.kept_rank, last - 1);
  if (last > layout.kept_rank) reduced.add(last - 1, blocks.outer_step);
  reduced.add(last, blocks.step);
}

}  // namespace tadwise::cpu
