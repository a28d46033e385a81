// A long row is cut into blocks, each with its own peak. Whether one thread keeps the exponentials
// or several compute them twice, the arithmetic is the same, and so are the bits.
#include <optional>

#include "core/float_mode.h"
#include "cpu/softmax.h"

namespace tadwise::cpu {
namespace {

// Several rows to a block.
class ShortRowsWorker : public SoftmaxWorker {
 public:
  ShortRowsWorker(const SoftmaxPlan& plan, Arena& arena)
      : SoftmaxWorker(plan, arena),
        peaks_(arena.take<double>(plan.rows_per_block)),
        sums_(arena.take<double>(2 * plan.rows_per_block + kChunk)) {}

  void run(int64_t task) {
    const int64_t first = task * plan_.steps_per_task;
    const auto length = static_cast<int>(plan_.length);
    Walker rows(plan_.rows, first);
    for (int64_t left = std::min(plan_.steps_per_task, plan_.rows.count() - first); left > 0;
         --left) {
      const Values values = evaluate(rows.offsets(), rows.extent(), length);
      plan_.loops.whole_rows(results_, peaks_, sums_, {values.x, rows.extent(), length, length},
                             values.dy, plan_.problem.zero_masked, evaluator_.upcoming(rows.offsets(), rows.extent(), 0));
      store_results(rows.offsets(), rows.extent(), length);
      store_log_sum_exp(rows.offsets(), rows.extent(), [&](int row) { return Summary{real_at(peaks_, row), real_at(sums_, row)}; });
      rows.advance();
    }
  }

 private:
  void* peaks_;
  void* sums_;
};

struct LongRowsPlan : SoftmaxPlan {
  using SoftmaxPlan::SoftmaxPlan;

  int64_t blocks = 0;  // in a row
  // Threads that share a row keep its exponentials in the output, if that can hold them.
  bool keeps_in_output = false;
  // Rows that threads share take a pass to summarise each part, and then one to finish it.
  enum class Pass : uint8_t { whole_rows, summarize, finish } pass = Pass::whole_rows;
  int64_t parts = 1;
  int64_t first_row = 0;
  Summary* summaries = nullptr;  // for each shared row: its blocks', and then its own

  [[nodiscard]] Summary merged(const Summary* of_blocks) const {
    if (blocks == 1) return of_blocks[0];
    Summary row{of_blocks[0].peak, 0};
    for (const Summary& block : std::span(of_blocks, blocks)) {
      if (!(block.peak <= row.peak) && !std::isnan(row.peak)) row.peak = block.peak;
    }
    for (const Summary& block : std::span(of_blocks, blocks)) {
      row.sum += problem.gradient ? block.sum : block.sum * std::exp(block.peak - row.peak);
    }
    return row;
  }
};

class LongRowsWorker : public SoftmaxWorker {
 public:
  LongRowsWorker(const LongRowsPlan& plan, Arena& arena)
      : SoftmaxWorker(plan, arena),
        long_(plan),
        keeps_(plan.pass == LongRowsPlan::Pass::whole_rows && plan.form == SoftmaxForm::plain),
        block_bytes_(static_cast<size_t>(plan.blocking.capacity) * size_of(plan.type)),
        kept_(arena.take(block_bytes_ * (keeps_ ? plan.blocks : 1))),
        summaries_(arena.take<Summary>(plan.summaries == nullptr ? plan.blocks : 0)) {}

  void run(int64_t task) {
    if (long_.pass == LongRowsPlan::Pass::whole_rows)
      return run_whole_rows(task * plan_.steps_per_task);
    const Walker row(plan_.rows, long_.first_row + task / long_.parts);
    Summary* summaries = long_.summaries + task / long_.parts * (long_.blocks + 1);
    const int64_t first = long_.blocks * (task % long_.parts) / long_.parts;
    const int64_t end = long_.blocks * (task % long_.parts + 1) / long_.parts;
    if (long_.pass == LongRowsPlan::Pass::summarize) return summarize(row.offsets(), first, end, summaries);
    normalize(row.offsets(), first, end, summaries, summaries[long_.blocks]);
  }

