// Allocations are registered, so that a free needs no stream and a wrong one is refused.
#include <map>
#include <mutex>

#include "abi/boundary.h"
#include "core/lazy.h"
#include "core/process.h"

using namespace tadwise;

namespace {

struct Allocation {
  std::shared_ptr<Device> device;
  int32_t memory_type;
};
using Registry = std::map<void*, Allocation>;

Registry& registry() {
  static constinit Lazy<Registry> allocations;
  return allocations.get([] { return std::make_unique<Registry>(); });
}

constexpr const char* kNoMemoryCalls = "memory cannot be allocated or freed";

}  // namespace

TADWISE_EXPORT tadwise_status tadwise_alloc(tadwise_stream* stream, int32_t device_type,
                                            size_t bytes, void** data, tadwise_error* error) {
  return guarded("alloc", error, [&] {
    required(data, "data") = nullptr;
    Stream& owner = stream_of(stream);
    const bool needs_gpu = device_type == TADWISE_CUDA || device_type == TADWISE_CUDA_HOST ||
                           device_type == TADWISE_CUDA_MANAGED;
    if (!needs_gpu && device_type != TADWISE_CPU) refuse("unknown device_type ", device_type);
    if (needs_gpu && owner.device().type() != TADWISE_CUDA) {
      refuse("device_type ", device_type, " needs a CUDA stream, but this is the CPU's");
    }
    refuse_under_capture(owner, kNoMemoryCalls);
    if (bytes == 0) return;
    if (bytes > size_t{1} << 56) fail(TADWISE_OUT_OF_MEMORY, "no machine has ", bytes, " bytes");

    // The entry is made first, so that nothing can fail once the memory is there.
    Registry& allocations = registry();
    auto entry =
        Registry{{nullptr, {owner.device().shared_from_this(), device_type}}}.extract(nullptr);
    *data = entry.key() = owner.allocate(device_type, bytes);
    const std::scoped_lock lock(process_mutex());
    allocations.insert(std::move(entry));
  });
}

TADWISE_EXPORT tadwise_status tadwise_free(tadwise_stream* stream, void* data,
                                           tadwise_error* error) {
  return guarded("free", error, [&] {
    if (data == nullptr) return;
    if (stream != nullptr) refuse_under_capture(*stream->stream, kNoMemoryCalls);
    Registry& allocations = registry();
    std::unique_lock lock(process_mutex());
    const auto entry = allocations.extract(data);
    lock.unlock();
    if (entry.empty()) refuse("data is not from tadwise_alloc, or is freed already");

    const auto& [device, memory_type] = entry.mapped();
    if (stream != nullptr && &stream->stream->device() == device.get()) {
      return stream->stream->release(data, memory_type);
    }
    device->release_when_idle(data, memory_type);
  });
}
