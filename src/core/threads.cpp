#include "core/threads.h"

#include <csignal>
#include <exception>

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

void run_on_large_stack(const std::function<void()>& work) {
  // Only the pages that are touched take memory.
  constexpr size_t kStackBytes = size_t{32} << 20;
  struct Task {
    const std::function<void()>& work;
    std::exception_ptr failure;
  } task{work, nullptr};
  const auto body = [](void* argument) -> void* {
    Task& own = *static_cast<Task*>(argument);
    try {
      own.work();
    } catch (const std::exception&) {
      own.failure = std::current_exception();
    }
    return nullptr;
  };
  pthread_t thread{};
  if (!start_thread(thread, body, &task, kStackBytes))
    fail(TADWISE_OUT_OF_MEMORY,
         "cannot start a thread: the process is at a limit of threads or memory");
  pthread_join(thread, nullptr);
  if (task.failure) std::rethrow_exception(task.failure);
}

}  // namespace tadwise
