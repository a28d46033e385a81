// Marks each value of a scatter that a later one replaces, so that the others can be stored in any
// order. One launch (Phase::partial) clears the memory, and a second (Phase::finish) fills it.
//
// A hash table with linear probing has, for each key, the latest position that is known to have it,
// plus 1. An atomic maximum brings two positions together, and the earlier one gets its mark. The
// table's layout depends on timing, but the marks do not.
#pragma once

#include "index/keys.cuh"

namespace tw {

using MarkParameters = ParametersOf<MarkGeometry>;

// Fibonacci hashing, unless each key can have a place of its own.
TW_FN u64 first_place(const MarkGeometry& g, Unsigned key) {
  if (g.keys.key_count <= i64{1} << g.table_bits) return key;
  return key * 0x9E3779B97F4A7C15ULL >> (64 - g.table_bits);
}

// Enters a position in the table. Returns the one that has lost its place to a later one, or -1.
TW_FN Index enter(const MarkParameters& p, Unsigned key, Index position) {
  const MarkGeometry& g = p.geometry;
  const Unsigned own = static_cast<Unsigned>(position) + 1;
  for (u64 place = first_place(g, key);; place = (place + 1) & ((1ULL << g.table_bits) - 1)) {
    const u64 address = g.table + place * sizeof(Unsigned);
    // A plain load may give an older value, which only costs an atomic operation more.
    auto other = static_cast<Unsigned>(load_bits<sizeof(Unsigned)>(address));
    if (other == 0) other = atomic_claim_global(address, own);
    if (other == 0) return -1;
    if (key_at(p, static_cast<Index>(other - 1)) != key) continue;
    if (other < own) other = atomic_max_global(address, own);
    return static_cast<Index>(min_of(other, own) - 1);
  }
}

TW_FN void run(const MarkParameters& p) {
  const MarkGeometry& g = p.geometry;
  const i64 thread = i64{block_index()} * thread_count() + thread_index();
  let_next_kernel_start();
  if (g.keys.phase == Phase::partial) {
    const u32 zeros[4] = {};
    if (thread < g.cleared_vectors) store_global<16>(g.table + 16 * thread, zeros);
    return;
  }
  // The first blocks take the last positions, so that most later ones see at once that they have
  // lost.
  const auto position = static_cast<Index>(g.keys.count - 1 - thread);
  const auto bad_key = static_cast<Unsigned>(g.keys.key_count);
  const Unsigned key = position >= 0 ? key_at(p, position) : bad_key;
  // Of a warp's lanes with one key only the first goes to the table, which a hot index would jam.
  const bool is_replaced = (matching_lanes<8 * sizeof(key)>(key) & earlier_lanes()) != 0;
  // No thread returns before this. The scatter waits only for this launch, and relies on it for the
  // clearing.
  wait_for_previous_kernel();
  if (key == bad_key) return;
  const Index replaced = is_replaced ? position : enter(p, key, position);
  if (replaced >= 0) store_bits<1>(g.marks + static_cast<u64>(replaced), 1);
}

}  // namespace tw
