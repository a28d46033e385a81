// Walking over a layout in steps, while keeping each operand's offset.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/layout.h"
#include "cpu/runtime/target.h"

namespace tadwise::cpu {

inline constexpr int kNoAxis = -1;

// Nested loops over some of a layout's axes, outermost first. Each loop takes one or more indices
// at a step.
class LoopNest {
 public:
  explicit LoopNest(const Layout& layout) : layout_(layout) {}

  // Copies only the loops that are in use, which matters to a small call.
  LoopNest(const LoopNest& other)
      : layout_(other.layout_), depth_(other.depth_), steps_(other.steps_) {
    for (int level = 0; level < depth_; ++level) loops_[level] = other.loops_[level];
  }

  void add(int axis, int64_t indices_per_step = 1) {
    const int64_t steps = divide_up(layout_.extent[axis], indices_per_step);
    loops_[depth_++] = {axis, indices_per_step, steps};
    steps_ *= steps;
  }
  // Adds the axes from `first` up to `end`, except `skipped`, with one index at a step.
  void add_each(int first, int end, int skipped = kNoAxis) {
    for (int axis = first; axis < end; ++axis) {
      if (axis != skipped) add(axis);
    }
  }

  // Makes the loop over an axis the innermost one.
  void move_inwards(int axis) {
    Loop* found = std::ranges::find(loops_, loops_ + depth_, axis, &Loop::axis);
    std::rotate(found, found + 1, loops_ + depth_);
  }
  // Whether the loop over an axis takes more than one step.
  [[nodiscard]] bool steps_along(int axis) const {
    return std::ranges::any_of(loops_, loops_ + depth_, [axis](const Loop& loop) {
      return loop.axis == axis && loop.steps > 1;
    });
  }
  // The innermost axis whose loop takes more than one step, or kNoAxis.
  [[nodiscard]] int fastest_axis() const {
    for (int level = depth_ - 1; level >= 0; --level) {
      if (loops_[level].steps > 1) return loops_[level].axis;
    }
    return kNoAxis;
  }

  // How many steps the innermost loop takes in all.
  [[nodiscard]] int64_t steps() const { return steps_; }

 private:
  friend class Walker;

  struct Loop {
    int axis;
    int64_t indices_per_step;
    int64_t steps;
  };

  const Layout& layout_;
  int depth_ = 0;
  int64_t steps_ = 1;
  Loop loops_[kMaxAxes];
};

// A place in a loop nest.
class Walker {
 public:
  // Starts at the given step. The offsets are counted from `origin`, or from 0 if that is null.
  Walker(const LoopNest& nest, int64_t step, const int64_t* origin = nullptr) : nest_(nest) {
    for (int slot = 0; slot < nest.layout_.slot_count; ++slot)
      offsets_[slot] = origin == nullptr ? 0 : origin[slot];
    taken_[0] = 0;  // GCC would warn of a nest with no loops, which has no extents to ask for.
    for (int level = nest.depth_ - 1; level >= 0; --level) {
      taken_[level] = 0;
      if (step == 0) continue;
      move(level, step % nest.loops_[level].steps);
      step /= nest.loops_[level].steps;
    }
  }

  // Copies only what is in use.
  Walker(const Walker& other) : nest_(other.nest_) {
    std::copy_n(other.taken_, nest_.depth_, taken_);
    std::copy_n(other.offsets_, nest_.layout_.slot_count, offsets_);
  }

  // After the last step comes the first again.
  void advance() {
    for (int level = nest_.depth_ - 1; level >= 0; --level) {
      if (taken_[level] + 1 < nest_.loops_[level].steps) return move(level, 1);
      if (taken_[level] > 0) move(level, -taken_[level]);
    }
  }

  // For each slot, the offset of this step's first element.
  [[nodiscard]] const int64_t* offsets() const { return offsets_; }

  // How many indices this step has in the innermost loop.
  [[nodiscard]] int extent() const { return nest_.depth_ == 0 ? 1 : extent_at(nest_.depth_ - 1); }
  // How many indices this step has along an axis, or 0 if the nest has no loop over it.
  [[nodiscard]] int extent_along(int axis) const {
    for (int level = nest_.depth_ - 1; level >= 0; --level) {
      if (nest_.loops_[level].axis == axis) return extent_at(level);
    }
    return 0;
  }
  // How many elements this step has, along all the nest's axes.
  [[nodiscard]] int count() const {
    int product = 1;
    for (int level = 0; level < nest_.depth_; ++level) product *= extent_at(level);
    return product;
  }

  // The row-major position of this step's first element, among the nest's axes.
  [[nodiscard]] int64_t position() const {
    int64_t elements = 0;
    for (int level = 0; level < nest_.depth_; ++level) {
      const LoopNest::Loop& loop = nest_.loops_[level];
      elements = elements * nest_.layout_.extent[loop.axis] + taken_[level] * loop.indices_per_step;
    }
    return elements;
  }

 private:
  [[nodiscard]] int extent_at(int level) const {
    const LoopNest::Loop& loop = nest_.loops_[level];
    return static_cast<int>(
        std::min(loop.indices_per_step,
                 nest_.layout_.extent[loop.axis] - taken_[level] * loop.indices_per_step));
  }

  void move(int level, int64_t steps) {
    taken_[level] += steps;
    const LoopNest::Loop& loop = nest_.loops_[level];
    const int64_t indices = steps * loop.indices_per_step;
    const int64_t* strides = nest_.layout_.stride[loop.axis];
    for (int slot = 0, end = nest_.layout_.slot_count; slot < end; ++slot)
      offsets_[slot] += indices * strides[slot];
  }

  const LoopNest& nest_;
  int64_t taken_[kMaxAxes];  // steps of each loop
  int64_t offsets_[kMaxSlots];
};

// Calls `visit(walker)` at each step of a range, which must not be empty.
template <class Visit>
void for_each_step(const LoopNest& nest, Range steps, const int64_t* origin, const Visit& visit) {
  for (Walker walker(nest, steps.first, origin);; walker.advance()) {
    visit(walker);
    if (++steps.first == steps.end) return;
  }
}

// Every slot's offset, moved by so many indices along one axis.
class MovedOffsets {
 public:
  MovedOffsets(const Layout& layout, const int64_t* offsets, int axis, int64_t indices) {
    for (int slot = 0; slot < layout.slot_count; ++slot)
      offsets_[slot] = offsets[slot] + indices * layout.stride[axis][slot];
  }
  [[nodiscard]] const int64_t* offsets() const { return offsets_; }

 private:
  int64_t offsets_[kMaxSlots];
};

}  // namespace tadwise::cpu
