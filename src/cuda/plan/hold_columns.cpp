// Plans fused rows that are columns in memory. They are held side by side, each by one thread, by
// the lanes of a block, or by a cluster.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {
namespace {

// Completes a way of holding columns with its budget of registers. A thread loads all its steps at
// once, and has a state for each column of its vector.
HeldRows with_column_budget(const RowWork& work, const RowVectors& vectors,
                            const Holding& holding) {
  const RowFitter fitter(work, vectors);
  const bool holds_inputs = holding.hold != Hold::values;
  const int held_registers = holding.held_steps * fitter.step_registers(holding.hold);
  const int state_registers = holds_inputs ? 0 : vectors.length() * work.program.real_size;
  int registers =
      held_registers + state_registers + kRowsTuning.spare_registers + kRowsTuning.extra_registers;
  if (holds_inputs && held_registers <= kRowsTuning.three_block_registers)
    registers = std::min(registers, kRegistersPerSm / (3 * kRowsTuning.threads));
  return {vectors, holding, holding.held_steps, fitter.later_unroll(holding),
          fitter.budget(holding, registers)};
}

// Gives each thread whole columns, if they are short enough. It then has no states to merge with
// other threads, which is worth taking a shorter vector for.
std::optional<HeldRows> hold_in_single_threads(const RowWork& work) {
  const LoopNest& nest = work.nest;
  const int primary = work.primary;
  int longest = work.longest_vector;
  const int64_t length = nest.row_length();
  const int per_word = std::max(4 / nest.element_size(primary), 1);
  if (length > kRowsTuning.short_column) return std::nullopt;
  const RowVectors singles = vectors_across_columns(nest, primary, 1, {});
  const int64_t column_registers = length * RowFitter(work, singles).step_registers(Hold::values);
  if (column_registers * per_word > kRowsTuning.most_held_registers) return std::nullopt;
  while (longest > per_word && column_registers * longest > kRowsTuning.held_registers)
    longest /= 2;
  const TailPolicy striped{tw::Tail::striped, kRowsTuning.least_striped_vectors};
  RowVectors vectors = vectors_across_columns(nest, primary, longest, striped);
  // Striped 16-bit elements are loaded singly, so a longer column has enough in flight by itself.
  if (vectors.loader.tail == tw::Tail::striped && per_word == 2) {
    const int shorter = length <= kRowsTuning.striped_column_of_halves ? std::min(longest, 4) : 1;
    vectors = vectors_across_columns(nest, primary, shorter, striped);
  }
  // Unless each step of the columns starts on a sector, neighbouring blocks share the sectors at
  // their ends. Blocks are then made wide, so that there are fewer such ends.
  const bool is_aligned =
      has_pitch_of(nest, primary, kSectorBytes) || vectors.total_teams < nest.device().threads();
  const int teams = is_aligned ? kCommonTuning.small_team_block : kRowsTuning.threads;
  return with_column_budget(work, vectors,
                            {.shape = {.kind = tw::Team::column, .teams = teams},
                             .hold = Hold::values,
                             .held_steps = round_held_steps(length)});
}

// Chooses how several lanes share each column. Lanes merge through shared memory, so beyond a few,
// fewer are better. A whole number of blocks should fill an SM's registers, or the SM has
// too few loads in flight.
class ColumnPlanner {
 public:
  ColumnPlanner(const RowWork& work, const RowVectors& vectors)
      : work_(work), nest_(work.nest), vectors_(vectors) {}

  [[nodiscard]] std::optional<Holding> choose() const {
    std::optional<Holding> holding = first_that_fits();
    if (!holding) return std::nullopt;
    // Short columns leave threads over, which take more columns.
    TeamShape& shape = holding->shape;
    while (2 * shape.threads() <= kRowsTuning.threads && shape.teams < vectors_.total_teams)
      shape.teams *= 2;
    return holding;
  }

 private:
  [[nodiscard]] std::optional<Holding> first_that_fits() const {
    if (const auto holding = in_block()) return holding;
    if (!work_.is_worth_a_cluster()) return std::nullopt;
    if (const auto holding = in_cluster_with_shared_memory()) return holding;
    return fitter_.smallest_hold() == Hold::inputs ? in_cluster_as_inputs()
                                                   : in_cluster_as_values();
  }

