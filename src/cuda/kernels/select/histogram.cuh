// Radix selection. Each element has a mass: 1 to find the k-th, or its probability to find where
// top-p cuts. The *cut* is the element at which the running sum of the masses, in the order of
// rank, reaches a wanted amount. A pass adds the masses of an interval's elements into 1,024 bins,
// and narrows the interval to the bin that has the cut.
//
// Masses are integers, so their sums do not depend on the order of the atomic additions.
#pragma once

#include "select/ranked_row.cuh"

namespace tw {

constexpr u32 kBins = kBinsPerLevel * kBinsPerLevel;

// Where the running sum of some masses first reaches the wanted amount.
struct Reached {
  u64 mass;    // of that item
  u64 wanted;  // what is left of the amount after the items before it
  u32 index;   // of that item; the last one's if the total falls short
};

// Searches `count` items, which is at least 1. `wanted_of(total)` gives the amount, which is at
// least 1 too. It takes the lanes that the team has in one warp, each for a run of the items, and
// gives them all the result.
template <class MassOf, class WantedOf>
TW_FN Reached search_in_warp(u32 count, const MassOf& mass_of, const WantedOf& wanted_of) {
  const u32 lane = thread_index() % kWarpLanes;
  const u32 run = (count + kWarpLanes - 1) / kWarpLanes;
  const u32 first = min_of(lane * run, count);
  const u32 end = min_of(first + run, count);
  u64 own = 0;
  TW_ROLLED
  for (u32 item = first; item < end; ++item) own += mass_of(item);
  const Scanned<u64> sums = warp_prefix_sum<kWarpLanes>(own);
  const u64 wanted = wanted_of(sums.total);

  const bool has_cut =
      first < end && sums.before < wanted && (wanted <= sums.before + own || end == count);
  Reached reached{own, wanted - sums.before, first};
  TW_ROLLED
  for (; has_cut && run > 1; ++reached.index) {
    reached.mass = mass_of(reached.index);
    if (reached.mass >= reached.wanted || reached.index + 1 == end) break;
    reached.wanted -= reached.mass;
  }
  const u32 first_lane = thread_index() % 32 - lane;
  const u32 of_team = ballot(has_cut) >> first_lane & (~0U >> (32 - kWarpLanes));
  return shuffle(reached, first_lane + bit_width(of_team) - 1);
}

// Has the team's first warp call `search`, and gives every thread its result.
template <class Search>
TW_FN Reached search_once(const SelectTeam& team, const Search& search) {
  if constexpr (kIsInWarp) return search();
  return team.broadcast(team.lane() == 0, team.lane() < 32 ? search() : Reached{});
}

// Bins that each have the same number of ranks.
class RankBins {
 public:
  TW_METHOD explicit RankBins(const Interval& interval) : interval_(interval), shift_(0) {
    const Rank span = interval.last - interval.first;
    TW_UNROLL
    for (int low = 0; low < static_cast<int>(8 * sizeof(Rank)); low += 32) {
      if (const auto word = static_cast<u32>(span >> low); word != 0)
        shift_ = max_of(low + bit_width(word) - bit_width(kBins - 1), 0);
    }
  }

  // Where few values lie far apart, such bins would stay empty for many passes. So a pass also
  // finds the range of the keys that are there.
  static constexpr bool kFindsKeys = true;

  TW_METHOD bool has(Rank rank) const { return interval_.contains(rank); }
  TW_METHOD u32 bin_of(Rank rank) const {
    return static_cast<u32>((rank - interval_.first) >> shift_);
  }

  TW_METHOD Interval ranks_in(u32 bin) const {
    const Rank span = interval_.last - interval_.first;
    const Rank start = min_of(static_cast<Rank>(bin) << shift_, span);
    const Rank end = min_of(start | ((Rank{1} << shift_) - 1), span);
    return {interval_.first + start, interval_.first + end};
  }

