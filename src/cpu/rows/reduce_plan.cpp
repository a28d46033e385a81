// Plans a reduction: which way its blocks lie, how large they are, and whether it needs parts.
#include <cstdlib>

#include "cpu/rows/reduce.h"

namespace tadwise::cpu {
namespace {

// Narrow elements are reduced sooner without widening them first, if every reducer can do that.
bool reduces_as_stored(const Computation& computation, const ReduceProblem& problem) {
  if (!computation.code.only_loads()) return false;
  const Bytecode::Load& load = computation.code.loads[0];
  return size_of(load.dtype) < 4 && size_of(load.type) == 4 &&
         is_float(load.dtype) == is_float(load.type) &&
         std::all_of(problem.ops, problem.ops + problem.output_count, [&](ReduceOp op) {
           return computation.kernels.reducer(op, load.dtype) != nullptr;
         });
}

// Whether the primary input's elements lie closer together along the last kept axis than along the
// last reduced one. A stride of 0 counts as the farthest.
bool kept_axis_is_denser(const ReduceProblem& problem) {
  const Layout& layout = problem.layout;
  const auto gap = [&](int axis) {
    return static_cast<uint64_t>(std::abs(layout.stride[axis][problem.primary_input]) - 1);
  };
  return gap(layout.kept_rank - 1) < gap(layout.rank - 1);
}

bool reduces_viewed_blocks(const Computation& computation, const ConsumerNeeds& needs, int row_axis,
                           int column_axis) {
  const Problem& problem = computation.problem;
  return problem.output_count == 1 &&
         can_view(computation, needs, row_axis, column_axis, problem.layout.extent[column_axis]);
}

// A block's columns run along the last kept axis, and its rows along the last reduced axis.
ReduceBlocks blocks_of_columns(const Computation& computation, const ConsumerNeeds& needs) {
  const Layout& layout = computation.problem.layout;
  const int kept_axis = layout.kept_rank - 1;
  const int last = layout.rank - 1;
  const int64_t outputs = layout.extent[kept_axis];
  const bool is_viewed = reduces_viewed_blocks(computation, needs, last, kept_axis);
  const int capacity = computation.block_capacity(ReduceTuning::kColumnBlockElements);
  const int elements = is_viewed ? ReduceTuning::kViewedElements : capacity;
  const auto strip_columns =
      static_cast<int>(std::min<int64_t>(outputs, ReduceTuning::kStripColumns));
  // A block is narrow enough to have a row for each stream.
  const int columns = std::min(strip_columns, elements / kReadStreams);
  const int rows = rows_that_fit(elements, columns, layout.extent[last]);
  return {
      .output_takes = OutputTakes::a_column,
      .is_viewed = is_viewed,
      .shape = {last, kept_axis, capacity},
      .outputs_per_block = columns,
      // A strip of several blocks reads longer runs, which pays only if it has rows to go on to.
      .outputs_per_strip = layout.extent[last] > rows ? strip_columns : columns,
      .step = rows,
      .outer_step = 1};
}

// A block's columns run along the last reduced axis. Its rows run along the last kept axis, unless
// another reduced axis would fill it far better.
ReduceBlocks blocks_of_rows(const Computation& computation, const ConsumerNeeds& needs) {
  const Layout& layout = computation.problem.layout;
  const int kept_axis = layout.kept_rank - 1;
  const int last = layout.rank - 1;
  const int64_t length = layout.extent[last];
  const int capacity = computation.block_capacity(ReduceTuning::kRowBlockElements);
  const bool has_reduced_rows =
      last > layout.kept_rank && 2 * length <= capacity &&
      std::min(capacity / length, layout.extent[last - 1]) > 4 * layout.extent[kept_axis];
  const int row_axis = has_reduced_rows ? last - 1 : kept_axis;
  const bool is_viewed =
      !has_reduced_rows && reduces_viewed_blocks(computation, needs, row_axis, last);
  const int elements = is_viewed ? ReduceTuning::kViewedElements : capacity;
  const int64_t columns = std::min<int64_t>(length, elements);
  const int rows = rows_that_fit(
      elements, columns, std::min<int64_t>(layout.extent[row_axis], ReduceTuning::kStripRows));
  const int outputs = has_reduced_rows ? 1 : rows;
  return {.output_takes = has_reduced_rows ? OutputTakes::the_block : OutputTakes::a_row,
          .is_viewed = is_viewed,
          .shape = {row_axis, last, capacity},
          .outputs_per_block = outputs,
          .outputs_per_strip = outputs,
          .step = columns,
          .outer_step = has_reduced_rows ? rows : 1};
}

LoopNest nest_of_strips(const Layout& layout, const ReduceBlocks& blocks) {
  LoopNest nest(layout);
  nest.add_each(0, layout.kept_rank - 1);
  nest.add(layout.kept_rank - 1, blocks.outputs_per_strip);
  return nest;
}

LoopNest nest_of_reduced_axes(const Layout& layout, const ReduceBlocks& blocks) {
  const int last = layout.rank - 1;
  LoopNest nest(layout);
  nest.add_each(layout.kept_rank, last - 1);
  if (last > layout.kept_rank) nest.add(last - 1, blocks.outer_step);
  nest.add(last, blocks.step);
  return nest;
}

StripStates lay_out_states(const Computation& computation, const ConsumerNeeds& needs,
                           const ReduceProblem& problem, int outputs_per_strip) {
  StripStates states;
  states.bytes = 0;
  for (int output = 0; output < problem.output_count; ++output) {
    const Reducer* reducer =
        computation.kernels.reducer(problem.ops[output], result_type(computation, needs, output));
    states.reducers[output] = reducer;
    states.offsets[output] = states.bytes;
    states.bytes += round_up(outputs_per_strip, kChunk) * reducer->state_size;
  }
  return states;
}

Partition cut_into_parts(int64_t reduced_steps, int64_t strips, size_t strip_bytes, int64_t work) {
  if (strips >= ReduceTuning::kFewStrips || work < ReduceTuning::kLeastWorkForParts)
    return {reduced_steps, reduced_steps};
  const int64_t tasks =
      std::min({ReduceTuning::kWantedTasks, work / ThreadTuning::kWorkPerTask,
                ReduceTuning::kMostPartialBytes / static_cast<int64_t>(strip_bytes)});
  return {reduced_steps, divide_up(reduced_steps, std::max<int64_t>(tasks / strips, 1))};
}

}  // namespace

ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem) {
  const Layout& layout = problem.layout;
  const Computation computation(target, problem);
  const int64_t work = computation.work;
  const ConsumerNeeds needs{.keeps_stored_dtype = reduces_as_stored(computation, problem)};
  const ReduceBlocks blocks = kept_axis_is_denser(problem) ? blocks_of_columns(computation, needs)
                                                           : blocks_of_rows(computation, needs);
  const Traffic traffic{
      .work = work,
      .may_bypass_cache = layout.reduced_count() <= ReduceTuning::kLongestWithLargeOutput};

  const LoopNest strips = nest_of_strips(layout, blocks);
  const LoopNest reduced = nest_of_reduced_axes(layout, blocks);
  const StripStates states = lay_out_states(computation, needs, problem, blocks.outputs_per_strip);
  const Partition parts = cut_into_parts(reduced.steps(), strips.steps(), states.bytes, work);
  const Partition strip_tasks = cut_into_tasks(strips.steps(), work);
  const int64_t partials = strips.steps() * parts.count();
  return {.problem = problem,
          .evaluator = {computation, blocks.shape, needs,
                        choose_cache_policy(target, computation, traffic)},
          .blocks = blocks,
          .strips = strips,
          .reduced = reduced,
          .states = states,
          .parts = parts,
          .strip_tasks = strip_tasks,
          .launch = plan_launch(target, parts.count() > 1 ? partials : strip_tasks.count(), work),
          .merge_launch = plan_launch(target, strips.steps(), partials * blocks.outputs_per_strip)};
}

std::string_view method_of(const ReducePlan& plan) {
  const bool has_parts = plan.parts.count() > 1;
  if (plan.blocks.output_takes == OutputTakes::a_column)
    return has_parts ? "reduce columns in parts" : "reduce columns";
  return has_parts ? "reduce rows in parts" : "reduce rows";
}

}  // namespace tadwise::cpu
