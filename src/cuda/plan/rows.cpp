#include "cuda/plan/rows.h"

#include <cstdlib>

#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

int64_t row_length(const KernelPlan& plan) { return plan.problem().layout.reduced_count(); }
int64_t row_count(const KernelPlan& plan) { return plan.problem().layout.kept_count(); }

// Shared memory for each staged element of a result.
int staged_size(const Program& program) {
  int widest = 4;
  for (const uint16_t result : program.results)
    widest = std::max(widest, size_of(program.nodes[result].type));
  return widest;
}

// Vectors that a thread can stage.
int staged_turns(const KernelPlan& plan, int vector) {
  const Program& program = *plan.problem().program;
  const auto bytes_per_turn =
      std::ssize(program.results) * staged_size(program) * vector * kShortThreads;
  return static_cast<int>(
      std::min<int64_t>(kShortSharedBytes / bytes_per_turn, kShortVectorsPerThread));
}

}  // namespace

RowLayout row_layout(const KernelPlan& plan) {
  const Specialization& spec = plan.spec;
  const auto distance = [&](int axis) {
    return static_cast<uint64_t>(std::abs(plan.stride(axis, spec.leader)) - 1);
  };
  return distance(spec.kept_rank - 1) < distance(spec.rank - 1) ? RowLayout::across
                                                                : RowLayout::along;
}

void follow_rows(KernelPlan& plan, int vector) {
  Specialization& spec = plan.spec;
  const int last = spec.rank - 1;
  const bool is_one_axis = spec.kept_rank == last;
  if (plan.stride(last, spec.leader) != 1) vector = std::min(vector, 2);
  // Edges need a row of one axis, with at least one whole vector wherever it starts.
  while (plan.extent(last) % vector != 0 && !(is_one_axis && plan.extent(last) >= 2 * vector))
    vector /= 2;
  spec.vector = vector;
  spec.peeled = is_one_axis && vector > 1 && plan.extent(last) >= 2 * vector &&
                (plan.extent(last) % vector != 0 ||
                 (plan.stride(last, spec.leader) == 1 && !plan.is_aligned(spec.leader, last)));
  plan.follow_axis(last);
}

void follow_columns(KernelPlan& plan, int vector) {
  Specialization& spec = plan.spec;
  const int axis = spec.kept_rank - 1;
  while (plan.extent(axis) % vector != 0) vector /= 2;
  spec.vector = vector;
  spec.team = tw::Team::column;
  plan.follow_axis(axis);
}

bool wants_staging(const KernelPlan& plan, int vector) {
  const int last = plan.spec.rank - 1;
  const int64_t length = row_length(plan);
  const bool is_whole_vectors =
      plan.extent(last) % vector == 0 && plan.is_aligned(plan.spec.leader, last);
  return !is_whole_vectors && length < (vector == 8 ? kShortRowOfHalves : kShortRow) &&
         row_count(plan) > 1 && length <= int64_t{staged_turns(plan, vector)} * kShortThreads;
}

void launch_staged(KernelPlan& plan, int vector, bool zero_masked) {
  Specialization& spec = plan.spec;
  const Program& program = *plan.problem().program;
  const int64_t length = row_length(plan);
  const int64_t rows = row_count(plan);
  spec.vector = vector;
  spec.unroll = staged_turns(plan, vector);
  const int64_t head = plan.follow_flat(spec.leader);

  // Enough lanes to hold the row, and to spread it over the banks.
  spec.lanes = std::max<int64_t>(power_of_two_above(divide_up(length, kShortElementsPerLane)),
                                 (length & -length) / 4);
  const int64_t per_lane = divide_up(length, spec.lanes);
  spec.held = per_lane <= 4 ? per_lane : round_up(per_lane, 4);

  // Every block starts at the same place in a vector.
  const int64_t capacity = int64_t{spec.unroll} * kShortThreads * vector;
  const int64_t spread =
      round_up(divide_up(rows, plan.device().sm_count), kShortThreads / spec.lanes);
  const int64_t rows_per_block =
      std::min(capacity / length / vector * vector, round_up(spread, vector));
  const int64_t result_bytes =
      round_up((rows_per_block * length + vector) * staged_size(program), 16);
  plan.budget(spec.unroll * vector, kShortThreads,
              spec.slot_count > 3 || staged_size(program) > 4 ? 80 : 48);
  plan.launch({.blocks = divide_up(rows, rows_per_block),
               .threads = kShortThreads,
               .shared_bytes = static_cast<int>(result_bytes * std::ssize(program.results))},
              tw::ShortRowsGeometry{rows, length, rows_per_block, head, result_bytes,
                                    plan.divisor(spec.lanes), zero_masked ? 1 : 0});
}

