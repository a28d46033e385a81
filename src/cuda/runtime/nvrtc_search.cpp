#include "cuda/runtime/nvrtc_search.h"

#include <dlfcn.h>
#include <glob.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "core/error.h"
#include "cuda/runtime/driver.h"

namespace tadwise::cuda {
namespace {

constexpr int kOldestMajor = 12;

std::vector<std::string> matches_of(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string directory_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

// `name` is a path, or a file name for the loader to look up.
std::optional<NvrtcLibrary> try_to_open(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* get_version = handle != nullptr ? dlsym(handle, "nvrtcVersion") : nullptr;
  if (get_version == nullptr) return std::nullopt;
  // NVRTC asks the loader for its built-ins by name, which fails if its own folder is not on the
  // loader's path. That is so for a pip wheel, even one that the host has loaded for itself.
  if (Dl_info opened; dladdr(get_version, &opened) != 0) {
    for (const std::string& builtins :
         matches_of(directory_of(opened.dli_fname) + "/libnvrtc-builtins.so.*")) {
      dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
  }
  int major = 0;
  int minor = 0;
  reinterpret_cast<decltype(&nvrtcVersion)>(get_version)(&major, &minor);
  return NvrtcLibrary{handle, 1000 * major + 10 * minor};
}

std::vector<std::string> likely_directories() {
  std::vector<std::string> directories;
  const auto add_under = [&](const char* variable, const char* suffix) {
    if (const char* root = secure_getenv(variable)) directories.push_back(concat(root, suffix));
  };
  // In a Python package, the wheel's folder is a neighbour of our own.
  if (Dl_info self;
      dladdr(reinterpret_cast<void*>(&open_nvrtc), &self) != 0 && self.dli_fname[0] == '/') {
    directories.push_back(directory_of(self.dli_fname) + "/../nvidia/cu*/lib");
  }
  add_under("CUDA_HOME", "/lib*");
  add_under("CUDA_PATH", "/lib*");
  directories.insert(directories.end(),
                     {"/usr/local/cuda/lib*", "/usr/local/cuda-*/lib*", "/opt/cuda/lib*"});
  add_under("CONDA_PREFIX", "/lib");
  for (const char* prefix : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    add_under(prefix, "/lib/python3*/site-packages/nvidia/cu*/lib");
  }
  add_under("HOME", "/.local/lib/python3*/site-packages/nvidia/cu*/lib");
  directories.emplace_back("/usr/local/lib/python3*/*-packages/nvidia/cu*/lib");
  return directories;
}

// What to try, in order: the newest major version first.
std::vector<std::string> candidates(const std::vector<std::string>& directories, int newest_major,
                                    bool asks_loader) {
  std::vector<std::string> names;
  for (int major = newest_major; major >= kOldestMajor; --major) {
    const std::string name = concat("libnvrtc.so.", major);
    if (asks_loader) names.push_back(name);
    for (const std::string& directory : directories)
      std::ranges::copy(matches_of(concat(directory, '/', name)), std::back_inserter(names));
  }
  return names;
}

// Each major version of NVRTC has a wheel of its own.
std::string installation_advice(int driver_major) {
  const bool is_12 = driver_major == kOldestMajor;
  return concat("Install the CUDA ", driver_major, " Toolkit, or `pip install ",
                is_12 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc", "` (the extra 'tadwise[",
                is_12 ? "cuda12" : "cuda",
                "]'), or set TADWISE_NVRTC to the library or its folder.");
}

}  // namespace

NvrtcLibrary open_nvrtc(int driver_version) {
  const int driver_major = driver_version / 1000;
  const char* chosen = secure_getenv("TADWISE_NVRTC");
  const bool is_chosen = chosen != nullptr && chosen[0] != '\0';
  if (const auto library = is_chosen ? try_to_open(chosen) : std::nullopt) {
    if (library->version / 1000 <= driver_major) return *library;
    fail(TADWISE_NO_DEVICE, "TADWISE_NVRTC is NVRTC ", version_text(library->version),
         ", whose kernels this driver for CUDA ", version_text(driver_version), " cannot load. ",
         installation_advice(driver_major));
  }

  const std::vector<std::string> directories =
      is_chosen ? std::vector<std::string>{chosen} : likely_directories();
  std::optional<NvrtcLibrary> incomplete;
  for (const std::string& name : candidates(directories, driver_major, !is_chosen)) {
    const std::optional<NvrtcLibrary> library = try_to_open(name);
    if (library && library->version >= kOldestCompleteNvrtc) return *library;
    if (!incomplete) incomplete = library;
  }
  if (incomplete) return *incomplete;

  std::string places = is_chosen ? "TADWISE_NVRTC's place" : "the loader's path";
  for (const std::string& directory : directories) places += ", " + directory;
  fail(TADWISE_NO_DEVICE, "no NVRTC for this CUDA ", version_text(driver_version), " driver. ",
       installation_advice(driver_major), " Looked for libnvrtc.so.", driver_major,
       driver_major > kOldestMajor ? concat(" (or back to .", kOldestMajor, ")") : "", " in ",
       places);
}

}  // namespace tadwise::cuda
