// Any program of reductions along one row: a norm, a softmax, a loss or their gradients. The row is
// held on the chip, so that memory is read once. Each lane of a team loads its steps of the row
// (collective/team.cuh) and keeps them. For each stage it passes over them and the team merges; a
// last pass stores the results. rows/passes.cuh shows the code that is generated for the passes.
//
// A row of 4,096 f32 values is 1,024 vectors. A block of 128 lanes holds 8 steps in each:
//
//   lane 0     elements 0-3, 512-515, ... 3584-3587
//   lane 1     elements 4-7, 516-519, ... 3588-3591
//
// A shorter row takes part of a warp, and a longer one the blocks of a cluster. A team usually
// takes one row and ends. It takes many if it sums over the rows (rows/row_sums.cuh), or if its
// block stages a tile of them (access/tile.cuh). That is for rows which are too short or too odd
// for vectors, and for operands that lie in different orders. A step is then one element.
#pragma once

#include "access/tile.cuh"
#include "rows/held_row.cuh"

namespace tw {

// Has the second-level cache fetch the block's part of a later row. An SM with few blocks would
// otherwise have nothing in flight while those merge and store.
TW_FN void prefetch_row(const RowsParameters& p, ThreadCoordinates thread) {
  const RowsGeometry& g = p.geometry;
  const Index row = thread.global_team + static_cast<Index>(g.prefetch_distance);
  if (kTeam.kind != Team::block || thread.lane != 0 || row >= static_cast<Index>(g.total_teams))
    return;
  thread.move_to(p, row);
  const auto length = static_cast<Index>(g.length);
  const Index part_length = static_cast<Index>(g.steps_per_part) * kVector;
  const Index first = thread.part * part_length;
  if (first < length) prefetch_inputs(p, thread.at(p, first), min_of(part_length, length - first));
}

// The thread's team, if consecutive staged rows go to different warps. Consecutive rows of a length
// such as 65 start in neighbouring banks of shared memory, so their teams would have bank conflicts
// within one warp. Rows that are several apart start several banks apart, for any odd length.
TW_FN u32 dealt_team(const ThreadCoordinates& thread) {
  return thread_index() % 32 / thread.lanes * (thread_count() / 32) + thread_index() / 32;
}

// Runs the program on the rows of tile `number`. It is a template so that only a kernel with tiles
// compiles it.
template <class P>
TW_FN void run_tile(const P& p, ThreadCoordinates& thread, Index number, HeldWeights& weights,
                    RowSums& sums, u32& merges) {
  const RowsGeometry& g = p.geometry;
  const Tile<P> tile(p, number);
  tile.load();
  const auto ahead = static_cast<Index>(g.prefetch_distance);
  if (thread_index() == 0 && number < static_cast<Index>(g.row_groups) - ahead)
    Tile<P>(p, number + ahead).prefetch();
  const Cursor corner = tile.corner();
  TW_ROLLED
  for (u32 first = 0; first < static_cast<u32>(g.rows_per_block); first += thread.teams) {
    const TilePlace place =
        tile.template place<kKeptTileAxes>(corner, static_cast<int>(first + thread.team));
    if (ballot(place.exists) == 0) continue;
    thread.row_start = place.cursor;
    thread.is_active = place.exists;
    HeldRow row(p, thread, sums);
    row.start(weights);
    row.finish(merges);
  }
  tile.store();
}

// Runs the program on one group of `rows_per_block` rows.
template <class P>
TW_FN void run_rows(const P& p, ThreadCoordinates& thread, Index group, HeldWeights& weights,
                    RowSums& sums, u32& merges) {
  if constexpr (kStagesRows) {
    run_tile(p, thread, group, weights, sums, merges);
  } else {
    thread.move_to(p, group * static_cast<Index>(thread.teams) + static_cast<Index>(thread.team));
    HeldRow row(p, thread, sums);
    row.start(weights);
    prefetch_row(p, thread);
    row.finish(merges);
  }
}

// Runs a program that also sums over the rows. The blocks, or the clusters, take the groups of
// rows in rotation. The planner makes the distance between a team's rows a whole number of vectors,
// so peeling gives a thread the same columns in each of them.
TW_FN void run_and_sum_rows(const RowsParameters& p, ThreadCoordinates& thread) {
  const RowsGeometry& g = p.geometry;
  const auto rows_per_block = static_cast<Index>(g.rows_per_block);
  const auto teams = static_cast<Index>(thread.teams);
  const Index distance = static_cast<Index>(g.sum_teams) / teams;
  const Index rounds_per_batch =
      kStagesRows ? kRowsPerSumBatch / ((rows_per_block + teams - 1) / teams) : kRowsPerSumBatch;
  const auto groups = static_cast<Index>(g.row_groups);
  const RowSteps columns(p, thread);
  HeldWeights weights;
  weights.load(p, columns);
  RowSums sums;
  u32 merges = 0;
  Index group = thread.group;
  let_next_kernel_start();
  HeldRow next(p, thread, sums);
  if constexpr (kRows.loads_ahead) next.start(weights);
  TW_ROLLED
  for (bool is_first = true; group < groups; is_first = false) {
    TW_ROLLED
    for (Index round = 0; round < rounds_per_batch && group < groups; ++round) {
      if constexpr (kRows.loads_ahead) {
        HeldRow row = next;
        // A team that has no next row loads one of the last group, and does not use it.
        thread.move_to(
            p, min_of(group + distance, groups - 1) * teams + static_cast<Index>(thread.team));
        next = HeldRow(p, thread, sums);
        next.start(weights);
        row.finish(merges);
      } else {
        run_rows(p, thread, group, weights, sums, merges);
      }
      group += distance;
    }
    sums.end_batch(g, columns, thread.group * teams + static_cast<Index>(thread.team), is_first);
  }
}

TW_FN void run(const RowsParameters& p) {
  if constexpr (kTeam.span == Span::cluster && kProgram.merges > 0)
    join_cluster(kProgram.merges > 1 || kProgram.sums > 0 ? 2 : 1,
                 static_cast<u32>(p.geometry.merge_bytes));
  ThreadCoordinates thread(p);
  if constexpr (kRows.fixed_lanes > 0) thread.fix_lanes(kRows.fixed_lanes);
  if constexpr (kRows.deals_rows) thread.team = dealt_team(thread);
  if constexpr (kProgram.sums > 0) {
    run_and_sum_rows(p, thread);
  } else {
    HeldWeights no_weights;
    RowSums no_sums;
    u32 merges = 0;
    run_rows(p, thread, thread.group, no_weights, no_sums, merges);
  }
}

}  // namespace tw
