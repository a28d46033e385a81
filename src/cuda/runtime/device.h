#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "core/backend.h"
#include "cuda/runtime/kernel_cache.h"
#include "cuda/runtime/memory_pool.h"
#include "cuda/runtime/pinned.h"

namespace tadwise::cuda {

class CudaDevice final : public Device {
 public:
  // What the "isa" key chooses.
  struct Profile {
    DeviceProperties properties;
    Target target;
  };

  explicit CudaDevice(int32_t id);

  std::unique_ptr<Stream> create_stream() override;
  std::unique_ptr<Stream> wrap_stream(void* native) override;
  std::unique_ptr<Event> create_event() override;
  void release_when_idle(void* data, int32_t memory_type) override;

  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] const Profile& profile() const { return *profile_.load(); }
  MemoryPool& pool() { return pool_; }
  KernelCache& kernels() { return kernels_; }
  PinnedMemory& pinned() { return pinned_; }
  // A CPU stream with this handle's thread count.
  Stream& host_stream();

 private:
  void check_usable(CUstream native) const;
  void set_isa(std::string_view isa) override;
  [[nodiscard]] std::string isa() const override;
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] int64_t kernels_compiled() const override { return kernels_.compiled_count(); }

  CUdevice device_;
  CUcontext context_;
  std::vector<Profile> profiles_;  // the hardware's own first
  std::atomic<const Profile*> profile_;
  MemoryPool pool_;  // before the kernels, so that it outlasts their work
  KernelCache kernels_;
  PinnedMemory pinned_;
  std::mutex host_stream_mutex_;
  std::unique_ptr<Stream> host_stream_;  // made at its first use, since that reads system files
};

// Takes over `native` if it `owns` it.
std::unique_ptr<Stream> make_stream(std::shared_ptr<CudaDevice> device, CUstream native, bool owns);

}  // namespace tadwise::cuda
