// How reductions, scans and programs of rows cut up their layout. The rows are cut into *strips*
// along the last kept axis, and a strip is walked along the other axes a block at a time.
#pragma once

#include "cpu/interpreter/evaluator_plan.h"

namespace tadwise::cpu {

// Which of a block's elements belong to one row of the problem. In a reduction, those are the
// elements that go into one output.
enum class OutputTakes : uint8_t { a_row, a_column, the_block };

// The shape of a strip, and of the blocks in which it is walked. An *output* here is a row of the
// problem, whether or not the problem reduces it.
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
// The blocks of `blocks_of_kept_rows`, unless the last reduced axis is short and the reduced axis
// before it would give a block over four times as many rows. A block's rows then run along that
// axis, and the whole block belongs to one output.
StripBlocks blocks_of_rows(const Problem& problem, int capacity);
// Blocks whose rows run along the last reduced axis, and whose `columns` along the last kept one.
StripBlocks blocks_of_columns(const Layout& layout, int capacity, int columns);
// The blocks of `blocks_of_columns` for a strip of `count` planes. Their columns span the whole
// last kept axis, and `count` indices of the kept axis before it.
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
  // The rows and columns of the block at a step of `reduced`, if the block has that many outputs.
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
