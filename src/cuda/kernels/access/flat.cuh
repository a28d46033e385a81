// Vectors that run through the whole loop nest in row-major order, whatever the length of its rows.
// A flat operand takes such a vector in one access. Any other takes it in one access if the vector
// stays within a row, and otherwise an element at a time.
//
// For `x[n, 3] - b[3]` with vectors of 4, vector 1 has positions 4 to 7. It is one load of x, and
// it spans two rows:
//
//   position   4  5  6  7
//   row        1  1  2  2
//   b's offset 1  2  0  1
#pragma once

#include "access/evaluate.cuh"

namespace tw {

// The template arguments are those of a FlatConfig.
template <bool CrossesRows, int ShortRowLength, class P>
class FlatVector {
 public:
  TW_METHOD FlatVector(const P& p, Index position) : p_(p), position_(position) {
    const Division first = split(position);
    const Index last_row = split(position + kVector - 1).quotient;
    TW_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Index wanted = first.quotient + row;
      rows_[row] = moved<0, kRank - 1>(p, {}, row + 1 == kRows && row > 0 ? last_row : wanted);
    }
    rows_[0].along = first.remainder;
  }

  // Loads every input but the tables and the weights, which it takes from `same_columns`.
  TW_METHOD Fragment load_beside(const Fragment& same_columns) const {
    Fragment fragment = same_columns;
    load_slots<~kTableSlots & ~kWeightSlots>(fragment);
    return fragment;
  }

  // Loads every input but the tables.
  TW_METHOD Fragment load() const {
    Fragment fragment;
    load_slots<~kTableSlots>(fragment);
    return fragment;
  }

  TW_METHOD void load_tables(Fragment& fragment) const {
    for_each_slot<kTableSlots>([&](auto slot) {
      constexpr int kSlot = TW_VALUE_OF(slot);
      if (this->template is_in_one_row<kSlot>())
        return gather_vector<kSlot>(p_, rows_[0], fragment);
      TW_UNROLL
      for (int i = 0; i < kVector; ++i)
        gather_element<kSlot>(p_, this->template offset<kSlot>(i), fragment, i);
    });
  }

  template <int Slot>
  TW_METHOD void store(const Converted<Slot>& values) const {
    if constexpr (kIsFlat<Slot>) {
      store_consecutive<Slot>(p_, position_, values.words);
    } else if (is_in_one_row<Slot>()) {
      store_vector<Slot>(p_, rows_[0], values.words);
    } else {
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        store_element<Slot>(p_, offset<Slot>(i), get_element<Slot>(values.words, i));
      }
    }
  }

 private:
  // The most rows that a vector touches.
  static constexpr int kRows = !CrossesRows ? 1
                               : ShortRowLength > 0
                                   ? (kVector + ShortRowLength - 2) / ShortRowLength + 1
                                   : 2;

  TW_METHOD Index row_length() const {
    return ShortRowLength > 0 ? ShortRowLength
                              : static_cast<Index>(p_.axes[kRank - 1].extent.value);
  }

  // A position's row and column.
  TW_METHOD Division split(Index position) const {
    if constexpr (kRank == 1) {
      return {0, position};
    } else if constexpr (ShortRowLength > 0) {
      const auto bits = static_cast<Unsigned>(position);
      return {static_cast<Index>(bits / ShortRowLength), static_cast<Index>(bits % ShortRowLength)};
    } else {
      return divide(position, p_.axes[kRank - 1].extent);
    }
  }

  // Whether the operand can take the vector whole. Only consecutive operands gain enough by that to
  // be worth a branch.
  template <int Slot>
  TW_METHOD bool is_in_one_row() const {
    return !CrossesRows || (kIsConsecutive<Slot> && rows_[0].along + kVector <= row_length());
  }

  // Element i lies in `earliest_row(i)`, counted from the vector's first row; or, if it `wraps`, in
  // `later_row(i)`. Both are constants, so the choice is a select between two registers.
  static TW_METHOD int earliest_row(int i) {
    return ShortRowLength > 0 ? i / (ShortRowLength > 0 ? ShortRowLength : 1) : 0;
  }
  static TW_METHOD int later_row(int i) { return min_of(earliest_row(i) + 1, kRows - 1); }
  TW_METHOD Index unwrapped_column(int i) const {
    return rows_[0].along + (i - earliest_row(i) * ShortRowLength);
  }
  TW_METHOD bool wraps(int i) const {
    return i != earliest_row(i) * ShortRowLength && unwrapped_column(i) >= row_length();
  }

  template <int Slot>
  TW_METHOD Index offset(int i) const {
    const Index row =
        wraps(i) ? rows_[later_row(i)].offset[Slot] : rows_[earliest_row(i)].offset[Slot];
    return row +
           step_offset<Slot, kVectorAxis>(p_, unwrapped_column(i) - (wraps(i) ? row_length() : 0));
  }

  template <u64 Slots>
  TW_METHOD void load_slots(Fragment& fragment) const {
    for_each_slot<Slots>([&](auto slot) {
      this->template load_slot<TW_VALUE_OF(slot)>(fragment.words[TW_VALUE_OF(slot)]);
    });
  }

  template <int Slot>
  TW_METHOD void load_slot(u32* words) const {
    if constexpr (kIsFlat<Slot>) {
      load_consecutive<Slot>(p_, position_, words);
    } else if (is_in_one_row<Slot>()) {
      load_vector<Slot>(p_, rows_[0], words);
    } else if constexpr (kAccessOf<Slot> == Access::broadcast) {
      u64 of_row[kRows];
      TW_UNROLL
      for (int row = 0; row < kRows; ++row) {
        of_row[row] = load_element<Slot>(p_, rows_[row].offset[Slot]);
      }
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        put_element<Slot>(words, i, wraps(i) ? of_row[later_row(i)] : of_row[earliest_row(i)]);
      }
    } else {
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        put_element<Slot>(words, i, load_element<Slot>(p_, offset<Slot>(i)));
      }
    }
  }

  const P& p_;
  Index position_;
  Cursor rows_[kRows];
};

}  // namespace tw
