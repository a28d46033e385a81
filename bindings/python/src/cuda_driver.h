// Two questions about a cudaStream_t that only the CUDA driver can answer. The driver is opened on
// demand, so that the extension builds and loads where there is none.
#pragma once

#include <cstdint>
#include <optional>

namespace binding::cuda_driver {

// The GPU that the stream belongs to. A default stream belongs to the thread's current GPU, if any.
std::optional<int32_t> device_of(void* stream);

// Whether the stream's work is being recorded in a graph.
bool is_capturing(void* stream);

}  // namespace binding::cuda_driver
