// How reductions, scans and programs of rows cut up their layout. The rows are cut into *strips*
// along the last kept axis, or along several, and a strip is walked along the reduced axes a block
// at a time.
#pragma once

#include <optional>

#include "cpu/interpreter/evaluator_plan.h"

namespace tadwise::cpu {

// Which of a block's elements belong to one row of the problem. In a reduction, those are the
// elements that go into one output.
enum class OutputTakes : uint8_t { a_row, a_column };

// The shape of a strip, and of the blocks in which it is walked. An *output* here is a row of the
// problem, whether or not the problem reduces it.
struct StripBlocks {
  OutputTakes output_takes;
  BlockShape shape;
  int outputs_per_block;
  int outputs_per_strip;
  int64_t step;            // a block's elements of one output
  bool is_viewed = false;  // blocks are read where the input lies, without the interpreter
};

// Whether a slot's elements lie closer together along the last kept axis than along the last
// reduced one, so that the problem's rows should be a block's columns.
bool suits_columns(const Layout& layout, int slot);
// Blocks of at most `capacity` elements, whose columns run along the last reduced axis, and whose
// rows along the last kept one.
StripBlocks blocks_of_kept_rows(const Layout& layout, int capacity, int most_columns = INT32_MAX);
// Blocks whose rows run along the last reduced axis, and whose `columns` along the last kept one.
StripBlocks blocks_of_columns(const Layout& layout, int capacity, int columns);
// The fewest outputs that make a compact block of columns worth its vectors.
inline constexpr int kLeastCompactColumns = 8;
// Compact blocks (compact_block.h) of at most `capacity` elements, if the `plain` ones are tiny or
// use memory badly. They lie as most of the operands do, but rows of up to `longest_transposed_row`
// elements become columns in any case, if there are enough of them.
std::optional<StripBlocks> choose_compact_blocks(const Problem& problem, const StripBlocks& plain,
                                                 int capacity, int longest_transposed_row);
// The same compact blocks, with a column for each output.
StripBlocks as_columns(StripBlocks blocks);
// Loops over the axes from `first` up to `end`. A step has the counts of `spanned`; or if that is
// empty, so many `indices` of the last axis.
LoopNest nest_over(const Layout& layout, int first, int end, int64_t indices,
                   const SpannedAxes& spanned);
// The shape of a block that has one element for each of a strip's outputs.
BlockShape shape_of_outputs(const StripBlocks& blocks);

struct Strips {
  Strips(const Layout& layout, const StripBlocks& blocks);

  // The rows and columns of the block at a step of `reduced`, if the block has that many outputs.
  [[nodiscard]] BlockExtents extents_at(const Walker& step, int outputs) const {
    return has_columns() ? BlockExtents{step.count(), outputs}
                         : BlockExtents{outputs, step.count()};
  }
  [[nodiscard]] bool has_columns() const { return blocks.output_takes == OutputTakes::a_column; }

  StripBlocks blocks;
  LoopNest kept;     // each of its steps is a strip
  LoopNest reduced;  // each of its steps is a block, or several side by side
};

}  // namespace tadwise::cpu
