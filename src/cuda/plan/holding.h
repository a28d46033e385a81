// What the planners of fused rows and columns share: how many steps a thread can hold in its
// registers, and how many threads and blocks a row then takes.
#pragma once

#include <bit>
#include <optional>

#include "cuda/plan/row_program.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tiling.h"

namespace tadwise::cuda {

using tw::Hold;

// A problem of rows, and the facts about it that all the planners of fused rows use.
struct RowWork {
  RowWork(const LoopNest& nest, int primary);

  // The inputs that the first pass loads, with a bit for each.
  [[nodiscard]] uint64_t first_loads() const;
  [[nodiscard]] int first_load_count() const { return std::popcount(first_loads()); }
  // The inputs that later passes load from memory, with a bit for each.
  [[nodiscard]] uint64_t later_loads() const {
    return nest.memory_inputs() & ~nest.program().row_slots & ~first_loads();
  }
  [[nodiscard]] bool has_later_loads() const { return later_loads() != 0; }
  [[nodiscard]] bool sums_rows() const { return !program.sum_outputs.empty(); }
  // Whether the program is plain, as a softmax is: it has at most one merge, no sums over the
  // rows, and little to compute.
  [[nodiscard]] bool is_plain() const;
  // Whether computing from the inputs again in each pass costs little more than holding values.
  [[nodiscard]] bool is_cheap_to_repeat() const;
  // With one merge and no output for each element, a row need not be held. The fallback's plain
  // reduction, which loops over it, then does better than a cluster.
  [[nodiscard]] bool is_worth_a_cluster() const {
    return primary >= nest.first_output() || program.with_values.merges != 1;
  }

  const LoopNest& nest;
  const RowProgram& program;
  int primary;
  int longest_vector;
  bool loads_early;  // the first pass loads every input
};

// One way to hold the rows on the chip.
struct Holding {
  TeamShape shape;
  Hold hold;
  int held_steps;             // in each thread's registers
  int shared_steps = 0;       // further steps that each thread has in shared memory
  int shared_slot = kNoSlot;  // the input whose steps are in shared memory
};

// All that is chosen for a kernel of rows.
struct HeldRows {
  RowVectors vectors;
  Holding holding;
  int first_unroll;
  int later_unroll;
  ThreadBudget budget;
  std::optional<Tiling> tiling = std::nullopt;  // if the rows go through shared memory
  bool deals_rows = false;                      // as in tw::RowsConfig
  bool loads_ahead = false;                     // as in tw::RowsConfig
};

// The planners, one for each layout of the work. Each returns nothing if it cannot hold the rows,
// or if they are better done in another way.
std::optional<HeldRows> hold_staged_rows(const RowWork& work);
std::optional<HeldRows> hold_rows(const RowWork& work);
std::optional<HeldRows> hold_summed_rows(const RowWork& work);
std::optional<HeldRows> hold_columns(const RowWork& work);

// Adds the launch of a kernel that sums over the rows, with as many blocks as that needs, and the
// reduction that finishes those sums.
void add_summing_launches(Plan& plan, const RowWork& work, const HeldRows& held,
                          const KernelSpec& kernel, LaunchShape launch, tw::RowsGeometry geometry);

// The vectors for rows that lie along memory and are not staged.
RowVectors vectors_along_held_rows(const RowWork& work);

inline bool is_row_slot(const LoopNest& nest, int slot) {
  return (nest.program().row_slots >> slot & 1) != 0;
}

// What a block takes of shared memory for all its merges.
int merge_storage_bytes(const RowWork& work, const RowVectors& vectors, const Holding& holding);

// What a block takes of shared memory for one step of each of its threads.
inline int shared_step_bytes(const LoopNest& nest, const RowVectors& vectors,
                             const Holding& holding) {
  return holding.shared_slot == kNoSlot
             ? 0
             : holding.shape.threads() * vectors.length() * nest.element_size(holding.shared_slot);
}

// Rounds a thread's steps up to one of a few counts, so that a new row length seldom compiles.
int round_held_steps(int64_t steps);

// The most that a candidate may take for one row.
struct HoldingLimits {
  int steps;   // in each thread
  int lanes;   // in each block
  int blocks;  // in the cluster
};

// The arithmetic of fitting given rows into registers.
class RowFitter {
 public:
  // A thread holds at most `most_steps`, however small they are.
  RowFitter(const RowWork& work, const RowVectors& vectors, int most_steps = 32);

  // The registers that one step takes between two passes.
  [[nodiscard]] int step_registers(Hold hold) const {
    return hold == Hold::values ? value_registers_ : input_registers_;
  }
  // How many steps' loads a later pass has in flight.
  [[nodiscard]] int later_unroll(const Holding& holding) const;
  // How many steps fit so many registers.
  [[nodiscard]] int steps_in(int registers, Hold hold) const;
  // Hold::inputs, if the inputs take fewer registers than the values and are cheap to compute from
  // again. Otherwise Hold::values.
  [[nodiscard]] Hold smallest_hold() const { return smallest_hold_; }

  // How many blocks should share a row, if each block has `teams` teams. It is 0 if the row does
  // not fit within the limits.
  [[nodiscard]] int64_t parts_within(const HoldingLimits& limits, Hold hold, int teams = 1) const;
  // Holds a row in `parts` blocks, with the fewest lanes that need no more than `steps` each.
  [[nodiscard]] Holding with_fewest_lanes(int64_t parts, int steps, Hold hold, int teams = 1) const;

  // Holds a row that lies along memory in some lanes of one warp, unless each of them would
  // need more than `most_steps`.
  [[nodiscard]] std::optional<Holding> in_part_of_warp(int most_steps, Hold hold) const;

  // A thread's budget. `registers` is what it should make do with if its program is as plain as a
  // softmax. This adds to that for later loads, larger states and costlier programs.
  [[nodiscard]] ThreadBudget budget(const Holding& holding, int registers) const;

 private:
  [[nodiscard]] tw::Team block_team() const {
    return vectors_.by_column ? tw::Team::column : tw::Team::block;
  }

  [[nodiscard]] int fragment_registers(uint64_t slots) const;
  [[nodiscard]] int count_step_registers(Hold hold) const;

  const RowWork& work_;
  const LoopNest& nest_;
  const RowVectors& vectors_;
  int most_steps_;
  int value_registers_;
  int input_registers_;
  int later_registers_ = 0;  // the most that a later pass loads for one step
  Hold smallest_hold_;
};

}  // namespace tadwise::cuda
