// A row is held by the least that can hold it: part of a warp, a block, a cluster, or the grid.
#include "cuda/plan/rows.h"
#include "cuda/plan/staging.h"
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

  [[nodiscard]] bool is_wide() const { return spec_.wide_index; }

  void run() {
    const int vector =
        std::min(plan_.natural_vector(spec_.input_count + 1), 64 / (real_size_ * values()));
    spec_.family = Family::softmax;
    if (wants_staging(plan_, vector)) return launch_staged(plan_, vector, problem_.zero_masked);

    const bool across = row_layout(plan_) == RowLayout::across;
    Teams teams = across ? plan_columns(vector) : plan_rows(vector);
    teams.steps_per_part = int64_t{teams.lanes} * (spec_.held + teams.parked);
    // With more in flight, what is loaded no longer fits beside what is held.
    const bool staggers = !across && spec_.held >= 8 && spec_.input_count > 1 && spec_.vector <= 4;
    const int turns = spec_.held % 4 == 0 ? spec_.held / 4 : spec_.held % 2 == 0 ? 2 : 1;
    spec_.unroll = spec_.held / (staggers ? turns : 1);
    budget(teams.lanes * teams.teams);
    launch_teams(plan_, teams, summary_bytes(), problem_.zero_masked);
  }

 private:
  // How many values a thread holds for each element.
  [[nodiscard]] int values() const { return spec_.gradient ? 2 : 1; }
  [[nodiscard]] int summary_bytes() const { return 2 * real_size_; }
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

  // How many warps fit an SM, if a lean kernel holds so many steps.
  [[nodiscard]] int lean_warps(int held) const {
    const int spare =
        spec_.vector == 8 && !spec_.holds_inputs ? kLeanRegisters : kLeanRegisters + 8;
    const int registers = std::max<int>(round_up(held * step_registers() + spare, 8), 64);
    return 4 * (kRegistersPerSm / (4 * 32) / registers);  // each quarter of an SM has its own
  }

  void budget(int threads) {
    const int evaluations = spec_.held * spec_.vector;
    if (is_packed_) {
      const int half_an_sm = lean_warps(spec_.held) * 16;
      return plan_.budget(evaluations, half_an_sm, kRegistersPerSm / (2 * half_an_sm));
    }
    const bool across = spec_.team == tw::Team::column;
    const int held_registers = spec_.held * step_registers();
    const int state_registers = across && !spec_.holds_inputs ? spec_.vector * real_size_ : 0;
    const bool needs_more = real_size_ == 8 || spec_.peeled || across || spec_.unroll < spec_.held;
    int registers = held_registers + state_registers + kSpareRegisters + (needs_more ? 12 : 0);
    if (across && spec_.holds_inputs && held_registers <= kThreeBlockRegisters)
      registers = std::min(registers, kRegistersPerSm / (3 * kSoftmaxThreads));
    plan_.budget(evaluations, std::max(power_of_two_above(threads), int{kSoftmaxThreads}),
                 std::clamp(registers, spec_.input_count > 2 ? 128 : 0, 128));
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

  // Lanes merge through shared memory, so beyond a few, fewer lanes are better. What a block holds
  // should divide an SM's registers, or the SM has too little in flight.
  void span_columns(Teams& teams) {
    const int lanes = kSoftmaxThreads / teams.teams;
    const int64_t steps = step_count(plan_);
    const int usual = steps_in(steps > 128 ? kMostHeldRegisters : kHeldRegisters);
    if (const int64_t parts = parts_for({usual, lanes, 1}, teams))
      return share(teams, parts, usual, 1);

    spec_.holds_inputs = can_hold_inputs();
    const bool is_tall = parts_for({most_column_steps(), lanes, kEasyCluster}, teams) == 0;
    if (is_tall && can_park() && span_by_parking(teams, lanes)) return;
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

  // The most steps of a column that a thread holds in registers.
  [[nodiscard]] int most_column_steps() const {
    if (spec_.holds_inputs) return steps_in(kMostHeldRegisters) / 4 * 4;
    const bool is_roomy =
        spec_.input_count == 1 && real_size_ == 4 && spec_.vector == kColumnVector && !spec_.log;
    return steps_in(is_roomy ? kMostColumnRegisters : kMostHeldRegisters);
  }

  // Only the first input is parked, in pieces that are copied straight to shared memory.
  [[nodiscard]] bool can_park() const {
    for (int slot = 1; slot < spec_.input_count; ++slot) {
      if (plan_.streams(slot)) return false;
    }
    return plan_.device().max_cluster > 1 && spec_.input_count > 0 &&
           spec_.slots[0].access == Access::aligned && spec_.vector == kColumnVector &&
           plan_.element_size(0) <= 4 && real_size_ == 4 &&
           problem_.program->cost <= kRepeatableCost;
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
    for (const Parking& way : {Parking{kHeldRegisters, 3, std::min(kEasyCluster, largest), 1},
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
    const int most = most_column_steps();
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
    const int most = most_column_steps();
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
    const int64_t column_registers = length * values() * real_size_ / 4;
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

  const SoftmaxProblem& problem_;
  KernelPlan plan_;
  Specialization& spec_;
  int real_size_;
  int most_steps_ = 32;
  bool is_packed_ = false;  // its registers are counted closely, to fit more blocks on an SM
};

// Up to `count` coordinates of the outermost axis, from `first`.
SoftmaxProblem slice(SoftmaxProblem problem, int64_t first, int64_t count) {
  Layout& layout = problem.layout;
  layout.extent[0] = std::min(count, layout.extent[0] - first);
  for (int slot = 0; slot < layout.slot_count; ++slot)
    problem.operands[slot].advance(first * layout.stride[0][slot]);
  return problem;
}

// 64-bit offsets take the registers that would hold a row, so a few slices that need none are
// faster. Returns whether there are such slices.
bool run_in_slices(Launcher& launcher, const SoftmaxProblem& problem) {
  const int64_t extent = problem.layout.extent[0];
  if (extent >= launcher.device().index_limit) return false;  // an index would not fit
  for (int64_t slices = 2; slices <= std::min<int64_t>(kMostSlices, extent / 2); slices *= 2) {
    const int64_t count = divide_up(extent, slices);
    if (SoftmaxPlanner(launcher, slice(problem, 0, count)).is_wide()) continue;
    for (int64_t first = 0; first < extent; first += count)
      SoftmaxPlanner(launcher, slice(problem, first, count)).run();
    return true;
  }
  return false;
}

}  // namespace

void run_softmax(Launcher& launcher, const SoftmaxProblem& problem) {
  SoftmaxPlanner planner(launcher, problem);
  if (!planner.is_wide() || !run_in_slices(launcher, problem)) planner.run();
}

}  // namespace tadwise::cuda
