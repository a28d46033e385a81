// Our own pool, because the usual ones do not survive a fork.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>

namespace tadwise::cpu {

// Hands out the numbers below a count, each once.
class Tasks {
 public:
  explicit Tasks(int64_t count) : count_(count) {}

  bool take(int64_t& task) {
    // Looking first spares a job's last call a locked instruction.
    if (next_.load(std::memory_order_relaxed) >= count_) return false;
    task = next_.fetch_add(1, std::memory_order_relaxed);
    return task < count_;
  }

 private:
  alignas(64) std::atomic<int64_t> next_{0};
  int64_t count_;
};

// Each thread that joins calls `body` once, with a workspace of its own. Any may find no task left.
struct Job {
  void (*body)(const void* context, std::byte* workspace, Tasks& tasks);
  const void* context;
  size_t workspace_bytes;
  Tasks tasks;
};

// Does the job on the calling thread. It throws only before the body starts.
void run_alone(Job& job);

class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // The caller works too. One that finds the pool busy works alone, since the cores are taken. A
  // thread that cannot be started, or cannot get its workspace, is done without.
  void run(Job& job, int threads);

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

  std::list<Worker> workers_;
  std::atomic<bool> is_busy_{false};
  alignas(64) std::atomic<uint32_t> announcements_{0};
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> wanted_workers_{0};
  std::atomic<bool> is_stopping_{false};
  alignas(64) std::atomic<uint32_t> working_{0};
  std::atomic<int> sleeping_{0};
  std::atomic<bool> caller_sleeps_{false};
};

}  // namespace tadwise::cpu
