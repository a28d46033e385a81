// Which planner takes each kind of problem. Every plan has a `run_plan` and a `method_of`.
#pragma once

#include "core/counts.h"
#include "core/error.h"
#include "cpu/index/repeat.h"
#include "cpu/index/segments.h"
#include "cpu/interpreter/map.h"
#include "cpu/rows/reduce.h"
#include "cpu/rows/rows.h"
#include "cpu/rows/scan.h"
#include "cpu/scatter/scatter.h"
#include "cpu/select/select.h"
#include "cpu/softmax/softmax.h"

namespace tadwise::cpu {

// Null unless the softmax's fast path takes the problem.
inline const PlainSoftmax* softmax_of(const RowsProblem& problem) {
  return suits_softmax(problem) ? rows_code_of(problem).softmax.get() : nullptr;
}

// Counts are only checked, which needs no plan.
inline void run_plan(const Runner& /*runner*/, const Counts& counts) { check_host_counts(counts); }

// Calls `use` with a function that returns the problem's plan. Plans are large and of many types,
// and this lets the caller have one made where it is to stay.
template <class Use>
void choose_planner(const Target& target, AnyProblem any, const Use& use) {
  const Overloaded choose{
      [&](const Problem* problem) { use([&] { return plan_map(target, *problem); }); },
      [&](const ReduceProblem* problem) { use([&] { return plan_reduce(target, *problem); }); },
      [&](const RepeatProblem* problem) { use([&] { return plan_repeat(target, *problem); }); },
      [&](const RowsProblem* problem) {
        if (const PlainSoftmax* softmax = softmax_of(*problem))
          return use([&] { return plan_softmax(target, *problem, *softmax); });
        use([&] { return plan_rows(target, *problem); });
      },
      [&](const ScanProblem* problem) { use([&] { return plan_scan(target, *problem); }); },
      [&](const Counts* counts) { use([&] { return *counts; }); },
      [&](const SegmentsProblem* problem) { use([&] { return plan_segments(target, *problem); }); },
      [&](const ScatterProblem* problem) { use([&] { return plan_scatter(target, *problem); }); },
      [&](const TopKProblem* problem) { use([&] { return plan_top_k(target, *problem); }); },
      [&](const SampleProblem* problem) { use([&] { return plan_sample(target, *problem); }); }};
  std::visit(choose, any);
}

const CachePolicy& cache_policy_of(const auto& plan) { return plan.evaluator.cache; }
inline const CachePolicy& cache_policy_of(const RowsPlan& plan) { return plan.cache; }

// Notes a plan's method, such as "reduce rows, avx2, 2 threads".
[[gnu::cold]] void note_method(CallReport& report, const auto& plan, Isa isa) {
  const StoreMode mode = cache_policy_of(plan).run_mode;
  report.note_method(concat(method_of(plan), ", ", name_of(isa), ", ", plan.launch.threads,
                            plan.launch.threads == 1 ? " thread" : " threads",
                            mode == StoreMode::non_temporal ? ", non-temporal stores"
                            : mode == StoreMode::prefetched ? ", prefetched stores"
                                                            : ""));
}
inline void note_method(CallReport& /*report*/, const Counts& /*counts*/, Isa /*isa*/) {}

}  // namespace tadwise::cpu
