// Plans fused rows that lie along memory. A row goes to the smallest team that can hold it: part of
// a warp, a block, or a cluster.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/holding.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {
namespace {

class RowPlanner {
 public:
  RowPlanner(const RowWork& work, const RowVectors& vectors)
      : work_(work), nest_(work.nest), vectors_(vectors), fitter_(work, vectors) {}

  // Tries ever larger teams, and takes the first that can hold a row.
  [[nodiscard]] std::optional<HeldRows> choose() const {
    if (const auto holding = fitter_.in_part_of_warp(usual_steps(), Hold::values))
      return with_usual_budget(*holding);
    if (const auto holding = in_block()) return with_usual_budget(*holding);
    if (!work_.is_worth_a_cluster()) return std::nullopt;
    if (const auto holding = in_small_cluster()) return with_usual_budget(*holding);
    if (const auto holding = in_many_small_blocks()) return with_exact_budget(*holding);
    if (const auto holding = in_largest_cluster())
      return with_usual_budget(with_fewest_spare_steps(*holding, holding->shape.parts));
    return std::nullopt;
  }

 private:
  // Whether instructions limit the kernel's speed, and not memory. That is so for a peeled row with
  // several merges: its weights are misaligned, and its edges cost instructions in each pass.
  [[nodiscard]] bool is_bound_by_instructions() const {
    return vectors_.peeled && work_.program.with_values.merges > 1;
  }

  // How many steps a thread takes by choice. Each gather in a later pass is a further round trip to
  // memory for each step, and so halves the steps. A costly program takes few enough elements that
  // it can still be inlined.
  [[nodiscard]] int usual_steps() const {
    const int elements =
        std::min(kRowsTuning.usual_elements >>
                     std::min(std::popcount(work_.later_loads() & nest_.table_slots()), 4),
                 kCommonTuning.inline_budget / std::max(work_.program.with_values.cost, 1));
    return std::clamp(elements / vectors_.length(), 1,
                      fitter_.steps_in(kRowsTuning.held_registers, Hold::values));
  }

