// The list of candidates in shared memory: a team collects the elements of an interval there, in
// any order, and sorts them.
#pragma once

#include "select/ranked_row.cuh"

namespace tw {

TW_FN Rank* candidates(const SelectTeam& team) {
  return team.shared<Rank>(team.geometry().list_byte);
}

// Joins the blocks' own lists in each block's list of candidates, if they fit. Returns their total
// length. A lane of each warp asks one block for its count, and the warps share out the copying.
TW_FN u32 join_lists(const SelectTeam& team, const Rank* own_list) {
  const u32 lane = team.lane() % 32;
  const u32 of_block = lane < team.blocks() ? team.load_from(lane, team.counter()) : 0;
  const Scanned<u32> counts = warp_prefix_sum<32>(of_block);
  TW_ROLLED
  for (u32 peer = team.lane() / 32; peer < team.blocks(); peer += team.lanes() / 32) {
    const u32 start = shuffle_word(counts.before, peer);
    const u32 count = counts.total <= team.capacity() ? shuffle_word(of_block, peer) : 0;
    TW_ROLLED
    for (u32 i = lane; i < count; i += 32)
      candidates(team)[start + i] = team.load_from(peer, own_list + i);
  }
  team.sync_all_blocks();
  return counts.total;
}

// Lists the row's elements in the interval, and returns their number. If they do not fit, it
// returns some number above the capacity.
template <class Row>
TW_FN u32 collect(const SelectTeam& team, const Row& row, const Interval& interval) {
  Rank* own_list = team.shared<Rank>(team.geometry().own_list_byte);
  team.sync();
  if (team.lane() == 0) *team.counter() = 0;
  team.sync();
  row.for_each(interval, [&](auto elements) {
    constexpr int kCount = decltype(elements)::kCount;
    if constexpr (!kIsInWarp) {
      // Keys alone rule out most elements, with fewer instructions than ranks take.
      Key nearest = kWorstKey;
      TW_UNROLL
      for (int i = 0; i < kCount; ++i)
        nearest = min_of(nearest, elements.keys[i] - key_of(interval.first));
      if (nearest > key_of(interval.last) - key_of(interval.first)) return true;
    }
    bool is_inside[kCount];
    u32 count = 0;
    TW_UNROLL
    for (int i = 0; i < kCount; ++i) {
      is_inside[i] = interval.contains(elements.rank(i));
      count += is_inside[i] ? 1 : 0;
    }
    if (count == 0) return true;
    const u32 start = atomic_add_shared(team.counter(), count);
    if (!kIsInWarp && start + count > team.capacity()) return false;
    Rank* next = own_list + start;
    TW_UNROLL
    for (int i = 0; i < kCount; ++i) {
      if (is_inside[i]) *next++ = elements.rank(i);
    }
    return true;
  });
  team.sync_all_blocks();
  return kIsCluster ? join_lists(team, own_list) : *team.counter();
}

// Each lane moves one candidate to its place, which is the number of those before it.
TW_FN void sort_by_counting(const SelectTeam& team, Rank* list, u32 count) {
  const bool has_one = team.lane() < count;
  const Rank own = has_one ? list[team.lane()] : 0;
  u32 before = 0;
  TW_UNROLL_BY_16
  for (u32 other = 0; other < (has_one ? count : 0); ++other) before += list[other] < own ? 1 : 0;
  team.sync();
  if (has_one) list[before] = own;
  team.sync();
}

// Batcher's bitonic sort, in the form whose exchanges all put the lower rank first: a merge starts
// by pairing the two runs from their opposite ends. So a count that is no power of two needs no
// padding, and pairs that reach past it are left out. The network is that for `most` candidates.
TW_FN void sort_by_network(const SelectTeam& team, Rank* list, u32 count, u32 most) {
  const u32 pairs = 1U << (bit_width(most - 1) - 1);
  TW_ROLLED
  for (u32 run = 1; run <= pairs; run *= 2) {
    TW_ROLLED
    for (u32 distance = run; distance > 0; distance /= 2) {
      TW_ROLLED
      for (u32 pair = team.lane(); pair < pairs; pair += team.lanes()) {
        const u32 low = 2 * pair - (pair & (distance - 1));
        const u32 high = distance == run ? low ^ (2 * run - 1) : low + distance;
        if (high >= count) continue;
        const Rank first = list[low];
        const Rank second = list[high];
        if (first < second) continue;
        list[low] = second;
        list[high] = first;
      }
      team.sync();
    }
  }
}

TW_FN void sort_candidates(const SelectTeam& team, u32 count) {
  // Up to this many, counting takes less time than the network's barriers.
  constexpr u32 kMostCounted = 512;
  // The teams of one warp must reach the same barriers.
  u32 most = count;
  TW_UNROLL
  for (u32 mask = kWarpLanes; mask < 32; mask *= 2)
    most = max_of(most, shuffle_word_xor(most, mask));
  if (most <= min_of(team.lanes(), kMostCounted)) {
    sort_by_counting(team, candidates(team), count);
  } else {
    sort_by_network(team, candidates(team), count, most);
  }
}

}  // namespace tw
