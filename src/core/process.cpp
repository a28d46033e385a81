#include "core/process.h"

#include <pthread.h>

#include <atomic>

namespace tadwise {
namespace {

constinit std::mutex mutex;
constinit std::atomic<uint32_t> forks{0};

void start_child() {
  ++forks;
  mutex.unlock();
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, start_child);

}  // namespace

std::mutex& process_mutex() { return mutex; }

uint32_t fork_count() { return forks.load(std::memory_order_relaxed); }

}  // namespace tadwise
