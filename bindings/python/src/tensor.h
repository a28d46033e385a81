#pragma once

#include <atomic>

#include "binding.h"

namespace binding {

// A dense array in the library's own memory, for callers with no array library on the device.
class Tensor {
 public:
  Tensor(const Shape& shape, tadwise_dtype dtype, Device device,
         std::shared_ptr<tadwise_stream> stream);

  [[nodiscard]] tadwise_tensor descriptor() const;
  [[nodiscard]] const std::shared_ptr<tadwise_stream>& stream() const { return memory_->stream; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  // Work that is not on its own stream may now use it.
  void note_shared() const { memory_->is_shared = true; }

 private:
  struct Memory {
    std::shared_ptr<tadwise_stream> stream;
    void* data = nullptr;
    std::atomic<bool> is_shared{false};
    ~Memory();
  };

  Shape shape_;
  int64_t strides_[kMaxRank];
  tadwise_dtype dtype_;
  Device device_;
  std::shared_ptr<Memory> memory_;
};

}  // namespace binding
