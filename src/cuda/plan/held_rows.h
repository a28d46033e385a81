// What the planners of softmax rows and columns share: how many steps a thread can hold in its
// registers, and how many threads and blocks a row then takes.
#pragma once

#include <optional>

#include "cuda/plan/teams.h"

namespace tadwise::cuda {

using tw::Hold;

// One way to hold the rows on the chip.
struct Holding {
  TeamShape shape;
  Hold hold;
  int held_steps;        // in each thread's registers
  int shared_steps = 0;  // that each thread has in shared memory besides
};

// All that is chosen for a softmax kernel.
struct HeldRows {
  RowVectors vectors;
  Holding holding;
  int unroll;
  ThreadBudget budget;
};

// The planners themselves. `longest_vector` is the longest that they may use.
HeldRows hold_rows(const LoopNest& nest, tw::SoftmaxForm form, int longest_vector);
HeldRows hold_columns(const LoopNest& nest, tw::SoftmaxForm form, int longest_vector);

// The size of the type in which the softmax is computed.
inline int real_size(const LoopNest& nest) { return size_of(nest.program().result(0).type); }
// What a thread holds of each element as values: a logit, or y and dy.
inline int value_bytes(const LoopNest& nest) {
  return static_cast<int>(nest.program().results.size()) * real_size(nest);
}
// A row's state is its maximum and its sum.
inline int row_state_bytes(const LoopNest& nest) { return 2 * real_size(nest); }
// What a block takes of shared memory for one step of each of its threads.
inline int shared_step_bytes(const LoopNest& nest, const RowVectors& vectors,
                             const TeamShape& shape) {
  return shape.threads() * vectors.length() * nest.element_size(0);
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
  RowFitter(const LoopNest& nest, const RowVectors& vectors, int most_steps = 32);

  // The registers that one step takes.
  [[nodiscard]] int step_registers(Hold hold) const {
    return hold == Hold::values ? value_registers_ : input_registers_;
  }
  // How many steps fit so many registers.
  [[nodiscard]] int steps_in(int registers, Hold hold) const;
  // Inputs, if those take fewer registers than the values and are cheap to evaluate; or else
  // values.
  [[nodiscard]] Hold smallest_hold() const { return smallest_hold_; }

  // How many blocks should hold a row within the limits, if each has `teams`; or 0 if it does not
  // fit.
  [[nodiscard]] int64_t parts_within(const HoldingLimits& limits, Hold hold, int teams = 1) const;
  // Holds a row in `parts` blocks, with the fewest lanes that need no more than `steps` each.
  [[nodiscard]] Holding with_fewest_lanes(int64_t parts, int steps, Hold hold, int teams = 1) const;
  // Cuts a row that no cluster holds into parts for the grid, which reads it twice.
  [[nodiscard]] Holding over_grid(int steps, int lanes, int teams = 1) const;

  // The budget of a thread that should make do with so many `registers`, if its inputs are few.
  [[nodiscard]] ThreadBudget budget(const Holding& holding, int registers) const;

 private:
  [[nodiscard]] tw::Team block_team() const {
    return vectors_.by_column ? tw::Team::column : tw::Team::block;
  }

  const LoopNest& nest_;
  const RowVectors& vectors_;
  int most_steps_;
  int value_registers_;
  int input_registers_;
  Hold smallest_hold_;
};

}  // namespace tadwise::cuda
