// The interface that src/cpu and src/cuda implement. Everything may be called from several threads
// at once, and reports failure by throwing Error or std::bad_alloc.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/call_report.h"
#include "core/problem.h"

namespace tadwise {

class Event;
class Stream;

// What a handle owns. Streams and allocations share it, which keeps it alive.
class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(int32_t type, int32_t id);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] int32_t type() const { return type_; }  // TADWISE_CPU or TADWISE_CUDA
  [[nodiscard]] int32_t id() const { return id_; }

  void set(std::string_view key, std::string_view value);
  [[nodiscard]] std::string get(std::string_view key) const;
  [[nodiscard]] std::string cache_dir() const;
  [[nodiscard]] virtual int threads() const { return threads_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_batch_invariant() const {
    return is_batch_invariant_.load(std::memory_order_relaxed);
  }
  // Whether TADWISE_VERBOSE was set when the handle was made.
  [[nodiscard]] bool is_verbose() const { return is_verbose_; }
  // Adds a finished call to the keys "launches" and "scratch_peak".
  void count_call(int64_t launches, size_t scratch_bytes);

  virtual std::unique_ptr<Stream> create_stream() = 0;
  virtual std::unique_ptr<Stream> wrap_stream(void* native) = 0;
  virtual std::unique_ptr<Event> create_event() = 0;
  // Frees what Stream::allocate gave, after all the work queued on the device.
  virtual void release_when_idle(void* data, int32_t memory_type) = 0;

 private:
  virtual void set_isa(std::string_view isa) = 0;
  [[nodiscard]] virtual std::string isa() const = 0;
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual int64_t kernels_compiled() const = 0;

  int32_t type_;
  int32_t id_;
  bool is_verbose_;
  std::atomic<int> threads_;
  std::atomic<bool> is_batch_invariant_{false};
  std::atomic<int64_t> launches_{0};
  std::atomic<size_t> scratch_peak_{0};
  std::string cache_dir_;
};

// Something that belongs to a device, and keeps it alive.
class DeviceObject {
 public:
  explicit DeviceObject(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  DeviceObject(const DeviceObject&) = delete;
  DeviceObject& operator=(const DeviceObject&) = delete;
  virtual ~DeviceObject() = default;

  [[nodiscard]] Device& device() const { return *device_; }

 private:
  std::shared_ptr<Device> device_;
};

// A point in a stream's work.
class Event : public DeviceObject {
 public:
  using DeviceObject::DeviceObject;

  [[nodiscard]] virtual bool was_recorded() const = 0;
  virtual bool is_done() = 0;
  virtual void wait() = 0;
  // The caller has waited for both events, and has checked that they are of the same hardware.
  virtual double seconds_until(Event& end) = 0;
};

// The calls that a stream has recorded. It depends on neither that stream nor their expressions.
class ExecutableGraph : public DeviceObject {
 public:
  using DeviceObject::DeviceObject;
};

class Stream : public DeviceObject {
 public:
  using DeviceObject::DeviceObject;

  // Plans the problems, and runs them in order. A GPU gets every kernel and all scratch memory
  // before it queues the first launch, so it cannot fail halfway.
  virtual void run(std::span<const AnyProblem> problems, CallReport& report) = 0;

  // Whether `run` can take this problem of rows. If not, the caller states it again as simpler
  // ones: first without its sums over the rows, and then as reductions and maps.
  virtual bool can_fuse(const RowsProblem& problem) = 0;

  // Whether `run` now records problems for a graph, ours or the caller's own, and does not run
  // them.
  virtual bool is_capturing() = 0;
  // The caller has checked that the stream is not capturing.
  virtual void begin_graph() = 0;
  // Returns null, and changes nothing, unless `begin_graph` began the capture.
  virtual std::unique_ptr<ExecutableGraph> end_graph() = 0;
  // Before either of these, the caller has checked that the stream is not capturing, and that the
  // graph or event is of the same hardware.
  virtual void launch(ExecutableGraph& graph, CallReport& report) = 0;
  virtual void record(Event& event) = 0;

  [[nodiscard]] virtual void* native() const = 0;
  virtual void wait_until_idle() = 0;
  // Waits, and reports bad counts, indices and offsets.
  virtual void synchronize() = 0;
  virtual void wait_for(Stream& other) = 0;

  // The caller's memory: `bytes` is above 0, and `memory_type` is a TADWISE_ device type.
  virtual void* allocate(int32_t memory_type, size_t bytes) = 0;
  virtual void release(void* data, int32_t memory_type) = 0;

  // Temporaries on the device, in stream order. These work under graph capture.
  virtual std::byte* allocate_scratch(size_t bytes) = 0;
  virtual void release_scratch(std::byte* data) noexcept = 0;
};

// The problems of several calls that do not depend on each other, and so can share launches. It is
// for one thread.
class ProblemList {
 public:
  ProblemList() = default;
  ProblemList(const ProblemList&) = delete;
  ProblemList& operator=(const ProblemList&) = delete;
  virtual ~ProblemList() = default;

  // Plans one call's problems. Neither they nor their programs need outlive this.
  virtual void add(std::span<const AnyProblem> problems) = 0;
  // Runs them all, as Stream::run would.
  virtual void run(CallReport& report) = 0;
};

// What the stream of a TADWISE_CUDA device is.
class GpuStream : public Stream {
 public:
  using Stream::Stream;

  // Compiles and loads the kernels that `run` will need for the problem, and writes nothing.
  virtual void load_kernels(AnyProblem problem, CallReport& report) = 0;

  virtual std::unique_ptr<ProblemList> make_list() = 0;

  // Whether the device can reach the bytes from `first` to `last`, as far as it can tell.
  virtual bool reaches(const std::byte* first, const std::byte* last) = 0;

  // A CPU stream with this handle's thread count, for the host's side of a copy.
  virtual Stream& host_stream() = 0;

  // Dense transfers in stream order. The host's memory is not touched after they return.
  virtual void upload(std::byte* device, const std::byte* host, size_t bytes) = 0;
  virtual void download(std::byte* host, const std::byte* device, size_t bytes) = 0;
};

inline GpuStream& as_gpu(Stream& stream) { return static_cast<GpuStream&>(stream); }

// A temporary that goes back when the call ends, by success or failure.
class Scratch {
 public:
  Scratch(Stream& stream, size_t bytes) : stream_(stream), data_(stream.allocate_scratch(bytes)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { stream_.release_scratch(data_); }

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  Stream& stream_;
  std::byte* data_;
};

// Aligned to 256 bytes, and freed by std::free.
std::byte* allocate_host(size_t bytes);

// Defined by the back ends.
std::shared_ptr<Device> open_cpu_device();
std::shared_ptr<Device> open_cuda_device(int32_t id);
int32_t cuda_device_count() noexcept;

}  // namespace tadwise
