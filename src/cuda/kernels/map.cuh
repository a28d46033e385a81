// Stores each result. A thread takes kUnroll vectors, and loads them all before it stores any.
#pragma once

#include "flat.cuh"

namespace tw {

using MapParameters = Parameters<MapGeometry, kSlots, kRank>;

TW_FN void map_element(const MapParameters& p, Index position) {
  const Cursor cursor = moved<0, kRank>(p, {}, position);
  const Results results = evaluate_at(p, cursor);
  for_each<0, kResults>([&](auto number) {
    constexpr int kNumber = TW_VALUE_OF(number);
    store_value<kInputs + kNumber>(p, cursor, result_of<kNumber>(results));
  });
}

TW_FN void run(const MapParameters& p) {
  if constexpr (kRepeatedAxis >= 0) wait_for_previous_kernel();
  const Run all(static_cast<Index>(p.geometry.count),
                kPeeled ? static_cast<Index>(p.geometry.head) : 0);
  const auto thread = static_cast<Index>(thread_index());
  const Index first = static_cast<Index>(block_index()) * (kUnroll * kMaxThreads) + thread;
  if (first < all.vectors) {
    // Past the end, the last vector is loaded again: that keeps branches from between the loads.
    const auto vector_at = [&](int turn) {
      return FlatVector(p,
                        all.vector_position(lesser(first + turn * kMaxThreads, all.vectors - 1)));
    };
    Fragment fragments[kUnroll];
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) fragments[turn] = vector_at(turn).load();
    TW_UNROLL
    for (int turn = 0; turn < kUnroll; ++turn) {
      const ResultVector results(fragments[turn]);
      if (first + turn * kMaxThreads >= all.vectors) continue;
      for_each<0, kResults>(
          [&](auto number) { vector_at(turn).store(results.converted<TW_VALUE_OF(number)>()); });
    }
  }
  if (kVector > 1 && first < all.edges) map_element(p, all.edge_position(first));
}

}  // namespace tw
