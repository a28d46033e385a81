// Runs the plan of a program of rows. rows.h describes the method.
#include "cpu/rows/rows.h"

#include "cpu/rows/fold.h"

namespace tadwise::cpu {
namespace {

struct RowsPass {
  const RowsPlan& plan;
  std::byte* totals;  // of the sums over the rows, for each task

  [[nodiscard]] const Reductions& sums() const { return *plan.last_stage().reductions; }
  [[nodiscard]] std::byte* totals_of(int64_t task) const { return totals + task * sums().bytes(); }
};

// What one thread needs to run a stage: the evaluators of its row code and of its element code, and
// the states of its reductions. The last stage has no `reducer`.
struct StageWorker {
  std::optional<Evaluator> rows;
  std::optional<Evaluator> elements;
  std::optional<StripReducer> reducer;
  std::byte* states;
};

// A task takes a range of strips, and runs every stage on one strip before it starts the next.
class RowsWorker {
 public:
  RowsWorker(const RowsPass& pass, Arena& arena)
      : pass_(pass),
        plan_(pass.plan),
        strips_(plan_.strips),
        stage_count_(plan_.stage_count()),
        kept_(plan_.kept.in(arena.take(plan_.kept.bytes()))),
        spare_(arena.take<uint64_t>(strips_.blocks.outputs_per_strip)) {
    for (size_t number = 0; number < stage_count_; ++number) {
      const StagePlan& plan = plan_.stages[number];
      StageWorker& stage = stages_[number];
      if (plan.rows) stage.rows.emplace(*plan.rows, arena, plan.code->rows->routes.data(), kept_);
      if (plan.elements)
        stage.elements.emplace(*plan.elements, arena, plan.code->elements->routes.data(), kept_);
      if (number + 1 == stage_count_) break;
      stage.reducer.emplace(plan_.problem.layout, strips_, *plan.reductions, *stage.elements,
                            arena);
      stage.states = arena.take(plan.reductions->bytes());
    }
  }

  void start() {
    for_each_evaluator([](Evaluator& evaluator) { evaluator.start(); });
  }
  void finish() {
    for_each_evaluator([](Evaluator& evaluator) { evaluator.finish(); });
  }

  void run(int64_t task) {
    std::byte* totals = pass_.totals != nullptr ? pass_.totals_of(task) : nullptr;
    if (totals != nullptr)
      pass_.sums().reset(totals, static_cast<int>(plan_.problem.layout.reduced_count()));
    for_each_step(strips_.kept, plan_.tasks[task], nullptr, [&](const Walker& strip) {
      for (size_t number = 0; number < stage_count_; ++number) {
        StageWorker& stage = stages_[number];
        if (stage.rows) {
          stage.rows->enter(strip);
          stage.rows->evaluate_and_store(strip.offsets(), 1, strip.count());
        }
        if (stage.reducer) {
          reduce(plan_.stages[number], stage, strip);
        } else if (stage.elements) {
          plan_.aligns_stores ? store_aligned(*stage.elements, strip)
                              : store(*stage.elements, strip, totals);
        }
      }
    });
  }

 private:
  template <class Visit>
  void for_each_evaluator(const Visit& visit) {
    for (StageWorker& stage : std::span(stages_, stage_count_)) {
      if (stage.rows) visit(*stage.rows);
      if (stage.elements) visit(*stage.elements);
    }
  }

  // Runs a stage's reductions over the strip, and leaves their results among the kept values.
  void reduce(const StagePlan& plan, StageWorker& stage, const Walker& strip) {
    stage.reducer->compute_states(strip, {0, strips_.reduced.steps()}, stage.states);
    for (int result = 0; const int kept : plan.code->destinations) {
      plan.reductions->finish(kept_.data(kept), plan_.code.kept[kept].type, stage.states, result++,
                              strip.count(), spare_);
    }
  }