int64_t step_count(const KernelPlan& plan) {
  return row_length(plan) / (plan.spec.team == tw::Team::column ? 1 : plan.spec.vector);
}

int64_t unit_count(const KernelPlan& plan) {
  return row_count(plan) / (plan.spec.team == tw::Team::column ? plan.spec.vector : 1);
}

int column_teams(const KernelPlan& plan, int run_bytes, int most) {
  const Specialization& spec = plan.spec;
  const int64_t side_by_side = plan.extent(spec.kept_rank - 1) / spec.vector;
  const int wanted =
      std::clamp(run_bytes / (spec.vector * plan.element_size(spec.leader)), 1, most);
  return side_by_side < 2 * wanted ? static_cast<int>(side_by_side) : wanted;
}

void launch_teams(KernelPlan& plan, const Teams& teams, int row_state_bytes, bool zero_masked) {
  Specialization& spec = plan.spec;
  const bool by_column = spec.team == tw::Team::column;
  if (spec.peeled) spec.edges = divide_up(2 * spec.vector - 2, teams.lanes);
  const int64_t state_bytes = int64_t{row_state_bytes} * (by_column ? spec.vector : 1);
  const int threads = teams.lanes * teams.teams;
  const int cluster = spec.span == tw::Span::cluster ? static_cast<int>(teams.parts) : 1;
  const int64_t shared_states =
      spec.team == tw::Team::part_of_warp || teams.lanes == 1
          ? 0
          : (by_column ? threads : 32) + (cluster > 1 ? cluster * teams.teams : 0);
  const int64_t groups = divide_up(unit_count(plan), teams.teams);
  LaunchShape shape{groups * teams.parts, threads, static_cast<int>(shared_states * state_bytes),
                    cluster};
  tw::TeamGeometry geometry{tw::Phase::gather,
                            row_count(plan),
                            row_length(plan),
                            teams.steps_per_part,
                            plan.divisor(teams.parts),
                            plan.divisor(teams.lanes),
                            plan.divisor(teams.teams),
                            0,
                            0,
                            zero_masked ? 1 : 0};
  if (spec.span != tw::Span::grid) return plan.launch(shape, geometry);

  const int64_t part_bytes = unit_count(plan) * state_bytes;
  geometry.totals =
      reinterpret_cast<uintptr_t>(plan.launcher().scratch((teams.parts + 1) * part_bytes));
  geometry.partials = geometry.totals + part_bytes;
  plan.launch(shape, geometry);
  shape.dependent = true;
  geometry.phase = tw::Phase::merge;
  tw::TeamGeometry merging = geometry;
  LaunchShape merge_shape{groups, threads, shape.shared_bytes, 1, true};
  if (by_column) {
    // Few columns have many parts each, so here they take the lanes that the parts can use.
    const int lanes = std::min(threads, power_of_two_above(divide_up(teams.parts, 4)));
    merging.lanes = plan.divisor(lanes);
    merging.teams = plan.divisor(threads / lanes);
    merge_shape = {divide_up(unit_count(plan), threads / lanes), threads / lanes * lanes,
                   static_cast<int>(threads * state_bytes), 1, true};
  }
  plan.launch(merge_shape, merging);
  geometry.phase = tw::Phase::finish;
  if (spec.family == Family::softmax) plan.launch(shape, geometry);
}

}  // namespace tadwise::cuda
