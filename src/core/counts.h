// Reading repeat counts and segment offsets that are in host memory.
#pragma once

#include <cstdint>

#include "core/problem.h"

namespace tadwise {

struct CountSummary {
  int64_t total;  // saturates, and means nothing if a count is negative
  bool any_negative;
};

CountSummary summarize(const IntegerList& counts, int64_t first, int64_t end);

// Copies counts `first` to `end`. A u64 past the highest i64 comes out negative.
void read_counts(const IntegerList& counts, int64_t first, int64_t end, int64_t* values);

inline int64_t count_at(const IntegerList& counts, int64_t index) {
  int64_t value = 0;
  read_counts(counts, index, index + 1, &value);
  return value;
}

// Fails if a count is negative, or if they do not add up to their total.
void check_host_counts(const Counts& counts);

// Fails at the first offset that is below the one before it, or outside 0 to `extent`.
void check_offsets(const IntegerList& offsets, int64_t extent);

}  // namespace tadwise
