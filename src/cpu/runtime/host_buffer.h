#pragma once

#include <sys/mman.h>

#include <cstdlib>

#include "core/backend.h"
#include "core/rounding.h"

namespace tadwise::cpu {

// Uninitialised memory that is freed with its owner.
class HostBuffer {
 public:
  // A large buffer is new to the process, and a fault for each small page would take as long as the
  // work on it. So it asks for huge pages, which the kernel is free to refuse.
  explicit HostBuffer(size_t bytes) : data_(allocate_host(bytes)) {
    constexpr int64_t kHugePageBytes = 2 << 20;
    const auto address = reinterpret_cast<int64_t>(data_);
    const int64_t skipped = round_up(address, kHugePageBytes) - address;
    const int64_t pages = (static_cast<int64_t>(bytes) - skipped) / kHugePageBytes;
    if (pages > 1) madvise(data_ + skipped, pages * kHugePageBytes, MADV_HUGEPAGE);
  }
  HostBuffer(const HostBuffer&) = delete;
  HostBuffer& operator=(const HostBuffer&) = delete;
  ~HostBuffer() { std::free(data_); }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_;
};

}  // namespace tadwise::cpu
