// Host memory that the GPU reaches, for one handle. Its methods need the context to be current.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "cuda/kernels/base/parameters.h"
#include "cuda/runtime/driver.h"

namespace tadwise::cuda {

class PinnedMemory {
 public:
  explicit PinnedMemory(CUcontext context) : context_(context) {}
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory();

  // Queues a copy by way of a pinned buffer, so that it neither waits nor reads `host` later.
  void upload(CUstream stream, std::byte* device, const std::byte* host, size_t bytes);

  // A zeroed record. Only one that no kernel can still write may be given back.
  tw::Faults* take_faults();
  void give_back(tw::Faults* faults) noexcept;

 private:
  struct Buffer {
    void* data = nullptr;
    size_t bytes = 0;
    CUevent last_use = nullptr;
  };

  Buffer& idle_buffer(size_t bytes);

  CUcontext context_;
  std::mutex mutex_;
  std::list<Buffer> buffers_;  // the longest unused first
  std::vector<void*> fault_pages_;
  std::vector<tw::Faults*> free_faults_;
};

}  // namespace tadwise::cuda
