// Allocations are registered, so that a free needs no stream and a wrong one is refused.
#include <map>
#include <mutex>
#include <shared_mutex>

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

// A free that waits for a GPU holds the mutex shared, so that no recording begins meanwhile.
struct HeldFrees {
  std::shared_mutex mutex;
  int holders = 0;
  Registry allocations;  // the process's mutex guards insertions
};

HeldFrees& held_frees() {
  static constinit Lazy<HeldFrees> held;
  return held.get([] { return std::make_unique<HeldFrees>(); });
}

void free_when_idle(Registry::node_type entry, HeldFrees& held) {
  const auto& [device, memory_type] = entry.mapped();
  if (memory_type == TADWISE_CPU) return device->release_when_idle(entry.key(), memory_type);
  const std::shared_lock no_new_holder(held.mutex);
  if (held.holders == 0) return device->release_when_idle(entry.key(), memory_type);
  const std::scoped_lock lock(process_mutex());
  held.allocations.insert(std::move(entry));
}

}  // namespace

bool FreesOnHold::hold() {
  HeldFrees& held = held_frees();
  const std::scoped_lock lock(held.mutex);
  if (is_holding_.exchange(true)) return false;
  ++held.holders;
  return true;
}

void FreesOnHold::let_go() noexcept {
  if (!is_holding_.exchange(false)) return;
  HeldFrees& held = held_frees();
  const std::scoped_lock lock(held.mutex);
  if (--held.holders > 0) return;
  for (const auto& entry : held.allocations) {
    const Allocation& allocation = entry.second;
    // The call that asked for this free has returned, so there is no one to tell of a failure.
    guarded("free", nullptr,
            [&] { allocation.device->release_when_idle(entry.first, allocation.memory_type); });
  }
  held.allocations.clear();
}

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
    HeldFrees& held = held_frees();
    std::unique_lock lock(process_mutex());
    auto entry = allocations.extract(data);
    lock.unlock();
    if (entry.empty()) refuse("data is not from tadwise_alloc, or is freed already");

    const auto& [device, memory_type] = entry.mapped();
    if (stream != nullptr && &stream->stream->device() == device.get()) {
      return stream->stream->release(data, memory_type);
    }
    free_when_idle(std::move(entry), held);
  });
}
