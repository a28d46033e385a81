// Plans a softmax down columns. Columns are held side by side, each by one thread, by the lanes of
// a block, or by a cluster. Columns that are taller still span the grid.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/held_rows.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/softmax.h"

namespace tadwise::cuda {
namespace {

// A column thread loads all its steps at once, and has a state for each element of its vector.
HeldRows with_column_budget(const LoopNest& nest, const RowVectors& vectors,
                            const Holding& holding) {
  const RowFitter fitter(nest, vectors);
  const bool holds_inputs = holding.hold != Hold::values;
  const int held_registers = holding.held_steps * fitter.step_registers(holding.hold);
  const int state_registers = holds_inputs ? 0 : vectors.length() * real_size(nest);
  int registers = held_registers + state_registers + kSoftmaxTuning.spare_registers +
                  kSoftmaxTuning.extra_registers;
  if (holds_inputs && held_registers <= kSoftmaxTuning.three_block_registers)
    registers = std::min(registers, kRegistersPerSm / (3 * kSoftmaxTuning.threads));
  return {vectors, holding, holding.held_steps, fitter.budget(holding, registers)};
}

// Gives each thread whole columns, if they are short enough. It then merges with no other, which is
// worth a shorter vector.
std::optional<HeldRows> hold_in_single_threads(const LoopNest& nest, int longest) {
  const int primary = nest.first_output();
  const int64_t length = nest.row_length();
  const int per_word = std::max(4 / nest.element_size(primary), 1);
  const int64_t column_registers = length * value_bytes(nest) / 4;
  if (length > kSoftmaxTuning.short_column ||
      column_registers * per_word > kSoftmaxTuning.most_held_registers) {
    return std::nullopt;
  }
  while (longest > per_word && column_registers * longest > kSoftmaxTuning.held_registers)
    longest /= 2;
  const TailPolicy striped{tw::Tail::striped, kSoftmaxTuning.least_striped_vectors};
  RowVectors vectors = vectors_across_columns(nest, primary, longest, striped);
  // Striped 16-bit elements are loaded singly, so a longer column has enough in flight by itself.
  if (vectors.loader.tail == tw::Tail::striped && per_word == 2) {
    const int shorter =
        length <= kSoftmaxTuning.striped_column_of_halves ? std::min(longest, 4) : 1;
    vectors = vectors_across_columns(nest, primary, shorter, striped);
  }
  return with_column_budget(
      nest, vectors,
      {.shape = {.kind = tw::Team::column, .teams = kCommonTuning.small_team_block},
       .hold = Hold::values,
       .held_steps = round_held_steps(length)});
}

// Chooses how several lanes share each column. Lanes merge through shared memory, so beyond a few,
// fewer are better. What a block holds should divide an SM's registers, or the SM has too little in
// flight.
class ColumnPlanner {
 public:
  ColumnPlanner(const LoopNest& nest, tw::SoftmaxForm form, const RowVectors& vectors)
      : nest_(nest), form_(form), vectors_(vectors) {}

  [[nodiscard]] Holding choose() const {
    Holding holding = first_that_fits();
    // Short columns leave threads over, which take more columns.
    TeamShape& shape = holding.shape;
    while (2 * shape.threads() <= kSoftmaxTuning.threads && shape.teams < vectors_.total_teams)
      shape.teams *= 2;
    return holding;
  }

 private:
  [[nodiscard]] Holding first_that_fits() const {
    if (const auto holding = in_block()) return *holding;
    if (const auto holding = in_cluster_with_shared_memory()) return *holding;
    const auto holding =
        fitter_.smallest_hold() == Hold::inputs ? in_cluster_as_inputs() : in_cluster_as_values();
    return holding ? *holding : over_grid();
  }

  [[nodiscard]] int largest_cluster() const { return nest_.device().max_cluster; }
  [[nodiscard]] bool has_whole_sectors() const {
    return has_pitch_of(nest_, vectors_.primary, kSectorBytes);
  }
  [[nodiscard]] int widest_columns() const {
    return kSoftmaxTuning.widest_column_bytes / real_size(nest_);
  }
  [[nodiscard]] int teams_for(int columns) const {
    return vectors_.adjacent_teams(columns, std::min(2 * columns - 1, widest_columns()));
  }
  [[nodiscard]] int usual_steps() const {
    return fitter_.steps_in(
        vectors_.steps > 128 ? kSoftmaxTuning.most_held_registers : kSoftmaxTuning.held_registers,
        Hold::values);
  }
  // By how much a block's columns can be divided, and still make long enough runs of memory.
  [[nodiscard]] int narrowing() const {
    return nest_.element_size(vectors_.primary) >= 4 && teams_ % 2 == 0 ? 2 : 1;
  }

  // How many columns a block takes. Blocks that share the sectors at their edges should be as wide
  // as a cluster can hold.
  [[nodiscard]] int block_columns() const {
    if (has_whole_sectors()) return kSoftmaxTuning.block_columns;
    const RowFitter fitter(nest_, vectors_);
    const int64_t capacity = int64_t{largest_cluster()} * kSoftmaxTuning.threads *
                             kSoftmaxTuning.most_held_registers /
                             fitter.step_registers(fitter.smallest_hold()) * vectors_.length();
    return std::clamp(power_of_two_below(capacity / vectors_.steps), kSoftmaxTuning.block_columns,
                      widest_columns());
  }

  // A thread may hold many small steps only in a wide block. Few columns need many lanes instead,
  // to make up a long run of memory.
  [[nodiscard]] int most_steps() const {
    return 2 * teams_ * vectors_.length() >= kSoftmaxTuning.block_columns ? 64 : 32;
  }

