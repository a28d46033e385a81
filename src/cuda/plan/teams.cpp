#include "cuda/plan/teams.h"

#include <algorithm>
#include <cstdlib>

#include "core/rounding.h"

namespace tadwise::cuda {
namespace {

// Vectors for a row of one axis, which is peeled unless it is made of whole, aligned vectors.
// With batch invariance they start where the row does, however that is aligned.
Vectors peel_row(const LoopNest& nest, int primary, int longest) {
  const int axis = nest.last_axis();
  const int64_t extent = nest.extent(axis);
  // A peeled row must have at least one whole vector, wherever it starts.
  int length = longest;
  while (extent % length != 0 && extent < 2 * length) length /= 2;
  const Vectors unpeeled{.axis = axis, .length = length};
  const bool is_misaligned =
      nest.stride(axis, primary) == 1 && !is_aligned(nest, unpeeled, primary);
  if (length == 1 || extent < 2 * length || nest.is_batch_invariant() ||
      (extent % length == 0 && !is_misaligned))
    return unpeeled;
  return {.axis = axis, .length = length, .aligned_to = primary};
}

}  // namespace

Vectors fit_vectors(const LoopNest& nest, int axis, int longest, TailPolicy policy) {
  const int64_t extent = nest.extent(axis);
  // On an even extent, shorter vectors that stay aligned are better than overlapped ones.
  const bool allows_tail =
      policy.tail == tw::Tail::striped || (policy.tail == tw::Tail::overlapped && extent % 2 == 1);
  for (int length = longest;; length /= 2) {
    if (extent % length == 0) return {.axis = axis, .length = length};
    if (allows_tail && extent >= int64_t{policy.least_vectors} * length)
      return {.axis = axis, .length = length, .tail = policy.tail};
  }
}

bool rows_are_columns(const LoopNest& nest, int primary) {
  // A stride of 0 wraps round, and so counts as the farthest.
  const auto distance = [&](int axis) {
    return static_cast<uint64_t>(std::abs(nest.stride(axis, primary)) - 1);
  };
  return distance(nest.kept_rank() - 1) < distance(nest.last_axis());
}

bool has_pitch_of(const LoopNest& nest, int primary, int bytes) {
  return nest.stride(nest.last_axis(), primary) * nest.element_size(primary) % bytes == 0;
}

int RowVectors::adjacent_teams(int columns, int whole_columns) const {
  return along_axis * length() <= whole_columns ? static_cast<int>(along_axis)
                                                : std::max(columns / length(), 1);
}

RowVectors vectors_along_rows(const LoopNest& nest, int primary, int longest, TailPolicy policy) {
  const int axis = nest.last_axis();
  // A strided vector is loaded an element at a time, so a long one gains nothing.
  if (nest.stride(axis, primary) != 1 && !nest.index_varies(primary, axis))
    longest = std::min(longest, 2);
  const Vectors vectors = nest.kept_rank() == axis ? peel_row(nest, primary, longest)
                                                   : fit_vectors(nest, axis, longest, policy);
  const int64_t along_axis = divide_up(nest.extent(axis), vectors.length);
  return {.loader = loader_along_axis(nest, vectors),
          .aligned_to = vectors.aligned_to,
          .primary = primary,
          .by_column = false,
          .peeled = vectors.aligned_to != kNoSlot ||
                    (vectors.tail == tw::Tail::none && nest.extent(axis) % vectors.length != 0),
          .along_axis = along_axis,
          .steps = vectors.tail == tw::Tail::none
                       ? nest.row_length() / vectors.length
                       : nest.row_length() / nest.extent(axis) * along_axis,
          .total_teams = nest.row_count()};
}

RowVectors vectors_across_columns(const LoopNest& nest, int primary, int longest,
                                  TailPolicy policy) {
  const int axis = nest.kept_rank() - 1;
  const Vectors vectors = fit_vectors(nest, axis, longest, policy);
  const int64_t along_axis = divide_up(nest.extent(axis), vectors.length);
  return {.loader = loader_along_axis(nest, vectors),
          .aligned_to = vectors.aligned_to,
          .primary = primary,
          .by_column = true,
          .peeled = false,
          .along_axis = along_axis,
          .steps = nest.row_length(),
          .total_teams = nest.row_count() / nest.extent(axis) * along_axis};
}

tw::TeamConfig team_config(const RowVectors& vectors, const TeamShape& shape) {
  // Each end of a peeled row has up to one element less than a vector.
  const int ends = !vectors.peeled ? 0 : vectors.aligned_to == kNoSlot ? 1 : 2;
  const int64_t edges = divide_up(int64_t{ends} * (vectors.length() - 1), shape.lanes);
  return {
      shape.kind, shape.span, vectors.aligned_to,
      shape.kind == tw::Team::block ? std::max(power_of_two_above(shape.lanes / kWarpLanes), 8) : 0,
      static_cast<int>(edges)};
}

int merging_bytes(const RowVectors& vectors, const TeamShape& shape, int state_bytes) {
  const int peers = shape.span == tw::Span::cluster ? static_cast<int>(shape.parts) : 0;
  if (shape.kind == tw::Team::part_of_warp || (shape.lanes == 1 && peers == 0)) return 0;
  // Columns have a state for each lane, and rows one for each of up to 32 warps.
  const int states =
      vectors.by_column ? (shape.lanes + peers) * shape.teams * vectors.length() : 32 + peers;
  return static_cast<int>(round_up(int64_t{states} * state_bytes, kVectorBytes)) +
         (peers > 0 ? tw::kBarrierBytes : 0);
}

tw::TeamGeometry team_geometry(const LoopNest& nest, const RowVectors& vectors,
                               const TeamShape& shape, int64_t steps_per_part) {
  const bool covers_axis = shape.teams % vectors.along_axis == 0;
  return {.phase = tw::Phase::partial,
          .total_teams = vectors.total_teams,
          .length = nest.row_length(),
          .steps = vectors.steps,
          .vectors = nest.divisor(vectors.along_axis),
          .steps_per_part = steps_per_part,
          .parts = nest.divisor(shape.parts),
          .lanes = nest.divisor(shape.lanes),
          .teams = nest.divisor(shape.teams),
          .adjacent_teams = nest.divisor(covers_axis ? vectors.along_axis : shape.teams),
          .partials = 0,
          .prefetch_distance = 0};
}

LaunchShape team_launch(const RowVectors& vectors, const TeamShape& shape, int shared_bytes) {
  return {.blocks = divide_up(vectors.total_teams, shape.teams) * shape.parts,
          .threads = shape.threads(),
          .shared_bytes = shared_bytes,
          .cluster = shape.span == tw::Span::cluster ? static_cast<int>(shape.parts) : 1};
}

LateAddress prepare_merge(Plan& plan, const LoopNest& nest, const TeamShape& shape,
                          int64_t team_bytes, LaunchShape& launch, tw::TeamGeometry& geometry) {
  const LateAddress partials = plan.add_scratch(shape.parts * geometry.total_teams * team_bytes);
  plan.set_late_address(offsetof(tw::TeamGeometry, partials), partials);
  geometry.phase = tw::Phase::merge;
  launch.dependent = true;
  launch.blocks /= shape.parts;
  if (shape.kind != tw::Team::column) return partials;

  // Few columns have many parts each, so their teams take as many lanes as those can keep busy.
  // Large states are loaded one at a time, so a lane takes only one of those.
  const int threads = launch.threads;
  const int lanes =
      std::min(threads, power_of_two_above(divide_up(shape.parts, team_bytes > 64 ? 1 : 4)));
  const int teams = threads / lanes;
  geometry.lanes = nest.divisor(lanes);
  geometry.teams = geometry.adjacent_teams = nest.divisor(teams);
  launch.blocks = divide_up(geometry.total_teams, teams);
  launch.threads = teams * lanes;
  launch.shared_bytes = static_cast<int>(threads * team_bytes);
  return partials;
}

}  // namespace tadwise::cuda
