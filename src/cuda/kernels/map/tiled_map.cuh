// A map through tiles in shared memory (access/tile.cuh). A block stages one tile's inputs. Each of
// its threads then walks strips of the tile, an element at a time, and last the block copies the
// outputs to memory.
//
// With a tile of 6 by 4 and 2 adjacent stripes down its first axis, 8 threads take these elements:
//
//   0 2 4 6
//   1 3 5 7
//   0 2 4 6
//   1 3 5 7
//   0 2 4 6
//   1 3 5 7
//
// So a thread's offsets rise by constant steps, and it loads a value for its column only once. A
// warp covers a patch that extends both ways, which keeps bank conflicts low in buffers of either
// order.
#pragma once

#include "access/evaluate.cuh"
#include "access/tile.cuh"

namespace tw {

constexpr TiledMapConfig kMap = kConfig;
using TiledMapParameters = ParametersOf<TiledMapGeometry>;

struct IsBroadcast {
  template <int Slot>
  static constexpr bool kHolds = kAccessOf<Slot> == Access::broadcast;
};
// The inputs that are the same along a strip.
constexpr u64 kStripSlots = slots_where<IsBroadcast>();

// Maps Count elements of a strip, from the cursor on. All their loads come first, so that those are
// in flight together. `of_strip` has the inputs in kStripSlots.
template <int Count>
TW_FN void map_elements(const TiledMapParameters& p, const Fragment& of_strip, Cursor& cursor) {
  const auto stripes = static_cast<Index>(p.strips.stripes);
  Fragment fragments[Count];
  static_for<0, Count>([&](auto item) {
    Cursor at = cursor;
    at.along += TW_VALUE_OF(item) * stripes;
    fragments[TW_VALUE_OF(item)] = of_strip;
    load_single_inputs<~kStripSlots>(p, at, fragments[TW_VALUE_OF(item)]);
  });
  TW_UNROLL
  for (int item = 0; item < Count; ++item, cursor.along += stripes)
    store_results(p, cursor, evaluate_element(fragments[item], 0));
}

TW_FN void run(const TiledMapParameters& p) {
  const Tile tile(p, block_in_cache_order<kMap.follows_reduction>(p));
  if constexpr (kLoader.repeated_axis >= 0 || kMap.follows_reduction) wait_for_previous_kernel();
  tile.load();
  const Cursor corner = tile.corner();
  const Index end = tile.extent(kVectorAxis);
  const Index last_group = end - (kMap.unroll - 1) * static_cast<Index>(p.strips.stripes);
  TW_ROLLED
  for (u32 number = thread_index(); number < static_cast<u32>(p.strips.count);
       number += thread_count()) {
    TilePlace strip = tile.strip<kTile.axes>(corner, static_cast<int>(number));
    if (!strip.exists) continue;
    Fragment of_strip;
    load_single_inputs<kStripSlots>(p, strip.cursor, of_strip);
    TW_ROLLED
    while (strip.cursor.along < last_group) map_elements<kMap.unroll>(p, of_strip, strip.cursor);
    TW_ROLLED
    while (kMap.unroll > 1 && strip.cursor.along < end) map_elements<1>(p, of_strip, strip.cursor);
  }
  tile.store();
}

}  // namespace tw
