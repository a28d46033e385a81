// The k first elements of each row, by the engine of select/ranks.cuh. If they do not all fit the
// list, they are found a list at a time.
//
// A few very long rows are cut into parts for different blocks. Each part's first k go to scratch
// memory, side by side in the order of the parts, and a second launch selects from those. Equal
// values are still in the order of their positions there, so ties are broken as they should be.
#pragma once

#include "select/first_elements.cuh"

namespace tw {

constexpr TopKConfig kTopK = kConfig;
using TopKParameters = ParametersOf<TopKGeometry>;

template <int Slot, class T>
TW_FN void store_in_row(const TopKParameters& p, const Cursor& row, i64 offset, T value) {
  store_element<Slot>(p, row.offset[Slot] + static_cast<Index>(offset),
                      to_bits(cast<Stored<Slot>>(value)));
}

// Stores the element that has that place in the order.
TW_FN void store_ranked(const TopKParameters& p, const ThreadCoordinates& thread, Index place,
                        Rank rank) {
  const Cursor element = thread.at(p, static_cast<Index>(position_of(rank)));
  if constexpr (kTopK.values >= 0) {
    Value value = value_of(key_of(rank));
    // A key has neither the sign of a zero nor the bits of a NaN.
    if (kIsReal<Value> && (value == 0 || value != value))
      value = result_of<0>(evaluate_at(p, element));
    store_in_row<kTopK.values>(p, thread.row_start, place * p.geometry.value_stride, value);
  }
  if constexpr (kTopK.indices >= 0) {
    auto index = static_cast<i64>(position_of(rank));
    if constexpr (kTopK.positions >= 0)
      index = load_as<i64, kTopK.positions>(p, offset_of<kTopK.positions>(p, element));
    store_in_row<kTopK.indices>(p, thread.row_start, place * p.geometry.index_stride, index);
  }
}

TW_FN void run(const TopKParameters& p) {
  if constexpr (kTeam.span == Span::grid) let_next_kernel_start();
  if constexpr (kTopK.positions >= 0) wait_for_previous_kernel();
  const ThreadCoordinates thread(p);
  SelectTeam team(p.geometry, thread);
  const RankedRow<TopKParameters> row(p, thread, team);
  Interval left = row.ranks_of(kIsInWarp ? KeyRange{0, kWorstKey} : team.merge(row.own_keys()));

  const auto k = static_cast<u32>(p.geometry.k);
  const Index first_place = kTeam.span == Span::grid ? thread.part * static_cast<Index>(k) : 0;
  TW_ROLLED
  for (u32 done = 0;;) {
    const u32 wanted = kIsInWarp ? k : min_of(k - done, team.capacity());
    const u32 found = min_of(list_up_to(team, row, left, wanted, done == 0).count, k - done);
    const u32 threads = team.lanes() * team.blocks();
    TW_ROLLED
    for (u32 i = team.block() * team.lanes() + team.lane(); thread.is_active && i < found;
         i += threads)
      store_ranked(p, thread, first_place + static_cast<Index>(done + i), candidates(team)[i]);
    done += found;
    // Nothing is found only if the caller has changed an input since the first pass.
    if (kIsInWarp || done == k || found == 0) return;
    left.first = candidates(team)[found - 1] + 1;
  }
}

}  // namespace tw
