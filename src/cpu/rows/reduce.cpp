// A task takes a strip of outputs along the last kept axis, over all the reduced axes or a part of
// them. Parts depend on the shape alone and are merged in order, so the thread count has no effect.
#include <cstdlib>

#include "cpu/interpreter/evaluator.h"

namespace tadwise::cpu {
namespace {

// Where a block's elements for one output lie.
enum class Direction : uint8_t { in_a_row, in_a_column, in_the_whole_block };

struct ReducePlan {
  ReducePlan(const Runner& runner, const ReduceProblem& problem);

  const ReduceProblem& problem;
  Blocking blocking;
  Direction direction = Direction::in_a_row;
  int kept_axis;
  Steps strips;
  Steps reduced;
  int strip = 1;              // outputs in a strip,
  int outputs_per_block = 1;  // and in a block
  int64_t strips_per_task = 1;
  int64_t parts = 1;
  int64_t steps_per_part = 0;
  const Reducer* reducers[kMaxOperands];
  size_t state_offsets[kMaxOperands + 1];  // of each output's states, among a strip's
  std::byte* partials = nullptr;
  bool views = false;
  bool merges = false;

  [[nodiscard]] size_t strip_bytes() const { return state_offsets[problem.output_count]; }

 private:
  void choose_blocks();
  void choose_parts();
};

// Narrow elements are reduced sooner without widening them first.
bool reduces_as_stored(const Blocking& blocking, const ReduceProblem& problem) {
  if (!blocking.only_loads()) return false;
  const Bytecode::Load& load = blocking.code.loads[0];
  return size_of(load.dtype) < 4 && size_of(load.type) == 4 &&
         is_float(load.dtype) == is_float(load.type) &&
         std::all_of(problem.ops, problem.ops + problem.output_count, [&](ReduceOp op) {
           return blocking.runner.kernels.reducer(op, load.dtype) != nullptr;
         });
}

ReducePlan::ReducePlan(const Runner& runner, const ReduceProblem& problem)
    : problem(problem),
      blocking(runner, problem),
      kept_axis(problem.layout.kept_rank - 1),
      strips(problem.layout),
      reduced(problem.layout) {
  if (reduces_as_stored(blocking, problem)) blocking.keep_stored_dtype();
  choose_blocks();
  blocking.consider_caches();
  blocking.streams &= problem.layout.reduced_count() <= kStreamedReduction;
  state_offsets[0] = 0;
  for (int output = 0; output < problem.output_count; ++output) {
    reducers[output] = runner.kernels.reducer(problem.ops[output], blocking.result_type(output));
    state_offsets[output + 1] =
        state_offsets[output] + round_up(strip, kChunk) * reducers[output]->state_size;
  }
  choose_parts();
}

void ReducePlan::choose_blocks() {
  const Layout& layout = problem.layout;
  const int last = layout.rank - 1;
  const int64_t inner = layout.extent[last];
  const int64_t kept = layout.extent[kept_axis];
  const auto distance = [&](int axis) {
    return static_cast<uint64_t>(std::abs(layout.stride[axis][problem.primary_input]) - 1);
  };
  // What is read where it lies needs no room in the cache, and so takes fewer, larger blocks.
  const auto is_viewed = [&](int row_axis, int column_axis) {
    blocking.row_axis = row_axis;
    blocking.column_axis = column_axis;
    return problem.output_count == 1 && blocking.can_view(layout.extent[column_axis]);
  };
  int64_t step = 0;
  int64_t outer_step = 1;
  if (distance(kept_axis) < distance(last)) {
    direction = Direction::in_a_column;
    views = is_viewed(last, kept_axis);
    blocking.want_capacity(kTileElements);
    const int elements = views ? kViewedElements : blocking.capacity;
    outputs_per_block =
        static_cast<int>(std::min<int64_t>({kept, elements / kStreams, kStripColumns}));
    step = rows_that_fit(elements, outputs_per_block, inner);
    strip =
        static_cast<int>(std::min<int64_t>(kept, inner > step ? kStripColumns : outputs_per_block));
  } else {
    views = is_viewed(kept_axis, last);
    blocking.want_capacity(kStepElements);
    const bool stacks_reduced =
        last > layout.kept_rank && 2 * inner <= blocking.capacity &&
        std::min(blocking.capacity / inner, layout.extent[last - 1]) > 4 * kept;
    views &= !stacks_reduced;
    const int elements = views ? kViewedElements : blocking.capacity;
    step = std::min<int64_t>(inner, elements);
    const int rows = rows_that_fit(
        elements, step,
        std::min<int64_t>(stacks_reduced ? layout.extent[last - 1] : kept, kMostRowsAtOnce));
    direction = stacks_reduced ? Direction::in_the_whole_block : Direction::in_a_row;
    blocking.row_axis = stacks_reduced ? last - 1 : kept_axis;
    outer_step = stacks_reduced ? rows : 1;
    strip = outputs_per_block = stacks_reduced ? 1 : rows;
  }
  strips.add_each(0, kept_axis);
  strips.add(kept_axis, strip);
  reduced.add_each(layout.kept_rank, last - 1);
  if (last > layout.kept_rank) reduced.add(last - 1, outer_step);
  reduced.add(last, step);
}

void ReducePlan::choose_parts() {
  const int64_t count = strips.count();
  steps_per_part = reduced.count();
  strips_per_task = units_per_task(count, blocking.work);
  if (count >= kWantedTasks / 4 || blocking.work < 4 * kWorkPerTask) return;
  const int64_t wanted = std::min({kWantedTasks, blocking.work / kWorkPerTask,
                                   kMostPartialBytes / static_cast<int64_t>(strip_bytes())});
  steps_per_part = divide_up(reduced.count(), std::max<int64_t>(wanted / count, 1));
  parts = divide_up(reduced.count(), steps_per_part);
  strips_per_task = 1;
}

class ReduceWorker {
 public:
  ReduceWorker(const ReducePlan& plan, Arena& arena)
      : plan_(plan),
        problem_(plan.problem),
        evaluator_(plan.blocking, arena),
        states_(arena.take(plan.strip_bytes())),
        results_(arena.take<uint64_t>(plan.outputs_per_block)) {}
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    if (plan_.parts == 1) return reduce_strips(task * plan_.strips_per_task);
    const int64_t strip = plan_.merges ? task : task / plan_.parts;
    const Walker outputs(plan_.strips, strip);
    const auto partial = [&](int64_t part) {
      return plan_.partials + (strip * plan_.parts + part) * plan_.strip_bytes();
    };
    if (!plan_.merges) return gather(outputs, task % plan_.parts, partial(task % plan_.parts));
    for (int64_t part = 1; part < plan_.parts; ++part) {
      for (int output = 0; output < problem_.output_count; ++output) {
        const size_t offset = plan_.state_offsets[output];
        plan_.reducers[output]->merge(partial(0) + offset, partial(part) + offset,
                                      outputs.extent());
      }
    }
    store(outputs, partial(0));
  }

