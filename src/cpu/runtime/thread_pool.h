// Our own pool, because the usual ones do not survive a fork.
#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <span>

namespace tadwise::cpu {

// A run of tasks that one thread starts on.
struct alignas(64) Share {
  int64_t next;
  int64_t end;
};

// One thread's way through a job's tasks: its own share, and then what is left of the others'. So
// from call to call, it mostly works on the memory that is in its caches.
class Tasks {
 public:
  Tasks(std::span<Share> shares, size_t own, bool is_alone)
      : shares_(shares), at_(own), left_(shares.size()), is_alone_(is_alone) {}

  bool take(int64_t& task) {
    for (; left_ > 0; --left_, at_ = at_ + 1 == shares_.size() ? 0 : at_ + 1) {
      Share& share = shares_[at_];
      task = is_alone_ ? share.next++ : __atomic_fetch_add(&share.next, 1, __ATOMIC_RELAXED);
      if (task < share.end) return true;
    }
    return false;
  }

 private:
  std::span<Share> shares_;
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
  // thread that cannot be started, or cannot get its workspace, is done without.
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
  // Past this many, threads start on the same shares.
  std::array<Share, 64> shares_{};
  size_t share_count_ = 0;
  std::atomic<bool> is_busy_{false};
  alignas(64) std::atomic<uint32_t> announcements_{0};
  std::atomic<const Job*> job_{nullptr};
  std::atomic<int> wanted_workers_{0};
  std::atomic<bool> is_stopping_{false};
  alignas(64) std::atomic<uint32_t> working_{0};
  std::atomic<int> sleeping_{0};
  std::atomic<bool> caller_sleeps_{false};
};

}  // namespace tadwise::cpu
