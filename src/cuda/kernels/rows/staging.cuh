// Rows that are too short or too odd for a vector each. A block copies ("stages") many of them to
// shared memory as one run, so that memory is still read 16 bytes at a time. A few lanes then take
// each row from there, an element at a time, and their results go back the same way.
//
// For f32 rows of 6 and teams of 2 lanes, these threads have the elements:
//
//   element     0 1 2 3 4 5 | 6 7 8 9 10 11
//   copying     0 0 0 0 1 1 | 1 1 2 2  2  2
//   by row      0 1 0 1 0 1 | 2 3 2 3  2  3
//
// An operand is staged if it has no gaps. It may be an input or an output with a value for each
// element, an input with one value for each row, or a weight. The lanes reach any other operand
// directly in global memory.
#pragma once

#include "rows/row_steps.cuh"

namespace tw {

// The thread's team, if consecutive rows go to different warps. Consecutive rows of a length such
// as 65 start in neighbouring banks of shared memory, so their teams would have bank conflicts
// within one warp. Rows that are several apart start several banks apart, for any odd length.
TW_FN u32 dealt_team() {
  constexpr u32 kLanes = kRows.deals_rows ? kRows.fixed_lanes : 1;
  return thread_index() % 32 / kLanes * (thread_count() / 32) + thread_index() / 32;
}

// Some consecutive rows of each staged operand.
class StagedRun {
 public:
  TW_METHOD StagedRun(const RowsParameters& p, Index first_row, Index rows)
      : p_(p), first_row_(first_row), rows_(static_cast<int>(rows)) {}

  // Copies the inputs to shared memory, and waits until the whole block has done so.
  TW_METHOD void load() const {
    for_each_staged<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      this->template for_each_piece<kSlot>(
          [](void* shared, u64 address) { copy_to_shared<16>(shared, address); },
          [](auto& shared, u64 address) { shared = load_bits<kSizeOf<kSlot>>(address); });
    });
    wait_for_copies();
    sync_block();
  }

  // Waits for the block's results, and copies them to the outputs.
  TW_METHOD void store() const {
    sync_block();
    for_each_staged<kInputs, kSlots>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      this->template for_each_piece<kSlot>(
          [](void* shared, u64 address) {
            const Words<16> words = *static_cast<const Words<16>*>(shared);
            store_global<16>(address, words.word);
          },
          [](auto& shared, u64 address) { store_bits<kSizeOf<kSlot>>(address, shared); });
    });
  }

  // Has the second-level cache fetch the run that is so many rows ahead, if that is a whole one.
  TW_METHOD void prefetch(Index ahead) const {
    if (thread_index() != 0 ||
        rows_ > static_cast<Index>(p_.geometry.total_teams) - first_row_ - ahead)
      return;
    const StagedRun later(p_, first_row_ + ahead, rows_);
    for_each_staged<0, kInputs>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if constexpr (kLoader.operands.at[kSlot].is_prefetched)
        prefetch_range(address_of<kSlot>(p_, later.first<kSlot>()),
                       later.count<kSlot>() * kSizeOf<kSlot>);
    });
  }

  // Makes the staged operands' offsets refer to shared memory.
  TW_METHOD void redirect(Cursor& cursor) const {
    for_each_staged<0, kSlots>([&](auto slot) {
      cursor.offset[TW_VALUE_OF(slot)] +=
          this->template start<TW_VALUE_OF(slot)>() - this->template first<TW_VALUE_OF(slot)>();
    });
  }

 private:
  template <int First, int End, class Visit>
  static TW_METHOD void for_each_staged(const Visit& visit) {
    static_for<First, End>([&](auto slot) {
      if constexpr (kIsStaged<TW_VALUE_OF(slot)>) visit(slot);
    });
  }

  template <int Slot>
  static constexpr bool kIsWeight = kLoader.operands.at[Slot].is_weight;

  // The operand's elements in one row.
  template <int Slot>
  TW_METHOD int per_row() const {
    return has_slot(kProgram.row_slots, Slot) ? 1 : static_cast<int>(p_.geometry.length);
  }
  // The offset in the operand of the first element to stage. `count` says how many there are.
  template <int Slot>
  TW_METHOD Index first() const {
    return kIsWeight<Slot> ? 0 : first_row_ * per_row<Slot>();
  }
  template <int Slot>
  TW_METHOD int count() const {
    return (kIsWeight<Slot> ? 1 : rows_) * per_row<Slot>();
  }

  // The offset in shared memory of the operand's first element. That is as far from a multiple of
  // 16 bytes as it is in global memory.
  template <int Slot>
  TW_METHOD int start() const {
    int buffer = 0;
    for_each_staged<0, Slot>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      const int rows = kIsWeight<kSlot> ? 1 : static_cast<int>(p_.geometry.rows_per_block);
      buffer += staging_bytes(rows * this->template per_row<kSlot>() * kSizeOf<kSlot>);
    });
    return (buffer + static_cast<int>(address_of<Slot>(p_, first<Slot>()) % 16)) / kSizeOf<Slot>;
  }

  // Shares out the operand's aligned vectors, and the single elements at its two ends.
  template <int Slot, class CopyVector, class CopyElement>
  TW_METHOD void for_each_piece(const CopyVector& copy_vector,
                                const CopyElement& copy_element) const {
    constexpr int kLength = 16 / kSizeOf<Slot>;
    const int shared = start<Slot>();
    const int count = this->count<Slot>();
    const int head = min_of(-shared & (kLength - 1), count);
    const int vectors = (count - head) / kLength;
    const auto thread = static_cast<int>(thread_index());
    TW_UNROLL_BY_4
    for (int vector = thread; vector < vectors; vector += static_cast<int>(thread_count())) {
      const int at = head + vector * kLength;
      copy_vector(&staged_element<Slot>(shared + at), address_of<Slot>(p_, first<Slot>() + at));
    }
    const int edge = thread < head ? thread : thread + vectors * kLength;
    if (edge < count)
      copy_element(staged_element<Slot>(shared + edge), address_of<Slot>(p_, first<Slot>() + edge));
  }

  const RowsParameters& p_;
  Index first_row_;
  int rows_;
};

}  // namespace tw
