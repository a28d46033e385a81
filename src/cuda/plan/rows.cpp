// Plans a program of rows: chooses how they are held, and launches kernels/rows/rows.cuh on all of
// them or on slices.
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

// The shared memory that any block may take without asking for more.
constexpr int kUsualSharedBytes = 48 * 1024;

std::optional<HeldRows> choose_holding(const RowWork& work) {
  if (const auto staged = hold_staged_rows(work)) return staged;
  std::optional<HeldRows> held =
      rows_are_columns(work.nest, work.primary) ? hold_columns(work) : hold_rows(work);
  if (held && held->holding.shared_steps == 0 &&
      merge_storage_bytes(work, held->vectors, held->holding) > kUsualSharedBytes)
    return std::nullopt;
  return held;
}

// How many of its steps every thread has. Few different counts are used, so that a new row length
// seldom compiles.
int whole_steps(const HeldRows& held) {
  const Holding& holding = held.holding;
  const int64_t lanes = holding.shape.lanes;
  const int64_t earlier_parts =
      (holding.shape.parts - 1) * lanes * (holding.held_steps + holding.shared_steps);
  // A peeled row may have one vector less.
  const int64_t whole =
      (held.vectors.steps - (held.vectors.peeled ? 1 : 0) - earlier_parts) / lanes;
  if (knob("K_NOWHOLE", holding.shape.span == tw::Span::cluster && !held.vectors.by_column))
    return 0;
  const int most = holding.held_steps;
  if (whole >= most && held.staged_rows == 0) return most;
  const int usual = most - (most > 6 || (held.staged_rows > 0 && most > 4) ? 4 : 1);
  return whole >= usual ? usual : 0;
}

// How many groups of blocks share the rows that they sum over. They should all run at once, and
// their partial sums should stay small.
int64_t summing_groups(const RowWork& work, const HeldRows& held, const KernelSpec& kernel,
                       const tw::RowsGeometry& geometry, int shared_bytes) {
  const LoopNest& nest = work.nest;
  const TeamShape& shape = held.holding.shape;
  const int threads_per_sm = std::min(kernel.min_blocks * kernel.max_threads,
                                      knob("K_SUMTHREADS", kRowsTuning.summing_threads_per_sm));
  const int blocks_per_sm =
      std::max(std::min(threads_per_sm / shape.threads(),
                        nest.device().shared_per_block / (shared_bytes + kReservedSharedBytes)),
               1);
  const int64_t group_bytes = shape.teams * geometry.sum_pitch *
                              std::ssize(work.program.sum_outputs) * size_of(work.program.sum_type);
  const int64_t allowed_bytes =
      kRowsTuning.partial_sums_bytes +
      nest.count() / 100 * (nest.input_bytes() + nest.element_size(work.primary));
  // A whole number on each SM keeps them equally busy.
  const int sm_count = nest.device().sm_count;
  const int64_t per_sm =
      std::min<int64_t>(allowed_bytes / group_bytes * shape.parts / sm_count, blocks_per_sm);
  // A cluster lies within one group of SMs. A group has whole pairs of them, and at least 16 on
  // average.
  const int64_t cluster_sms =
      shape.span == tw::Span::cluster ? round_up(divide_up(shape.parts, blocks_per_sm), 2) : 2;
  const int64_t usable_sms = std::max<int64_t>(sm_count - sm_count / 16 * (cluster_sms - 2), 1);
  int64_t groups = per_sm > 0 ? per_sm * usable_sms / shape.parts : allowed_bytes / group_bytes;
  groups = knob("K_GROUPS", groups);
  // A team's rows must be a whole number of vectors apart, if they are peeled.
  const int64_t unit = held.vectors.peeled ? std::max(held.vectors.length() / shape.teams, 1) : 1;
  const int64_t all = divide_up(nest.row_count(), geometry.rows_per_block);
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

// Whether a block should have the cache fetch a later row. Small blocks are so many that some
// always have loads in flight. And the largest clusters that load a weight with the row are limited
// by that cache, and not by memory.
bool prefetches(const RowWork& work, const TeamShape& shape) {
  if (shape.kind != tw::Team::block) return false;
  if (work.sums_rows()) return true;
  const bool is_limited_by_cache =
      shape.parts > kRowsTuning.small_cluster && work.first_load_count() > 1;
  return work.nest.row_length() * work.nest.element_size(work.primary) >=
             kRowsTuning.prefetched_row_bytes &&
         !is_limited_by_cache;
}

void plan_whole_rows(Plan& plan, const LoopNest& nest, int primary) {
  const RowWork work(nest, primary);
  const HeldRows held = choose_holding(work).value();
  const auto& [vectors, holding, first_unroll, budget, staged_rows, loads_ahead] = held;
  const TeamShape& shape = holding.shape;
  const tw::RowsConfig config{
      .team = team_config(vectors, shape),
      .hold = holding.hold,
      .held_steps = holding.held_steps,
      .whole_steps = whole_steps(held),
      .first_unroll = first_unroll,
      .later_unroll = RowFitter(work, vectors).later_unroll(holding.held_steps),
      .is_long = nest.row_length() > 65536,
      .loads_ahead = held.loads_ahead,
      .loads_early = work.loads_early,
      .shared_slot = holding.shared_slot,
      .is_staged = staged_rows > 0,
      .fixed_lanes = staged_rows > 0 || (vectors.by_column && shape.lanes == 1) ? shape.lanes : 0};
  tw::LoaderConfig loader = vectors.loader;
  if (knob("K_PF", prefetches(work, shape)) > 0 && !held.loads_ahead)
    mark_prefetched(nest, nest.kept_rank(), loader);
  for (int slot = 0; work.sums_rows() && staged_rows == 0 && slot < nest.input_count(); ++slot) {
    loader.operands.at[slot].is_weight = nest.in_memory(slot) && !nest.is_table(slot) &&
                                         !is_row_slot(nest, slot) &&
                                         nest.is_same_in_every_row(slot) && knob("K_WEIGHT", 1);
  }
  const KernelSpec kernel = make_kernel(nest, loader, config, budget);

  const int merge_storage = merge_storage_bytes(work, vectors, holding);
  tw::RowsGeometry geometry{
      team_geometry(nest, vectors, shape,
                    int64_t{shape.lanes} * (holding.held_steps + holding.shared_steps)),
      /*rows_per_block=*/staged_rows > 0 ? staged_rows : shape.teams,
      /*merge_bytes=*/merging_bytes(vectors, shape, work.program.holding(holding.hold).state_bytes),
      /*shared_steps=*/holding.shared_steps,
      /*shared_steps_byte=*/merge_storage,
      /*sum_teams=*/0,
      /*sum_pitch=*/round_up(nest.row_length(), 4)};
  geometry.prefetch_distance = divide_up(knob("K_PF", kRowsTuning.prefetch_bytes / 1024) * 1024LL,
                                         nest.row_length() * std::max(nest.input_bytes(), 1));
  const int64_t staging = staged_rows == 0 ? 0 : staged_bytes(nest, loader, staged_rows);
  LaunchShape launch =
      team_launch(vectors, shape,
                  static_cast<int>(merge_storage + staging) +
                      holding.shared_steps * shared_step_bytes(nest, vectors, holding));
  if (staged_rows > 0) launch.blocks = divide_up(nest.row_count(), staged_rows);
  if (!work.sums_rows()) return plan.add_launch(plan.add_kernel(kernel), launch, nest, geometry);

  const int64_t groups = summing_groups(work, held, kernel, geometry, launch.shared_bytes);
  launch.blocks = groups * shape.parts;
  geometry.sum_teams = groups * shape.teams;
  geometry.prefetch_distance = geometry.sum_teams * knob("K_PF", 1);
  const LateAddress partials =
      plan.add_scratch(work.program.sum_outputs.size() * geometry.sum_teams * geometry.sum_pitch *
                       size_of(work.program.sum_type));
  plan.add_launch(plan.add_kernel(kernel), launch, nest, geometry);
  plan.set_late_address(offsetof(tw::TeamGeometry, partials), partials);
  add_sum_merge(plan, work, geometry, partials);
}

// Makes `slice`, a copy of `whole`, cover up to `count` coordinates of the outermost axis from
// `first`.
void set_slice(RowsProblem& slice, const RowsProblem& whole, int64_t first, int64_t count) {
  const Layout& layout = whole.layout;
  slice.layout.extent[0] = std::min(count, layout.extent[0] - first);
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    slice.operands[slot] = whole.operands[slot];
    slice.operands[slot].advance(first * layout.stride[0][slot]);
  }
}

