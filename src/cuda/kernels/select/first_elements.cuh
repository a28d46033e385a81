// The steps of select/ranks.cuh, put together.
#pragma once

#include "select/bound.cuh"
#include "select/candidates.cuh"
#include "select/histogram.cuh"

namespace tw {

// A run of an interval's elements, in the list of candidates and in order.
struct Listed {
  u32 count;
  Position skipped;  // of the interval's elements before those
};

// Lists the interval's k-th element, or if it has fewer its last ones. If k fits the list, all the
// elements before that one are listed too. `starts_row` says that no element is before the
// interval.
template <class Row>
TW_FN Listed list_up_to(SelectTeam& team, const Row& row, const Interval& interval, Position k,
                        bool starts_row) {
  const bool lists_all = kIsInWarp || k <= team.capacity();
  const bool is_bounded = starts_row && lists_all && can_bound(team, static_cast<u32>(k));
  Cut cut{interval, k, 0};
  // A team in a warp takes part even with no use for the bound, since the others need it at the
  // barriers.
  if (kIsInWarp || is_bounded) {
    const Key bound = bounding_key(team, row.own_keys().best, static_cast<u32>(k));
    if (is_bounded) cut.interval.last = min_of(interval.last, make_rank(bound, kLastPosition));
  }

  Listed listed{0, 0};
  if constexpr (kIsInWarp) {
    listed.count = collect(team, row, cut.interval);
  } else {
    // Try to collect. If there are too many, narrow the interval by a pass and try again. Even a
    // bound may leave too many, if values are tied or lie in a pattern. `k - cut.wanted` elements
    // lie before `cut.interval`.
    TW_ROLLED
    for (bool may_fit = is_bounded || row.length() <= team.capacity();;) {
      if (may_fit) {
        listed.count = collect(
            team, row, {lists_all ? interval.first : cut.interval.first, cut.interval.last});
        if (listed.count <= team.capacity()) break;
      }
      cut = narrow(team, row, cut.interval, RankBins(cut.interval), UnitMass{},
                   [&](u64 /*total*/) { return cut.wanted; });
      may_fit = (lists_all ? k - cut.wanted : 0) + cut.mass <= team.capacity();
    }
    if (!lists_all) listed.skipped = static_cast<Position>(k - cut.wanted);
  }
  sort_candidates(team, listed.count);
  return listed;
}

}  // namespace tw
