#pragma once

namespace tadwise {

// A named NVTX range, from its construction to its destruction, which profilers such as Nsight
// Systems show. With no profiler attached, each end is a test of one pointer. A library that was
// built without NVTX's headers makes no ranges.
class ProfilerRange {
 public:
  explicit ProfilerRange(const char* name) noexcept;
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();
};

}  // namespace tadwise
