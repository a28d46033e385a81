// Runs the launches of one call, and counts them in its report.
#pragma once

#include "core/call_report.h"
#include "cpu/runtime/arena.h"
#include "cpu/runtime/host_buffer.h"
#include "cpu/runtime/target.h"
#include "cpu/runtime/thread_pool.h"

namespace tadwise::cpu {

class Runner {
 public:
  Runner(LazyThreadPool& pool, CallReport& report) : pool_(pool), report_(report) {}

  // Each thread makes a Worker(context, arena), and calls its `start()`, then its `run(task)` for
  // each task that the thread takes, and then its `finish()`. None of those may throw. The
  // constructor must not touch what it takes from the arena, since it is first run without memory,
  // to measure the workspace.
  template <class Worker, class Context>
  void run(const Context& context, const Launch& launch) const {
    const auto body = [](const void* erased, std::byte* workspace, Tasks& tasks) {
      Arena arena(workspace);
      Worker worker(*static_cast<const Context*>(erased), arena);
      worker.start();
      for (int64_t task = 0; tasks.take(task);) worker.run(task);
      worker.finish();
    };
    dispatch({body, &context, workspace_bytes<Worker>(context), launch.tasks}, launch.threads);
  }

  // Calls `body(task)` for each task, for work that needs no workspace. It may not throw.
  template <class Body>
  void run_tasks(const Launch& launch, const Body& body) const {
    const auto take_tasks = [](const void* erased, std::byte* /*workspace*/, Tasks& tasks) {
      for (int64_t task = 0; tasks.take(task);) (*static_cast<const Body*>(erased))(task);
    };
    dispatch({take_tasks, &body, 0, launch.tasks}, launch.threads);
  }

  // Memory that all the threads share, from one launch to the next.
  [[nodiscard]] HostBuffer scratch(size_t bytes) const {
    report_.note_scratch(bytes);
    return HostBuffer(bytes);
  }

 private:
  // A worker takes up to 18 KiB, so this one must be off the stack before the real one is on it.
  template <class Worker, class Context>
  [[gnu::noinline]] static size_t workspace_bytes(const Context& context) {
    Arena measure;
    const Worker unused(context, measure);
    return measure.used();
  }

  void dispatch(const Job& job, int threads) const {
    ++report_.launches;
    report_.note_scratch(job.workspace_bytes * threads);
    threads == 1 ? run_alone(job) : pool_.get().run(job, threads);
  }

  LazyThreadPool& pool_;
  CallReport& report_;
};

}  // namespace tadwise::cpu
