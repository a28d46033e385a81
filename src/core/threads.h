// Threads that the library starts for itself.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>

namespace tadwise {

// Starts a thread that takes none of the host's signals, and returns whether it could. A
// `stack_bytes` of 0 means the system's default.
bool start_thread(pthread_t& thread, void* (*body)(void*), void* argument, size_t stack_bytes = 0);

// Runs `work` on a thread of its own, waits for it, and passes on what it throws. This is for
// NVRTC and the driver's PTX compiler, which need more stack than a caller is asked to have.
void run_on_large_stack(const std::function<void()>& work);

}  // namespace tadwise
