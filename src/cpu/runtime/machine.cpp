#include "cpu/runtime/machine.h"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cpu/runtime/system_files.h"
#include "cpu/simd/interface/kernels.h"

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

// The rest of the line that follows `label`.
std::string value_after(const std::string& text, std::string_view label) {
  const size_t found = text.find(label);
  if (found == std::string::npos) return "";
  const size_t start = found + label.size();
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace

int usable_cores() {
  cpu_set_t allowed;
  const int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? CPU_COUNT(&allowed)
                            : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::max<int64_t>(std::min(cores, cores_in_cgroups()), 1));
}

int64_t last_level_cache_bytes() {
  const int64_t kibibytes =
      std::atoll(read_file("/sys/devices/system/cpu/cpu0/cache/index3/size").c_str());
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
  // The file has an entry for every core, and the first one has the name.
  const std::string name = value_after(read_file("/proc/cpuinfo", 4096), "model name\t: ");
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
