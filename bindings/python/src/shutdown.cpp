#include "shutdown.h"

#include <nanobind/nanobind.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace binding {
namespace {

namespace nb = nanobind;
using namespace std::chrono_literals;

// This is long enough for a kernel to compile, since NVRTC must not be running when the process
// destroys its globals. A call that takes longer is left running.
constexpr auto kLongestWait = 2s;

std::atomic<unsigned long> exiting_thread{0};
std::atomic<int> threads_in_calls{0};
thread_local int call_depth = 0;

bool must_sleep() {
  const unsigned long exiting = exiting_thread;
  return exiting != 0 && exiting != PyThread_get_thread_ident();
}

[[noreturn]] void sleep_forever() {
  if (call_depth > 0) --threads_in_calls;
  while (true) pause();
}

void stop_other_threads() {
  exiting_thread = PyThread_get_thread_ident();
  const nb::object frames = nb::module_::import_("sys").attr("_current_frames")();
  frames.attr("pop")(exiting_thread.load(), nb::none());
  if (nb::len(frames) == 0 && threads_in_calls == 0) return;
  const auto deadline = std::chrono::steady_clock::now() + kLongestWait;
  const nb::gil_scoped_release release;
  // The first pause also lets a thread that is between two calls reach the second.
  do {
    std::this_thread::sleep_for(20ms);
  } while (threads_in_calls > 0 && std::chrono::steady_clock::now() < deadline);
}

}  // namespace

CallScope::CallScope() {
  if (must_sleep()) {
    PyEval_SaveThread();
    sleep_forever();
  }
  if (call_depth++ == 0) ++threads_in_calls;
}

CallScope::~CallScope() {
  if (--call_depth == 0) --threads_in_calls;
}

void sleep_if_shutting_down() {
  if (must_sleep()) sleep_forever();
}

// Another `atexit` function may run after ours and wait for a thread that still makes calls. The
// threads are therefore stopped when `atexit` drops our argument, which is after all have run.
// It also drops it in `atexit._clear`, without running anything, and that is no exit.
void watch_for_shutdown() {
  static bool is_exiting = false;
  const nb::capsule argument(&is_exiting, [](void*) noexcept {
    if (is_exiting) stop_other_threads();
  });
  nb::module_::import_("atexit").attr("register")(
      nb::cpp_function([](nb::handle) { is_exiting = true; }), argument);
  // A forked child has none of its parent's other threads.
  pthread_atfork(nullptr, nullptr, [] { threads_in_calls = call_depth > 0 ? 1 : 0; });
}

}  // namespace binding
