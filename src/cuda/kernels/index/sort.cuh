// Sorts a scatter's keys, each with its position, by a stable radix sort from the lowest digit up.
// The first pass reads the indices themselves. Each block has a consecutive range of the entries,
// and a pass is two launches:
//   partial: each block counts the digits of its range.
//   finish:  each block adds up the counts to find where its entries of each digit start. It then
//            moves them there, a tile at a time.
// If there is only one block, one launch does all of that for every pass.
//
// In a tile, each warp has a consecutive run, and takes 32 entries at a time. An entry's place
// among those with its digit is the sum of three counts: of the earlier warps, of this warp's
// earlier steps, and of the earlier lanes in this step.
#pragma once

#include "index/keys.cuh"

namespace tw {

using SortParameters = ParametersOf<SortGeometry>;

constexpr int kSortWarps = kSortThreads / 32;

// One block's share of one pass. Each thread also looks after the digit that has its number.
class SortPass {
 public:
  TW_METHOD SortPass(const SortParameters& p, int pass)
      : p_(p),
        pass_(pass),
        first_(static_cast<Index>(block_index()) * static_cast<Index>(p.geometry.block_length)),
        end_(first_ + min_of(static_cast<Index>(p.geometry.block_length),
                             static_cast<Index>(p.geometry.keys.count) - first_)) {}

  // Returns how many of the block's entries have this thread's digit.
  TW_METHOD Unsigned count_digits() const {
    u32* counts = warp_counts(0);
    Unsigned total = 0;
    TW_ROLLED
    for (Index tile = first_; tile < end_; tile += kSortTileLength) {
      counts[thread_index()] = 0;
      sync_block();
      SortedEntry entries[kSortKeysPerThread];
      load(tile, entries);
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i) {
        if (position_of(tile, i) < end_) atomic_add_shared(&counts[digit_of(entries[i])], 1);
      }
      sync_block();
      total += counts[thread_index()];
    }
    return total;
  }

