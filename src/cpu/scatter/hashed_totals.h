// Totals for the few elements of a large output that some values name. A hash table with linear
// probing finds an element's total from its offset.
#pragma once

#include "cpu/scatter/scatter.h"
#include "cpu/scatter/totals.h"

namespace tadwise::cpu {

class HashedTotals {
 public:
  // `capacity` is the most elements between two calls of `combine`, and is below 2^16.
  HashedTotals(const ScatterPlan& plan, Arena& arena, int64_t capacity);
  void start() const;

  // Takes at most ScatterTuning::kBlockElements values, and overwrites their offsets. It drops
  // those whose offset is kNoPlace.
  void add(int64_t* offsets, const void* values, int count);
  // Combines the totals with the output, and forgets them.
  void combine();

 private:
  const ScatterPlan& plan_;
  Totals loops_;
  Combiner::Buffers buffers_;
  int table_bits_;
  // Totals are numbered from 1, so that 0 can mark an empty entry. Total 0 takes what is dropped.
  uint16_t* table_;
  int64_t* offsets_;
  std::byte* totals_;
  uint8_t* unused_marks_;
  int64_t end_ = 1;  // of the totals in use
};

}  // namespace tadwise::cpu
