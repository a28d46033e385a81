// Plans fused rows that go through tiles in shared memory (kernels/access/tile.cuh). A tile holds
// whole rows, and each of those is held by part of a warp.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/tile_choice.h"
#include "cuda/plan/tuning/rows.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

// How many rows interleave, if they are columns in groups without gaps; or 0.
int64_t interleaved_columns(const LoopNest& nest, int primary) {
  const int last = nest.last_axis();
  if (nest.kept_rank() != last || last < 2) return 0;
  const int64_t columns = nest.extent(last - 1);
  return nest.stride(last - 1, primary) == 1 && nest.stride(last, primary) == columns ? columns : 0;
}

// Whether the rows are too short or too odd for vectors.
bool has_awkward_rows(const RowWork& work) {
  const LoopNest& nest = work.nest;
  if (!rows_are_columns(nest, work.primary)) {
    // The more passes there are, the more a peeled row's edges cost. Batch invariance rules peeling
    // out, so it stages any row that a warp can hold.
    const int limit = nest.is_batch_invariant() ? kWarpLanes * kRowsTuning.most_staged_per_lane
                      : work.is_plain()         ? kRowsTuning.staged_row
                                                : kRowsTuning.costly_staged_row;
    return has_short_odd_rows(nest, work.longest_vector, limit);
  }
  const int64_t columns = interleaved_columns(nest, work.primary);
  const bool are_odd = columns % work.longest_vector != 0 ||
                       columns * nest.element_size(work.primary) < kSectorBytes;
  return columns > 0 && nest.row_length() <= kRowsTuning.longest_staged_column &&
         (columns < kRowsTuning.few_columns ||
          (nest.row_length() <= kRowsTuning.short_column && are_odd));
}

// The operands to stage. Outputs with one value for each row, and sums over the rows, take few
// stores anyway. An operand that so many lanes reach in long runs does better without shared
// memory, which then holds more rows of the others.
uint64_t slots_to_stage(const LoopNest& nest, int lanes, bool are_awkward) {
  uint64_t slots = 0;
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    const bool is_small_output =
        slot >= nest.first_output() &&
        (is_row_slot(nest, slot) ||
         nest.program().result(slot - nest.first_output()).op == Op::sum_rows);
    const bool follows_lanes = nest.stride(nest.last_axis(), slot) == 1 &&
                               lanes * nest.element_size(slot) >= kRowsTuning.unstaged_run_bytes &&
                               !are_awkward;
    if (!is_small_output && !follows_lanes) slots |= uint64_t{1} << slot;
  }
  return slots;
}

// How many elements each of so many lanes takes. Few different counts are used, so that a new
// length seldom compiles.
int elements_per_lane(int64_t length, int lanes) {
  const int64_t elements = divide_up(length, lanes);
  return static_cast<int>(elements <= 4 ? elements : round_up(elements, 4));
}

// A tile of whole rows, or nothing if its runs of memory would be too short. Few large tiles fit an
// SM, so it takes more shared memory than usual only for lack of rows or of long runs.
std::optional<Tiling> tile_rows(const RowWork& work, int lanes, bool are_awkward) {
  const LoopNest& nest = work.nest;
  const int teams = kRowsTuning.staging_threads / lanes;
  Tiling one_row(nest, slots_to_stage(nest, lanes, are_awkward));
  one_row.take_whole_rows();
  const int largest = std::min(kRowsTuning.largest_staged_bytes, nest.device().shared_per_block);
  if (one_row.shared_bytes() > largest) return std::nullopt;
  const auto grown_to = [&](int bytes) {
    Tiling tiling = one_row;
    tiling.grow({.bytes = bytes,
                 .least_elements = std::max(teams, kWarpLanes) * nest.row_length(),
                 .rows = int64_t{teams} * tw::kRowsPerSumBatch});
    return tiling;
  };
  for (const auto& [bytes, least_run] : {std::pair(kRowsTuning.staged_bytes, 2 * kSectorBytes),
                                         {2 * kRowsTuning.staged_bytes, kSectorBytes},
                                         {largest, kSectorBytes}}) {
    Tiling tiling = grown_to(std::min(bytes, largest));
    if (tiling.shortest_piece() >= least_run &&
        tiling.rows() >= std::min<int64_t>(teams, nest.row_count()))
      return tiling;
  }
  // The cache makes up for short runs of an input, but not for those of an output.
  Tiling tiling = grown_to(largest);
  const bool is_usable = tiling.shortest_piece() >= kVectorBytes &&
                         tiling.shortest_piece(~nest.memory_inputs()) >= 2 * kSectorBytes;
  return is_usable || are_awkward ? std::optional(tiling) : std::nullopt;
}

