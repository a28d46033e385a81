// A softmax of rows that are cut into blocks. Each block is first summarised by itself: it gets its
// own maximum m, and the sum s of its terms exp(x - m). The summaries are then merged:
//
//   M = max(m),   S = sum(s * exp(m - M)),   and a block's results are its terms * exp(m - M) / S.
//
// So blocks need not wait for one another. Whether one thread saves a row's terms, or several
// threads compute them twice, the arithmetic is the same, and so are the bits.
#include <optional>

#include "core/accumulators.h"
#include "core/float_mode.h"
#include "cpu/softmax/row_passes.h"

namespace tadwise::cpu {
namespace {

RowSummary merge_summaries(const SoftmaxPlan& plan, const RowSummary* first) {
  const std::span blocks(first, plan.rows.blocks_per_row);
  if (blocks.size() == 1) return blocks[0];
  double max = blocks[0].max;
  for (const RowSummary& block : blocks) {
    // A NaN wins, and then stays.
    if (!(block.max <= max) && !std::isnan(max)) max = block.max;
  }
  tw::CompensatedSum sum;
  for (const RowSummary& block : blocks) {
    sum.add(block.sum * std::exp(block.max - max));
    sum.end_batch();
  }
  return {max, sum.result()};
}

// The two steps that each block of a long row takes. `row` has the offsets of the row's start, and
// `summaries` has an entry for each of its blocks.
class LongRowBlocks {
 public:
  LongRowBlocks(const SoftmaxPlan& plan, Arena& arena)
      : plan_(plan),
        io_(plan, arena),
        passes_(plan, io_, arena),
        capacity_(plan.evaluator.shape.capacity),
        saves_terms_(plan.method == SoftmaxMethod::long_rows),
        block_bytes_(static_cast<size_t>(capacity_) * size_of(plan.type)),
        terms_(arena.take(block_bytes_ * (saves_terms_ ? plan.rows.blocks_per_row : 1))) {}
  void start() { io_.start(); }
  void finish() { io_.finish(); }

  void summarize(const int64_t* row, Range blocks, RowSummary* summaries) {
    for (int64_t block = blocks.first; block < blocks.end; ++block) {
      const MovedOffsets start = start_of(row, block);
      passes_.sum(terms_of(start, block), start.offsets(), 1, length_of(block));
      summaries[block] = passes_.summary_of(0);
    }
  }

  // Stores the results of some blocks, given the summary of the whole row.
  void normalize(const int64_t* row, Range blocks, const RowSummary* summaries, RowSummary whole) {
    const double sum = plan_.zero_masked && whole.sum == 0 ? 1 : whole.sum;
    for (int64_t block = blocks.first; block < blocks.end; ++block)
      store_terms(row, block, summaries[block], {whole.max, sum});
    if (blocks.first == 0) io_.store_log_sum_exp(row, 1, [&](int) { return whole; });
  }

 private:
  [[nodiscard]] MovedOffsets start_of(const int64_t* row, int64_t block) const {
    return {plan_.problem.layout, row, plan_.axis, block * capacity_};
  }
  [[nodiscard]] int length_of(int64_t block) const {
    return static_cast<int>(std::min<int64_t>(capacity_, plan_.length - block * capacity_));
  }
  [[nodiscard]] int64_t output_offset(const MovedOffsets& start) const {
    return start.offsets()[plan_.problem.input_count];
  }
  [[nodiscard]] std::byte* terms_of(const MovedOffsets& start, int64_t block) const {
    if (plan_.rows.saves_terms_in_output)
      return plan_.problem.output(0).data + output_offset(start) * size_of(plan_.type);
    return terms_ + (saves_terms_ ? block * block_bytes_ : 0);
  }

  void store_terms(const int64_t* row, int64_t block, RowSummary own, RowSummary whole) {
    const MovedOffsets start = start_of(row, block);
    const int length = length_of(block);
    if (!saves_terms_ && !plan_.rows.saves_terms_in_output)
      passes_.sum(terms_, start.offsets(), 1, length);
    const void* terms = terms_of(start, block);
    const double factor = (own.max == whole.max ? 1 : std::exp(own.max - whole.max)) / whole.sum;
    if (io_.store_scaled(output_offset(start), length, terms, factor)) return;
    passes_.finish_piece(terms, length, factor);
    io_.store_results(start.offsets(), 1, length);
  }

