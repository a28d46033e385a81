// Plans fused rows that lie along memory. A row is held by the least that can hold it: part of a
// warp, a block, or a cluster.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {
namespace {

RowVectors choose_row_vectors(const RowWork& work) {
  const LoopNest& nest = work.nest;
  int longest = work.longest_vector;
  // In a long row that is peeled, an input wider than the output shifts from row to row and is
  // loaded an element at a time. Shorter vectors keep it aligned.
  if (nest.row_length() % longest != 0 && nest.row_length() > kRowsTuning.long_row) {
    for (int slot = 0; slot < nest.input_count(); ++slot) {
      if (nest.in_memory(slot) && nest.stride(nest.last_axis(), slot) == 1)
        longest = std::min(longest, std::max(kVectorBytes / nest.element_size(slot), 4));
    }
  }
  return vectors_along_rows(nest, work.primary, longest);
}

class RowPlanner {
 public:
  RowPlanner(const RowWork& work, const RowVectors& vectors)
      : work_(work), nest_(work.nest), vectors_(vectors), fitter_(work, vectors) {}

  // Takes the first of these that fits.
  [[nodiscard]] std::optional<HeldRows> choose() const {
    if (work_.sums_rows()) return with_sums();
    if (knob("K_STEPS", 0)) {
      const Hold hold = knob("K_HOLD", 0) ? Hold::inputs : Hold::values;
      if (knob("K_PARTS", 1) == 0)
        return with_usual_budget(*in_part_of_warp(knob("K_STEPS", 0), hold));
      return with_usual_budget(
          fitter_.with_fewest_lanes(knob("K_PARTS", 1), knob("K_STEPS", 0), hold));
    }
    if (const auto holding = in_part_of_warp(usual_steps(Hold::values), Hold::values))
      return with_usual_budget(*holding);
    if (const auto holding = in_block()) return with_usual_budget(*holding);
    // A reduction that holds nothing is done better by a loop.
    if (work_.primary < nest_.first_output() && work_.program.with_values.merges == 1)
      return std::nullopt;
    if (const auto holding = in_small_cluster()) return with_usual_budget(*holding);
    if (const auto holding = in_many_small_blocks()) return with_exact_budget(*holding);
    if (const auto holding = in_largest_cluster()) return with_usual_budget(*holding);
    return std::nullopt;
  }

 private:
  [[nodiscard]] int usual_steps(Hold hold) const {
    return std::min(fitter_.steps_in(kRowsTuning.held_registers, hold),
                    kRowsTuning.usual_elements / vectors_.length());
  }

