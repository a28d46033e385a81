// Plans a program of rows: chooses how they are held, and launches kernels/rows/rows.cuh on all of
// them or on slices.
#include <algorithm>
#include <memory>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tile_choice.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {
namespace {

// The shared memory that any block may take without asking for more.
constexpr int kUsualSharedBytes = 48 * 1024;
// A sum of values from 16 bits or fewer is scaled by the reciprocal of this, so that it cannot
// overflow in a row of up to this length (kernels/collective/sums.cuh).
constexpr int kLongestNarrowSum = 1 << 16;

// Whether the threads would use only a small share of each sector that they read of a transposed
// operand. The fallback reads that operand twice, but in its own order.
bool is_better_in_two_passes(const RowWork& work) {
  const LoopNest& nest = work.nest;
  if (nest.count() < kRowsTuning.least_unfused_count) return false;
  const int slot = transposed_operand(nest, work.primary, kSectorBytes);
  if (slot == kNoSlot) return false;
  const int64_t stride = std::abs(nest.stride(nest.fastest_axis(work.primary), slot));
  return stride == 1 || stride > std::max(nest.element_size(slot), kRowsTuning.cached_stride);
}

std::optional<HeldRows> choose_holding(const RowWork& work) {
  std::optional<HeldRows> held = hold_staged_rows(work);
  if (held) return held;
  if (is_better_in_two_passes(work)) return std::nullopt;
  if (!rows_are_columns(work.nest, work.primary)) {
    held = work.sums_rows() ? hold_summed_rows(work) : hold_rows(work);
  } else if (!work.sums_rows()) {
    held = hold_columns(work);
  }
  // A plan that holds steps in shared memory has checked how much it takes. Any other must fit its
  // merges into the usual amount.
  if (held && held->holding.shared_slot == kNoSlot &&
      merge_storage_bytes(work, held->vectors, held->holding) > kUsualSharedBytes)
    held.reset();
  return held;
}

// How many steps exist in every thread, and so need no test against the row's end. Few different
// counts are used, so that a new row length seldom needs a new kernel.
int whole_steps(const HeldRows& held) {
  const Holding& holding = held.holding;
  const int64_t lanes = holding.shape.lanes;
  const int64_t earlier_parts =
      (holding.shape.parts - 1) * lanes * (holding.held_steps + holding.shared_steps);
  // A peeled row may have one vector less.
  const int64_t whole =
      (held.vectors.steps - (held.vectors.peeled ? 1 : 0) - earlier_parts) / lanes;
  // With no tests between the steps, the assembler delays loads in order to save registers. Rows in
  // a cluster have too few blocks to make up for that, so they keep all their tests.
  if (holding.shape.span == tw::Span::cluster && !held.vectors.by_column) return 0;
  const int most = holding.held_steps;
  if (whole >= most && !held.tiling) return most;
  const int usual = most - (most > 6 || (held.tiling && most > 4) ? 4 : 1);
  return whole >= usual ? usual : 0;
}

// Whether a block should have the second-level cache fetch a later row. Small blocks need not,
// since they are so many that some always have loads in flight. Nor do the largest clusters if they
// load a weight with the row, since that cache limits their speed, and not memory.
bool prefetches(const RowWork& work, const TeamShape& shape) {
  if (shape.kind != tw::Team::block) return false;
  if (work.sums_rows()) return true;
  const bool is_limited_by_cache =
      shape.parts > kRowsTuning.small_cluster && work.first_load_count() > 1;
  return work.nest.row_length() * work.nest.element_size(work.primary) >=
             kRowsTuning.prefetched_row_bytes &&
         !is_limited_by_cache;
}

tw::RowsConfig config_of(const RowWork& work, const HeldRows& held) {
  const Holding& holding = held.holding;
  const bool has_fixed_lanes = held.tiling || (held.vectors.by_column && holding.shape.lanes == 1);
  return {.team = team_config(held.vectors, holding.shape),
          .hold = holding.hold,
          .held_steps = holding.held_steps,
          .whole_steps = whole_steps(held),
          .first_unroll = held.first_unroll,
          .later_unroll = held.later_unroll,
          .is_long = work.nest.row_length() > kLongestNarrowSum,
          .loads_ahead = held.loads_ahead,
          .loads_early = work.loads_early,
          .shared_slot = holding.shared_slot,
          .deals_rows = held.deals_rows,
          .fixed_lanes = has_fixed_lanes ? holding.shape.lanes : 0};
}

void plan_whole_rows(Plan& plan, const LoopNest& nest, int primary) {
  const RowWork work(nest, primary);
  std::optional<HeldRows> chosen = choose_holding(work);
  if (!chosen) fail(TADWISE_INTERNAL_ERROR, "the rows do not fit the GPU");
  HeldRows& held = *chosen;
  const Holding& holding = held.holding;
  const TeamShape& shape = holding.shape;
  RowVectors& vectors = held.vectors;
  if (prefetches(work, shape) && !held.loads_ahead)
    mark_prefetched(nest, nest.kept_rank(), vectors.loader);
  const KernelSpec kernel = make_kernel(nest, vectors.loader, config_of(work, held), held.budget);

  const int merge_storage = merge_storage_bytes(work, vectors, holding);
  const int64_t rows_per_block = held.tiling ? held.tiling->rows() : shape.teams;
  tw::RowsGeometry geometry{
      team_geometry(nest, vectors, shape,
                    int64_t{shape.lanes} * (holding.held_steps + holding.shared_steps)),
      rows_per_block,
      /*row_groups=*/held.tiling ? held.tiling->tiles(0, nest.kept_rank())
                                 : divide_up(vectors.total_teams, shape.teams),
      /*merge_bytes=*/merging_bytes(vectors, shape, work.program.holding(holding.hold).state_bytes),
      /*shared_steps=*/holding.shared_steps,
      /*shared_steps_byte=*/merge_storage,
      /*sum_teams=*/0,
      /*sum_pitch=*/round_up(nest.row_length(), 4)};
  geometry.prefetch_distance =
      divide_up(kRowsTuning.prefetch_bytes, nest.row_length() * std::max(nest.input_bytes(), 1));
  LaunchShape launch =
      team_launch(vectors, shape,
                  merge_storage + holding.shared_steps * shared_step_bytes(nest, vectors, holding));
  if (held.tiling) {
    launch.blocks = geometry.row_groups;
    launch.shared_bytes = static_cast<int>(held.tiling->shared_bytes());
    geometry.prefetch_distance = divide_up(geometry.prefetch_distance, rows_per_block);
  }
  if (work.sums_rows()) return add_summing_launches(plan, work, held, kernel, launch, geometry);
  plan.add_launch(plan.add_kernel(kernel), launch, nest, geometry);
  if (held.tiling) held.tiling->add_parameters(plan);
}

// Whether a block can hold the row even with only one element in each thread. This quick test lets
// `cluster_for_rows` answer without planning, which matters to small calls: most of their
// time is spent on the host.
bool surely_fits_a_block(const RowsProblem& problem) {
  const Layout& layout = problem.layout;
  const RowProgram& program = row_program_of(*problem.program);
  return layout.stride[layout.rank - 1][problem.primary] == 1 &&
         layout.reduced_count() <= kRowsTuning.most_threads && program.sum_outputs.empty() &&
         layout.count(0, layout.rank) < kRowsTuning.least_unfused_count &&
         2 * kWarpLanes * program.with_values.state_bytes <= kUsualSharedBytes;
}

// Makes `slice`, which is a copy of `whole`, cover up to `count` coordinates of the outermost
// axis, starting at `first`.
void set_slice(RowsProblem& slice, const RowsProblem& whole, int64_t first, int64_t count) {
  const Layout& layout = whole.layout;
  slice.layout.extent[0] = std::min(count, layout.extent[0] - first);
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    slice.operands[slot] = whole.operands[slot];
    slice.operands[slot].advance(first * layout.stride[0][slot]);
  }
}

// Calls `visit` with the problem's loop nest. But 64-bit offsets take the registers that would hold
// a row. So if a few slices of the outermost axis can each do with 32-bit offsets, it calls `visit`
// with each slice instead.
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
  if (surely_fits_a_block(problem)) return 1;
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
