// A row is held by the least that can hold it: part of a warp, a block, a cluster, or the grid.
#include "cuda/plan/rows.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

class SoftmaxPlanner {
 public:
  SoftmaxPlanner(Launcher& launcher, const SoftmaxProblem& problem)
      : problem_(problem),
        plan_(launcher, problem),
        spec_(plan_.spec),
        real_size_(size_of(problem.program->result(0).type)) {
    spec_.leader = problem.input_count;
    spec_.gradient = problem.gradient;
    spec_.log = problem.log;
  }

  void run() {
    const int vector =
        std::min(plan_.natural_vector(spec_.input_count + 1), 64 / (real_size_ * values()));
    const bool across = row_layout(plan_) == RowLayout::across;
    if (!across && wants_staging(plan_, vector)) {
      spec_.family = Family::short_softmax;
      return launch_staged(plan_, vector, problem_.zero_masked);
    }
    spec_.family = Family::softmax;
    Teams teams = across ? plan_columns(vector) : plan_rows(vector);
    teams.steps_per_part = int64_t{teams.lanes} * spec_.held;
    const int threads = teams.lanes * teams.teams;
    // With more in flight, what is loaded no longer fits beside what is held.
    spec_.unroll =
        !across && spec_.held >= 8 && spec_.input_count > 1 && spec_.vector <= 4 ? 4 : spec_.held;
    const int held_registers = spec_.held * step_registers();
    const int state_registers = across && !spec_.holds_inputs ? spec_.vector * real_size_ : 0;
    const int registers = held_registers + state_registers +
                          (real_size_ == 8 || spec_.peeled || across || spec_.unroll < spec_.held
                               ? kSpareRegisters + 12
                               : kSpareRegisters);
    plan_.budget(spec_.held * spec_.vector,
                 threads <= kSoftmaxThreads ? kSoftmaxThreads : power_of_two_above(threads),
                 std::clamp(registers, spec_.input_count > 2 ? 128 : 0, 128));
    launch_teams(plan_, teams, 2 * real_size_, problem_.zero_masked);
  }

 private:
  // How many values a thread holds for each element.
  [[nodiscard]] int values() const { return spec_.gradient ? 2 : 1; }
  [[nodiscard]] int value_registers() const { return spec_.vector * values() * real_size_ / 4; }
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
  [[nodiscard]] int step_registers() const {
    return spec_.holds_inputs ? std::max(input_registers(), 1) : value_registers();
  }
  [[nodiscard]] int steps_in(int registers) const {
    return std::clamp(registers / step_registers(), 1, 32);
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
    teams.lanes =
        static_cast<int>(round_up(std::max(divide_up(part_steps, held), parts), lane_unit));
    hold(divide_up(part_steps, teams.lanes));
    spec_.span = parts > 1 ? tw::Span::cluster : tw::Span::block;
  }

  // How many blocks of a cluster hold a row in this way; or 0 if it is too long.
  [[nodiscard]] int64_t parts_for(const Way& way, const Teams& teams) const {
    const DeviceProperties& device = plan_.device();
    const int blocks = std::min({way.blocks, device.max_cluster, power_of_two_below(way.lanes)});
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
    spec_.held = static_cast<int16_t>(held);
    teams.lanes = lanes;
    teams.parts = divide_up(step_count(plan_), int64_t{held} * lanes);
  }

  void span_row(Teams& teams) {
    const int usual = steps_in(kHeldRegisters);
    const int most = steps_in(kMostHeldRegisters);
    const int largest = plan_.device().max_cluster;
    for (const Way& way : {Way{usual, kSoftmaxThreads, 1},
                           {usual, kMostSoftmaxThreads, 1},
                           {most, kMostSoftmaxThreads, 1},
                           {usual, kSoftmaxThreads, kEasyCluster},
                           {most, kSoftmaxThreads / 2, largest},
                           {most, kSoftmaxThreads, largest},
                           {most, kMostSoftmaxThreads, largest}}) {
      if (const int64_t parts = parts_for(way, teams)) return share(teams, parts, way.held, 32);
    }
    span_grid(teams, usual, kSoftmaxThreads);
  }

