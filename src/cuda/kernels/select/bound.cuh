// Bounds the k best elements of a row without a pass over it. The team's threads form groups, each
// of which knows its own best key. The k-th of those keys has at least k elements up to it: one in
// each of k groups. In data with no pattern it has few more. With twice as many groups as k, it has
// 1.4 k on average.
#pragma once

#include "select/ranked_row.cuh"

namespace tw {

// How many groups the team forms for that k. A group is at most a warp.
TW_FN u32 bound_groups(const SelectTeam& team, u32 k) {
  if constexpr (kIsInWarp) return kWarpLanes;
  const u32 threads = team.lanes() * team.blocks();
  const u32 wanted = max_of(2U << bit_width(k - 1), threads / 32);
  return min_of(wanted, min_of(threads, u32{kMostBoundGroups}));
}

// With fewer groups than this asks for, too many elements would be within the bound.
TW_FN bool can_bound(const SelectTeam& team, u32 k) { return 4 * k <= 3 * bound_groups(team, k); }

// Returns a threshold key that at least k elements pass. If `can_bound` is false, the result means
// nothing. In a cluster, the team must have merged something before, so that all its blocks exist.
TW_FN Key bounding_key(const SelectTeam& team, Key own_best, u32 k) {
  const u32 groups = bound_groups(team, k);
  const u32 group_lanes = kIsInWarp ? 1 : team.lanes() * team.blocks() / groups;
  const Key group_best =
      warp_reduce(own_best, group_lanes, [](Key a, Key b) { return min_of(a, b); });
  Key* bests = team.shared<Key>(kSelectHeaderBytes);
  if (team.lane() % group_lanes == 0) {
    const u32 group = (team.block() * team.lanes() + team.lane()) / group_lanes;
    team.store_in_every_block(&bests[group], group_best);
  }
  team.sync_all_blocks();

  // Each key is placed by counting those before it. The groups' numbers break ties.
  bool has_kth = false;
  Key kth = 0;
  TW_ROLLED
  for (u32 group = team.lane(); group < groups && !has_kth; group += team.lanes()) {
    kth = bests[group];
    u32 before = 0;
    TW_UNROLL_BY_16
    for (u32 other = 0; other < groups; ++other)
      before += make_rank(bests[other], other) < make_rank(kth, group) ? 1 : 0;
    has_kth = before == k - 1;
  }
  return team.broadcast(has_kth, kth);
}

}  // namespace tw
