// Plans and runs scans. scan.h describes the method.
#include "cpu/rows/scan.h"

#include "core/float_mode.h"

namespace tadwise::cpu {
namespace {

// The scratch memory of a wave. Each part has the states of its reductions, and then for each scan
// the totals of all the elements before it.
struct Wave {
  const ScanPlan& plan;
  Range parts;  // among those of all the strips
  std::byte* memory;

  static size_t bytes_of_scan(const ScanPlan& plan) {
    return round_up(plan.strips.blocks.outputs_per_strip, kChunk) * sizeof(uint64_t);
  }
  static size_t bytes_of_part(const ScanPlan& plan) {
    return plan.totals->bytes() + plan.scans.size() * bytes_of_scan(plan);
  }
  [[nodiscard]] std::byte* states_of(int64_t task) const {
    return memory + task * bytes_of_part(plan);
  }
  [[nodiscard]] std::byte* earlier_totals_of(int64_t task, int scan) const {
    return states_of(task) + plan.totals->bytes() + scan * bytes_of_scan(plan);
  }
  [[nodiscard]] Walker strip_of(int64_t task) const {
    return {plan.strips.kept, (parts.first + task) / plan.parts.count()};
  }
  [[nodiscard]] Range steps_of(int64_t task) const {
    return plan.parts[(parts.first + task) % plan.parts.count()];
  }
};

// A task reduces one part of a wave.
class PartReducer {
 public:
  PartReducer(const Wave& wave, Arena& arena)
      : wave_(wave),
        evaluator_(wave.plan.arguments, arena),
        reducer_(wave.plan.problem.layout, wave.plan.strips, *wave.plan.totals, evaluator_, arena) {
  }
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }
  void run(int64_t task) {
    reducer_.compute_states(wave_.strip_of(task), wave_.steps_of(task), wave_.states_of(task));
  }

 private:
  const Wave& wave_;
  Evaluator evaluator_;
  StripReducer reducer_;
};

// A task scans one part of a wave. If the strips are not cut into parts, the wave has no memory,
// and a task scans a range of whole strips.
class ScanWorker {
 public:
  ScanWorker(const Wave& wave, Arena& arena)
      : wave_(wave),
        plan_(wave.plan),
        kept_(plan_.kept.in(arena.take(plan_.kept.bytes()))),
        arguments_(plan_.arguments, arena, plan_.code.stages[0].elements->routes.data(), kept_),
        outputs_(plan_.evaluator, arena, plan_.code.stages[1].elements->routes.data(), kept_),
        state_bytes_(round_up(plan_.strips.blocks.outputs_per_strip, kChunk) * kLargestScanState),
        states_(arena.take(state_bytes_ * plan_.scans.size())) {}

  void start() {
    arguments_.start();
    outputs_.start();
  }
  void finish() {
    arguments_.finish();
    outputs_.finish();
  }

  void run(int64_t task) {
    if (wave_.memory != nullptr)
      return scan_steps(wave_.strip_of(task), wave_.steps_of(task), task);
    for_each_step(plan_.strips.kept, plan_.ranges[task], nullptr,
                  [&](const Walker& strip) { scan_steps(strip, plan_.parts[0], task); });
  }

 private:
  void scan_steps(const Walker& strip, Range steps, int64_t task) {
    const auto count = static_cast<int>(plan_.scans.size());
    for (int scan = 0; scan < count; ++scan) {
      plan_.scans[scan]->start(states_ + scan * state_bytes_,
                               steps.first > 0 ? wave_.earlier_totals_of(task, scan) : nullptr,
                               strip.extent());
    }
    for_each_step(plan_.strips.reduced, steps, strip.offsets(), [&](const Walker& step) {
      const auto [rows, columns] = plan_.strips.extents_at(step, strip.extent());
      arguments_.evaluate(step.offsets(), rows, columns);
      for (int scan = 0; scan < count; ++scan) {
        const ScanLoops& loops = *plan_.scans[scan];
        (plan_.strips.has_columns() ? loops.down_columns : loops.along_rows)(
            kept_.data(plan_.code.stages[0].destinations[scan]), states_ + scan * state_bytes_,
            arguments_.result_block(scan));
      }
      outputs_.evaluate_and_store(step.offsets(), rows, columns);
    });
  }

