#include "numpy_arrays.h"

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

nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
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
  if (!PyArray_ISNOTSWAPPED(array)) operand.refuse("is not in this machine's byte order");
  if (!PyArray_CheckExact(array) && nb::hasattr(object, "_mask"))
    operand.refuse("is a masked array, whose mask would be ignored");
  operand.set({PyArray_DATA(array), TADWISE_CPU, 0, PyArray_NDIM(array), dtype, PyArray_DIMS(array),
               PyArray_STRIDES(array), 0});
  const int shift = __builtin_ctzll(size_of(dtype));
  for (int axis = 0; axis < operand.shape.rank; ++axis) {
    if ((operand.strides[axis] & (size_of(dtype) - 1)) != 0 && operand.shape.extent[axis] > 1) {
      operand.refuse("has a stride that is not a whole number of elements");
    }
    operand.strides[axis] >>= shift;
  }
  operand.is_read_only = !PyArray_ISWRITEABLE(array);
}

nb::object new_numpy_array(const Shape& shape, tadwise_dtype dtype) {
  for (const auto& [number, built_in] : kBuiltIn) {
    if (built_in == dtype) return checked(PyArray_EMPTY(shape.rank, shape.extent, number, 0));
  }
  nb::object descriptor = framework_function("numpy_dtype")(name_of(dtype));
  return checked(PyArray_Empty(shape.rank, shape.extent,
                               reinterpret_cast<PyArray_Descr*>(descriptor.release().ptr()), 0));
}

}  // namespace binding
