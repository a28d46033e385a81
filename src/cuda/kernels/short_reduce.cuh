// Reduction of staged rows: each of kLanes lanes takes up to kHeld elements.
#pragma once

#include "reducers.cuh"
#include "short_rows.cuh"
#include "warp.cuh"

namespace tw {

TW_FN void run(const ShortRowsParameters& p) {
  const StagedRows staged(p);
  staged.evaluate_all();
  staged.for_each_row([&](const StagedRows::Row& row) {
    Reducers totals;
    TW_UNROLL
    for (int turn = 0; turn < kHeld; ++turn) {
      if (row.has(turn)) totals.add(staged.results(row.position(turn)), row.lane + turn * kLanes);
    }
    totals.end_batch();
    totals = warp_merge(totals, kLanes);
    if (row.reports) totals.store(p, row.start, staged.length());
  });
}

}  // namespace tw