  // Lanes merge through shared memory, so beyond a few, fewer lanes are better. What a block holds
  // should divide an SM's registers, or the SM has too little in flight.
  void span_columns(Teams& teams) {
    const int lanes = kSoftmaxThreads / teams.teams;
    const int64_t steps = step_count(plan_);
    const int usual = steps_in(steps > 128 ? kMostHeldRegisters : kHeldRegisters);
    if (const int64_t parts = parts_for({usual, lanes, 1}, teams))
      return share(teams, parts, usual, 1);

    spec_.holds_inputs =
        input_registers() < value_registers() && problem_.program->cost <= kRepeatableCost;
    if (spec_.holds_inputs ? span_by_inputs(teams, lanes) : span_by_values(teams, lanes)) return;

    // Each column has a partial result for each part, so their parts are long.
    constexpr int kLeastRows = 256;
    spec_.holds_inputs = false;
    teams.teams = column_teams(plan_, 4 * kSoftmaxColumns, 32);
    const bool is_enough = kSoftmaxThreads / teams.teams * usual >= kLeastRows;
    span_grid(teams, usual, (is_enough ? kSoftmaxThreads : kMostSoftmaxThreads) / teams.teams);
  }

  // These threads can do with fewer registers for fewer steps, so blocks keep their lanes.
  bool span_by_inputs(Teams& teams, int lanes) {
    const int most = steps_in(kMostHeldRegisters) / 4 * 4;
    const int for_three_blocks = steps_in(kThreeBlockRegisters) / 4 * 4;
    for (const Way& way : {Way{most, lanes, kEasyCluster},
                           {for_three_blocks, lanes, plan_.device().max_cluster},
                           {most, 2 * lanes, kEasyCluster}}) {
      const int64_t least = parts_for(way, teams);
      if (least == 0) continue;
      const int64_t parts = least > kEasyCluster
                                ? least
                                : std::min(power_of_two_above(least), plan_.device().max_cluster);
      hold(divide_up(step_count(plan_), parts * way.lanes));
      share(teams, parts, spec_.held, 1);
      return true;
    }
    return false;
  }

  bool span_by_values(Teams& teams, int lanes) {
    const bool is_roomy =
        spec_.input_count == 1 && real_size_ == 4 && spec_.vector == kColumnVector && !spec_.log;
    const int most = steps_in(is_roomy ? kMostColumnRegisters : kMostHeldRegisters);
    const int largest = plan_.device().max_cluster;
    // At the last, a block takes half as many columns.
    const int narrower = plan_.element_size(spec_.leader) >= 4 && teams.teams % 2 == 0 ? 2 : 1;
    for (const Way& way : {Way{most, lanes, kEasyCluster},
                           {most, lanes, largest},
                           {most, 2 * lanes, kEasyCluster},
                           {most, 2 * narrower * lanes, kEasyCluster}}) {
      const int64_t parts = parts_for(way, teams);
      if (parts == 0) continue;
      if (way.lanes > 2 * lanes) teams.teams /= 2;
      share(teams, parts, most, 1);
      return true;
    }
    return false;
  }

  Teams plan_rows(int vector) {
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

  Teams plan_columns(int vector) {
    const int64_t length = problem_.layout.reduced_count();
    // A shorter vector lets one thread hold a whole column, and merge with no other.
    const int word_vector = std::max(4 / plan_.element_size(spec_.leader), 1);
    const int64_t column_registers = length * values() * real_size_ / 4;
    if (length <= 32 && column_registers * word_vector <= kMostHeldRegisters) {
      while (vector > word_vector && column_registers * vector > kHeldRegisters) vector /= 2;
      follow_columns(plan_, vector);
      hold(length);
      return {.teams = kWarpTeamsThreads};
    }
    follow_columns(plan_, std::min(vector, int{kColumnVector}));
    Teams teams{.teams =
                    column_teams(plan_, kSoftmaxColumns * plan_.element_size(spec_.leader), 32)};
    span_columns(teams);
    while (2 * teams.teams * teams.lanes <= kSoftmaxThreads && teams.teams < unit_count(plan_))
      teams.teams *= 2;
    return teams;
  }

  const SoftmaxProblem& problem_;
  KernelPlan plan_;
  Specialization& spec_;
  int real_size_;
};

}  // namespace

void run_softmax(Launcher& launcher, const SoftmaxProblem& problem) {
  SoftmaxPlanner(launcher, problem).run();
}

}  // namespace tadwise::cuda
