// Scatters. The values that meet at an element go into one of the reducers' totals, in the order of
// their positions, and that total is then combined with the old value. There are five methods:
//
//   Method            Serves                               File
//   sorted rows       an index that places wide rows       sorted_rows.cpp
//   in order          SET, and values that never meet      in_order.cpp
//   bins              many values for each element         bins.cpp
//   hash table        few values in a strip                hashed.cpp
//   sorted elements   all the rest                         sorted_elements.cpp
//
// All but the first take single elements, in *strips*: some indices along one other axis, with the
// whole of the scattered axis. Values of different strips never meet. Only bins in parts and sorted
// rows add in another order than that of the positions, and those follow from the shape alone. So
// the thread count has no effect on the results.
#pragma once

#include <string_view>

#include "cpu/rows/strip_reducer.h"
#include "cpu/runtime/runner.h"
#include "cpu/scatter/combiner.h"

namespace tadwise::cpu {

// The place of an index out of range, where places are offsets in the output.
inline constexpr int64_t kNoPlace = INT64_MIN;

struct ScatterTuning {
  // A block has several buffers of 8 bytes for each element, which should fit the first-level
  // cache.
  static constexpr int kBlockElements = 1024;
  // Rows of kLeastVectorRow elements are added as vectors. Sorting them is faster than storing
  // their elements one by one only from kLeastWideRow on.
  static constexpr int64_t kLeastWideRow = 32;
  static constexpr int64_t kLeastVectorRow = 6;

  // The elements of a wide row that are evaluated at once.
  static constexpr int kRowElements = 2048;

  // A strip across consecutive elements is at least wide enough to use whole cache lines, and if it
  // can be, to read runs of them.
  static constexpr int64_t kLeastStripColumns = 16;
  static constexpr int64_t kWantedStripColumns = 256;
  // A strip with up to this many values can go through a hash table.
  static constexpr int64_t kMostHashedValues = 1 << 15;
  // Bins are cleared and searched, so there may be at most this many for each value, or one if the
  // strip can be hashed.
  static constexpr int64_t kMostBinsPerValue = 3;
  // A strip is narrowed to have kWantedBins. More than kMostOwnBins must be in scratch memory.
  static constexpr int64_t kWantedBins = 1 << 16;
  static constexpr int64_t kMostOwnBins = 1 << 17;
  // Sorting takes so many threads to be as fast as one thread that fills bins.
  static constexpr int kSortingThreads = 3;
  // A part has at least so many values for each of its bins.
  static constexpr int64_t kLeastValuesPerBin = 4;
  static constexpr int64_t kWantedTasks = 128;
  // The parts' bins may take the larger of these.
  static constexpr int64_t kSavedBytes = 2 << 20;
  static constexpr int64_t kSavedBytesPerIndex = 4;

  // Elements are sorted for as many strips at a time as have this many, or for one.
  static constexpr int64_t kSortedElements = 1 << 18;
  // Placing an element, and sorting and finding a row, in the units of ThreadTuning.
  static constexpr int64_t kWorkPerElement = 8;
  static constexpr int64_t kWorkPerRow = 64;
};

enum class ScatterMethod : uint8_t { sorted_rows, in_order, bins, hash_table, sorted_elements };

// How a scatter is cut up.
struct ScatterBlocks {
  ScatterMethod method;
  BlockShape shape;
  // For sorted rows, a step is a block of the kept axes. Otherwise it is a strip.
  LoopNest strips;
  // The rest is for single elements.
  int strip_axis = kNoAxis;
  int strip_width = 1;
  int step = 1;  // a block's indices along the scattered axis

  bool adds_rows = false;  // whether a block's rows go into their bins as vectors

  [[nodiscard]] bool has_columns() const { return shape.column_axis == strip_axis; }
};

struct ScatterPlan {
  const ScatterProblem& problem;
  EvaluatorPlan evaluator;
  ScatterBlocks blocks;
  // If values may meet under an op, this reduces a block's worth of them.
  std::optional<Reductions> reductions;
  Combiner of_values;
  std::optional<Combiner> of_totals;
  int64_t work;
  int threads;            // the most that any launch takes
  Partition parts;        // of the scattered axis; or for sorted rows, of all the indices
  Partition strip_tasks;  // if there is one part
  Launch launch;

  [[nodiscard]] int scattered_axis() const { return problem.layout.rank - 1; }
  [[nodiscard]] int64_t length() const { return problem.layout.extent[scattered_axis()]; }
  [[nodiscard]] int out_slot() const { return problem.input_count; }
  [[nodiscard]] const TableAxis& out_axis() const { return problem.output(0).table; }
  [[nodiscard]] const Reducer& reducer() const { return reductions->reducer(0); }
  [[nodiscard]] const Kernels& kernels() const { return evaluator.computation.kernels; }
};

ScatterPlan plan_scatter(const Target& target, const ScatterProblem& problem);
void run_plan(const Runner& runner, const ScatterPlan& plan);
std::string_view method_of(const ScatterPlan& plan);

void scatter_sorted_rows(const Runner& runner, const ScatterPlan& plan);
void scatter_in_order(const Runner& runner, const ScatterPlan& plan);
void scatter_through_bins(const Runner& runner, const ScatterPlan& plan);
void scatter_through_hash_table(const Runner& runner, const ScatterPlan& plan);
void scatter_sorted_elements(const Runner& runner, const ScatterPlan& plan);

}  // namespace tadwise::cpu
