// Threads that the library starts for itself.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>

namespace tadwise {

// Starts a thread that takes none of the host's signals, and returns whether it could. A
// `stack_bytes` of 0 means the system's default.
bool start_thread(pthread_t& thread, void* (*body)(void*), void* argument, size_t stack_bytes = 0);

// Runs `work` for each number below `count`, on up to `most_threads` threads of its own. It waits
// for them, and passes on the first exception. This is for NVRTC and the driver's PTX compiler,
// which need more stack than a caller is asked to have.
void run_on_large_stacks(size_t count, size_t most_threads,
                         const std::function<void(size_t)>& work);

}  // namespace tadwise
