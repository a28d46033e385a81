#include <cstdlib>

#include "core/error.h"
#include "cuda/runtime/device.h"

namespace tadwise::cuda {
namespace {

class CudaStream final : public GpuStream {
 public:
  CudaStream(const std::shared_ptr<CudaDevice>& device, CUstream native, bool owns)
      : GpuStream(device), gpu_(*device), native_(native), owns_(owns) {}

  ~CudaStream() override {
    release_in(gpu_.context(), [&](const ContextScope& api) {
      if (flag_ != nullptr && !flag_is_captured_ && flag_uses_ == flag_uses_finished_) {
        gpu_.pinned().give_back(flag_);
      }
      if (owns_) api->cuStreamDestroy(native_);
    });
  }

  void map(const Problem& problem) override { run(run_map, problem); }
  void softmax(const SoftmaxProblem& problem) override { run(run_softmax, problem); }
  void reduce(const ReduceProblem& problem) override { run(run_reduce, problem); }
  void repeat(const RepeatProblem& problem) override { run(run_repeat, problem); }
  void check_counts(const Counts& counts) override { run(run_check_counts, counts); }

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

  bool is_capturing() override { return is_capturing(ContextScope(gpu_.context())); }
  [[nodiscard]] void* native() const override { return native_; }

  void wait_until_idle() override {
    const ContextScope api(gpu_.context());
    if (is_capturing(api))
      fail(TADWISE_UNSUPPORTED, "a stream cannot be waited for under graph capture");
    const uint64_t flag_uses = flag_uses_;
    check(api->cuStreamSynchronize(native_), "waiting for the stream");
    flag_uses_finished_ = flag_uses;
  }

  void synchronize() override {
    wait_until_idle();
    uint32_t* flag = flag_;
    if (flag != nullptr && std::atomic_ref(*flag).exchange(0) != 0) {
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
    check(source_api->cuEventRecord(event, source->native_), "recording an event");
    check(ContextScope(gpu_.context())->cuStreamWaitEvent(native_, event, 0),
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
    const ContextScope api(gpu_.context());
    if (memory_type == TADWISE_CUDA) {
      return check(api->cuMemFreeAsync(device_pointer(data), native_), "freeing memory");
    }
    wait_until_idle();
    check(memory_type == TADWISE_CUDA_HOST ? api->cuMemFreeHost(data)
                                           : api->cuMemFree(device_pointer(data)),
          "freeing memory");
  }

  std::byte* allocate_scratch(size_t bytes) override {
    CUdeviceptr data = 0;
    const CUresult result =
        ContextScope(gpu_.context())->cuMemAllocFromPoolAsync(&data, bytes, gpu_.pool(), native_);
    if (result != CUDA_SUCCESS)
      check(result, concat("allocating ", bytes, " bytes on the GPU").c_str());
    return reinterpret_cast<std::byte*>(data);
  }

  void release_scratch(std::byte* data) noexcept override {
    release_in(gpu_.context(), [&](const ContextScope& api) {
      api->cuMemFreeAsync(device_pointer(data), native_);
    });
  }

  // Memory that the caller pinned would be read later, hence the wait.
  void upload(std::byte* device, const std::byte* host, size_t bytes) override {
    check(ContextScope(gpu_.context())
              ->cuMemcpyHtoDAsync(device_pointer(device), host, bytes, native_),
          "uploading");
    wait_until_idle();
  }

  void download(std::byte* host, const std::byte* device, size_t bytes) override {
    check(ContextScope(gpu_.context())
              ->cuMemcpyDtoHAsync(host, device_pointer(device), bytes, native_),
          "downloading");
    wait_until_idle();
  }

 private:
  class CallLauncher;

  bool is_capturing(const ContextScope& api) const {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    check(api->cuStreamIsCapturing(native_, &status), "asking whether the stream is captured");
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
  }

  template <class Planner, class Work>
  void run(Planner planner, const Work& work);

  CudaDevice& gpu_;
  CUstream native_;
  bool owns_;
  std::atomic<uint32_t*> flag_{nullptr};
  std::atomic<bool> flag_is_captured_{false};
  std::atomic<uint64_t> flag_uses_{0};
  std::atomic<uint64_t> flag_uses_finished_{0};
};

class CudaStream::CallLauncher final : public Launcher {
 public:
  explicit CallLauncher(CudaStream& stream)
      : stream_(stream),
        api_(stream.gpu_.context()),
        profile_(stream.gpu_.profile()),
        is_captured_(stream.is_capturing(api_)) {}

  ~CallLauncher() override {
    for (std::byte* data : std::span(scratch_, scratch_count_)) stream_.release_scratch(data);
    if (uses_flag_) ++stream_.flag_uses_;
  }

  [[nodiscard]] const DeviceProperties& device() const override { return profile_.properties; }

  void launch(const Kernel& kernel, const LaunchShape& shape,
              std::span<const std::byte> parameters) override {
    const auto loaded = stream_.gpu_.kernels().get(kernel, profile_.target, device(), is_captured_);
    CUlaunchAttribute attributes[2];
    CUlaunchConfig config{static_cast<unsigned>(shape.blocks),
                          1,
                          1,
                          static_cast<unsigned>(shape.threads),
                          1,
                          1,
                          static_cast<unsigned>(shape.shared_bytes),
                          stream_.native_,
                          attributes,
                          0};
    if (shape.cluster > 1) {
      CUlaunchAttribute& attribute = attributes[config.numAttrs++];
      attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attribute.value.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
    }
    if (shape.dependent && device().arch >= 90) {
      CUlaunchAttribute& attribute = attributes[config.numAttrs++];
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
    void* arguments[] = {const_cast<std::byte*>(parameters.data())};
    check(api_->cuLaunchKernelEx(&config, loaded->function(), arguments, nullptr),
          "launching a kernel");
  }

  std::byte* scratch(size_t bytes) override {
    if (scratch_count_ == std::size(scratch_)) fail(TADWISE_INTERNAL_ERROR, "too many temporaries");
    std::byte* data = stream_.allocate_scratch(bytes);
    stream_.gpu_.note_scratch(scratch_bytes_ += bytes);
    return scratch_[scratch_count_++] = data;
  }

  std::byte* stage(const std::byte* host, size_t bytes) override {
    std::byte* data = scratch(bytes);
    stream_.gpu_.pinned().upload(stream_.native_, data, host, bytes);
    return data;
  }

  uint32_t* bad_counts_flag() override {
    if (uint32_t* none = nullptr; stream_.flag_ == nullptr) {
      uint32_t* taken = stream_.gpu_.pinned().take_flag();
      if (!stream_.flag_.compare_exchange_strong(none, taken))
        stream_.gpu_.pinned().give_back(taken);
    }
    uses_flag_ = true;
    if (is_captured_) stream_.flag_is_captured_ = true;
    return stream_.flag_;
  }

 private:
  CudaStream& stream_;
  ContextScope api_;
  const CudaDevice::Profile& profile_;
  bool is_captured_;
  bool uses_flag_ = false;
  std::byte* scratch_[4] = {};
  size_t scratch_count_ = 0;
  size_t scratch_bytes_ = 0;
};

template <class Planner, class Work>
void CudaStream::run(Planner planner, const Work& work) {
  CallLauncher launcher(*this);
  planner(launcher, work);
}

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<CudaDevice> device, CUstream native,
                                    bool owns) {
  return std::make_unique<CudaStream>(device, native, owns);
}

}  // namespace tadwise::cuda