  [[nodiscard]] int largest_cluster() const { return nest_.device().max_cluster; }
  [[nodiscard]] bool has_whole_sectors() const {
    return has_pitch_of(nest_, vectors_.primary, kSectorBytes);
  }
  [[nodiscard]] int widest_columns() const {
    return kRowsTuning.widest_column_bytes / work_.program.real_size;
  }
  [[nodiscard]] int teams_for(int columns) const {
    return vectors_.adjacent_teams(columns, std::min(2 * columns - 1, widest_columns()));
  }
  [[nodiscard]] int usual_steps() const {
    return fitter_.steps_in(
        vectors_.steps > 128 ? kRowsTuning.most_held_registers : kRowsTuning.held_registers,
        Hold::values);
  }
  // The factor, 1 or 2, by which a block can take fewer columns and still read long enough runs.
  [[nodiscard]] int narrowing() const {
    return nest_.element_size(vectors_.primary) >= 4 && teams_ % 2 == 0 ? 2 : 1;
  }

  // How many columns a block takes. Blocks that share the sectors at their edges should be as wide
  // as a cluster can hold.
  [[nodiscard]] int block_columns() const {
    if (has_whole_sectors()) return kRowsTuning.block_columns;
    const RowFitter fitter(work_, vectors_);
    const int64_t capacity = int64_t{largest_cluster()} * kRowsTuning.threads *
                             kRowsTuning.most_held_registers /
                             fitter.step_registers(fitter.smallest_hold()) * vectors_.length();
    return std::clamp(power_of_two_below(capacity / vectors_.steps), kRowsTuning.block_columns,
                      widest_columns());
  }

  // A thread may hold many small steps only in a wide block. Few columns need many lanes instead,
  // to make up a long run of memory.
  [[nodiscard]] int most_steps() const {
    return 2 * teams_ * vectors_.length() >= kRowsTuning.block_columns ? 64 : 32;
  }

  [[nodiscard]] std::optional<Holding> in_block() const {
    const int64_t parts = fitter_.parts_within({usual_steps(), lanes_, 1}, Hold::values, teams_);
    if (parts == 0) return std::nullopt;
    return fitter_.with_fewest_lanes(parts, usual_steps(), Hold::values, teams_);
  }

  // Returns the input whose steps may be held in shared memory, or kNoSlot. It must be the only one
  // in memory that varies along a column, and be aligned, since it is
  // copied there in whole vectors.
  [[nodiscard]] int slot_for_shared_memory() const {
    int found = kNoSlot;
    for (int slot = 0; slot < nest_.input_count(); ++slot) {
      if (!nest_.in_memory(slot) || is_row_slot(nest_, slot)) continue;
      if (found != kNoSlot || nest_.is_table(slot)) return kNoSlot;
      found = slot;
    }
    const bool suits = found != kNoSlot && largest_cluster() > 1 &&
                       vectors_.loader.operands.at[found].access == Access::aligned &&
                       vectors_.length() == kRowsTuning.column_vector &&
                       nest_.element_size(found) <= 4 && work_.program.real_size == 4 &&
                       work_.is_cheap_to_repeat();
    return suits ? found : kNoSlot;
  }

  // Whether holding some steps in shared memory pays. Such steps are evaluated again in each pass,
  // as held inputs are anyway. That is worth it once registers alone would need more blocks, unless
  // neighbouring blocks share sectors.
  [[nodiscard]] bool gains_by_shared_memory() const {
    const Hold hold = fitter_.smallest_hold();
    const HoldingLimits in_registers =
        hold == Hold::inputs
            ? HoldingLimits{fitter_.steps_in(kRowsTuning.most_held_registers, hold), lanes_, 2}
            : HoldingLimits{fitter_.steps_in(kRowsTuning.three_block_registers, hold), lanes_,
                            largest_cluster()};
    return fitter_.parts_within(in_registers, hold, teams_) == 0 && has_whole_sectors();
  }