// Calls `visit` with the problem's loop nest. But 64-bit offsets take the registers that would hold
// a row, so if a few slices need none, it is called with each of those.
template <class Visit>
void for_each_slice(const DeviceProperties& device, const RowsProblem& problem,
                    const Visit& visit) {
  const LoopNest whole(device, problem);
  const int64_t extent = problem.layout.extent[0];
  // An index must fit 32 bits in every slice, and a sum over the rows cannot be cut.
  const auto fits = [&](int slot) {
    return whole.operand(slot).source != Source::index ||
           std::abs(whole.stride(0, slot)) * extent < device.index_limit / 2;
  };
  bool may_slice = whole.wide_index() && row_program_of(*problem.program).sum_outputs.empty();
  for (int slot = 0; may_slice && slot < whole.input_count(); ++slot) may_slice = fits(slot);
  if (!may_slice) return visit(whole);

  const auto slice = std::make_unique<RowsProblem>(problem);  // too large for the stack
  const int64_t most_slices = std::min<int64_t>(kRowsTuning.most_slices, extent / 2);
  for (int64_t slices = 2; slices <= most_slices; slices *= 2) {
    const int64_t count = divide_up(extent, slices);
    set_slice(*slice, problem, 0, count);
    if (LoopNest(device, *slice).wide_index()) continue;
    for (int64_t first = 0; first < extent; first += count) {
      set_slice(*slice, problem, first, count);
      visit(LoopNest(device, *slice));
    }
    return;
  }
  visit(whole);
}

}  // namespace

int cluster_for_rows(const DeviceProperties& device, const RowsProblem& problem) {
  int cluster = 1;
  bool fits = true;
  for_each_slice(device, problem, [&](const LoopNest& nest) {
    const std::optional<HeldRows> held = choose_holding(RowWork(nest, problem.primary));
    fits = fits && held;
    if (held && held->holding.shape.span == tw::Span::cluster)
      cluster = std::max(cluster, static_cast<int>(held->holding.shape.parts));
  });
  return fits ? cluster : 0;
}

void plan_rows(Plan& plan, const DeviceProperties& device, const RowsProblem& problem) {
  for_each_slice(device, problem,
                 [&](const LoopNest& nest) { plan_whole_rows(plan, nest, problem.primary); });
}

}  // namespace tadwise::cuda
