#include "cuda/runtime/pinned.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace tadwise::cuda {
namespace {

// A caller that is this many uploads ahead of the GPU waits for the first.
constexpr size_t kMostBuffers = 64;
constexpr size_t kPageBytes = 4096;

}  // namespace

PinnedMemory::~PinnedMemory() {
  release_in(context_, [&](const ContextScope& api) {
    for (const Buffer& buffer : buffers_) {
      if (buffer.last_use == nullptr) continue;
      api->cuEventSynchronize(buffer.last_use);
      api->cuEventDestroy(buffer.last_use);
      api->cuMemFreeHost(buffer.data);
    }
    for (void* page : fault_pages_) api->cuMemFreeHost(page);
  });
}

PinnedMemory::Buffer& PinnedMemory::idle_buffer(size_t bytes) {
  const Driver& api = driver();
  const bool oldest_is_idle =
      !buffers_.empty() && api.cuEventQuery(buffers_.front().last_use) == CUDA_SUCCESS;
  if (oldest_is_idle || buffers_.size() == kMostBuffers) {
    buffers_.splice(buffers_.end(), buffers_, buffers_.begin());
    check(api.cuEventSynchronize(buffers_.back().last_use), "waiting for an upload");
  } else {
    std::list<Buffer> added(1);
    check(api.cuEventCreate(&added.back().last_use, CU_EVENT_DISABLE_TIMING), "creating an event");
    buffers_.splice(buffers_.end(), added);
  }
  Buffer& buffer = buffers_.back();
  if (buffer.bytes < bytes) {
    const size_t grown = std::max(std::bit_ceil(bytes), kPageBytes);
    void* data = nullptr;
    check(api.cuMemHostAlloc(&data, grown, 0), "allocating pinned memory");
    if (buffer.data != nullptr) api.cuMemFreeHost(buffer.data);
    buffer = {data, grown, buffer.last_use};
  }
  return buffer;
}

void PinnedMemory::upload(CUstream stream, std::byte* device, const std::byte* host, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const Buffer& buffer = idle_buffer(bytes);
  std::memcpy(buffer.data, host, bytes);
  check(driver().cuMemcpyHtoDAsync(device_pointer(device), buffer.data, bytes, stream),
        "uploading");
  check(driver().cuEventRecord(buffer.last_use, stream), "recording an event");
}

tw::Faults* PinnedMemory::take_faults() {
  constexpr size_t kPerPage = kPageBytes / sizeof(tw::Faults);
  const std::scoped_lock lock(mutex_);
  if (free_faults_.empty()) {
    fault_pages_.reserve(fault_pages_.size() + 1);
    free_faults_.reserve((fault_pages_.size() + 1) * kPerPage);
    void* page = nullptr;
    check(driver().cuMemHostAlloc(&page, kPageBytes, CU_MEMHOSTALLOC_DEVICEMAP),
          "allocating pinned memory");
    fault_pages_.push_back(page);
    for (size_t index = 0; index < kPerPage; ++index)
      free_faults_.push_back(static_cast<tw::Faults*>(page) + index);
  }
  tw::Faults* faults = free_faults_.back();
  free_faults_.pop_back();
  *faults = {};
  return faults;
}

void PinnedMemory::give_back(tw::Faults* faults) noexcept {
  const std::scoped_lock lock(mutex_);
  free_faults_.push_back(faults);  // within the capacity reserved
}

}  // namespace tadwise::cuda
