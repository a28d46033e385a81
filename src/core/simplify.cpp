#include "core/simplify.h"

#include <algorithm>
#include <utility>

namespace tadwise {
namespace {

void move_axis(Layout& layout, int from, int to) {
  if (from == to) return;
  layout.extent[to] = layout.extent[from];
  std::copy_n(layout.stride[from], layout.slot_count, layout.stride[to]);
}

void flip_axis(Problem& problem, int axis) {
  Layout& layout = problem.layout;
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    int64_t& stride = layout.stride[axis][slot];
    problem.operands[slot].advance(stride * (layout.extent[axis] - 1));
    stride = -stride;
  }
}

bool can_merge(const Layout& layout, int outer, int inner) {
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    if (layout.stride[outer][slot] != layout.stride[inner][slot] * layout.extent[inner]) {
      return false;
    }
  }
  return true;
}

// Puts the largest strides of slot `sort_by` first. An axis along which that slot is broadcast goes
// outermost.
void sort_axes(Layout& layout, int first, int end, int sort_by) {
  const auto key = [&](int axis) {
    return static_cast<uint64_t>(layout.stride[axis][sort_by] - 1);
  };
  for (int next = first + 1; next < end; ++next) {
    for (int axis = next; axis > first && key(axis - 1) < key(axis); --axis) {
      std::swap(layout.extent[axis - 1], layout.extent[axis]);
      std::swap_ranges(layout.stride[axis], layout.stride[axis] + layout.slot_count,
                       layout.stride[axis - 1]);
    }
  }
}

}  // namespace

int simplify_axes(Problem& problem, int first, int end, int sort_by) {
  Layout& layout = problem.layout;
  int real_end = first;
  for (int axis = first; axis < end; ++axis) {
    if (layout.extent[axis] == 1) continue;
    if (sort_by != kKeepOrder && layout.stride[axis][sort_by] < 0) flip_axis(problem, axis);
    move_axis(layout, axis, real_end++);
  }
  if (sort_by != kKeepOrder) sort_axes(layout, first, real_end, sort_by);

  int merged_end = first;
  for (int axis = first; axis < real_end; ++axis) {
    if (merged_end > first && can_merge(layout, merged_end - 1, axis)) {
      layout.extent[axis] *= layout.extent[--merged_end];
    }
    move_axis(layout, axis, merged_end++);
  }
  for (int axis = end; axis < layout.rank; ++axis) move_axis(layout, axis, axis - end + merged_end);
  layout.rank -= end - merged_end;
  return merged_end - first;
}

void insert_unit_axis(Layout& layout, int position) {
  for (int axis = layout.rank++; axis > position; --axis) move_axis(layout, axis - 1, axis);
  layout.extent[position] = 1;
  std::fill_n(layout.stride[position], layout.slot_count, 0);
}

void simplify(Problem& problem, int sort_kept_by, bool reduces, int sort_reduced_by) {
  Layout& layout = problem.layout;
  layout.kept_rank = simplify_axes(problem, 0, layout.kept_rank, sort_kept_by);
  if (layout.kept_rank == 0) insert_unit_axis(layout, layout.kept_rank++);
  if (reduces && simplify_axes(problem, layout.kept_rank, layout.rank, sort_reduced_by) == 0) {
    insert_unit_axis(layout, layout.rank);
  }
}

}  // namespace tadwise
