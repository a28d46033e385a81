// Plans a reduction: which way its blocks lie, how large they are, and whether it needs parts.
#include "cpu/rows/reduce.h"

namespace tadwise::cpu {
namespace {

int viewed_elements(const Problem& problem) {
  return problem.output_count == 1 ? ReduceTuning::kViewedElements : ReduceTuning::kRereadElements;
}

// Makes the reducers read blocks where the input lies. The interpreter then only stores results, so
// its buffers need room only for a block's outputs.
StripBlocks as_viewed(StripBlocks blocks) {
  blocks.is_viewed = true;
  blocks.shape.capacity = blocks.outputs_per_block;
  return blocks;
}

Partition cut_into_parts(const Computation& computation, const Strips& strips, size_t strip_bytes) {
  const Problem& problem = computation.problem;
  const int64_t steps = strips.reduced.steps();
  // Parts change the order of the arithmetic. So with batch invariance, every row is cut as it
  // would be if it were the only one.
  const bool is_alone = problem.is_batch_invariant && !strips.has_columns();
  const int64_t strip_count = is_alone ? 1 : strips.kept.steps();
  const int64_t work =
      is_alone ? work_of(problem, problem.layout.reduced_count()) : computation.work;
  if (strip_count >= ReduceTuning::kFewStrips || work < ReduceTuning::kLeastWorkForParts)
    return {steps, steps};
  int64_t tasks = std::min(ReduceTuning::kWantedTasks, work / ThreadTuning::kWorkPerTask);
  if (!is_alone) tasks = std::min<int64_t>(tasks, ReduceTuning::kMostPartialBytes / strip_bytes);
  return {steps, divide_up(steps, std::max<int64_t>(tasks / strip_count, 1))};
}

std::array<Route, kMaxOperands> routes_of(std::span<const ReduceOp> ops) {
  std::array<Route, kMaxOperands> routes;
  for (size_t result = 0; result < ops.size(); ++result)
    routes[result].is_summed = adds_up(ops[result]);
  return routes;
}

StripBlocks choose_blocks(const ReduceProblem& problem, const Computation& computation,
                          const ConsumerNeeds& needs) {
  const Layout& layout = problem.layout;
  int longest_transposed = 0;
  bool has_costly_states = false;
  for (int output = 0; output < problem.output_count; ++output) {
    const Reducer& reducer =
        *computation.kernels.reducer(problem.ops[output], result_type(computation, needs, output));
    longest_transposed = std::max(longest_transposed, reducer.longest_transposed_row);
    has_costly_states |= reducer.of_columns != nullptr;
  }
  const bool is_transposed = layout.reduced_count() <= longest_transposed &&
                             !problem.is_batch_invariant && layout.kept_count() >= kChunk;
  const StripBlocks blocks =
      is_transposed || suits_columns(layout, problem.primary_input)
          ? choose_reduced_columns(computation, needs,
                                   has_costly_states ? kTallestWholeColumn : kReadStreams)
          : choose_reduced_rows(computation, needs);
  return choose_compact_blocks(problem, blocks,
                               computation.code.block_capacity(ReduceTuning::kBlockElements),
                               std::max(longest_transposed, ReduceTuning::kLongestTransposedRow))
      .value_or(blocks);
}

}  // namespace

StripBlocks choose_reduced_columns(const Computation& computation, const ConsumerNeeds& needs,
                                   int least_rows) {
  const Layout& layout = computation.problem.layout;
  const int kept_axis = layout.kept_rank - 1;
  const int last = layout.rank - 1;
  const int64_t outputs = layout.extent[kept_axis];
  const bool is_viewed = can_view(computation, needs, last, kept_axis, outputs);
  const int elements = is_viewed ? viewed_elements(computation.problem)
                                 : computation.code.block_capacity(ReduceTuning::kBlockElements);
  const auto strip_columns =
      static_cast<int>(std::min<int64_t>(outputs, ReduceTuning::kStripColumns));
  const auto rows = static_cast<int>(
      std::min<int64_t>(least_rows, std::max<int64_t>(layout.extent[last], kReadStreams)));
  const int widest = std::max(elements / rows / kChunk, 1) * kChunk;
  StripBlocks blocks = blocks_of_columns(layout, elements, std::min(strip_columns, widest));
  // A strip of several blocks reads longer runs, which pays only if it has rows to go on to.
  if (layout.extent[last] > blocks.step) blocks.outputs_per_strip = strip_columns;
  return is_viewed ? as_viewed(blocks) : blocks;
}

StripBlocks choose_reduced_rows(const Computation& computation, const ConsumerNeeds& needs) {
  const Problem& problem = computation.problem;
  const StripBlocks evaluated = blocks_of_kept_rows(
      problem.layout, computation.code.block_capacity(ReduceTuning::kBlockElements));
  const BlockShape& shape = evaluated.shape;
  const bool is_viewed = can_view(computation, needs, shape.row_axis, shape.column_axis,
                                  problem.layout.extent[shape.column_axis]);
  return is_viewed ? as_viewed(blocks_of_kept_rows(problem.layout, viewed_elements(problem)))
                   : evaluated;
}

ReducePlan plan_reduce(const Target& target, const ReduceProblem& problem) {
  const Layout& layout = problem.layout;
  const Computation computation(target, problem);
  const int64_t work = computation.work;
  const std::span<const ReduceOp> ops(problem.ops, problem.output_count);
  const ConsumerNeeds needs{.keeps_stored_dtype = reduces_as_stored(computation, ops)};
  const Strips strips(layout, choose_blocks(problem, computation, needs));
  const Traffic traffic{
      .work = work,
      .may_bypass_cache = layout.reduced_count() <= ReduceTuning::kLongestWithLargeOutput};

  const int outputs_per_strip = strips.blocks.outputs_per_strip;
  const int64_t strip_count = strips.kept.steps();
  const Reductions reductions(computation, needs, ops, outputs_per_strip);
  const Partition parts = cut_into_parts(computation, strips, reductions.bytes());
  const Partition strip_tasks = cut_into_tasks(strip_count, work);
  const int64_t partials = strip_count * parts.count();
  return {.problem = problem,
          .evaluator = {computation, strips.blocks.shape, needs,
                        choose_cache_policy(target, computation, traffic)},
          .routes = routes_of(ops),
          .strips = strips,
          .reductions = reductions,
          .parts = parts,
          .strip_tasks = strip_tasks,
          .launch = plan_launch(target, parts.count() > 1 ? partials : strip_tasks.count(), work),
          .merge_launch = plan_launch(target, strip_count, partials * outputs_per_strip)};
}

std::string_view method_of(const ReducePlan& plan) {
  const bool has_parts = plan.parts.count() > 1;
  if (plan.strips.has_columns()) return has_parts ? "reduce columns in parts" : "reduce columns";
  return has_parts ? "reduce rows in parts" : "reduce rows";
}

}  // namespace tadwise::cpu
