#include "cpu/interpreter/box.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "cpu/interpreter/access.h"

namespace tadwise::cpu {
namespace {

struct BoxTuning {
  static constexpr int kLongestTable = 512;
  // A grid or a transpose of this many elements pays for its call.
  static constexpr int kLeastGridElements = 48;
};

// A side of a box, with its strides in the operand and in the dense array.
struct CopiedSide {
  int count;
  int64_t stride;
  int64_t dense_stride;
};

// Some of a box's sides, outermost first.
class CopiedSides {
 public:
  explicit CopiedSides(const Box& box) : rank_(box.rank()) {
    int64_t inner = 1;
    for (int at = rank_ - 1; at >= 0; inner *= sides_[at--].count)
      sides_[at] = {box.sides()[at].count, box.sides()[at].stride, inner};
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const CopiedSide& last() const { return sides_[rank_ - 1]; }
  // The side with this stride in the operand, or null.
  [[nodiscard]] const CopiedSide* with_stride(int64_t stride) const {
    const auto* found = std::ranges::find(sides_, sides_ + rank_, stride, &CopiedSide::stride);
    return found != sides_ + rank_ ? found : nullptr;
  }

  CopiedSide take(const CopiedSide& side) {
    const CopiedSide taken = side;
    const auto at = &side - sides_;
    std::copy(sides_ + at + 1, sides_ + rank_--, sides_ + at);
    return taken;
  }
  void sort_by_stride() {
    std::ranges::sort(sides_, sides_ + rank_, std::greater(),
                      [](const CopiedSide& side) { return std::abs(side.stride); });
  }
  void move_longest_outwards() {
    auto* longest = std::ranges::max_element(sides_, sides_ + rank_, {}, &CopiedSide::count);
    if (rank_ > 0) std::rotate(sides_, longest, longest + 1);
  }
  // With no side left, it gives one of count 1.
  CopiedSide take_last() { return rank_ > 0 ? sides_[--rank_] : CopiedSide{1, 0, 0}; }

  // Calls `visit(offset, dense_offset)` for each of their places, with the last side varying
  // fastest.
  template <class Visit>
  void for_each_place(const Visit& visit) const {
    int taken[kMostBoxSides + 1] = {};
    for (int64_t offset = 0, dense_offset = 0;;) {
      visit(offset, dense_offset);
      int at = rank_ - 1;
      for (; at >= 0 && ++taken[at] == sides_[at].count; taken[at--] = 0) {
        offset -= (sides_[at].count - 1) * sides_[at].stride;
        dense_offset -= (sides_[at].count - 1) * sides_[at].dense_stride;
      }
      if (at < 0) return;
      offset += sides_[at].stride;
      dense_offset += sides_[at].dense_stride;
    }
  }

 private:
  int rank_ = 0;
  CopiedSide sides_[kMostBoxSides + 1];
};

// The offsets of all the places along some sides, which are added from the innermost outwards.
class OffsetTable {
 public:
  OffsetTable() { offsets_[0] = 0; }

  [[nodiscard]] bool has_room_for(const CopiedSide& side) const {
    return count_ * side.count <= BoxTuning::kLongestTable;
  }
  void add(int count, int64_t stride) {
    for (int at = 0; at < count_ * (count - 1); ++at) offsets_[at + count_] = offsets_[at] + stride;
    count_ *= count;
  }

  [[nodiscard]] const int64_t* offsets() const { return offsets_; }
  [[nodiscard]] int count() const { return count_; }

 private:
  int count_ = 1;
  int64_t offsets_[BoxTuning::kLongestTable];
};

// One copy of a box. It goes to the dense array if `packs`, and otherwise from it.
struct BoxCopy {
  const Kernels& kernels;
  std::byte* dense;
  std::byte* strided;
  int size;
  bool packs;

  void run(CopiedSides sides) const {
    const CopiedSide last = sides.last();
    CopiedSides outer = sides;
    outer.take_last();
    if (last.stride == 1) return by_runs(outer, last.count);
    if (last.stride != 0 && sides.with_stride(1) != nullptr &&
        (by_squares(sides) || by_plain_transposes(sides)))
      return;
    const CopiedSide rows = outer.take_last();
    if (last.count < 4 || rows.count * last.count < BoxTuning::kLeastGridElements)
      return by_runs(sides, 1);
    const Grid grid{rows.count, last.count, rows.stride, last.stride};
    outer.for_each_place([&](int64_t offset, int64_t dense_offset) {
      packs ? kernels.pack(size)(dense + dense_offset * size, strided + offset * size, grid)
            : kernels.unpack(size)(strided + offset * size, dense + dense_offset * size, grid);
    });
  }

