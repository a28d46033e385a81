// A CUDA stream: its memory, its transfers and its waits. executor.cpp runs its kernels.
#include <cstdlib>

#include "core/error.h"
#include "core/out_of_range.h"
#include "cuda/runtime/device.h"
#include "cuda/runtime/executor.h"

namespace tadwise::cuda {
namespace {

class CudaStream final : public GpuStream {
 public:
  CudaStream(const std::shared_ptr<CudaDevice>& device, CUstream native, bool owns)
      : GpuStream(device),
        gpu_(*device),
        state_{native, FaultRecord(device->pinned())},
        owns_(owns) {}

  ~CudaStream() override {
    release_in(gpu_.context(), [&](const ContextScope& api) {
      state_.faults.give_back_if_unused();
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

  void begin_graph() override { fail(TADWISE_UNSUPPORTED, "not implemented"); }
  std::unique_ptr<ExecutableGraph> end_graph() override { return nullptr; }
  void launch(ExecutableGraph& /*graph*/, CallReport& /*report*/) override {}
  void record(Event& /*event*/) override {}
  std::unique_ptr<ProblemList> make_list() override {
    fail(TADWISE_UNSUPPORTED, "not implemented");
  }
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
    if (memory_type == 0)
      return is_capturing();  // a graph's own memory is not mapped until it runs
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
    wait_until_idle();
    const tw::Faults faults = state_.faults.take();
    if (faults.extent_plus_1 != 0)
      fail_out_of_range(Checked::gather_index, faults.index, faults.extent_plus_1 - 1);
    if (faults.bad_counts != 0) {
      refuse(
          "repeat_tads was given counts on the GPU that were negative, or that did not add up to ",
          "out's extent along the axis");
    }
  }

  void wait_for(Stream& other) override {
    auto* source = dynamic_cast<CudaStream*>(&other);
    if (source == nullptr || source == this) return;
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
    return gpu_.pool().allocate(bytes, state_.native);
  }

  void release_scratch(std::byte* data) noexcept override {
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
  CudaDevice& gpu_;
  Executor::StreamState state_;
  bool owns_;
};

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<CudaDevice> device, CUstream native,
                                    bool owns) {
  return std::make_unique<CudaStream>(device, native, owns);
}

}  // namespace tadwise::cuda
