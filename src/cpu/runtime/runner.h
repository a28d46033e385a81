// What a consumer needs of the device, for one call.
#pragma once

#include <algorithm>
#include <span>

#include "core/backend.h"
#include "core/rounding.h"
#include "cpu/runtime/thread_pool.h"
#include "cpu/simd/interface/kernels.h"
#include "cpu/tuning.h"

namespace tadwise::cpu {

// Cuts a workspace into aligned pieces. Given no memory, it only adds up their sizes.
class Arena {
 public:
  explicit Arena(std::byte* memory = nullptr) : memory_(reinterpret_cast<uintptr_t>(memory)) {}

  // With a chunk of slack after it.
  template <class T = std::byte>
  T* take(size_t count) {
    const uintptr_t piece = memory_ + used_;
    used_ += (count * sizeof(T) + kChunk * 8 + 63) / 64 * 64;
    return reinterpret_cast<T*>(piece);
  }

  template <class T>
  std::span<T> take_span(size_t count) {
    return {take<T>(count), count};
  }

  [[nodiscard]] size_t used() const { return used_; }

 private:
  uintptr_t memory_;
  size_t used_ = 0;
};

class Runner {
 public:
  Runner(Stream& stream, CallReport& report, Isa isa, int threads, int64_t cache_bytes)
      : stream(stream),
        report(report),
        isa(isa),
        kernels(kernels_for(isa)),
        threads(threads),
        cache_bytes(cache_bytes) {}

  // Each thread makes a Worker(plan, arena), and gives it tasks. A Worker's constructor takes what
  // it needs of the arena without touching it, and nothing of a Worker throws.
  template <class Worker, class Plan>
  void run(const Plan& plan, int64_t task_count, int64_t work) const {
    Arena measure;
    { const Worker unused(plan, measure); }
    const auto body = [](const void* context, std::byte* workspace, Tasks& tasks) {
      Arena arena(workspace);
      Worker worker(*static_cast<const Plan*>(context), arena);
      worker.start();
      for (int64_t task = 0; tasks.take(task);) worker.run(task);
      worker.finish();
    };
    const Job job{body, &plan, measure.used(), task_count};
    dispatch(job,
             static_cast<int>(std::min({int64_t{threads}, task_count, work / kWorkPerThread})));
  }

  Stream& stream;
  CallReport& report;
  Isa isa;
  const Kernels& kernels;
  int threads;
  int64_t cache_bytes;

 private:
  void dispatch(const Job& job, int job_threads) const;
};

// How many units make a task: enough to pay for taking it, but a small job is still shared out.
inline int64_t units_per_task(int64_t units, int64_t work) {
  if (work < 2 * kWorkPerThread) return units;
  return divide_up(units, std::max<int64_t>(work / kWorkPerTask, 4));
}

void run_map(const Runner& runner, const Problem& problem);
void run_softmax(const Runner& runner, const SoftmaxProblem& problem);
void run_reduce(const Runner& runner, const ReduceProblem& problem);
void run_repeat(const Runner& runner, const RepeatProblem& problem);

}  // namespace tadwise::cpu
