// Reductions. The outputs are cut into *strips* along the last kept axis. A task takes some strips,
// and for each walks over the reduced axes a block at a time, with a state for each output.
//
// If there are too few strips for the threads, the reduced axes are cut into *parts* too. A first
// launch then saves the states of each part of each strip, and a second merges them in order. Parts
// depend on the shape alone, so the thread count has no effect on the results.
#pragma once

#include <string_view>

#include "cpu/interpreter/evaluator.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

struct ReduceTuning {
  // The elements of an evaluated block of rows: few enough that memory accesses overlap the
  // arithmetic, and enough to pay for the dispatch.
  static constexpr int kRowBlockElements = 2048;
  // A block of columns is gathered from many rows that lie far apart, and so is larger.
  static constexpr int kColumnBlockElements = 4096;
  // A block that is viewed needs no room in the cache, and so is far larger.
  static constexpr int kViewedElements = 1 << 17;
  // The most outputs in a strip, if each has a row of a block, and if each has a column.
  static constexpr int kStripRows = 512;
  static constexpr int kStripColumns = 4096;
  // Up to this many elements for each, the outputs are large enough to be stored past the cache.
  static constexpr int kLongestWithLargeOutput = 16;
  // A reduction with fewer strips than kFewStrips is cut into parts, to make up to kWantedTasks.
  static constexpr int64_t kWantedTasks = 128;
  static constexpr int64_t kFewStrips = kWantedTasks / 4;
  static constexpr int64_t kLeastWorkForParts = 4 * ThreadTuning::kWorkPerTask;
  static constexpr int64_t kMostPartialBytes = 2 << 20;
};

// Which of a block's elements belong to one output.
enum class OutputTakes : uint8_t { a_row, a_column, the_block };

struct ReduceBlocks {
  OutputTakes output_takes;
  bool is_viewed;  // blocks are read where the input lies, without the interpreter
  BlockShape shape;
  int outputs_per_block;
  int outputs_per_strip;
  int64_t step;        // a block's indices along the last reduced axis
  int64_t outer_step;  // a block's indices along the reduced axis before that
};

// A strip's states are an array for each output, one after the other.
struct StripStates {
  const Reducer* reducers[kMaxOperands];
  size_t offsets[kMaxOperands];
  size_t bytes;
};

struct ReducePlan {
  const ReduceProblem& problem;
  EvaluatorPlan evaluator;
  ReduceBlocks blocks;
  LoopNest strips;   // over the kept axes
  LoopNest reduced;  // over the reduced axes
  StripStates states;
  Partition parts;        // of the steps of `reduced`
  Partition strip_tasks;  // of the strips, if there is one part
  Launch launch;
  Launch merge_launch;  // if there are several parts
};

ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem);
void run_plan(const Runner& runner, const ReducePlan& plan);
std::string_view method_of(const ReducePlan& plan);

}  // namespace tadwise::cpu
