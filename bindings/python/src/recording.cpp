#include "recording.h"

#include <algorithm>
#include <vector>

#include "tensor.h"
#include "torch_tensors.h"

namespace binding {
namespace {

std::vector<Recording*> open_recordings;

template <class Matches>
std::shared_ptr<Recording> find_open(const Matches& matches) {
  const auto found = std::ranges::find_if(open_recordings, matches);
  return found == open_recordings.end() ? nullptr : (*found)->shared_from_this();
}

}  // namespace

void Recording::open() {
  thread_ = PyThread_get_thread_ident();
  open_recordings.push_back(this);
}

void Recording::close() { std::erase(open_recordings, this); }

std::shared_ptr<Recording> Recording::of_this_thread() {
  return find_open(
      [](const Recording* open) { return open->thread_ == PyThread_get_thread_ident(); });
}

std::shared_ptr<Recording> Recording::on(const Stream* own_stream, void* native) {
  return find_open([&](const Recording* open) {
    return (own_stream != nullptr && own_stream->get() == open->stream_.get()) ||
           (native != nullptr && native == open->stream_.native());
  });
}

void Recording::keep(Operand& operand) {
  if (operand.is_copy) {
    operand.refuse(
        "must be copied to be read, so a graph would not see it change; pass its tadwise.copy");
  }
  if (!operand.array.is_valid()) {
    operand.descriptor->data = &numbers_.emplace_back(operand.number);
    return;
  }
  owners_.append(operand.array);
  if (operand.memory.is_valid()) owners_.append(operand.memory);
  // A tensor lets go of its storage when its `data` is assigned, as `Module.to` does.
  if (operand.is_torch) owners_.append(operand.array.attr("untyped_storage")());
  if (operand.is_torch && operand.is_written()) torch_outputs_.append(operand.array);
  if (!operand.is_on_gpu() || !first_gpu_array_.is_none()) return;
  first_gpu_array_ = operand.array;
  array_stream_ =
      nb::isinstance<Tensor>(operand.array)
          ? nb::cast<const Tensor&>(operand.array).stream()
          : default_stream({TADWISE_CUDA, operand.descriptor->device_id}, operand.stream);
}

// The recording stream cannot allocate. The tensor belongs to the one that launches will use.
Tensor Recording::new_tensor(const Shape& shape, tadwise_dtype dtype) {
  const Device device = stream_.handle.device;
  Tensor made(shape, dtype, device,
              array_stream_ != nullptr ? array_stream_ : default_stream(device));
  owners_.append(nb::cast(made, nb::rv_policy::copy));
  return made;
}

void Recording::bump_torch_outputs() {
  if (torch_outputs_.size() > 0) bump_torch_versions(torch_outputs_);
}

}  // namespace binding
