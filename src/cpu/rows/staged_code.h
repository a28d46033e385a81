// A program of rows or of scans, cut into programs that the interpreter can run. Each stage of
// ir/stages.h has *row code*, which runs once for each row, and then *element code*, whose first
// results are the arguments of the stage's reductions or scans. One more stage stores the outputs.
// For `y = h * rsqrt(mean(h * h) + 1e-6)` with `h = bf16(x + r)`:
//
//   stage   row code                       element code
//   0       none                           h * h, for the mean that is kept as k0; h, kept as k1
//   1       k2 = rsqrt(k0 + 1e-6)          y = k1 * k2
//
// The programs pass values to one another as *kept* values, which lie in the thread's workspace. A
// value that differs from element to element, such as h, is kept only if that is cheaper than
// computing it again, and is then said to be *held*.
#pragma once

#include <memory>
#include <vector>

#include "core/small_vector.h"
#include "cpu/interpreter/evaluator.h"
#include "cpu/rows/strips.h"

namespace tadwise::cpu {

// The row code or the element code of one stage, and where each of its results goes.
struct RoutedCode {
  RoutedCode(const Program& program, std::vector<Route> routes)
      : bytecode(program), routes(std::move(routes)), cost(program.cost) {}

  [[nodiscard]] bool loads(int slot) const {
    return std::ranges::find(bytecode.loads, slot, &Bytecode::Load::slot) != bytecode.loads.end();
  }

  Bytecode bytecode;
  std::vector<Route> routes;  // for each result
  int cost;                   // for each element, in the units of OperatorInfo::cost
  // For element code, the inputs whose next strip it prefetches, with a bit for each.
  uint64_t prefetched_slots = 0;
};

struct StageCode {
  // Either is null if it would have no results.
  std::unique_ptr<RoutedCode> rows;
  std::unique_ptr<RoutedCode> elements;
  // The element code's first results are the arguments of reductions or scans. For each, these give
  // the reducer and where its result goes. A destination is the number of a kept value, except in
  // the last stage, where it is the number of the output of a sum over the rows.
  std::vector<ReduceOp> reducers;
  std::vector<int> destinations;
};

struct StagedCode final : Lowered {
  struct Kept {
    DType type;
    bool is_row_value;
  };

  StagedCode(const Program& program, int input_count, bool may_hold);

  // How many elements a block may have, given how many are wanted. All stages use the same blocks,
  // so this is the least that any stage's element code allows.
  [[nodiscard]] int block_capacity(int wanted) const;

  std::vector<StageCode> stages;
  std::vector<Kept> kept;
  int held_bytes = 0;  // for each element
};

// Where each kept value lies in a thread's workspace. A row value has an element for each row of a
// strip, and any other value has `block_count` dense blocks.
class KeptLayout {
 public:
  KeptLayout(const StagedCode& code, const StripBlocks& blocks, int64_t block_count);

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] KeptValues in(std::byte* memory) const { return {memory, places_.begin()}; }

 private:
  SmallVector<KeptPlace, 16> places_;
  size_t bytes_ = 0;
};

}  // namespace tadwise::cpu
