// Reduces short rows. The block stages them in shared memory, as rows/short_rows.cuh draws. Each
// lane of a row then adds its elements to its reducers, the lanes merge by shuffles, and the first
// stores the results. For rows of 6 and 2 lanes, one lane adds elements 0, 2 and 4, and the other
// 1, 3 and 5.
#pragma once

#include "collective/warp.cuh"
#include "rows/output_reducers.cuh"
#include "rows/short_rows.cuh"

namespace tw {

TW_FN void run(const ShortRowsParameters& p) {
  const StagedRows staged(p);
  staged.evaluate_all();
  staged.for_each_row([&](const StagedRows::Row& row) {
    Reducers totals;
    TW_UNROLL
    for (int item = 0; item < kShort.per_lane; ++item) {
      if (row.has(item))
        totals.add(staged.results(row.position(item)), row.lane + item * kShort.lanes);
    }
    totals.end_batch();
    totals = warp_merge(totals, kShort.lanes);
    if (row.stores_result) store_results(p, row.start, totals, staged.length());
  });
}

}  // namespace tw
