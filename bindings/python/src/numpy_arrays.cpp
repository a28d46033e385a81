#include "numpy_arrays.h"

#include <algorithm>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

namespace binding {
namespace {

constexpr std::pair<int, tadwise_dtype> kBuiltIn[] = {
    {NPY_FLOAT, TADWISE_F32},  {NPY_DOUBLE, TADWISE_F64}, {NPY_HALF, TADWISE_F16},
    {NPY_INT64, TADWISE_I64},  {NPY_INT32, TADWISE_I32},  {NPY_INT16, TADWISE_I16},
    {NPY_INT8, TADWISE_I8},    {NPY_UINT64, TADWISE_U64}, {NPY_UINT32, TADWISE_U32},
    {NPY_UINT16, TADWISE_U16}, {NPY_UINT8, TADWISE_U8},   {NPY_BOOL, TADWISE_BOOL}};

tadwise_dtype dtype_of(PyArrayObject* array) {
  for (const auto& [number, dtype] : kBuiltIn) {
    if (number == PyArray_TYPE(array)) return dtype;
  }
  // Asking for a dtype's name is slow, and a program seldom changes between the others.
  static std::pair<int, tadwise_dtype> last{-1, 0};
  if (last.first != PyArray_TYPE(array)) {
    last = {PyArray_TYPE(array), dtype_from(reinterpret_cast<PyObject*>(PyArray_DESCR(array)))};
  }
  return last.second;
}

// Returns a new reference, which the array that is made from it takes over.
PyArray_Descr* new_descriptor(tadwise_dtype dtype) {
  for (const auto& [number, built_in] : kBuiltIn) {
    if (built_in == dtype) return PyArray_DescrFromType(number);
  }
  nb::object descriptor = framework_function("numpy_dtype")(name_of(dtype));
  return reinterpret_cast<PyArray_Descr*>(descriptor.release().ptr());
}

bool is_aligned(const Operand& operand) {
  return (operand.address() & (size_of(operand.descriptor->dtype) - 1)) == 0;
}

// Points the operand at an aligned copy in this machine's byte order. Elements are copied as
// unsigned integers of their size, so NumPy need not know the dtype.
void replace_by_copy(Operand& operand, const int64_t* byte_strides, bool is_swapped) {
  constexpr int kUnsignedTypes[] = {NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64};
  tadwise_tensor& tensor = *operand.descriptor;
  const int shift = std::countr_zero<uint64_t>(size_of(tensor.dtype));
  const int type = kUnsignedTypes[shift];
  // A broadcast axis is copied once, and stays broadcast.
  Shape distinct = operand.shape;
  for (int axis = 0; axis < distinct.rank; ++axis) {
    if (byte_strides[axis] == 0)
      distinct.extent[axis] = std::min<int64_t>(distinct.extent[axis], 1);
  }
  PyArray_Descr* stored = PyArray_DescrNewFromType(type);
  if (stored == nullptr) throw nb::python_error();
  if (is_swapped) stored->byteorder = NPY_OPPBYTE;
  const nb::object view = checked(
      PyArray_NewFromDescr(&PyArray_Type, stored, distinct.rank, distinct.extent, byte_strides,
                           static_cast<char*>(tensor.data) + tensor.byte_offset, 0, nullptr));
  nb::object made = checked(PyArray_FromArray(reinterpret_cast<PyArrayObject*>(view.ptr()),
                                              PyArray_DescrFromType(type), NPY_ARRAY_ENSURECOPY));
  auto* copy = reinterpret_cast<PyArrayObject*>(made.ptr());
  for (int axis = 0; axis < distinct.rank; ++axis)
    operand.strides[axis] = byte_strides[axis] == 0 ? 0 : PyArray_STRIDE(copy, axis) >> shift;
  tensor.data = PyArray_DATA(copy);
  tensor.byte_offset = 0;
  tensor.strides = operand.strides;
  operand.memory = std::move(made);
  operand.is_copy = true;
}

}  // namespace

void import_numpy() {
  if (_import_array() != 0) throw nb::python_error();
}

bool is_numpy_array(nb::handle object) { return PyArray_Check(object.ptr()); }

nb::object as_numpy_array(nb::handle object) {
  return checked(PyArray_FromAny(object.ptr(), nullptr, 0, 0, 0, nullptr));
}

void read_numpy_array(nb::handle object, Operand& operand) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  const tadwise_dtype dtype = dtype_of(array);
  if (!PyArray_CheckExact(array) && nb::hasattr(object, "_mask"))
    operand.refuse("is a masked array, whose mask would be ignored");
  operand.set({PyArray_DATA(array), TADWISE_CPU, 0, PyArray_NDIM(array), dtype, PyArray_DIMS(array),
               PyArray_STRIDES(array), 0});
  operand.is_read_only = !PyArray_ISWRITEABLE(array);
  const bool is_swapped = !PyArray_ISNOTSWAPPED(array);
  bool has_whole_strides = true;
  for (int axis = 0; axis < operand.shape.rank; ++axis) {
    has_whole_strides &=
        (operand.strides[axis] & (size_of(dtype) - 1)) == 0 || operand.shape.extent[axis] <= 1;
  }
  if (operand.role == Role::input && (is_swapped || !has_whole_strides || !is_aligned(operand))) {
    const Shape byte_strides(operand.shape.rank, operand.strides);
    return replace_by_copy(operand, byte_strides.extent, is_swapped);
  }
  if (operand.is_written() && is_swapped) operand.refuse("is not in this machine's byte order");
  if (operand.is_written() && !has_whole_strides)
    operand.refuse("has a stride that is not a whole number of elements");
  const int shift = std::countr_zero<uint64_t>(size_of(dtype));
  for (int64_t& stride : std::span(operand.strides, operand.shape.rank)) stride >>= shift;
}

void align_host_input(Operand& operand) {
  const tadwise_tensor& tensor = *operand.descriptor;
  const bool is_on_host = tensor.device_type == TADWISE_CPU;
  if (is_aligned(operand) || !is_on_host || tensor.data == nullptr) return;
  name_of(tensor.dtype);  // This refuses a dtype of any other size than 1, 2, 4 or 8 bytes.
  int64_t byte_strides[kMaxRank];
  int64_t dense = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : dense;
    if (__builtin_mul_overflow(stride, size_of(tensor.dtype), &byte_strides[axis]))
      operand.refuse("has a stride that overflows");
    dense = checked_product(dense, tensor.shape[axis]);
  }
  replace_by_copy(operand, byte_strides, false);
}

nb::object new_numpy_array(const Shape& shape, tadwise_dtype dtype, const int64_t* strides) {
  int64_t byte_strides[kMaxRank];
  for (int axis = 0; strides != nullptr && axis < shape.rank; ++axis)
    byte_strides[axis] = checked_product(strides[axis], size_of(dtype));
  return checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(dtype), shape.rank,
                                      shape.extent, strides != nullptr ? byte_strides : nullptr,
                                      nullptr, 0, nullptr));
}

nb::object numpy_view_of(const tadwise_tensor& dense, nb::handle owner) {
  nb::object array = checked(PyArray_NewFromDescr(
      &PyArray_Type, new_descriptor(dense.dtype), dense.ndim, dense.shape, nullptr, dense.data,
      dense.data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
  if (dense.data != nullptr && PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                                     owner.inc_ref().ptr()) != 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace binding
