#pragma once

#include <cstdint>

namespace tadwise {

inline constexpr int kMaxRank = 32;
inline constexpr int kMaxOperands = 32;                    // a call's inputs and outputs
inline constexpr int kMaxSlots = kMaxOperands + kMaxRank;  // and one for each index(k)
inline constexpr int kMaxAxes = 42;  // tile splits axes; more would need a 2^42-element output
inline constexpr int kNoSlot = -1;

// A loop nest over all operands, outermost axis first. Axes before `kept_rank` are kept; the rest
// are reduced, or are the softmax's axis. No extent is 0, and an extent is 1 only where its group
// would otherwise have no axis. It is large, so it is never zeroed or copied whole on a warm call.
struct Layout {
  int rank;
  int kept_rank;
  int slot_count;
  int64_t extent[kMaxAxes];
  int64_t stride[kMaxAxes][kMaxSlots];  // in elements of the slot's dtype

  [[nodiscard]] int64_t count(int first_axis, int end_axis) const {
    int64_t product = 1;
    for (int axis = first_axis; axis < end_axis; ++axis) product *= extent[axis];
    return product;
  }
  [[nodiscard]] int64_t kept_count() const { return count(0, kept_rank); }
  [[nodiscard]] int64_t reduced_count() const { return count(kept_rank, rank); }
};

}  // namespace tadwise
