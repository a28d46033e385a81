// How a call treats the caches: whether it prefetches its inputs, and how it stores its outputs.
// This is decided once, from the bytes that the call moves.
#pragma once

#include "cpu/interpreter/computation.h"

namespace tadwise::cpu {

struct CacheTuning {
  // Inputs of more are read as if from memory. They may be in the last cache instead, but the loops
  // for memory lose nothing there.
  static constexpr int64_t kLargeBytes = 6 << 20;
  // An output is left in the cache, or stored past it, in regions of this size.
  static constexpr int kRegionBytes = 32 << 10;
};

// What a consumer knows of its traffic that the layout does not show.
struct Traffic {
  int64_t work;
  // False if the outputs are too small to matter, or will soon be read again.
  bool may_bypass_cache = true;
  // A repeat reads only this fraction of the elements that its layout gives its input.
  double read_fraction = 1;
  double other_bytes_read = 0;
  double other_bytes_written = 0;
};

struct CachePolicy {
  bool from_memory = false;  // as in Block
  bool is_large = false;     // as in Block
  // Whether the next block of an input is prefetched even if no loop can do that as it goes.
  bool prefetches_in_bursts = false;
  // For a block that is one run of consecutive elements in its output.
  StoreMode run_mode = StoreMode::cached;
  // For a block whose rows lie apart in its output.
  StoreMode row_mode = StoreMode::cached;
  // So many regions in 2^32 are stored through the cache in spite of a non-temporal mode.
  uint32_t cached_regions = 0;

  [[nodiscard]] bool has_non_temporal_stores() const { return row_mode == StoreMode::non_temporal; }

  // What `run_mode` or `row_mode` comes to at one address. A hash scatters the cached regions among
  // the others, so that both kinds of store are under way at once.
  [[nodiscard]] StoreMode mode_at(StoreMode mode, const std::byte* address) const {
    if (mode != StoreMode::non_temporal) return mode;
    const auto region =
        static_cast<uint32_t>(reinterpret_cast<uintptr_t>(address) / CacheTuning::kRegionBytes);
    return region * 0x9E3779B9U < cached_regions ? StoreMode::cached : mode;
  }
};

CachePolicy choose_cache_policy(const Target& target, const Computation& computation,
                                const Traffic& traffic);

}  // namespace tadwise::cpu
