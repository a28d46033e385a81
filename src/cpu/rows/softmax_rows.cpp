// A long row is cut into blocks, each with its own peak. Whether one thread keeps the exponentials
// or several compute them twice, the arithmetic is the same, and so are the bits.
#include <cfloat>
#include <numeric>
#include <optional>

#include "core/accumulators.h"
#include "core/float_mode.h"
#include "cpu/rows/softmax.h"

namespace tadwise::cpu {
namespace {

struct RowsPlan : SoftmaxPlan {
  using SoftmaxPlan::SoftmaxPlan;

  const RowLoops& loops = blocking.runner.kernels.softmax_rows(type, form);
  PeaksLoop find_peaks = blocking.runner.kernels.softmax_peaks(type);
  LogitsLoop make_logits = nullptr;               // if set, it takes the interpreter's place
  TermsLoop make_terms = nullptr;                 // and if this is too, it is tried first
  const GradientLoops* gradient_loops = nullptr;  // the same for the gradient
  int rows_per_block = 1;
};

// For `x`, `x + bias` and the gradient along consecutive rows.
void bypass_interpreter(RowsPlan& plan) {
  if (!plan.only_adds_bias() && plan.form != SoftmaxForm::gradient) return;
  const std::vector<Bytecode::Load>& loads = plan.blocking.code.loads;
  for (const Bytecode::Load& load : loads) {
    if (plan.blocking.stride(plan.axis, load.slot) != 1) return;
  }
  const Kernels& kernels = plan.blocking.runner.kernels;
  const bool is_narrow = plan.type == DType::f32 && size_of(plan.problem.output(0).dtype) < 4;
  if (plan.problem.gradient) {
    if (is_narrow && loads[0].dtype == loads[1].dtype)
      plan.gradient_loops = kernels.softmax_gradient(loads[0].dtype);
    return;
  }
  const bool is_biased = loads.size() == 2;
  const DType* bias = is_biased ? &loads[1].dtype : nullptr;
  // Rounding to a narrow result hides the last bits, which a base that is not the peak may change.
  if (is_narrow && plan.form == SoftmaxForm::plain && plan.problem.output_count == 1)
    plan.make_terms = kernels.softmax_terms(loads[0].dtype, bias);
  // Dense logits are best read where they are.
  if (!is_biased && loads[0].dtype == plan.type &&
      (plan.rows_per_block == 1 ||
       plan.blocking.stride(plan.axis - 1, loads[0].slot) == plan.length))
    return;
  plan.make_logits = kernels.softmax_logits(plan.type, loads[0].dtype, bias);
}

class RowsWorker : public SoftmaxWorker {
 protected:
  RowsWorker(const RowsPlan& plan, Arena& arena)
      : SoftmaxWorker(plan, arena),
        loops_(plan.loops),
        peaks_(arena.take<double>(plan.rows_per_block)),
        sums_(arena.take<double>(plan.rows_per_block)),
        factors_(arena.take<double>(plan.rows_per_block)),
        rows_plan_(plan) {}

  // Leaves each row's peak and sum, and in the plain form the exponentials in `kept`. The next
  // block is so many rows and columns further on.
  Values sum_block(std::byte* kept, const int64_t* offsets, int rows, int columns, int rows_on,
                   int columns_on) {
    auto* sums = static_cast<float*>(sums_);
    if (reads_gradient_as_stored(columns)) {
      rows_plan_.gradient_loops->sum(sums, evaluator_.view(offsets, rows, columns),
                                     last_input(offsets, rows, columns));
      return {};
    }
    const Upcoming upcoming = evaluator_.upcoming(offsets, rows_on, columns_on);
    if (rows_plan_.make_terms == nullptr || columns < kChunk)
      return sum_from_peaks(kept, offsets, 0, rows, columns, upcoming);
    rows_plan_.make_terms(reinterpret_cast<float*>(kept), static_cast<float*>(peaks_), sums,
                          evaluator_.view(offsets, rows, columns),
                          last_input(offsets, rows, columns), upcoming);
    for (int row = 0; row < rows; ++row) {
      if (sums[row] <= kHighestSum) continue;
      const Moved start(plan_.problem.layout, offsets, plan_.axis - 1, row);
      sum_from_peaks(kept, start.offsets(), row, 1, columns, upcoming);
    }
    return {kept, nullptr};
  }

