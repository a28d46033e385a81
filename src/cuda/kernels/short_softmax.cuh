// Softmax of staged rows: each of kLanes lanes holds up to kHeld elements, and puts the results
// back.
#pragma once

#include "short_rows.cuh"
#include "softmax_math.cuh"

namespace tw {

TW_FN void normalize_row(const ShortRowsParameters& p, const StagedRows& staged,
                         const StagedRows::Row& row) {
  Held held[kHeld];
  Summary own;
  TW_UNROLL
  for (int turn = 0; turn < kHeld; ++turn) {
    // What a missing element is given adds nothing to the sum.
    held[turn].x = kGradient ? 0 : -real::infinity<Real>();
    held[turn].dy = 0;
    if (row.has(turn)) held[turn] = Held(staged.results(row.position(turn)));
    held[turn].raise(own);
  }
  TW_UNROLL
  for (int turn = 0; turn < kHeld; ++turn) own.sum += held[turn].term(own);

  const Summary all = kLanes == 1 ? own : warp_merge(own, kLanes);
  const Normalizer normalize(own, all, p.geometry.zero_masked != 0);
  if (row.reports) store_log_sum_exp(p, row.start, all, 0);
  TW_UNROLL
  for (int turn = 0; turn < kHeld; ++turn) {
    if (row.has(turn)) staged.value<0>(row.position(turn)) = normalize(held[turn]);
  }
}

TW_FN void run(const ShortRowsParameters& p) {
  const StagedRows staged(p);
  staged.evaluate_all();
  staged.for_each_row([&](const StagedRows::Row& row) { normalize_row(p, staged, row); });
  sync_block();

  const auto thread = static_cast<Index>(thread_index());
  TW_UNROLL
  for (int turn = 0; turn < kUnroll; ++turn) {
    if (thread + turn * kMaxThreads >= staged.run().vectors) break;
    const Index position = staged.run().vector_position(thread + turn * kMaxThreads);
    const auto values = staged.values<0>(position);
    FlatVector(p, staged.in_nest(position)).store(Converted<kOutput>([&](int i) {
      return values.at[i];
    }));
  }
  if (thread < staged.run().edges) {
    const Index position = staged.run().edge_position(thread);
    store_value<kOutput>(p, moved<0, kRank>(p, {}, staged.in_nest(position)),
                         staged.value<0>(position));
  }
}

}  // namespace tw