  // `counts` has the entries of this thread's digit in the earlier blocks, and in all.
  TW_METHOD void distribute(const Scanned<Unsigned>& counts) const {
    Unsigned next = of_earlier_digits(counts.total) + counts.before;
    TW_ROLLED
    for (Index tile = first_; tile < end_; tile += kSortTileLength) {
      SortedEntry entries[kSortKeysPerThread];
      load(tile, entries);
      u32 places[kSortKeysPerThread];
      place_within_warp(tile, entries, places);
      sync_block();
      const u32 in_tile = scan_warp_counts();
      const auto tile_start = static_cast<u32>(of_earlier_digits(in_tile));
      // The table first says where each digit starts in the tile.
      for_digit()[thread_index()] = tile_start;
      sync_block();
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i) {
        const u32 digit = digit_of(entries[i]);
        places[i] += static_cast<u32>(for_digit()[digit]) + warp_counts(warp())[digit];
      }
      sync_block();
      // It then says what to add to a place in the tile, to get the place in the output. That may
      // wrap.
      for_digit()[thread_index()] = next - tile_start;
      next += in_tile;
      store_tile(tile, entries, places);
    }
  }

 private:
  static TW_METHOD u32 warp() { return thread_index() / 32; }
  static TW_METHOD u32* warp_counts(u32 warp) {
    return reinterpret_cast<u32*>(shared_memory()) + warp * kSortThreads;
  }
  static TW_METHOD Unsigned* for_digit() {
    return reinterpret_cast<Unsigned*>(warp_counts(kSortWarps));
  }
  static TW_METHOD Index position_of(Index tile, int step) {
    return tile +
           static_cast<Index>((warp() * kSortKeysPerThread + step) * 32 + thread_index() % 32);
  }

  TW_METHOD SortedEntry* buffer(int pass) const {
    return global_pointer<SortedEntry>(p_.geometry.entries[pass % 2]);
  }
  TW_METHOD int digit_bits() const { return static_cast<int>(p_.geometry.digit_bits); }
  TW_METHOD u32 digit_of(const SortedEntry& entry) const {
    return static_cast<u32>(entry.key >> (pass_ * digit_bits())) & ((1U << digit_bits()) - 1);
  }

  // Past the block's end, its last entry is loaded again.
  TW_METHOD void load(Index tile, SortedEntry* entries) const {
    const auto position = [&](int i) { return min_of(position_of(tile, i), end_ - 1); };
    if (pass_ == 0) {
      i64 indices[kSortKeysPerThread];
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i) indices[i] = load_index(p_, position(i));
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i)
        entries[i] = {key_of_index(p_, indices[i], position(i)), position(i)};
    } else {
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i) entries[i] = buffer(pass_ - 1)[position(i)];
    }
  }

  // The sum of the earlier threads' numbers.
  static TW_METHOD Unsigned of_earlier_digits(Unsigned own) {
    const Scanned<Unsigned> in_warp = warp_prefix_sum<32>(own);
    Unsigned* of_warp = for_digit() + kSortThreads;
    if (thread_index() % 32 == 0) of_warp[warp()] = in_warp.total;
    sync_block();
    Unsigned before = in_warp.before;
    TW_UNROLL
    for (u32 other = 0; other < kSortWarps; ++other) before += other < warp() ? of_warp[other] : 0;
    return before;
  }

  // Counts the warp's digits, and gives each entry the count of the warp's earlier entries with the
  // same digit.
  TW_METHOD void place_within_warp(Index tile, const SortedEntry* entries, u32* places) const {
    u32* counts = warp_counts(warp());
    for (u32 digit = thread_index() % 32; digit < kSortThreads; digit += 32) counts[digit] = 0;
    TW_UNROLL
    for (int i = 0; i < kSortKeysPerThread; ++i) {
      const u32 digit = digit_of(entries[i]);
      const bool exists = position_of(tile, i) < end_;
      const u32 alike = matching_lanes<kSortDigitBits>(digit) & ballot(exists);
      sync_warp();
      places[i] = counts[digit] + count_ones(alike & earlier_lanes());
      sync_warp();
      if (exists && (alike & later_lanes()) == 0) counts[digit] = places[i] + 1;
    }
  }

  // Replaces each warp's count of this thread's digit by that of the earlier warps. Returns the
  // total.
  static TW_METHOD u32 scan_warp_counts() {
    u32 total = 0;
    TW_UNROLL
    for (u32 warp = 0; warp < kSortWarps; ++warp) {
      const u32 count = warp_counts(warp)[thread_index()];
      warp_counts(warp)[thread_index()] = total;
      total += count;
    }
    return total;
  }

  // Moves the entries to their places in the tile, by way of shared memory, so that neighbouring
  // threads then store neighbouring entries. The counts' memory is reused, first for the keys and
  // then for the positions.
  TW_METHOD void store_tile(Index tile, SortedEntry* entries, const u32* places) const {
    const auto move = [&](auto field) {
      auto* staged = reinterpret_cast<Unsigned*>(shared_memory());
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i) {
        if (position_of(tile, i) < end_)
          staged[places[i]] = static_cast<Unsigned>(entries[i].*field);
      }
      sync_block();
      TW_UNROLL
      for (int i = 0; i < kSortKeysPerThread; ++i) entries[i].*field = staged[position_of(0, i)];
      sync_block();
    };
    move(&SortedEntry::key);
    move(&SortedEntry::position);
    TW_UNROLL
    for (int i = 0; i < kSortKeysPerThread; ++i) {
      if (position_of(tile, i) < end_)
        buffer(
            pass_)[for_digit()[digit_of(entries[i])] + static_cast<Unsigned>(position_of(0, i))] =
            entries[i];
    }
    sync_block();
  }

  const SortParameters& p_;
  int pass_;
  Index first_;
  Index end_;
};

TW_FN Scanned<Unsigned> sum_block_counts(const Unsigned* counts) {
  Scanned<Unsigned> sums{0, 0};
  TW_UNROLL_BY_16
  for (u32 block = 0; block < block_count(); ++block) {
    if (block == block_index()) sums.before = sums.total;
    sums.total += counts[block * kSortThreads];
  }
  return sums;
}

TW_FN void run(const SortParameters& p) {
  const SortGeometry& g = p.geometry;
  wait_for_previous_kernel();
  let_next_kernel_start();
  Unsigned* counts = global_pointer<Unsigned>(g.counts) + thread_index();
  TW_ROLLED
  for (auto number = static_cast<int>(g.first_pass); number < g.end_pass; ++number) {
    const SortPass pass(p, number);
    if (g.keys.phase == Phase::partial || block_count() == 1)
      counts[block_index() * kSortThreads] = pass.count_digits();
    if (g.keys.phase == Phase::finish) pass.distribute(sum_block_counts(counts));
  }
}

}  // namespace tw
