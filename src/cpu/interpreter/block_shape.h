// The shape of the blocks in which the interpreter evaluates a layout.
#pragma once

#include <span>
#include <utility>

#include "cpu/interpreter/box.h"
#include "cpu/interpreter/walker.h"

namespace tadwise::cpu {

// The axes of a block whose rows, or whose columns, span several. For x[n, 3, 4] reduced along axis
// 1, the rows may run along axis 1, and the columns span 100 indices of axis 0 and all of axis 2:
//
//   x[0, 0, 0..3]   x[1, 0, 0..3]   ...   x[99, 0, 0..3]
//   x[0, 1, 0..3]   x[1, 1, 0..3]   ...   x[99, 1, 0..3]
//   x[0, 2, 0..3]   x[1, 2, 0..3]   ...   x[99, 2, 0..3]
class SpannedAxes {
 public:
  struct Axis {
    uint16_t number;
    uint16_t count;  // the most indices that a block has along it
  };

  // Axes are added from the outermost inwards, and those of the rows first.
  void add_to_rows(int number, int count) {
    add_to_columns(number, count);
    row_rank_ = rank_;
  }
  void add_to_columns(int number, int count) {
    axes_[rank_++] = {static_cast<uint16_t>(number), static_cast<uint16_t>(count)};
  }

  [[nodiscard]] bool empty() const { return rank_ == 0; }
  [[nodiscard]] std::span<const Axis> all() const { return {axes_, rank_}; }
  [[nodiscard]] std::span<const Axis> of_rows() const { return all().first(row_rank_); }
  [[nodiscard]] std::span<const Axis> of_columns() const { return all().subspan(row_rank_); }
  // A block's indices along any axis of the layout.
  [[nodiscard]] int count_along(int number) const {
    const auto found = std::ranges::find(all(), number, &Axis::number);
    return found != all().end() ? found->count : 1;
  }

 private:
  uint8_t rank_ = 0;
  uint8_t row_rank_ = 0;
  Axis axes_[kMostBoxSides]{};
};

// The interpreter evaluates a *block* at a time: rows along one axis of the layout, and columns
// along another. A block's values are dense and row-major.
struct BlockShape {
  int row_axis;  // or kNoAxis, if a block is one row
  int column_axis;
  int capacity;  // the most elements that an evaluated block has
  // The block's rows, if the next block lies beside it and continues them. Otherwise 1.
  int continued_rows = 1;
  // False if a block must be evaluated as one run, whatever its width. See `goes_by_rows`.
  bool may_go_by_rows = true;
  // If this is not empty, the rows and the columns each span some axes, of which `row_axis` and
  // `column_axis` are the last. A program with gathers cannot have such blocks.
  SpannedAxes spanned = {};
};

inline BlockShape shape_spanning(const SpannedAxes& axes) {
  int capacity = 1;
  for (const SpannedAxes::Axis& axis : axes.all()) capacity *= axis.count;
  return {.row_axis = axes.of_rows().empty() ? kNoAxis : axes.of_rows().back().number,
          .column_axis = axes.all().back().number,
          .capacity = capacity,
          .spanned = axes};
}

struct BlockExtents {
  int rows;
  int columns;
};

// Where a block's elements lie in one operand.
struct BlockPlace {
  Box rows;
  Box columns;

  [[nodiscard]] bool is_grid() const { return rows.rank() <= 1 && columns.rank() <= 1; }
  [[nodiscard]] Grid as_grid() const {
    return {rows.count(), columns.count(), rows.last_stride(), columns.last_stride()};
  }
  [[nodiscard]] Box whole() const {
    Box box = rows;
    box.add(columns);
    return box;
  }
};

// How many indices the present block has along each spanned axis. That is fewer than the shape's
// count where an axis ends.
class SpannedCounts {
 public:
  SpannedCounts(const Layout& layout, const SpannedAxes& axes) : layout_(layout), axes_(axes) {
    for (const SpannedAxes::Axis& axis : axes.all()) counts_[axis.number] = axis.count;
  }

  // Takes the counts of a walker's axes, and returns whether any has changed.
  bool enter(const Walker& walker) {
    bool has_changed = false;
    for (const SpannedAxes::Axis& axis : axes_.all()) {
      const int count = walker.extent_along(axis.number);
      if (count != 0) has_changed |= set(axis.number, count);
    }
    return has_changed;
  }
  bool set(int axis, int count) { return std::exchange(counts_[axis], count) != count; }

  [[nodiscard]] int rows() const { return count_of(axes_.of_rows()); }
  [[nodiscard]] int columns() const { return count_of(axes_.of_columns()); }
  [[nodiscard]] BlockPlace place_in(int slot) const {
    BlockPlace place;
    add_sides(place.rows, axes_.of_rows(), slot);
    add_sides(place.columns, axes_.of_columns(), slot);
    return place;
  }

 private:
  [[nodiscard]] int count_of(std::span<const SpannedAxes::Axis> axes) const {
    int product = 1;
    for (const SpannedAxes::Axis& axis : axes) product *= counts_[axis.number];
    return product;
  }
  void add_sides(Box& box, std::span<const SpannedAxes::Axis> axes, int slot) const {
    for (const SpannedAxes::Axis& axis : axes)
      box.add(counts_[axis.number], layout_.stride[axis.number][slot]);
  }

  const Layout& layout_;
  const SpannedAxes& axes_;
  int counts_[kMaxAxes];
};

}  // namespace tadwise::cpu