  const Wave& wave_;
  const ScanPlan& plan_;
  KeptValues kept_;
  Evaluator arguments_;
  Evaluator outputs_;
  size_t state_bytes_;  // of one scan
  std::byte* states_;
};

// Gives each part of the wave the totals of all the elements before it in its strip, by merging the
// parts' states in order. The running merge has a place of its own in the scratch memory, number
// `running_task`, so that it lasts from one wave to the next.
void total_earlier_parts(const Wave& wave, int64_t running_task) {
  const DefaultFloatMode float_mode;
  const Reductions& totals = *wave.plan.totals;
  std::byte* running = wave.states_of(running_task);
  for (int64_t task = 0; task < wave.parts.end - wave.parts.first; ++task) {
    const int outputs = wave.strip_of(task).extent();
    if (wave.steps_of(task).first == 0) totals.reset(running, outputs);
    for (int scan = 0; scan < totals.count(); ++scan) {
      totals.finish(wave.earlier_totals_of(task, scan), wave.plan.scans[scan]->total_type, running,
                    scan, outputs, wave.earlier_totals_of(running_task, scan));
    }
    totals.merge(running, wave.states_of(task), outputs);
  }
}

StripBlocks choose_blocks(const ScanProblem& problem, const StagedCode& code) {
  const Layout& layout = problem.layout;
  if (!suits_columns(layout, problem.input_count))
    return blocks_of_kept_rows(layout, code.block_capacity(ScanTuning::kRowBlockElements));
  const int capacity = code.block_capacity(ScanTuning::kColumnBlockElements);
  const int64_t columns = std::min<int64_t>(layout.extent[layout.kept_rank - 1],
                                            std::min(ScanTuning::kStripColumns, capacity));
  return blocks_of_columns(layout, capacity, static_cast<int>(columns));
}

Partition choose_parts(const ScanProblem& problem, const Strips& strips, size_t scan_count) {
  const int64_t steps = strips.reduced.steps();
  const Partition parts{steps, ScanTuning::kBlocksInPart};
  const bool is_cut = problem.is_batch_invariant && !strips.has_columns()
                          ? parts.count() >= ScanTuning::kLeastInvariantParts
                          : parts.count() >= ScanTuning::kLeastParts &&
                                strips.kept.steps() < ScanTuning::kFewStrips;
  return is_cut && scan_count <= kMaxOperands ? parts : Partition{steps, steps};
}

}  // namespace

ScanPlan plan_scan(const Target& target, const ScanProblem& problem) {
  const auto& code = problem.program->for_cpu.get<StagedCode>(
      [&] { return std::make_unique<StagedCode>(*problem.program, problem.input_count, true); });
  const StageCode& first = code.stages[0];
  const Computation arguments(target, problem, first.elements->bytecode);
  const Computation outputs(arguments, code.stages[1].elements->bytecode);
  const Strips strips(problem.layout, choose_blocks(problem, code));
  const BlockShape& shape = strips.blocks.shape;
  const int64_t work = arguments.work;
  const Partition tasks = cut_into_tasks(strips.kept.steps(), work);
  ScanPlan plan{.problem = problem,
                .code = code,
                .arguments = {arguments, shape, {.overread = Overread::rows}, {}},
                .evaluator = {outputs, shape, {}, choose_cache_policy(target, outputs, {work})},
                .strips = strips,
                .kept = {code, strips.blocks, 1},
                .scans = {},
                .parts = choose_parts(problem, strips, first.reducers.size()),
                .totals = {},
                .ranges = tasks,
                .launch = plan_launch(target, tasks.count(), work)};
  for (int scan = 0; const ReduceOp op : first.reducers)
    plan.scans.push_back(arguments.kernels.scan(op, plan.arguments.result_type(scan++)));
  if (plan.parts.count() == 1) return plan;

  plan.totals.emplace(arguments, plan.arguments.needs, first.reducers,
                      strips.blocks.outputs_per_strip);
  const int64_t in_wave =
      std::clamp<int64_t>(ScanTuning::kMostWaveBytes / Wave::bytes_of_part(plan), 1,
                          ScanTuning::kPartsInWaveForThread * target.threads);
  plan.ranges = {strips.kept.steps() * plan.parts.count(), in_wave};
  plan.launch = plan_launch(target, in_wave, work);
  return plan;
}

void run_plan(const Runner& runner, const ScanPlan& plan) {
  if (!plan.totals) return runner.run<ScanWorker>(Wave{plan, {}, nullptr}, plan.launch);
  const int64_t in_wave = plan.ranges.units_per_range;
  const HostBuffer memory = runner.scratch((in_wave + 1) * Wave::bytes_of_part(plan));
  for (int64_t number = 0; number < plan.ranges.count(); ++number) {
    const Wave wave{plan, plan.ranges[number], memory.data()};
    const int64_t tasks = wave.parts.end - wave.parts.first;
    const Launch launch{tasks, static_cast<int>(std::min<int64_t>(plan.launch.threads, tasks))};
    runner.run<PartReducer>(wave, launch);
    total_earlier_parts(wave, in_wave);
    runner.run<ScanWorker>(wave, launch);
  }
}

std::string_view method_of(const ScanPlan& plan) {
  if (plan.strips.has_columns()) return plan.totals ? "scan columns in parts" : "scan columns";
  return plan.totals ? "scan rows in parts" : "scan rows";
}

}  // namespace tadwise::cpu
