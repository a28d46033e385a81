#include "cpu/machine.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cpu/kernels.h"

namespace tadwise::cpu {

namespace baseline {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

namespace {

std::string start_of_file(const std::string& path) {
  std::string text(4096, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return "";
  text.resize(std::max<ssize_t>(read(file, text.data(), text.size()), 0));
  close(file);
  return text;
}

// The rest of the line that follows `label`.
std::string value_after(const std::string& text, std::string_view label) {
  const size_t found = text.find(label);
  if (found == std::string::npos) return "";
  const size_t start = found + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

// From "quota period", where a quota of "max" or -1 means none.
int64_t cores_in_quota(const std::string& text) {
  char* rest = nullptr;
  const int64_t quota = std::strtoll(text.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  return quota > 0 && period > 0 ? (quota + period - 1) / period : INT32_MAX;
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                      ? CPU_COUNT(&allowed)
                      : sysconf(_SC_NPROCESSORS_ONLN);
  const std::string root = "/sys/fs/cgroup";
  cores = std::min(cores, cores_in_quota(start_of_file(root + "/cpu/cpu.cfs_quota_us") +
                                         start_of_file(root + "/cpu/cpu.cfs_period_us")));
  // In version 2, any group above ours may set a limit.
  for (std::string group = value_after(start_of_file("/proc/self/cgroup"), "0::");;) {
    cores = std::min(cores, cores_in_quota(start_of_file(root + group + "/cpu.max")));
    if (group.find('/') == std::string::npos) break;
    group.resize(group.rfind('/'));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t last_level_cache_bytes() {
  const int64_t kibibytes =
      std::atoll(start_of_file("/sys/devices/system/cpu/cpu0/cache/index3/size").c_str());
  return kibibytes > 0 ? kibibytes << 10 : int64_t{16} << 20;
}

bool streams_well() {
#if defined(__x86_64__)
  return !__builtin_cpu_is("skylake-avx512") && !__builtin_cpu_is("cascadelake") &&
         !__builtin_cpu_is("cooperlake");
#else
  return true;
#endif
}

std::string processor_name() {
  const std::string name = value_after(start_of_file("/proc/cpuinfo"), "model name\t: ");
  return name.empty() ? "CPU" : name;
}

#ifdef TADWISE_HAS_WIDE_ISAS
Isa best_isa() {
  // Every CPU with these has F16C too.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return Isa::baseline;
  }
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  return has_avx512 ? Isa::avx512 : Isa::avx2;
}

const Kernels& kernels_for(Isa isa) {
  return isa == Isa::avx512 ? avx512::kKernels
         : isa == Isa::avx2 ? avx2::kKernels
                            : baseline::kKernels;
}
#else
Isa best_isa() { return Isa::baseline; }
const Kernels& kernels_for(Isa /*isa*/) { return baseline::kKernels; }
#endif

void* find_vector_function(char abi, int lanes, int arity, const char* name, bool is_f32) {
  void* library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
  char symbol[64];
  std::snprintf(symbol, sizeof symbol, "_ZGV%cN%d%s_%s%s", abi, lanes, arity == 2 ? "vv" : "v",
                name, is_f32 ? "f" : "");
  return library == nullptr ? nullptr : dlsym(library, symbol);
}

}  // namespace tadwise::cpu