  void finish() {
    if (unfinished_) normalize(unfinished_->start.offsets(), 0, long_.blocks, summaries_, unfinished_->whole);
    SoftmaxWorker::finish();
  }

 private:
  struct Unfinished {
    Moved start;
    Summary whole;

    Unfinished(const Moved& start, Summary whole) : start(start), whole(whole) {}
  };

  // Each block of a row is finished just before the next row's is summarised, so that reading,
  // computing and writing overlap.
  void run_whole_rows(int64_t first) {
    Walker row(plan_.rows, first);
    for (int64_t left = std::min(plan_.steps_per_task, plan_.rows.count() - first); left > 0; --left) {
      for (int64_t block = 0; block < long_.blocks; ++block) {
        if (unfinished_) normalize(unfinished_->start.offsets(), block, block + 1, summaries_, unfinished_->whole);
        summarize(row.offsets(), block, block + 1, summaries_);
      }
      unfinished_.emplace(start_of(row.offsets(), 0), long_.merged(summaries_));
      row.advance();
    }
  }

  [[nodiscard]] Moved start_of(const int64_t* row, int64_t block) const {
    return {plan_.problem.layout, row, plan_.axis, block * plan_.blocking.capacity};
  }
  [[nodiscard]] int length_of(int64_t block) const {
    return static_cast<int>(
        std::min<int64_t>(plan_.blocking.capacity, plan_.length - block * plan_.blocking.capacity));
  }
  [[nodiscard]] std::byte* kept_of(const Moved& start, int64_t block) const {
    if (long_.keeps_in_output) return plan_.problem.output(0).data + start.offsets()[plan_.problem.input_count] * size_of(plan_.type);
    return kept_ + (keeps_ ? block * block_bytes_ : 0);
  }

  void summarize(const int64_t* row, int64_t first, int64_t end, Summary* summaries) {
    for (int64_t block = first; block < end; ++block) {
      const Moved start = start_of(row, block);
      const int length = length_of(block);
      const Values values = evaluate(start.offsets(), 1, length);
      summaries[block] = plan_.loops.summarize(kept_of(start, block), values.x, values.dy, length, evaluator_.upcoming(start.offsets(), 0, length));
    }
  }

  void normalize(const int64_t* row, int64_t first, int64_t end, const Summary* summaries,
                 const Summary& whole) {
    const double sum =
        !plan_.problem.gradient && plan_.problem.zero_masked && whole.sum == 0 ? 1 : whole.sum;
    double factor = plan_.form == SoftmaxForm::log ? std::log(sum) : sum;
    for (int64_t block = first; block < end; ++block) {
      const Moved start = start_of(row, block);
      const int length = length_of(block);
      const bool is_kept = keeps_ || long_.keeps_in_output;
      Values values{kept_of(start, block), nullptr};
      if (!is_kept) values = evaluate(start.offsets(), 1, length);
      if (plan_.form == SoftmaxForm::plain) {
        if (!is_kept) plan_.loops.summarize(kept_, values.x, nullptr, length, evaluator_.upcoming(start.offsets(), 0, length));
        values.x = kept_of(start, block);
        factor = (summaries[block].peak == whole.peak ? 1 : std::exp(summaries[block].peak - whole.peak)) / sum;
        const int slot = plan_.problem.input_count;
        if (evaluator_.store_scaled(slot, start.offsets()[slot], length, values.x, plan_.type, factor)) continue;
      }
      plan_.loops.finish(results_, values.x, values.dy, length, whole.peak, factor);
      store_results(start.offsets(), 1, length);
    }
    if (first == 0) store_log_sum_exp(row, 1, [&](int) { return whole; });
  }

