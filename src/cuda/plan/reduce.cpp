// A row gets as many lanes as its length repays, and more blocks while the device has too few.
#include "cuda/plan/rows.h"
#include "cuda/plan/staging.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

// A bound on the state of an output in kernels/reducers.cuh, which asserts it.
int state_bytes(ReduceOp op, DType type) {
  switch (op) {
    case ReduceOp::variance: return type == DType::f64 ? 48 : 32;
    case ReduceOp::norm2: return type == DType::f64 ? 24 : 8;
    case ReduceOp::logsumexp: return 8 + 2 * size_of(type);
    case ReduceOp::sum:
    case ReduceOp::asum:
    case ReduceOp::mean:
    case ReduceOp::argmax:
    case ReduceOp::argmin: return 16;
    default: return 8;
  }
}

// Shares each row between more blocks if there are too few to fill the device.
void split(KernelPlan& plan, Teams& teams) {
  const int64_t steps = step_count(plan);
  const int64_t groups = divide_up(unit_count(plan), teams.teams);
  // Large states make few blocks fit an SM and their partial results costly, so those get one wave.
  const bool one_wave =
      plan.spec.team == tw::Team::column && plan.spec.state_bytes * plan.spec.vector > 32;
  const int64_t wanted =
      int64_t{plan.device().sm_count} * (one_wave ? kHeavyBlocksPerSm : kBlocksPerSm);
  const int64_t round = int64_t{teams.lanes} * plan.spec.unroll;
  // The partial results stay under 1% of the input.
  const int64_t least_steps = std::max<int64_t>(
      round * 2, plan.spec.team == tw::Team::column
                     ? 128 * plan.spec.state_bytes / std::max(plan.input_bytes(), 1)
                     : 0);
  const int64_t parts = std::min(wanted / groups, steps / least_steps);
  teams.steps_per_part = steps;
  if (parts < 2 || (!one_wave && 4 * groups > wanted)) return;
  teams.steps_per_part = round_up(divide_up(steps, parts), round);
  teams.parts = divide_up(steps, teams.steps_per_part);
  plan.spec.span = tw::Span::grid;
}

void choose_unroll(KernelPlan& plan, const Teams& teams) {
  Specialization& spec = plan.spec;
  const int step_bytes = spec.vector * std::max(plan.input_bytes(), 1);
  const int64_t lane_steps = divide_up(step_count(plan), teams.lanes);
  const bool is_heavy =
      plan.problem().program->cost * spec.vector > kInlineBudget / 4 || spec.state_bytes > 64;
  // Each overlapped vector in a row also keeps how much of it is new, and sixteen of those spill.
  const bool overlaps_in_row = spec.team != tw::Team::column && spec.cover == tw::Cover::overlapped;
  const int most = is_heavy ? 1 : overlaps_in_row ? 8 : 16;
  spec.unroll = std::min({power_of_two_below(kReduceBytesPerThread / step_bytes),
                          power_of_two_above(lane_steps), most});
}

Teams plan_rows(KernelPlan& plan, int vector) {
  Specialization& spec = plan.spec;
  follow_rows(plan, vector);
  const int64_t steps = step_count(plan);
  const int64_t rows = unit_count(plan);
  const DeviceProperties& device = plan.device();
  const bool warps_fill_device = rows * 32 >= int64_t{device.sm_count} * device.threads_per_sm;
  const int64_t steps_per_lane =
      (warps_fill_device && spec.state_bytes > 16 ? kStepsPerBlockLane : kStepsPerLane) *
      (vector / spec.vector);
  Teams teams;
  if (steps <= 32 * steps_per_lane * (warps_fill_device && spec.state_bytes <= 16 ? 2 : 1)) {
    spec.team = tw::Team::part_of_warp;
    const bool is_small = rows * steps <= int64_t{device.sm_count} * kReduceThreads;
    const int least_lanes = spec.peeled ? spec.vector : kLeastRunBytes / kVectorBytes;
    teams.lanes = std::min(
        32, std::max(power_of_two_below(is_small ? steps
                                                 : steps / (kStepsPerLane * vector / spec.vector)),
                     std::min(least_lanes, power_of_two_below(steps))));
    teams.teams = kWarpTeamsThreads / teams.lanes;
    teams.steps_per_part = steps;
    choose_unroll(plan, teams);
    return teams;
  }
  spec.team = tw::Team::block;
  teams.lanes = std::clamp(power_of_two_below(steps / steps_per_lane), 64, int{kReduceThreads});
  choose_unroll(plan, teams);
  split(plan, teams);
  return teams;
}

