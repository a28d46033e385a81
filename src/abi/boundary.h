// What the entry points share: the opaque types, and the way from exceptions to statuses.
#pragma once

#include <memory>
#include <new>

#include "abi/frees.h"
#include "core/backend.h"
#include "core/error.h"
#include "lang/expression.h"

#define TADWISE_EXPORT extern "C" __attribute__((visibility("default")))

struct tadwise_handle {
  std::shared_ptr<tadwise::Device> device;
};

struct tadwise_stream {
  explicit tadwise_stream(std::unique_ptr<tadwise::Stream> made) : stream(std::move(made)) {}

  tadwise::FreesOnHold frees;  // comes first, so that it lets go after the stream has ended
  std::unique_ptr<tadwise::Stream> stream;
};

struct tadwise_graph {
  std::unique_ptr<tadwise::ExecutableGraph> graph;
};

struct tadwise_event {
  std::unique_ptr<tadwise::Event> event;
};

struct tadwise_expr : tadwise::Expression {
  using Expression::Expression;
};

namespace tadwise {

// Writes "function: message" without allocating, cut at a whole character.
tadwise_status report(tadwise_error* error, tadwise_status status, const char* function,
                      const char* message) noexcept;

template <class Body>
tadwise_status guarded(const char* function, tadwise_error* error, const Body& body) noexcept {
  try {
    body();
    return TADWISE_OK;
  } catch (const Error& failure) {
    return report(error, failure.status(), function, failure.what());
  } catch (const std::bad_alloc&) {
    return report(error, TADWISE_OUT_OF_MEMORY, function, "out of host memory");
  } catch (const std::exception& failure) {
    return report(error, TADWISE_INTERNAL_ERROR, function, failure.what());
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(name, " is NULL");
  return *pointer;
}

inline Stream& stream_of(tadwise_stream* stream, const char* name = "stream") {
  return *required(stream, name).stream;
}

// `what` is a sentence such as "an event cannot be recorded".
inline void refuse_under_capture(Stream& stream, const char* what) {
  if (stream.is_capturing()) fail(TADWISE_UNSUPPORTED, what, " under graph capture");
}

// Refuses two objects that are not of the same hardware. Their handles may differ.
void check_same_device(const DeviceObject& first, const char* first_name,
                       const DeviceObject& second, const char* second_name);

}  // namespace tadwise
