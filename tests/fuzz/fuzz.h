#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "tadwise/tadwise.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

inline void require(bool holds) {
  if (!holds) std::abort();
}

inline tadwise_stream* cpu_stream() {
  static tadwise_stream* stream = nullptr;
  if (stream != nullptr) return stream;
  tadwise_handle* handle = nullptr;
  require(tadwise_handle_create(TADWISE_CPU, 0, &handle, nullptr) == TADWISE_OK &&
          tadwise_stream_create(handle, &stream, nullptr) == TADWISE_OK);
  tadwise_handle_destroy(handle);
  return stream;
}
