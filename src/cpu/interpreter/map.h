// Maps: elementwise expressions, copies, and repeats with one count. The layout is cut into blocks,
// and each block is evaluated and stored. A block is one of these:
//
//   a piece of one long row
//   many short rows, so that the cost of a block is shared
//   many rows whose columns span several short axes (column_runs.h)
//   a tile, if an input is consecutive along another axis than the output is. Its rows run along
//   that axis, so that both the input and the output are touched in whole cache lines.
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
  // A block takes several rows if they have at most this many elements.
  static constexpr int kLongestShortRow = kBlockElements / 4;
  // Blocks of fewer elements than this span more axes, if there are enough of them to repay the
  // tables.
  static constexpr int kSmallBlockElements = kBlockElements / 4;
  static constexpr int kManySmallBlocks = 32;
  // A tile is gathered from many rows that lie far apart, and so is larger.
  static constexpr int kTileElements = 4096;
  // A tile that is only copied needs no other registers, and so is larger still.
  static constexpr int kCopiedTileElements = 8192;
  static constexpr int kTileRows = 64;
};

// Blocks that cover some of a layout's axes.
struct MapBlocks {
  BlockShape shape;
  LoopNest nest;  // each of its steps is a block
  bool is_tiled;
};

// Asks for elements to be moved as they are stored, with no conversion, if the map is a copy within
// one integer dtype or a gather within one dtype other than bool.
ConsumerNeeds needs_of_map(const Computation& computation);
// Covers the axes from `first_axis` on.
MapBlocks cut_into_blocks(const Computation& computation, const ConsumerNeeds& needs,
                          int first_axis);
// Evaluates and stores a range of the blocks. `origin` has the offsets of the first block of all,
// or is null if those are 0.
void map_blocks(Evaluator& evaluator, const LoopNest& blocks, Range range, const int64_t* origin);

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
