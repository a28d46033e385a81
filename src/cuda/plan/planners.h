// The planner of each kind of problem. Each appends its kernels and launches to a plan.
#pragma once

#include "cuda/plan/plan.h"

namespace tadwise::cuda {

void plan_map(Plan& plan, const LoopNest& nest);
void plan_rows(Plan& plan, const DeviceProperties& device, const RowsProblem& problem);
void plan_scan(Plan& plan, const DeviceProperties& device, const ScanProblem& problem);
void plan_reduce(Plan& plan, const DeviceProperties& device, const ReduceProblem& problem);
void plan_repeat(Plan& plan, const DeviceProperties& device, const RepeatProblem& problem);
void plan_check_counts(Plan& plan, const DeviceProperties& device, const Counts& counts);
void plan_scatter(Plan& plan, const DeviceProperties& device, const ScatterProblem& problem);
void plan_segments(Plan& plan, const DeviceProperties& device, const SegmentsProblem& problem);
void plan_top_k(Plan& plan, const DeviceProperties& device, const TopKProblem& problem);
void plan_sample(Plan& plan, const DeviceProperties& device, const SampleProblem& problem);

// A reduction that may start before the launch before it has ended. Returns the number of the
// launch that reads the inputs.
size_t plan_dependent_reduce(Plan& plan, const DeviceProperties& device,
                             const ReduceProblem& problem);

// A scatter that reduces, as a reduction of segments. The launch before it has sorted the keys into
// `entries`.
void plan_sorted_scatter(Plan& plan, const LoopNest& nest, const ScatterProblem& problem,
                         LateAddress entries);

// A map through tiles in shared memory.
void plan_tiled_map(Plan& plan, const LoopNest& nest, bool follows_reduction);

// A reduction through tiles in shared memory. An argmax or an argmin must have rows of one axis.
void plan_tiled_reduce(Plan& plan, const LoopNest& nest, int primary,
                       const tw::ReducersConfig& reducers);

// A map whose first input reads its coordinate along the nest's repeated axis from `table`, which
// the launch before it writes.
void plan_map_through_table(Plan& plan, const LoopNest& nest, LateAddress table);

}  // namespace tadwise::cuda
