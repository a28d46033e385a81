// The two launches of fused rows that also sum over the rows. In the first, each team takes many
// rows and leaves its partial sums in scratch memory. The second adds those up.
#include <algorithm>
#include <bit>
#include <memory>

#include "core/rounding.h"
#include "core/simplify.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {
namespace {

// How many groups of blocks the rows are divided among, where a group is the blocks that work on
// one row together. They should all run at once, and their partial sums should stay small.
int64_t summing_groups(const RowWork& work, const HeldRows& held, const KernelSpec& kernel,
                       const tw::RowsGeometry& geometry, int shared_bytes) {
  const LoopNest& nest = work.nest;
  const TeamShape& shape = held.holding.shape;
  const int threads_per_sm =
      std::min(kernel.min_blocks * kernel.max_threads, kRowsTuning.summing_threads_per_sm);
  const int blocks_per_sm =
      std::max(std::min(threads_per_sm / shape.threads(),
                        nest.device().shared_per_block / (shared_bytes + kReservedSharedBytes)),
               1);
  const int64_t group_bytes = shape.teams * geometry.sum_pitch *
                              std::ssize(work.program.sum_outputs) * size_of(work.program.sum_type);
  const int64_t allowed_bytes =
      kRowsTuning.partial_sums_bytes +
      nest.count() / 100 * (nest.input_bytes() + nest.element_size(work.primary));
  // The same number of blocks on each SM keeps the SMs equally busy.
  const int sm_count = nest.device().sm_count;
  const int64_t per_sm =
      std::min<int64_t>(allowed_bytes / group_bytes * shape.parts / sm_count, blocks_per_sm);
  // A cluster must lie within one GPC, so some SMs of each may be left over. This estimates how
  // many are usable, given that a GPC has whole pairs of SMs, and at least 16 SMs on average.
  const int64_t cluster_sms =
      shape.span == tw::Span::cluster ? round_up(divide_up(shape.parts, blocks_per_sm), 2) : 2;
  const int64_t usable_sms = std::max<int64_t>(sm_count - sm_count / 16 * (cluster_sms - 2), 1);
  const int64_t groups =
      per_sm > 0 ? per_sm * usable_sms / shape.parts : allowed_bytes / group_bytes;
  // A team's rows must be a whole number of vectors apart, if they are peeled.
  const int64_t unit = held.vectors.peeled ? std::max(held.vectors.length() / shape.teams, 1) : 1;
  const int64_t all = geometry.row_groups;
  const int64_t least =
      divide_up(all, tw::kMostSummedRows / divide_up(geometry.rows_per_block, shape.teams));
  return std::min(std::max(groups / unit * unit, round_up(least, unit)), all);
}

// Adds the reduction that adds up the teams' partial sums. A Problem is large, so this one is kept
// out of the caller's stack frame.
[[gnu::noinline]] void add_sum_merge(Plan& plan, const RowWork& work,
                                     const tw::RowsGeometry& geometry, LateAddress partials) {
  const LoopNest& nest = work.nest;
  const RowProgram& program = work.program;
  const int sums = static_cast<int>(program.sum_outputs.size());
  const auto merge = std::make_unique_for_overwrite<ReduceProblem>();
  merge->program = &program.scaled_partial_sums;
  merge->is_batch_invariant = false;
  merge->input_count = sums + RowProgram::kSumFactors;
  merge->output_count = sums;
  merge->primary_input = 0;
  Layout& layout = merge->layout;
  layout.slot_count = merge->input_count + sums;
  layout.kept_rank = nest.rank() - nest.kept_rank();
  layout.rank = layout.kept_rank + 1;
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.extent[axis] =
        axis < layout.kept_rank ? nest.extent(nest.kept_rank() + axis) : geometry.sum_teams;
    std::fill_n(layout.stride[axis], layout.slot_count, 0);
  }
  const double scale = program.sum_type == DType::f32 ? tw::kMostSummedRows : 1;
  for (int factor = 0; factor < RowProgram::kSumFactors; ++factor) {
    const double value = factor == 0 ? scale : scale / static_cast<double>(nest.row_count());
    merge->operands[sums + factor] = {
        Source::value, DType::f64, nullptr, std::bit_cast<uint64_t>(value), {}};
  }
  for (int sum = 0; sum < sums; ++sum) {
    const int output = nest.first_output() + program.sum_outputs[sum];
    merge->ops[sum] = ReduceOp::sum;
    merge->operands[sum] = {Source::memory, program.sum_type, nullptr, 0, {}};
    merge->operands[merge->input_count + sum] = nest.operand(output);
    layout.stride[layout.kept_rank][sum] = geometry.sum_pitch;
    for (int axis = 0; axis < layout.kept_rank; ++axis) {
      layout.stride[axis][sum] = layout.count(axis + 1, layout.kept_rank);
      layout.stride[axis][merge->input_count + sum] = nest.stride(nest.kept_rank() + axis, output);
    }
  }
  simplify(*merge, kKeepOrder, true);

  const size_t launch = plan_dependent_reduce(plan, nest.device(), *merge);
  const size_t sum_bytes = geometry.sum_teams * geometry.sum_pitch * size_of(program.sum_type);
  for (int sum = 0; sum < sums; ++sum)
    plan.set_late_operand(launch, sum, {partials.base, partials.offset + sum * sum_bytes});
}

}  // namespace

void add_summing_launches(Plan& plan, const RowWork& work, const HeldRows& held,
                          const KernelSpec& kernel, LaunchShape launch, tw::RowsGeometry geometry) {
  const TeamShape& shape = held.holding.shape;
  const int64_t groups = summing_groups(work, held, kernel, geometry, launch.shared_bytes);
  launch.blocks = groups * shape.parts;
  geometry.sum_teams = groups * shape.teams;
  geometry.prefetch_distance = held.tiling ? groups : groups * geometry.rows_per_block;
  const LateAddress partials =
      plan.add_scratch(work.program.sum_outputs.size() * geometry.sum_teams * geometry.sum_pitch *
                       size_of(work.program.sum_type));
  plan.add_launch(plan.add_kernel(kernel), launch, work.nest, geometry);
  if (held.tiling) held.tiling->add_parameters(plan);
  plan.set_late_address(offsetof(tw::TeamGeometry, partials), partials);
  add_sum_merge(plan, work, geometry, partials);
}

}  // namespace tadwise::cuda
