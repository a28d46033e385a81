// What the host offers.
#pragma once

#include <cstdint>
#include <string>

namespace tadwise::cpu {

// The cores that this process may use, by its affinity and its cgroup's quota.
int usable_cores();

struct MemorySystem {
  int64_t cache_bytes;  // of the last level
  // Skylake, Cascade Lake and Cooper Lake Xeons write faster through the cache than past it.
  bool has_fast_non_temporal_stores = true;
  // Whether it pays to prefetch a whole block of a run at once. AMD's cores stall on such a burst,
  // and their own prefetcher keeps up with a run.
  bool gains_from_prefetch_bursts = true;
};
MemorySystem find_memory_system();

std::string processor_name();

}  // namespace tadwise::cpu
