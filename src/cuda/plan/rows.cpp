#include "cuda/plan/rows.h"

#include <cstdlib>

#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

int64_t row_length(const KernelPlan& plan) { return plan.problem().layout.reduced_count(); }
int64_t row_count(const KernelPlan& plan) { return plan.problem().layout.kept_count(); }

// How many vectors cover the axis that they follow.
int64_t vector_count(const KernelPlan& plan) {
  return divide_up(plan.extent(plan.spec.vector_axis), plan.spec.vector);
}

// The longest vector, up to `vector`, that covers `axis` with little waste.
void fit_vector(KernelPlan& plan, int axis, int vector, tw::Cover cover) {
  const int64_t extent = plan.extent(axis);
  const int64_t least_piece = plan.spec.family == Family::softmax ? kLeastStoredPiece : kLeastPiece;
  const auto fits = [&] {
    if (extent % vector == 0) return true;
    if (cover == tw::Cover::spaced) return extent >= least_piece * vector;
    return cover == tw::Cover::overlapped && extent % 2 == 1 &&
           extent >= int64_t{kLeastOverlapped} * vector;
  };
  while (!fits()) vector /= 2;
  plan.spec.vector = vector;
  plan.spec.cover = extent % vector == 0 ? tw::Cover::whole : cover;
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
  while (is_one_axis && plan.extent(last) % vector != 0 && plan.extent(last) < 2 * vector)
    vector /= 2;
  spec.vector = vector;
  if (!is_one_axis) fit_vector(plan, last, vector, tw::Cover::overlapped);
  spec.peeled = is_one_axis && vector > 1 && plan.extent(last) >= 2 * vector &&
                (plan.extent(last) % vector != 0 ||
                 (plan.stride(last, spec.leader) == 1 && !plan.is_aligned(spec.leader, last)));
  plan.follow_axis(last);
}

void follow_columns(KernelPlan& plan, int vector, tw::Cover cover) {
  Specialization& spec = plan.spec;
  const int axis = spec.kept_rank - 1;
  fit_vector(plan, axis, vector, cover);
  spec.team = tw::Team::column;
  plan.follow_axis(axis);
}

int64_t step_count(const KernelPlan& plan) {
  if (plan.spec.team == tw::Team::column) return row_length(plan);
  if (plan.spec.cover == tw::Cover::whole) return row_length(plan) / plan.spec.vector;
  return row_length(plan) / plan.extent(plan.spec.vector_axis) * vector_count(plan);
}

int64_t unit_count(const KernelPlan& plan) {
  if (plan.spec.team != tw::Team::column) return row_count(plan);
  return plan.problem().layout.count(0, plan.spec.vector_axis) * vector_count(plan);
}

bool has_pitch_of(const KernelPlan& plan, int bytes) {
  const int leader = plan.spec.leader;
  return plan.stride(plan.spec.rank - 1, leader) * plan.element_size(leader) % bytes == 0;
}

int column_teams(const KernelPlan& plan, int columns, int whole_columns) {
  const int64_t all = vector_count(plan);
  const int vector = plan.spec.vector;
  return all * vector <= whole_columns ? static_cast<int>(all) : std::max(columns / vector, 1);
}

int merging_bytes(const KernelPlan& plan, const Teams& teams, int row_state_bytes) {
  const Specialization& spec = plan.spec;
  const int peers = spec.span == tw::Span::cluster ? static_cast<int>(teams.parts) : 0;
  if (spec.team == tw::Team::part_of_warp || (teams.lanes == 1 && peers == 0)) return 0;
  const int states = spec.team == tw::Team::column
                         ? (teams.lanes + peers) * teams.teams * spec.vector
                         : 32 + peers;
  return static_cast<int>(round_up(int64_t{states} * row_state_bytes, kVectorBytes));
}

int parked_step_bytes(const KernelPlan& plan, const Teams& teams) {
  return teams.lanes * teams.teams * plan.spec.vector * plan.element_size(0);
}

void launch_teams(KernelPlan& plan, const Teams& teams, int row_state_bytes, bool zero_masked) {
  Specialization& spec = plan.spec;
  const bool by_column = spec.team == tw::Team::column;
  if (spec.peeled) spec.edges = divide_up(2 * spec.vector - 2, teams.lanes);
  const int64_t state_bytes = int64_t{row_state_bytes} * (by_column ? spec.vector : 1);
  const int threads = teams.lanes * teams.teams;
  const int cluster = spec.span == tw::Span::cluster ? static_cast<int>(teams.parts) : 1;
  const int parking = merging_bytes(plan, teams, row_state_bytes);
  const int64_t units = unit_count(plan);
  const int64_t vectors = vector_count(plan);
  const int64_t groups = divide_up(units, teams.teams);
  LaunchShape shape{groups * teams.parts, threads,
                    parking + teams.parked * parked_step_bytes(plan, teams), cluster};
  const int64_t abreast = teams.teams % vectors == 0 ? vectors : teams.teams;
  tw::TeamGeometry geometry{tw::Phase::gather,
                            units,
                            row_length(plan),
                            step_count(plan),
                            plan.divisor(vectors),
                            teams.steps_per_part,
                            plan.divisor(teams.parts),
                            plan.divisor(teams.lanes),
                            plan.divisor(teams.teams),
                            plan.divisor(abreast),
                            0,
                            0,
                            zero_masked ? 1 : 0,
                            teams.parked,
                            parking};
  if (spec.span != tw::Span::grid) return plan.launch(shape, geometry);

  const int64_t part_bytes = units * state_bytes;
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
    merging.teams = merging.abreast = plan.divisor(threads / lanes);
    merge_shape = {divide_up(units, threads / lanes), threads / lanes * lanes,
                   static_cast<int>(threads * state_bytes), 1, true};
  }
  plan.launch(merge_shape, merging);
  geometry.phase = tw::Phase::finish;
  if (spec.family == Family::softmax) plan.launch(shape, geometry);
}

}  // namespace tadwise::cuda
