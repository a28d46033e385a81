// One launch can solve a list of problems that have the same kernel. Their parameters are all in
// the kernel's argument, where a graph captures them, and each has a range of the grid's blocks. A
// block finds its problem, and then runs as if that were alone. For problems of 3, 1 and 2 blocks:
//
//   block of the grid   0  1  2 | 3 | 4  5
//   item                0  0  0 | 1 | 2  2
//   own_block(p)        0  1  2 | 0 | 0  1
#pragma once

#include "base/constants.cuh"

namespace tw {

template <class Item>
using ListOf = ListParameters<Item, kLoader.list_capacity>;

// The last item whose first block is not past this one, by bisection.
template <class Item, int Capacity>
TW_FN const Item& own_item(const ListParameters<Item, Capacity>& list) {
  int item = 0;
  TW_UNROLL
  for (int left = Capacity; left > 1; left -= left / 2) {
    if (static_cast<u32>(list.first_blocks[item + left / 2]) <= block_index()) item += left / 2;
  }
  return list.items[item];
}

// The block's number among those of its problem, and how many those are.
template <class P>
TW_FN u32 own_block(const P& p) {
  if constexpr (kIsList) {
    return block_index() - static_cast<u32>(p.first_block);
  } else {
    return block_index();
  }
}

template <class P>
TW_FN u32 own_block_count(const P& p) {
  if constexpr (kIsList) {
    return static_cast<u32>(p.blocks);
  } else {
    return block_count();
  }
}

// The block's number, counted from the end if the kernel follows a reduction. The reduction has
// just read the end of the input, so the first blocks then find their elements in the cache.
template <bool FollowsReduction, class P>
TW_FN Index block_in_cache_order(const P& p) {
  return static_cast<Index>(FollowsReduction ? own_block_count(p) - 1 - own_block(p)
                                             : own_block(p));
}

}  // namespace tw
