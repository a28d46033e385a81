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
  // The most stages that a program may have, counting the last one, which stores the outputs.
  static constexpr int kMostStages = 12;
  // The number of elements in a block: enough to pay for dispatching each stage and for running
  // the row code. It is halved if any stage's registers take more than kMostRegisterBytes for
  // each element.
  static constexpr int kBlockElements = 8192;
  static constexpr int kMostRegisterBytes = 96;
  // The most bytes of held values in a strip. Past this, each stage computes them again.
  static constexpr int64_t kMostHeldBytes = 384 << 10;
  // The next strip is prefetched while this one is finished, if its inputs take no more than this.
  static constexpr int64_t kMostPrefetchedBytes = 1 << 20;
  // A row of at least this many elements may be cut where its output's cache lines start, so that
  // chains can store it past the cache. That costs up to two more blocks in each row.
  static constexpr int64_t kLeastAlignedRow = 16384;

  // One thread does the whole of a strip. So a problem with fewer than kFewStrips strips, each with
  // at least kLeastSharedWork, is left to reductions and maps, in which threads can share a row.
  static constexpr int64_t kFewStrips = 8;
  static constexpr int64_t kLeastSharedWork = 4 * ThreadTuning::kWorkPerTask;
  // With batch invariance, that choice may not depend on the number of strips. The problem is then
  // left to reductions and maps only if a single row has this much work.
  static constexpr int64_t kLeastInvariantSharedWork = 128 * ThreadTuning::kWorkPerTask;

  // A strip of columns takes all the columns, or a multiple of kLeastColumns up to kWantedColumns.
  // Its inputs take at most kMostStripBytes, so taller columns get narrower strips. A strip
  // narrower than kLeastColumns would use memory too badly to gain from the cache, so such tall
  // columns are left to reductions and maps.
  static constexpr int kLeastColumns = 128;
  static constexpr int kWantedColumns = 512;
  static constexpr int64_t kMostStripBytes = 2 << 20;
  // In a compact block, rows of up to this many elements are turned into columns.
  static constexpr int kLongestTransposedRow = 32;

  // With sums over the rows, a block is narrow enough to have room for this many rows. The totals
  // are touched once for a batch of a block's rows, and so less often than once for each row.
  static constexpr int kLeastSummedRows = 8;
  // With sums over the rows, a task takes this many rows if it can, so that its totals are a small
  // part of the memory traffic.
  static constexpr int64_t kSummedRowsPerTask = 128;
  // The most bytes that the totals of all the tasks may take.
  static constexpr int64_t kMostTotalsBytes = 4 << 20;
};

struct StagePlan {
  // A plan has an array of kMostStages of these, and most are unused. Without a constructor of its
  // own, value initialisation would zero all the bytes of each.
  StagePlan() : code(nullptr) {}

  const StageCode* code;
  std::optional<EvaluatorPlan> rows;
  std::optional<EvaluatorPlan> elements;
  // The stage's reductions, with a state for each row of a strip. In the last stage they are the
  // sums over the rows, with a state for each element of a row.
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
  Launch merge_launch;  // merges the sums over the rows, with a task for each block of a row
  StagePlan stages[RowsTuning::kMostStages];
};

// Whether the problem is done better in stages than as separate reductions and maps.
bool suits_stages(const RowsProblem& problem);
RowsPlan plan_rows(const Target& target, const RowsProblem& problem);
void run_plan(const Runner& runner, const RowsPlan& plan);
std::string_view method_of(const RowsPlan& plan);

}  // namespace tadwise::cpu