 private:
  Interval interval_;
  int shift_;
};

// The mass for finding the k-th element.
struct UnitMass {
  TW_METHOD u64 operator()(Key /*key*/) const { return 1; }
};

// Shared memory has no atomic addition of 64 bits. So a mass's low word is added first, which
// gives what is left for the high word.
TW_FN u32 add_low_word(u64* sum, u64 mass) {
  return static_cast<u32>(
      (atomic_add_shared(reinterpret_cast<u32*>(sum), static_cast<u32>(mass)) + mass) >> 32);
}
TW_FN void add_high_word(u64* sum, u32 high) {
  add_shared_unless_0(reinterpret_cast<u32*>(sum) + 1, high);
}

// Adds the masses of this thread's elements to the bins, and returns the range of their keys if
// the bins ask for that. The last bin often has most of a row, so a thread adds up its share of
// that by itself.
template <class Row, class Bins, class MassOf>
TW_FN KeyRange fill_bins(u64* sums, const Row& row, const Interval& interval, const Bins& bins,
                         const MassOf& mass_of) {
  constexpr bool kFitsLowWord = kSame<MassOf, UnitMass> && !kSelect.wide_positions;
  KeyRange keys;
  u64 in_last_bin = 0;
  row.for_each(interval, [&](auto elements) {
    // A few low words are added before any carry is needed, so that their latencies overlap.
    constexpr int kAtOnce = decltype(elements)::kCount < 4 ? decltype(elements)::kCount : 4;
    TW_UNROLL
    for (int first = 0; first < decltype(elements)::kCount; first += kAtOnce) {
      u32 places[kAtOnce];
      u64 masses[kAtOnce];
      u32 highs[kAtOnce] = {};
      TW_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const Rank rank = elements.rank(first + i);
        places[i] = bins.has(rank) ? bins.bin_of(rank) : kBins;
        masses[i] = mass_of(key_of(rank));
        if (Bins::kFindsKeys && bins.has(rank)) keys.add(key_of(rank));
        if (places[i] == kBins - 1) in_last_bin += masses[i];
        if (places[i] < kBins - 1) highs[i] = add_low_word(sums + places[i], masses[i]);
      }
      TW_UNROLL
      for (int i = 0; !kFitsLowWord && i < kAtOnce; ++i) add_high_word(sums + places[i], highs[i]);
    }
    return true;
  });
  in_last_bin = warp_reduce(in_last_bin, 32, [](u64 a, u64 b) { return a + b; });
  if (thread_index() % 32 == 0)
    add_high_word(sums + kBins - 1, add_low_word(sums + kBins - 1, in_last_bin));
  return keys;
}

// What is known of the cut.
struct Cut {
  Interval interval;
  u64 wanted;  // of the masses from the interval's start on
  u64 mass;    // of the interval's elements
};

// One pass of the selection. `wanted_of(total)` gives the amount, from the interval's mass. If
// the masses do not reach it, the new interval is the old one's end.
template <class Row, class Bins, class MassOf, class WantedOf>
TW_FN Cut narrow(SelectTeam& team, const Row& row, const Interval& interval, const Bins& bins,
                 const MassOf& mass_of, const WantedOf& wanted_of) {
  u64* fine = team.shared<u64>(team.geometry().histogram_byte);
  u64* coarse = fine + kBins;
  TW_ROLLED
  for (u32 bin = team.lane(); bin < kBins; bin += team.lanes()) fine[bin] = 0;
  team.sync();
  KeyRange keys = fill_bins(fine, row, interval, bins, mass_of);
  if constexpr (Bins::kFindsKeys) keys = team.merge(keys);
  team.sync();
  TW_ROLLED
  for (u32 bin = team.lane(); bin < kBins; bin += team.lanes()) {
    const u64 sum = warp_reduce(fine[bin], 32, [](u64 a, u64 b) { return a + b; });
    if (bin % kBinsPerLevel == 0) coarse[bin / kBinsPerLevel] = sum;
  }
  team.sync_all_blocks();

  const auto over_blocks = [&](const u64* masses) {
    return [&team, masses](u32 bin) {
      u64 sum = 0;
      TW_UNROLL_BY_4
      for (u32 peer = 0; peer < team.blocks(); ++peer) sum += team.load_from(peer, masses + bin);
      return sum;
    };
  };
  const Reached reached = search_once(team, [&] {
    const Reached outer = search_in_warp(kBinsPerLevel, over_blocks(coarse), wanted_of);
    Reached inner = search_in_warp(kBinsPerLevel, over_blocks(fine + outer.index * kBinsPerLevel),
                                   [&](u64 /*total*/) { return outer.wanted; });
    inner.index += outer.index * kBinsPerLevel;
    return inner;
  });
  team.sync_all_blocks();

  Interval in_bin = bins.ranks_in(reached.index);
  const Interval occupied = row.ranks_of(keys);
  if (Bins::kFindsKeys && reached.mass >= reached.wanted)
    in_bin = {max_of(in_bin.first, occupied.first), min_of(in_bin.last, occupied.last)};
  return {in_bin, reached.wanted, reached.mass};
}

}  // namespace tw
