// What the softmax and reduce planners share: how rows lie in memory, and how teams are launched.
#pragma once

#include "cuda/plan/kernel_plan.h"

namespace tadwise::cuda {

enum class RowLayout : uint8_t {
  along,   // the leader's elements are closest together along a row
  across,  // from one row to the next: rows are columns
};

RowLayout row_layout(const KernelPlan& plan);

// Sets the vector and the accesses for teams that walk along rows, or across them. Where vectors
// do not divide their axis, `cover` says what to do; if that is `whole`, they get shorter.
void follow_rows(KernelPlan& plan, int vector);
void follow_columns(KernelPlan& plan, int vector, tw::Cover cover);

struct Teams {
  int lanes = 1;
  int teams = 1;  // in a block
  int64_t parts = 1;
  int64_t steps_per_part = 0;
  int parked = 0;  // steps of each lane that wait in shared memory
};

// How many steps a team takes over a whole row, and how many teams there are in all.
int64_t step_count(const KernelPlan& plan);
int64_t unit_count(const KernelPlan& plan);

// Whether the leader's steps down a column are a multiple of so many bytes.
bool has_pitch_of(const KernelPlan& plan, int bytes);
// How many teams side by side cover `columns`; or all there are, up to `whole_columns`.
int column_teams(const KernelPlan& plan, int columns, int whole_columns);

// The shared memory in which a block merges, where a team has `row_state_bytes` for each of its
// rows; and what each parked step adds to that.
int merging_bytes(const KernelPlan& plan, const Teams& teams, int row_state_bytes);
int parked_step_bytes(const KernelPlan& plan, const Teams& teams);

// Launches each phase.
void launch_teams(KernelPlan& plan, const Teams& teams, int row_state_bytes, bool zero_masked);

}  // namespace tadwise::cuda
