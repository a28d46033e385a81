#include "operand.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "dlpack.h"
#include "numpy_arrays.h"
#include "tensor.h"

namespace binding {
namespace {

bool is_on_gpu(const Operand& operand) {
  const int32_t type = operand.descriptor->device_type;
  return type == TADWISE_CUDA || type == TADWISE_CUDA_MANAGED;
}

bool read_number(nb::handle object, Operand& operand) {
  PyObject* number = object.ptr();
  tadwise_dtype dtype = TADWISE_F64;
  if (PyFloat_Check(number)) {
    operand.number = std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(number));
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

struct TypeFacts {
  nb::handle type;
  const dlpack::ExchangeTable* table = nullptr;
  bool may_need_gradients = false;
};

// Those of the last type asked about are remembered.
TypeFacts facts_of(nb::handle type) {
  static TypeFacts last;
  if (type.is(last.type)) return last;
  TypeFacts facts{type.inc_ref(), nullptr, nb::hasattr(type, "requires_grad")};
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), dlpack::ExchangeTable::kCapsuleName) != 0) {
    facts.table = static_cast<dlpack::ExchangeTable*>(
        PyCapsule_GetPointer(capsule.ptr(), dlpack::ExchangeTable::kCapsuleName));
    while (facts.table != nullptr && facts.table->version.major != 1)
      facts.table = facts.table->previous;
  }
  std::exchange(last, facts).type.dec_ref();
  return facts;
}

