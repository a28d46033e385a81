// The operands of a tadwise.Graph. The library's graph holds only their addresses, so this keeps
// their memory alive. The GIL guards it.
#pragma once

#include <deque>

#include "operand.h"

namespace binding {

class Recording : public std::enable_shared_from_this<Recording> {
 public:
  // It has a stream of its own, so that it records no other thread's calls by accident.
  explicit Recording(const Handle& handle) : stream_(new_stream(handle)) {}

  // Between these two, the calling thread's calls that name no stream go to this recording's.
  void open();
  void close();
  // These give null if there is no such open recording.
  static std::shared_ptr<Recording> of_this_thread();
  static std::shared_ptr<Recording> on(const Stream* own_stream, void* native);

  // Keeps the operand's memory. A Python number is moved to memory of the recording's.
  void keep(Operand& operand);
  Tensor new_tensor(const Shape& shape, tadwise_dtype dtype);
  // Tells autograd that a launch has written the outputs that are PyTorch's.
  void bump_torch_outputs();

  [[nodiscard]] const Stream& stream() const { return stream_; }
  // The first array on a GPU, whose current stream a launch is ordered on. None if there is none.
  [[nodiscard]] nb::handle first_gpu_array() const { return first_gpu_array_; }

 private:
  Stream stream_;
  unsigned long thread_ = 0;
  nb::list owners_;
  nb::list torch_outputs_;
  std::deque<uint64_t> numbers_;
  nb::object first_gpu_array_ = nb::none();
  std::shared_ptr<tadwise_stream> array_stream_;  // that array's, when it was recorded
};

}  // namespace binding
