// Loads the elements of a table. A gather is a load whose offset has one more term: the index times
// the table's stride along the gathered axis. The index comes from the other inputs, by generated
// functions for each table:
//
//   constexpr u64 index_slots(Constant<Slot>);   // the slots that the index reads
//   TW_FN i64 gather_index(Constant<Slot>, Elements<kInputs> inputs);
//
// So tables are loaded after the other inputs, and in the order of their slots. The expression then
// takes their elements like any other input's.
#pragma once

#include "access/operands.cuh"

namespace tw {

template <int Slot>
TW_FN i64 index_at(const Fragment& fragment, int element) {
  return gather_index(Constant<Slot>{},
                      elements_of<index_slots(Constant<Slot>{})>(fragment, element));
}

// Writes the RangeFault at `address`.
TW_FN void report_out_of_range(u64 address, i64 value, u64 extent) {
  const u32 fault[4] = {static_cast<u32>(value), static_cast<u32>(value >> 32),
                        static_cast<u32>(extent + 1), static_cast<u32>((extent + 1) >> 32)};
  store_global<16>(address, fault);
}

// Returns the index, or 0 if it is out of the table's range. For a checked table, such an index is
// also written to the stream's Faults.
template <int Slot, class P>
TW_FN Index checked_index(const P& p, i64 index) {
  const auto extent = static_cast<u64>(p.tables[Slot].extent);
  const bool is_in_range = static_cast<u64>(index) < extent;
  if (kLoader.operands.at[Slot].is_checked && !is_in_range)
    report_out_of_range(p.bad_index, index, extent);
  return is_in_range ? static_cast<Index>(index) : 0;
}

// What the index of one of the fragment's elements adds to its offset.
template <int Slot, class P>
TW_FN Index table_offset(const P& p, const Fragment& fragment, int element) {
  return checked_index<Slot>(p, index_at<Slot>(fragment, element)) *
         static_cast<Index>(p.tables[Slot].stride);
}

// Loads one element of a table into the fragment. `offset` is where it would be at index 0.
template <int Slot, class P>
TW_FN void gather_element(const P& p, Index offset, Fragment& fragment, int element) {
  put_element<Slot>(fragment.words[Slot], element,
                    load_element<Slot>(p, offset + table_offset<Slot>(p, fragment, element)));
}

// Whether all the fragment's indices fall in one aligned vector of the table. The compiler can
// often work this out, and then drops the test.
template <int Slot>
TW_FN bool is_within_vector(const Fragment& fragment) {
  const auto vector_of = [&](int i) {
    return static_cast<u64>(index_at<Slot>(fragment, i)) / kVector;
  };
  bool is_within = true;
  TW_UNROLL
  for (int i = 1; i < kVector; ++i) is_within &= vector_of(i) == vector_of(0);
  return is_within;
}

// Loads the one aligned vector that all the indices are in, and takes the elements from it.
template <int Slot, class P>
TW_FN void gather_within_vector(const P& p, Index offset, Fragment& fragment) {
  constexpr int kWords = kVector * kSizeOf<Slot> / 4;
  constexpr int kElementBits = 8 * kSizeOf<Slot>;
  u32 words[kWords];
  const Index start = checked_index<Slot>(p, index_at<Slot>(fragment, 0)) & ~Index{kVector - 1};
  load_run<Stored<Slot>, true>(address_of<Slot>(p, offset + start), words);
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) {
    const auto bit = static_cast<int>(index_at<Slot>(fragment, i) & (kVector - 1)) * kElementBits;
    // The word is picked by selects, since indexing at run time would move `words` to local memory.
    u32 word = words[0];
    TW_UNROLL
    for (int other = 1; other < kWords; ++other) word = bit / 32 == other ? words[other] : word;
    put_element<Slot>(fragment.words[Slot], i, word >> bit % 32);
  }
}

template <int Slot, class P>
TW_FN void gather_vector(const P& p, Cursor cursor, Fragment& fragment) {
  if constexpr (kGatherOf<Slot> == Gather::by_vector) {
    cursor.offset[Slot] += table_offset<Slot>(p, fragment, 0);
    load_vector<Slot>(p, cursor, fragment.words[Slot]);
  } else {
    if constexpr (kGatherOf<Slot> == Gather::within_vector) {
      if (is_within_vector<Slot>(fragment))
        return gather_within_vector<Slot>(p, cursor.offset[Slot], fragment);
    }
    TW_UNROLL
    for (int i = 0; i < kVector; ++i)
      gather_element<Slot>(p, offset_of<Slot>(p, cursor, i), fragment, i);
  }
}

}  // namespace tw