  [[nodiscard]] std::optional<Holding> in_block() const {
    const int64_t parts = fitter_.parts_within({usual_steps(), lanes_, 1}, Hold::values, teams_);
    if (parts == 0) return std::nullopt;
    return fitter_.with_fewest_lanes(parts, usual_steps(), Hold::values, teams_);
  }

  // Shared memory takes the steps of one input, which are copied straight there as whole vectors.
  [[nodiscard]] bool can_use_shared_memory() const {
    for (int slot = 1; slot < nest_.input_count(); ++slot) {
      if (nest_.in_memory(slot)) return false;
    }
    return largest_cluster() > 1 && nest_.input_count() > 0 &&
           vectors_.loader.operands.at[0].access == Access::aligned &&
           vectors_.length() == kSoftmaxTuning.column_vector && nest_.element_size(0) <= 4 &&
           real_size(nest_) == 4 && nest_.program().cost <= kSoftmaxTuning.repeatable_cost;
  }

  // Steps in shared memory are evaluated in each pass, as held inputs are anyway. That pays once
  // registers alone would need more blocks, unless those share sectors.
  [[nodiscard]] bool gains_by_shared_memory() const {
    const Hold hold = fitter_.smallest_hold();
    const HoldingLimits in_registers =
        hold == Hold::inputs
            ? HoldingLimits{fitter_.steps_in(kSoftmaxTuning.most_held_registers, hold), lanes_, 2}
            : HoldingLimits{fitter_.steps_in(kSoftmaxTuning.three_block_registers, hold), lanes_,
                            largest_cluster()};
    return fitter_.parts_within(in_registers, hold, teams_) == 0 && has_whole_sectors();
  }

  // An SM idles while a block's cluster merges, unless it has other blocks. Holding some steps in
  // shared memory leaves it the registers for those.
  [[nodiscard]] std::optional<Holding> in_cluster_with_shared_memory() const {
    if (!can_use_shared_memory() || !gains_by_shared_memory()) return std::nullopt;
    struct Candidate {
      int registers;
      int blocks_per_sm;
      int parts;
      int narrowing;
    };
    const int usual = kSoftmaxTuning.held_registers;
    const int most = kSoftmaxTuning.most_held_registers;
    const int small = kSoftmaxTuning.small_cluster;
    const int largest = largest_cluster();
    const int shared_per_sm = nest_.device().shared_per_block - kSoftmaxTuning.spared_shared_bytes;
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
      const int64_t block_bytes = kReservedSharedBytes +
                                  merging_bytes(vectors_, shape, row_state_bytes(nest_)) +
                                  shared_steps * shared_step_bytes(nest_, vectors_, shape);
      if (block_bytes * candidate.blocks_per_sm > shared_per_sm) continue;
      // Too few columns to fill the GPU finish sooner in more blocks, with registers alone.
      if (divide_up(vectors_.total_teams, shape.teams) * shape.parts < nest_.device().sm_count)
        break;
      return Holding{shape, Hold::inputs_and_shared, held_steps, static_cast<int>(shared_steps)};
    }
    return std::nullopt;
  }

  // A thread that holds inputs needs fewer registers for fewer steps. So a block keeps its lanes,
  // and the steps shrink to what the cluster needs.
  [[nodiscard]] std::optional<Holding> in_cluster_as_inputs() const {
    const int most = fitter_.steps_in(kSoftmaxTuning.most_held_registers, Hold::inputs) / 4 * 4;
    const int for_three_blocks =
        fitter_.steps_in(kSoftmaxTuning.three_block_registers, Hold::inputs) / 4 * 4;
    const int small = kSoftmaxTuning.small_cluster;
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
    const bool loads_in_place = nest_.input_count() == 1 && real_size(nest_) == 4 &&
                                vectors_.length() == kSoftmaxTuning.column_vector && !form_.log;
    const int most = fitter_.steps_in(
        loads_in_place ? kSoftmaxTuning.most_column_registers : kSoftmaxTuning.most_held_registers,
        Hold::values);
    const int small = kSoftmaxTuning.small_cluster;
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

  // Nothing limits how wide these blocks are, so they take whole cache lines.
  [[nodiscard]] Holding over_grid() const {
    const int line =
        std::min(kLineBytes / nest_.element_size(vectors_.primary), 32 * vectors_.length());
    const int teams = teams_for(has_whole_sectors() ? line : widest_columns());
    const bool is_long_enough =
        kSoftmaxTuning.threads / teams * usual_steps() >= kSoftmaxTuning.least_part_length;
    const int threads = is_long_enough ? kSoftmaxTuning.threads : kSoftmaxTuning.most_threads;
    return fitter_.over_grid(usual_steps(), threads / teams, teams);
  }

  const LoopNest& nest_;
  const tw::SoftmaxForm form_;
  const RowVectors& vectors_;
  const int teams_ = teams_for(block_columns());       // of a usual block
  const int lanes_ = kSoftmaxTuning.threads / teams_;  // of each of those teams
  const RowFitter fitter_{nest_, vectors_, most_steps()};
};

}  // namespace

HeldRows hold_columns(const LoopNest& nest, tw::SoftmaxForm form, int longest_vector) {
  if (const auto held = hold_in_single_threads(nest, longest_vector)) return *held;
  const RowVectors vectors = vectors_across_columns(
      nest, nest.first_output(), std::min(longest_vector, kSoftmaxTuning.column_vector), {});
  return with_column_budget(nest, vectors, ColumnPlanner(nest, form, vectors).choose());
}

}  // namespace tadwise::cuda
