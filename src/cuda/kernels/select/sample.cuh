// Draws a token from each row, by the rules of core/ranking.h and the engine of select/ranks.cuh.
// The filters keep a prefix of the ranking, so they come down to one rank: the last that is kept.
//
// If top_k is small, or the row short, the team lists and sorts the first elements, and the rest of
// the work is on that list. Otherwise it finds the last rank by radix selection, first for top_k
// and then for top_p, and draws in one more pass over the row.
#pragma once

#include "select/probabilities.cuh"

namespace tw {

constexpr SampleConfig kSample = kConfig;
constexpr bool kHasLogprobs = kSample.logprobs >= 0;
using SampleParameters = ParametersOf<SampleGeometry>;

// A logit this far below the largest has no weight in fixed point, and is left out from the start.
// So masks of -inf cost nothing.
constexpr Value kNegligibleDistance = 64;

// One row's arguments, each in its neutral form if it keeps everything.
struct Filters {
  Position top_k;  // the row's length at most
  f64 top_p = 1;
  Value least_logit = -real::infinity<Value>();  // that min_p keeps, less the largest

  TW_METHOD Filters(const SampleParameters& p, const Cursor& row)
      : top_k(static_cast<Position>(p.geometry.length)) {
    if constexpr (kSample.top_k >= 0) {
      const i64 k = load_as<i64, kSample.top_k>(p, row.offset[kSample.top_k]);
      if (k > 0 && k < p.geometry.length) top_k = static_cast<Position>(k);
    }
    if constexpr (kSample.top_p >= 0)
      top_p = load_as<f64, kSample.top_p>(p, row.offset[kSample.top_p]);
    if constexpr (kSample.min_p >= 0) {
      const f64 min_p = load_as<f64, kSample.min_p>(p, row.offset[kSample.min_p]);
      if (min_p > 1) {
        top_k = 1;
      } else if (min_p > 0) {
        least_logit = real::log(static_cast<Value>(min_p));
      }
    }
  }
};

// The best score among some kept elements, and their total probability.
struct Draw {
  // With 62 bits of fraction and 66 above them, no row's total is rounded or overflows.
  static constexpr int kWeightBits = 62;

  Rank rank = 0;
  Either<kHasLogprobs, u128, u32> weight = 0;
  Value score = -real::infinity<Value>();

  TW_METHOD Draw merged(const Draw& other) const {
    const bool wins = score > other.score ||
                      (score == other.score && position_of(rank) < position_of(other.rank));
    return {wins ? rank : other.rank, weight + other.weight, wins ? score : other.score};
  }
};

// Adds kept elements to one thread's Draw.
class Drawer {
 public:
  TW_METHOD Drawer(const SampleParameters& p, const ThreadCoordinates& thread, Value max,
                   Value least_logit)
      : p_(p),
        thread_(thread),
        weight_(max, Draw::kWeightBits),
        least_logit_(least_logit),
        seed_(static_cast<u64>(
            load_as<i64, kSample.seed>(p, thread.row_start.offset[kSample.seed]))) {}

  // Counts an element's probability if min_p keeps it. Returns whether it could win.
  TW_METHOD bool weigh(Key key) {
    const Value logit = value_of(key) - weight_.max;
    if (logit < least_logit_) return false;
    if constexpr (kHasLogprobs) draw_.weight += weight_(key);
    return logit >= -kGumbelRange;
  }

  TW_METHOD void score(Rank rank) {
    const Cursor element = thread_.at(p_, static_cast<Index>(position_of(rank)));
    const u64 counter = load_element<kSample.counter>(p_, offset_of<kSample.counter>(p_, element));
    const auto noise = -real::log(-real::log(static_cast<Value>(uniform(seed_, counter))));
    draw_ = draw_.merged({rank, 0, value_of(key_of(rank)) - weight_.max + noise});
  }

  TW_METHOD const Draw& draw() const { return draw_; }

