// A CUDA stream: its memory, its transfers, its waits and its graphs. executor.cpp runs its
// kernels.
#include <cstdlib>

#include "core/error.h"
#include "cuda/plan/list.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/event.h"
#include "cuda/runtime/executor.h"

namespace tadwise::cuda {
namespace {

class CudaProblemList final : public ProblemList {
 public:
  CudaProblemList(CudaDevice& gpu, Executor::StreamState& stream) : gpu_(gpu), stream_(stream) {}

  void add(std::span<const AnyProblem> problems) override {
    planner_.add(problems, stream_.largest_cluster);
  }

  void run(CallReport& report) override {
    Plan plan = planner_.merged_plan();
    Executor(gpu_, stream_, report).run(plan);
  }

 private:
  CudaDevice& gpu_;
  Executor::StreamState& stream_;
  ListPlanner planner_{gpu_.profile().properties};
};

class CudaStream final : public GpuStream {
 public:
  CudaStream(const std::shared_ptr<CudaDevice>& device, CUstream native, bool owns)
      : GpuStream(device),
        gpu_(*device),
        state_{*this, native, FaultRecord(device->pinned())},
        owns_(owns) {}

  ~CudaStream() override {
    release_in(gpu_.context(), [&](const ContextScope& api) {
      state_.faults.give_back_if_unused();
      if (CUgraph discarded = nullptr;
          state_.recording.get() &&
          api->cuStreamEndCapture(state_.native, &discarded) == CUDA_SUCCESS)
        api->cuGraphDestroy(discarded);
      if (owns_) api->cuStreamDestroy(state_.native);
    });
  }

  void run(std::span<const AnyProblem> problems, CallReport& report) override {
    Executor executor(gpu_, state_, report);
    Plan plan = executor.plan(problems);
    executor.run(plan);
  }

  void load_kernels(AnyProblem problem, CallReport& report) override {
    Executor executor(gpu_, state_, report);
    executor.load_kernels(executor.plan({&problem, 1}));
  }

  // A row that needs a cluster may fit the largest that the GPU has, but not this stream's.
  bool can_fuse(const RowsProblem& problem) override {
    DeviceProperties device = gpu_.profile().properties;
    const int cluster = cluster_for_rows(device, problem);
    if (cluster <= 1) return cluster == 1;
    CallReport uncounted;
    device.max_cluster = Executor(gpu_, state_, uncounted).largest_cluster(&problem);
    return cluster <= device.max_cluster || cluster_for_rows(device, problem) > 0;
  }

  std::unique_ptr<ProblemList> make_list() override {
    return std::make_unique<CudaProblemList>(gpu_, state_);
  }

  // In the relaxed mode, a capture may end on another thread, and forbids nothing to other streams.
  void begin_graph() override {
    const ContextScope api(gpu_.context());
    auto resources = std::make_shared<GraphResources>(shared_gpu());
    const CUresult result =
        api->cuStreamBeginCapture(state_.native, CU_STREAM_CAPTURE_MODE_RELAXED);
    if (result == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED) {
      fail(TADWISE_UNSUPPORTED, "CUDA's legacy default stream cannot record a graph; ",
           "record on a stream from tadwise_stream_create, and launch on any");
    }
    check(result, "beginning a capture");
    state_.recording.exchange(std::move(resources));
  }

  std::unique_ptr<ExecutableGraph> end_graph() override {
    std::shared_ptr<GraphResources> resources = state_.recording.exchange(nullptr);
    if (!resources) return nullptr;
    return std::make_unique<CudaGraph>(shared_gpu(), state_.native, std::move(resources));
  }

  void launch(ExecutableGraph& recorded, CallReport& report) override {
    auto& graph = static_cast<CudaGraph&>(recorded);
    graph.launch(state_.native, report);
    graph_faults_.add(graph.faults());
  }

  void record(Event& event) override { static_cast<CudaEvent&>(event).record(state_.native); }

  Stream& host_stream() override { return gpu_.host_stream(); }

