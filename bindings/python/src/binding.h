// What every part of the extension uses: errors, dtypes, shapes, handles and streams.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <memory>
#include <optional>
#include <string>

#include "shutdown.h"
#include "tadwise/tadwise.h"

namespace binding {

namespace nb = nanobind;

// Raises the status as Python's own kind of exception. `input_names` are an expression's, if any.
[[noreturn]] void raise(tadwise_status status, const tadwise_error& error, nb::handle input_names);

// Calls the library without the GIL.
template <class Function, class... Arguments>
void call_with_names(nb::handle input_names, Function function, Arguments... arguments) {
  tadwise_error error;
  const CallScope scope;
  PyThreadState* state = PyEval_SaveThread();
  const tadwise_status status = function(arguments..., &error);
  sleep_if_shutting_down();
  PyEval_RestoreThread(state);
  if (status != TADWISE_OK) raise(status, error, input_names);
}

template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  call_with_names({}, function, arguments...);
}

// Takes over the new reference that a function of Python's C API returned, or raises its exception.
inline nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

nb::object python_function(const char* module, const char* name);
// A function of tadwise._frameworks. Many calls need one, so this is quicker.
nb::object framework_function(const char* name);

// The text of a name that has been checked already.
inline const char* name_from(PyObject* name) { return PyUnicode_AsUTF8AndSize(name, nullptr); }
// Text that C will not cut short.
const char* text_of(nb::handle text, const char* name);

tadwise_dtype dtype_from(nb::handle dtype);
const char* name_of(tadwise_dtype dtype);
inline int64_t size_of(tadwise_dtype dtype) { return (dtype >> 8 & 0xFF) / 8; }
inline bool is_float(tadwise_dtype dtype) { return (dtype & 0xFF) > 1 && dtype != TADWISE_BOOL; }

inline constexpr int kMaxRank = 32;

struct Shape {
  int rank = 0;
  int64_t extent[kMaxRank];

  Shape() {}  // NOLINT(modernize-use-equals-default): the extents stay uninitialised
  Shape(int rank, const int64_t* extents);
  // From an integer or a sequence of them.
  Shape(nb::handle integers, const char* name);

  [[nodiscard]] nb::tuple as_tuple() const;
};

int64_t integer_from(nb::handle integer);
int64_t checked_product(int64_t a, int64_t b);

struct Device {
  int32_t type = TADWISE_CPU;
  int32_t id = 0;

  static Device parse(const std::string& name);
  [[nodiscard]] std::string name() const;
  bool operator==(const Device&) const = default;
};

struct Handle {
  explicit Handle(Device device);

  Device device;
  std::shared_ptr<tadwise_handle> handle;
};

struct Stream {
  Handle handle;
  std::shared_ptr<tadwise_stream> stream;
  nb::object borrowed_from;  // keeps a wrapped stream's owner alive

  [[nodiscard]] tadwise_stream* get() const { return stream.get(); }
  [[nodiscard]] void* native() const { return tadwise_stream_native(get()); }
};

// A Handle, or the default one of the device that has this name.
Handle handle_from(nb::handle device);
Stream new_stream(const Handle& handle);

// The default handle's stream for a native one. It is kept, so that `synchronize` can report to it.
std::shared_ptr<tadwise_stream> default_stream(Device device, void* native = nullptr);
Stream default_stream_object(Device device, std::shared_ptr<tadwise_stream> stream);

// A cudaStream_t, from a Stream, an integer, or another library's stream object.
struct NativeStream {
  explicit NativeStream(nb::handle stream);

  // The GPU that it belongs to. A default stream that names none belongs to the current GPU.
  [[nodiscard]] Device device() const;
  // Whether it is one of CUDA's default streams, which have the same numbers on every GPU.
  [[nodiscard]] bool is_default() const { return reinterpret_cast<uintptr_t>(pointer) <= 2; }

  void* pointer = nullptr;
  std::optional<int32_t> stated_device;
};

void define_basics(nb::module_& module);
void define_streams(nb::module_& module);
void define_tensor(nb::module_& module);
void define_expressions(nb::module_& module);
void define_apply(nb::module_& module);
void define_operations(nb::module_& module);
void define_selections(nb::module_& module);
void define_indexed(nb::module_& module);
void define_apply_each(nb::module_& module);
void define_graph(nb::module_& module);
void define_event(nb::module_& module);
// Shows a function of tadwise._tracing as the type's `__call__`, and leaves its C slot as it is.
void show_call_to_tracers(nb::handle type, const char* function);
// Comes last, since it replaces the functions that the others define.
void wrap_functions(nb::module_& module);

}  // namespace binding
