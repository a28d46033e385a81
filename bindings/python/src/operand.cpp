#include "operand.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "cuda_driver.h"
#include "dlpack_arrays.h"
#include "memory_order.h"
#include "numpy_arrays.h"
#include "recording.h"
#include "tensor.h"
#include "torch_tensors.h"

namespace binding {
namespace {

bool read_number(nb::handle object, Operand& operand) {
  PyObject* number = object.ptr();
  tadwise_dtype dtype = TADWISE_F64;
  if (PyFloat_Check(number)) {
    operand.number = std::bit_cast<uint64_t>(PyFloat_AsDouble(number));
  } else if (PyLong_Check(number)) {
    int overflow = 0;
    const int64_t value = PyLong_AsLongLongAndOverflow(number, &overflow);
    operand.number = overflow == 0 ? value : PyLong_AsUnsignedLongLong(number);
    if (overflow != 0 && PyErr_Occurred() != nullptr) throw nb::python_error();
    dtype = PyBool_Check(number)                   ? TADWISE_BOOL
            : overflow != 0                        ? TADWISE_U64
            : value == static_cast<int32_t>(value) ? TADWISE_I32
                                                   : TADWISE_I64;
  } else {
    return false;
  }
  operand.set({&operand.number, TADWISE_CPU, 0, 0, dtype, nullptr, nullptr, 0});
  operand.is_read_only = true;
  return true;
}

}  // namespace

void Operand::set(const tadwise_tensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > kMaxRank) refuse("has more than 32 axes");
  shape.rank = tensor.ndim;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    shape.extent[axis] = tensor.shape[axis];
    if (tensor.strides != nullptr) strides[axis] = tensor.strides[axis];
  }
  *descriptor = tensor;
  descriptor->shape = shape.extent;
  if (tensor.strides != nullptr) descriptor->strides = strides;
}

void Operand::refuse(const char* reason) const {
  throw nb::value_error((std::string(name) + ' ' + reason).c_str());
}

Operands::Operands(nb::handle stream) : given_stream_(stream) {
  if (!stream.is_none()) native_ = NativeStream(stream).pointer;
  const Stream* own =
      !stream.is_none() && nb::isinstance<Stream>(stream) ? nb::inst_ptr<Stream>(stream) : nullptr;
  recording_ = stream.is_none() ? Recording::of_this_thread() : Recording::on(own, *native_);
  if (recording_ != nullptr) own = &recording_->stream();
  if (own == nullptr) return;
  stream_ = own->stream;
  device_ = own->handle.device;
  native_ = own->native();
}

// The first array on a GPU decides the device and the stream, unless the caller has. The call waits
// for the work on any other array's stream, which may still be writing or reading that array.
void Operands::note_stream(Operand& operand) {
  if (is_recorded()) return;
  operand.gpu = operand.descriptor->device_id;
  const Device own{TADWISE_CUDA, operand.gpu};
  if (!device_) device_ = own;
  if (!native_) native_ = operand.stream;
  if (operand.stream == *native_ || operand.role == Role::model || operand.role == Role::allocated)
    return;
  // A graph cannot wait for work outside it. That is left to whoever launches the graph.
  if (cuda_driver::is_capturing(*native_) && !cuda_driver::is_capturing(operand.stream)) return;
  operand.is_on_other_stream = true;
  if (std::exchange(last_awaited_, operand.stream) != operand.stream)
    call(tadwise_stream_wait, stream(), default_stream(own, operand.stream).get());
}

void Operands::read_own_tensor(const Tensor& tensor, Operand& operand) {
  operand.set(tensor.descriptor());
  if (!operand.is_on_gpu()) return;
  operand.stream = tadwise_stream_native(tensor.stream().get());
  note_stream(operand);
  if (stream_ == nullptr && *native_ == operand.stream) stream_ = tensor.stream();
  if (stream_ != tensor.stream()) tensor.note_shared();
}

void Operands::read_described(nb::handle described, Operand& operand) {
  const Shape shape(described.attr("shape"), "shape");
  const nb::object given = described.attr("strides");
  const Shape strides = given.is_none() ? Shape() : Shape(given, "strides");
  operand.set({nullptr, TADWISE_CPU, 0, shape.rank, dtype_from(described.attr("dtype")),
               shape.extent, strides.rank == shape.rank ? strides.extent : nullptr, 0});
  is_described_ = true;
}

void Operands::read(nb::handle object, Operand& operand) {
  read_any_kind(object, operand);
  if (is_recorded() && operand.role != Role::model) recording_->keep(operand);
}

void Operands::read_any_kind(nb::handle object, Operand& operand) {
  operand.array = nb::borrow(object);
  if (is_numpy_array(object)) return read_numpy_array(object, operand);
  if (read_number(object, operand)) return operand.array.reset();
  static const nb::handle tensor_type = nb::type<Tensor>();
  if (object.type().is(tensor_type))
    return read_own_tensor(nb::cast<const Tensor&>(object), operand);
  // A graph cannot wait for the array's library, and it keeps the array alive.
  if (read_dlpack_array(operand, is_recorded() ? std::nullopt : native_)) {
    must_wait_ |= operand.needs_host_wait && !is_recorded();
    if (operand.is_on_gpu()) note_stream(operand);
    return;
  }
  if (object.type().is(framework_function("Described"))) return read_described(object, operand);
  if (object.is_none())
    nb::raise_type_error("%s is None, and not an array or a number", operand.name);
  operand.array = as_numpy_array(object);
  read_numpy_array(operand.array, operand);
  operand.is_read_only = true;
}

// New arrays are of the kind of the first one on a GPU, or else of the first that is not a scalar.
void Operands::offer_model(const Operand& operand) {
  const auto standing = [](const Operand& of) {
    return of.is_on_gpu() ? 2 : of.shape.rank > 0 ? 1 : 0;
  };
  if (operand.array.is_valid() && (model_ == nullptr || standing(operand) > standing(*model_)))
    model_ = &operand;
}

