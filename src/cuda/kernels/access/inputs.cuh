// Loads some of the inputs into a Fragment. Loading is apart from evaluating, so that a kernel can
// have the loads of many vectors in flight before it uses the first.
#pragma once

#include "access/gather.cuh"

namespace tw {

// Loads the vector at the cursor of each input in Slots that is not a table.
template <u64 Slots, class P>
TW_FN void load_direct_inputs(const P& p, const Cursor& cursor, Fragment& fragment) {
  for_each_slot<Slots & ~kTableSlots>([&](auto slot) {
    load_vector<TW_VALUE_OF(slot)>(p, cursor, fragment.words[TW_VALUE_OF(slot)]);
  });
}

// Loads the vector at the cursor of each table in Slots. The fragment must already have the inputs
// that their indices read.
template <u64 Slots, class P>
TW_FN void load_tables(const P& p, const Cursor& cursor, Fragment& fragment) {
  for_each_slot<Slots & kTableSlots>(
      [&](auto slot) { gather_vector<TW_VALUE_OF(slot)>(p, cursor, fragment); });
}

// Loads the single element at the cursor, as element `element` of the fragment.
template <u64 Slots, class P>
TW_FN void load_single_inputs(const P& p, const Cursor& cursor, Fragment& fragment,
                              int element = 0) {
  for_each_slot<Slots & ~kTableSlots>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    put_element<kSlot>(fragment.words[kSlot], element,
                       load_element<kSlot>(p, offset_of<kSlot>(p, cursor)));
  });
  for_each_slot<Slots & kTableSlots>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    gather_element<kSlot>(p, offset_of<kSlot>(p, cursor), fragment, element);
  });
}

// Has the second-level cache fetch `count` elements from the cursor on, of each input that the
// planner has marked for that.
template <class P>
TW_FN void prefetch_inputs(const P& p, const Cursor& cursor, Index count) {
  static_for<0, kInputs>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    if constexpr (kLoader.operands.at[kSlot].is_prefetched)
      prefetch_range(address_of<kSlot>(p, offset_of<kSlot>(p, cursor)),
                     static_cast<u32>(count) * kSizeOf<kSlot>);
  });
}

// Makes the compiler forget the words of the consecutive inputs in Slots. It then computes from
// them again, and does not keep its earlier results in registers that are needed for other things.
template <u64 Slots>
TW_FN void prevent_reuse(Fragment& fragment) {
  for_each_slot<Slots>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    TW_UNROLL
    for (int i = 0; kIsConsecutive<kSlot> && 4 * i < kVector * kSizeOf<kSlot>; ++i)
      fragment.words[kSlot][i] = opaque(fragment.words[kSlot][i]);
  });
}

using Results = Elements<kResults>;

template <int Number>
TW_FN Result<Number> result_of(const Results& results) {
  return from_bits<Result<Number>>(results.bits[Number]);
}

// The results of every element of a vector.
struct ResultVector {
  Results at[kVector];

  // Result Number, as its output takes it.
  template <int Number>
  TW_METHOD Converted<kInputs + Number> converted() const {
    return Converted<kInputs + Number>([&](int i) { return result_of<Number>(at[i]); });
  }
};

}  // namespace tw
