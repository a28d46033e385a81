// Inclusive scans along rows or columns, with any expression before and after them. A team
// (collective/team.cuh) takes a tile of its row at a time, in three steps:
//
//   1. Each warp loads its own consecutive piece of the tile, and adds it up.
//   2. The warps' totals give each warp what comes before it in the tile.
//   3. Each warp scans its piece, one step after the other, and stores the results.
//
// With 2 warps of 4 lanes and 2 steps, the vectors of a tile go to:
//
//   vector   0 1 2 3 | 4 5 6 7 | 8 9 10 11 | 12 13 14 15
//   warp     0         0         1           1
//   step     0         1         0           1
//
// Where memory allows it, a lane has a run of consecutive steps instead, and its warp then shuffles
// only once for each run.
//
// If there are enough rows to fill the GPU, a team takes all its row's tiles in turn. Otherwise
// each tile has a block of its own, and collective/look_back.cuh gives it the total of all the
// tiles that come before it.
//
// The generated code is:
//
//   using ScanState = ScanReducers<...>;                     a list with one reducer for each scan
//   TW_FN Elements<1> scan_terms(Elements<2> inputs);        the scans' arguments
//   TW_FN Elements<1> scan_results(Elements<2> inputs, ScanState prefix);
#pragma once

#include "collective/look_back.cuh"

namespace tw {

using ScanParameters = ParametersOf<TeamGeometry>;
using Prefixes = PerRow<ScanState>;

// A thread's steps of one tile. In a peeled row, the first vector starts before the row does and
// the last ends after it; those two are loaded and stored an element at a time.
class Tile {
 public:
  TW_METHOD Tile(const ScanParameters& p, const ThreadCoordinates& thread, const WarpPlace& warp,
                 Index number)
      : p_(p), thread_(thread), warp_(warp), length_(static_cast<Index>(p.geometry.length)) {
    const Index first_step =
        number * static_cast<Index>(p.geometry.steps_per_part) +
        static_cast<Index>(warp.number * kScan.steps * WarpPlace::kLanes + warp.lane * kScan.run);
    first_ = first_step * kLength - (-thread.head(p) & (kLength - 1));
    TW_UNROLL
    for (int item = 0; item < kScan.steps; ++item) {
      if (!is_partial(item)) load_direct_inputs<kAllSlots>(p, cursor(item), steps_[item]);
    }
    TW_UNROLL
    for (int item = 0; item < kScan.steps; ++item) {
      if (!is_partial(item)) {
        load_tables<kAllSlots>(p, cursor(item), steps_[item]);
        continue;
      }
      TW_UNROLL
      for (int i = 0; i < kVector; ++i)
        load_single_inputs<kAllSlots>(p, thread.at(p, has(item, i) ? position(item) + i : 0),
                                      steps_[item], i);
    }
  }

  // The total of the thread's elements.
  TW_METHOD Prefixes total() {
    const Prefixes all = total_of(0, kScan.steps);
    TW_UNROLL
    for (Fragment& step : steps_) prevent_reuse<kAllSlots>(step);
    return all;
  }

  // Given the total of what comes before the warp's piece, this stores its results. It returns that
  // total with the piece in it.
  TW_METHOD Prefixes scan(Prefixes before) {
    TW_UNROLL
    for (int first = 0; first < kScan.steps; first += kScan.run) {
      const Scanned<Prefixes> in_warp = scan_warp(total_of(first, kScan.run), warp_);
      Prefixes prefix = before.merged(in_warp.before);
      before = before.merged(in_warp.total);
      TW_UNROLL
      for (int item = first; item < first + kScan.run; ++item) {
        // Computes a long run's terms again, since in their wide type they would not fit registers.
        if constexpr (kScan.run > 4) prevent_reuse<kAllSlots>(steps_[item]);
        ResultVector results;
        TW_UNROLL
        for (int i = 0; i < kVector; ++i) {
          add(prefix, item, i);
          results.at[i] =
              scan_results(elements_of<kAllSlots>(steps_[item], i), prefix.of_element(i));
        }
        if (thread_.is_active) store(item, results);
      }
    }
    return before;
  }

 private:
  static constexpr int kLength = kByColumn ? 1 : kVector;  // of a step, along the row