  [[nodiscard]] bool reads_gradient_as_stored(int columns) const {
    return rows_plan_.gradient_loops != nullptr && columns >= kChunk;
  }

  // Leaves the results in `results_`, given each row's peak and factor.
  void finish_block(const Values& values, const int64_t* offsets, int rows, int columns) {
    if (!reads_gradient_as_stored(columns))
      return loops_.finish(results_, {values.x, rows, columns, columns}, values.dy, peaks_,
                           factors_);
    rows_plan_.gradient_loops->finish(
        reinterpret_cast<float*>(results_), evaluator_.view(offsets, rows, columns),
        last_input(offsets, rows, columns), static_cast<float*>(factors_));
  }

  [[nodiscard]] Summary summary_of(int row) const {
    const double sum = real_at(sums_, row);
    if (plan_.form == SoftmaxForm::gradient) return {0, sum};
    const double peak = real_at(peaks_, row);
    if (plan_.form == SoftmaxForm::log_gradient) return {0, sum * peak};
    // The search for the peak may miss a NaN. Another block's infinite peak must not hide it.
    return {std::isnan(sum) && peak != HUGE_VAL ? sum : peak, sum};
  }

  const RowLoops& loops_;
  void* peaks_;
  void* sums_;
  void* factors_;

 private:
  [[nodiscard]] Block last_input(const int64_t* offsets, int rows, int columns) const {
    return evaluator_.view(offsets, rows, columns,
                           static_cast<int>(plan_.blocking.code.loads.size()) - 1);
  }

  // For some of a block's rows, which start at `offsets`.
  Values sum_from_peaks(std::byte* kept, const int64_t* offsets, int first, int rows, int columns,
                        const Upcoming& upcoming) {
    const ptrdiff_t before = ptrdiff_t{first} * size_of(plan_.type);
    void* peaks = static_cast<std::byte*>(peaks_) + before;
    std::byte* logits = results_ + before * columns;
    Values values{logits, nullptr};
    if (rows_plan_.make_logits != nullptr && columns >= kChunk) {
      rows_plan_.make_logits(logits, peaks, evaluator_.view(offsets, rows, columns),
                             last_input(offsets, rows, columns));
    } else {
      values = evaluate(offsets, rows, columns);
      if (!plan_.problem.gradient) rows_plan_.find_peaks(peaks, {values.x, rows, columns, columns});
    }
    loops_.sum(kept + before * columns, static_cast<std::byte*>(sums_) + before,
               {values.x, rows, columns, columns}, values.dy, peaks, upcoming);
    if (plan_.form == SoftmaxForm::log_gradient) scale_sums(values.dy, rows, columns);
    return values;
  }

  // Gives each row's sum of dy its scale. One that has overflowed in f32 is taken again in double.
  void scale_sums(const void* dy, int rows, int columns) {
    if (plan_.type == DType::f64) {
      std::fill_n(static_cast<double*>(peaks_), rows, 1.0);
      return;
    }
    auto* scales = static_cast<float*>(peaks_);
    auto* sums = static_cast<float*>(sums_);
    std::fill_n(scales, rows, 1.0F);
    for (int row = 0; row < rows; ++row) {
      if (std::isfinite(sums[row])) continue;
      const float* first = static_cast<const float*>(dy) + ptrdiff_t{row} * columns;
      const double sum = std::accumulate(first, first + columns, 0.0);
      scales[row] = static_cast<float>(scale_of_sum(sum));
      sums[row] = static_cast<float>(sum / scales[row]);
    }
  }

