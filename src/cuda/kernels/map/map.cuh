// An elementwise expression, a copy or a uniform repeat. The loop nest is one flat range of
// vectors. A thread loads `unroll` of them, so that enough loads are in flight, and then evaluates
// and stores each. The first few threads of the grid also take the single elements at the range's
// two ends.
//
// With 128 threads and an unroll of 2, block b starts at vector 256 b:
//
//   vector   0  1 ... 127 | 128 129 ... 255
//   thread   0  1 ... 127 |   0   1 ... 127
#pragma once

#include "access/flat.cuh"

namespace tw {

constexpr MapConfig kMap = kConfig;
using MapParameters = ParametersOf<MapGeometry>;
using MapVector = FlatVector<kMap.flat.crosses_rows, kMap.flat.short_row_length, MapParameters>;

// The planner marks inputs as weights only if all of a thread's vectors lie in the same columns.
constexpr bool kSharesWeights = kWeightSlots != 0;

// Which range of vectors the block takes. An input that is broadcast along an outer axis is read
// once for each index there. If it is too large for the cache to keep until then, the ranges are
// cut into streams that each read it once, and consecutive blocks take the streams in turn.
TW_FN Index range_of_block(const MapParameters& p) {
  const Index block = block_in_cache_order<kMap.follows_reduction>(p);
  if constexpr (!kMap.has_streams) return block;
  const Division turn = divide(block, p.geometry.streams);
  return turn.remainder * static_cast<Index>(p.geometry.stream_blocks) + turn.quotient;
}

TW_FN void run(const MapParameters& p) {
  if constexpr (kLoader.repeated_axis >= 0 || kMap.follows_reduction) wait_for_previous_kernel();
  const PeeledRange all(static_cast<Index>(p.geometry.count),
                        kMap.flat.peeled ? static_cast<Index>(p.geometry.head) : 0);
  const auto thread = static_cast<Index>(thread_index());
  const Index first = range_of_block(p) * (kMap.unroll * kMap.threads) + thread;
  if (first < all.vectors) {
    // Past the end, the last vector is loaded again: that keeps branches from between the loads.
    const auto vector_at = [&](int item) {
      return MapVector(p,
                       all.vector_position(min_of(first + item * kMap.threads, all.vectors - 1)));
    };
    Fragment fragments[kMap.unroll];
    TW_UNROLL
    for (int item = 0; item < kMap.unroll; ++item) {
      fragments[item] = kSharesWeights && item > 0 ? vector_at(item).load_beside(fragments[0])
                                                   : vector_at(item).load();
    }
    TW_UNROLL
    for (int item = 0; item < kMap.unroll; ++item) vector_at(item).load_tables(fragments[item]);
    TW_UNROLL
    for (int item = 0; item < kMap.unroll; ++item) {
      const ResultVector results = evaluate_vector(fragments[item]);
      if (first + item * kMap.threads >= all.vectors) continue;
      static_for<0, kResults>(
          [&](auto number) { vector_at(item).store(results.converted<TW_VALUE_OF(number)>()); });
    }
  }
  if (kVector > 1 && first < all.edges) {
    const Cursor cursor = moved<0, kRank>(p, {}, all.edge_position(first));
    store_results(p, cursor, evaluate_at(p, cursor));
  }
}

}  // namespace tw
