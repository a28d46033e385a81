#include "cuda/runtime/memory_pool.h"

#include "core/error.h"

namespace tadwise::cuda {
namespace {

// What the pool keeps for the next call, and does not give back to the driver.
constexpr uint64_t kKeptPoolBytes = uint64_t{256} << 20;

}  // namespace

MemoryPool::MemoryPool(CUcontext context, CUdevice device, int32_t device_id) : context_(context) {
  const ContextScope api(context_);
  if (attribute_of(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) return;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, device_id};
  const CUresult result = api->cuMemPoolCreate(&native_, &properties);
  if (result == CUDA_ERROR_NOT_SUPPORTED) return;
  check(result, "creating a memory pool");
  uint64_t kept = kKeptPoolBytes;
  api->cuMemPoolSetAttribute(native_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
}

// Driver 580 can crash, on a thread of its own, if a pool goes while its frees are queued.
MemoryPool::~MemoryPool() {
  release_in(context_, [&](const ContextScope& api) {
    api.wait_for_device();
    if (native_ != nullptr) api->cuMemPoolDestroy(native_);
    for (std::byte* data : captured_) api->cuMemFree(device_pointer(data));
  });
}

std::byte* MemoryPool::allocate(size_t bytes, CUstream stream) {
  const ContextScope api(context_);
  CUdeviceptr data = 0;
  const CUresult result = native_ != nullptr
                              ? api->cuMemAllocFromPoolAsync(&data, bytes, native_, stream)
                              : api->cuMemAlloc(&data, bytes);
  if (result != CUDA_SUCCESS)
    check(result, concat("allocating ", bytes, " bytes on the GPU").c_str());
  return reinterpret_cast<std::byte*>(data);
}

void MemoryPool::release(std::byte* data, CUstream stream) {
  const ContextScope api(context_);
  if (native_ != nullptr)
    return check(api->cuMemFreeAsync(device_pointer(data), stream), "freeing memory");
  if (api.is_capturing(stream)) {
    const std::scoped_lock lock(mutex_);
    return captured_.push_back(data);
  }
  const CUresult waited = api->cuStreamSynchronize(stream);
  check(api->cuMemFree(device_pointer(data)), "freeing memory");
  check(waited, "waiting for the stream");
}

}  // namespace tadwise::cuda
