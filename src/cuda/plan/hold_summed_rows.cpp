// Plans fused rows whose teams also sum over the rows, as kernels/rows/row_sums.cuh describes. A
// thread then has a sum for each of its elements too. Its team stays on its SM for many rows, so
// few threads with many registers are enough.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {

std::optional<HeldRows> hold_summed_rows(const RowWork& work) {
  const LoopNest& nest = work.nest;
  RowVectors vectors = vectors_along_held_rows(work);
  // Peeling must give a thread the same columns in each of its rows.
  if (vectors.peeled && nest.kept_rank() > 1) return std::nullopt;
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    vectors.loader.operands.at[slot].is_weight = nest.in_memory(slot) && !nest.is_table(slot) &&
                                                 !is_row_slot(nest, slot) &&
                                                 nest.is_same_in_every_row(slot);
  }

  const RowFitter fitter(work, vectors);
  const Hold hold = fitter.smallest_hold();
  const auto steps_in = [&](int registers) {
    return power_of_two_below(
        std::min(fitter.steps_in(registers, hold), kRowsTuning.usual_elements / vectors.length()));
  };
  // Two blocks on an SM overlap their loads with each other's work. A longer row leaves room for
  // only one block, which instead loads its next row ahead if the registers allow that.
  const int few = steps_in(kRowsTuning.summing_registers);
  const bool is_long = vectors.steps > int64_t{few} * kRowsTuning.threads;
  const int steps = is_long ? steps_in(2 * kRowsTuning.summing_registers) : few;
  std::optional<Holding> holding = fitter.in_part_of_warp(steps, hold);
  if (!holding) {
    // With no reduction along the row, its parts need no cluster.
    const int64_t parts = divide_up(vectors.steps, int64_t{steps} * kRowsTuning.threads);
    const bool merges = work.program.with_values.merges > 0;
    if (merges && parts > std::min(nest.device().max_cluster, kRowsTuning.small_cluster))
      return std::nullopt;
    holding = fitter.with_fewest_lanes(parts, steps, hold);
    if (!merges && parts > 1) holding->shape.span = tw::Span::grid;
  }

  const int held = holding->held_steps * fitter.step_registers(hold);
  const int next_row = holding->held_steps * nest.input_bytes() * vectors.length() / 4;
  const int wanted = held + kRowsTuning.summing_spare_registers +
                     (vectors.peeled ? 2 * kRowsTuning.extra_registers : 0);
  ThreadBudget budget = fitter.budget(*holding, 0);
  budget.max_threads =
      std::max(power_of_two_above(holding->shape.threads()), kCommonTuning.small_team_block);
  budget.registers = is_long ? kMostThreadRegisters
                             : std::min(wanted, kRegistersPerSm / (2 * kRowsTuning.threads));
  return HeldRows{.vectors = vectors,
                  .holding = *holding,
                  .first_unroll = holding->held_steps,
                  .later_unroll = fitter.later_unroll(*holding),
                  .budget = budget,
                  .loads_ahead = is_long && held + next_row <= kRowsTuning.loading_ahead_registers};
}

}  // namespace tadwise::cuda
