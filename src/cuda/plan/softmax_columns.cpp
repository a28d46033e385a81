// Columns are held side by side, each by a thread, the lanes of a block, a cluster, or the grid.
#include "cuda/plan/softmax_planner.h"

namespace tadwise::cuda {
namespace {

class ColumnPlanner final : SoftmaxPlanner {
 public:
  using SoftmaxPlanner::SoftmaxPlanner;

  void run(int vector) {
    const Teams teams = plan_columns(vector);
    spec_.unroll = spec_.held;
    const int held_registers = spec_.held * step_registers();
    const int state_registers = spec_.holds_inputs ? 0 : spec_.vector * real_size_;
    int registers = held_registers + state_registers + kSpareRegisters + kExtraRegisters;
    if (spec_.holds_inputs && held_registers <= kThreeBlockRegisters)
      registers = std::min(registers, kRegistersPerSm / (3 * kSoftmaxThreads));
    budget(teams, registers);
    launch(teams);
  }

 private:
  // Lanes merge through shared memory, so beyond a few, fewer lanes are better. What a block holds
  // should divide an SM's registers, or the SM has too little in flight.
  void span_columns(Teams& teams) {
    const int lanes = kSoftmaxThreads / teams.teams;
    const int64_t steps = step_count(plan_);
    const int usual = steps_in(steps > 128 ? kMostHeldRegisters : kHeldRegisters);
    if (const int64_t parts = parts_for({usual, lanes, 1}, teams))
      return share(teams, parts, usual, 1);

    spec_.holds_inputs = can_hold_inputs();
    if (can_park() && gains_by_parking(teams, lanes) && span_by_parking(teams, lanes)) return;
    if (spec_.holds_inputs ? span_by_inputs(teams, lanes) : span_by_values(teams, lanes)) return;

    // Each column has a partial result for each part, so their parts are long.
    constexpr int kLeastRows = 256;
    spec_.holds_inputs = false;
    const int columns =
        has_pitch_of(plan_, kSectorBytes)
            ? std::min(kLineBytes / plan_.element_size(spec_.leader), 32 * spec_.vector)
            : widest_columns();
    teams.teams = teams_for(columns);
    const bool is_enough = kSoftmaxThreads / teams.teams * usual >= kLeastRows;
    span_grid(teams, usual, (is_enough ? kSoftmaxThreads : kMostSoftmaxThreads) / teams.teams);
  }

  // Only one input is parked, in pieces that are copied straight to shared memory.
  [[nodiscard]] bool can_park() const {
    for (int slot = 1; slot < spec_.input_count; ++slot) {
      if (plan_.in_memory(slot)) return false;
    }
    return plan_.device().max_cluster > 1 && spec_.input_count > 0 &&
           spec_.slots[0].access == Access::aligned && spec_.vector == kColumnVector &&
           plan_.element_size(0) <= 4 && real_size_ == 4 &&
           problem_.program->cost <= kRepeatableCost;
  }

  // Parked values are evaluated in each pass, as held inputs are anyway. That pays once registers
  // alone would need more blocks, unless those share sectors.
  [[nodiscard]] bool gains_by_parking(const Teams& teams, int lanes) const {
    const Way without =
        spec_.holds_inputs ? Way{steps_in(kMostHeldRegisters), lanes, 2}
                           : Way{steps_in(kThreeBlockRegisters), lanes, plan_.device().max_cluster};
    return parts_for(without, teams) == 0 && has_pitch_of(plan_, kSectorBytes);
  }

  // By how much a block's columns can be divided, and still be long enough runs.
  [[nodiscard]] int narrowing(const Teams& teams) const {
    return plan_.element_size(spec_.leader) >= 4 && teams.teams % 2 == 0 ? 2 : 1;
  }

