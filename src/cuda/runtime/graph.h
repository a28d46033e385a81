// The graphs of tadwise_graph_begin. Each is a stream capture, and so may hold other libraries'
// launches too. A capture that the caller began with CUDA itself uses nothing here.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "core/graph_buffers.h"
#include "cuda/runtime/device.h"

namespace tadwise::cuda {

using SharedFaults = std::shared_ptr<tw::Faults>;

// The memory that a graph's launches refer to. Scratch memory from the pool would become nodes that
// allocate and free at every launch, and a stream's record of faults is not read when the graph
// runs on another stream. So a graph has both of its own.
class GraphResources {
 public:
  explicit GraphResources(std::shared_ptr<CudaDevice> gpu) : gpu_(std::move(gpu)) {}
  GraphResources(const GraphResources&) = delete;
  GraphResources& operator=(const GraphResources&) = delete;
  // If there is any such memory, it waits for the device, since a launch may still be using that.
  ~GraphResources();

  // A later call of the graph may get the memory that an earlier one has released.
  std::byte* allocate(size_t bytes);
  // Returns false for memory that is not the graph's.
  bool release(std::byte* data) noexcept;

  // Makes the record at its first use.
  tw::Faults* use_faults();
  // Null if no launch reports faults.
  [[nodiscard]] const SharedFaults& faults() const { return faults_; }

  void count_launch() { ++launches_; }
  [[nodiscard]] int64_t launches() const { return launches_; }

 private:
  std::shared_ptr<CudaDevice> gpu_;
  std::mutex mutex_;
  GraphBuffers buffers_;
  SharedFaults faults_;
  std::atomic<int64_t> launches_{0};
};

// The resources of the graph that a stream is recording, if it is. Asking takes no lock otherwise.
class GraphRecording {
 public:
  [[nodiscard]] std::shared_ptr<GraphResources> get() const;
  std::shared_ptr<GraphResources> exchange(std::shared_ptr<GraphResources> resources);

 private:
  std::atomic<bool> is_recording_{false};
  mutable std::mutex mutex_;
  std::shared_ptr<GraphResources> resources_;
};

class CudaGraph final : public ExecutableGraph {
 public:
  // Ends the stream's capture.
  CudaGraph(const std::shared_ptr<CudaDevice>& gpu, CUstream stream,
            std::shared_ptr<GraphResources> resources);
  ~CudaGraph() override;

  void launch(CUstream stream, CallReport& report);
  [[nodiscard]] const SharedFaults& faults() const { return resources_->faults(); }

 private:
  CUcontext context_;
  std::shared_ptr<GraphResources> resources_;
  std::mutex mutex_;  // CUDA's graphs are not thread-safe
  CUgraphExec native_ = nullptr;
};

// The records of faults of the graphs that a stream has launched since it was last synchronized.
class GraphFaults {
 public:
  struct Record {
    SharedFaults faults;
    uint64_t last_launch;
  };
  using Records = std::vector<Record>;

  // Notes a launch. It ignores null.
  void add(const SharedFaults& faults);
  Records launched_so_far();
  // Moves the faults of those launches, which have finished, into `found`.
  void take(const Records& finished, tw::Faults& found);

 private:
  std::mutex mutex_;
  Records records_;
  uint64_t launches_ = 0;
  tw::Faults of_destroyed_graphs_{};
};

}  // namespace tadwise::cuda
