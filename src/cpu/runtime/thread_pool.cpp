#include "cpu/runtime/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <new>

#include "core/float_mode.h"
#include "core/process.h"
#include "core/threads.h"

namespace tadwise::cpu {
namespace {

// How long an idle thread spins before it sleeps: about what it costs to sleep and be woken.
constexpr std::chrono::microseconds kSpinTime{100};

// A thread's buffers. They are kept from call to call, and only grow.
class Workspace {
 public:
  Workspace() = default;
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { release(); }

  // Null if there is no memory for it.
  std::byte* reserve(size_t bytes) {
    bytes = std::max<size_t>(bytes, 1);  // a job that needs none must not look like a failure
    if (bytes <= bytes_) return static_cast<std::byte*>(data_);
    release();
    if (posix_memalign(&data_, 4096, bytes) != 0) return nullptr;
    // Loops run on into the slack after a block, where subnormal rubbish would slow them.
    std::memset(data_, 0, bytes);
    bytes_ = bytes;
    return static_cast<std::byte*>(data_);
  }

 private:
  void release() {
    std::free(data_);
    data_ = nullptr;
    bytes_ = 0;
  }

  void* data_ = nullptr;
  size_t bytes_ = 0;
};

// A key, and not thread_local, whose first use aborts the process if memory has run out.
pthread_key_t workspace_key;
[[maybe_unused]] const int kKeyCreated = pthread_key_create(
    &workspace_key, [](void* workspace) { delete static_cast<Workspace*>(workspace); });

std::byte* reserve_workspace(size_t bytes) {
  auto* workspace = static_cast<Workspace*>(pthread_getspecific(workspace_key));
  if (workspace == nullptr) {
    workspace = new (std::nothrow) Workspace;
    if (workspace == nullptr || pthread_setspecific(workspace_key, workspace) != 0) {
      delete workspace;
      return nullptr;
    }
  }
  return workspace->reserve(bytes);
}

std::byte* required_workspace(const Job& job) {
  std::byte* workspace = reserve_workspace(job.workspace_bytes);
  if (workspace == nullptr) throw std::bad_alloc();
  return workspace;
}

void do_tasks(const Job& job, std::byte* workspace, Tasks tasks) {
  const DefaultFloatMode float_mode;
  job.body(job.context, workspace, tasks);
}

template <class Condition>
bool spin_until(const Condition& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int attempt = 0; attempt < 32; ++attempt) {
      if (holds()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#elif defined(__aarch64__)
      asm volatile("yield");
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

void sleep_while(std::atomic<uint32_t>& word, uint32_t value) {
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr, nullptr, 0);
}

void wake_all(std::atomic<uint32_t>& word) {
  syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace

void run_alone(const Job& job) {
  TaskRange all{0, job.task_count};
  do_tasks(job, required_workspace(job), {{&all, 1}, 0, true});
}

void ThreadPool::join(const Job& job, std::byte* workspace, size_t thread) {
  do_tasks(job, workspace, {std::span(ranges_).first(range_count_), thread % range_count_, false});
}

ThreadPool::~ThreadPool() {
  is_stopping_ = true;
  announce();
  for (const Worker& worker : workers_) pthread_join(worker.thread, nullptr);
}

void ThreadPool::announce() {
  ++announcements_;
  if (sleeping_ > 0) wake_all(announcements_);
}

void ThreadPool::grow(int workers) noexcept {
  const auto start = [](void* worker) -> void* {
    pthread_setname_np(pthread_self(), "tadwise");
    static_cast<Worker*>(worker)->pool->serve(*static_cast<Worker*>(worker));
    return nullptr;
  };
  try {
    while (std::ssize(workers_) < workers) {
      std::list<Worker> added{{this, static_cast<int>(workers_.size()), announcements_, {}}};
      if (!start_thread(added.back().thread, start, &added.back())) break;
      workers_.splice(workers_.end(), added);
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): fewer threads will do
  }
}

void ThreadPool::serve(const Worker& worker) {
  bool was_wanted = true;
  for (uint32_t seen = worker.seen; !is_stopping_;) {
    if (!was_wanted || !spin_until([&] { return announcements_ != seen; })) {
      ++sleeping_;
      while (announcements_ == seen) sleep_while(announcements_, seen);
      --sleeping_;
    }
    seen = announcements_;
    was_wanted = worker.number < wanted_workers_;
    if (!was_wanted) continue;
    // Counted in before the job is read, so that the caller cannot leave while it is in use.
    ++working_;
    if (const Job* job = job_) {
      if (std::byte* workspace = reserve_workspace(job->workspace_bytes))
        join(*job, workspace, worker.number + 1);
    }
    if (--working_ == 0 && caller_sleeps_) wake_all(working_);
  }
}

void ThreadPool::run(const Job& job, int threads) {
  std::byte* workspace = required_workspace(job);
  if (is_busy_.exchange(true)) return run_alone(job);
  if (std::ssize(workers_) < threads - 1) grow(threads - 1);
  range_count_ = std::min<size_t>(threads, ranges_.size());
  for (int64_t range = 0, count = static_cast<int64_t>(range_count_); range < count; ++range)
    ranges_[range] = {job.task_count * range / count, job.task_count * (range + 1) / count};
  wanted_workers_ = threads - 1;
  job_ = &job;
  announce();
  join(job, workspace, 0);
  job_ = nullptr;
  if (!spin_until([&] { return working_ == 0; })) {
    caller_sleeps_ = true;
    while (const uint32_t working = working_) sleep_while(working_, working);
    caller_sleeps_ = false;
  }
  is_busy_ = false;
}

// A forked child has none of the old pool's threads to stop, so it leaves that pool alone.
LazyThreadPool::~LazyThreadPool() {
  if (forks_ == fork_count()) delete pool_;
}

ThreadPool& LazyThreadPool::get() {
  const std::scoped_lock lock(process_mutex());
  if (pool_ == nullptr || forks_ != fork_count()) {
    pool_ = new ThreadPool;
    forks_ = fork_count();
  }
  return *pool_;
}

}  // namespace tadwise::cpu
