// The kernels that one handle has loaded.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/backend.h"
#include "cuda/plan/kernel_spec.h"
#include "cuda/runtime/compiler.h"
#include "cuda/runtime/driver.h"

namespace tadwise::cuda {

class LoadedKernel {
 public:
  LoadedKernel(CUcontext context, const std::string& image, const char* name,
               const DeviceProperties& device);
  LoadedKernel(const LoadedKernel&) = delete;
  LoadedKernel& operator=(const LoadedKernel&) = delete;
  ~LoadedKernel();

  [[nodiscard]] CUfunction function() const { return function_; }

 private:
  CUcontext context_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

class KernelCache {
 public:
  KernelCache(const Device& owner, CUcontext context, const Compiler& compiler)
      : owner_(owner), context_(context), compiler_(compiler) {}

  // Finds the kernel among the loaded ones, or else on disk, or else compiles it. A kernel that a
  // graph has captured stays for as long as the handle does.
  std::shared_ptr<const LoadedKernel> get(const KernelSpec& kernel, Target target,
                                          const DeviceProperties& device, bool is_captured,
                                          CallReport& report);

  [[nodiscard]] int64_t compiled_count() const { return compiled_count_; }

 private:
  static constexpr size_t kCapacity = 1024;

  struct Entry {
    std::shared_ptr<const LoadedKernel> kernel;
    uint64_t last_use;
    bool is_captured;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  std::shared_ptr<const LoadedKernel> find(std::string_view key, int arch, bool is_captured);
  std::string image_of(const KernelSpec& kernel, Target target, CallReport& report);
  std::shared_ptr<const LoadedKernel> evict_oldest(Entries& entries);

  const Device& owner_;
  CUcontext context_;
  const Compiler& compiler_;
  std::mutex loading_mutex_;  // so that threads that want one kernel compile it once
  std::mutex entries_mutex_;
  std::map<int, Entries> entries_by_arch_;
  uint64_t clock_ = 0;
  std::atomic<int64_t> compiled_count_{0};
};

}  // namespace tadwise::cuda
