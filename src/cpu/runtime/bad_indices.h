// The indices out of range that a call has met. Threads may not throw, so they note them here, and
// the call fails afterwards. It names the lowest, which does not depend on the threads' timing.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <mutex>
#include <optional>

#include "core/out_of_range.h"

namespace tadwise::cpu {

struct BadIndex {
  int64_t index;
  int64_t extent;
  Checked what = Checked::gather_index;

  auto operator<=>(const BadIndex&) const = default;
};

inline void keep_lower(std::optional<BadIndex>& lowest, BadIndex other) {
  lowest = std::min(lowest.value_or(other), other);
}

class BadIndices {
 public:
  void note(BadIndex bad) {
    const std::lock_guard lock(mutex_);
    keep_lower(lowest_, bad);
  }

  // It forgets what it reports. It takes no lock, so call it only when no thread is at work.
  void fail_if_any() {
    if (!lowest_) return;
    const BadIndex bad = *lowest_;
    lowest_.reset();
    fail_out_of_range(bad.what, bad.index, bad.extent);
  }

 private:
  std::mutex mutex_;
  std::optional<BadIndex> lowest_;
};

}  // namespace tadwise::cpu
