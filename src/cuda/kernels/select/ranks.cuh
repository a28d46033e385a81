// Top-k and the sampler share one engine, which works on ranks. An element's rank is its key
// (core/ranking.h) above its position, as one unsigned integer. So the first element has the lowest
// rank, no two are equal, and ties need no further thought.
//
// A team finds the first k elements of its row in four steps:
//   1. It evaluates the row once, and keeps as many keys on the chip as fit (ranked_row.cuh).
//   2. It finds a threshold that at least k elements pass, and not many more. The threads' best
//      elements give one if k is small (bound.cuh), and radix selection always does
//      (histogram.cuh).
//   3. It collects the elements that pass it in a list in shared memory, and
//   4. sorts the list (candidates.cuh).
//
// A team is a part of a warp, a block or a cluster. Every block of a cluster collects the whole
// list and sorts it, so all take the same branches with no need to tell each other. The teams of
// one warp also take the same branches, since their lists have room for a whole row.
#pragma once

#include "access/evaluate.cuh"
#include "collective/team.cuh"
#include "core/ranking.h"

namespace tw {

constexpr SelectConfig kSelect = kConfig.select;
constexpr bool kIsInWarp = kTeam.kind == Team::part_of_warp;
constexpr bool kIsCluster = kTeam.span == Span::cluster;
constexpr u32 kWarpLanes = kSelect.warp_lanes;

using u128 = unsigned __int128;
using Value = Result<0>;
using Key = BitsOf<Value>;
using Position = Either<kSelect.wide_positions, u64, u32>;
using Rank = Either<sizeof(Key) + sizeof(Position) == 8, u64, u128>;

constexpr Key kWorstKey = ~Key{0};
constexpr Position kLastPosition = ~Position{0};

TW_FN Key key_of_value(Value value) { return rank_key<kSelect.is_smallest>(value); }
TW_FN Rank make_rank(Key key, Position position) {
  return static_cast<Rank>(key) << 8 * sizeof(Position) | position;
}
TW_FN Key key_of(Rank rank) { return static_cast<Key>(rank >> 8 * sizeof(Position)); }
TW_FN Position position_of(Rank rank) { return static_cast<Position>(rank); }
TW_FN Value value_of(Key key) { return value_of_key<kSelect.is_smallest, Value>(key); }

// The ranks from `first` to `last`, both included.
struct Interval {
  Rank first;
  Rank last;

  TW_METHOD bool contains(Rank rank) const { return rank >= first && rank <= last; }
};

// A thread's place in its team, and the team's shared memory.
class SelectTeam {
 public:
  TW_METHOD SelectTeam(const SelectGeometry& g, const ThreadCoordinates& thread)
      : g_(g), thread_(thread) {
    if constexpr (kIsCluster) join_cluster(2, static_cast<u32>(g.merge_bytes));
  }

  TW_METHOD const SelectGeometry& geometry() const { return g_; }
  // This and `lanes` count within the block.
  TW_METHOD u32 lane() const { return kIsInWarp ? thread_index() % kWarpLanes : thread_index(); }
  TW_METHOD u32 lanes() const { return kIsInWarp ? kWarpLanes : thread_count(); }
  TW_METHOD u32 block() const { return kIsCluster ? static_cast<u32>(thread_.part) : 0; }
  TW_METHOD u32 blocks() const { return kIsCluster ? static_cast<u32>(g_.parts.value) : 1; }
  TW_METHOD u32 capacity() const { return static_cast<u32>(g_.capacity); }

  template <class T>
  TW_METHOD T* shared(i64 byte) const {
    const u32 start = kIsInWarp ? thread_index() / kWarpLanes * static_cast<u32>(g_.team_bytes)
                                : 2 * static_cast<u32>(g_.merge_bytes);
    return reinterpret_cast<T*>(shared_memory() + start + static_cast<u32>(byte));
  }
  TW_METHOD u32* counter() const { return shared<u32>(0); }

  // A barrier for the team's threads in this block.
  TW_METHOD void sync() const { kIsInWarp ? sync_warp() : sync_block(); }
  TW_METHOD void sync_all_blocks() const { kIsCluster ? sync_cluster() : sync(); }

  // What block `peer` of the team has at that place in its shared memory.
  template <class T>
  TW_METHOD T load_from(u32 peer, const T* place) const {
    if constexpr (!kIsCluster) return *place;
    StateWords<T> words;
    TW_UNROLL
    for (int i = 0; i < words.kCount; ++i)
      words.word[i] = load_peer_word(reinterpret_cast<const u32*>(place) + i, peer);
    return bit_cast<T>(words);
  }

  template <class T>
  TW_METHOD void store_in_every_block(T* place, T value) const {
    if constexpr (!kIsCluster) *place = value;
    const auto words = bit_cast<StateWords<T>>(value);
    TW_ROLLED
    for (u32 peer = 0; kIsCluster && peer < blocks(); ++peer) {
      TW_UNROLL
      for (int i = 0; i < words.kCount; ++i)
        store_peer_word(reinterpret_cast<u32*>(place) + i, words.word[i], peer);
    }
  }

  // Gives the team's threads in this block the value of the one that `has_it`. A barrier must come
  // between two broadcasts.
  template <class T>
  TW_METHOD T broadcast(bool has_it, const T& value) const {
    static_assert(16 + sizeof(T) <= kSelectHeaderBytes);
    if (has_it) *shared<T>(16) = value;
    sync();
    return *shared<T>(16);
  }

  // Gives every thread the merged state of the whole team.
  template <class State>
  TW_METHOD State merge(const State& state) {
    static_assert(sizeof(State) <= kSelectStateBytes);
    if constexpr (kIsInWarp) return warp_merge(state, kWarpLanes);
    return merge_team(state, thread_, g_, merges_++, static_cast<u32>(g_.merge_bytes));
  }

 private:
  const SelectGeometry& g_;
  const ThreadCoordinates& thread_;
  u32 merges_ = 0;
};

}  // namespace tw
