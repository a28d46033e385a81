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
        blocks_(plan_.strips.blocks),
        reductions_(plan_.reductions),
        evaluator_(plan_.evaluator, arena, plan_.routes.data()),
        reducer_(problem_.layout, plan_.strips, reductions_, evaluator_, arena),
        states_(arena.take(reductions_.bytes())),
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
  // The output's reducer, in the form whose results need no conversion if it has one.
  [[nodiscard]] const Reducer& reducer_for(int output) const {
    const Reducer& reducer = reductions_.reducer(output);
    const Reducer* unwidened = reducer.unwidened;
    return unwidened != nullptr && unwidened->result_type == problem_.output(output).dtype
               ? *unwidened
               : reducer;
  }

  void reduce_strips(Range strips) {
    for_each_step(plan_.strips.kept, strips, nullptr, [&](const Walker& strip) {
      evaluator_.enter(strip);
      const int done = reduce_in_one_block(strip);
      if (done == problem_.output_count) return;
      reducer_.compute_states(strip, plan_.parts[0], states_);
      store_states(strip, states_, done);
    });
  }

  void save_part(int64_t task) {
    const int64_t parts = plan_.parts.count();
    reducer_.compute_states(Walker(plan_.strips.kept, task / parts), plan_.parts[task % parts],
                            pass_.partials + task * reductions_.bytes());
  }

  void merge_parts(int64_t strip_number) {
    const Walker strip(plan_.strips.kept, strip_number);
    evaluator_.enter(strip);
    const int64_t parts = plan_.parts.count();
    std::byte* first = pass_.partials + strip_number * parts * reductions_.bytes();
    for (int64_t part = 1; part < parts; ++part)
      reductions_.merge(first, first + part * reductions_.bytes(), strip.count());
    store_states(strip, first);
  }

  // If one block holds all that a strip reduces, the results may come straight from it. Whether
  // they can depends on all its rows, which batch invariance does not allow. Returns how many
  // outputs it has stored, since it stops at one that needs its reducer's fallback.
  int reduce_in_one_block(const Walker& strip) {
    const bool by_column = plan_.strips.has_columns();
    if (plan_.strips.reduced.steps() > 1 || (problem_.is_batch_invariant && !by_column)) return 0;
    const int outputs = strip.count();
    const auto length = static_cast<int>(problem_.layout.reduced_count());
    const int rows = by_column ? length : outputs;
    const int columns = by_column ? outputs : length;
    if (!blocks_.is_viewed) {
      by_column ? evaluator_.evaluate(strip.offsets(), rows, columns)
                : evaluator_.evaluate_for_sums(strip.offsets(), rows, columns);
    }
    for (int output = 0; output < problem_.output_count; ++output) {
      const Reducer& reducer = reducer_for(output);
      const Block block = blocks_.is_viewed ? evaluator_.view(strip.offsets(), rows, columns)
                                            : evaluator_.result_block(output);
      DType type = reducer.result_type;
      if (!(by_column ? reduce_whole_columns : reduce_whole_rows)(reducer, results_, block)) {
        reducer.reset(states_, outputs);
        (by_column ? add_columns : add_rows)(reducer, states_, block, 0);
        if (reducer.fallback != nullptr && reducer.is_out_of_range(states_, outputs)) return output;
        type =
            finish_for(reducer, problem_.output(output).dtype, results_, states_, outputs, length);
      }
      store_results(strip, output, 0, outputs, type);
    }
    return problem_.output_count;
  }

  void store_states(const Walker& strip, std::byte* states, int first_output = 0) {
    for (int output = first_output; output < problem_.output_count; ++output) {
      for (int index = 0; index < strip.count(); index += blocks_.outputs_per_block) {
        const int count = std::min(strip.count() - index, blocks_.outputs_per_block);
        const DType type = finish_for(reducer_for(output), problem_.output(output).dtype, results_,
                                      reductions_.state_at(states, output, index), count,
                                      problem_.layout.reduced_count());
        store_results(strip, output, index, count, type);
      }
    }
  }

  // Stores `results_` as `count` of a strip's outputs, from `index` on.
  void store_results(const Walker& strip, int output, int index, int count, DType type) {
    const int slot = problem_.input_count + output;
    const int64_t stride = problem_.layout.stride[problem_.layout.kept_rank - 1][slot];
    evaluator_.store_along(!plan_.strips.has_columns(), slot,
                           strip.offsets()[slot] + index * stride, count, results_, type);
  }

  const ReducePass& pass_;
  const ReducePlan& plan_;
  const ReduceProblem& problem_;
  const StripBlocks& blocks_;
  const Reductions& reductions_;
  Evaluator evaluator_;
  StripReducer reducer_;
  std::byte* states_;
  uint64_t* results_;
};

}  // namespace

void run_plan(const Runner& runner, const ReducePlan& plan) {
  using Kind = ReducePass::Kind;
  if (plan.parts.count() == 1)
    return runner.run<ReduceWorker>(ReducePass{plan, Kind::whole_strips, nullptr}, plan.launch);
  const HostBuffer partials = runner.scratch(plan.launch.tasks * plan.reductions.bytes());
  runner.run<ReduceWorker>(ReducePass{plan, Kind::parts, partials.data()}, plan.launch);
  runner.run<ReduceWorker>(ReducePass{plan, Kind::merge, partials.data()}, plan.merge_launch);
}

}  // namespace tadwise::cpu