void read_versioned(const dlpack::ManagedVersioned& managed, Operand& operand) {
  if (managed.version.major != 1) operand.refuse("was exported with an unknown version of DLPack");
  operand.set(managed.tensor);
  operand.is_read_only |= (managed.flags & dlpack::ManagedVersioned::kReadOnly) != 0;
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

Operands::Operands(nb::handle stream) : is_stream_given_(!stream.is_none()) {
  if (!is_stream_given_) return;
  native_ = native_from(stream);
  device_ = {TADWISE_CUDA, 0};
  if (nb::isinstance<Stream>(stream)) {
    stream_ = nb::cast<const Stream&>(stream).stream;
    device_ = nb::cast<const Stream&>(stream).handle.device;
  }
}

// The first array on a GPU decides the device and the stream; work on another's stream is waited
// for.
void Operands::note_stream(const Operand& operand, void* native) {
  const Device own{TADWISE_CUDA, operand.descriptor->device_id};
  if (stream_ == nullptr && (model_ == nullptr || !is_on_gpu(*model_))) device_ = own;
  if (!native_) native_ = native;
  if (native != *native_ && !is_stream_given_)
    call(tadwise_stream_wait, stream(), default_stream(own, native).get());
}

bool Operands::read_by_table(nb::handle object, Operand& operand) {
  const TypeFacts facts = facts_of(object.type());
  static PyObject* const requires_grad = PyUnicode_InternFromString("requires_grad");
  if (facts.may_need_gradients && nb::getattr(object, requires_grad).ptr() == Py_True) {
    operand.refuse("requires gradients, which tadwise does not record; pass its .detach()");
  }
  if (facts.table == nullptr) return false;
  if (facts.table->tensor_from_object != nullptr) {
    tadwise_tensor tensor;
    if (facts.table->tensor_from_object(object.ptr(), &tensor) != 0) throw nb::python_error();
    operand.set(tensor);
  } else {
    dlpack::ManagedVersioned* managed = nullptr;
    if (facts.table->managed_from_object(object.ptr(), &managed) != 0) throw nb::python_error();
    operand.capsule = nb::capsule(managed, [](void* pointer) noexcept {
      auto* owned = static_cast<dlpack::ManagedVersioned*>(pointer);
      if (owned->deleter != nullptr) owned->deleter(owned);
    });
    read_versioned(*managed, operand);
  }
  if (!is_on_gpu(operand)) return true;
  void* native = nullptr;
  if (facts.table->current_stream(TADWISE_CUDA, operand.descriptor->device_id, &native) != 0)
    throw nb::python_error();
  note_stream(operand, native);
  return true;
}

// The capsule is never taken over, so it lets the array go when the call ends.
void Operands::read_by_capsule(nb::handle object, Operand& operand) {
  const nb::object exported = framework_function("export")(
      object, native_ ? nb::cast(reinterpret_cast<uintptr_t>(*native_)) : nb::none());
  operand.capsule = exported[0];
  operand.is_read_only = nb::cast<bool>(exported[2]);
  must_wait_ |= operand.is_read_only;
  PyObject* capsule = operand.capsule.ptr();
  if (PyCapsule_IsValid(capsule, dlpack::Managed::kCapsuleName) != 0) {
    operand.set(
        static_cast<dlpack::Managed*>(PyCapsule_GetPointer(capsule, dlpack::Managed::kCapsuleName))
            ->tensor);
  } else if (void* managed =
                 PyCapsule_GetPointer(capsule, dlpack::ManagedVersioned::kCapsuleName)) {
    read_versioned(*static_cast<dlpack::ManagedVersioned*>(managed), operand);
  } else {
    throw nb::python_error();
  }
  if (is_on_gpu(operand)) note_stream(operand, reinterpret_cast<void*>(integer_from(exported[1])));
}

void Operands::read(nb::handle object, Operand& operand) {
  operand.array = nb::borrow(object);
  if (is_numpy_array(object)) return read_numpy_array(object, operand);
  if (read_number(object, operand)) return operand.array.reset();
  if (read_by_table(object, operand)) return;
  if (Tensor* own = nullptr; nb::try_cast(object, own, false) && own != nullptr) {
    operand.set(own->descriptor());
    if (!is_on_gpu(operand)) return;
    note_stream(operand, tadwise_stream_native(own->stream().get()));
    if (stream_ == nullptr && *native_ == tadwise_stream_native(own->stream().get()))
      stream_ = own->stream();
    if (stream_ != own->stream()) own->note_shared();
    return;
  }
  if (nb::hasattr(object, "__dlpack__")) return read_by_capsule(object, operand);
  operand.array = as_numpy_array(object);
  read_numpy_array(operand.array, operand);
  operand.is_read_only = true;
}

// New arrays are of the kind of the first one on a GPU, or else of the first that is not a scalar.
void Operands::offer_model(const Operand& operand) {
  const auto standing = [](const Operand& of) {
    return is_on_gpu(of) ? 2 : of.shape.rank > 0 ? 1 : 0;
  };
  if (operand.array.is_valid() && (model_ == nullptr || standing(operand) > standing(*model_)))
    model_ = &operand;
}

Operand& Operands::add_input(nb::handle object, const char* name) {
  Operand& operand = inputs_.make(input_count_++, name);
  read(object, operand);
  offer_model(operand);
  return operand;
}

void Operands::add_model(nb::handle like) {
  if (like.is_none()) return;
  like_.name = "like";
  read(like, like_);
  offer_model(like_);
}

void Operands::set_output(int index, nb::handle object, const char* name) {
  if (object.is_none()) return;
  Operand& operand = outputs_.make(index, name);
  read(object, operand);
  if (operand.is_read_only) operand.refuse("is read-only");
  offer_model(operand);
}

void Operands::need_output(int index, const Shape& shape, tadwise_dtype dtype) {
  if (has_output(index)) return;
  nb::object made = nb::none();
  if (model_ != nullptr && !is_numpy_array(model_->array)) {
    made = framework_function("empty_like")(model_->array, shape.as_tuple(), name_of(dtype));
  } else if (device_.type == TADWISE_CPU) {
    made = new_numpy_array(shape, dtype);
  }
  if (made.is_none()) {
    made = nb::cast(Tensor(shape, dtype, device_, shared_stream()));
    if (model_ != nullptr && !is_numpy_array(model_->array)) own_outputs_ |= uint64_t{1} << index;
  }
  set_output(index, made, "out");
}

Shape Operands::broadcast_shape() const {
  Shape shape;
  for (const Operand& input : std::span(&inputs_[0], input_count_))
    shape.rank = std::max(shape.rank, input.shape.rank);
  std::fill_n(shape.extent, shape.rank, 1);
  // A mismatch is left for the library to name.
  for (const Operand& input : std::span(&inputs_[0], input_count_)) {
    int64_t* extents = shape.extent + shape.rank - input.shape.rank;
    for (int axis = 0; axis < input.shape.rank; ++axis) {
      if (extents[axis] == 1) extents[axis] = input.shape.extent[axis];
    }
  }
  return shape;
}

const std::shared_ptr<tadwise_stream>& Operands::shared_stream() {
  if (stream_ == nullptr) stream_ = default_stream(device_, native_.value_or(nullptr));
  return stream_;
}

nb::object Operands::result(int index) {
  if (std::exchange(must_wait_, false)) call(tadwise_stream_synchronize, stream());
  const nb::object& array = outputs_[index].array;
  return (own_outputs_ >> index & 1) != 0 ? framework_function("adopt")(model_->array, array)
                                          : array;
}

}  // namespace binding
