// Host memory that the GPU reaches, for one handle. Its methods need the context to be current.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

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

  // A zeroed word. Only one that no kernel can still write may be given back.
  uint32_t* take_flag();
  void give_back(uint32_t* flag) noexcept;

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
  std::vector<void*> flag_pages_;
  std::vector<uint32_t*> free_flags_;
};

}  // namespace tadwise::cuda
