// The probabilities of a row's logits as fixed-point numbers, and the search for where top-p cuts
// them. Sums of integers have the same bits in any order, so the cut depends neither on timing nor
// on how the row is shared among threads.
#pragma once

#include "select/first_elements.cuh"

namespace tw {

// Gives exp(logit - max), times a power of two and rounded down.
struct FixedPointMass {
  Value max;
  Value scale;

  TW_METHOD FixedPointMass(Value max, i64 bits)
      : max(max), scale(static_cast<Value>(1ULL << bits)) {}

  TW_METHOD u64 operator()(Key key) const {
    return static_cast<u64>(fast_exp(value_of(key) - max) * scale);
  }
};

// Gives the least mass that reaches a share of the total. The first element always stays, so it
// is at least 1.
struct ShareOf {
  f64 share;

  TW_METHOD u64 operator()(u64 total) const {
    if (!(share < 1)) return max_of(total, u64{1});
    const f64 wanted = real::ceil(real::max(share, 0.0) * static_cast<f64>(total));
    return max_of(min_of(static_cast<u64>(wanted), total), u64{1});
  }
};

// Bins that each span 1/64 of a logit, down from the largest. The last has all the rest. Bins of
// ranks would crowd most of a row into a few of them, since half of all floats lie between -1
// and 1.
class LogitBins {
 public:
  static constexpr Value kPerUnit = 64;
  static constexpr bool kFindsKeys = false;

  // Below this, a bin's number and its ends are exact.
  static TW_METHOD bool suit(Value max) { return real::abs(max) < 0x1p16F; }

  TW_METHOD LogitBins(const Interval& interval, Value max)
      : interval_(interval), top_(static_cast<int>(real::floor(max * kPerUnit))) {}

  // The interval starts at the row's first element.
  TW_METHOD bool has(Rank rank) const { return rank <= interval_.last; }
  TW_METHOD u32 bin_of(Rank rank) const {
    const auto step = static_cast<int>(real::floor(value_of(key_of(rank)) * kPerUnit));
    return min_of(static_cast<u32>(top_) - static_cast<u32>(step), kBins - 1);
  }

  TW_METHOD Interval ranks_in(u32 bin) const {
    return {bin == 0 ? interval_.first : last_rank_in(bin - 1) + 1,
            bin == kBins - 1 ? interval_.last : min_of(last_rank_in(bin), interval_.last)};
  }

 private:
  TW_METHOD Rank last_rank_in(u32 bin) const {
    return make_rank(key_of_value(static_cast<Value>(top_ - static_cast<int>(bin)) / kPerUnit),
                     kLastPosition);
  }

  Interval interval_;
  int top_;
};

// The number of the sorted candidate at which their masses reach `wanted_of(total)`.
template <class WantedOf>
TW_FN u32 cut_candidates(const SelectTeam& team, u32 count, const FixedPointMass& mass,
                         const WantedOf& wanted_of) {
  const auto mass_of = [&](u32 i) { return mass(key_of(candidates(team)[i])); };
  return search_once(team, [&] { return search_in_warp(count, mass_of, wanted_of); }).index;
}

// The rank of the last element that top-p keeps, of those in the interval.
template <class Row>
TW_FN Rank cut_by_probability(SelectTeam& team, const Row& row, const Interval& interval,
                              const FixedPointMass& mass, const ShareOf& share) {
  Cut cut{interval, 0, 0};
  if (LogitBins::suit(mass.max))
    cut = narrow(team, row, interval, LogitBins(interval, mass.max), mass, share);
  const auto wanted_of = [&](u64 total) { return cut.wanted == 0 ? share(total) : cut.wanted; };
  u32 count = 0;
  TW_ROLLED
  while ((count = collect(team, row, cut.interval)) > team.capacity())
    cut = narrow(team, row, cut.interval, RankBins(cut.interval), mass, wanted_of);
  sort_candidates(team, count);
  return candidates(team)[cut_candidates(team, count, mass, wanted_of)];
}

}  // namespace tw
