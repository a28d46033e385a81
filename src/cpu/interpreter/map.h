// Maps: elementwise expressions, copies, and repeats with one count. The layout is cut into blocks,
// and each block is evaluated and stored. A block is one of these:
//
//   a piece of one long row
//   many short rows, so that the cost of a block is shared
//   a compact block (compact_block.h), if the last axes are all short, or if some operand is
//   consecutive along other axes than the output is
#pragma once

#include <string_view>

#include "cpu/interpreter/evaluator.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

// The sizes are for 4-byte values. A plain copy of narrower elements takes more of them, as do
// narrow lanes.
struct MapTuning {
  // A block has few enough elements that memory accesses overlap the arithmetic, and enough to pay
  // for the dispatch.
  static constexpr int kBlockElements = 2048;
  // A *tile* is a block that some operand has transposed. It is gathered from many rows that lie
  // far apart, and so is larger.
  static constexpr int kTileElements = 8192;
  // A block that is only copied needs no other registers, and so is larger still.
  static constexpr int kScaleOfCopies = 2;
  // A block that goes straight from its inputs to its output touches no buffer, so only the sharing
  // among threads limits its size. From the last-level cache, this scale saves a tenth of the time.
  static constexpr int kScaleOfUnbufferedBlocks = 4;
  static constexpr int kLeastUnbufferedElements = 1 << 19;
  // Blocks are taken out of the order of memory if that spares this much arithmetic for each
  // element.
  static constexpr int kLeastCostForReordering = 5;
};

// Blocks that cover some of a layout's axes.
struct MapBlocks {
  BlockShape shape;
  LoopNest nest;  // each of its steps is a block
  bool is_tiled;
};

// Asks for elements to be moved as they are stored, with no conversion, if the map is a copy
// between integers of one size or a gather within one dtype other than bool.
ConsumerNeeds needs_of_map(const Computation& computation);
// Covers the axes from `first_axis` on.
MapBlocks cut_into_blocks(const Computation& computation, const ConsumerNeeds& needs,
                          int first_axis);
// Evaluates and stores a range of the blocks. `origin` has the offsets of the first block of all,
// or is null if those are 0.
void map_blocks(Evaluator& evaluator, const LoopNest& blocks, Range range, const int64_t* origin);
// Tells the evaluator of a step of such blocks, and gives the block's extents.
BlockExtents enter_block(Evaluator& evaluator, const Walker& block);

// Like every plan, it refers to its problem, which must outlive it.
struct MapPlan {
  EvaluatorPlan evaluator;
  LoopNest blocks;
  bool is_tiled;
  Partition tasks;  // of the blocks
  Launch launch;
};

MapPlan plan_map(const Target& target, const Problem& problem);
void run_plan(const Runner& runner, const MapPlan& plan);
std::string_view method_of(const MapPlan& plan);

}  // namespace tadwise::cpu
