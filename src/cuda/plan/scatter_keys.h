// Plans the launches that read only a scatter's index (kernels/index/keys.cuh). Each function
// returns the scratch memory that they fill.
#pragma once

#include "cuda/plan/plan.h"

namespace tadwise::cuda {

// The axis along which the problem's output is scattered. Its `bad_index` is left to be set.
tw::ScatteredAxis scattered_axis_of(const ScatterProblem& problem);
// Has the last launch report bad indices if the problem does. Its geometry starts with that axis.
void set_bad_index_address(Plan& plan, const ScatterProblem& problem);

// A byte for each index, in row-major order, which is not 0 if a later value replaces that one's.
LateAddress plan_marks(Plan& plan, const LoopNest& nest, const ScatterProblem& problem);

// A SortedEntry for each index.
LateAddress plan_sort(Plan& plan, const LoopNest& nest, const ScatterProblem& problem);

}  // namespace tadwise::cuda
