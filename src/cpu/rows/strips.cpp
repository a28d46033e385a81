#include "cpu/rows/strips.h"

#include <cstdlib>

#include "cpu/interpreter/compact_block.h"

namespace tadwise::cpu {
namespace {

// The most outputs in a strip, if each has a row of a block.
constexpr int kMostStripRows = 512;

// Blocks whose rows span the kept axes, and whose columns the reduced ones.
StripBlocks blocks_spanning(const Layout& layout, const BlockCounts& counts) {
  SpannedAxes axes;
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (counts[axis] == 1 && axis + 1 != layout.kept_rank && axis + 1 != layout.rank) continue;
    axis < layout.kept_rank ? axes.add_to_rows(axis, counts[axis])
                            : axes.add_to_columns(axis, counts[axis]);
  }
  BlockShape shape = shape_spanning(axes);
  const int outputs = counts.count(0, layout.kept_rank);
  if (axes.all().size() == 2) shape.spanned = {};
  return {.output_takes = OutputTakes::a_row,
          .shape = shape,
          .outputs_per_block = outputs,
          .outputs_per_strip = outputs,
          .step = shape.capacity / outputs};
}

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

StripBlocks blocks_of_columns(const Layout& layout, int capacity, int columns) {
  const int last = layout.rank - 1;
  const int rows = rows_that_fit(capacity, columns, layout.extent[last]);
  return {.output_takes = OutputTakes::a_column,
          .shape = {last, layout.kept_rank - 1, rows * columns},
          .outputs_per_block = columns,
          .outputs_per_strip = columns,
          .step = rows};
}

std::optional<StripBlocks> choose_compact_blocks(const Problem& problem, const StripBlocks& plain,
                                                 int capacity, int longest_transposed_row) {
  const Layout& layout = problem.layout;
  const int kept_rank = layout.kept_rank;
  BlockCounts counts(problem);
  // With batch invariance, a row is cut as if it were alone, so only the reduced axes are spanned.
  if (problem.is_batch_invariant && plain.output_takes == OutputTakes::a_row) {
    if (layout.rank == kept_rank + 1 || problem.program->has_tables()) return std::nullopt;
    counts.grow_reduced(capacity);
    counts.fill(kept_rank - 1, capacity);
    return blocks_spanning(layout, counts);
  }
  if (!BlockCounts::should_replace(problem, kept_rank - 1, plain.outputs_per_strip, layout.rank - 1,
                                   plain.step))
    return std::nullopt;
  counts.make_compact(capacity);
  const int outputs = counts.count(0, kept_rank);
  const int length = counts.count(kept_rank, layout.rank);
  // Each operand votes, by its size, for columns if it is densest along a kept axis.
  double votes_for_columns = 0;
  for (int slot = 0; slot < layout.slot_count; ++slot)
    votes_for_columns += counts.share_of(slot) * (counts.densest_axis(slot) < kept_rank ? 1 : -1);
  const bool has_columns = outputs >= kLeastCompactColumns &&
                           (length <= longest_transposed_row || votes_for_columns >= 0);
  const StripBlocks blocks = blocks_spanning(layout, counts);
  return has_columns ? as_columns(blocks) : blocks;
}

StripBlocks as_columns(StripBlocks blocks) {
  if (blocks.output_takes == OutputTakes::a_column) return blocks;
  blocks.output_takes = OutputTakes::a_column;
  std::swap(blocks.shape.row_axis, blocks.shape.column_axis);
  const SpannedAxes before = std::exchange(blocks.shape.spanned, {});
  for (const auto [axis, count] : before.of_columns())
    blocks.shape.spanned.add_to_rows(axis, count);
  for (const auto [axis, count] : before.of_rows())
    blocks.shape.spanned.add_to_columns(axis, count);
  return blocks;
}

LoopNest nest_over(const Layout& layout, int first, int end, int64_t indices,
                   const SpannedAxes& spanned) {
  LoopNest nest(layout);
  for (int axis = first; axis < end; ++axis)
    nest.add(axis, !spanned.empty() ? spanned.count_along(axis) : axis + 1 == end ? indices : 1);
  return nest;
}

BlockShape shape_of_outputs(const StripBlocks& blocks) {
  const BlockShape& shape = blocks.shape;
  const bool has_columns = blocks.output_takes == OutputTakes::a_column;
  BlockShape outputs{kNoAxis, has_columns ? shape.column_axis : shape.row_axis,
                     blocks.outputs_per_strip};
  for (const auto [axis, count] :
       has_columns ? shape.spanned.of_columns() : shape.spanned.of_rows())
    outputs.spanned.add_to_columns(axis, count);
  return outputs;
}

Strips::Strips(const Layout& layout, const StripBlocks& blocks)
    : blocks(blocks),
      kept(nest_over(layout, 0, layout.kept_rank, blocks.outputs_per_strip, blocks.shape.spanned)),
      reduced(nest_over(layout, layout.kept_rank, layout.rank, blocks.step, blocks.shape.spanned)) {
}

}  // namespace tadwise::cpu