  // Each place along the sides has a run of so many elements. They are taken in the order in which
  // they lie in the operand, which the processor's prefetcher can follow. But very short
  // runs are bound by the loop, which is fastest along the longest side.
  void by_runs(CopiedSides& sides, int length) const {
    sides.sort_by_stride();
    if (length * size <= kSquareBytes) sides.move_longest_outwards();
    OffsetTable in_strided;
    OffsetTable in_dense;
    while (sides.rank() > 1 && in_dense.has_room_for(sides.last())) {
      const CopiedSide side = sides.take_last();
      in_strided.add(side.count, side.stride * size);
      in_dense.add(side.count, side.dense_stride * size);
    }
    const CopiedSide rows = sides.take_last();
    RunTable table{.to = {in_dense.offsets(), rows.dense_stride * size},
                   .from = {in_strided.offsets(), rows.stride * size},
                   .rows = rows.count,
                   .runs = in_dense.count(),
                   .run_bytes = length * size};
    if (!packs) std::swap(table.to, table.from);
    sides.for_each_place([&](int64_t offset, int64_t dense_offset) {
      packs ? kernels.copy_runs(dense + dense_offset * size, strided + offset * size, table)
            : kernels.copy_runs(strided + offset * size, dense + dense_offset * size, table);
    });
  }

  // Sees the box as matrices. Their rows are runs in the operand, and may span several sides; their
  // columns are runs in the dense array, and may span several others. It returns false if those
  // are too short for a square.
  [[nodiscard]] bool by_squares(CopiedSides sides) const {
    OffsetTable in_strided;  // of each row
    OffsetTable in_dense;    // of each column
    const int least = kSquareBytes / size;
    const auto add_rows = [&](int wanted) {
      while (in_strided.count() < wanted && sides.rank() > 0 && sides.last().stride != 1 &&
             sides.last().dense_stride == in_strided.count() &&
             in_strided.has_room_for(sides.last())) {
        const CopiedSide side = sides.take_last();
        in_strided.add(side.count, side.stride);
      }
    };
    add_rows(least);
    while (const CopiedSide* next = sides.with_stride(in_dense.count())) {
      if (!in_dense.has_room_for(*next)) break;
      const CopiedSide side = sides.take(*next);
      in_dense.add(side.count, side.dense_stride);
    }
    add_rows(BoxTuning::kLongestTable);
    if (in_strided.count() < least || in_dense.count() < least) return false;

    const Lines rows{in_strided.offsets(), in_strided.count()};
    const Lines columns{in_dense.offsets(), in_dense.count()};
    const TransposeLines transpose = kernels.transpose_lines(size);
    sides.for_each_place([&](int64_t offset, int64_t dense_offset) {
      packs ? transpose(dense + dense_offset * size, columns, strided + offset * size, rows)
            : transpose(strided + offset * size, rows, dense + dense_offset * size, columns);
    });
    return true;
  }

  // Transposes the last side with the one of stride 1, unless those have too few elements.
  [[nodiscard]] bool by_plain_transposes(CopiedSides sides) const {
    const CopiedSide last = sides.take_last();
    const CopiedSide unit = sides.take(*sides.with_stride(1));
    if (last.count * unit.count < BoxTuning::kLeastGridElements) return false;
    const Transpose transpose = kernels.transpose(size);
    sides.for_each_place([&](int64_t offset, int64_t dense_offset) {
      packs ? transpose(dense + dense_offset * size, unit.dense_stride, strided + offset * size,
                        last.stride, unit.count, last.count)
            : transpose(strided + offset * size, last.stride, dense + dense_offset * size,
                        unit.dense_stride, last.count, unit.count);
    });
    return true;
  }
};

// The box without its first side.
Box inner_box(const Box& box) {
  Box inner;
  for (const Box::Side& side : box.sides().subspan(1)) inner.add(side.count, side.stride);
  return inner;
}

}  // namespace

void pack_box(const Kernels& kernels, std::byte* dense, const std::byte* strided, const Box& box,
              int element_size) {
  if (box.rank() > 1 && box.sides()[0].stride == 0) {
    const Box inner = inner_box(box);
    pack_box(kernels, dense, strided, inner, element_size);
    return repeat_row(kernels, dense, int64_t{inner.count()} * element_size, box.sides()[0].count);
  }
  if (box.rank() < 3 && box.last_stride() != 1)
    return kernels.pack(element_size)(dense, strided, box.as_grid());
  BoxCopy{kernels, dense, const_cast<std::byte*>(strided), element_size, true}.run(
      CopiedSides(box));
}

void unpack_box(const Kernels& kernels, std::byte* strided, const std::byte* dense, const Box& box,
                int element_size) {
  BoxCopy{kernels, const_cast<std::byte*>(dense), strided, element_size, false}.run(
      CopiedSides(box));
}

void write_box_indices(const Kernels& kernels, int64_t* dense, int64_t first, const Box& box) {
  CopiedSides sides(box);
  const CopiedSide columns = sides.take_last();
  const CopiedSide rows = sides.take_last();
  sides.for_each_place([&](int64_t offset, int64_t dense_offset) {
    kernels.write_indices(dense + dense_offset, first + offset,
                          {rows.count, columns.count, rows.stride, columns.stride});
  });
}

}  // namespace tadwise::cpu
