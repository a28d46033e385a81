// A reduction through tiles in shared memory (access/tile.cuh). It serves rows that vectors do not
// suit, and states that are too large to keep one for each element of a vector. Each thread has the
// state of just one row, and takes that row's elements from shared memory one at a time.
//
// If a tile holds whole rows, a team is part of a warp, and takes rows until the tile is done. For
// rows of 6 and teams of 2 lanes, these threads have the elements:
//
//   element     0 1 2 3 4 5 | 6 7 8 9 10 11
//   thread      0 1 0 1 0 1 | 2 3 2 3  2  3
//
// Otherwise each team of the block keeps one row, and the block takes one tile after another along
// those rows. If the rows are cut into parts, as in rows/reduce.cuh, the parts take the tiles in
// rotation. The grid then sweeps memory once, and leaves its end in the cache for a later pass.
#pragma once

#include "access/tile.cuh"
#include "rows/totals.cuh"

namespace tw {

constexpr TiledReduceConfig kReduce = kConfig;
using TiledReduceParameters = ParametersOf<TiledReduceGeometry>;
using ReducedTile = Tile<TiledReduceParameters>;

// Adds Count elements of a strip, which are `stripes` apart, and moves the cursor past them.
template <int Count>
TW_FN void add_elements(const TiledReduceParameters& p, const ReducedTile& tile, Index stripes,
                        Cursor& cursor, Reducers& reducers) {
  const Index position = tile.first(kVectorAxis) + cursor.along;
  Results results[Count];
  TW_UNROLL
  for (int item = 0; item < Count; ++item, cursor.along += stripes)
    results[item] = evaluate_at(p, cursor);
  add_all(reducers, results, position, stripes);
}

// Adds fewer than twice Count elements, which are the rest of a strip, in ever smaller groups.
template <int Count>
TW_FN void add_rest(const TiledReduceParameters& p, const ReducedTile& tile, Index stripes,
                    Cursor& cursor, Reducers& reducers) {
  if constexpr (Count > 0) {
    if (cursor.along + (Count - 1) * stripes < tile.extent(kVectorAxis))
      add_elements<Count>(p, tile, stripes, cursor, reducers);
    add_rest<Count / 2>(p, tile, stripes, cursor, reducers);
  }
}

TW_FN void add_strip(const TiledReduceParameters& p, const ReducedTile& tile, Index stripes,
                     Cursor cursor, Reducers& reducers) {
  TW_ROLLED
  while (cursor.along + (kReduce.unroll - 1) * stripes < tile.extent(kVectorAxis)) {
    add_elements<kReduce.unroll>(p, tile, stripes, cursor, reducers);
    reducers.end_batch();
  }
  add_rest<kReduce.unroll / 2>(p, tile, stripes, cursor, reducers);
  reducers.end_batch();
}

// Adds the lane's share of what the tile has of the row at the cursor.
TW_FN void add_row(const TiledReduceParameters& p, const ReducedTile& tile,
                   const ThreadCoordinates& thread, Cursor row, Reducers& reducers) {
  if constexpr (kReduce.fixed_length > 0) {
    // This function is no template, so the branch must compile even where the length is 0.
    constexpr int kLength = kReduce.fixed_length > 0 ? kReduce.fixed_length : 1;
    add_elements<kLength>(p, tile, 1, row, reducers);
    reducers.end_batch();
  } else if constexpr ((kRowTileAxes & ~(1 << kVectorAxis)) == 0) {
    row.along = static_cast<Index>(thread.lane);
    add_strip(p, tile, static_cast<Index>(thread.lanes), row, reducers);
  } else {
    TW_ROLLED
    for (u32 number = thread.lane; number < static_cast<u32>(p.strips.count);
         number += thread.lanes) {
      const TilePlace strip = tile.strip<kRowTileAxes>(row, static_cast<int>(number));
      if (strip.exists)
        add_strip(p, tile, static_cast<Index>(p.strips.stripes), strip.cursor, reducers);
    }
  }
}

TW_FN void reduce_whole_rows(const TiledReduceParameters& p, ThreadCoordinates& thread) {
  thread.fix_lanes(kReduce.fixed_lanes);
  const ReducedTile tile(p, thread.group);
  tile.load();
  const Cursor corner = tile.corner();
  const auto length =
      static_cast<Index>(kReduce.fixed_length > 0 ? kReduce.fixed_length : p.geometry.length);
  TW_ROLLED
  for (u32 first = 0; first < static_cast<u32>(p.geometry.tile_rows.value); first += thread.teams) {
    const TilePlace row = tile.place<kKeptTileAxes>(corner, static_cast<int>(first + thread.team));
    Reducers reducers;
    add_row(p, tile, thread, row.cursor, reducers);
    reducers = warp_merge(reducers, thread.lanes);
    if (row.exists && thread.lane == 0) store_reduced(p, row.cursor, reducers, length);
  }
  tile.store();
}

// Reduces the block's part of its rows, which are `steps` tiles long.
TW_FN Totals accumulate(const TiledReduceParameters& p, const ThreadCoordinates& thread) {
  const auto steps = static_cast<Index>(p.geometry.steps);
  Totals totals;
  TW_ROLLED
  for (Index step = thread.part; step < steps; step += static_cast<Index>(p.geometry.parts.value)) {
    const ReducedTile tile(p, thread.group * steps + step);
    tile.load();
    const TilePlace row = tile.place<kKeptTileAxes>(tile.corner(), static_cast<int>(thread.team));
    add_row(p, tile, thread, row.cursor, totals.at[0]);
    sync_block();
  }
  return totals;
}

// Teams are numbered tile by tile, so some of them have a row that does not exist.
TW_FN void reduce_long_rows(const TiledReduceParameters& p, ThreadCoordinates& thread) {
  finish_rows(
      p, thread, [&] { return accumulate(p, thread); },
      [&](const Totals& totals) {
        const Division at = divide(thread.global_team, p.geometry.tile_rows);
        const ReducedTile tile(p, at.quotient * static_cast<Index>(p.geometry.steps));
        const TilePlace row =
            tile.place<kKeptTileAxes>(tile.corner(), static_cast<int>(at.remainder));
        if (row.exists)
          store_reduced(p, row.cursor, totals.at[0], static_cast<Index>(p.geometry.length));
      });
}

TW_FN void run(const TiledReduceParameters& p) {
  ThreadCoordinates thread(p);
  if constexpr (kByColumn) {
    reduce_long_rows(p, thread);
  } else {
    reduce_whole_rows(p, thread);
  }
}

}  // namespace tw