  [[nodiscard]] std::optional<Holding> first_that_fits(
      Hold hold, std::initializer_list<HoldingLimits> candidates) const {
    for (const HoldingLimits& limits : candidates) {
      if (const int64_t parts = fitter_.parts_within(limits, hold))
        return fitter_.with_fewest_lanes(parts, limits.steps, hold);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Holding> in_part_of_warp(int usual, Hold hold) const {
    const int64_t steps = vectors_.steps;
    if (steps > int64_t{kWarpLanes} * usual) return std::nullopt;
    // A peeled row needs lanes for its edges, and any row enough for a long run of memory.
    const int least = vectors_.peeled ? std::max(vectors_.length(), 8)
                                      : kCommonTuning.least_run_bytes / kVectorBytes;
    const int lanes = std::max(power_of_two_above(divide_up(steps, usual)),
                               std::min(least, power_of_two_below(steps)));
    return Holding{.shape = {.kind = tw::Team::part_of_warp,
                             .lanes = lanes,
                             .teams = kCommonTuning.small_team_block / lanes},
                   .hold = hold,
                   .held_steps = round_held_steps(divide_up(steps, lanes))};
  }

  [[nodiscard]] std::optional<Holding> in_block() const {
    // The edges of several 16-bit inputs cost so much that one block to an SM no longer keeps up.
    const bool needs_two_blocks = vectors_.peeled && vectors_.length() == 8 &&
                                  work_.first_load_count() > 1 && nest_.device().max_cluster > 1;
    const int usual = usual_steps(Hold::values);
    // A few rows are done soonest by the most threads.
    const bool are_few =
        nest_.row_count() <= nest_.device().sm_count && !nest_.is_batch_invariant();
    const auto fewest = static_cast<int>(
        std::min<int64_t>(divide_up(vectors_.steps, kRowsTuning.most_threads), usual));
    if (const auto holding = first_that_fits(
            Hold::values,
            {{are_few ? fewest : 0, kRowsTuning.most_threads, 1},
             {usual, work_.is_plain() ? kRowsTuning.threads : kRowsTuning.threads / 2, 1}}))
      return holding;
    // A program that is not plain needs so many registers for itself that it holds the least it
    // can.
    const Hold hold = work_.is_plain() ? Hold::values : fitter_.smallest_hold();
    const int full = fitter_.steps_in(kRowsTuning.held_registers, hold);
    const int most = fitter_.steps_in(
        needs_two_blocks ? kRowsTuning.two_block_registers : kRowsTuning.most_held_registers, hold);
    if (!work_.is_plain())
      return first_that_fits(hold, {{full, kRowsTuning.most_threads, 1},
                                    {divide_steps(2 * kRowsTuning.most_threads, full),
                                     2 * kRowsTuning.most_threads, 1}});
    return first_that_fits(hold, {{full, kRowsTuning.threads, 1},
                                  {full, kRowsTuning.most_threads, 1},
                                  {most, kRowsTuning.most_threads, 1}});
  }

  // The steps that each of so many lanes takes, or 0 if that is more than `most`.
  [[nodiscard]] int divide_steps(int lanes, int most) const {
    const int64_t steps = divide_up(vectors_.steps, lanes);
    return steps < most ? static_cast<int>(steps) : 0;
  }

  // Each merge keeps a cluster's blocks waiting, so with several merges an SM should have many.
  [[nodiscard]] std::optional<Holding> in_small_cluster() const {
    const Hold hold = fitter_.smallest_hold();
    const int steps = fitter_.steps_in(kRowsTuning.held_registers, hold);
    const int64_t parts =
        fitter_.parts_within({steps, kRowsTuning.threads, kRowsTuning.small_cluster}, hold);
    if (parts == 0) return std::nullopt;
    const int largest = std::min(kRowsTuning.small_cluster, nest_.device().max_cluster);
    return fitter_.with_fewest_lanes(work_.program.with_values.merges > 1 ? largest : parts, steps,
                                     hold);
  }

  // A block of the largest cluster spends long waiting for the others, so an SM should have many.
  // This looks for the steps that let the most blocks fit, by counting registers exactly.
  [[nodiscard]] std::optional<Holding> in_many_small_blocks() const {
    const Hold hold = fitter_.smallest_hold();
    const int parts = nest_.device().max_cluster;
    // Several aligned inputs of 32-bit floats gain more from the registers than from the blocks.
    const bool wants_blocks =
        work_.first_load_count() == 1 || vectors_.peeled || vectors_.length() == 8;
    if (parts <= kRowsTuning.small_cluster || !wants_blocks || !has_known_registers(hold))
      return std::nullopt;

    std::optional<Holding> best;
    int64_t most_blocks = 1;
    for (int registers = kRowsTuning.held_registers; registers <= kRowsTuning.most_held_registers;
         registers += 8) {
      const int steps = fitter_.steps_in(registers, hold);
      const int64_t warps = divide_up(divide_up(vectors_.steps, parts), steps * kWarpLanes);
      const int64_t blocks = warps_per_sm(steps, hold) / warps;
      if (blocks <= most_blocks) continue;
      most_blocks = blocks;
      best = {.shape = {.kind = tw::Team::block,
                        .span = tw::Span::cluster,
                        .lanes = static_cast<int>(warps * kWarpLanes),
                        .parts = parts},
              .hold = hold,
              .held_steps = steps};
    }
    return best;
  }

  [[nodiscard]] std::optional<Holding> in_largest_cluster() const {
    const Hold hold = fitter_.smallest_hold();
    const int most = fitter_.steps_in(kRowsTuning.most_held_registers, hold);
    const int blocks = nest_.device().max_cluster;
    return first_that_fits(hold, {{most, kRowsTuning.threads / 2, blocks},
                                  {most, kRowsTuning.threads, blocks},
                                  {most, kRowsTuning.most_threads, blocks}});
  }

  // Whether the kernel is plain enough that `warps_per_sm` predicts its registers without spills.
  [[nodiscard]] bool has_known_registers(Hold hold) const {
    const bool loads_little = nest_.input_bytes() * vectors_.length() <= kVectorBytes;
    const RowPasses& passes = work_.program.holding(hold);
    return work_.program.real_size == 4 && !nest_.wide_index() &&
           nest_.slot_count() <= knob("K_KNOWN", 3) && vectors_.length() >= 4 &&
           passes.most_pass_cost <= kRowsTuning.plain_cost &&
           (hold == Hold::inputs || loads_little);
  }

  // How many warps fit an SM, if each thread holds so many steps.
  [[nodiscard]] int warps_per_sm(int steps, Hold hold) const {
    const int spare = kRowsTuning.least_spare_registers +
                      (vectors_.length() == 8 && hold == Hold::values ? 0 : 8);
    const int registers =
        std::max<int>(round_up(steps * fitter_.step_registers(hold) + spare, 8), 64);
    // Each quarter of an SM has registers of its own.
    return 4 * (kRegistersPerSm / (4 * kWarpLanes) / registers);
  }

  // A thread loads all its steps at once, unless what several inputs have in flight would not fit
  // beside what it holds. Then it loads them in equal rounds.
  [[nodiscard]] int unroll_for(int held_steps) const {
    if (knob("K_FIRST", 0)) return knob("K_FIRST", 0);
    if (held_steps < 8 || work_.first_load_count() <= 1 || vectors_.length() > 4) return held_steps;
    return held_steps % 4 == 0 ? 4 : held_steps % 2 == 0 ? held_steps / 2 : held_steps;
  }

  [[nodiscard]] HeldRows with_usual_budget(const Holding& holding) const {
    const int unroll = unroll_for(holding.held_steps);
    const bool needs_more =
        work_.program.real_size == 8 || vectors_.peeled || unroll < holding.held_steps;
    const int registers = holding.held_steps * fitter_.step_registers(holding.hold) +
                          kRowsTuning.spare_registers +
                          (needs_more ? kRowsTuning.extra_registers : 0);
    return {vectors_, holding, unroll, fitter_.budget(holding, registers)};
  }

  // Launch bounds of two blocks that each take half an SM give the exact cap on registers, and let
  // several block sizes share a kernel.
  [[nodiscard]] HeldRows with_exact_budget(const Holding& holding) const {
    const int half_an_sm = warps_per_sm(holding.held_steps, holding.hold) * kWarpLanes / 2;
    return {vectors_,
            holding,
            unroll_for(holding.held_steps),
            {.evaluations = holding.held_steps * vectors_.length(),
             .max_threads = half_an_sm,
             .registers = kRegistersPerSm / (2 * half_an_sm),
             .cost = work_.program.holding(holding.hold).most_pass_cost}};
  }

  // A thread that sums over the rows has a sum for each of its elements too. Its team stays on its
  // SM for many rows, so few threads with many registers are enough. With no reduction along the
  // row, its parts need no cluster.
  [[nodiscard]] std::optional<HeldRows> with_sums() const {
    // Peeling must give a thread the same columns in each of its rows.
    if (vectors_.peeled && nest_.kept_rank() > 1) return std::nullopt;
    const Hold hold =
        knob("K_HOLD", fitter_.smallest_hold() == Hold::inputs) ? Hold::inputs : Hold::values;
    const auto steps_in = [&](int registers) {
      return power_of_two_below(std::min(fitter_.steps_in(registers, hold),
                                         kRowsTuning.usual_elements / vectors_.length()));
    };
    // Two blocks to an SM overlap their work. A longer row gets one, which loads ahead instead.
    const int few = steps_in(kRowsTuning.summing_registers);
    const bool is_long = vectors_.steps > int64_t{few} * kRowsTuning.threads;
    const int steps = knob("K_STEPS", is_long ? steps_in(2 * kRowsTuning.summing_registers) : few);
    std::optional<Holding> holding = in_part_of_warp(steps, hold);
    if (!holding) {
      const int64_t least_parts =
          divide_up(vectors_.steps, int64_t{steps} * knob("K_LANES", kRowsTuning.threads));
      const bool merges = work_.program.with_values.merges > 0;
      if (merges && least_parts > std::min(nest_.device().max_cluster, kRowsTuning.small_cluster))
        return std::nullopt;
      holding = fitter_.with_fewest_lanes(least_parts, steps, hold);
      if (!merges && least_parts > 1) holding->shape.span = tw::Span::grid;
    }
    ThreadBudget budget = fitter_.budget(*holding, 0);
    budget.max_threads =
        std::max(power_of_two_above(holding->shape.threads()), kCommonTuning.small_team_block);
    const int held = holding->held_steps * fitter_.step_registers(hold);
    const bool loads_ahead =
        knob("K_AHEAD",
             is_long && held + holding->held_steps * nest_.input_bytes() * vectors_.length() / 4 <=
                            kRowsTuning.loading_ahead_registers);
    budget.registers = knob(
        "K_REGS", is_long ? 255
                          : std::min(held + kRowsTuning.summing_spare_registers +
                                         (vectors_.peeled ? 2 * kRowsTuning.extra_registers : 0),
                                     128));
    return HeldRows{vectors_, *holding, holding->held_steps, budget, 0, loads_ahead};
  }

  const RowWork& work_;
  const LoopNest& nest_;
  const RowVectors& vectors_;
  RowFitter fitter_;
};

}  // namespace

std::optional<HeldRows> hold_rows(const RowWork& work) {
  const RowVectors vectors = choose_row_vectors(work);
  return RowPlanner(work, vectors).choose();
}

}  // namespace tadwise::cuda
