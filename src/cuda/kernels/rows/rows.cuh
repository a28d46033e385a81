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
// takes one row and ends. It takes many if its block stages them (rows/staging.cuh), or if it sums
// over the rows (rows/row_sums.cuh).
#pragma once

#include "rows/held_row.cuh"
#include "rows/staging.cuh"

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

// Runs the program on the block's rows from `first_row` on.
TW_FN void run_rows(const RowsParameters& p, ThreadCoordinates& thread, Index first_row,
                    HeldWeights& weights, RowSums& sums, u32& merges) {
  const RowsGeometry& g = p.geometry;
  const auto team = static_cast<Index>(thread.team);
  if constexpr (kStagesRows) {
    const Index rows =
        min_of(static_cast<Index>(g.rows_per_block), static_cast<Index>(g.total_teams) - first_row);
    const StagedRun staged(p, first_row, rows);
    staged.load();
    staged.prefetch(static_cast<Index>(g.prefetch_distance));
    TW_ROLLED
    for (Index first = 0; first < rows; first += static_cast<Index>(thread.teams)) {
      thread.move_to(p, first_row + min_of(first + team, rows - 1));
      thread.is_active = first + team < rows;
      staged.redirect(thread.row_start);
      HeldRow row(p, thread, sums);
      row.start(weights);
      row.finish(merges);
    }
    staged.store();
  } else {
    thread.move_to(p, first_row + team);
    HeldRow row(p, thread, sums);
    row.start(weights);
    prefetch_row(p, thread);
    row.finish(merges);
  }
}

// Runs a program that also sums over the rows. The blocks that share a row form a group, and the
// groups take the rows in rotation. The planner makes the distance between a team's rows a whole
// number of vectors, so peeling gives a thread the same columns in each of them.
TW_FN void run_and_sum_rows(const RowsParameters& p, ThreadCoordinates& thread) {
  const RowsGeometry& g = p.geometry;
  const auto rows_per_block = static_cast<Index>(g.rows_per_block);
  const auto teams = static_cast<Index>(thread.teams);
  const Index distance = static_cast<Index>(g.sum_teams) / teams * rows_per_block;
  const Index rounds_per_batch =
      kStagesRows ? kRowsPerSumBatch / ((rows_per_block + teams - 1) / teams) : kRowsPerSumBatch;
  const auto total_rows = static_cast<Index>(g.total_teams);
  const RowSteps columns(p, thread);
  HeldWeights weights;
  weights.load(p, columns);
  RowSums sums;
  u32 merges = 0;
  Index first_row = thread.group * rows_per_block;
  let_next_kernel_start();
  HeldRow next(p, thread, sums);
  if constexpr (kRows.loads_ahead) next.start(weights);
  TW_ROLLED
  for (bool is_first = true; first_row < total_rows; is_first = false) {
    TW_ROLLED
    for (Index round = 0; round < rounds_per_batch && first_row < total_rows; ++round) {
      if constexpr (kRows.loads_ahead) {
        HeldRow row = next;
        // A team that has no next row loads the problem's last one, and does not use it.
        thread.move_to(
            p, min_of(first_row + distance, total_rows - 1) + static_cast<Index>(thread.team));
        next = HeldRow(p, thread, sums);
        next.start(weights);
        row.finish(merges);
      } else {
        run_rows(p, thread, first_row, weights, sums, merges);
      }
      first_row += distance;
    }
    sums.end_batch(g, columns, thread.group * teams + static_cast<Index>(thread.team), is_first);
  }
}

TW_FN void run(const RowsParameters& p) {
  if constexpr (kTeam.span == Span::cluster && kProgram.merges > 0)
    join_cluster(kProgram.merges > 1 || kProgram.sums > 0 ? 2 : 1,
                 static_cast<u32>(p.geometry.merge_bytes));
  ThreadCoordinates thread(p);
  if constexpr (kRows.fixed_lanes > 0) {
    // As constants, these make a lane's offsets constants too.
    thread.lanes = kRows.fixed_lanes;
    thread.lane = thread_index() % thread.lanes;
    thread.team = kRows.deals_rows ? dealt_team() : thread_index() / thread.lanes;
  }
  if constexpr (kProgram.sums > 0) {
    run_and_sum_rows(p, thread);
  } else {
    HeldWeights no_weights;
    RowSums no_sums;
    u32 merges = 0;
    const Index rows_per_block = kStagesRows ? static_cast<Index>(p.geometry.rows_per_block)
                                             : static_cast<Index>(thread.teams);
    run_rows(p, thread, thread.group * rows_per_block, no_weights, no_sums, merges);
  }
}

}  // namespace tw
