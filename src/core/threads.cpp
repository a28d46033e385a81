#include "core/threads.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <vector>

#include "core/error.h"

namespace tadwise {

bool start_thread(pthread_t& thread, void* (*body)(void*), void* argument, size_t stack_bytes) {
  // A new thread inherits this mask. Faults stay with the thread that makes them.
  sigset_t blocked;
  sigset_t callers;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &callers);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (stack_bytes > 0) pthread_attr_setstacksize(&attributes, stack_bytes);
  const bool has_started = pthread_create(&thread, &attributes, body, argument) == 0;
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  return has_started;
}

void run_on_large_stacks(size_t count, size_t most_threads,
                         const std::function<void(size_t)>& work) {
  // Only the pages that are touched take memory.
  constexpr size_t kStackBytes = size_t{32} << 20;
  struct Tasks {
    const std::function<void(size_t)>& work;
    std::vector<std::exception_ptr> failures;  // one for each task
    std::atomic<size_t> next{0};
  } tasks{work, std::vector<std::exception_ptr>(count)};
  const auto body = [](void* argument) -> void* {
    Tasks& shared = *static_cast<Tasks*>(argument);
    for (size_t task = shared.next++; task < shared.failures.size(); task = shared.next++) {
      try {
        shared.work(task);
      } catch (const std::exception&) {
        shared.failures[task] = std::current_exception();
      }
    }
    return nullptr;
  };

  std::vector<pthread_t> threads(std::min(count, most_threads));
  size_t started = 0;
  while (started < threads.size() && start_thread(threads[started], body, &tasks, kStackBytes))
    ++started;
  if (started == 0 && count > 0)
    fail(TADWISE_OUT_OF_MEMORY,
         "cannot start a thread: the process is at a limit of threads or memory");
  for (size_t thread = 0; thread < started; ++thread) pthread_join(threads[thread], nullptr);
  for (const std::exception_ptr& failure : tasks.failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace tadwise
