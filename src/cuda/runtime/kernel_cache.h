// The kernels that one handle has loaded.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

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

  using Kernel = std::shared_ptr<const LoadedKernel>;

  // Fills `kernels` with one for each spec. Each is found among the loaded ones, or else on disk,
  // or else compiled, side by side with the others. A kernel that a graph has captured stays for as
  // long as the handle does.
  void get(std::span<const KernelSpec> specs, Target target, const DeviceProperties& device,
           bool is_captured, CallReport& report, std::span<Kernel> kernels);

  [[nodiscard]] int64_t compiled_count() const { return compiled_count_; }

 private:
  static constexpr size_t kCapacity = 1024;
  static constexpr size_t kMostCompilers = 4;  // threads that compile at once

  struct Entry {
    Kernel kernel;
    uint64_t last_use;
    bool is_captured;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  bool find_loaded(std::span<const KernelSpec> specs, int arch, bool is_captured,
                   std::span<Kernel> kernels);
  std::vector<std::string> images_of(std::span<const KernelSpec* const> specs, Target target,
                                     CallReport& report);
  Kernel load(const KernelSpec& spec, const std::string& image, Target target,
              const DeviceProperties& device, bool is_captured);
  Kernel evict_oldest(Entries& entries);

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