 private:
  [[nodiscard]] std::byte* state_at(std::byte* states, int output, int index) const {
    return states + plan_.state_offsets[output] +
           static_cast<ptrdiff_t>(index) * plan_.reducers[output]->state_size;
  }

  void reduce_strips(int64_t first) {
    Walker outputs(plan_.strips, first);
    for (int64_t left = std::min(plan_.strips_per_task, plan_.strips.count() - first); left > 0;
         --left) {
      if (!reduce_at_once(outputs)) {
        gather(outputs, 0, states_);
        store(outputs, states_);
      }
      outputs.advance();
    }
  }

  // If one block has all that a strip reduces.
  bool reduce_at_once(const Walker& outputs) {
    const Reducer& reducer = *plan_.reducers[0];
    if (plan_.reduced.count() > 1 || problem_.output_count > 1 || reducer.whole == nullptr ||
        plan_.direction == Direction::in_the_whole_block)
      return false;
    const bool by_column = plan_.direction == Direction::in_a_column;
    const int count = outputs.extent();
    const auto length = static_cast<int>(problem_.layout.reduced_count());
    Block block = read(outputs.offsets(), by_column ? length : count, by_column ? count : length);
    if (!plan_.views) block.data = evaluator_.result(0);
    if (!reducer.whole(results_, block, by_column)) return false;
    store_results(outputs, 0, 0, count);
    return true;
  }

  // Unless the plan views its input, the block's data is each result in turn.
  Block read(const int64_t* offsets, int rows, int columns) {
    if (plan_.views) return evaluator_.view(offsets, rows, columns);
    evaluator_.evaluate(offsets, rows, columns);
    return {nullptr, rows, columns, columns};
  }

