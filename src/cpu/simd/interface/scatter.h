// What the loops of a scatter take.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"

namespace tadwise::cpu {

// Exact. Replaces each old value by its combination with a reduced one, as core/combine.h says.
using Combine = void (*)(void* old, const void* reduced, size_t count);

// Consecutive indices, which are read exactly.
struct Indices {
  const void* data;
  DType dtype;  // i32 or i64
  int count;
  int64_t prefetch_bytes;  // how far past its loads a loop prefetches
};

// An index's place is `first`, plus its element's origin, plus the index times `stride`.
struct Placement {
  int64_t first;
  int64_t stride;
  int64_t extent;
  int64_t if_out_of_range;  // the place of an index that is not from 0 up to `extent`
};

}  // namespace tadwise::cpu