  // An SM idles while a block's cluster merges, unless it has other blocks. With part of each share
  // in shared memory, it still has.
  bool span_by_parking(Teams& teams, int lanes) {
    struct Parking {
      int registers;
      int blocks_per_sm;
      int parts;
      int narrowing;
    };
    const int largest = plan_.device().max_cluster;
    const int shared_per_sm = plan_.device().shared_per_block - kSparedSharedBytes;
    spec_.holds_inputs = true;
    spec_.span = tw::Span::cluster;
    for (const Parking& way : {Parking{kHeldRegisters, 3, std::min(kEasyCluster / 2, largest), 1},
                               {kHeldRegisters, 3, std::min(kEasyCluster, largest), 1},
                               {kHeldRegisters, 3, largest, 1},
                               {kMostHeldRegisters, 2, largest, 1},
                               {kMostHeldRegisters, 2, largest, narrowing(teams)}}) {
      Teams tried{
          .lanes = lanes * way.narrowing, .teams = teams.teams / way.narrowing, .parts = way.parts};
      const int held = steps_in(way.registers);
      const int64_t parked =
          std::max<int64_t>(divide_up(step_count(plan_), tried.parts * tried.lanes) - held, 0);
      const int64_t bytes = kReservedSharedBytes + merging_bytes(plan_, tried, summary_bytes()) +
                            parked * parked_step_bytes(plan_, tried);
      if (bytes * way.blocks_per_sm > shared_per_sm) continue;
      // Too few columns to fill the GPU finish sooner in more blocks.
      if (divide_up(unit_count(plan_), tried.teams) * tried.parts < plan_.device().sm_count) break;
      tried.parked = static_cast<int>(parked);
      teams = tried;
      spec_.held = static_cast<uint8_t>(held);
      spec_.parks = true;
      return true;
    }
    spec_.holds_inputs = can_hold_inputs();
    return false;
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
    for (const Way& way : {Way{most, lanes, kEasyCluster},
                           {most, lanes, largest},
                           {most, 2 * lanes, kEasyCluster},
                           {most, 2 * narrowing(teams) * lanes, kEasyCluster}}) {
      const int64_t parts = parts_for(way, teams);
      if (parts == 0) continue;
      if (way.lanes > 2 * lanes) teams.teams /= 2;
      share(teams, parts, most, 1);
      return true;
    }
    return false;
  }

  [[nodiscard]] int widest_columns() const { return kWidestColumnBytes / real_size_; }
  [[nodiscard]] int teams_for(int columns) const {
    return column_teams(plan_, columns, std::min(2 * columns - 1, widest_columns()));
  }

  // Blocks that share the sectors at their edges should be as wide as a cluster can hold.
  [[nodiscard]] int block_columns() const {
    if (has_pitch_of(plan_, kSectorBytes)) return kSoftmaxColumns;
    const int registers = step_registers(can_hold_inputs());
    const int64_t capacity = int64_t{plan_.device().max_cluster} * kSoftmaxThreads *
                             kMostHeldRegisters / registers * spec_.vector;
    return std::clamp(power_of_two_below(capacity / step_count(plan_)), int{kSoftmaxColumns},
                      widest_columns());
  }

  Teams plan_columns(int vector) {
    const int64_t length = problem_.layout.reduced_count();
    // A shorter vector lets one thread hold a whole column, and merge with no other.
    const int word_vector = std::max(4 / plan_.element_size(spec_.leader), 1);
    const int64_t column_registers = length * value_bytes(problem_) / 4;
    if (length <= kShortColumn && column_registers * word_vector <= kMostHeldRegisters) {
      while (vector > word_vector && column_registers * vector > kHeldRegisters) vector /= 2;
      follow_columns(plan_, vector, tw::Cover::spaced);
      // Spaced halves are loaded singly, so a longer column has enough in flight by itself.
      if (spec_.cover == tw::Cover::spaced && word_vector == 2) {
        follow_columns(plan_, length <= kSpacedColumnOfHalves ? std::min(vector, 4) : 1,
                       tw::Cover::spaced);
      }
      hold(length);
      return {.teams = kWarpTeamsThreads};
    }
    follow_columns(plan_, std::min(vector, int{kColumnVector}), tw::Cover::whole);
    Teams teams{.teams = teams_for(block_columns())};
    // Few columns need many lanes to make up a long run.
    if (2 * teams.teams * spec_.vector >= kSoftmaxColumns) most_steps_ = kMostHeldRegisters;
    span_columns(teams);
    while (2 * teams.teams * teams.lanes <= kSoftmaxThreads && teams.teams < unit_count(plan_))
      teams.teams *= 2;
    return teams;
  }
};

}  // namespace

void launch_softmax_columns(KernelPlan& plan, const SoftmaxProblem& problem, int vector) {
  ColumnPlanner(plan, problem).run(vector);
}

}  // namespace tadwise::cuda