  const RowsPlan& rows_plan_;
};

// Several rows to a block.
class ShortRowsWorker : public RowsWorker {
 public:
  ShortRowsWorker(const RowsPlan& plan, Arena& arena) : RowsWorker(plan, arena) {}

  void run(int64_t task) {
    const int64_t first = task * plan_.steps_per_task;
    Walker rows(plan_.rows, first);
    for (int64_t left = std::min(plan_.steps_per_task, plan_.rows.count() - first); left > 0;
         --left) {
      run_block(rows.offsets(), rows.extent());
      rows.advance();
    }
  }

 private:
  void run_block(const int64_t* offsets, int rows) {
    const auto length = static_cast<int>(plan_.length);
    const bool is_plain = plan_.form == SoftmaxForm::plain;
    const Values values = sum_block(results_, offsets, rows, length, rows, 0);
    loops_.factors(factors_, sums_, rows, plan_.problem.zero_masked);
    store_log_sum_exp(offsets, rows, [&](int row) { return summary_of(row); });
    if (is_plain && length >= kScaledRow && store_rows_scaled(offsets, rows)) return;
    finish_block(is_plain ? Values{results_, nullptr} : values, offsets, rows, length);
    store_results(offsets, rows, length);
  }

  bool store_rows_scaled(const int64_t* offsets, int rows) {
    const int slot = plan_.problem.input_count;
    for (int row = 0; row < rows; ++row) {
      const int64_t offset = offsets[slot] + row * plan_.blocking.stride(plan_.axis - 1, slot);
      const std::byte* exponentials = results_ + row * plan_.length * size_of(plan_.type);
      if (!evaluator_.store_scaled(slot, offset, static_cast<int>(plan_.length), exponentials,
                                   plan_.type, real_at(factors_, row)))
        return false;
    }
    return true;
  }
};

struct LongRowsPlan : RowsPlan {
  using RowsPlan::RowsPlan;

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
    tw::CompensatedSum sum;
    for (const Summary& block : std::span(of_blocks, blocks)) {
      sum.add(problem.gradient ? block.sum : block.sum * std::exp(block.peak - row.peak));
      sum.end_batch();
    }
    return {row.peak, sum.result()};
  }
};

class LongRowsWorker : public RowsWorker {
 public:
  LongRowsWorker(const LongRowsPlan& plan, Arena& arena)
      : RowsWorker(plan, arena),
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
    if (long_.pass == LongRowsPlan::Pass::summarize)
      return summarize(row.offsets(), first, end, summaries);
    normalize(row.offsets(), first, end, summaries, summaries[long_.blocks]);
  }

