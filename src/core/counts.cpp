#include "core/counts.h"

#include <algorithm>
#include <type_traits>

#include "core/dispatch.h"
#include "core/out_of_range.h"

namespace tadwise {
namespace {

// Calls `visit` with each count, as its own type.
template <class Visit>
void for_each_count(const IntegerList& counts, int64_t first, int64_t end, Visit visit) {
  with_stored_type(counts.dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const T* values = reinterpret_cast<const T*>(counts.data);
      const int64_t stride = counts.stride;
      if (stride == 1) {
        for (int64_t index = first; index < end; ++index) visit(values[index]);
      } else {
        for (int64_t index = first; index < end; ++index) visit(values[index * stride]);
      }
    }
  });
}

}  // namespace

CountSummary summarize(const IntegerList& counts, int64_t first, int64_t end) {
  // A run's halves are summed apart, so that nothing overflows and the loop is vectorised.
  constexpr int64_t kRun = int64_t{1} << 24;
  const bool all_alike = counts.stride == 0 && end > first;
  const int64_t copies = all_alike ? end - first : 1;
  if (all_alike) end = first + 1;
  __uint128_t total = 0;
  uint64_t any_bits = 0;
  for (; first < end; first += kRun) {
    uint64_t low = 0;
    uint64_t high = 0;
    for_each_count(counts, first, std::min(end, first + kRun), [&](auto count) {
      const auto bits = static_cast<uint64_t>(count);
      low += bits & 0xFFFFFFFF;
      high += bits >> 32;
      any_bits |= bits;
    });
    total += (__uint128_t{high} << 32) + low;
  }
  return {static_cast<int64_t>(std::min<__uint128_t>(total * copies, INT64_MAX)),
          is_signed(counts.dtype) && any_bits >> 63 != 0};
}

void read_counts(const IntegerList& counts, int64_t first, int64_t end, int64_t* values) {
  for_each_count(counts, first, end, [&](auto count) { *values++ = static_cast<int64_t>(count); });
}

void check_host_counts(const Counts& counts) {
  const CountSummary summary = summarize(counts, 0, counts.length);
  if (summary.any_negative) {
    int64_t index = 0;
    while (!summarize(counts, index, index + 1).any_negative) ++index;
    refuse("counts[", index, "] is negative: ", count_at(counts, index));
  }
  if (summary.total != counts.total) {
    refuse("counts add up to ", summary.total == INT64_MAX ? "at least " : "", summary.total,
           ", but out has extent ", counts.total, " along the axis");
  }
}

void check_offsets(const IntegerList& offsets, int64_t extent) {
  int64_t previous = 0;
  for_each_count(offsets, 0, offsets.length, [&](auto stored) {
    const auto offset = static_cast<int64_t>(stored);
    if (offset < previous || offset > extent) fail_out_of_range(Checked::offset, offset, extent);
    previous = offset;
  });
}

}  // namespace tadwise
