#include "cuda/runtime/nvrtc_search.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <span>
#include <vector>

#include "core/error.h"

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

// Opened by path, NVRTC finds its built-ins only if they are loaded already.
void* open_by_path(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  for (const std::string& builtins : matches_of(directory_of(path) + "/libnvrtc-builtins.so.*")) {
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  return library;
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

}  // namespace

void* open_nvrtc(int newest_major) {
  const char* chosen = secure_getenv("TADWISE_NVRTC");
  const bool is_chosen = chosen != nullptr && chosen[0] != '\0';
  if (void* library = is_chosen ? open_by_path(chosen) : nullptr) return library;
  const std::vector<std::string> directories =
      is_chosen ? std::vector<std::string>{chosen} : likely_directories();

  for (int major = newest_major; major >= kOldestMajor; --major) {
    const std::string name = concat("libnvrtc.so.", major);
    if (void* library = is_chosen ? nullptr : dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL))
      return library;
    for (const std::string& directory : directories) {
      for (const std::string& path : matches_of(concat(directory, '/', name))) {
        if (void* library = open_by_path(path)) return library;
      }
    }
  }
  std::string places = is_chosen ? "TADWISE_NVRTC's place" : "the loader's path";
  for (const std::string& directory : directories) places += ", " + directory;
  fail(TADWISE_NO_DEVICE, "no NVRTC. Install the CUDA Toolkit or `pip install nvidia-cuda-nvrtc`, ",
       "or set TADWISE_NVRTC to the library or its folder. Looked for libnvrtc.so.", newest_major,
       " (or back to .", kOldestMajor, ") in ", places);
}

}  // namespace tadwise::cuda
