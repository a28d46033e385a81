#include <cstring>

#include "abi/boundary.h"

using namespace tadwise;

TADWISE_EXPORT tadwise_status tadwise_handle_create(int32_t device_type, int32_t device_id,
                                                    tadwise_handle** handle, tadwise_error* error) {
  return guarded("handle_create", error, [&] {
    required(handle, "handle") = nullptr;
    if (device_type != TADWISE_CPU && device_type != TADWISE_CUDA) {
      refuse("device_type ", device_type, " is neither TADWISE_CPU nor TADWISE_CUDA");
    }
    if (device_type == TADWISE_CPU && device_id != 0) {
      fail(TADWISE_NO_DEVICE, "device_id is ", device_id, ", but the CPU is device 0");
    }
    *handle = new tadwise_handle{device_type == TADWISE_CPU ? open_cpu_device()
                                                            : open_cuda_device(device_id)};
  });
}

TADWISE_EXPORT void tadwise_handle_destroy(tadwise_handle* handle) { delete handle; }

TADWISE_EXPORT tadwise_status tadwise_handle_set(tadwise_handle* handle, const char* key,
                                                 const char* value, tadwise_error* error) {
  return guarded("handle_set", error, [&] {
    required(handle, "handle").device->set(&required(key, "key"), &required(value, "value"));
  });
}

TADWISE_EXPORT tadwise_status tadwise_handle_get(tadwise_handle* handle, const char* key,
                                                 char* value, size_t value_size,
                                                 tadwise_error* error) {
  return guarded("handle_get", error, [&] {
    const std::string text = required(handle, "handle").device->get(&required(key, "key"));
    if (value_size <= text.size()) {
      refuse("value_size is ", value_size, ", but \"", key, "\" needs ", text.size() + 1, " bytes");
    }
    std::memcpy(&required(value, "value"), text.c_str(), text.size() + 1);
  });
}

TADWISE_EXPORT tadwise_status tadwise_stream_create(tadwise_handle* handle, tadwise_stream** stream,
                                                    tadwise_error* error) {
  return guarded("stream_create", error, [&] {
    required(stream, "stream") = nullptr;
    *stream = new tadwise_stream{required(handle, "handle").device->create_stream()};
  });
}

TADWISE_EXPORT tadwise_status tadwise_stream_wrap(tadwise_handle* handle, void* native,
                                                  tadwise_stream** stream, tadwise_error* error) {
  return guarded("stream_wrap", error, [&] {
    required(stream, "stream") = nullptr;
    *stream = new tadwise_stream{required(handle, "handle").device->wrap_stream(native)};
  });
}

TADWISE_EXPORT void* tadwise_stream_native(const tadwise_stream* stream) {
  return stream == nullptr ? nullptr : stream->stream->native();
}

TADWISE_EXPORT tadwise_status tadwise_stream_synchronize(tadwise_stream* stream,
                                                         tadwise_error* error) {
  return guarded("stream_synchronize", error, [&] { stream_of(stream).synchronize(); });
}

TADWISE_EXPORT tadwise_status tadwise_stream_wait(tadwise_stream* stream, tadwise_stream* other,
                                                  tadwise_error* error) {
  return guarded("stream_wait", error, [&] {
    // A CUDA graph can hold a wait between its streams, but the CPU's cannot.
    for (Stream* either : {&stream_of(stream), &stream_of(other, "other")}) {
      if (either->device().type() == TADWISE_CPU)
        refuse_under_capture(*either, "a CPU stream can neither wait nor be waited for");
    }
    stream_of(stream).wait_for(stream_of(other));
  });
}

TADWISE_EXPORT void tadwise_stream_destroy(tadwise_stream* stream) { delete stream; }
