// Keeps daemon threads out of the extension while the interpreter shuts down.
//
// Before Python 3.14, a thread that asks for the GIL during shutdown is ended by unwinding its
// stack. That would run our destructors without the GIL, and it aborts inside PyTorch. So once the
// last `atexit` function has run, every other thread is put to sleep for good at its next safe
// point.
#pragma once

namespace binding {

// Marks this thread as inside a call, so that shutdown waits for it to reach a safe point. Making
// one is itself a safe point, and needs the GIL. Scopes may nest.
class CallScope {
 public:
  CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
  ~CallScope();
};

// A safe point for a thread that has let the GIL go and is about to ask for it again.
void sleep_if_shutting_down();

void watch_for_shutdown();

}  // namespace binding