  void store_results(const Walker& outputs, int output, int index, int count) {
    const int slot = problem_.input_count + output;
    const int64_t stride = problem_.layout.stride[plan_.kept_axis][slot];
    evaluator_.store(slot, outputs.offsets()[slot] + index * stride, {1, count, 0, stride},
                     results_, plan_.reducers[output]->result_type);
  }

  // Makes a strip's states over one part of the reduced axes.
  void gather(const Walker& outputs, int64_t part, std::byte* states) {
    add_part(outputs, part, states, plan_.reducers);
    const Reducer* fallbacks[kMaxOperands];
    bool needs_any = false;
    for (int output = 0; output < problem_.output_count; ++output) {
      const Reducer& reducer = *plan_.reducers[output];
      const bool needs_fallback =
          reducer.fallback != nullptr &&
          reducer.is_out_of_range(state_at(states, output, 0), outputs.extent());
      fallbacks[output] = needs_fallback ? reducer.fallback : nullptr;
      needs_any |= needs_fallback;
    }
    if (needs_any) add_part(outputs, part, states, fallbacks);
  }

  // An output whose entry in `reducers` is null keeps its states as they are.
  void add_part(const Walker& outputs, int64_t part, std::byte* states,
                const Reducer* const* reducers) {
    const int count = outputs.extent();
    for (int output = 0; output < problem_.output_count; ++output) {
      if (reducers[output] != nullptr) reducers[output]->reset(state_at(states, output, 0), count);
    }
    const int64_t first = part * plan_.steps_per_part;
    Walker step(plan_.reduced, first, outputs.offsets());
    for (int64_t left = std::min(plan_.steps_per_part, plan_.reduced.count() - first); left > 0;
         --left) {
      add_block(step, step.offsets(), states, reducers, 0,
                std::min(count, plan_.outputs_per_block));
      for (int index = plan_.outputs_per_block; index < count; index += plan_.outputs_per_block) {
        const Moved moved(problem_.layout, step.offsets(), plan_.kept_axis, index);
        add_block(step, moved.offsets(), states, reducers, index,
                  std::min(count - index, plan_.outputs_per_block));
      }
      step.advance();
    }
  }

  void add_block(const Walker& step, const int64_t* offsets, std::byte* states,
                 const Reducer* const* reducers, int index, int count) {
    const bool by_column = plan_.direction == Direction::in_a_column;
    const bool is_whole = plan_.direction == Direction::in_the_whole_block;
    const int rows = by_column ? step.extent() : is_whole ? step.extent(1) : count;
    const int columns = by_column ? count : step.extent();
    Block block = read(offsets, rows, columns);
    if (is_whole) block = {nullptr, 1, rows * columns, 0};
    for (int output = 0; output < problem_.output_count; ++output) {
      if (reducers[output] == nullptr) continue;
      if (!plan_.views) block.data = evaluator_.result(output);
      const Reducer& reducer = *reducers[output];
      (by_column ? reducer.add_columns : reducer.add_rows)(state_at(states, output, index), block,
                                                           step.position());
    }
  }

  void store(const Walker& outputs, std::byte* states) {
    for (int output = 0; output < problem_.output_count; ++output) {
      const Reducer& reducer = *plan_.reducers[output];
      for (int index = 0; index < outputs.extent(); index += plan_.outputs_per_block) {
        const int count = std::min(outputs.extent() - index, plan_.outputs_per_block);
        reducer.finish(results_, state_at(states, output, index), count,
                       problem_.layout.reduced_count());
        store_results(outputs, output, index, count);
      }
    }
  }

  const ReducePlan& plan_;
  const ReduceProblem& problem_;
  Evaluator evaluator_;
  std::byte* states_;
  uint64_t* results_;
};

}  // namespace

void run_reduce(const Runner& runner, const ReduceProblem& problem) {
  ReducePlan plan(runner, problem);
  const int64_t strips = plan.strips.count();
  if (plan.parts == 1) {
    return runner.run<ReduceWorker>(plan, divide_up(strips, plan.strips_per_task),
                                    plan.blocking.work);
  }
  const Scratch partials(runner.stream, strips * plan.parts * plan.strip_bytes());
  runner.report.note_scratch(strips * plan.parts * plan.strip_bytes());
  plan.partials = partials.data();
  runner.run<ReduceWorker>(plan, strips * plan.parts, plan.blocking.work);
  plan.merges = true;
  runner.run<ReduceWorker>(plan, strips, strips * plan.parts * plan.strip);
}

}  // namespace tadwise::cpu