Teams plan_columns(KernelPlan& plan, int vector) {
  Specialization& spec = plan.spec;
  // The states of a block's threads must fit its shared memory, and a thread's its registers.
  constexpr int kMostStateBytes = 128;
  const int size = plan.element_size(spec.leader);
  const int64_t length = plan.problem().layout.reduced_count();
  // Eight sums of halves leave a thread too few registers to keep its loads in flight.
  if (size == 2 && spec.state_bytes > 8 && length >= kTallColumn) vector = std::min(vector, 4);
  follow_columns(plan, std::min(vector, power_of_two_below(kMostStateBytes / spec.state_bytes)),
                 length <= kSpacedColumn ? tw::Cover::spaced : tw::Cover::overlapped);
  const int threads = std::min(int{kReduceThreads},
                               power_of_two_below(32 * 1024 / (spec.state_bytes * spec.vector)));
  const int64_t steps = step_count(plan);
  const int64_t device_threads = int64_t{plan.device().sm_count} * plan.device().threads_per_sm;
  // Neighbouring blocks both fetch the lines that they share, and wide elements have few in a run.
  const bool widens = size >= 4 && !has_pitch_of(plan, kLineBytes);
  const int columns = std::min(kReduceColumnRunBytes * (widens ? 2 : 1) / size,
                               std::min(threads, widens ? 128 : 64) * spec.vector);
  const int side_by_side =
      column_teams(plan, columns, std::min((widens ? 4 : 2) * columns - 1, threads * spec.vector));
  const int64_t steps_per_lane =
      unit_count(plan) >= device_threads ? 4 * kStepsPerBlockLane : kStepsPerBlockLane;

  const int64_t for_a_sector =
      std::min(divide_up(kSectorBytes, side_by_side * spec.vector * size), steps / kStepsPerLane);
  Teams teams{.lanes = static_cast<int>(std::clamp<int64_t>(
                  std::max(steps / steps_per_lane, for_a_sector), 1, threads / side_by_side))};
  teams.teams = static_cast<int>(
      std::min<int64_t>(threads / teams.lanes / side_by_side * side_by_side, unit_count(plan)));
  choose_unroll(plan, teams);
  split(plan, teams);
  return teams;
}

}  // namespace

void run_reduce(Launcher& launcher, const ReduceProblem& problem) {
  KernelPlan plan(launcher, problem);
  Specialization& spec = plan.spec;
  spec.leader = problem.primary_input;
  for (int output = 0; output < problem.output_count; ++output) {
    spec.slots[problem.input_count + output].op = problem.ops[output];
    spec.state_bytes += state_bytes(problem.ops[output], problem.program->result(output).type);
  }
  const int vector =
      std::min(plan.natural_vector(problem.input_count), problem.output_count > 4 ? 2 : 16);
  spec.family = Family::reduce;
  if (wants_staging(plan, vector)) return launch_staged(plan, vector, false);

  const bool across = row_layout(plan) == RowLayout::across;
  const Teams teams = across ? plan_columns(plan, vector) : plan_rows(plan, vector);
  const int64_t added_by_lane =
      divide_up(teams.steps_per_part, teams.lanes) * (across ? 1 : spec.vector);
  spec.tiered = added_by_lane > 32 || spec.span == tw::Span::grid;
  const int state_registers = spec.state_bytes * (across ? spec.vector : 1) / 4;
  plan.budget(spec.unroll * spec.vector, kReduceThreads,
              state_registers > 8 || spec.input_count > 1 ? 64 + state_registers : 64);
  launch_teams(plan, teams, spec.state_bytes, false);
}

}  // namespace tadwise::cuda
