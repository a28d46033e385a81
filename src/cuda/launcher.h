// The seam between the planners, which choose kernels and touch no CUDA API, and the runtime, which
// compiles, caches and launches them. Tests put a launcher of their own here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "core/problem.h"

namespace tadwise::cuda {

struct DeviceProperties {
  int arch;  // 90 for sm_90; lower than the hardware's when the "isa" key says so
  int sm_count;
  int threads_per_sm;
  int shared_per_block;  // bytes, with the opt-in
  int max_cluster;       // blocks; 1 before sm_90
  int64_t index_limit;   // counts and offsets below it are computed in 32 bits: the largest grid
};

// One instantiation of a kernel family.
class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  // Equal keys mean equal sources. It is what a warm call looks up.
  [[nodiscard]] virtual std::span<const std::byte> key() const = 0;
  // The extern "C" entry point, which takes one struct by value.
  [[nodiscard]] virtual const char* name() const = 0;
  // C++17 that includes files of kernels/ by their bare names.
  [[nodiscard]] virtual std::string source() const = 0;
};

struct LaunchShape {
  int64_t blocks = 1;  // grids and blocks are one-dimensional
  int threads = 1;
  int shared_bytes = 0;  // dynamic; the kernels have no static shared memory
  int cluster = 1;
  // Lets it start before the call's previous kernel ends (sm_90), since it waits for that itself.
  bool dependent = false;
};

// Lives for one call on one stream.
class Launcher {
 public:
  Launcher() = default;
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

  [[nodiscard]] virtual const DeviceProperties& device() const = 0;
  // Launches run in this order, and none starts before the planner has returned.
  virtual void launch(const Kernel& kernel, const LaunchShape& shape,
                      std::span<const std::byte> parameters) = 0;
  // Uninitialised, 256-byte aligned device memory, given back in stream order when the call ends.
  virtual std::byte* scratch(size_t bytes) = 0;
  // A copy of host memory in scratch. It does not wait for the GPU, nor read `host` after
  // returning.
  virtual std::byte* stage(const std::byte* host, size_t bytes) = 0;
  // The stream's word for bad counts, which a kernel sets to 1. It lives as long as the handle.
  virtual uint32_t* bad_counts_flag() = 0;
};

void run_map(Launcher& launcher, const Problem& problem);
void run_softmax(Launcher& launcher, const SoftmaxProblem& problem);
void run_reduce(Launcher& launcher, const ReduceProblem& problem);
void run_repeat(Launcher& launcher, const RepeatProblem& problem);
void run_check_counts(Launcher& launcher, const Counts& counts);

inline void run_problem(Launcher& launcher, AnyProblem any) {
  std::visit(Overloaded{[&](const Problem* problem) { run_map(launcher, *problem); },
                        [&](const SoftmaxProblem* problem) { run_softmax(launcher, *problem); },
                        [&](const ReduceProblem* problem) { run_reduce(launcher, *problem); },
                        [&](const RepeatProblem* problem) { run_repeat(launcher, *problem); },
                        [&](const Counts* counts) { run_check_counts(launcher, *counts); }},
             any);
}

}  // namespace tadwise::cuda
