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
    const int state_registers = across ? spec_.vector * real_size_ : 0;
    const int registers = held_registers + state_registers +
                          (real_size_ == 8 || spec_.peeled || across || spec_.unroll < spec_.held
                               ? kSpareRegisters + 12
                               : kSpareRegisters);
    plan_.budget(spec_.held * spec_.vector,
                 threads <= kSoftmaxThreads ? kSoftmaxThreads : power_of_two_above(threads),
                 std::max(registers, spec_.input_count > 2 ? 128 : 0));
    launch_teams(plan_, teams, 2 * real_size_, problem_.zero_masked);
  }

 private:
  // How many values a thread holds for each element.
  [[nodiscard]] int values() const { return spec_.gradient ? 2 : 1; }
  [[nodiscard]] int step_registers() const { return spec_.vector * values() * real_size_ / 4; }
  [[nodiscard]] int steps_in(int registers) const {
    return std::clamp(registers / step_registers(), 1, 32);
  }

  // Few different counts are used, so that a new length seldom compiles.
  void hold(int64_t steps) {
    spec_.held = steps <= 6 ? steps : round_up(steps, steps <= 8 ? 2 : 4);
  }

  // Shares a row between blocks of `lanes` lanes, or if it must of `most_lanes`.
  void span_blocks(Teams& teams, int lanes, int most_lanes, int lane_unit) {
    const int64_t steps = step_count(plan_);
    const DeviceProperties& device = plan_.device();
    const int easy = std::min(device.max_cluster, int{kEasyCluster});
    const bool by_column = spec_.team == tw::Team::column;
    const int most = steps_in(kMostHeldRegisters);
    // Columns merge their lanes through shared memory, so beyond a few, fewer lanes are better.
    const int usual = by_column && steps > 128 ? most : steps_in(kHeldRegisters);
    const int fewer_lanes = by_column ? lanes : lanes / 2;
    const struct {
      int held, lanes, blocks;
    } ways[] = {{usual, lanes, 1},
                {usual, most_lanes, 1},
                {most, most_lanes, 1},
                {usual, lanes, easy},
                {most, fewer_lanes, device.max_cluster},
                {most, lanes, device.max_cluster},
                {most, by_column && plan_.element_size(spec_.leader) < 4 ? lanes : most_lanes,
                 device.max_cluster}};
    for (const auto& way : ways) {
      const int blocks = std::min(way.blocks, power_of_two_below(way.lanes));
      if (steps > int64_t{way.held} * way.lanes * blocks) continue;
      teams.parts = divide_up(steps, int64_t{way.held} * way.lanes);
      // Large clusters of other sizes leave SMs of their group idle.
      if (teams.parts > easy) teams.parts = blocks;
      // With few rows, more blocks finish sooner.
      const int64_t idle_share = device.sm_count / divide_up(unit_count(plan_), teams.teams);
      if (steps > int64_t{usual} * most_lanes) {
        teams.parts =
            std::max(teams.parts, std::min<int64_t>({idle_share, device.max_cluster, way.lanes}));
      }
      const int64_t part_steps = divide_up(steps, teams.parts);
      teams.lanes = static_cast<int>(
          round_up(std::max(divide_up(part_steps, way.held), teams.parts), lane_unit));
      hold(divide_up(part_steps, teams.lanes));
      spec_.span = teams.parts > 1 ? tw::Span::cluster : tw::Span::block;
      return;
    }
    spec_.span = tw::Span::grid;
    // Each column has a partial result for each part, so their parts are long.
    spec_.held = usual;
    teams.lanes = lanes;
    if (by_column) {
      constexpr int kLeastRows = 256;
      teams.teams = column_teams(plan_, 4 * kSoftmaxColumns, 32);
      const bool is_enough = kSoftmaxThreads / teams.teams * usual >= kLeastRows;
      teams.lanes = (is_enough ? kSoftmaxThreads : kMostSoftmaxThreads) / teams.teams;
    }
    teams.parts = divide_up(steps, int64_t{spec_.held} * teams.lanes);
  }

  Teams plan_rows(int vector) {
    follow_rows(plan_, vector);
    const int64_t steps = step_count(plan_);
    const int usual = steps_in(kHeldRegisters);
    Teams teams;
    if (steps > int64_t{32} * usual) {
      spec_.team = tw::Team::block;
      span_blocks(teams, kSoftmaxThreads, kMostSoftmaxThreads, 32);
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
    span_blocks(teams, kSoftmaxThreads / teams.teams, kMostSoftmaxThreads / teams.teams, 1);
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
