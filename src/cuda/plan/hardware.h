// What the planners know of a GPU.
#pragma once

#include <cstdint>

namespace tadwise::cuda {

struct DeviceProperties {
  int arch;  // 90 for sm_90; lower than the hardware's when the "isa" key says so
  int sm_count;
  int threads_per_sm;
  int shared_per_block;  // bytes, with the opt-in
  int max_cluster;       // blocks; 1 before sm_90
  int64_t index_limit;   // counts and offsets below it are computed in 32 bits: the largest grid
  // Whether the problem is one of a list. It can then share a launch with those that get the same
  // kernel, which matters more to a small one than a kernel that fits it closely.
  bool is_for_list = false;

  // How many threads can be resident at once.
  [[nodiscard]] int64_t threads() const { return int64_t{sm_count} * threads_per_sm; }
};

// These hold for every GPU that is supported.
inline constexpr int kWarpLanes = 32;
inline constexpr int kMostBlockThreads = 1024;
inline constexpr int kVectorBytes = 16;  // the widest access that a thread can make
inline constexpr int kSectorBytes = 32;  // the least that the caches move
inline constexpr int kLineBytes = 128;   // what the caches keep together
inline constexpr int kRegistersPerSm = 65536;
inline constexpr int kMostThreadRegisters = 255;
inline constexpr int kReservedSharedBytes = 1024;  // that the driver takes for each block

}  // namespace tadwise::cuda
