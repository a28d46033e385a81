// A program of rows as a GPU thread runs it: its passes, and what it keeps between them.
// kernels/rows/passes.cuh shows the code that is generated from this.
#pragma once

#include <array>
#include <vector>

#include "cuda/kernels/base/config.h"
#include "ir/stages.h"

namespace tadwise::cuda {

// Which elements a reduction takes in. In the program of a RowPasses, this is the node's `bits`.
enum class Scope : uint8_t {
  row,
  thread,        // only the thread's own elements of the row
  max_of_terms,  // none: it is the maximum that the sum_exp of the same argument has found
};
inline Scope scope_of(const Node& reduction) { return static_cast<Scope>(reduction.bits); }

struct RowPass {
  std::vector<int> reductions;  // the nodes that have a reducer in it; none in the last pass
  std::vector<int> nodes;       // that it computes for each element, in order
  uint32_t sums = 0;            // a bit for each sum over the rows that it adds to
  bool merges = false;
  int cost = 0;        // for each element
  uint64_t reads = 0;  // a bit for each slot that it reads for each element
  uint64_t loads = 0;  // those among them that no earlier pass reads
  // What each element keeps from this pass to the next: the inputs in these slots, and so many
  // bytes of computed values.
  uint64_t held_slots = 0;
  int carried_bytes = 0;
};

// The passes under one way of holding the row.
struct RowPasses {
  RowPasses(const Program& source, tw::Hold hold);

  Program program;  // rewritten for the reducers of kernels/rows/stage_reducers.cuh
  Stages stages;
  std::vector<RowPass> passes;   // one for each stage, and the last
  std::vector<bool> is_carried;  // for each node: whether a pass takes it from an earlier one
  int cost = 0;                  // of all the passes, for each element
  int most_pass_cost = 0;
  int merges = 0;
  int state_bytes = 4;      // a bound on any stage's state
  int row_value_bytes = 0;  // of the row values that elements use
};

struct RowProgram final : Lowered {
  explicit RowProgram(const Program& source);

  [[nodiscard]] const RowPasses& holding(tw::Hold hold) const {
    return hold == tw::Hold::values ? with_values : with_inputs;
  }

  RowPasses with_values;
  RowPasses with_inputs;
  int real_size = 4;  // of the widest floats that are computed for each element

  std::vector<int> sum_outputs;  // those that are sums over the rows
  DType sum_type = DType::f32;
  // The program whose results are added up to finish the sums over the rows. Each result is a
  // team's partial sum times a factor. Its slots are the partial sums, and then kSumFactors
  // scalars: the factor for a sum, and that for a mean.
  Program scaled_partial_sums;
  static constexpr int kSumFactors = 2;
};

// Made at the program's first use, and kept with it.
const RowProgram& row_program_of(const Program& program);

}  // namespace tadwise::cuda
