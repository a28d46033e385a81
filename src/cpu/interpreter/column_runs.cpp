#include "cpu/interpreter/column_runs.h"

#include <cstddef>

namespace tadwise::cpu {

ColumnRuns::ColumnRuns(const Layout& layout, int first_axis, int slot, int element_size,
                       bool has_runs)
    : run_bytes_(element_size), row_bytes_(layout.stride[first_axis - 1][slot] * element_size) {
  // The axes from `first_merged` on act as one axis, with the last one's stride.
  const int64_t last_stride = layout.stride[layout.rank - 1][slot];
  int first_merged = layout.rank - 1;
  while (first_merged > first_axis && layout.stride[first_merged - 1][slot] ==
                                          last_stride * layout.count(first_merged, layout.rank))
    --first_merged;
  if (first_merged == first_axis) return;

  const int end_axis = has_runs && last_stride == 1 ? first_merged : layout.rank;
  run_bytes_ *= static_cast<int>(layout.count(end_axis, layout.rank));
  offsets_.reserve(layout.count(first_axis, end_axis));
  offsets_.push_back(0);
  for (int axis = end_axis - 1; axis >= first_axis; --axis) {
    const std::size_t inner = offsets_.size();
    for (std::size_t at = 0; at < inner * (layout.extent[axis] - 1); ++at)
      offsets_.push_back(offsets_[at] + layout.stride[axis][slot] * element_size);
  }
}

}  // namespace tadwise::cpu