  const LongRowsPlan& long_;
  bool keeps_;
  size_t block_bytes_;
  std::byte* kept_;
  Summary* summaries_;
  std::optional<Unfinished> unfinished_;
};

// A few rows at a time, so that the second pass finds them in the cache.
void share_rows(const Runner& runner, LongRowsPlan& plan) {
  const int64_t rows = plan.rows.count();
  const int64_t row_work = plan.blocking.work / rows;
  const int64_t at_once = std::clamp<int64_t>(
      kKeptBytes * runner.threads / (plan.length * size_of(plan.type)), 1, rows);
  const Scratch summaries(runner.stream, at_once * (plan.blocks + 1) * sizeof(Summary));
  plan.summaries = reinterpret_cast<Summary*>(summaries.data());
  const int slot = plan.problem.input_count;
  plan.keeps_in_output = plan.form == SoftmaxForm::plain && plan.problem.output(0).dtype == plan.type && plan.blocking.stride(plan.axis, slot) == 1;
  if (plan.keeps_in_output) plan.blocking.streams = false;
  // With a part for each thread, each mostly finishes the part that it has in its cache.
  plan.parts = std::clamp<int64_t>(row_work / kWorkPerThread, 1, std::min(plan.blocks, divide_up(runner.threads, at_once)));
  for (plan.first_row = 0; plan.first_row < rows; plan.first_row += at_once) {
    const int64_t count = std::min(at_once, rows - plan.first_row);
    plan.pass = LongRowsPlan::Pass::summarize;
    runner.run<LongRowsWorker>(plan, count * plan.parts, count * row_work);
    const DefaultFloatMode float_mode;
    for (int64_t row = 0; row < count; ++row) {
      Summary* of_row = plan.summaries + row * (plan.blocks + 1);
      of_row[plan.blocks] = plan.merged(of_row);
    }
    plan.pass = LongRowsPlan::Pass::finish;
    runner.run<LongRowsWorker>(plan, count * plan.parts, count * row_work);
  }
}

bool suits_columns(const SoftmaxProblem& problem) {
  const Layout& layout = problem.layout;
  const int axis = layout.rank - 1;
  const int64_t side_by_side = layout.extent[axis - 1];
  return side_by_side >= std::min<int64_t>(kLeastSoftmaxColumns, layout.extent[axis]) &&
         layout.stride[axis - 1][problem.input_count] < layout.stride[axis][problem.input_count];
}

}  // namespace

void run_softmax(const Runner& runner, const SoftmaxProblem& problem) {
  if (suits_columns(problem)) return run_softmax_columns(runner, problem);
  LongRowsPlan plan(runner, problem);
  Blocking& blocking = plan.blocking;
  blocking.want_capacity(plan.type == DType::f32 ? kStepElements : kStepElements / 2);
  blocking.row_axis = plan.axis - 1;
  blocking.column_axis = plan.axis;
  plan.blocks = divide_up(plan.length, blocking.capacity);
  plan.rows.add_each(0, plan.axis - 1);
  plan.rows_per_block = rows_that_fit(blocking.capacity, plan.length, problem.layout.extent[plan.axis - 1]);
  plan.rows.add(plan.axis - 1, plan.rows_per_block);
  if (plan.length < kSpreadRow) blocking.reads = Blocking::Reads::chunks;

  const int64_t steps = plan.rows.count();
  plan.steps_per_task = units_per_task(steps, blocking.work);
  const int64_t tasks = divide_up(steps, plan.steps_per_task);
  if (2 * plan.length <= blocking.capacity) return runner.run<ShortRowsWorker, SoftmaxPlan>(plan, tasks, blocking.work);
  const bool leaves_threads_idle =
      2 * steps <= runner.threads && blocking.work / steps >= 4 * kWorkPerThread;
  if (leaves_threads_idle || plan.length * size_of(plan.type) > kKeptBytes)
    return share_rows(runner, plan);
  runner.run<LongRowsWorker>(plan, tasks, blocking.work);
}

}  // namespace tadwise::cpu
