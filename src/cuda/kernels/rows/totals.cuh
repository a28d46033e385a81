// How a plain reduction ends: a team's lanes merge their states, and the first one stores the
// results. If there are too few rows to fill the GPU, each is cut into parts for different blocks.
// A second launch merges their states in a fixed order, so the result never depends on timing.
#pragma once

#include "collective/add_all.cuh"
#include "collective/team.cuh"
#include "rows/output_reducers.cuh"

namespace tw {

using Totals = PerRow<Reducers>;

// Merges this lane's share of the parts' states. Small states are loaded several at a time.
TW_FN Totals merge_partials(const TeamGeometry& g, const ThreadCoordinates& thread) {
  Totals totals;
  constexpr int kAtOnce = sizeof(Totals) <= 16 ? 6 : 1;
  const auto parts = static_cast<Index>(g.parts.value);
  const auto lanes = static_cast<Index>(thread.lanes);
  TW_ROLLED
  for (Index first = thread.lane; first < parts; first += kAtOnce * lanes) {
    Totals loaded[kAtOnce];
    TW_UNROLL
    for (int item = 0; item < kAtOnce; ++item)
      loaded[item] = thread.partial<Totals>(g, min_of(first + item * lanes, parts - 1));
    TW_UNROLL
    for (int item = 0; item < kAtOnce; ++item) {
      if (first + item * lanes < parts) totals = totals.merged(loaded[item]);
    }
  }
  return totals;
}

// Runs either launch. `accumulate()` gives the lane's own totals, and `store(totals)` stores the
// results of the team's rows.
template <class P, class Accumulate, class Store>
TW_FN void finish_rows(const P& p, const ThreadCoordinates& thread, const Accumulate& accumulate,
                       const Store& store) {
  const TeamGeometry& g = p.geometry;
  const bool merges = kTeam.span == Span::grid && g.phase == Phase::merge;
  if (merges) wait_for_previous_kernel();
  if constexpr (kTeam.span == Span::grid) let_next_kernel_start();
  const Totals totals = merge_team(merges ? merge_partials(g, thread) : accumulate(), thread, g);
  if (!thread.is_active || thread.lane != 0) return;
  if (kTeam.span == Span::grid && !merges) {
    thread.partial<Totals>(g, thread.part) = totals;
  } else {
    store(totals);
  }
}

}  // namespace tw
