#include "tensor.h"

#include "dlpack.h"
#include "numpy_arrays.h"

namespace binding {
namespace {

using namespace nb::literals;

// The capsule owns a copy of the tensor, which shares its memory and needs no GIL to be let go.
template <class Managed>
nb::object to_capsule(const Tensor& tensor, Managed managed) {
  auto copy = std::make_unique<Tensor>(tensor);
  managed.tensor = copy->descriptor();
  managed.context = copy.release();
  managed.deleter = [](Managed* self) {
    delete static_cast<Tensor*>(self->context);
    delete self;
  };
  return nb::steal(
      PyCapsule_New(new Managed(managed), Managed::kCapsuleName, [](PyObject* capsule) {
        // A consumer renames the capsule when it takes the tensor over.
        if (PyCapsule_IsValid(capsule, Managed::kCapsuleName) == 0) return;
        auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kCapsuleName));
        unused->deleter(unused);
      }));
}

nb::tuple dlpack_device(const Tensor& tensor) {
  return nb::make_tuple(tensor.device().type, tensor.device().id);
}

nb::object to_dlpack(const Tensor& tensor, nb::handle stream, nb::handle max_version,
                     nb::handle device, nb::handle copy) {
  if (copy.is(nb::bool_(true)) || (!device.is_none() && !dlpack_device(tensor).equal(device))) {
    throw nb::buffer_error("a Tensor is exported only as it is; use tadwise.copy");
  }
  const int64_t consumer = stream.is_none() ? 0 : integer_from(stream);
  if (tensor.device().type == TADWISE_CUDA && consumer != -1) {
    call(tadwise_stream_wait,
         default_stream(tensor.device(), reinterpret_cast<void*>(consumer)).get(),
         tensor.stream().get());
  }
  tensor.note_shared();
  if (max_version.is_none() || integer_from(max_version[0]) < 1)
    return to_capsule(tensor, dlpack::Managed{});
  return to_capsule(tensor, dlpack::ManagedVersioned{{1, 0}, nullptr, nullptr, 0, {}});
}

nb::object to_numpy(const Tensor& tensor) {
  const tadwise_tensor source = tensor.descriptor();
  nb::object array = new_numpy_array(tensor.shape(), source.dtype);
  Operand target;
  read_numpy_array(array, target);
  call(tadwise_copy, tensor.stream().get(), &source, target.descriptor);
  return array;
}

// NumPy calls this for `asarray` and `array`.
nb::object as_array(nb::pointer_and_handle<Tensor> self, nb::handle dtype, nb::handle copy) {
  if (self.p->device().type != TADWISE_CPU)
    nb::raise_type_error(
        "the Tensor is on a GPU, so NumPy cannot share it; its .numpy() is a copy");
  const nb::object view = numpy_view_of(self.p->descriptor(), self.h);
  // NumPy 1 passes no `copy`, and does not take None for it.
  if (copy.is_none()) return python_function("numpy", "asarray")(view, dtype);
  return python_function("numpy", "array")(view, dtype, "copy"_a = copy);
}

Tensor empty(nb::handle shape, nb::handle dtype, nb::handle device_name, nb::handle stream) {
  Device device = device_name.is_none() ? Device{} : Device::parse(text_of(device_name, "device"));
  if (stream.is_none())
    return {{shape, "shape"}, dtype_from(dtype), device, default_stream(device)};
  // A plain "cuda" leaves the choice of GPU to the stream.
  const NativeStream native(stream);
  if (device_name.is_none() || device_name.equal(nb::str("cuda"))) device = native.device();
  if (!nb::isinstance<Stream>(stream))
    return {{shape, "shape"}, dtype_from(dtype), device, default_stream(device, native.pointer)};
  const auto& own = nb::cast<const Stream&>(stream);
  if (!device_name.is_none() && device != own.handle.device)
    throw nb::value_error("the stream is on another device");
  return {{shape, "shape"}, dtype_from(dtype), own.handle.device, own.stream};
}

constexpr const char* kTensorDoc =
    R"doc(A dense array from `empty`. It speaks DLPack, and NumPy can share one on the host.

>>> tensor = tadwise.copy([1, 2], out=tadwise.empty(2, "int64"))
>>> tensor.shape, tensor.dtype, tensor.device
((2,), 'int64', 'cpu')
>>> numpy.asarray(tensor)
array([1, 2]))doc";

constexpr const char* kEmptyDoc =
    R"doc(An uninitialised Tensor, for use with no other array library on the device.

>>> ramp = tadwise.apply("index(0) / 2", out=tadwise.empty(3, "float64", device="cpu"))
>>> ramp.numpy()
array([0. , 0.5, 1. ]))doc";

}  // namespace

Tensor::Memory::~Memory() {
  // A capturing stream refuses to free.
  if (is_shared || tadwise_free(stream.get(), data, nullptr) != TADWISE_OK)
    tadwise_free(nullptr, data, nullptr);
}

Tensor::Tensor(const Shape& shape, tadwise_dtype dtype, Device device,
               std::shared_ptr<tadwise_stream> stream)
    : shape_(shape),
      strides_{},
      dtype_(dtype),
      device_(device),
      memory_(std::make_shared<Memory>()) {
  int64_t count = 1;
  for (int axis = shape.rank - 1; axis >= 0; --axis) {
    strides_[axis] = count;
    count = checked_product(count, shape.extent[axis]);
  }
  memory_->stream = std::move(stream);
  call(tadwise_alloc, memory_->stream.get(), device.type,
       static_cast<size_t>(checked_product(count, size_of(dtype))), &memory_->data);
}

tadwise_tensor Tensor::descriptor() const {
  return {memory_->data, device_.type, device_.id, shape_.rank, dtype_, shape_.extent, strides_, 0};
}

void define_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor", nb::is_final(), kTensorDoc)
      .def_prop_ro("shape", [](const Tensor& self) { return self.shape().as_tuple(); })
      .def_prop_ro("dtype", [](const Tensor& self) { return name_of(self.descriptor().dtype); })
      .def_prop_ro("device", [](const Tensor& self) { return self.device().name(); })
      .def("numpy", to_numpy, "A copy on the host.")
      .def("__repr__",
           [](const Tensor& self) {
             return nb::str("<tadwise.Tensor of shape {} and dtype {}, on {}>")
                 .format(self.shape().as_tuple(), name_of(self.descriptor().dtype),
                         self.device().name());
           })
      .def("__array__", as_array, "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack__", to_dlpack, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", dlpack_device);
  module.def("empty", empty, "shape"_a, "dtype"_a = "float32", nb::kw_only(),
             "device"_a = nb::none(), "stream"_a = nb::none(), kEmptyDoc);
}

}  // namespace binding
