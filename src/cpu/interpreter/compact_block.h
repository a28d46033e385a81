// Chooses a block's extents where two axes are not enough: because they are short, so that blocks
// would be tiny, or because some operand is consecutive along other axes.
//
// A block is *compact* if it touches every large operand in long runs. It is found by doubling:
// each step takes the operand whose runs cost the most, and doubles the block along the axis that
// lengthens them. For a transpose that gives a square tile, and for a dense x[n, 3, 3] it gives
// many whole planes.
#pragma once

#include "core/problem.h"
#include "cpu/interpreter/block_shape.h"

namespace tadwise::cpu {

struct CompactBlockTuning {
  // A smaller problem would not repay the search.
  static constexpr int64_t kLeastElements = 2048;
  // A block of fewer elements does not pay for its dispatch.
  static constexpr int kLeastBlockElements = 512;
  // A shorter run wastes much of the cache lines at its ends.
  static constexpr int kLeastRunBytes = 128;
  // A block takes all the reduced elements if they are no more than this, which spares the states.
  static constexpr int kLongestWholeReduction = 64;
  // Otherwise it takes at least so many, to pay for touching the states.
  static constexpr int kLeastReduced = 16;
};

// A block's indices along each axis of a problem, from `first_axis` on.
class BlockCounts {
 public:
  // It starts as one element.
  explicit BlockCounts(const Problem& problem, int first_axis = 0);

  // Whether `make_compact` should replace a block with so many indices along these two axes.
  [[nodiscard]] static bool should_replace(const Problem& problem, int row_axis, int64_t rows,
                                           int column_axis, int64_t columns, int first_axis = 0);

  // Grows to at most `capacity` elements. Its reduced elements are always consecutive in row-major
  // order, so that a block has one range of positions.
  void make_compact(int capacity);
  // Grows along the reduced axes alone, to at most so many elements.
  void grow_reduced(int most);
  // Takes as many indices along an axis as fit in `capacity`.
  void fill(int axis, int capacity);

  [[nodiscard]] int operator[](int axis) const { return counts_[axis]; }
  [[nodiscard]] int count(int first_axis, int end_axis) const;
  // The axis along which a slot's elements lie closest together, or kNoAxis if it is a scalar.
  [[nodiscard]] int densest_axis(int slot) const { return next_axis(slot, kNoAxis); }
  // The share of the layout's elements for which a slot has an element of its own in memory.
  [[nodiscard]] double share_of(int slot) const;

 private:
  // A slot's elements that lie together within the block, and the axis along which there are more.
  struct Run {
    int64_t bytes;
    int open_axis;  // or kNoAxis, if the block has all of the slot
  };

  [[nodiscard]] int next_axis(int slot, int after) const;
  [[nodiscard]] Run run_in(int slot) const;
  [[nodiscard]] bool is_whole(int axis) const { return counts_[axis] == layout_.extent[axis]; }
  [[nodiscard]] int last_open_reduced_axis() const;
  bool grow(int axis, int64_t wanted, int capacity);

  const Problem& problem_;
  const Layout& layout_;
  int first_axis_;
  int counts_[kMaxAxes];
};

}  // namespace tadwise::cpu