Operand& Operands::add_input(nb::handle object, const char* name) {
  Operand& operand = inputs_.make(input_count_++, name, Role::input);
  read(object, operand);
  offer_model(operand);
  return operand;
}

Operand& Operands::add_argument(nb::handle object, const char* name) {
  Operand& operand = inputs_.make(input_count_ + argument_count_++, name, Role::input);
  read(object, operand);
  offer_model(operand);
  return operand;
}

void Operands::add_model(nb::handle like) {
  if (like.is_none()) return;
  like_.name = "like";
  like_.role = Role::model;
  read(like, like_);
  offer_model(like_);
}

void Operands::add_output(int index, nb::handle object, const char* name, Role role) {
  Operand& operand = outputs_.make(index, name, role);
  output_end_ = std::max(output_end_, index + 1);
  read(object, operand);
  if (operand.is_read_only) operand.refuse("is read-only");
  offer_model(operand);
}

void Operands::set_output(int index, nb::handle object, const char* name) {
  if (!object.is_none()) add_output(index, object, name, Role::output);
}

// Returns None if the array must be a Tensor. Null strides mean row-major order.
nb::object Operands::new_output(const Shape& shape, const int64_t* strides, tadwise_dtype dtype) {
  if (!is_described_ && (model_ == nullptr || is_numpy_array(model_->array)))
    return device().type == TADWISE_CPU ? new_numpy_array(shape, dtype, strides) : nb::none();
  const nb::object steps =
      strides == nullptr ? nb::object(nb::none()) : Shape(shape.rank, strides).as_tuple();
  if (is_described_)
    return framework_function("Described")(shape.as_tuple(), steps, name_of(dtype));
  // PyTorch and CuPy reuse memory in the order of the stream that it was allocated on.
  const bool is_elsewhere = model_->is_on_gpu() && model_->stream != *native_ && !is_recorded();
  return framework_function("empty_like")(
      model_->array, shape.as_tuple(), steps, name_of(dtype),
      is_elsewhere ? nb::cast(reinterpret_cast<uintptr_t>(*native_)) : nb::none());
}

void Operands::need_output(int index, const Shape& shape, tadwise_dtype dtype) {
  if (has_output(index)) return;
  int64_t strides[kMaxRank];
  const bool is_reordered = keeps_memory_order_ && find_strides_like(inputs(), shape, strides);
  nb::object made = new_output(shape, is_reordered ? strides : nullptr, dtype);
  if (made.is_none()) {
    made = nb::cast(new_tensor(shape, dtype));
    // A graph's result changes at each launch, which another library's array may not allow.
    if (model_ != nullptr && !is_numpy_array(model_->array) && !is_recorded())
      own_outputs_ |= uint64_t{1} << index;
  }
  add_output(index, made, "out", Role::allocated);
}

int Operands::highest_input_rank() const {
  int rank = 0;
  for (int index = 0; index < input_count_; ++index)
    rank = std::max(rank, inputs_[index].shape.rank);
  return rank;
}

Device Operands::device() {
  if (!device_) device_ = given_stream_.is_none() ? Device{} : NativeStream(given_stream_).device();
  return *device_;
}

const std::shared_ptr<tadwise_stream>& Operands::shared_stream() {
  if (stream_ == nullptr) stream_ = default_stream(device(), native_.value_or(nullptr));
  return stream_;
}

Tensor Operands::new_tensor(const Shape& shape, tadwise_dtype dtype) {
  if (is_recorded()) return recording_->new_tensor(shape, dtype);
  return {shape, dtype, device(), shared_stream()};
}

void Operands::finish(const ArrayUse& use) {
  if (use.is_torch && use.role == Role::output) bump_torch_version(use.array);
  // An array's library knows nothing of our work on a stream that is not its current one.
  if (!use.is_on_other_stream || must_wait_) return;
  if (use.is_written() && given_stream_.is_none()) {
    // A caller who named no stream expects each result to be ordered on its own current stream.
    call(tadwise_stream_wait, default_stream({TADWISE_CUDA, use.gpu}, use.stream).get(), stream());
  } else {
    framework_function("delay_reuse")(use.array, reinterpret_cast<uintptr_t>(*native_),
                                      given_stream_);
  }
}

void Operands::finish() {
  if (std::exchange(is_finished_, true) || is_recorded()) return;
  for (const ArrayUse& use : earlier_items_) finish(use);
  for (int index = 0; index < output_end_; ++index) {
    if (has_output(index)) finish(outputs_[index]);
  }
  for (int index = 0; index < input_count_ + argument_count_; ++index) finish(inputs_[index]);
  if (must_wait_) call(tadwise_stream_synchronize, stream());
}

nb::object Operands::Result::as_callers_kind() const {
  return model.is_valid() ? framework_function("adopt")(model, array) : array;
}

Operands::Result Operands::pending_result(int index) const {
  return {outputs_[index].array, (own_outputs_ >> index & 1) != 0 ? model_->array : nb::object()};
}

nb::object Operands::result(int index) {
  finish();
  return pending_result(index).as_callers_kind();
}

void Operands::end_item() {
  const auto set_aside = [&](ArrayUse& use) {
    if (use.array.is_valid()) earlier_items_.push_back(std::move(use));
  };
  for (int index = 0; index < output_end_; ++index) set_aside(outputs_[index]);
  for (int index = 0; index < input_count_; ++index) set_aside(inputs_[index]);
  inputs_.clear();
  outputs_.clear();
  input_count_ = output_end_ = 0;
  own_outputs_ = 0;
  model_ = nullptr;
}

}  // namespace binding
