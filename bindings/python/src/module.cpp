#include <algorithm>
#include <cstring>

#include "binding.h"
#include "numpy_arrays.h"

namespace binding {
namespace {

struct DTypeName {
  tadwise_dtype dtype;
  const char* name;
  const char* short_name;
};
constexpr DTypeName kDTypes[] = {{TADWISE_F32, "float32", "f32"},
                                 {TADWISE_F64, "float64", "f64"},
                                 {TADWISE_F16, "float16", "f16"},
                                 {TADWISE_BF16, "bfloat16", "bf16"},
                                 {TADWISE_I8, "int8", "i8"},
                                 {TADWISE_I16, "int16", "i16"},
                                 {TADWISE_I32, "int32", "i32"},
                                 {TADWISE_I64, "int64", "i64"},
                                 {TADWISE_U8, "uint8", "u8"},
                                 {TADWISE_U16, "uint16", "u16"},
                                 {TADWISE_U32, "uint32", "u32"},
                                 {TADWISE_U64, "uint64", "u64"},
                                 {TADWISE_BOOL, "bool", "bool"},
                                 {TADWISE_F8_E4M3FN, "float8_e4m3fn", "f8_e4m3fn"},
                                 {TADWISE_F8_E5M2, "float8_e5m2", "f8_e5m2"}};

PyObject* expression_error;
PyObject* device_error;
nb::handle frameworks;

const DTypeName* find_dtype(const std::string& name) {
  const auto* found = std::ranges::find_if(kDTypes, [&](const DTypeName& entry) {
    return name == entry.name || name == entry.short_name;
  });
  return found == std::end(kDTypes) ? nullptr : found;
}

// NumPy counts bytes where we count bits. Only these two names are supported dtypes either way.
void warn_if_ambiguous(std::string_view name) {
  if (name != "i8" && name != "u8") return;
  const char* stem = name == "i8" ? "int" : "uint";
  if (PyErr_WarnFormat(PyExc_UserWarning, 1,
                       "dtype '%c8' is ambiguous: it has 8 bits here, but 8 bytes in NumPy; write "
                       "'%s8' or '%s64'",
                       name[0], stem, stem) != 0) {
    throw nb::python_error();
  }
}

}  // namespace

void raise(tadwise_status status, const tadwise_error& error, nb::handle input_names) {
  PyObject* const kinds[] = {
      nullptr,      PyExc_ValueError,  expression_error, PyExc_NotImplementedError,
      device_error, PyExc_MemoryError, device_error};
  const nb::object message = python_function("tadwise._messages", "in_python_terms")(
      checked(PyUnicode_FromFormat("%s", error.message)),
      input_names.is_valid() ? nb::borrow(input_names) : nb::tuple(),
      status == TADWISE_BAD_EXPRESSION);
  PyErr_SetObject(status < std::ssize(kinds) ? kinds[status] : PyExc_RuntimeError, message.ptr());
  throw nb::python_error();
}

nb::object python_function(const char* module, const char* name) {
  return nb::module_::import_(module).attr(name);
}

nb::object framework_function(const char* name) { return frameworks.attr(name); }

const char* text_of(nb::handle text, const char* name) {
  if (!PyUnicode_Check(text.ptr())) nb::raise_type_error("%s must be a string", name);
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  if (std::strlen(bytes) != static_cast<size_t>(size))
    throw nb::value_error((std::string(name) + " holds a NUL character").c_str());
  return bytes;
}

tadwise_dtype dtype_from(nb::handle dtype) {
  if (PyUnicode_Check(dtype.ptr())) {
    const char* text = text_of(dtype, "dtype");
    warn_if_ambiguous(text);
    if (const DTypeName* found = find_dtype(text)) return found->dtype;
  }
  const auto name = nb::cast<std::string>(framework_function("dtype_name")(dtype));
  const DTypeName* found = find_dtype(name);
  if (found == nullptr) nb::raise_type_error("the dtype %s is not supported", name.c_str());
  return found->dtype;
}

const char* name_of(tadwise_dtype dtype) {
  const auto* found = std::ranges::find(kDTypes, dtype, &DTypeName::dtype);
  if (found == std::end(kDTypes)) {
    nb::raise_type_error("the dtype of DLPack code %u and %u bits is not supported", dtype & 0xFF,
                         dtype >> 8 & 0xFF);
  }
  return found->name;
}

int64_t integer_from(nb::handle integer) {
  const Py_ssize_t value = PyNumber_AsSsize_t(integer.ptr(), PyExc_OverflowError);
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (a < 0 || b < 0) throw nb::value_error("extents, counts and repetitions may not be negative");
  if (__builtin_mul_overflow(a, b, &product)) throw nb::value_error("the result's size overflows");
  return product;
}

Shape::Shape(int rank, const int64_t* extents) : rank(rank) {
  if (rank < 0 || rank > kMaxRank) throw nb::value_error("an array may have at most 32 axes");
  std::copy_n(extents, rank, extent);
}

Shape::Shape(nb::handle integers, const char* name) {
  if (PyLong_Check(integers.ptr()) || !PySequence_Check(integers.ptr())) {
    extent[rank++] = integer_from(integers);
    return;
  }
  for (const nb::handle integer : integers) {
    if (rank == kMaxRank)
      throw nb::value_error((std::string(name) + " has more than 32 entries").c_str());
    extent[rank++] = integer_from(integer);
  }
}

nb::tuple Shape::as_tuple() const {
  nb::list extents;
  for (int axis = 0; axis < rank; ++axis) extents.append(extent[axis]);
  return nb::tuple(extents);
}

void define_basics(nb::module_& module) {
  frameworks = nb::module_::import_("tadwise._frameworks").release();
  const int version = tadwise_version();
  module.attr("__version__") =
      nb::str("{}.{}.{}").format(version / 1000000, version / 1000 % 1000, version % 1000);
  expression_error = PyErr_NewExceptionWithDoc(
      "tadwise.ExpressionError", "An expression is malformed.", PyExc_ValueError, nullptr);
  device_error = PyErr_NewExceptionWithDoc(
      "tadwise.DeviceError", "A GPU is missing, or has failed.", PyExc_RuntimeError, nullptr);
  module.attr("ExpressionError") = nb::handle(expression_error);
  module.attr("DeviceError") = nb::handle(device_error);
}

}  // namespace binding

NB_MODULE(_core, module) {
  // The default handles and the cache of expressions last as long as the process.
  nanobind::set_leak_warnings(false);
  binding::import_numpy();
  binding::define_basics(module);
  binding::define_streams(module);
  binding::define_tensor(module);
  binding::define_expressions(module);
  binding::define_apply(module);
  binding::define_operations(module);
  binding::define_selections(module);
  binding::define_indexed(module);
  binding::define_apply_each(module);
  binding::define_graph(module);
  binding::define_event(module);
  binding::wrap_functions(module);
  binding::watch_for_shutdown();
}
