// How reductions, scans and programs of rows cut up their layout. The rows are cut into *strips*
// along the last kept axis, and a strip is walked along the other axes a block at a time.
#pragma once

#include "cpu/interpreter/evaluator_plan.h"

namespace tadwise::cpu {

// Which of a block's elements belong to one row of the problem, and so to one output of a
// reduction.
enum class OutputTakes : uint8_t { a_row, a_column, the_block };

struct StripBlocks {
  OutputTakes output_takes;
  BlockShape shape;
  int outputs_per_block;
  int outputs_per_strip;
  int64_t step;                 // a block's indices along the last reduced axis
  int64_t outer_step = 1;       // a block's indices along the reduced axis before that
  int64_t outer_kept_step = 1;  // a strip's indices along the kept axis before the last
  bool is_viewed = false;       // blocks are read where the input lies, without the interpreter
};

// Whether a slot's elements lie closer together along the last kept axis than along the last
// reduced one, so that the problem's rows should be a block's columns.
bool suits_columns(const Layout& layout, int slot);
// Blocks of at most `capacity` elements, whose columns run along the last reduced axis, and whose
// rows along the last kept one.
StripBlocks blocks_of_kept_rows(const Layout& layout, int capacity, int most_columns = INT32_MAX);
// Such blocks, unless another reduced axis would fill their rows far better.
StripBlocks blocks_of_rows(const Problem& problem, int capacity);
// Blocks whose rows run along the last reduced axis, and whose `columns` along the last kept one.
StripBlocks blocks_of_columns(const Layout& layout, int capacity, int columns);
// Such blocks, whose columns span the whole last kept axis and `count` indices of the one before.
StripBlocks blocks_of_two_column_axes(const Layout& layout, int capacity, int count);

struct BlockExtents {
  int rows;
  int columns;
};

struct Strips {
  Strips(const Layout& layout, const StripBlocks& blocks);

  // How many of the problem's rows a step of `kept` has.
  [[nodiscard]] int outputs_at(const Walker& strip) const {
    return strip.extent() * (blocks.outer_kept_step > 1 ? strip.extent(1) : 1);
  }
  // The extents of a block at a step of `reduced`, which holds so many outputs.
  [[nodiscard]] BlockExtents extents_at(const Walker& step, int outputs) const {
    if (blocks.output_takes == OutputTakes::a_column) return {step.extent(), outputs};
    return {blocks.output_takes == OutputTakes::a_row ? outputs : step.extent(1), step.extent()};
  }
  [[nodiscard]] bool has_columns() const { return blocks.output_takes == OutputTakes::a_column; }

  StripBlocks blocks;
  LoopNest kept;     // each of its steps is a strip
  LoopNest reduced;  // each of its steps is a block, or several side by side
};

}  // namespace tadwise::cpu
