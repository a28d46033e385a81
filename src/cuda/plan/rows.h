// What the softmax and reduce planners share: how rows lie in memory, and how teams are launched.
#pragma once

#include "cuda/plan/kernel_plan.h"

namespace tadwise::cuda {

enum class RowLayout : uint8_t {
  along,   // the leader's elements are closest together along a row
  across,  // from one row to the next: rows are columns
};

RowLayout row_layout(const KernelPlan& plan);

// Sets the vector and the accesses for teams that walk along rows, or across them.
void follow_rows(KernelPlan& plan, int vector);
void follow_columns(KernelPlan& plan, int vector);

// Whether rows are better staged through shared memory than read by a team each.
bool wants_staging(const KernelPlan& plan, int vector);
void launch_staged(KernelPlan& plan, int vector, bool zero_masked);

struct Teams {
  int lanes = 1;
  int teams = 1;  // in a block
  int64_t parts = 1;
  int64_t steps_per_part = 0;
};

// How many steps a team takes over a whole row, and how many teams there are in all.
int64_t step_count(const KernelPlan& plan);
int64_t unit_count(const KernelPlan& plan);

// How many teams side by side cover about `run_bytes` of the leader, without many going idle.
int column_teams(const KernelPlan& plan, int run_bytes, int most);

// Launches each phase. `row_state_bytes` is what a team merges for each of its rows.
void launch_teams(KernelPlan& plan, const Teams& teams, int row_state_bytes, bool zero_masked);

}  // namespace tadwise::cuda
