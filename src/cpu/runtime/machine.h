// What the host offers.
#pragma once

#include <cstdint>
#include <string>

namespace tadwise::cpu {

// The cores that this process may use, by its affinity and its cgroup's quota.
int usable_cores();

struct MemorySystem {
  int64_t cache_bytes;  // of the last level
  // What a thread may count on keeping in that cache, which it shares.
  int64_t cached_bytes_per_thread = 8 << 20;
  // Skylake, Cascade Lake and Cooper Lake Xeons write faster through the cache than past it.
  bool has_fast_non_temporal_stores = true;
  // They also gain if a whole block is prefetched at once. Later cores stall on such a burst, and
  // their own prefetchers keep up.
  bool gains_from_prefetch_bursts = false;
};
MemorySystem find_memory_system();

std::string processor_name();

}  // namespace tadwise::cpu
