#pragma once

#include <algorithm>
#include <cstdint>

#include "core/layout.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

inline constexpr int kNoAxis = -1;

// Some of a layout's axes, outermost first, each cut into steps of one or more indices.
class Steps {
 public:
  explicit Steps(const Layout& layout) : layout_(layout) {}

  void add(int axis, int64_t step = 1) {
    const int64_t count = divide_up(layout_.extent[axis], step);
    levels_[depth_++] = {axis, step, count};
    count_ *= count;
  }
  // Adds axes `first` to `end`, but for `skipped`, an index at a time.
  void add_each(int first, int end, int skipped = kNoAxis) {
    for (int axis = first; axis < end; ++axis) {
      if (axis != skipped) add(axis);
    }
  }

  [[nodiscard]] int64_t count() const { return count_; }

 private:
  friend class Walker;

  struct Level {
    int axis;
    int64_t step;
    int64_t count;
  };

  const Layout& layout_;
  int depth_ = 0;
  int64_t count_ = 1;
  Level levels_[kMaxAxes];
};

// Goes through steps in row-major order, and keeps each operand's offset.
class Walker {
 public:
  Walker(const Steps& steps, int64_t position, const int64_t* origin = nullptr) : steps_(steps) {
    for (int slot = 0; slot < steps.layout_.slot_count; ++slot) {
      offsets_[slot] = origin == nullptr ? 0 : origin[slot];
    }
    for (int level = steps.depth_ - 1; level >= 0; --level) {
      taken_[level] = 0;
      if (position == 0) continue;
      move(level, position % steps.levels_[level].count);
      position /= steps.levels_[level].count;
    }
  }

  // Copies only what is in use.
  Walker(const Walker& other) : steps_(other.steps_) {
    std::copy_n(other.taken_, steps_.depth_, taken_);
    std::copy_n(other.offsets_, steps_.layout_.slot_count, offsets_);
  }

  void advance() {
    for (int level = steps_.depth_ - 1; level >= 0; --level) {
      if (taken_[level] + 1 < steps_.levels_[level].count) return move(level, 1);
      if (taken_[level] > 0) move(level, -taken_[level]);
    }
  }

  [[nodiscard]] const int64_t* offsets() const { return offsets_; }

  // How many indices this step has on the last axis, or on the one `from_last` before it.
  [[nodiscard]] int extent(int from_last = 0) const {
    const int level = steps_.depth_ - 1 - from_last;
    if (level < 0) return 1;
    const Steps::Level& of = steps_.levels_[level];
    return static_cast<int>(
        std::min(of.step, steps_.layout_.extent[of.axis] - taken_[level] * of.step));
  }

  // The row-major position of the step's first element.
  [[nodiscard]] int64_t position() const {
    int64_t elements = 0;
    for (int level = 0; level < steps_.depth_; ++level) {
      const Steps::Level& of = steps_.levels_[level];
      elements = elements * steps_.layout_.extent[of.axis] + taken_[level] * of.step;
    }
    return elements;
  }

 private:
  void move(int level, int64_t steps) {
    taken_[level] += steps;
    const Steps::Level& of = steps_.levels_[level];
    const int64_t indices = steps * of.step;
    const int64_t* strides = steps_.layout_.stride[of.axis];
    for (int slot = 0, end = steps_.layout_.slot_count; slot < end; ++slot)
      offsets_[slot] += indices * strides[slot];
  }

  const Steps& steps_;
  int64_t taken_[kMaxAxes];
  int64_t offsets_[kMaxSlots];
};

// Offsets moved along one axis.
class Moved {
 public:
  Moved(const Layout& layout, const int64_t* offsets, int axis, int64_t indices) {
    for (int slot = 0; slot < layout.slot_count; ++slot) {
      offsets_[slot] = offsets[slot] + indices * layout.stride[axis][slot];
    }
  }
  [[nodiscard]] const int64_t* offsets() const { return offsets_; }

 private:
  int64_t offsets_[kMaxSlots];
};

}  // namespace tadwise::cpu
