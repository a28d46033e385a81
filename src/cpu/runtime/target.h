// What a planner knows of the machine, and how it shares work among that machine's threads. Nothing
// that depends on the thread count or the cache's size may change a result's bits.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/rounding.h"
#include "cpu/runtime/bad_indices.h"
#include "cpu/runtime/isa.h"
#include "cpu/runtime/machine.h"

namespace tadwise::cpu {

struct Target {
  Isa isa;
  int threads;
  MemorySystem memory;
  BadIndices& bad_indices;  // where the call's threads report them
};

// Work is counted in cheap operations on one element.
struct ThreadTuning {
  // A task of this much work pays for taking it.
  static constexpr int64_t kWorkPerTask = 1 << 17;
  // A thread is woken only for this much work.
  static constexpr int64_t kWorkPerThread = 1 << 16;
  // A job that is worth two threads has at least this many tasks, so that they can share it evenly.
  static constexpr int64_t kLeastTasks = 4;
};

// One pass over memory: a number of tasks, and the threads that share them.
struct Launch {
  int64_t tasks;
  int threads;
};

inline Launch plan_launch(int most_threads, int64_t tasks, int64_t work) {
  const int64_t wanted = std::min(tasks, work / ThreadTuning::kWorkPerThread);
  return {tasks, static_cast<int>(std::clamp<int64_t>(wanted, 1, most_threads))};
}
inline Launch plan_launch(const Target& target, int64_t tasks, int64_t work) {
  return plan_launch(target.threads, tasks, work);
}

struct Range {
  int64_t first;
  int64_t end;
};

// A number of units, such as blocks or rows, cut into ranges of one size.
struct Partition {
  int64_t units;
  int64_t units_per_range;

  [[nodiscard]] int64_t count() const { return divide_up(units, units_per_range); }
  [[nodiscard]] Range operator[](int64_t index) const {
    return {index * units_per_range, std::min((index + 1) * units_per_range, units)};
  }
};

// Cuts units that hold so much work in all into tasks.
inline Partition cut_into_tasks(int64_t units, int64_t work) {
  if (work < 2 * ThreadTuning::kWorkPerThread) return {units, units};
  return {units,
          divide_up(units, std::max(work / ThreadTuning::kWorkPerTask, ThreadTuning::kLeastTasks))};
}

}  // namespace tadwise::cpu