  bool reaches(const std::byte* first, const std::byte* last) override {
    CUpointer_attribute wanted[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                    CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                    CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned memory_type = 0;
    CUdeviceptr start = 0;
    size_t size = 0;
    void* values[] = {&memory_type, &start, &size};
    driver().cuPointerGetAttributes(3, wanted, values, device_pointer(first));
    // Memory from the allocation nodes of a caller's own capture is not mapped until the graph
    // runs.
    if (memory_type == 0) return !state_.recording.get() && is_capturing();
    // Memory that an allocator grows in place is many ranges.
    return device_pointer(last) < start + size || (first != last && reaches(last, last));
  }

  bool is_capturing() override { return ContextScope(gpu_.context()).is_capturing(state_.native); }
  [[nodiscard]] void* native() const override { return state_.native; }

  void wait_until_idle() override {
    const ContextScope api(gpu_.context());
    if (api.is_capturing(state_.native))
      fail(TADWISE_UNSUPPORTED, "a stream cannot be waited for under graph capture");
    state_.faults.finish_uses(
        [&] { check(api->cuStreamSynchronize(state_.native), "waiting for the stream"); });
  }

  void synchronize() override {
    const GraphFaults::Records of_graphs = graph_faults_.launched_so_far();
    wait_until_idle();
    tw::Faults faults{};
    state_.faults.take(faults);
    graph_faults_.take(of_graphs, faults);
    fail_if_any(faults);
  }

  void wait_for(Stream& other) override {
    auto* source = dynamic_cast<CudaStream*>(&other);
    if (source == nullptr || source == this) return;
    // CUDA would end the recording in error.
    if (state_.recording.get() && !source->is_capturing())
      fail(TADWISE_UNSUPPORTED, "a stream under graph capture cannot wait for one that is not");
    const ContextScope source_api(source->gpu_.context());
    CUevent event = nullptr;
    check(source_api->cuEventCreate(&event, CU_EVENT_DISABLE_TIMING), "creating an event");
    const std::unique_ptr<CUevent_st, decltype(source_api->cuEventDestroy)> owner(
        event, source_api->cuEventDestroy);
    check(source_api->cuEventRecord(event, source->state_.native), "recording an event");
    check(ContextScope(gpu_.context())->cuStreamWaitEvent(state_.native, event, 0),
          "waiting for an event");
  }

  void* allocate(int32_t memory_type, size_t bytes) override {
    if (memory_type == TADWISE_CPU) return allocate_host(bytes);
    if (memory_type == TADWISE_CUDA) return allocate_scratch(bytes);
    const ContextScope api(gpu_.context());
    void* data = nullptr;
    check(memory_type == TADWISE_CUDA_HOST
              ? api->cuMemHostAlloc(&data, bytes,
                                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)
              : api->cuMemAllocManaged(reinterpret_cast<CUdeviceptr*>(&data), bytes,
                                       CU_MEM_ATTACH_GLOBAL),
          "allocating host-visible memory");
    return data;
  }

  void release(void* data, int32_t memory_type) override {
    if (memory_type == TADWISE_CPU) return std::free(data);
    if (memory_type == TADWISE_CUDA)
      return gpu_.pool().release(static_cast<std::byte*>(data), state_.native);
    const ContextScope api(gpu_.context());
    wait_until_idle();
    check(memory_type == TADWISE_CUDA_HOST ? api->cuMemFreeHost(data)
                                           : api->cuMemFree(device_pointer(data)),
          "freeing memory");
  }

  std::byte* allocate_scratch(size_t bytes) override {
    if (const auto graph = state_.recording.get()) return graph->allocate(bytes);
    return gpu_.pool().allocate(bytes, state_.native);
  }

  void release_scratch(std::byte* data) noexcept override {
    if (const auto graph = state_.recording.get(); graph && graph->release(data)) return;
    gpu_.pool().release_quietly(data, state_.native);
  }

  // Memory that the caller pinned would be read later, hence the wait.
  void upload(std::byte* device, const std::byte* host, size_t bytes) override {
    check(ContextScope(gpu_.context())
              ->cuMemcpyHtoDAsync(device_pointer(device), host, bytes, state_.native),
          "uploading");
    wait_until_idle();
  }

  void download(std::byte* host, const std::byte* device, size_t bytes) override {
    check(ContextScope(gpu_.context())
              ->cuMemcpyDtoHAsync(host, device_pointer(device), bytes, state_.native),
          "downloading");
    wait_until_idle();
  }

 private:
  [[nodiscard]] std::shared_ptr<CudaDevice> shared_gpu() const {
    return std::static_pointer_cast<CudaDevice>(gpu_.shared_from_this());
  }

  CudaDevice& gpu_;
  Executor::StreamState state_;
  GraphFaults graph_faults_;
  bool owns_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<CudaDevice> device, CUstream native,
                                    bool owns) {
  return std::make_unique<CudaStream>(device, native, owns);
}

}  // namespace tadwise::cuda
