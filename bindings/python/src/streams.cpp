// Handle and Stream, and the defaults that stand in where the caller gives none. The GIL
// guards them.
#include <charconv>
#include <map>
#include <tuple>

#include "cuda_driver.h"
#include "recording.h"

namespace binding {
namespace {

using namespace nb::literals;

const Handle& default_handle(Device device) {
  static auto& handles = *new std::map<std::pair<int32_t, int32_t>, Handle>;
  if (const auto found = handles.find({device.type, device.id}); found != handles.end())
    return found->second;
  Handle made(device);
  return handles.try_emplace({device.type, device.id}, std::move(made)).first->second;
}

template <class Function, class... Arguments>
std::shared_ptr<tadwise_stream> make_stream(Function function, const Handle& handle,
                                            Arguments... arguments) {
  tadwise_stream* stream = nullptr;
  call(function, handle.handle.get(), arguments..., &stream);
  return {stream, tadwise_stream_destroy};
}

// A plain "cuda" leaves the choice of GPU to the stream.
Stream wrap(nb::handle stream, nb::handle device) {
  const NativeStream native(stream);
  const Handle handle =
      device.equal(nb::str("cuda")) ? default_handle(native.device()) : handle_from(device);
  return {handle, make_stream(tadwise_stream_wrap, handle, native.pointer), nb::borrow(stream)};
}

std::shared_ptr<tadwise_stream> stream_to_wait_for(nb::handle other, const Stream& waiting) {
  if (nb::isinstance<Stream>(other)) return nb::cast<const Stream&>(other).stream;
  const NativeStream native(other);
  const bool names_no_gpu = native.is_default() && !native.stated_device;
  return default_stream(
      names_no_gpu ? Device{TADWISE_CUDA, waiting.handle.device.id} : native.device(),
      native.pointer);
}

void set(const Handle& handle, nb::handle key, nb::handle value) {
  const nb::str text = PyBool_Check(value.ptr()) ? nb::str(nb::int_(value.ptr() == Py_True ? 1 : 0))
                                                 : nb::str(value);
  call(tadwise_handle_set, handle.handle.get(), text_of(key, "key"), text_of(text, "value"));
}

std::string get(const Handle& handle, nb::handle key) {
  char value[8192];
  call(tadwise_handle_get, handle.handle.get(), text_of(key, "key"), value, sizeof value);
  return value;
}

constexpr const char* kHandleDoc =
    R"doc(One device's threads and compiled kernels. Keywords set its keys.

>>> handle = tadwise.Handle("cpu", threads=1)
>>> handle.get("threads")
'1')doc";

constexpr const char* kStreamDoc =
    R"doc(A queue of work on a handle's device. A call takes one as `stream`.

>>> stream = tadwise.Stream(tadwise.Handle("cpu", threads=1))
>>> y = tadwise.apply("x + 1", x=[1, 2], stream=stream)
>>> stream.synchronize()
>>> y
array([2, 3]))doc";

constexpr const char* kDeviceCountDoc =
    R"doc(How many such devices there are. With no driver, there are 0 of "cuda".

>>> tadwise.device_count("cpu")
1)doc";

constexpr const char* kDefaultHandleDoc =
    R"doc(The handle that calls on the device use when they are given no Stream.

>>> tadwise.default_handle("cpu").get("batch_invariant")
'0')doc";

constexpr const char* kCurrentStreamDoc = R"doc(The stream that a call on `array` would use.

>>> tadwise.current_stream(numpy.ones(3)).handle.device
'cpu')doc";

}  // namespace

Device Device::parse(const std::string& name) {
  if (name == "cpu") return {};
  Device device{TADWISE_CUDA, 0};
  const char* end = name.data() + name.size();
  if (name == "cuda") return device;
  if (name.starts_with("cuda:")) {
    const auto [stop, error] = std::from_chars(name.data() + 5, end, device.id);
    if (error == std::errc() && stop == end) return device;
  }
  throw nb::value_error(
      ("device is '" + name + "', but must be 'cpu', 'cuda' or 'cuda:N'").c_str());
}

std::string Device::name() const {
  return type == TADWISE_CPU ? "cpu" : "cuda:" + std::to_string(id);
}

Handle::Handle(Device device) : device(device) {
  tadwise_handle* made = nullptr;
  try {
    call(tadwise_handle_create, device.type, device.id, &made);
  } catch (const nb::python_error& error) {
    // The library looks for NVRTC's wheel beside this package, but cannot see all of sys.path.
    if (!nb::cast<bool>(python_function("tadwise._nvrtc", "load_if_missed")(error.value()))) throw;
    call(tadwise_handle_create, device.type, device.id, &made);
  }
  handle.reset(made, tadwise_handle_destroy);
}

