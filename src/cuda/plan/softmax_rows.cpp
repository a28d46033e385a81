// Plans a softmax along rows. A row is held by the least that can hold it: part of a warp, a block,
// or a cluster. A row that is longer still spans the grid.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/held_rows.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/softmax.h"

namespace tadwise::cuda {
namespace {

RowVectors choose_row_vectors(const LoopNest& nest, int longest) {
  // In a long row that is peeled, an input wider than the output shifts from row to row and is
  // loaded an element at a time. Shorter vectors keep it aligned.
  if (nest.row_length() % longest != 0 && nest.row_length() > kSoftmaxTuning.long_row) {
    for (int slot = 0; slot < nest.input_count(); ++slot) {
      if (nest.in_memory(slot) && nest.stride(nest.last_axis(), slot) == 1)
        longest = std::min(longest, std::max(kVectorBytes / nest.element_size(slot), 4));
    }
  }
  return vectors_along_rows(nest, nest.first_output(), longest);
}

class RowPlanner {
 public:
  RowPlanner(const LoopNest& nest, tw::SoftmaxForm form, const RowVectors& vectors)
      : nest_(nest), form_(form), vectors_(vectors), fitter_(nest, vectors) {}

  // Takes the first of these that fits.
  [[nodiscard]] HeldRows choose() const {
    if (const auto holding = in_part_of_warp()) return with_usual_budget(*holding);
    if (const auto holding = in_block()) return with_usual_budget(*holding);
    if (const auto holding = in_small_cluster()) return with_usual_budget(*holding);
    if (const auto holding = in_many_small_blocks()) return with_exact_budget(*holding);
    if (const auto holding = in_largest_cluster()) return with_usual_budget(*holding);
    return with_usual_budget(fitter_.over_grid(usual_steps(Hold::values), kSoftmaxTuning.threads));
  }

 private:
  [[nodiscard]] int usual_steps(Hold hold) const {
    return fitter_.steps_in(kSoftmaxTuning.held_registers, hold);
  }

