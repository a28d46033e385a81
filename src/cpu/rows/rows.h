// Programs of rows. A task takes some strips, and does all of a strip's stages before it goes on to
// the next, so that only the first stage to read an input has to wait for memory. Every store of an
// element is in the last stage, so an output may be an input.
//
// For sums over the rows, each task has totals of its own for every column, and a second launch
// merges those in order. The tasks then depend on the shape alone, and so do the results' bits.
#pragma once

#include <optional>
#include <string_view>

#include "cpu/rows/rows_code.h"
#include "cpu/rows/strip_reducer.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

struct RowsTuning {
  // A worker has room for so many stages, with the last.
  static constexpr int kMostStages = 12;
  // The elements of a block: enough to pay for each stage's dispatch and for the row code. It is
  // halved if a stage's registers take more than kMostRegisterBytes for each element.
  static constexpr int kBlockElements = 8192;
  static constexpr int kMostRegisterBytes = 96;
  // What a thread may hold for a strip. Longer rows compute their values again.
  static constexpr int64_t kMostHeldBytes = 384 << 10;
  // The next strip is prefetched while this one is finished, if its inputs take no more than this.
  static constexpr int64_t kMostPrefetchedBytes = 1 << 20;
  // A row of this many elements pays for two more blocks, which align the rest with its output.
  static constexpr int64_t kLeastAlignedRow = 16384;

  // Fewer strips than kFewStrips, with this much work in each, are left to reductions and maps, in
  // which threads can share a row.
  static constexpr int64_t kFewStrips = 8;
  static constexpr int64_t kLeastSharedWork = 4 * ThreadTuning::kWorkPerTask;
  // For batch invariance, the number of strips cannot count, so a row must have this much work.
  static constexpr int64_t kLeastInvariantSharedWork = 128 * ThreadTuning::kWorkPerTask;

  // A strip of columns is a multiple of kLeastColumns wide, and its inputs take at most
  // kMostStripBytes. One that would be narrower uses memory too badly to gain from the cache.
  static constexpr int kLeastColumns = 128;
  static constexpr int kWantedColumns = 512;
  static constexpr int64_t kMostStripBytes = 2 << 20;
  // Planes of up to this many elements share a strip. For larger ones, transposing them would cost
  // more than a strip for each. They go in multiples of kPlanesUnit, which suits the transposes.
  static constexpr int64_t kLargestSmallPlane = 192;
  static constexpr int kPlanesUnit = 8;

  // A block that is summed over its rows has at least this many, so that the totals are seldom
  // touched.
  static constexpr int kLeastSummedRows = 8;
  // A task has this many rows if it can, so that its totals are a small part of the traffic.
  static constexpr int64_t kSummedRowsPerTask = 128;
  static constexpr int64_t kMostTotalsBytes = 4 << 20;
};

struct StagePlan {
  // A plan has room for many stages, so an unused one must not cost the zeroing of all its bytes.
  StagePlan() : code(nullptr) {}

  const StageCode* code;
  std::optional<EvaluatorPlan> rows;
  std::optional<EvaluatorPlan> elements;
  // In the last stage these are the sums over the rows, with a state for each of a row's elements.
  std::optional<Reductions> reductions;
};

struct RowsPlan {
  [[nodiscard]] size_t stage_count() const { return code.stages.size(); }
  [[nodiscard]] const StagePlan& last_stage() const { return stages[stage_count() - 1]; }

  const RowsProblem& problem;
  const StagedCode& code;
  CachePolicy cache;
  Strips strips;
  KeptLayout kept;
  bool aligns_stores;  // the last stage cuts each row at its output's cache lines
  Partition tasks;     // of the strips
  Launch launch;
  Launch merge_launch;  // of the reduced steps, if there are sums over the rows
  StagePlan stages[RowsTuning::kMostStages];
};

// Whether the problem is done better in stages than as separate reductions and maps.
bool suits_stages(const RowsProblem& problem);
RowsPlan plan_rows(const Target& target, const RowsProblem& problem);
void run_plan(const Runner& runner, const RowsPlan& plan);
std::string_view method_of(const RowsPlan& plan);

}  // namespace tadwise::cpu
