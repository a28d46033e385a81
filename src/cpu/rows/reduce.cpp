// Runs a reduction's plan. reduce.h describes the method.
#include "cpu/rows/reduce.h"

#include "cpu/rows/fold.h"

namespace tadwise::cpu {
namespace {

// What one of a reduction's launches does.
struct ReducePass {
  enum class Kind : uint8_t {
    whole_strips,  // a task reduces a range of strips, and stores their results
    parts,         // a task saves the states of one part of one strip
    merge,         // a task merges one strip's parts, and stores its results
  };

  const ReducePlan& plan;
  Kind kind;
  std::byte* partials;  // the saved states, by strip and then by part
};

class ReduceWorker {
 public:
  ReduceWorker(const ReducePass& pass, Arena& arena)
      : pass_(pass),
        plan_(pass.plan),
        problem_(plan_.problem),
        blocks_(plan_.blocks),
        kept_axis_(problem_.layout.kept_rank - 1),
        evaluator_(plan_.evaluator, arena),
        states_(arena.take(plan_.states.bytes)),
        results_(arena.take<uint64_t>(blocks_.outputs_per_block)) {}
  void start() { evaluator_.start(); }
  void finish() { evaluator_.finish(); }

  void run(int64_t task) {
    switch (pass_.kind) {
      case ReducePass::Kind::whole_strips: return reduce_strips(plan_.strip_tasks[task]);
      case ReducePass::Kind::parts: return save_part(task);
      case ReducePass::Kind::merge: return merge_parts(task);
    }
  }

 private:
  [[nodiscard]] const Reducer& reducer_of(int output) const {
    return *plan_.states.reducers[output];
  }
  [[nodiscard]] std::byte* state_at(std::byte* states, int output, ptrdiff_t index = 0) const {
    return states + plan_.states.offsets[output] + index * reducer_of(output).state_size;
  }

  void reduce_strips(Range strips) {
    for_each_step(plan_.strips, strips, nullptr, [&](const Walker& strip) {
      if (reduce_without_states(strip)) return;
      compute_states(strip, plan_.parts[0], states_);
      store_states(strip, states_);
    });
  }

  void save_part(int64_t task) {
    const int64_t parts = plan_.parts.count();
    compute_states(Walker(plan_.strips, task / parts), plan_.parts[task % parts],
                   pass_.partials + task * plan_.states.bytes);
  }

  void merge_parts(int64_t strip_number) {
    const Walker strip(plan_.strips, strip_number);
    const int64_t parts = plan_.parts.count();
    std::byte* first = pass_.partials + strip_number * parts * plan_.states.bytes;
    for (int64_t part = 1; part < parts; ++part) {
      std::byte* later = first + part * plan_.states.bytes;
      for (int output = 0; output < problem_.output_count; ++output)
        reducer_of(output).merge(state_at(first, output), state_at(later, output), strip.extent());
    }
    store_states(strip, first);
  }

  // If one block holds all that a strip reduces, the results may come straight from it.
  bool reduce_without_states(const Walker& strip) {
    const Reducer& reducer = reducer_of(0);
    if (plan_.reduced.steps() > 1 || problem_.output_count > 1 || reducer.finish_lanes == nullptr ||
        blocks_.output_takes == OutputTakes::the_block)
      return false;
    const bool by_column = blocks_.output_takes == OutputTakes::a_column;
    const int count = strip.extent();
    const auto length = static_cast<int>(problem_.layout.reduced_count());
    const Block block =
        result_of(read(strip.offsets(), by_column ? length : count, by_column ? count : length), 0);
    if (!(by_column ? reduce_whole_columns : reduce_whole_rows)(reducer, results_, block))
      return false;
    store_results(strip, 0, 0, count);
    return true;
  }

  // Views or evaluates a block. `result_of` then gives each output's values in it.
  Block read(const int64_t* offsets, int rows, int columns) {
    if (blocks_.is_viewed) return evaluator_.view(offsets, rows, columns);
    evaluator_.evaluate(offsets, rows, columns);
    return {nullptr, rows, columns, columns};
  }
  Block result_of(Block block, int output) {
    if (!blocks_.is_viewed) block.data = evaluator_.result(output);
    return block;
  }