  [[nodiscard]] std::optional<Holding> first_that_fits(
      Hold hold, std::initializer_list<HoldingLimits> candidates) const {
    for (const HoldingLimits& limits : candidates) {
      if (const int64_t parts = fitter_.parts_within(limits, hold))
        return fitter_.with_fewest_lanes(parts, limits.steps, hold);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Holding> in_part_of_warp() const {
    const int64_t steps = vectors_.steps;
    const int usual = usual_steps(Hold::values);
    if (steps > int64_t{kWarpLanes} * usual) return std::nullopt;
    // A peeled row needs lanes for its edges, and any row enough for a long run of memory.
    const int least = vectors_.peeled ? std::max(vectors_.length(), 8)
                                      : kCommonTuning.least_run_bytes / kVectorBytes;
    const int lanes = std::max(power_of_two_above(divide_up(steps, usual)),
                               std::min(least, power_of_two_below(steps)));
    return Holding{.shape = {.kind = tw::Team::part_of_warp,
                             .lanes = lanes,
                             .teams = kCommonTuning.small_team_block / lanes},
                   .hold = Hold::values,
                   .held_steps = round_held_steps(divide_up(steps, lanes))};
  }

  [[nodiscard]] std::optional<Holding> in_block() const {
    // The edges of several 16-bit inputs cost so much that one block to an SM no longer keeps up.
    const bool needs_two_blocks = vectors_.peeled && vectors_.length() == 8 &&
                                  nest_.input_count() > 1 && nest_.device().max_cluster > 1;
    const int usual = usual_steps(Hold::values);
    const int most = fitter_.steps_in(
        needs_two_blocks ? kSoftmaxTuning.two_block_registers : kSoftmaxTuning.most_held_registers,
        Hold::values);
    return first_that_fits(Hold::values, {{usual, kSoftmaxTuning.threads, 1},
                                          {usual, kSoftmaxTuning.most_threads, 1},
                                          {most, kSoftmaxTuning.most_threads, 1}});
  }

  [[nodiscard]] std::optional<Holding> in_small_cluster() const {
    const Hold hold = fitter_.smallest_hold();
    return first_that_fits(
        hold, {{usual_steps(hold), kSoftmaxTuning.threads, kSoftmaxTuning.small_cluster}});
  }

  // A block of the largest cluster spends long waiting for the others, so an SM should have many.
  // This looks for the steps that let the most blocks fit, by counting registers exactly.
  [[nodiscard]] std::optional<Holding> in_many_small_blocks() const {
    const Hold hold = fitter_.smallest_hold();
    const int parts = nest_.device().max_cluster;
    // Several aligned inputs of 32-bit floats gain more from the registers than from the blocks.
    const bool wants_blocks = nest_.input_count() == 1 || vectors_.peeled || vectors_.length() == 8;
    if (parts <= kSoftmaxTuning.small_cluster || !wants_blocks || !has_known_registers(hold))
      return std::nullopt;

    std::optional<Holding> best;
    int64_t most_blocks = 1;
    for (int registers = kSoftmaxTuning.held_registers;
         registers <= kSoftmaxTuning.most_held_registers; registers += 8) {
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
    const int most = fitter_.steps_in(kSoftmaxTuning.most_held_registers, hold);
    const int blocks = nest_.device().max_cluster;
    return first_that_fits(hold, {{most, kSoftmaxTuning.threads / 2, blocks},
                                  {most, kSoftmaxTuning.threads, blocks},
                                  {most, kSoftmaxTuning.most_threads, blocks}});
  }

  // Whether the kernel is plain enough that `warps_per_sm` predicts its registers without spills.
  [[nodiscard]] bool has_known_registers(Hold hold) const {
    const bool loads_little =
        !form_.gradient && nest_.input_bytes() * vectors_.length() <= kVectorBytes;
    return real_size(nest_) == 4 && !nest_.wide_index() && nest_.slot_count() <= 3 &&
           vectors_.length() >= 4 && nest_.program().cost <= kSoftmaxTuning.repeatable_cost &&
           (hold == Hold::inputs || loads_little);
  }

  // How many warps fit an SM, if each thread holds so many steps.
  [[nodiscard]] int warps_per_sm(int steps, Hold hold) const {
    const int spare = kSoftmaxTuning.least_spare_registers +
                      (vectors_.length() == 8 && hold == Hold::values ? 0 : 8);
    const int registers =
        std::max<int>(round_up(steps * fitter_.step_registers(hold) + spare, 8), 64);
    // Each quarter of an SM has registers of its own.
    return 4 * (kRegistersPerSm / (4 * kWarpLanes) / registers);
  }

  // A thread loads all its steps at once, unless what several inputs have in flight would not fit
  // beside what it holds. Then it loads them in equal rounds.
  [[nodiscard]] int unroll_for(int held_steps) const {
    if (held_steps < 8 || nest_.input_count() <= 1 || vectors_.length() > 4) return held_steps;
    return held_steps % 4 == 0 ? 4 : held_steps % 2 == 0 ? held_steps / 2 : held_steps;
  }

  [[nodiscard]] HeldRows with_usual_budget(const Holding& holding) const {
    const int unroll = unroll_for(holding.held_steps);
    const bool needs_more = real_size(nest_) == 8 || vectors_.peeled || unroll < holding.held_steps;
    const int registers = holding.held_steps * fitter_.step_registers(holding.hold) +
                          kSoftmaxTuning.spare_registers +
                          (needs_more ? kSoftmaxTuning.extra_registers : 0);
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
             .registers = kRegistersPerSm / (2 * half_an_sm)}};
  }

  const LoopNest& nest_;
  tw::SoftmaxForm form_;
  const RowVectors& vectors_;
  RowFitter fitter_;
};

}  // namespace

HeldRows hold_rows(const LoopNest& nest, tw::SoftmaxForm form, int longest_vector) {
  const RowVectors vectors = choose_row_vectors(nest, longest_vector);
  return RowPlanner(nest, form, vectors).choose();
}

}  // namespace tadwise::cuda