  // Runs the last stage's element code, which stores the outputs. If there are sums over the rows,
  // it also adds each block to the task's `totals`, which are otherwise null.
  void store(Evaluator& evaluator, const Walker& strip, std::byte* totals) {
    int64_t block_number = 0;
    evaluator.enter(strip);
    for_each_step(strips_.reduced, {0, strips_.reduced.steps()}, strip.offsets(),
                  [&](const Walker& step) {
                    const auto [rows, columns] = strips_.extents_at(step, strip.count());
                    evaluator.set_block_number(block_number++);
                    evaluator.enter(step);
                    evaluator.evaluate_and_store(step.offsets(), rows, columns);
                    for (int sum = 0; totals != nullptr && sum < pass_.sums().count(); ++sum) {
                      add_columns_in_range(pass_.sums().reducer(sum),
                                           pass_.sums().state_at(totals, sum, step.position()),
                                           evaluator.result_block(sum));
                    }
                  });
  }

  // Runs the last stage for a strip that is one long row, in blocks that are whole cache lines of
  // the primary output. The elements before the first whole line make a block of their own, and so
  // do those after the last.
  void store_aligned(Evaluator& evaluator, const Walker& strip) const {
    const RowsProblem& problem = plan_.problem;
    const Operand& output = problem.operands[problem.primary];
    const int64_t size = size_of(output.dtype);
    const auto start =
        reinterpret_cast<uintptr_t>(output.data + strip.offsets()[problem.primary] * size);
    const int64_t length = problem.layout.reduced_count();
    const int64_t head = static_cast<int64_t>(-start % kCacheLineBytes) / size;
    const int64_t tail = length - (length - head) % (kCacheLineBytes / size);
    for (int64_t first = 0, end = 0; first < length; first = end) {
      end = first < head   ? head
            : first < tail ? std::min(first + strips_.blocks.step, tail)
                           : length;
      const MovedOffsets block(problem.layout, strip.offsets(), problem.layout.kept_rank, first);
      evaluator.evaluate_and_store(block.offsets(), 1, static_cast<int>(end - first));
    }
  }

  const RowsPass& pass_;
  const RowsPlan& plan_;
  const Strips& strips_;
  size_t stage_count_;
  KeptValues kept_;
  uint64_t* spare_;
  StageWorker stages_[RowsTuning::kMostStages];
};

// The second launch of sums over the rows. A task takes the columns of one block, adds the totals
// that the first launch's tasks made for them, in order, and stores the sums.
class TotalsWorker {
 public:
  TotalsWorker(const RowsPass& pass, Arena& arena)
      : pass_(pass),
        last_(pass.plan.last_stage()),
        plan_{last_.elements->computation, last_.elements->shape, {}, {}},
        results_(arena.take<uint64_t>(pass.plan.strips.blocks.step)),
        storer_(plan_, arena.take(pass.plan.strips.blocks.step * sizeof(uint64_t)), arena) {}
  void start() { storer_.start(); }
  void finish() { storer_.finish(); }

  void run(int64_t task) {
    const RowsProblem& problem = pass_.plan.problem;
    const Reductions& sums = pass_.sums();
    const Walker step(pass_.plan.strips.reduced, task);
    for (int64_t later = 1; later < pass_.plan.tasks.count(); ++later)
      sums.merge(pass_.totals, pass_.totals_of(later), step.extent(), step.position());
    for (int sum = 0; sum < sums.count(); ++sum) {
      const Reducer& reducer = sums.reducer(sum);
      reducer.finish(results_, sums.state_at(pass_.totals, sum, step.position()), step.extent(),
                     problem.layout.kept_count());
      const int slot = problem.input_count + last_.code->destinations[sum];
      storer_.store(slot, step.offsets()[slot], plan_.grid_of(slot, 1, step.extent()), results_,
                    reducer.result_type);
    }
  }

 private:
  const RowsPass& pass_;
  const StagePlan& last_;
  EvaluatorPlan plan_;
  uint64_t* results_;
  Storer storer_;
};

}  // namespace

void run_plan(const Runner& runner, const RowsPlan& plan) {
  const std::optional<Reductions>& sums = plan.last_stage().reductions;
  if (!sums) return runner.run<RowsWorker>(RowsPass{plan, nullptr}, plan.launch);
  const HostBuffer totals = runner.scratch(plan.tasks.count() * sums->bytes());
  runner.run<RowsWorker>(RowsPass{plan, totals.data()}, plan.launch);
  runner.run<TotalsWorker>(RowsPass{plan, totals.data()}, plan.merge_launch);
}

}  // namespace tadwise::cpu