  void finish() {
    if (unfinished_)
      normalize(unfinished_->start.offsets(), 0, long_.blocks, summaries_, unfinished_->whole);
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
    for (int64_t left = std::min(plan_.steps_per_task, plan_.rows.count() - first); left > 0;
         --left) {
      for (int64_t block = 0; block < long_.blocks; ++block) {
        if (unfinished_)
          normalize(unfinished_->start.offsets(), block, block + 1, summaries_, unfinished_->whole);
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
    if (long_.keeps_in_output)
      return plan_.problem.output(0).data +
             start.offsets()[plan_.problem.input_count] * size_of(plan_.type);
    return kept_ + (keeps_ ? block * block_bytes_ : 0);
  }

  void summarize(const int64_t* row, int64_t first, int64_t end, Summary* summaries) {
    for (int64_t block = first; block < end; ++block) {
      const Moved start = start_of(row, block);
      const int length = length_of(block);
      sum_block(kept_of(start, block), start.offsets(), 1, length, 0, length);
      summaries[block] = summary_of(0);
    }
  }

  const void* finished(const Values& values, const Moved& start, int length, double peak,
                       double factor) {
    set_real(peaks_, 0, peak);
    set_real(factors_, 0, factor);
    finish_block(values, start.offsets(), 1, length);
    return results_;
  }

  void normalize(const int64_t* row, int64_t first, int64_t end, const Summary* summaries,
                 const Summary& whole) {
    const double sum =
        !plan_.problem.gradient && plan_.problem.zero_masked && whole.sum == 0 ? 1 : whole.sum;
    const bool is_scaled = plan_.form == SoftmaxForm::log_gradient;
    const double peak = is_scaled ? scale_of_sum(sum) : whole.peak;
    double factor = plan_.form == SoftmaxForm::log ? std::log(sum) : is_scaled ? sum / peak : sum;
    for (int64_t block = first; block < end; ++block) {
      const Moved start = start_of(row, block);
      const int length = length_of(block);
      const bool is_kept = keeps_ || long_.keeps_in_output;
      Values values{kept_of(start, block), nullptr};
      if (plan_.form != SoftmaxForm::plain) {
        if (!reads_gradient_as_stored(length)) values = evaluate(start.offsets(), 1, length);
      } else {
        if (!is_kept) sum_block(kept_, start.offsets(), 1, length, 0, length);
        factor =
            (summaries[block].peak == whole.peak ? 1
                                                 : std::exp(summaries[block].peak - whole.peak)) /
            sum;
        // Exponentials far above 1 may need a factor that is too small for a float.
        if (long_.make_terms != nullptr && factor < FLT_MIN &&
            factor * summaries[block].sum >= FLT_MIN) {
          values.x = finished(values, start, length, 0, 1 / kHighestSum);
          factor *= kHighestSum;
        }
        const int slot = plan_.problem.input_count;
        if (evaluator_.store_scaled(slot, start.offsets()[slot], length, values.x, plan_.type,
                                    factor))
          continue;
      }
      finished(values, start, length, peak, factor);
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
  runner.report.note_scratch(at_once * (plan.blocks + 1) * sizeof(Summary));
  plan.summaries = reinterpret_cast<Summary*>(summaries.data());
  const int slot = plan.problem.input_count;
  plan.keeps_in_output = plan.form == SoftmaxForm::plain &&
                         plan.problem.output(0).dtype == plan.type &&
                         plan.blocking.stride(plan.axis, slot) == 1;
  if (plan.keeps_in_output) plan.blocking.streams = false;
  // With a part for each thread, each mostly finishes the part that it has in its cache.
  plan.parts = std::clamp<int64_t>(row_work / kWorkPerThread, 1,
                                   std::min(plan.blocks, divide_up(runner.threads, at_once)));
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
  // Blocks of halves take less of the cache.
  const int size = size_of(problem.output(0).dtype);
  blocking.want_capacity(plan.type == DType::f64 ? kStepElements / 2
                         : size < 4              ? kLongestPiece
                                                 : kStepElements);
  blocking.row_axis = plan.axis - 1;
  blocking.column_axis = plan.axis;
  plan.blocks = divide_up(plan.length, blocking.capacity);
  plan.rows.add_each(0, plan.axis - 1);
  plan.rows_per_block =
      rows_that_fit(blocking.capacity, plan.length, problem.layout.extent[plan.axis - 1]);
  plan.rows.add(plan.axis - 1, plan.rows_per_block);
  if (spreads(plan.rows_per_block, plan.length)) {
    blocking.reads = Blocking::Reads::chunks;
  } else {
    bypass_interpreter(plan);
  }

  const int64_t steps = plan.rows.count();
  plan.steps_per_task = units_per_task(steps, blocking.work);
  const int64_t tasks = divide_up(steps, plan.steps_per_task);
  if (2 * plan.length <= blocking.capacity)
    return runner.run<ShortRowsWorker, RowsPlan>(plan, tasks, blocking.work);
  const bool leaves_threads_idle =
      2 * steps <= runner.threads && blocking.work / steps >= 4 * kWorkPerThread;
  if (leaves_threads_idle || plan.length * size_of(plan.type) > kKeptBytes)
    return share_rows(runner, plan);
  runner.run<LongRowsWorker>(plan, tasks, blocking.work);
}

}  // namespace tadwise::cpu
