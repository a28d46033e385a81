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

void KernelCache::get(std::span<const KernelSpec> specs, Target target,
                      const DeviceProperties& device, bool is_captured, CallReport& report,
                      std::span<Kernel> kernels) {
  if (find_loaded(specs, target.arch, is_captured, kernels)) return;
  const std::scoped_lock loading(loading_mutex_);
  if (find_loaded(specs, target.arch, is_captured, kernels)) return;

  // Two passes of one call may have the same kernel.
  std::vector<const KernelSpec*> missing;
  std::map<std::string, Kernel> by_key;
  const auto key_of = [](const KernelSpec& spec) { return std::string(KernelKey(spec).bytes()); };
  for (size_t at = 0; at < specs.size(); ++at) {
    if (!kernels[at] && by_key.try_emplace(key_of(specs[at])).second) missing.push_back(&specs[at]);
  }
  const std::vector<std::string> images = images_of(missing, target, report);
  for (size_t at = 0; at < missing.size(); ++at)
    by_key[key_of(*missing[at])] = load(*missing[at], images[at], target, device, is_captured);
  for (size_t at = 0; at < specs.size(); ++at) {
    if (!kernels[at]) kernels[at] = by_key[key_of(specs[at])];
  }
}

// Fills in the kernels that are loaded, and returns whether that is all of them.
bool KernelCache::find_loaded(std::span<const KernelSpec> specs, int arch, bool is_captured,
                              std::span<Kernel> kernels) {
  bool has_all = true;
  for (size_t at = 0; at < specs.size(); ++at) {
    const KernelKey key(specs[at]);
    const std::scoped_lock lock(entries_mutex_);
    Entries& entries = entries_by_arch_[arch];
    const auto found = entries.find(key.bytes());
    if (found == entries.end()) {
      has_all = false;
      continue;
    }
    found->second.last_use = ++clock_;
    found->second.is_captured |= is_captured;
    kernels[at] = found->second.kernel;
  }
  return has_all;
}

std::vector<std::string> KernelCache::images_of(std::span<const KernelSpec* const> specs,
                                                Target target, CallReport& report) {
  const DiskCache disk(owner_.cache_dir());
  std::vector<std::string> images(specs.size());
  std::vector<std::pair<size_t, std::string>> sources;  // of the images that are not on disk
  for (size_t at = 0; at < specs.size(); ++at) {
    std::string source = generate_source(*specs[at]);
    if (auto image = disk.find(compiler_.identity(source, target))) {
      images[at] = std::move(*image);
    } else {
      sources.emplace_back(at, std::move(source));
    }
  }
  run_on_large_stacks(sources.size(), kMostCompilers, [&](size_t task) {
    images[sources[task].first] = compiler_.compile(sources[task].second, target);
  });
  for (const auto& [at, source] : sources) {
    ++compiled_count_;
    ++report.kernels_compiled;
    disk.store(compiler_.identity(source, target), images[at]);
  }
  return images;
}

KernelCache::Kernel KernelCache::load(const KernelSpec& spec, const std::string& image,
                                      Target target, const DeviceProperties& device,
                                      bool is_captured) {
  Kernel loaded;
  const auto load_image = [&](size_t /*task*/) {
    loaded =
        std::make_shared<const LoadedKernel>(context_, image, spec.family().kernel_name, device);
  };
  // To load PTX the driver runs a compiler of its own, which needs a large stack as NVRTC does.
  if (target.is_ptx) {
    run_on_large_stacks(1, 1, load_image);
  } else {
    load_image(0);
  }
  Kernel evicted;  // unloaded after the lock is let go
  const std::scoped_lock lock(entries_mutex_);
  Entries& entries = entries_by_arch_[target.arch];
  entries.emplace(KernelKey(spec).bytes(), Entry{loaded, ++clock_, is_captured});
  if (!is_captured) evicted = evict_oldest(entries);
  return loaded;
}

KernelCache::Kernel KernelCache::evict_oldest(Entries& entries) {
  auto oldest = entries.end();
  size_t evictable = 0;
  for (auto entry = entries.begin(); entry != entries.end(); ++entry) {
    if (entry->second.is_captured) continue;
    if (evictable++ == 0 || entry->second.last_use < oldest->second.last_use) oldest = entry;
  }
  return evictable > kCapacity ? std::move(entries.extract(oldest).mapped().kernel) : nullptr;
}

}  // namespace tadwise::cuda