  // Makes a strip's states over a range of the reduced steps. An output whose states have left the
  // range of its fast loops is then done again by its fallback.
  void compute_states(const Walker& strip, Range steps, std::byte* states) {
    accumulate(strip, steps, states, plan_.states.reducers);
    const Reducer* fallbacks[kMaxOperands];
    bool needs_any = false;
    for (int output = 0; output < problem_.output_count; ++output) {
      const Reducer& reducer = reducer_of(output);
      const bool needs_fallback = reducer.fallback != nullptr &&
                                  reducer.is_out_of_range(state_at(states, output), strip.extent());
      fallbacks[output] = needs_fallback ? reducer.fallback : nullptr;
      needs_any |= needs_fallback;
    }
    if (needs_any) accumulate(strip, steps, states, fallbacks);
  }

  // An output whose entry in `reducers` is null keeps its states as they are.
  void accumulate(const Walker& strip, Range steps, std::byte* states,
                  const Reducer* const* reducers) {
    const int count = strip.extent();
    const int per_block = blocks_.outputs_per_block;
    for (int output = 0; output < problem_.output_count; ++output) {
      if (reducers[output] != nullptr) reducers[output]->reset(state_at(states, output), count);
    }
    for_each_step(plan_.reduced, steps, strip.offsets(), [&](const Walker& step) {
      add_block(step, step.offsets(), states, reducers, 0, std::min(count, per_block));
      for (int index = per_block; index < count; index += per_block) {
        const MovedOffsets moved(problem_.layout, step.offsets(), kept_axis_, index);
        add_block(step, moved.offsets(), states, reducers, index,
                  std::min(count - index, per_block));
      }
    });
  }

  // Adds one block to `count` of a strip's states, from `index` on.
  void add_block(const Walker& step, const int64_t* offsets, std::byte* states,
                 const Reducer* const* reducers, int index, int count) {
    const bool by_column = blocks_.output_takes == OutputTakes::a_column;
    const bool is_one_output = blocks_.output_takes == OutputTakes::the_block;
    const int rows = by_column ? step.extent() : is_one_output ? step.extent(1) : count;
    const int columns = by_column ? count : step.extent();
    Block block = read(offsets, rows, columns);
    // Such a block is evaluated, and so is dense, and can be taken as one row.
    if (is_one_output) block = {nullptr, 1, rows * columns, 0};
    for (int output = 0; output < problem_.output_count; ++output) {
      if (reducers[output] == nullptr) continue;
      (by_column ? add_columns : add_rows)(*reducers[output], state_at(states, output, index),
                                           result_of(block, output), step.position());
    }
  }

  void store_states(const Walker& strip, std::byte* states) {
    for (int output = 0; output < problem_.output_count; ++output) {
      for (int index = 0; index < strip.extent(); index += blocks_.outputs_per_block) {
        const int count = std::min(strip.extent() - index, blocks_.outputs_per_block);
        reducer_of(output).finish(results_, state_at(states, output, index), count,
                                  problem_.layout.reduced_count());
        store_results(strip, output, index, count);
      }
    }
  }

  // Stores `results_` as `count` of a strip's outputs, from `index` on.
  void store_results(const Walker& strip, int output, int index, int count) {
    const int slot = problem_.input_count + output;
    const int64_t stride = problem_.layout.stride[kept_axis_][slot];
    evaluator_.storer().store(slot, strip.offsets()[slot] + index * stride, {1, count, 0, stride},
                              results_, reducer_of(output).result_type);
  }

  const ReducePass& pass_;
  const ReducePlan& plan_;
  const ReduceProblem& problem_;
  const ReduceBlocks& blocks_;
  int kept_axis_;
  Evaluator evaluator_;
  std::byte* states_;
  uint64_t* results_;
};

}  // namespace

void run_plan(const Runner& runner, const ReducePlan& plan) {
  using Kind = ReducePass::Kind;
  if (plan.parts.count() == 1)
    return runner.run<ReduceWorker>(ReducePass{plan, Kind::whole_strips, nullptr}, plan.launch);
  const Scratch partials = runner.scratch(plan.launch.tasks * plan.states.bytes);
  runner.run<ReduceWorker>(ReducePass{plan, Kind::parts, partials.data()}, plan.launch);
  runner.run<ReduceWorker>(ReducePass{plan, Kind::merge, partials.data()}, plan.merge_launch);
}

}  // namespace tadwise::cpu
