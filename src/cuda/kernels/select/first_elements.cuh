// The steps of select/ranks.cuh, put together.
#pragma once

#include "select/bound.cuh"
#include "select/candidates.cuh"
#include "select/histogram.cuh"

namespace tw {

// Narrows the interval around its k-th element, until `is_done(cut)`. If it has fewer than k, the
// result ends where the interval does.
template <class Row, class IsDone>
TW_FN Cut narrow_by_count(SelectTeam& team, const Row& row, const Interval& interval, u64 k,
                          const IsDone& is_done) {
  Cut cut{interval, k, 0};
  do {
    cut = narrow(
        team, row, cut.interval, RankBins(cut.interval), [](Key /*key*/) { return u64{1}; },
        [&](u64 /*total*/) { return cut.wanted; });
  } while (!is_done(cut));
  return cut;
}

// Fills the list with the interval's first elements, in order, and returns their number. That is at
// least k, which must fit the list, unless the interval has fewer. `starts_row` says that no
// element is before the interval.
template <class Row>
TW_FN u32 list_first_elements(SelectTeam& team, const Row& row, Interval interval, u32 k,
                              bool starts_row) {
  const bool is_bounded = starts_row && can_bound(team, k);
  if (kIsInWarp || is_bounded) {
    const Rank bound = make_rank(bounding_key(team, row.own_keys().first, k), kLastPosition);
    if (is_bounded) interval.last = min_of(interval.last, bound);
  }
  u32 count = 0;
  if constexpr (kIsInWarp) {
    count = collect(team, row, interval);
  } else {
    // The bound may leave too many, if values are tied or lie in a pattern.
    const auto fits = [&](const Cut& cut) {
      return k - cut.wanted + cut.weight <= team.capacity();
    };
    TW_ROLLED
    for (bool may_fit = is_bounded || row.length() <= team.capacity();; may_fit = false) {
      if (!may_fit) interval.last = narrow_by_count(team, row, interval, k, fits).interval.last;
      count = collect(team, row, interval);
      if (count <= team.capacity()) break;
    }
  }
  sort_candidates(team, count);
  return count;
}

}  // namespace tw
