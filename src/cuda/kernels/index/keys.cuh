// A scatter's indices as keys. The loop nest has only the axes along which the index varies, with
// the scattered one last, and its one slot is the index. Two values meet if they have the same
// index in the same row: the same coordinates along the other axes. So the key is
// row * extent + index.
#pragma once

#include "access/evaluate.cuh"
#include "collective/warp.cuh"
#include "index/indices.cuh"

namespace tw {

template <class P>
TW_FN i64 load_index(const P& p, Index position) {
  return static_cast<i64>(result_of<0>(evaluate_at(p, moved<0, kRank>(p, {}, position))));
}

// The key of the index at that position. One that is out of range gets `key_count`, and is
// reported.
template <class P>
TW_FN Unsigned key_of_index(const P& p, i64 index, Index position) {
  const KeysGeometry& g = p.geometry.keys;
  if (!check_index(g.target, index)) return static_cast<Unsigned>(g.key_count);
  const Index row = kRank > 1 ? divide(position, p.axes[kRank - 1].extent).quotient : 0;
  return static_cast<Unsigned>(row * static_cast<Index>(g.target.extent) +
                               static_cast<Index>(index));
}

template <class P>
TW_FN Unsigned key_at(const P& p, Index position) {
  return key_of_index(p, load_index(p, position), position);
}

}  // namespace tw
