// What the planners of softmax rows and columns share: how much a thread holds in its registers,
// and how many threads and blocks that takes.
#pragma once

#include "cuda/plan/rows.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {

// `vector` is the longest that they may use.
void launch_softmax_rows(KernelPlan& plan, const SoftmaxProblem& problem, int vector);
void launch_softmax_columns(KernelPlan& plan, const SoftmaxProblem& problem, int vector);

// What a thread holds for each element: a logit, or y and dy.
inline int value_bytes(const SoftmaxProblem& problem) {
  return (problem.gradient ? 2 : 1) * size_of(problem.program->result(0).type);
}

class SoftmaxPlanner {
 public:
  SoftmaxPlanner(KernelPlan& plan, const SoftmaxProblem& problem)
      : problem_(problem),
        plan_(plan),
        spec_(plan.spec),
        real_size_(size_of(problem.program->result(0).type)) {}

 protected:
  [[nodiscard]] int summary_bytes() const { return 2 * real_size_; }
  [[nodiscard]] int value_registers() const { return spec_.vector * value_bytes(problem_) / 4; }
  [[nodiscard]] int input_registers() const {
    int words = 0;
    for (int slot = 0; slot < spec_.input_count; ++slot) {
      const Access access = spec_.slots[slot].access;
      const int size = access == Access::aligned || access == Access::shifted
                           ? plan_.element_size(slot)
                           : std::max(plan_.element_size(slot), 4);
      const int elements = access == Access::value       ? 0
                           : access == Access::broadcast ? 1
                                                         : spec_.vector;
      words += static_cast<int>(divide_up(int64_t{elements} * size, 4));
    }
    return words;
  }
  [[nodiscard]] int step_registers(bool holds_inputs) const {
    return holds_inputs ? std::max(input_registers(), 1) : value_registers();
  }
  [[nodiscard]] int step_registers() const { return step_registers(spec_.holds_inputs); }
  [[nodiscard]] int steps_in(int registers) const {
    return std::clamp(registers / step_registers(), 1, most_steps_);
  }

  [[nodiscard]] bool can_hold_inputs() const {
    return input_registers() < value_registers() && problem_.program->cost <= kRepeatableCost;
  }

  // Few different counts are used, so that a new length seldom compiles.
  void hold(int64_t steps) {
    spec_.held = steps <= 6 ? steps : round_up(steps, steps <= 8 ? 2 : 4);
  }

  // At most so many steps for a lane, lanes for a team in a block, and blocks.
  struct Way {
    int held;
    int lanes;
    int blocks;
  };

  // The fewest lanes that hold the row in `parts` blocks.
  void share(Teams& teams, int64_t parts, int held, int lane_unit) {
    const int64_t part_steps = divide_up(step_count(plan_), parts);
    teams.parts = parts;
    teams.lanes = static_cast<int>(round_up(divide_up(part_steps, held), lane_unit));
    hold(divide_up(part_steps, teams.lanes));
    spec_.span = parts > 1 ? tw::Span::cluster : tw::Span::block;
  }

  // How many blocks of a cluster hold a row in this way; or 0 if it is too long.
  [[nodiscard]] int64_t parts_for(const Way& way, const Teams& teams) const {
    const DeviceProperties& device = plan_.device();
    const int blocks = std::min(way.blocks, device.max_cluster);
    const int64_t steps = step_count(plan_);
    if (steps > int64_t{way.held} * way.lanes * blocks) return 0;
    const int64_t parts = divide_up(steps, int64_t{way.held} * way.lanes);
    // Large clusters of other sizes leave SMs of their group idle.
    if (parts > kEasyCluster) return blocks;
    if (steps * teams.teams <= int64_t{steps_in(kHeldRegisters)} * kMostSoftmaxThreads)
      return parts;
    // With few rows, more blocks finish sooner.
    const int64_t idle_share = device.sm_count / divide_up(unit_count(plan_), teams.teams);
    return std::max(parts, std::min<int64_t>({idle_share, device.max_cluster, way.lanes}));
  }

  void span_grid(Teams& teams, int held, int lanes) {
    spec_.span = tw::Span::grid;
    spec_.held = static_cast<uint8_t>(held);
    teams.lanes = lanes;
    teams.parts = divide_up(step_count(plan_), int64_t{held} * lanes);
  }

  // A thread should make do with so many `registers`, if its inputs are few.
  void budget(const Teams& teams, int registers) {
    plan_.budget(spec_.held * spec_.vector,
                 std::max(power_of_two_above(teams.lanes * teams.teams), int{kSoftmaxThreads}),
                 std::clamp(registers, spec_.input_count > 2 ? 128 : 0, 128));
  }

  void launch(Teams teams) {
    teams.steps_per_part = int64_t{teams.lanes} * (spec_.held + teams.parked);
    launch_teams(plan_, teams, summary_bytes(), problem_.zero_masked);
  }

  const SoftmaxProblem& problem_;
  KernelPlan& plan_;
  Specialization& spec_;
  int real_size_;
  int most_steps_ = 32;
};

}  // namespace tadwise::cuda
