// The block interpreter: the one place where the CPU's consumers read their operands.
//
// Each thread has an Evaluator. For a block, it first loads each input, and then runs the
// bytecode's steps. Every step is a SIMD loop over the whole block, so the cost of interpreting is
// shared by some thousand elements, and the registers stay in the first-level cache.
//
//   An input that is                       is loaded by
//   consecutive, and of the right type     pointing at it, with no copy
//   one element                            filling one chunk, which every loop then repeats
//   the same as for the last block         doing nothing
//   anything else                          packing or converting it into its register
//
// A block is named by `offsets`, which has the offset of its first element in each slot.
#pragma once

#include "cpu/interpreter/storer.h"

namespace tadwise::cpu {

class Evaluator {
 public:
  Evaluator(const EvaluatorPlan& plan, Arena& arena);
  void start();
  void finish() const { storer_.finish(); }

  void evaluate(const int64_t* offsets, int rows, int columns) {
    run(offsets, rows, columns, false);
  }
  // The values of one of the last block's results. They are valid until the next block.
  const void* result(int index);
  // Evaluates a block, and stores each result to its output.
  void evaluate_and_store(const int64_t* offsets, int rows, int columns);

  // A load's block where it lies in memory, in its stored dtype. Its columns must be consecutive.
  [[nodiscard]] Block view(const int64_t* offsets, int rows, int columns,
                           int load_number = 0) const;
  // The values of a load in the block's first column. It overwrites that load's register.
  const void* column(const int64_t* offsets, int rows, int load_number);
  // The block so many rows and columns further on, in the first input whose columns are
  // consecutive.
  [[nodiscard]] NextBlock next_block(const int64_t* offsets, int64_t rows, int64_t columns) const;

  [[nodiscard]] const Storer& storer() const { return storer_; }

 private:
  // Which block a load's register holds.
  struct Loaded {
    int64_t offset;
    int rows;
    int columns;

    bool operator==(const Loaded&) const = default;
  };

  [[nodiscard]] std::byte* register_at(int number) const {
    return registers_ + number * register_bytes_;
  }
  // With `may_store`, a chain saves a result straight to its output where it can.
  void run(const int64_t* offsets, int rows, int columns, bool may_store);
  void run_chain(const Bytecode::Step& step, const int64_t* offsets, int rows, int columns,
                 bool may_store);
  void run_loop(const Bytecode::Step& step);
  void load(const Bytecode::Load& load, std::byte* target, int64_t offset, const Grid& grid) const;
  [[nodiscard]] bool can_read_in_place(const Bytecode::Load& load, const Grid& grid) const;

  const EvaluatorPlan& plan_;
  const Problem& problem_;
  const Bytecode& code_;
  const Kernels& kernels_;
  const Isa isa_;
  size_t register_bytes_;
  std::byte* registers_;  // the bytecode's, and then one for each result that is broadcast
  std::byte* staging_;    // for elements between their packing and their conversion
  Argument* values_;
  Loaded* loaded_;
  Storer storer_;
  int count_ = 0;  // of the last block's elements
};

}  // namespace tadwise::cpu
