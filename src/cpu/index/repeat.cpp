// Repeats with a count for each index. Tasks are ranges of output positions, so that one huge count
// is shared out like any other work.
#include <numeric>
#include <vector>

#include "core/counts.h"
#include "cpu/interpreter/map.h"

namespace tadwise::cpu {
namespace {

constexpr int kCountsPerChunk = 4096;
constexpr int kCountsAtOnce = 512;

struct CountingPlan {
  const Counts& counts;
  std::span<int64_t> totals;
};

class CountingWorker {
 public:
  CountingWorker(const CountingPlan& plan, Arena& /*arena*/) : plan_(plan) {}
  void start() {}
  void finish() {}
  void run(int64_t chunk) {
    plan_.totals[chunk] =
        summarize(plan_.counts, chunk * kCountsPerChunk, (chunk + 1) * kCountsPerChunk).total;
  }

 private:
  const CountingPlan& plan_;
};

// Where each chunk of counts starts in the output.
class Starts {
 public:
  Starts(const Runner& runner, const Counts& counts)
      : counts_(counts), later_((counts.length - 1) / kCountsPerChunk) {
    if (later_.empty()) return;
    runner.run<CountingWorker>(CountingPlan{counts, later_}, std::ssize(later_), counts.length);
    std::partial_sum(later_.begin(), later_.end(), later_.begin());
  }

  // Calls `visit(index, counts, count)` on runs of counts, cut to cover positions `begin` to `end`.
  template <class Visit>
  void for_each_run(int64_t begin, int64_t end, const Visit& visit) const {
    const int64_t chunk = std::ranges::upper_bound(later_, begin) - later_.begin();
    int64_t position = chunk == 0 ? 0 : later_[chunk - 1];
    int64_t counts[kCountsAtOnce];
    for (int64_t index = chunk * kCountsPerChunk; position < end && index < counts_.length;
         index += kCountsAtOnce) {
      const auto count = static_cast<int>(std::min<int64_t>(kCountsAtOnce, counts_.length - index));
      read_counts(counts_, index, index + count, counts);
      const int64_t run_begin = position;
      for (int at = 0; at < count; ++at) position += counts[at];
      if (position <= begin) continue;
      if (run_begin < begin || position > end)
        cut(counts, count, begin - run_begin, end - run_begin);
      visit(index, counts, count);
    }
  }

 private:
  static void cut(int64_t* counts, int count, int64_t begin, int64_t end) {
    int64_t position = 0;
    for (int64_t& entry : std::span(counts, count)) {
      const int64_t first = std::max(position, begin);
      position += entry;
      entry = std::max<int64_t>(std::min(position, end) - first, 0);
    }
  }

  const Counts& counts_;
  std::vector<int64_t> later_;
};

struct RepeatPlan {
  const RepeatProblem& problem;
  Starts starts;
  // Wide sub-tensors are mapped one by one. Narrow ones are expanded along the axis, an element at
  // a time.
  bool is_wide;
  MapBlocks blocks;
  Steps others;
  int64_t pieces = 1;  // of the axis
  int64_t others_per_task = 1;
};

class RepeatWorker {
 public:
  RepeatWorker(const RepeatPlan& plan, Arena& arena)
      : plan_(plan),
        blocking_(plan.blocks.blocking),
        evaluator_(blocking_, arena),
        expanded_(arena.take(static_cast<size_t>(blocking_.capacity) * 8)),
        strides_(plan.problem.layout.stride[plan.problem.axis]) {}
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    const int64_t total = plan_.problem.counts.total;
    const int64_t piece = round_up(divide_up(total, plan_.pieces), plan_.is_wide ? 1 : 64);
    const int64_t begin = task % plan_.pieces * piece;
    const int64_t end = std::min(begin + piece, total);
    const int64_t first = task / plan_.pieces * plan_.others_per_task;
    Walker other(plan_.others, first);
    for (int64_t left = std::min(plan_.others_per_task, plan_.others.count() - first);
         left > 0 && begin < end; --left) {
      position_ = begin;
      plan_.starts.for_each_run(begin, end, [&](int64_t index, int64_t* counts, int count) {
        plan_.is_wide ? map_each(other.offsets(), index, counts, count)
                      : expand(other.offsets(), index, counts, count);
      });
      flush(other.offsets());
      other.advance();
    }
  }

 private:
  void map_each(const int64_t* origin, int64_t index, const int64_t* counts, int count) {
    for (int at = 0; at < count; ++at) {
      for (int64_t copy = 0; copy < counts[at]; ++copy) {
        const int64_t offsets[] = {origin[0] + (index + at) * strides_[0],
                                   origin[1] + position_++ * strides_[1]};
        Walker walker(plan_.blocks.steps, 0, offsets);
        map_blocks(evaluator_, walker, plan_.blocks.steps.count());
      }
    }
  }

  void expand(const int64_t* origin, int64_t index, int64_t* counts, int count) {
    const int64_t offsets[] = {origin[0] + index * strides_[0], 0};
    evaluator_.evaluate(offsets, 1, count);
    const auto* values = static_cast<const std::byte*>(evaluator_.result(0));
    const ptrdiff_t size = value_size(blocking_.result_type(0));
    const Expand expand_into = blocking_.runner.kernels.expand(static_cast<int>(size));
    for (int at = 0, used = 0; at < count; at += used) {
      filled_ += expand_into(expanded_ + filled_ * size, blocking_.capacity - filled_,
                             values + at * size, counts + at, count - at, used);
      if (filled_ == blocking_.capacity) flush(origin);
    }
  }

  void flush(const int64_t* origin) {
    if (filled_ == 0) return;
    evaluator_.store(1, origin[1] + position_ * strides_[1], {1, filled_, 0, strides_[1]},
                     expanded_, blocking_.result_type(0));
    position_ += filled_;
    filled_ = 0;
  }

  const RepeatPlan& plan_;
  const Blocking& blocking_;
  Evaluator evaluator_;
  std::byte* expanded_;
  const int64_t* strides_;
  int64_t position_ = 0;
  int filled_ = 0;
};

}  // namespace

void run_repeat(const Runner& runner, const RepeatProblem& problem) {
  const Layout& layout = problem.layout;
  const bool is_wide = layout.count(problem.axis + 1, layout.rank) >= 8;
  RepeatPlan plan{problem,
                  Starts(runner, problem.counts),
                  is_wide,
                  {runner, problem, is_wide ? problem.axis + 1 : layout.rank - 1},
                  Steps(layout)};
  Blocking& blocking = plan.blocks.blocking;
  const auto length = static_cast<double>(problem.counts.length);
  blocking.consider_caches(length / static_cast<double>(problem.counts.total),
                           length * size_of(problem.counts.dtype));
  plan.others.add_each(0, is_wide ? problem.axis : layout.rank, problem.axis);
  if (!is_wide) {
    blocking.column_axis = problem.axis;
    blocking.capacity = kBlockElements;
  }

  const int64_t others = plan.others.count();
  const int64_t work = blocking.work + others * problem.counts.length;
  plan.others_per_task = units_per_task(others, work);
  plan.pieces = std::clamp<int64_t>(work / others / (2 * kWorkPerTask), 1, problem.counts.total);
  runner.run<RepeatWorker>(plan, divide_up(others, plan.others_per_task) * plan.pieces, work);
}

}  // namespace tadwise::cpu