  TW_METHOD Index position(int item) const {
    return first_ + (item / kScan.run * kScan.run * static_cast<Index>(WarpPlace::kLanes) +
                     item % kScan.run) *
                        kLength;
  }
  TW_METHOD bool has(int item, int i) const {
    return static_cast<Unsigned>(position(item) + (kIsPeeled ? i : 0)) <
           static_cast<Unsigned>(length_);
  }
  // Whether a peeled row lacks any of the step's elements.
  TW_METHOD bool is_partial(int item) const {
    return kIsPeeled && !(has(item, 0) && has(item, kVector - 1));
  }
  // Past the end of a row of whole vectors, the last one is loaded again.
  TW_METHOD Cursor cursor(int item) const {
    return thread_.at(p_, min_of(position(item), length_ - kLength));
  }

  // Adds one element to the running totals. Elements past the row's end affect no prefix that is
  // stored, so they need no test. A peeled row also has missing elements before its start,
  // and does test for those.
  TW_METHOD void add(Prefixes& prefixes, int item, int i) const {
    const auto terms = scan_terms(elements_of<kAllSlots>(steps_[item], i));
    if (!kIsPeeled || has(item, i)) prefixes.of_element(i).add(terms, 0);
  }
  TW_METHOD Prefixes total_of(int first, int steps) const {
    Prefixes all;
    TW_UNROLL
    for (int element = 0; element < steps * kVector; ++element)
      add(all, first + element / kVector, element % kVector);
    return all;
  }

  TW_METHOD void store(int item, const ResultVector& results) const {
    static_for<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      if (is_partial(item)) {
        TW_UNROLL
        for (int i = 0; i < kVector; ++i) {
          if (has(item, i))
            store_value<kInputs + kNumber>(p_, thread_.at(p_, position(item) + i),
                                           result_of<kNumber>(results.at[i]));
        }
      } else if (has(item, 0)) {
        store_vector<kInputs + kNumber>(p_, thread_.at(p_, position(item)),
                                        results.converted<kNumber>().words);
      }
    });
  }

  const ScanParameters& p_;
  const ThreadCoordinates& thread_;
  const WarpPlace& warp_;
  Index length_;
  Index first_;  // the position of its first step
  Fragment steps_[kScan.steps];
};

// Has the second-level cache fetch a later tile. That tile's block then has its total sooner, and
// keeps the others waiting less.
TW_FN void prefetch_tile(const ScanParameters& p, const ThreadCoordinates& thread) {
  const TeamGeometry& g = p.geometry;
  const Index tile = thread.part + static_cast<Index>(g.prefetch_distance);
  if (thread_index() != 0 || tile + 2 >= static_cast<Index>(g.parts.value)) return;
  const Index length = static_cast<Index>(g.steps_per_part) * (kByColumn ? 1 : kVector);
  const Index columns = kByColumn ? static_cast<Index>(p.axes[kVectorAxis].extent.value) : 1;
  prefetch_inputs(p, thread.at(p, tile * length), length * columns);
}

TW_FN void run(const ScanParameters& p) {
  const TeamGeometry& g = p.geometry;
  if (kTeam.span == Span::grid && g.phase == Phase::partial) return clear_tree<Prefixes>(p);
  ThreadCoordinates thread(p);
  const WarpPlace warp(thread);
  TeamScanner<Prefixes> team(thread, warp);
  if constexpr (kTeam.span == Span::grid) {
    // Blocks that start together take neighbouring columns, since those are neighbours in memory.
    const auto groups = static_cast<Index>(own_block_count(p) / static_cast<u32>(g.parts.value));
    const auto block = static_cast<Index>(own_block(p));
    if constexpr (kByColumn) {
      thread.part = block / groups;
      thread.move_to(
          p, block % groups * static_cast<Index>(thread.teams) + static_cast<Index>(thread.team));
    }
    Tile tile(p, thread, warp, thread.part);
    prefetch_tile(p, thread);
    const Scanned<Prefixes> in_tile = team.scan_warps(tile.total());
    tile.scan(look_back(g, thread, team, in_tile.total).merged(in_tile.before));
  } else {
    Prefixes before;
    TW_ROLLED
    for (Index number = 0;
         number * static_cast<Index>(g.steps_per_part) < static_cast<Index>(g.steps); ++number) {
      Tile tile(p, thread, warp, number);
      if constexpr (kTeam.kind == Team::part_of_warp) {
        before = tile.scan(before);
      } else {
        const Scanned<Prefixes> in_tile = team.scan_warps(tile.total());
        tile.scan(before.merged(in_tile.before));
        before = before.merged(in_tile.total);
      }
    }
  }
}

}  // namespace tw
