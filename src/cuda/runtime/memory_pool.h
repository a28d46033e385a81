// One handle's GPU memory, allocated and freed in stream order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

#include "cuda/runtime/driver.h"

namespace tadwise::cuda {

// Some GPUs, such as those of a vGPU guest, have no memory pools. There it makes plain allocations,
// and a release waits for the stream.
class MemoryPool {
 public:
  MemoryPool(CUcontext context, CUdevice device, int32_t device_id);
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool();

  std::byte* allocate(size_t bytes, CUstream stream);
  void release(std::byte* data, CUstream stream);
  // For destructors: it releases the memory if the driver still can, and reports nothing.
  void release_quietly(std::byte* data, CUstream stream) noexcept {
    release_in(context_, [&](const ContextScope& /*api*/) { release(data, stream); });
  }

 private:
  CUcontext context_;
  CUmemoryPool native_ = nullptr;
  std::mutex mutex_;
  std::vector<std::byte*> captured_;  // plain allocations that a graph may still use
};

}  // namespace tadwise::cuda
