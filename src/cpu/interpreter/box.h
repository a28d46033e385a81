// A *box* is a block of any number of axes, as it lies in one operand. These functions copy a box
// between that operand and a dense array, in which its last side varies fastest.
//
//   The box has                                     and is copied
//   a last side of stride 1                         as runs, whose places a table gives
//   another side of stride 1                        by transposes of squares
//   a last side of any other stride, if it is long  a grid at a time
//   none of these, or only very short sides         an element at a time, by the table
#pragma once

#include <span>

#include "cpu/simd/interface/kernels.h"

namespace tadwise::cpu {

inline constexpr int kMostBoxSides = 12;

class Box {
 public:
  struct Side {
    int count;
    int64_t stride;  // in elements
  };

  // Adds a side inside the others. Sides that act as one are merged, and one of count 1 is dropped.
  void add(int count, int64_t stride) {
    if (count == 1) return;
    if (rank_ > 0 && sides_[rank_ - 1].stride == count * stride) count *= sides_[--rank_].count;
    sides_[rank_++] = {count, stride};
  }
  void add(const Box& inner) {
    for (const Side& side : inner.sides()) add(side.count, side.stride);
  }

  [[nodiscard]] std::span<const Side> sides() const { return {sides_, sides_ + rank_}; }
  [[nodiscard]] int rank() const { return rank_; }
  // The stride of its last side.
  [[nodiscard]] int64_t last_stride() const { return rank_ == 0 ? 0 : sides_[rank_ - 1].stride; }
  // Whether it is more than one element of the operand.
  [[nodiscard]] bool varies() const { return rank_ > 1 || last_stride() != 0; }
  [[nodiscard]] int count() const {
    int product = 1;
    for (const Side& side : sides()) product *= side.count;
    return product;
  }
  // The same elements as a grid, if it has at most two sides.
  [[nodiscard]] Grid as_grid() const {
    if (rank_ < 2) return {1, count(), 0, last_stride()};
    return {sides_[0].count, sides_[1].count, sides_[0].stride, sides_[1].stride};
  }

 private:
  int rank_ = 0;
  Side sides_[kMostBoxSides + 1];
};

// If the last side has a stride of 0, this may write up to 64 bytes past the dense array's end.
void pack_box(const Kernels& kernels, std::byte* dense, const std::byte* strided, const Box& box,
              int element_size);
// Exact.
void unpack_box(const Kernels& kernels, std::byte* strided, const std::byte* dense, const Box& box,
                int element_size);
// Fills a dense array with the offset of each of the box's elements, counted from `first`.
void write_box_indices(const Kernels& kernels, int64_t* dense, int64_t first, const Box& box);

}  // namespace tadwise::cpu
