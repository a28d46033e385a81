// Gives a tile of a scan the total of the tiles before it, which other blocks hold at the same
// time. It is the decoupled look-back of Merrill and Garland (2016), but over a fixed tree, so that
// the order of the arithmetic does not depend on timing.
//
// Each tile publishes its total as a leaf. The last child of a node also publishes that node's
// total. A tile then adds up its earlier siblings at each level. For example, if nodes had only 4
// children, tile 11 would:
//
//   publish leaf 11, and add up leaves 8, 9 and 10;
//   publish node 2 of the next level, since it is its last child; and add up nodes 0 and 1.
//
// No tile waits for a long chain of others. It waits only for blocks with lower numbers, which the
// GPU starts first.
#pragma once

#include "collective/team_scan.cuh"

namespace tw {

TW_FN i64 tree_capacity(const TeamGeometry& g) { return scan_tree_nodes(g.parts.value); }

// A node in scratch memory. Each word of its State goes with a flag in one access, so a reader
// needs no fence.
template <class State>
struct TreeNode {
  static constexpr int kWords = StateWords<State>::kCount;
  static constexpr u64 kIsPublished = 1ULL << 32;

  u64 address;

  TW_METHOD TreeNode(const TeamGeometry& g, const ThreadCoordinates& thread, Index number)
      : address(g.partials + (thread.global_team * tree_capacity(g) + number) * kWords * 8) {}

  TW_METHOD void publish(const State& state) const {
    const auto words = bit_cast<StateWords<State>>(state);
    TW_UNROLL
    for (int i = 0; i < kWords; ++i) store_relaxed(address + 8 * i, kIsPublished | words.word[i]);
  }

  TW_METHOD State wait() const {
    StateWords<State> words;
    for (u64 flags = 0; flags == 0;) {
      flags = kIsPublished;
      TW_UNROLL
      for (int i = 0; i < kWords; ++i) {
        const u64 word = load_relaxed(address + 8 * i);
        words.word[i] = static_cast<u32>(word);
        flags &= word;
      }
    }
    return bit_cast<State>(words);
  }
};

// Marks every node as unpublished. A launch of its own does this, before the scan.
template <class State, class P>
TW_FN void clear_tree(const P& p) {
  const TeamGeometry& g = p.geometry;
  let_next_kernel_start();
  const i64 words = g.total_teams * tree_capacity(g) * TreeNode<State>::kWords;
  for (i64 word = i64{own_block(p)} * thread_count() + thread_index(); word < words;
       word += i64{own_block_count(p)} * thread_count())
    global_pointer<u64>(g.partials)[word] = 0;
}

// Publishes `total`, which is that of the block's own tile, and returns the total of all the
// earlier tiles. The tile's number is `thread.part`. The lanes share out the siblings to wait for,
// and merge what they have read once for each further node that the tile
// publishes, and once at the end.
template <class State>
TW_FN State look_back(const TeamGeometry& g, const ThreadCoordinates& thread,
                      TeamScanner<State>& team, State total) {
  wait_for_previous_kernel();
  State before;
  State unmerged;
  bool is_last_child = true;
  Index level_start = 0;
  Index node = thread.part;
  TW_ROLLED
  for (auto nodes = static_cast<Index>(g.parts.value); nodes > 0; nodes /= kScanTreeWidth) {
    if (is_last_child && thread.lane == 0 && thread.is_active)
      TreeNode<State>(g, thread, level_start + node).publish(total);
    const Index siblings = node % kScanTreeWidth;
    TW_ROLLED
    for (auto sibling = static_cast<Index>(thread.lane); sibling < siblings;
         sibling += static_cast<Index>(thread.lanes))
      unmerged = unmerged.merged(
          TreeNode<State>(g, thread, level_start + node - siblings + sibling).wait());
    is_last_child = is_last_child && siblings == kScanTreeWidth - 1;
    if (is_last_child) {
      const State of_siblings = team.scan_warps(unmerged).total;
      total = total.merged(of_siblings);
      before = before.merged(of_siblings);
      unmerged = {};
    }
    level_start += nodes;
    node /= kScanTreeWidth;
  }
  return before.merged(team.scan_warps(unmerged).total);
}

}  // namespace tw
