// Draws a token from each row, by the rules of core/ranking.h and the engine of select/ranks.cuh.
// The filters keep a prefix of the ranking, so they come down to one rank: the last that is kept.
//
// If top_k is small, or the row short, the team lists and sorts the first elements, and the rest of
// the work is on that list. Otherwise it finds the last rank by radix selection, first for top_k
// and then for top_p, and draws in one more pass over the row.
#pragma once

#include "select/draw.cuh"

namespace tw {

// A logit this far below the largest has no mass in fixed point, and is left out from the start.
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

// Applies top_p to the first `count` candidates, and draws from those that are left.
TW_FN void draw_from_list(Drawer& drawer, const SelectTeam& team, u32 count, f64 top_p,
                          const FixedPointMass& mass) {
  if (kSample.top_p >= 0 && (kIsInWarp || top_p < 1)) {
    const u32 last = cut_candidates(team, count, mass, ShareOf{top_p});
    if (top_p < 1) count = last + 1;
  }
  const u32 threads = team.lanes() * team.blocks();
  TW_ROLLED
  for (u32 i = team.block() * team.lanes() + team.lane(); i < count; i += threads)
    drawer.add(candidates(team)[i]);
}

template <class Row>
TW_FN void filter_and_draw(Drawer& drawer, SelectTeam& team, const Row& row, Interval kept,
                           const Filters& filters, const FixedPointMass& mass) {
  const Position k = filters.top_k;
  if constexpr (kSample.always_lists || kSample.top_k >= 0 || kSample.min_p >= 0) {
    if (kSample.always_lists || k < row.length()) {
      const Listed listed = list_up_to(team, row, kept, k, true);
      const auto count = static_cast<u32>(min_of<Position>(listed.count, k - listed.skipped));
      if (kSample.always_lists || k <= team.capacity())
        return draw_from_list(drawer, team, count, filters.top_p, mass);
      if (count > 0) kept.last = candidates(team)[count - 1];
    }
  }
  if constexpr (!kSample.always_lists) {
    if constexpr (kSample.top_p >= 0) {
      if (filters.top_p < 1)
        kept.last = cut_by_probability(team, row, kept, mass, ShareOf{filters.top_p});
    }
    drawer.add_row(team, row, kept);
  }
}

TW_FN void run(const SampleParameters& p) {
  const ThreadCoordinates thread(p);
  SelectTeam team(p.geometry, thread);
  const Filters filters(p, thread.row_start);
  const RankedRow<SampleParameters> row(p, thread, team);
  const KeyRange keys = team.merge(row.own_keys());
  const Value max = value_of(keys.best);
  const bool is_valid = real::isfinite(max);

  Drawer drawer(p, thread, max, filters.least_logit);
  // A team in a warp goes on even with a bad row, since the others need it at their barriers.
  if (kIsInWarp || is_valid) {
    const Key last =
        is_valid ? min_of(keys.worst, key_of_value(max - kNegligibleDistance)) : keys.best;
    filter_and_draw(drawer, team, row, row.ranks_of({keys.best, last}), filters,
                    FixedPointMass(max, p.geometry.mass_bits));
  }
  const Draw draw = team.merge(drawer.draw());
  if (!thread.is_active || team.block() != 0 || team.lane() != 0) return;
  store_value<kSample.tokens>(p, thread.row_start,
                              is_valid ? static_cast<i64>(position_of(draw.rank)) : -1);
  if constexpr (kHasLogprobs) {
    // The total less 1, which is the largest logit's mass, keeps the digits of a small result.
    const u128 others = draw.mass - (u128{1} << Draw::kMassBits);
    const f64 share = (static_cast<f64>(static_cast<u64>(others >> 64)) * 0x1p64 +
                       static_cast<f64>(static_cast<u64>(others))) /
                      static_cast<f64>(1ULL << Draw::kMassBits);
    const Value logprob =
        value_of(key_of(draw.rank)) - max - real::log1p(static_cast<Value>(share));
    // In a bad row, max - max is NaN.
    store_value<kSample.logprobs>(p, thread.row_start, is_valid ? logprob : max - max);
  }
}

}  // namespace tw
