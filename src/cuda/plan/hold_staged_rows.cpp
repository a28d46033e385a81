// Plans fused rows that go through shared memory, as kernels/rows/staging.cuh draws.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/short_rows.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/rows.h"
#include "cuda/plan/tuning/short_rows.h"

namespace tadwise::cuda {
namespace {

// How many rows make up a group (short_rows.h), or 0 if the rows should not be staged.
int64_t rows_per_staged_group(const RowWork& work) {
  const LoopNest& nest = work.nest;
  if (!rows_are_columns(nest, work.primary)) {
    // The more passes there are, the more a peeled row's edges cost. Batch invariance rules peeling
    // out, so it stages any row that a warp can hold.
    const int limit = nest.is_batch_invariant() ? kWarpLanes * kRowsTuning.most_staged_per_lane
                      : work.is_plain()         ? kRowsTuning.staged_row
                                                : kRowsTuning.costly_staged_row;
    return has_short_odd_rows(nest, work.longest_vector, limit) ? 1 : 0;
  }
  const int64_t columns = interleaved_columns(nest, work.primary);
  const bool are_awkward = columns % work.longest_vector != 0 ||
                           columns * nest.element_size(work.primary) < kSectorBytes;
  return columns < kShortRowsTuning.few_columns ||
                 (nest.row_length() <= kRowsTuning.short_column && are_awkward)
             ? columns
             : 0;
}

// Marks the operands that have no gaps as staged. Outputs with one value for each row, and sums
// over the rows, take few stores anyway and are left out.
void stage_operands(const LoopNest& nest, bool is_interleaved, bool prefetches,
                    tw::LoaderConfig& loader) {
  const LoopNest in_memory_order =
      is_interleaved ? nest.with_axis_moved(nest.kept_rank() - 1, nest.last_axis()) : nest;
  const Program& program = nest.program();
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    tw::OperandConfig& operand = loader.operands.at[slot];
    const bool is_input = slot < nest.input_count();
    if (!nest.in_memory(slot) || nest.is_table(slot)) continue;
    if (is_row_slot(nest, slot)) {
      operand.is_staged = is_input && nest.follows_positions(slot, 0, nest.kept_rank());
    } else if (is_input && nest.is_same_in_every_row(slot)) {
      operand.is_staged = operand.is_weight = nest.is_dense(slot, nest.kept_rank());
    } else if (is_input || program.result(slot - nest.first_output()).op != Op::sum_rows) {
      operand.is_staged = in_memory_order.is_dense(slot);
    }
    operand.is_prefetched = operand.is_staged && is_input && !operand.is_weight && prefetches;
  }
}

}  // namespace

int64_t staged_bytes(const LoopNest& nest, const tw::LoaderConfig& loader, int64_t rows) {
  int64_t bytes = 0;
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    const tw::OperandConfig& operand = loader.operands.at[slot];
    if (!operand.is_staged) continue;
    const int64_t elements =
        (operand.is_weight ? 1 : rows) * (is_row_slot(nest, slot) ? 1 : nest.row_length());
    bytes += tw::staging_bytes(static_cast<int>(elements) * nest.element_size(slot));
  }
  return bytes;
}

std::optional<HeldRows> hold_staged_rows(const RowWork& work) {
  const LoopNest& nest = work.nest;
  const int64_t group = rows_per_staged_group(work);
  // Each staged operand has code of its own to copy it, and many take long to compile.
  if (group == 0 || nest.slot_count() > kCommonTuning.many_operands) return std::nullopt;
  RowVectors vectors = vectors_along_rows(nest, work.primary, 1);
  // A plain program needs no prefetch: of its many blocks on an SM, some
  // always have loads in flight.
  stage_operands(nest, group > 1, !work.is_plain(), vectors.loader);
  const int64_t length = nest.row_length();
  // The shared memory that one more row takes. `staged_bytes` rounds up, but by the same amount for
  // 16 rows as for 32, so their difference is exact.
  const int64_t row_bytes = std::max<int64_t>(
      (staged_bytes(nest, vectors.loader, 32) - staged_bytes(nest, vectors.loader, 16)) / 16, 1);
  if (staged_bytes(nest, vectors.loader, group) > kRowsTuning.most_staged_bytes / 2)
    return std::nullopt;

  const RowFitter fitter(work, vectors);
  const int registers =
      work.sums_rows() ? 2 * kRowsTuning.staged_registers : kRowsTuning.staged_registers;
  // An element of an interleaved row needs a register for its offset too.
  const int per_lane =
      std::clamp(registers / (fitter.step_registers(Hold::values) + (group > 1 ? 1 : 0)), 1,
                 kShortRowsTuning.per_lane);
  const int lanes = std::min(lanes_for_short_row(length, group, per_lane), kWarpLanes);
  if (divide_up(length, lanes) > per_lane + per_lane / 2) return std::nullopt;
  const int threads = kRowsTuning.staging_threads;
  const int teams = threads / lanes;

  // A block takes the same number of rows for each of its teams: as many as the wanted shared
  // memory holds, unless fewer spread a small problem over more SMs.
  const int wanted_bytes =
      work.is_plain() ? kRowsTuning.staged_bytes : kRowsTuning.most_staged_bytes;
  const int64_t rounds =
      std::clamp<int64_t>(std::min(wanted_bytes / (teams * row_bytes),
                                   nest.row_count() / (int64_t{teams} * nest.device().sm_count)),
                          1, tw::kRowsPerSumBatch);
  const int64_t rows =
      std::max(std::min(rounds * teams, kRowsTuning.most_staged_bytes / row_bytes) / group,
               int64_t{1}) *
      group;
  if (rows > int64_t{teams} * tw::kRowsPerSumBatch) return std::nullopt;

  const Holding holding{.shape = {.kind = tw::Team::part_of_warp, .lanes = lanes, .teams = teams},
                        .hold = Hold::values,
                        .held_steps = elements_per_lane(length, lanes)};
  ThreadBudget budget =
      fitter.budget(holding, holding.held_steps * fitter.step_registers(Hold::values) +
                                 kRowsTuning.spare_registers + kRowsTuning.extra_registers);
  budget.max_threads = threads;
  const bool deals_rows =
      group == 1 && length % 2 == 1 && lanes >= kRowsTuning.least_dealt_lanes && lanes < kWarpLanes;
  return HeldRows{.vectors = vectors,
                  .holding = holding,
                  .first_unroll = holding.held_steps,
                  .later_unroll = fitter.later_unroll(holding),
                  .budget = budget,
                  .staged_rows = rows,
                  .deals_rows = deals_rows};
}

}  // namespace tadwise::cuda