  // An SM idles while a block's cluster merges, unless it has other blocks to run. Holding some
  // steps in shared memory leaves it the registers for more blocks. This takes the first candidate
  // that leaves room in shared memory for its blocks on each SM.
  [[nodiscard]] std::optional<Holding> in_cluster_with_shared_memory() const {
    const int slot = slot_for_shared_memory();
    if (slot == kNoSlot || !gains_by_shared_memory()) return std::nullopt;
    struct Candidate {
      int registers;
      int blocks_per_sm;
      int parts;
      int narrowing;
    };
    const int usual = kRowsTuning.held_registers;
    const int most = kRowsTuning.most_held_registers;
    const int small = kRowsTuning.small_cluster;
    const int largest = largest_cluster();
    const int shared_per_sm = nest_.device().shared_per_block - kRowsTuning.spared_shared_bytes;
    for (const Candidate& candidate : {Candidate{usual, 3, std::min(small / 2, largest), 1},
                                       {usual, 3, std::min(small, largest), 1},
                                       {usual, 3, largest, 1},
                                       {most, 2, largest, 1},
                                       {most, 2, largest, narrowing()}}) {
      const TeamShape shape{.kind = tw::Team::column,
                            .span = tw::Span::cluster,
                            .lanes = lanes_ * candidate.narrowing,
                            .teams = teams_ / candidate.narrowing,
                            .parts = candidate.parts};
      const int held_steps = fitter_.steps_in(candidate.registers, Hold::inputs);
      const int64_t shared_steps =
          std::max<int64_t>(divide_up(vectors_.steps, shape.parts * shape.lanes) - held_steps, 0);
      const Holding holding{shape, Hold::inputs, held_steps, static_cast<int>(shared_steps), slot};
      const int64_t block_bytes = kReservedSharedBytes +
                                  merge_storage_bytes(work_, vectors_, holding) +
                                  shared_steps * shared_step_bytes(nest_, vectors_, holding);
      if (block_bytes * candidate.blocks_per_sm > shared_per_sm) continue;
      // Too few columns to fill the GPU finish sooner in more blocks, with registers alone.
      if (divide_up(vectors_.total_teams, shape.teams) * shape.parts < nest_.device().sm_count)
        break;
      return holding;
    }
    return std::nullopt;
  }

  // A thread that holds inputs needs fewer registers for fewer steps. So a block keeps its lanes,
  // and the steps shrink to what the cluster needs.
  [[nodiscard]] std::optional<Holding> in_cluster_as_inputs() const {
    const int most = fitter_.steps_in(kRowsTuning.most_held_registers, Hold::inputs) / 4 * 4;
    const int for_three_blocks =
        fitter_.steps_in(kRowsTuning.three_block_registers, Hold::inputs) / 4 * 4;
    const int small = kRowsTuning.small_cluster;
    for (const HoldingLimits& limits : {HoldingLimits{most, lanes_, small},
                                        {for_three_blocks, lanes_, largest_cluster()},
                                        {most, 2 * lanes_, small}}) {
      const int64_t least = fitter_.parts_within(limits, Hold::inputs, teams_);
      if (least == 0) continue;
      const int64_t parts =
          least > small ? least : std::min(power_of_two_above(least), largest_cluster());
      const int steps = round_held_steps(divide_up(vectors_.steps, parts * limits.lanes));
      return fitter_.with_fewest_lanes(parts, steps, Hold::inputs, teams_);
    }
    return std::nullopt;
  }

  // Tries a larger cluster, then a larger block, and last a block of half as many columns.
  [[nodiscard]] std::optional<Holding> in_cluster_as_values() const {
    const bool loads_in_place = nest_.input_count() == 1 && work_.program.real_size == 4 &&
                                vectors_.length() == kRowsTuning.column_vector &&
                                work_.program.with_values.passes.back().cost <= 1;
    const int most = fitter_.steps_in(
        loads_in_place ? kRowsTuning.most_column_registers : kRowsTuning.most_held_registers,
        Hold::values);
    const int small = kRowsTuning.small_cluster;
    for (const HoldingLimits& limits : {HoldingLimits{most, lanes_, small},
                                        {most, lanes_, largest_cluster()},
                                        {most, 2 * lanes_, small},
                                        {most, 2 * narrowing() * lanes_, small}}) {
      if (const int64_t parts = fitter_.parts_within(limits, Hold::values, teams_))
        return fitter_.with_fewest_lanes(parts, most, Hold::values,
                                         limits.lanes > 2 * lanes_ ? teams_ / 2 : teams_);
    }
    return std::nullopt;
  }

  const RowWork& work_;
  const LoopNest& nest_;
  const RowVectors& vectors_;
  const int teams_ = teams_for(block_columns());    // of a usual block
  const int lanes_ = kRowsTuning.threads / teams_;  // of each of those teams
  const RowFitter fitter_{work_, vectors_, most_steps()};
};

}  // namespace

std::optional<HeldRows> hold_columns(const RowWork& work) {
  if (auto held = hold_in_single_threads(work)) return held;
  const RowVectors vectors = vectors_across_columns(
      work.nest, work.primary, std::min(work.longest_vector, kRowsTuning.column_vector), {});
  const std::optional<Holding> holding = ColumnPlanner(work, vectors).choose();
  if (!holding) return std::nullopt;
  return with_column_budget(work, vectors, *holding);
}

}  // namespace tadwise::cuda
