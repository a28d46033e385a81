// A repeat along an axis so short that a block holds it whole, for many indices of the axes before
// it. The counts then become one table, which says where each run of a block's row comes from.
#include "core/counts.h"
#include "cpu/index/repeat.h"

namespace tadwise::cpu {
namespace {

class ShortAxisWorker {
 public:
  ShortAxisWorker(const RepeatPlan& plan, Arena& arena)
      : plan_(plan),
        problem_(plan.problem),
        evaluator_(plan.evaluator, arena),
        type_(plan.evaluator.result_type(0)),
        inner_(static_cast<int>(problem_.layout.count(problem_.axis + 1, problem_.layout.rank))),
        run_bytes_(inner_ * value_size(type_)),
        sources_(arena.take<int64_t>(problem_.counts.total)),
        targets_(arena.take<int64_t>(problem_.counts.total)),
        repeated_(
            arena.take(static_cast<size_t>(plan.evaluator.shape.capacity) * value_size(type_))) {}

  void start() {
    evaluator_.start();
    const Counts& counts = problem_.counts;
    int64_t left = 0;
    for (int64_t position = 0, index = -1; position < counts.total; ++position, --left) {
      while (left <= 0 && index + 1 < counts.length) left = count_at(counts, ++index);
      sources_[position] = index * run_bytes_;
      targets_[position] = position * run_bytes_;
    }
  }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    const auto length = static_cast<int>(problem_.counts.length);
    const auto total = static_cast<int>(problem_.counts.total);
    for_each_step(plan_.others, plan_.other_ranges[task], nullptr, [&](const Walker& block) {
      const int rows = block.count();
      evaluator_.enter(block);
      evaluator_.set_count(problem_.axis, length);
      evaluator_.evaluate(block.offsets(), rows, length * inner_);
      plan_.evaluator.computation.kernels.copy_runs(
          repeated_, static_cast<const std::byte*>(evaluator_.result(0)),
          {.to = {targets_, int64_t{total} * run_bytes_},
           .from = {sources_, int64_t{length} * run_bytes_},
           .rows = rows,
           .runs = total,
           .run_bytes = run_bytes_});
      evaluator_.set_count(problem_.axis, total);
      evaluator_.store_block(problem_.input_count, block.offsets(), rows, total * inner_, repeated_,
                             type_);
    });
  }

 private:
  const RepeatPlan& plan_;
  const RepeatProblem& problem_;
  Evaluator evaluator_;
  DType type_;
  int inner_;  // the elements behind each index, which make a run
  int run_bytes_;
  // For each output position, the offsets in bytes of its run before and after it is repeated.
  int64_t* sources_;
  int64_t* targets_;
  std::byte* repeated_;
};

}  // namespace

void run_short_axis(const Runner& runner, const RepeatPlan& plan) {
  runner.run<ShortAxisWorker>(plan, plan.launch);
}

}  // namespace tadwise::cpu
