// Reduces rows or columns. Each lane of a team walks its steps of the row (collective/team.cuh) and
// adds them to its own reducers; rows/totals.cuh then merges those. A lane loads `unroll` steps
// before it uses any, to keep enough loads in flight.
//
// With 64 lanes, an unroll of 4 and two parts of 512 steps, lane 5 of the second block takes:
//
//   first round    steps 517, 581, 645, 709
//   second round   steps 773, 837, 901, 965
#pragma once

#include "rows/totals.cuh"

namespace tw {

constexpr ReduceConfig kReduce = kConfig;
using TeamParameters = ParametersOf<TeamGeometry>;
// Where tall columns with a loop for complete rounds are split over the grid, their parts take the
// rounds in rotation. The grid then sweeps memory once from the front, and leaves its end in the
// cache for a pass that follows.
constexpr bool kTakesRoundsInTurn = kReduce.has_whole_rounds && kTeam.span == Span::grid;

// Where one step of a row is.
TW_FN VectorPlace step_of(const TeamParameters& p, const ThreadCoordinates& thread,
                          const PeeledRange& row, Index step) {
  if constexpr (!kByColumn && kLoader.tail != Tail::none) {
    return place_vector<kKeptRank, kRank>(p, thread.row_start, step);
  } else {
    const Index position = ThreadCoordinates::position_of(row, step);
    return {thread.at(p, position), position, 0};
  }
}

TW_FN void add_step(Totals& totals, const Fragment& fragment, const VectorPlace& at) {
  const ResultVector results = evaluate_vector(fragment);
  if constexpr (!kByColumn && kLoader.tail == Tail::none) {
    add_all(totals.at[0], results.at, at.position, 1);
  } else {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) {
      if (i >= at.repeated)
        totals.of_element(i).add(results.at[i], at.position + (kByColumn ? 0 : i));
    }
  }
}

// Adds several steps of columns, which are `lanes` apart, a column at a time.
template <int Count>
TW_FN void add_column_steps(Totals& totals, const Fragment* fragments, Index first, Index lanes) {
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    Results results[Count];
    TW_UNROLL
    for (int item = 0; item < Count; ++item) results[item] = evaluate_element(fragments[item], i);
    add_all(totals.of_element(i), results, first, lanes);
  }
}

// Reduces this thread's steps and edges. Past its last step it loads that one again, which keeps
// branches from between the loads, and does not add it.
TW_FN Totals accumulate(const TeamParameters& p, const ThreadCoordinates& thread) {
  constexpr int kStepsPerBatch = kByColumn ? kBatchLength : kBatchLength / kVector;
  const PeeledRange row = thread.row_range(p);
  const auto lanes = static_cast<Index>(thread.lanes);
  const Index part_steps =
      kTakesRoundsInTurn ? kReduce.unroll * lanes : static_cast<Index>(p.geometry.steps_per_part);
  const Index first = thread.part * part_steps + static_cast<Index>(thread.lane);
  const Index end =
      kTakesRoundsInTurn ? row.vectors : min_of((thread.part + 1) * part_steps, row.vectors);

  // The edges go first, so that their loads are in flight beside the others.
  Totals edges;
  TW_UNROLL
  for (int item = 0; item < kTeam.edges; ++item) {
    const Index edge = first + item * lanes;
    const Index position = edge < row.edges ? row.edge_position(edge) : 0;
    const Results results = evaluate_at(p, thread.at(p, position));
    if (edge < row.edges) edges.at[0].add(results, position);
  }

  Totals totals;
  // Loads and adds `count` of the lane's steps, from `step` on. `are_whole` promises that they all
  // exist, which spares the tests.
  const auto add_steps = [&](auto count, Index step, bool are_whole) {
    constexpr int kCount = TW_VALUE_OF(count);
    const auto place = [&](int item) {
      return step_of(p, thread, row,
                     are_whole ? step + item * lanes : min_of(step + item * lanes, end - 1));
    };
    Fragment fragments[kCount];
    TW_UNROLL
    for (int item = 0; item < kCount; ++item)
      load_direct_inputs<kAllSlots>(p, place(item).cursor, fragments[item]);
    TW_UNROLL
    for (int item = 0; item < kCount; ++item)
      load_tables<kAllSlots>(p, place(item).cursor, fragments[item]);
    if (kByColumn && are_whole) {
      add_column_steps<kCount>(totals, fragments, step, lanes);
      return totals.end_batch();
    }
    TW_UNROLL
    for (int item = 0; item < kCount; ++item) {
      if (item == 0 || step + item * lanes < end) add_step(totals, fragments[item], place(item));
      if ((item + 1) % kStepsPerBatch != 0 && item + 1 != kCount) continue;
      totals.end_batch();
    }
  };
  const Index round = kReduce.unroll * lanes;
  const Index distance =
      kTakesRoundsInTurn ? round * static_cast<Index>(p.geometry.parts.value) : round;
  Index step = first;
  if constexpr (kReduce.has_whole_rounds) {
    TW_ROLLED
    for (; step + round - lanes < end; step += distance)
      add_steps(Constant<kReduce.unroll>{}, step, true);
  }
  // The loop above, if there is one, leaves less than a round, which this takes in smaller pieces.
  constexpr int kAtOnce = kReduce.has_whole_rounds ? (kReduce.unroll + 3) / 4 : kReduce.unroll;
  TW_ROLLED
  for (; step < end; step += kAtOnce * lanes) add_steps(Constant<kAtOnce>{}, step, false);
  if constexpr (kTeam.edges == 0) return totals;
  edges.at[0].end_batch();
  return totals.merged(edges);
}

TW_FN void store_totals(const TeamParameters& p, const ThreadCoordinates& thread,
                        const Totals& totals) {
  const auto count = static_cast<Index>(p.geometry.length);
  if constexpr (kByColumn) {
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      const Converted<kInputs + kNumber> values(
          [&](int i) { return reduced_result<kNumber>(totals.at[i], count); });
      store_vector<kInputs + kNumber>(p, thread.row_start, values.words);
    });
  } else {
    store_reduced(p, thread.row_start, totals.at[0], count);
  }
}

TW_FN void run(const TeamParameters& p) {
  if constexpr (kReduce.starts_early) wait_for_previous_kernel();
  const ThreadCoordinates thread(p);
  finish_rows(
      p, thread, [&] { return accumulate(p, thread); },
      [&](const Totals& totals) { store_totals(p, thread, totals); });
}

}  // namespace tw
