// The interface that src/cpu and src/cuda implement. Everything may be called from several threads
// at once, and reports failure by throwing Error or std::bad_alloc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "core/problem.h"

namespace tadwise {

class Stream;

// What a handle owns. Streams and allocations share it, which keeps it alive.
class Device : public std::enable_shared_from_this<Device> {
 public:
  Device(int32_t type, int32_t id) : type_(type), id_(id) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] int32_t type() const { return type_; }  // TADWISE_CPU or TADWISE_CUDA
  [[nodiscard]] int32_t id() const { return id_; }

  virtual void set(std::string_view key, std::string_view value) = 0;
  virtual std::string get(std::string_view key) = 0;
  virtual std::unique_ptr<Stream> create_stream() = 0;
  virtual std::unique_ptr<Stream> wrap_stream(void* native) = 0;
  // Frees what Stream::allocate gave, after all the work queued on the device.
  virtual void release_when_idle(void* data, int32_t memory_type) = 0;

 private:
  int32_t type_;
  int32_t id_;
};

class Stream {
 public:
  explicit Stream(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  [[nodiscard]] Device& device() const { return *device_; }

  virtual void map(const Problem& problem) = 0;
  virtual void softmax(const SoftmaxProblem& problem) = 0;
  virtual void reduce(const ReduceProblem& problem) = 0;
  virtual void repeat(const RepeatProblem& problem) = 0;
  // For counts on the device that `repeat` will not see (one count, or an empty tensor): a negative
  // count or a wrong total is reported by the next `synchronize`.
  virtual void check_counts(const Counts& counts) = 0;

  // Whether the device can reach the bytes from `first` to `last`, as far as it can tell.
  virtual bool reaches(const std::byte* first, const std::byte* last) = 0;
  virtual bool is_capturing() = 0;
  [[nodiscard]] virtual void* native() const = 0;
  virtual void synchronize() = 0;
  virtual void wait_for(Stream& other) = 0;

  // The caller's memory: `bytes` is above 0, and `memory_type` is a TADWISE_ device type.
  virtual void* allocate(int32_t memory_type, size_t bytes) = 0;
  virtual void release(void* data, int32_t memory_type) = 0;

  // Temporaries on the device, in stream order. These work under graph capture.
  virtual std::byte* allocate_scratch(size_t bytes) = 0;
  virtual void release_scratch(std::byte* data) noexcept = 0;

  // Dense transfers in stream order. The host's memory is not touched after they return.
  virtual void upload(std::byte* device, const std::byte* host, size_t bytes) = 0;
  virtual void download(std::byte* host, const std::byte* device, size_t bytes) = 0;

 private:
  std::shared_ptr<Device> device_;
};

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

// Defined by the back ends.
std::shared_ptr<Device> open_cpu_device();
std::shared_ptr<Device> open_cuda_device(int32_t id);
int32_t cuda_device_count() noexcept;

}  // namespace tadwise
