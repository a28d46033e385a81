// Updates the output of a scatter. The slots are the expression's inputs, the output, and the
// index.
#pragma once

#include "access/evaluate.cuh"
#include "core/combine.h"
#include "index/indices.cuh"

namespace tw {

constexpr int kOutSlot = kInputs;
constexpr int kIndexSlot = kInputs + 1;

// The cursor with the output's offset moved to an index along the scattered axis.
TW_FN Cursor at_index(Cursor cursor, i64 index, i64 stride) {
  cursor.offset[kOutSlot] += static_cast<Index>(index) * static_cast<Index>(stride);
  return cursor;
}

// A vector of the output's values from before the scatter.
struct OldVector {
  u32 words[2 * kVector];

  template <class P>
  TW_METHOD void load(const P& p, const Cursor& target) {
    load_vector<kOutSlot>(p, target, words);
  }

  // Stores each value, combined with `reduced(i)`.
  template <ReduceOp Op, class P, class Reduced>
  TW_METHOD void update(const P& p, const Cursor& target, const Reduced& reduced) const {
    u32 updated[2 * kVector];
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) {
      const auto old = from_bits<Stored<kOutSlot>>(get_element<kOutSlot>(words, i));
      put_element<kOutSlot>(updated, i, to_bits(combine_with_old<Op>(old, reduced(i))));
    }
    store_vector<kOutSlot>(p, target, updated);
  }
};

// Combines one element of the output with `reduced`.
template <ReduceOp Op, class P, class Reduced>
TW_FN void update_element(const P& p, Index offset, Reduced reduced) {
  const auto old = from_bits<Stored<kOutSlot>>(load_element<kOutSlot>(p, offset));
  store_element<kOutSlot>(p, offset, to_bits(combine_with_old<Op>(old, reduced)));
}

}  // namespace tw
