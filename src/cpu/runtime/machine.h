// What the host offers.
#pragma once

#include <cstdint>
#include <string>

namespace tadwise::cpu {

// The cores that this process may use, by its affinity and its cgroup's quota.
int usable_cores();
int64_t last_level_cache_bytes();
// Whether a core writes a large output faster past the cache than through it.
bool has_fast_non_temporal_stores();
std::string processor_name();

}  // namespace tadwise::cpu
