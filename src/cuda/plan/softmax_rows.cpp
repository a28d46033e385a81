// A row is held by the least that can hold it: part of a warp, a block, a cluster, or the grid.
#include "cuda/plan/softmax_planner.h"

namespace tadwise::cuda {
namespace {

class RowPlanner final : SoftmaxPlanner {
 public:
  using SoftmaxPlanner::SoftmaxPlanner;

  void run(int vector) {
    const Teams teams = plan_rows(vector);
    // With more in flight, what is loaded no longer fits beside what is held.
    const bool staggers = spec_.held >= 8 && spec_.input_count > 1 && spec_.vector <= 4;
    const int turns = spec_.held % 4 == 0 ? spec_.held / 4 : spec_.held % 2 == 0 ? 2 : 1;
    spec_.unroll = spec_.held / (staggers ? turns : 1);
    if (is_packed_) {
      const int half_an_sm = lean_warps(spec_.held) * 16;
      plan_.budget(spec_.held * spec_.vector, half_an_sm, kRegistersPerSm / (2 * half_an_sm));
    } else {
      const bool needs_more = real_size_ == 8 || spec_.peeled || spec_.unroll < spec_.held;
      budget(teams,
             spec_.held * step_registers() + kSpareRegisters + (needs_more ? kExtraRegisters : 0));
    }
    launch(teams);
  }

 private:
  // How many warps fit an SM, if a lean kernel holds so many steps.
  [[nodiscard]] int lean_warps(int held) const {
    const int spare =
        spec_.vector == 8 && !spec_.holds_inputs ? kLeanRegisters : kLeanRegisters + 8;
    const int registers = std::max<int>(round_up(held * step_registers() + spare, 8), 64);
    return 4 * (kRegistersPerSm / (4 * 32) / registers);  // each quarter of an SM has its own
  }

  // Whether its registers are known well enough to be counted closely.
  [[nodiscard]] bool is_lean() const {
    return real_size_ == 4 && !spec_.wide_index && spec_.slot_count <= 3 && spec_.vector >= 4 &&
           problem_.program->cost <= kRepeatableCost &&
           (spec_.holds_inputs ||
            (!spec_.gradient && plan_.input_bytes() * spec_.vector <= kVectorBytes));
  }

  // A block of the largest cluster spends long waiting for the others, so an SM should have many.
  bool pack_cluster(Teams& teams) {
    const int parts = plan_.device().max_cluster;
    const int64_t part_steps = divide_up(step_count(plan_), parts);
    int64_t most_blocks = 1;
    for (int registers = kHeldRegisters; registers <= kMostHeldRegisters; registers += 8) {
      const int held = steps_in(registers);
      const int64_t warps = divide_up(part_steps, held * 32);
      const int64_t blocks = lean_warps(held) / warps;
      if (blocks <= most_blocks) continue;
      most_blocks = blocks;
      teams = {.lanes = static_cast<int>(warps * 32), .parts = parts};
      spec_.held = static_cast<uint8_t>(held);
      spec_.span = tw::Span::cluster;
      is_packed_ = true;
    }
    return is_packed_;
  }

  bool span_any(Teams& teams, std::initializer_list<Way> ways) {
    for (const Way& way : ways) {
      const int64_t parts = parts_for(way, teams);
      if (parts == 0) continue;
      share(teams, parts, way.held, 32);
      return true;
    }
    return false;
  }

  void span_row(Teams& teams) {
    const int largest = plan_.device().max_cluster;
    // Edges of several inputs of halves cost so much that one block to an SM no longer keeps up.
    const bool is_slow = spec_.peeled && spec_.vector == 8 && spec_.input_count > 1 && largest > 1;
    if (span_any(teams, {{steps_in(kHeldRegisters), kSoftmaxThreads, 1},
                         {steps_in(kHeldRegisters), kMostSoftmaxThreads, 1},
                         {steps_in(is_slow ? kTwoBlockRegisters : kMostHeldRegisters),
                          kMostSoftmaxThreads, 1}})) {
      return;
    }
    spec_.holds_inputs = can_hold_inputs();
    const int usual = steps_in(kHeldRegisters);
    const int most = steps_in(kMostHeldRegisters);
    if (span_any(teams, {{usual, kSoftmaxThreads, kEasyCluster}})) return;
    // Several aligned inputs of floats gain more from the registers than from the blocks.
    const bool wants_blocks = spec_.input_count == 1 || spec_.peeled || spec_.vector == 8;
    if (largest > kEasyCluster && wants_blocks && is_lean() && pack_cluster(teams)) return;
    if (span_any(teams, {{most, kSoftmaxThreads / 2, largest},
                         {most, kSoftmaxThreads, largest},
                         {most, kMostSoftmaxThreads, largest}})) {
      return;
    }
    spec_.holds_inputs = false;
    span_grid(teams, steps_in(kHeldRegisters), kSoftmaxThreads);
  }

  Teams plan_rows(int vector) {
    // A wider input that shifts from row to row is loaded an element at a time.
    const bool is_long_and_odd =
        problem_.layout.reduced_count() % vector != 0 && problem_.layout.reduced_count() > kLongRow;
    for (int slot = 0; is_long_and_odd && slot < spec_.input_count; ++slot) {
      if (plan_.in_memory(slot) && plan_.stride(spec_.rank - 1, slot) == 1)
        vector = std::min(vector, std::max(kVectorBytes / plan_.element_size(slot), 4));
    }
    follow_rows(plan_, vector);
    const int64_t steps = step_count(plan_);
    const int usual = steps_in(kHeldRegisters);
    Teams teams;
    if (steps > int64_t{32} * usual) {
      spec_.team = tw::Team::block;
      span_row(teams);
      return teams;
    }
    const int least_lanes =
        spec_.peeled ? std::max<int>(spec_.vector, 8) : kLeastRunBytes / kVectorBytes;
    spec_.team = tw::Team::part_of_warp;
    teams.lanes = std::max(power_of_two_above(divide_up(steps, usual)),
                           std::min(least_lanes, power_of_two_below(steps)));
    teams.teams = kWarpTeamsThreads / teams.lanes;
    hold(divide_up(steps, teams.lanes));
    return teams;
  }

  bool is_packed_ = false;  // its registers are counted closely, to fit more blocks on an SM
};

}  // namespace

void launch_softmax_rows(KernelPlan& plan, const SoftmaxProblem& problem, int vector) {
  RowPlanner(plan, problem).run(vector);
}

}  // namespace tadwise::cuda
