// Brings a problem's loop nest to the fewest axes, in the order in which memory is laid out.
#pragma once

#include "core/problem.h"

namespace tadwise {

// In place of a slot to sort by: the axes keep their order and their direction.
inline constexpr int kKeepOrder = -1;

// Simplifies axes `first` to `end`, and moves the later ones up. It drops those of extent 1; flips
// and sorts the rest by the strides of slot `sort_by`, unless that is kKeepOrder; and merges
// neighbours that every slot crosses in one step. Returns how many are left, which may be none.
int simplify_axes(Problem& problem, int first, int end, int sort_by);

// Puts an axis of extent 1 before `position`.
void insert_unit_axis(Layout& layout, int position);

// Simplifies the kept axes and, if `reduces`, the others; each of those groups keeps an axis.
void simplify(Problem& problem, int sort_kept_by, bool reduces = false,
              int sort_reduced_by = kKeepOrder);

}  // namespace tadwise
