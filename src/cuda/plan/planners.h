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

// A reduction that may start before the launch before it has ended. Returns the number of the
// launch that reads the inputs.
size_t plan_dependent_reduce(Plan& plan, const DeviceProperties& device,
                             const ReduceProblem& problem);

// A map through tiles, for inputs that are consecutive along the last axis but one.
void plan_transpose(Plan& plan, const LoopNest& nest);

// A map whose first input reads its coordinate along the nest's repeated axis from `table`, which
// the launch before it writes.
void plan_map_through_table(Plan& plan, const LoopNest& nest, LateAddress table);

}  // namespace tadwise::cuda
