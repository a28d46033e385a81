// The threads that share a call's work. The pool is our own, because the usual ones do not survive
// a fork.
//
// A job is a number of tasks. They are dealt out in one range for each thread, the same in every
// call, so a thread mostly works on memory that is in its caches. A thread that has finished its
// range takes tasks from the others'.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <span>

namespace tadwise::cpu {

// The tasks that are left of those that one thread starts on.
struct alignas(64) TaskRange {
  int64_t next;
  int64_t end;
};

// Hands one thread its tasks: first from its own range, and then from each of the others.
class Tasks {
 public:
  Tasks(std::span<TaskRange> ranges, size_t own, bool is_alone)
      : ranges_(ranges), at_(own), left_(ranges.size()), is_alone_(is_alone) {}

  bool take(int64_t& task) {
    for (; left_ > 0; --left_, at_ = at_ + 1 == ranges_.size() ? 0 : at_ + 1) {
      TaskRange& range = ranges_[at_];
      task = is_alone_ ? range.next++ : __atomic_fetch_add(&range.next, 1, __ATOMIC_RELAXED);
      if (task < range.end) return true;
    }
    return false;
  }

 private:
  std::span<TaskRange> ranges_;
  size_t at_;
  size_t left_;
  bool is_alone_;
};

// Each thread that joins calls `body` once, with a workspace of its own. Any may find no task left.
struct Job {
  void (*body)(const void* context, std::byte* workspace, Tasks& tasks);
  const void* context;
  size_t workspace_bytes;
  int64_t task_count;
};

// Does the job on the calling thread. It throws only before the body starts.
void run_alone(const Job& job);

class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // The caller works too. One that finds the pool busy works alone, since the cores are taken. A
  // thread that cannot be started, or cannot get its workspace, leaves its tasks to the others.
  void run(const Job& job, int threads);

 private:
  struct Worker {
    ThreadPool* pool;
    int number;
    uint32_t seen;
    pthread_t thread;
  };

  void grow(int workers) noexcept;
  void serve(const Worker& worker);
  void announce();
  void join(const Job& job, std::byte* workspace, size_t thread);

  std::list<Worker> workers_;
  // With more threads than this, several start on one range.
  std::array<TaskRange, 64> ranges_{};
  size_t range_count_ = 0;
  std::atomic<bool> is_busy_{false};
  alignas(64) std::atomic<uint32_t> announcements_{0};
  std::atomic<const Job*> job_{nullptr};
  std::atomic<int> wanted_workers_{0};
  std::atomic<bool> is_stopping_{false};
  alignas(64) std::atomic<uint32_t> working_{0};
  std::atomic<int> sleeping_{0};
  std::atomic<bool> caller_sleeps_{false};
};

// A pool that is made at its first use, and made again after a fork.
class LazyThreadPool {
 public:
  LazyThreadPool() = default;
  LazyThreadPool(const LazyThreadPool&) = delete;
  LazyThreadPool& operator=(const LazyThreadPool&) = delete;
  ~LazyThreadPool();

  ThreadPool& get();

 private:
  ThreadPool* pool_ = nullptr;
  uint32_t forks_ = 0;  // the process's fork count when the pool was made
};

}  // namespace tadwise::cpu