// The block's teams take the tile's rows in rounds. This picks the threads that leave the fewest
// teams idle in the last one. Few large tiles fit an SM, so each of those needs more threads.
int choose_threads(const RowWork& work, const Tiling& tiling, int lanes) {
  const int usual = kRowsTuning.staging_threads;
  if (work.sums_rows()) return usual;
  const auto busy_time = [&](int threads) { return round_up(tiling.rows() * lanes, threads); };
  int best = tiling.shared_bytes() > kRowsTuning.staged_bytes ? 2 * usual - kWarpLanes : usual;
  for (int threads = best + kWarpLanes; threads <= 2 * usual; threads += kWarpLanes) {
    if (busy_time(threads) < busy_time(best) - busy_time(best) / 16) best = threads;
  }
  return best;
}

}  // namespace

std::optional<HeldRows> hold_staged_rows(const RowWork& work) {
  const LoopNest& nest = work.nest;
  const bool are_awkward = has_awkward_rows(work);
  const bool gains = are_awkward || transposed_operand(nest, work.primary, kSectorBytes) != kNoSlot;
  if (!gains || !Tiling::is_possible(nest)) return std::nullopt;
  RowVectors vectors = vectors_along_rows(nest, work.primary, 1);
  const RowFitter fitter(work, vectors);
  const int64_t length = nest.row_length();
  const int registers =
      work.sums_rows() ? 2 * kRowsTuning.staged_registers : kRowsTuning.staged_registers;
  // An element of a column needs a register for its offset too.
  const bool are_columns = rows_are_columns(nest, work.primary);
  const int per_lane =
      std::clamp(registers / (fitter.step_registers(Hold::values) + (are_columns ? 1 : 0)), 1,
                 kTileTuning.per_lane);
  const int lanes = std::min(lanes_for_tiled_row(nest, work.primary, per_lane), kWarpLanes);
  const int filling_registers =
      kRowsTuning.most_held_registers / fitter.step_registers(Hold::values);
  const int most_per_lane =
      std::max(per_lane + per_lane / 2, nest.is_batch_invariant() ? 0 : filling_registers);
  if (divide_up(length, lanes) > most_per_lane) return std::nullopt;
  const std::optional<Tiling> tiling = tile_rows(work, lanes, are_awkward);
  if (!tiling) return std::nullopt;
  const int threads = choose_threads(work, *tiling, lanes);

  vectors.loader = tiling->loader(nest.last_axis());
  // A plain program needs no prefetch: of its many blocks on an SM, some always have loads in
  // flight.
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    vectors.loader.operands.at[slot].is_prefetched =
        !work.is_plain() && tiling->is_staged(slot) && !nest.is_same_in_every_row(slot);
  }
  const Holding holding{
      .shape = {.kind = tw::Team::part_of_warp, .lanes = lanes, .teams = threads / lanes},
      .hold = Hold::values,
      .held_steps = elements_per_lane(length, lanes)};
  ThreadBudget budget =
      fitter.budget(holding, holding.held_steps * fitter.step_registers(Hold::values) +
                                 kRowsTuning.spare_registers + kRowsTuning.extra_registers);
  budget.max_threads = (work.sums_rows() ? 1 : 2) * kRowsTuning.staging_threads;
  const bool deals_rows = !are_columns && length % 2 == 1 &&
                          lanes >= kRowsTuning.least_dealt_lanes && lanes < kWarpLanes;
  return HeldRows{.vectors = vectors,
                  .holding = holding,
                  .first_unroll = holding.held_steps,
                  .later_unroll = fitter.later_unroll(holding),
                  .budget = budget,
                  .tiling = tiling,
                  .deals_rows = deals_rows};
}

}  // namespace tadwise::cuda
