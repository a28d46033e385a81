// A fast path for a program of rows that is a plain softmax and nothing else. Its loops do more in
// each pass than the interpreter's, and its threads can share a row. simd/interface/softmax.h has
// the passes. A plan picks one of these methods:
//
//   short_rows    a block holds several whole rows, and takes all the passes while in the cache
//   long_rows     a row is cut into blocks, and one thread does the whole row
//   shared_rows   a row is cut into blocks, which several threads share, in two launches
//   columns       neighbouring softmaxes lie side by side in memory, and each has a lane
#pragma once

#include <string_view>

#include "cpu/interpreter/evaluator.h"
#include "cpu/runtime/runner.h"
#include "cpu/softmax/match.h"

namespace tadwise::cpu {

// The sizes of blocks are for f32. Those of f64 have half as many elements.
struct SoftmaxTuning {
  // The elements of a block of rows: few enough that memory accesses overlap the arithmetic, and
  // enough to pay for the dispatch. Blocks of halves take less of the cache, and so have more.
  static constexpr int kRowBlockElements = 2048;
  static constexpr int kRowBlockHalves = kLongestRowPiece;
  // Rows this long are scaled as they are stored, one by one.
  static constexpr int kLeastScaledRow = 384;
  // A thread saves a row's terms between the passes if they take no more than this.
  static constexpr int64_t kSavedBytes = 1 << 20;
  // Threads that would be idle share a row, if it has this much work.
  static constexpr int64_t kLeastSharedWork = 4 * ThreadTuning::kWorkPerThread;

  // Fewer softmaxes side by side than this are turned into rows.
  static constexpr int kLeastColumns = 4;
  // In a compact block, rows of up to this many elements are turned into columns.
  static constexpr int kLongestTransposedRow = 7;
  // A block of columns is gathered from many rows that lie far apart, and so is larger.
  static constexpr int kColumnBlockElements = 4096;
  // The widest and the narrowest strip of columns that is saved between the passes.
  static constexpr int kMostSavedColumns = 512;
  static constexpr int kLeastSavedColumns = 128;
  // The width of a strip that is read twice.
  static constexpr int kRereadColumns = 1024;
  // Columns up to this high are done in one block, which is about kShortStrip wide.
  static constexpr int kShortColumn = 64;
  static constexpr int kShortStrip = 256;
  // The most elements of any block of columns. A viewed one takes less of the cache.
  static constexpr int kMostEvaluatedElements = 8192;
  static constexpr int kMostViewedElements = 16384;
};

enum class SoftmaxMethod : uint8_t { short_rows, long_rows, shared_rows, columns };

struct SoftmaxRows {
  const RowLoops* loops = nullptr;
  RowMaxLoop find_maxima = nullptr;
  LogitsLoop stored_logits = nullptr;  // if set, it reads the inputs in place of the interpreter
  int rows_per_block = 1;
  int64_t blocks_per_row = 1;

  // The rest is for shared rows. Each pair of launches takes only a few rows, so that the second
  // finds them in the cache.
  int64_t rows_per_launch = 1;
  int64_t parts_per_row = 1;
  bool saves_terms_in_output = false;
};

struct SoftmaxColumns {
  const ColumnLoops* loops = nullptr;
  const ColumnLoops* stored_loops = nullptr;  // if set, they read x in place of the interpreter
  int width = 0;                              // of a strip
  int height = 0;                             // of a block
  bool is_saved = false;                      // a strip is copied, so that it is read only once
  bool is_short = false;                      // a block holds a whole strip
};

// The softmax runs along the layout's last axis.
struct SoftmaxPlan {
  const RowsProblem& problem;
  SoftmaxMethod method;
  bool zero_masked;
  DType type;  // that it is computed in
  int axis;
  int64_t length;
  EvaluatorPlan evaluator;
  LoopNest kept;    // over the kept axes: a step is a block's rows, or a strip of columns
  Partition tasks;  // of the steps of `kept`; shared rows do not use it
  Launch launch;
  SoftmaxRows rows;        // unless the method is `columns`
  SoftmaxColumns columns;  // if the method is `columns`
};

// Whether the fast path takes this layout.
bool suits_softmax(const RowsProblem& problem);
SoftmaxPlan plan_softmax(const Target& target, const RowsProblem& problem,
                         const PlainSoftmax& softmax);
std::string_view method_of(const SoftmaxPlan& plan);

void run_short_rows(const Runner& runner, const SoftmaxPlan& plan);
void run_long_rows(const Runner& runner, const SoftmaxPlan& plan);
void run_shared_rows(const Runner& runner, const SoftmaxPlan& plan);
void run_columns(const Runner& runner, const SoftmaxPlan& plan);

inline void run_plan(const Runner& runner, const SoftmaxPlan& plan) {
  switch (plan.method) {
    case SoftmaxMethod::short_rows: return run_short_rows(runner, plan);
    case SoftmaxMethod::long_rows: return run_long_rows(runner, plan);
    case SoftmaxMethod::shared_rows: return run_shared_rows(runner, plan);
    case SoftmaxMethod::columns: return run_columns(runner, plan);
  }
}

}  // namespace tadwise::cpu