  [[nodiscard]] std::optional<Holding> first_that_fits(
      Hold hold, std::initializer_list<HoldingLimits> candidates) const {
    for (const HoldingLimits& limits : candidates) {
      if (const int64_t parts = fitter_.parts_within(limits, hold))
        return fitter_.with_fewest_lanes(parts, limits.steps, hold);
    }
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Holding> in_block() const {
    // The edges of several 16-bit inputs cost so many instructions that an SM needs two
    // blocks to keep up with memory.
    const bool needs_two_blocks = vectors_.peeled && vectors_.length() == 8 &&
                                  work_.first_load_count() > 1 && nest_.device().max_cluster > 1;
    const int usual = usual_steps();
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
    if (work_.is_plain()) {
      const int full = fitter_.steps_in(kRowsTuning.held_registers, Hold::values);
      const int most = fitter_.steps_in(
          needs_two_blocks ? kRowsTuning.two_block_registers : kRowsTuning.most_held_registers,
          Hold::values);
      return first_that_fits(Hold::values, {{full, kRowsTuning.threads, 1},
                                            {full, kRowsTuning.most_threads, 1},
                                            {most, kRowsTuning.most_threads, 1}});
    }
    // A program that is not plain needs so many registers for itself that it holds values or
    // inputs, whichever take fewer. If the row is not peeled, a block of twice the threads with
    // fewer steps in each is the second choice.
    const Hold hold = fitter_.smallest_hold();
    const int full = fitter_.steps_in(kRowsTuning.held_registers, hold);
    const int64_t of_huge_block = divide_up(vectors_.steps, int64_t{2} * kRowsTuning.most_threads);
    const int fewer =
        of_huge_block < full && !vectors_.peeled ? static_cast<int>(of_huge_block) : 0;
    const int threads =
        is_bound_by_instructions() && vectors_.length() == 8 && nest_.device().max_cluster > 1
            ? kRowsTuning.most_peeled_threads
            : kRowsTuning.most_threads;
    return first_that_fits(hold, {{full, threads, 1}, {fewer, 2 * kRowsTuning.most_threads, 1}});
  }

  // Holds a row in a cluster of up to `small_cluster` blocks. Each merge keeps those blocks
  // waiting, so with several merges the row is spread over more and smaller blocks,
  // of which an SM has many.
  [[nodiscard]] std::optional<Holding> in_small_cluster() const {
    const Hold hold = fitter_.smallest_hold();
    const int steps = fitter_.steps_in(kRowsTuning.held_registers, hold);
    const int64_t parts =
        fitter_.parts_within({steps, kRowsTuning.threads, kRowsTuning.small_cluster}, hold);
    if (parts == 0) return std::nullopt;
    const int largest = std::min(kRowsTuning.small_cluster, nest_.device().max_cluster);
    if (work_.program.with_values.merges <= 1) return fitter_.with_fewest_lanes(parts, steps, hold);
    if (!vectors_.peeled) return fitter_.with_fewest_lanes(largest, steps, hold);
    // Each thread of a peeled row pays for an edge, so a longer row gets more steps in each
    // thread, and no more threads.
    const int lanes = kRowsTuning.peeled_cluster_threads;
    const bool takes_more = vectors_.steps > int64_t{largest} * lanes * steps;
    return with_fewest_spare_steps(
        {.shape =
             {.kind = tw::Team::block, .span = tw::Span::cluster, .lanes = lanes, .parts = largest},
         .hold = hold,
         .held_steps = takes_more ? steps * kRowsTuning.threads / lanes : steps},
        std::max<int64_t>(parts, 2));
  }

  // A step past the row's end costs as many instructions as any other. So if instructions limit the
  // kernel's speed, this picks the numbers of blocks and steps, up to those of `most`, that waste
  // the fewest. The price is that more row lengths need kernels of their own.
  [[nodiscard]] Holding with_fewest_spare_steps(const Holding& most, int64_t least_parts) const {
    if (!is_bound_by_instructions()) return most;
    // A thread's edge and merges count as one more step.
    const auto cost = [](const Holding& holding) {
      return holding.shape.parts * (holding.held_steps + 1);
    };
    Holding best = most;
    for (Holding next = most; next.shape.parts >= std::min(least_parts, most.shape.parts);
         --next.shape.parts) {
      next.held_steps =
          static_cast<int>(divide_up(vectors_.steps, next.shape.parts * next.shape.lanes));
      if (next.held_steps <= most.held_steps && cost(next) <= cost(best)) best = next;
    }
    return best;
  }

  // Holds a row in the largest cluster. Each of its blocks spends long waiting for the others, so
  // an SM should have many. This counts registers exactly, to find the number of steps that lets
  // the most blocks fit an SM.
  [[nodiscard]] std::optional<Holding> in_many_small_blocks() const {
    const Hold hold = fitter_.smallest_hold();
    const int parts = nest_.device().max_cluster;
    // With several aligned 32-bit inputs, spare registers gain more than further blocks do.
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
    const int few =
        work_.has_later_loads() ? fitter_.steps_in(kRowsTuning.held_registers, hold) : 0;
    return first_that_fits(hold, {{few, kRowsTuning.threads, blocks},
                                  {most, kRowsTuning.threads / 2, blocks},
                                  {most, kRowsTuning.threads, blocks},
                                  {most, kRowsTuning.most_threads, blocks}});
  }

  // Whether the kernel is plain enough that `warps_per_sm` predicts its registers without spills.
  [[nodiscard]] bool has_known_registers(Hold hold) const {
    const bool loads_little = nest_.input_bytes() * vectors_.length() <= kVectorBytes;
    const RowPasses& passes = work_.program.holding(hold);
    return work_.program.real_size == 4 && !nest_.wide_index() && nest_.slot_count() <= 3 &&
           !work_.has_later_loads() && vectors_.length() >= 4 &&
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
    if (held_steps < 8 || work_.first_load_count() <= 1 || vectors_.length() > 4) return held_steps;
    if (vectors_.length() == 1 && held_steps % 16 == 0) return 16;
    return held_steps % 4 == 0 ? 4 : held_steps % 2 == 0 ? held_steps / 2 : held_steps;
  }

  [[nodiscard]] HeldRows with_usual_budget(const Holding& holding) const {
    const int unroll = unroll_for(holding.held_steps);
    const bool needs_more =
        work_.program.real_size == 8 || vectors_.peeled || unroll < holding.held_steps;
    const int registers = holding.held_steps * fitter_.step_registers(holding.hold) +
                          kRowsTuning.spare_registers +
                          (needs_more ? kRowsTuning.extra_registers : 0);
    ThreadBudget budget = fitter_.budget(holding, registers);
    // A cluster's blocks wait for each other, so a third on the SM is worth a few spills.
    if (holding.shape.span == tw::Span::cluster && work_.has_later_loads() &&
        work_.program.real_size == 4 &&
        work_.program.holding(holding.hold).most_pass_cost <= kRowsTuning.plain_cost &&
        holding.held_steps * fitter_.step_registers(holding.hold) <= kRowsTuning.held_registers)
      budget.registers = std::min(budget.registers, kRegistersPerSm / (3 * kRowsTuning.threads));
    return {vectors_, holding, unroll, fitter_.later_unroll(holding), budget};
  }

  // Caps the registers at exactly what `warps_per_sm` counted on. Launch bounds of two blocks that
  // each take half of those warps give that cap, and let several block sizes share a kernel.
  [[nodiscard]] HeldRows with_exact_budget(const Holding& holding) const {
    const int half_an_sm = warps_per_sm(holding.held_steps, holding.hold) * kWarpLanes / 2;
    return {vectors_,
            holding,
            unroll_for(holding.held_steps),
            fitter_.later_unroll(holding),
            {.evaluations = holding.held_steps * vectors_.length(),
             .max_threads = half_an_sm,
             .registers = kRegistersPerSm / (2 * half_an_sm),
             .cost = work_.program.holding(holding.hold).most_pass_cost}};
  }

  const RowWork& work_;
  const LoopNest& nest_;
  const RowVectors& vectors_;
  RowFitter fitter_;
};

}  // namespace

std::optional<HeldRows> hold_rows(const RowWork& work) {
  const RowVectors vectors = vectors_along_held_rows(work);
  return RowPlanner(work, vectors).choose();
}

}  // namespace tadwise::cuda
