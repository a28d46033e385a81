// What all the kernels of a scatter know of its indices.
#pragma once

#include "access/gather.cuh"

namespace tw {

// Whether the index is in range. If not, it is reported, unless the caller has asked to skip it.
TW_FN bool check_index(const ScatteredAxis& target, i64 index) {
  const bool is_in_range = static_cast<u64>(index) < static_cast<u64>(target.extent);
  if (!is_in_range && target.bad_index != 0)
    report_out_of_range(target.bad_index, index, static_cast<u64>(target.extent));
  return is_in_range;
}

// What index/sort.cuh sorts: a key (index/keys.cuh), and the position of the index that has it.
struct alignas(2 * sizeof(Index)) SortedEntry {
  Unsigned key;
  Index position;
};

}  // namespace tw