  const SoftmaxPlan& plan_;
  SoftmaxIo io_;
  RowPasses passes_;
  int capacity_;
  bool saves_terms_;  // of a whole row, in `terms_`
  size_t block_bytes_;
  std::byte* terms_;
};

// Does whole rows. Each block of a row is stored just before the next row's is summarised, so that
// reading, computing and writing overlap.
class LongRowsWorker {
 public:
  LongRowsWorker(const SoftmaxPlan& plan, Arena& arena)
      : plan_(plan),
        blocks_(plan, arena),
        summaries_(arena.take<RowSummary>(plan.rows.blocks_per_row)) {}
  void start() { blocks_.start(); }

  void run(int64_t task) {
    for_each_step(plan_.kept, plan_.tasks[task], nullptr, [&](const Walker& row) {
      for (int64_t block = 0; block < plan_.rows.blocks_per_row; ++block) {
        store_previous({block, block + 1});
        blocks_.summarize(row.offsets(), {block, block + 1}, summaries_);
      }
      previous_row_.emplace(row);
      previous_summary_ = merge_summaries(plan_, summaries_);
    });
  }

  void finish() {
    store_previous({0, plan_.rows.blocks_per_row});
    blocks_.finish();
  }

 private:
  void store_previous(Range blocks) {
    if (previous_row_)
      blocks_.normalize(previous_row_->offsets(), blocks, summaries_, previous_summary_);
  }

  const SoftmaxPlan& plan_;
  LongRowBlocks blocks_;
  RowSummary* summaries_;
  std::optional<Walker> previous_row_;
  RowSummary previous_summary_{};
};

// One of the two launches for some shared rows.
struct SharedRowsPass {
  const SoftmaxPlan& plan;
  int64_t first_row;
  bool normalizes;        // or else it summarises
  RowSummary* summaries;  // for each row: those of its blocks, and then its own

  [[nodiscard]] RowSummary* summaries_of(int64_t row) const {
    return summaries + row * (plan.rows.blocks_per_row + 1);
  }
};

// A task is one part of one row.
class SharedRowsWorker {
 public:
  SharedRowsWorker(const SharedRowsPass& pass, Arena& arena)
      : pass_(pass), blocks_(pass.plan, arena) {}
  void start() { blocks_.start(); }
  void finish() { blocks_.finish(); }

  void run(int64_t task) {
    const int64_t count = pass_.plan.rows.blocks_per_row;
    const int64_t parts = pass_.plan.rows.parts_per_row;
    const int64_t part = task % parts;
    const Range blocks{count * part / parts, count * (part + 1) / parts};
    const Walker row(pass_.plan.kept, pass_.first_row + task / parts);
    RowSummary* summaries = pass_.summaries_of(task / parts);
    if (pass_.normalizes) {
      blocks_.normalize(row.offsets(), blocks, summaries, summaries[count]);
    } else {
      blocks_.summarize(row.offsets(), blocks, summaries);
    }
  }

 private:
  const SharedRowsPass& pass_;
  LongRowBlocks blocks_;
};

}  // namespace

void run_long_rows(const Runner& runner, const SoftmaxPlan& plan) {
  runner.run<LongRowsWorker>(plan, plan.launch);
}

void run_shared_rows(const Runner& runner, const SoftmaxPlan& plan) {
  const SoftmaxRows& rows = plan.rows;
  const HostBuffer scratch =
      runner.scratch(rows.rows_per_launch * (rows.blocks_per_row + 1) * sizeof(RowSummary));
  auto* summaries = reinterpret_cast<RowSummary*>(scratch.data());
  for (int64_t first = 0; first < plan.kept.steps(); first += rows.rows_per_launch) {
    const int64_t count = std::min(rows.rows_per_launch, plan.kept.steps() - first);
    const int64_t tasks = count * rows.parts_per_row;
    const Launch launch{tasks, static_cast<int>(std::min<int64_t>(plan.launch.threads, tasks))};
    const SharedRowsPass summarize{plan, first, false, summaries};
    runner.run<SharedRowsWorker>(summarize, launch);
    const DefaultFloatMode float_mode;
    for (int64_t row = 0; row < count; ++row) {
      RowSummary* of_row = summarize.summaries_of(row);
      of_row[rows.blocks_per_row] = merge_summaries(plan, of_row);
    }
    runner.run<SharedRowsWorker>(SharedRowsPass{plan, first, true, summaries}, launch);
  }
}

}  // namespace tadwise::cpu
