#include <bit>
#include <cstdlib>
#include <cstring>
#include <memory_resource>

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

  void run(std::span<const AnyProblem> problems, CallReport& report) override;
  void load_kernels(AnyProblem problem, CallReport& report) override;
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

  bool is_capturing() override { return ContextScope(gpu_.context()).is_capturing(native_); }
  [[nodiscard]] void* native() const override { return native_; }

  void wait_until_idle() override {
    const ContextScope api(gpu_.context());
    if (api.is_capturing(native_))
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
    if (memory_type == TADWISE_CUDA)
      return gpu_.pool().release(static_cast<std::byte*>(data), native_);
    const ContextScope api(gpu_.context());
    wait_until_idle();
    check(memory_type == TADWISE_CUDA_HOST ? api->cuMemFreeHost(data)
                                           : api->cuMemFree(device_pointer(data)),
          "freeing memory");
  }

  std::byte* allocate_scratch(size_t bytes) override {
    return gpu_.pool().allocate(bytes, native_);
  }

  void release_scratch(std::byte* data) noexcept override {
    release_in(gpu_.context(),
               [&](const ContextScope& /*api*/) { gpu_.pool().release(data, native_); });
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

  CudaDevice& gpu_;
  CUstream native_;
  bool owns_;
  std::atomic<int> largest_cluster_{0};  // 0 until a plan first wants a cluster
  std::atomic<uint32_t*> flag_{nullptr};
  std::atomic<bool> flag_is_captured_{false};
  std::atomic<uint64_t> flag_uses_{0};
  std::atomic<uint64_t> flag_uses_finished_{0};
};

// Collects a call's launches, with their kernels and scratch memory, and queues none of them until
// the planner is done. So whatever can fail does so before the first write.
class CudaStream::CallLauncher final : public Launcher {
 public:
  CallLauncher(CudaStream& stream, const CudaDevice::Profile& profile, int max_cluster)
      : stream_(stream),
        api_(stream.gpu_.context()),
        profile_(profile),
        device_(profile.properties),
        is_captured_(api_.is_capturing(stream.native_)) {
    device_.max_cluster = max_cluster;
  }

  ~CallLauncher() override {
    for (std::byte* data : scratch_) {
      if (data != nullptr) stream_.release_scratch(data);
    }
    if (uses_flag_) ++stream_.flag_uses_;
  }

  [[nodiscard]] const DeviceProperties& device() const override { return device_; }

  // Whether the stream can run every cluster that the planner asked for.
  [[nodiscard]] bool fits() const { return fits_; }

  void launch(const Kernel& kernel, const LaunchShape& shape,
              std::span<const std::byte> parameters) override {
    fits_ &= shape.cluster == 1 || shape.cluster <= largest_cluster(kernel, shape);
    if (!fits_) return;
    void* copy =
        std::memcpy(memory_.allocate(parameters.size(), 8), parameters.data(), parameters.size());
    launches_.push_back({load(kernel), shape, copy});
  }

  void queue_launches(CallReport& report) const {
    report.launches += std::ssize(launches_);
    report.note_scratch(scratch_bytes_);
    for (const Launch& launch : launches_) queue(launch);
  }

  std::byte* scratch(size_t bytes) override {
    // The entry is made first, so that nothing can fail once the memory is there.
    std::byte*& data = scratch_.emplace_back(nullptr);
    data = stream_.allocate_scratch(bytes);
    scratch_bytes_ += bytes;
    return data;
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
  struct Launch {
    std::shared_ptr<const LoadedKernel> kernel;
    LaunchShape shape;
    void* parameters;
  };

  std::shared_ptr<const LoadedKernel> load(const Kernel& kernel) {
    return stream_.gpu_.kernels().get(kernel, profile_.target, profile_.properties, is_captured_);
  }

  [[nodiscard]] CUlaunchConfig config_of(const LaunchShape& shape) const {
    CUlaunchConfig config{};
    config.gridDimX = static_cast<unsigned>(shape.blocks);
    config.blockDimX = static_cast<unsigned>(shape.threads);
    config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
    config.sharedMemBytes = static_cast<unsigned>(shape.shared_bytes);
    config.hStream = stream_.native_;
    return config;
  }

  // It depends on how many SMs the stream's context has in one group, which only the driver knows.
  // Asking about blocks that each fill an SM gives an answer that holds for every kernel.
  int largest_cluster(const Kernel& kernel, LaunchShape shape) {
    if (stream_.largest_cluster_ == 0) {
      shape.shared_bytes = device_.shared_per_block;
      const CUlaunchConfig config = config_of(shape);
      int blocks = 0;
      check(api_->cuOccupancyMaxPotentialClusterSize(&blocks, load(kernel)->function(), &config),
            "asking for the largest cluster");
      stream_.largest_cluster_ = static_cast<int>(std::bit_floor<unsigned>(std::max(blocks, 1)));
    }
    return stream_.largest_cluster_;
  }

  void queue(const Launch& launch) const {
    CUlaunchAttribute attributes[2];
    CUlaunchConfig config = config_of(launch.shape);
    config.attrs = attributes;
    if (launch.shape.cluster > 1) {
      CUlaunchAttribute& attribute = attributes[config.numAttrs++];
      attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attribute.value.clusterDim = {static_cast<unsigned>(launch.shape.cluster), 1, 1};
    }
    if (launch.shape.dependent && device_.arch >= 90) {
      CUlaunchAttribute& attribute = attributes[config.numAttrs++];
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
    void* arguments[] = {launch.parameters};
    check(api_->cuLaunchKernelEx(&config, launch.kernel->function(), arguments, nullptr),
          "launching a kernel");
  }

  CudaStream& stream_;
  ContextScope api_;
  const CudaDevice::Profile& profile_;
  DeviceProperties device_;
  bool is_captured_;
  bool fits_ = true;
  bool uses_flag_ = false;
  size_t scratch_bytes_ = 0;
  // A call of a few launches needs no more than this, and so allocates nothing.
  alignas(8) std::byte buffer_[4096];
  std::pmr::monotonic_buffer_resource memory_{buffer_, sizeof buffer_,
                                              std::pmr::new_delete_resource()};
  std::pmr::vector<Launch> launches_{&memory_};
  std::pmr::vector<std::byte*> scratch_{&memory_};
};

// Every call first plans for the largest clusters, even once the stream is known to have smaller
// ones. So its plan, and the bits of its result, do not depend on the calls before it.
void CudaStream::run(std::span<const AnyProblem> problems, CallReport& report) {
  const CudaDevice::Profile& profile = gpu_.profile();
  for (int max_cluster = profile.properties.max_cluster;; max_cluster = largest_cluster_) {
    CallLauncher launcher(*this, profile, max_cluster);
    for (const AnyProblem& problem : problems) run_problem(launcher, problem);
    if (launcher.fits()) return launcher.queue_launches(report);
  }
}

void CudaStream::load_kernels(AnyProblem problem, CallReport& /*report*/) {
  CallLauncher launcher(*this, gpu_.profile(), 1);
  run_problem(launcher, problem);
}

}  // namespace

std::unique_ptr<Stream> make_stream(std::shared_ptr<CudaDevice> device, CUstream native,
                                    bool owns) {
  return std::make_unique<CudaStream>(device, native, owns);
}

}  // namespace tadwise::cuda
