// A team walks its part of a row, with kUnroll loads in flight for each thread. Parts are merged in
// a fixed order by a second launch, so the result does not depend on timing.
#pragma once

#include "reducers.cuh"
#include "team.cuh"

namespace tw {

using Totals = PerRow<Reducers>;

// Where one step of a row is.
TW_FN VectorPlace step_of(const TeamParameters& p, const Seat& seat, const Run& run, Index step) {
  if constexpr (!kByColumn && kCover != Cover::whole) {
    return place_vector<kKeptRank, kRank>(p, seat.start, step);
  } else {
    const Index position = Seat::position_of(run, step);
    return {seat.at(p, position), position, 0};
  }
}

TW_FN Totals gather(const TeamParameters& p, const Seat& seat) {
  constexpr int kTurnsPerBatch = kByColumn ? kBatchLength : kBatchLength / kVector;
  const Run run = seat.run(p);
  const auto lanes = static_cast<Index>(seat.lanes);
  const auto share = static_cast<Index>(p.geometry.steps_per_part);
  const Index first = seat.part * share + static_cast<Index>(seat.lane);
  const Index end = lesser((seat.part + 1) * share, run.vectors);

  // The edges go first, so that their loads are in flight beside the others.
  Totals edges;
  TW_UNROLL
  for (int turn = 0; turn < kEdges; ++turn) {
    const Index edge = first + turn * lanes;
    const Index position = edge < run.edges ? run.edge_position(edge) : 0;
    const Results results = evaluate_at(p, seat.at(p, position));
    if (edge < run.edges) edges.row[0].add(results, position);
  }

  Totals totals;
  TW_ROLLED
  for (Index step = first; step < end; step += kUnroll * lanes) {
    const auto place = [&](int turn) {
      return step_of(p, seat, run, lesser(step + turn * lanes, end - 1));
    };
    Fragment fragments[kUnroll];
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) fragments[turn] = load_inputs(p, place(turn).cursor);
    const auto add_turn = [&](int turn) {
      const VectorPlace at = place(turn);
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        if (i < at.repeated) continue;
        totals.of_element(i).add(evaluate_element(fragments[turn], i),
                                 at.position + (kByColumn ? 0 : i));
      }
    };
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) {
      if (turn == 0 || step + turn * lanes < end) add_turn(turn);
      if ((turn + 1) % kTurnsPerBatch != 0 && turn + 1 != kUnroll) continue;
      TW_UNROLL
      for (int i = 0; i < kRowsPerTeam; ++i) totals.row[i].end_batch();
    }
  }
  if constexpr (kEdges == 0) return totals;
  edges.row[0].end_batch();
  return totals.merged(edges);
}

TW_FN Totals merge_partials(const TeamGeometry& g, const Seat& seat) {
  Totals totals;
  constexpr int kAtOnce = sizeof(Totals) <= 16 ? 6 : 1;
  const auto parts = static_cast<Index>(g.parts.value);
  const auto lanes = static_cast<Index>(seat.lanes);
  TW_ROLLED
  for (Index first = seat.lane; first < parts; first += kAtOnce * lanes) {
    Totals loaded[kAtOnce];
    TW_UNROLL
    for (int turn = 0; turn < kAtOnce; ++turn)
      loaded[turn] = seat.partial<Totals>(g, lesser(first + turn * lanes, parts - 1));
    TW_UNROLL
    for (int turn = 0; turn < kAtOnce; ++turn) {
      if (first + turn * lanes < parts) totals = totals.merged(loaded[turn]);
    }
  }
  return totals;
}

TW_FN void store_totals(const TeamParameters& p, const Seat& seat, const Totals& totals) {
  const auto count = static_cast<Index>(p.geometry.length);
  if constexpr (kByColumn) {
    for_each<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      const Converted<kInputs + kNumber> values(
          [&](int i) { return reducer_in<kNumber>(totals.row[i].list).result(count); });
      store_vector<kInputs + kNumber>(p, seat.start, values.words);
    });
  } else {
    totals.row[0].store(p, seat.start, count);
  }
}

TW_FN void run(const TeamParameters& p) {
  const TeamGeometry& g = p.geometry;
  begin_team_kernel(g);
  const Seat seat(p);
  const bool merges = kSpan == Span::grid && g.phase == Phase::merge;
  const Totals totals = merge_team(merges ? merge_partials(g, seat) : gather(p, seat), seat, g);
  if (!seat.is_active || seat.lane != 0) return;
  if (kSpan == Span::grid && !merges) {
    seat.partial<Totals>(g, seat.part) = totals;
  } else {
    store_totals(p, seat, totals);
  }
}

}  // namespace tw
