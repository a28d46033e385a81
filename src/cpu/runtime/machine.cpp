#include "cpu/runtime/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "cpu/runtime/system_files.h"

namespace tadwise::cpu {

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

MemorySystem find_memory_system() {
  const int64_t kibibytes =
      std::atoll(read_file("/sys/devices/system/cpu/cpu0/cache/index3/size").c_str());
  MemorySystem memory{.cache_bytes = kibibytes > 0 ? kibibytes << 10 : int64_t{16} << 20};
#if defined(__x86_64__)
  if (__builtin_cpu_is("skylake-avx512") || __builtin_cpu_is("cascadelake") ||
      __builtin_cpu_is("cooperlake")) {
    memory.has_fast_non_temporal_stores = false;
    memory.gains_from_prefetch_bursts = true;
  }
  // Only a few cores share each of AMD's last-level caches.
  if (__builtin_cpu_is("amd")) memory.cached_bytes_per_thread *= 2;
#else
  // NEON has no store of one vector past the cache. Arm's server cores notice a stream of whole
  // lines, and then write it past the cache by themselves.
  memory.has_fast_non_temporal_stores = false;
#endif
  return memory;
}

std::string processor_name() {
  // The file has an entry for every core, and the first one has the name.
  const std::string name = value_after(read_file("/proc/cpuinfo", 4096), "model name\t: ");
  return name.empty() ? "CPU" : name;
}

}  // namespace tadwise::cpu