 private:
  const SampleParameters& p_;
  const ThreadCoordinates& thread_;
  FixedPointWeight weight_;
  Value least_logit_;
  u64 seed_;
  Draw draw_;
};

// Few elements are kept, so each thread loops over its own, and not over all of a round's.
template <class Row>
TW_FN void draw_from_row(Drawer& drawer, const Row& row, const Interval& kept) {
  row.for_each_round(kept, [&](const Round& round) {
    RoundMask could_win = 0;
    TW_UNROLL
    for (int i = 0; i < Round::kCount; ++i) {
      if (round.rank(i) <= kept.last && drawer.weigh(round.keys[i])) could_win |= RoundMask{1} << i;
    }
    TW_ROLLED
    while (could_win != 0) {
      const auto high = static_cast<u32>(u64{could_win} >> 32);
      const int i = (high != 0 ? 32 + bit_width(high) : bit_width(static_cast<u32>(could_win))) - 1;
      could_win ^= RoundMask{1} << i;
      drawer.score(round.select_rank(i));
    }
    return true;
  });
}

template <class Row>
TW_FN void draw_from_list(Drawer& drawer, SelectTeam& team, const Row& row,
                          const Interval& interval, const Filters& filters,
                          const FixedPointWeight& weight) {
  const auto k = static_cast<u32>(filters.top_k);
  u32 count = min_of(list_first_elements(team, row, interval, k, true), k);
  if (kSample.top_p >= 0 && (kIsInWarp || filters.top_p < 1)) {
    const u32 last = cut_candidates(team, count, weight, ShareOf{filters.top_p});
    if (filters.top_p < 1) count = last + 1;
  }
  const u32 threads = team.lanes() * team.blocks();
  TW_ROLLED
  for (u32 i = team.block() * team.lanes() + team.lane(); i < count; i += threads) {
    const Rank rank = candidates(team)[i];
    if (drawer.weigh(key_of(rank))) drawer.score(rank);
  }
}

// The rank of the interval's k-th element, or the interval's end if it has fewer.
template <class Row>
TW_FN Rank cut_by_count(SelectTeam& team, const Row& row, const Interval& interval, u64 k) {
  const Cut cut = narrow_by_count(team, row, interval, k,
                                  [&](const Cut& next) { return next.weight <= team.capacity(); });
  if (cut.weight < cut.wanted) return interval.last;
  sort_candidates(team, collect(team, row, cut.interval));
  return candidates(team)[cut.wanted - 1];
}

template <class Row>
TW_FN void filter_and_draw(Drawer& drawer, SelectTeam& team, const Row& row, Interval kept,
                           const Filters& filters, const FixedPointWeight& weight) {
  constexpr bool kHasTopK = kSample.top_k >= 0 || kSample.min_p >= 0;
  constexpr bool kHasTopP = kSample.top_p >= 0;
  if constexpr (!kHasTopK && !kHasTopP) {
    draw_from_row(drawer, row, kept);
  } else if constexpr (kIsInWarp) {
    draw_from_list(drawer, team, row, kept, filters, weight);
  } else {
    const bool cuts_by_count = kHasTopK && filters.top_k < row.length();
    const bool cuts_by_probability = kHasTopP && filters.top_p < 1;
    if (filters.top_k <= team.capacity() && (cuts_by_count || cuts_by_probability))
      return draw_from_list(drawer, team, row, kept, filters, weight);
    if (cuts_by_count) kept.last = cut_by_count(team, row, kept, filters.top_k);
    if (cuts_by_probability)
      kept.last = cut_by_probability(team, row, kept, weight, ShareOf{filters.top_p});
    draw_from_row(drawer, row, kept);
  }
}

TW_FN void run(const SampleParameters& p) {
  const ThreadCoordinates thread(p);
  SelectTeam team(p.geometry, thread);
  const Filters filters(p, thread.row_start);
  const RankedRow row(p, thread, team);
  const KeyRange keys = team.merge(row.own_keys());
  const Value max = value_of(keys.first);
  const bool is_valid = real::isfinite(max);

  Drawer drawer(p, thread, max, filters.least_logit);
  // A team in a warp goes on even with a bad row, since the others need it at their barriers.
  if (kIsInWarp || is_valid) {
    const Key last =
        is_valid ? min_of(keys.last, key_of_value(max - kNegligibleDistance)) : keys.first;
    filter_and_draw(drawer, team, row, row.ranks_of({keys.first, last}), filters,
                    FixedPointWeight(max, p.geometry.weight_bits));
  }
  const Draw draw = team.merge(drawer.draw());
  if (!thread.is_active || team.block() != 0 || team.lane() != 0) return;
  store_value<kSample.tokens>(p, thread.row_start,
                              is_valid ? static_cast<i64>(position_of(draw.rank)) : -1);
  if constexpr (kHasLogprobs) {
    // The total less 1, which is the largest logit's weight, keeps the digits of a small result.
    const u128 others = draw.weight - (u128{1} << Draw::kWeightBits);
    const f64 share = static_cast<f64>(static_cast<u64>(others >> 64)) * 4 +
                      static_cast<f64>(static_cast<u64>(others)) * 0x1p-62;
    const Value logprob =
        value_of(key_of(draw.rank)) - max - real::log1p(static_cast<Value>(share));
    store_value<kSample.logprobs>(p, thread.row_start, is_valid ? logprob : max - max);
  }
}

}  // namespace tw
