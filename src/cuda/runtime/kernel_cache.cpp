#include "cuda/runtime/kernel_cache.h"

#include "core/threads.h"
#include "cuda/codegen/source.h"
#include "cuda/runtime/disk_cache.h"

namespace tadwise::cuda {

LoadedKernel::LoadedKernel(CUcontext context, const std::string& image, const char* name,
                           const DeviceProperties& device)
    : context_(context) {
  const ContextScope api(context_);
  check(api->cuModuleLoadData(&module_, image.c_str()), "loading a kernel");
  CUresult result = api->cuModuleGetFunction(&function_, module_, name);
  if (result == CUDA_SUCCESS) {
    result = api->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     device.shared_per_block);
  }
  if (result != CUDA_SUCCESS) api->cuModuleUnload(module_);
  check(result, "preparing a kernel");
  // If a GPU refuses clusters past 8 blocks, its driver also says that no such cluster fits.
  if (device.max_cluster > 8)
    api->cuFuncSetAttribute(function_, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
}

// The driver waits for launches that are still queued.
LoadedKernel::~LoadedKernel() {
  release_in(context_, [&](const ContextScope& api) { api->cuModuleUnload(module_); });
}

std::shared_ptr<const LoadedKernel> KernelCache::find(std::string_view key, int arch,
                                                      bool is_captured) {
  const std::scoped_lock lock(entries_mutex_);
  Entries& entries = entries_by_arch_[arch];
  const auto found = entries.find(key);
  if (found == entries.end()) return nullptr;
  found->second.last_use = ++clock_;
  found->second.is_captured |= is_captured;
  return found->second.kernel;
}

std::string KernelCache::image_of(const KernelSpec& kernel, Target target, CallReport& report) {
  const std::string source = generate_source(kernel);
  const std::string identity = compiler_.identity(source, target);
  const DiskCache disk(owner_.cache_dir());
  if (auto image = disk.find(identity)) return std::move(*image);
  std::string image;
  run_on_large_stack([&] { image = compiler_.compile(source, target); });
  ++compiled_count_;
  ++report.kernels_compiled;
  disk.store(identity, image);
  return image;
}

std::shared_ptr<const LoadedKernel> KernelCache::evict_oldest(Entries& entries) {
  auto oldest = entries.end();
  size_t evictable = 0;
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    if (entry->second.is_captured) continue;
    if (evictable++ == 0 || entry->second.last_use < oldest->second.last_use) oldest = entry;
  }
  return evictable > kCapacity ? std::move(entries.extract(oldest).mapped().kernel) : nullptr;
}

std::shared_ptr<const LoadedKernel> KernelCache::get(const KernelSpec& kernel, Target target,
                                                     const DeviceProperties& device,
                                                     bool is_captured, CallReport& report) {
  const KernelKey key(kernel);
  if (auto loaded = find(key.bytes(), target.arch, is_captured)) return loaded;
  const std::scoped_lock loading(loading_mutex_);
  if (auto loaded = find(key.bytes(), target.arch, is_captured)) return loaded;

  const std::string image = image_of(kernel, target, report);
  std::shared_ptr<const LoadedKernel> loaded;
  const auto load = [&] {
    loaded =
        std::make_shared<const LoadedKernel>(context_, image, kernel.family().kernel_name, device);
  };
  // To load PTX the driver runs a compiler of its own, which needs a large stack as NVRTC does.
  if (target.is_ptx) {
    run_on_large_stack(load);
  } else {
    load();
  }
  std::shared_ptr<const LoadedKernel> evicted;  // unloaded after the lock is let go
  const std::scoped_lock lock(entries_mutex_);
  Entries& entries = entries_by_arch_[target.arch];
  entries.emplace(key.bytes(), Entry{loaded, ++clock_, is_captured});
  if (!is_captured) evicted = evict_oldest(entries);
  return loaded;
}

}  // namespace tadwise::cuda
