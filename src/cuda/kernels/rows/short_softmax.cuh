// Softmax of short rows. The block stages the logits in shared memory, as rows/short_rows.cuh
// draws. Each lane of a row takes its elements into registers, the lanes merge their maxima and
// sums by shuffles, and each puts its results back where the logits were. For rows of 6 and 2
// lanes, one lane has elements 0, 2 and 4, and the other 1, 3 and 5. Last, the block stores the
// results in the same vectors in which it loaded the logits.
#pragma once

#include "rows/short_rows.cuh"
#include "rows/softmax_math.cuh"

namespace tw {

TW_FN void normalize_row(const ShortRowsParameters& p, const StagedRows& staged,
                         const StagedRows::Row& row) {
  HeldElement held[kShort.per_lane];
  RowState own;
  TW_UNROLL
  for (int item = 0; item < kShort.per_lane; ++item) {
    // An element past the row's end gets a value that adds nothing to the sum.
    held[item].x = kForm.gradient ? 0 : -real::infinity<Real>();
    held[item].dy = 0;
    if (row.has(item)) held[item] = HeldElement(staged.results(row.position(item)));
    held[item].update_max(own);
  }
  TW_UNROLL
  for (int item = 0; item < kShort.per_lane; ++item) own.sum += held[item].term(own);

  const RowState all = kShort.lanes == 1 ? own : warp_merge(own, kShort.lanes);
  const Normalizer normalize(own, all, p.geometry.zero_masked != 0);
  if (row.stores_result) store_log_sum_exp(p, row.start, all, 0);
  TW_UNROLL
  for (int item = 0; item < kShort.per_lane; ++item) {
    if (row.has(item)) staged.value<0>(row.position(item)) = normalize(held[item]);
  }
}

TW_FN void run(const ShortRowsParameters& p) {
  const StagedRows staged(p);
  staged.evaluate_all();
  staged.for_each_row([&](const StagedRows::Row& row) { normalize_row(p, staged, row); });
  sync_block();

  const auto thread = static_cast<Index>(thread_index());
  TW_UNROLL
  for (int item = 0; item < kShort.unroll; ++item) {
    if (thread + item * kShort.threads >= staged.range().vectors) break;
    const Index position = staged.range().vector_position(thread + item * kShort.threads);
    const auto values = staged.values<0>(position);
    StagedVector(p, staged.in_nest(position)).store(Converted<kOutput>([&](int i) {
      return values.at[i];
    }));
  }
  if (thread < staged.range().edges) {
    const Index position = staged.range().edge_position(thread);
    store_value<kOutput>(p, moved<0, kRank>(p, {}, staged.in_nest(position)),
                         staged.value<0>(position));
  }
}

}  // namespace tw