Handle handle_from(nb::handle device) {
  return nb::isinstance<Handle>(device) ? nb::cast<Handle>(device)
                                        : default_handle(Device::parse(text_of(device, "device")));
}

Stream new_stream(const Handle& handle) {
  return {handle, make_stream(tadwise_stream_create, handle), {}};
}

std::shared_ptr<tadwise_stream> default_stream(Device device, void* native) {
  constexpr size_t kMostKept = 1024;
  static auto& streams =
      *new std::map<std::tuple<int32_t, int32_t, void*>, std::shared_ptr<tadwise_stream>>;
  const std::tuple key{device.type, device.id, native};
  if (const auto found = streams.find(key); found != streams.end()) return found->second;
  auto made = make_stream(tadwise_stream_wrap, default_handle(device), native);
  if (streams.size() == kMostKept) streams.clear();
  return streams.try_emplace(key, std::move(made)).first->second;
}

Stream default_stream_object(Device device, std::shared_ptr<tadwise_stream> stream) {
  return {default_handle(device), std::move(stream), {}};
}

NativeStream::NativeStream(nb::handle stream) {
  if (nb::isinstance<Stream>(stream)) {
    const auto& own = nb::cast<const Stream&>(stream);
    pointer = own.native();
    stated_device = own.handle.device.id;
    return;
  }
  const nb::object found = framework_function("native_stream")(stream);
  pointer = reinterpret_cast<void*>(integer_from(found[0]));
  if (const auto id = nb::cast<int32_t>(found[1]); id >= 0) stated_device = id;
}

// The driver is asked first, since an external stream's object may state a mere guess.
Device NativeStream::device() const {
  if (is_default() && stated_device) return {TADWISE_CUDA, *stated_device};
  return {TADWISE_CUDA, cuda_driver::device_of(pointer).value_or(stated_device.value_or(0))};
}

void define_streams(nb::module_& module) {
  nb::class_<Handle>(module, "Handle", nb::is_final(), kHandleDoc)
      .def(
          "__init__",
          [](Handle* self, const std::string& device, const nb::kwargs& settings) {
            Handle made(Device::parse(device));
            for (const auto [key, value] : settings) set(made, key, value);
            new (self) Handle(std::move(made));
          },
          "device"_a = "cpu", "settings"_a)
      .def_prop_ro("device", [](const Handle& self) { return self.device.name(); })
      .def("get", get, "key"_a, "Reads a key, such as 'name', 'threads' or 'launches'.")
      .def("set", set, "key"_a, "value"_a,
           "Sets 'threads', 'isa', 'cache_dir' or 'batch_invariant'.");

  nb::class_<Stream>(module, "Stream", nb::is_final(), kStreamDoc)
      .def(
          "__init__",
          [](Stream* self, nb::handle device) {
            new (self) Stream(new_stream(handle_from(device)));
          },
          "device"_a = "cpu")
      .def_static("wrap", wrap, "native"_a, "device"_a = "cuda", "Borrows a CUDA stream.")
      .def_prop_ro("handle", [](const Stream& self) { return self.handle; })
      .def_prop_ro("native",
                   [](const Stream& self) { return reinterpret_cast<uintptr_t>(self.native()); })
      .def(
          "synchronize", [](const Stream& self) { call(tadwise_stream_synchronize, self.get()); },
          "Waits for the queued work, and reports bad indices that a GPU found.")
      .def(
          "wait",
          [](const Stream& self, nb::handle other) {
            call(tadwise_stream_wait, self.get(), stream_to_wait_for(other, self).get());
          },
          "other"_a, "Makes later work wait for what is now queued on `other`.")
      .def("__cuda_stream__", [](const Stream& self) {
        return nb::make_tuple(0, reinterpret_cast<uintptr_t>(self.native()));
      });

  module.def(
      "device_count",
      [](const std::string& device) { return tadwise_device_count(Device::parse(device).type); },
      "device"_a = "cuda", kDeviceCountDoc);
  module.def(
      "default_handle",
      [](const std::string& device) { return default_handle(Device::parse(device)); },
      "device"_a = "cpu", kDefaultHandleDoc);
  module.def(
      "current_stream",
      [](nb::handle array) {
        Operands operands{nb::none()};
        operands.add_model(array);
        if (operands.is_recorded()) return Recording::of_this_thread()->stream();
        return default_stream_object(operands.device(), operands.shared_stream());
      },
      "array"_a, kCurrentStreamDoc);
  module.def(
      "_is_capturing",
      [](uintptr_t stream) { return cuda_driver::is_capturing(reinterpret_cast<void*>(stream)); },
      "stream"_a);
}

}  // namespace binding
