// Runs plans on one stream. It is the only code that launches a kernel.
#pragma once

#include <atomic>
#include <span>

#include "cuda/plan/plan.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/fault_record.h"
#include "cuda/runtime/graph.h"

namespace tadwise::cuda {

// It lives for one call, and keeps the GPU's context current meanwhile.
class Executor {
 public:
  // What an executor keeps from one call on a stream to the next.
  struct StreamState {
    Stream& stream;  // it gives the scratch memory
    CUstream native;
    FaultRecord faults;
    GraphRecording recording{};
    std::atomic<int> largest_cluster{0};  // 0 until a plan first wants a cluster
  };

  Executor(CudaDevice& gpu, StreamState& stream, CallReport& report);

  // Plans the problems for the clusters that this stream can run.
  Plan plan(std::span<const AnyProblem> problems);

  // The most blocks that a cluster may have on this stream. `problem` must be one that wants a
  // cluster, since the driver is asked about its kernel.
  int largest_cluster(AnyProblem problem);

  // Compiles and loads the plan's kernels, and launches nothing.
  void load_kernels(const Plan& plan);

  // Gets the plan's kernels and scratch memory, fills in its argument slots, and only then queues
  // its launches. So whatever can fail does so before the first write.
  void run(Plan& plan);

 private:
  void load(std::span<const KernelSpec> specs, std::span<KernelCache::Kernel> kernels);
  int largest_cluster(const Plan& plan);
  void upload(const IntegersUpload& upload, std::byte* scratch);
  [[nodiscard]] CUlaunchConfig config_of(const LaunchShape& shape) const;
  void queue(CUfunction function, const LaunchShape& shape, uint64_t* arguments) const;

  CudaDevice& gpu_;
  StreamState& stream_;
  CallReport& report_;
  ContextScope api_;
  const CudaDevice::Profile& profile_;
  bool is_captured_;
};

}  // namespace tadwise::cuda
