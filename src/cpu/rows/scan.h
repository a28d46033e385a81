// Scans. A task takes some strips, and walks along each with a state for each scan and each
// row. For a block, it evaluates the scans' arguments, scans those, and then evaluates and
// stores the outputs.
//
// If there are too few strips for the threads, the axis is cut into parts, which are taken a *wave*
// at a time. One launch reduces each part of the wave. The caller merges those totals in order,
// which gives what comes before each part. A second launch then scans the parts, and finds them in
// the cache. Parts depend on the shape alone, and waves do not change the arithmetic.
#pragma once

#include <optional>
#include <string_view>

#include "cpu/rows/staged_code.h"
#include "cpu/rows/strip_reducer.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

struct ScanTuning {
  static constexpr int kRowBlockElements = 2048;
  static constexpr int kColumnBlockElements = 4096;
  static constexpr int kStripColumns = 512;
  // Fewer strips than this are cut into parts, if each has kLeastParts.
  static constexpr int64_t kFewStrips = 8;
  static constexpr int64_t kLeastParts = 8;
  // With batch invariance, the choice may not depend on the number of strips. So a row is cut only
  // if it has at least this many parts, however many rows there are.
  static constexpr int64_t kLeastInvariantParts = 64;
  static constexpr int64_t kBlocksInPart = 16;
  static constexpr int64_t kPartsInWaveForThread = 8;
  static constexpr int64_t kMostWaveBytes = 2 << 20;  // of the parts' totals
};

struct ScanPlan {
  const ScanProblem& problem;
  const StagedCode& code;
  EvaluatorPlan arguments;
  EvaluatorPlan evaluator;  // of the outputs
  Strips strips;
  KeptLayout kept;
  SmallVector<const ScanLoops*, 4> scans;
  Partition parts;                   // of the reduced steps
  std::optional<Reductions> totals;  // if there are several parts
  // If strips are cut into parts, this cuts the list of all their parts into waves. Otherwise it
  // cuts the strips into tasks.
  Partition ranges;
  Launch launch;
};

ScanPlan plan_scan(const Target& target, const ScanProblem& problem);
void run_plan(const Runner& runner, const ScanPlan& plan);
std::string_view method_of(const ScanPlan& plan);

}  // namespace tadwise::cpu
