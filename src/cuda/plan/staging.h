// Softmax and reduction of rows that are too short or too odd for a team each. A *slab* is the
// least run of whole rows: one row, or all those that the last axis interleaves.
#pragma once

#include "cuda/plan/kernel_plan.h"

namespace tadwise::cuda {

// Both expect the family of the teams' kernel, which the launch replaces.
bool wants_staging(const KernelPlan& plan, int vector);
void launch_staged(KernelPlan& plan, int vector, bool zero_masked);

}  // namespace tadwise::cuda
