// The block interpreter: the one place where the CPU's consumers read their operands.
//
// Each thread has an Evaluator. For a block, it first loads each input, unless that is the same as
// for the last block, and then runs the bytecode's steps, except hoisted ones whose inputs have not
// changed. Every step is a SIMD loop over the whole block, so the cost of interpreting is shared by
// some thousand elements, and the registers stay in the first-level cache.
//
// The loops take a block as *runs* of elements: one run for the whole block, or one for each row if
// the block goes by rows. A step whose arguments are all broadcast along the runs, or all across
// them, has a value that is broadcast too, and computes that only once.
//
// A block is named by `offsets`, which has the offset of its first element in each slot.
#pragma once

#include "cpu/interpreter/loader.h"
#include "cpu/interpreter/storer.h"

namespace tadwise::cpu {

// A register has room for what loops write past a block's end. Its odd number of cache lines keeps
// registers out of one another's cache sets.
constexpr size_t register_bytes(int elements, int value_size) {
  return round_up(std::max(elements + kChunk, kLargestGroup), 32) * value_size + kCacheLineBytes;
}

// What becomes of one of the program's results, besides being there for the consumer.
struct Route {
  static constexpr int kNone = -1;

  int output = kNone;  // that `evaluate_and_store` stores it to
  int kept = kNone;    // the number of the kept value that it is written to
  // The consumer only adds up its rows, so `result_block` may give partial sums in its place.
  bool is_summed = false;
};

class Evaluator {
 public:
  // Without `routes`, result i goes to output i. `kept` is what the program's kept slots and its
  // routes refer to.
  Evaluator(const EvaluatorPlan& plan, Arena& arena, const Route* routes = nullptr,
            KeptValues kept = {});
  Evaluator(const Evaluator&) = delete;
  Evaluator& operator=(const Evaluator&) = delete;
  void start();
  void finish() const;

  // A held value has a block for each of the strip's blocks. This says which of those the next
  // evaluation reads and writes.
  void set_block_number(int64_t number) { block_number_ = number; }

  // Takes the next block's indices along each spanned axis from a walker's step. Its numbers of
  // rows and columns do not give those, so a consumer calls this at every step.
  void enter(const Walker& step) {
    if (!plan_.shape.spanned.empty() && counts_.enter(step)) forget_loads();
  }
  // Sets the next block's indices along a spanned axis that no walker loops over.
  void set_count(int axis, int count) {
    if (!plan_.shape.spanned.empty() && counts_.set(axis, count)) forget_loads();
  }
  [[nodiscard]] const BlockShape& shape() const { return plan_.shape; }
  [[nodiscard]] const SpannedCounts& spanned_counts() const { return counts_; }

  void evaluate(const int64_t* offsets, int rows, int columns) {
    run(offsets, rows, columns, Sinks::none);
  }
  // Evaluates a block, but a result whose route `is_summed` may be left as partial sums of its
  // rows. Read such a result with `result_block`.
  void evaluate_for_sums(const int64_t* offsets, int rows, int columns) {
    run(offsets, rows, columns, Sinks::partial_sums);
  }
  // Evaluates a block, and stores each result that has an output.
  void evaluate_and_store(const int64_t* offsets, int rows, int columns);

  // The dense values of one of the last block's results. They are valid until the next block.
  const void* result(int index);
  // One of the last block's results as rows with any pitch, which can spare the copy that `result`
  // makes. After `evaluate_for_sums`, the rows may hold partial sums, and then have fewer columns.
  Block result_block(int index);

  // A load's block where it lies in memory, in its stored dtype. Its columns must be consecutive.
  [[nodiscard]] Block view(const int64_t* offsets, int rows, int columns,
                           int load_number = 0) const;
  // The values of a load in the block's first column. It overwrites that load's register.
  const void* column(const int64_t* offsets, int rows, int load_number);
  // The block to prefetch, which lies so many rows and columns further on. It is taken from the
  // first input whose columns are consecutive.
  [[nodiscard]] NextBlock next_block(const int64_t* offsets, int64_t rows, int64_t columns) const;

  // Stores dense values of `type` over a block.
  void store_block(int slot, const int64_t* offsets, int rows, int columns, const void* values,
                   DType type) const;
  // Stores `count` values of `type`, one for each of a block's rows or else for each of its
  // columns.
  void store_along(bool along_rows, int slot, int64_t offset, int count, const void* values,
                   DType type) const;
  [[nodiscard]] const Storer& storer() const { return storer_; }

 private:
  // Where chains may save results, other than in registers.
  enum class Sinks : uint8_t { none, outputs, partial_sums };

  // How much of a block a step has to compute. `mask` is 0 if its value is the same along each run,
  // as in Argument, and `runs` is 1 if every run has the same values.
  struct Span {
    size_t mask;
    int runs;
  };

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
  [[nodiscard]] Route route_of(int result) const {
    return routes_ != nullptr ? routes_[result] : Route{.output = result};
  }
  [[nodiscard]] bool is_dense(const Argument& value) const {
    return value.mask != 0 && (runs_.count == 1 || value.pitch == runs_.length);
  }
  // Where the last block lies in a slot, unless that takes more than two strides.
  [[nodiscard]] std::optional<Grid> grid_in(int slot) const;
  [[nodiscard]] Box box_in(int slot) const;
  void forget_loads();
  void run(const int64_t* offsets, int rows, int columns, Sinks sinks);
  uint64_t load_inputs(const int64_t* offsets);
  void run_chain(const Bytecode::Step& step, const int64_t* offsets, Sinks sinks);
  // Has a chain save a result where it is going, and not in its register, if that is possible.
  void redirect(const Bytecode::Definition& made, const ChainLoops& chain, const int64_t* offsets,
                Sinks sinks);
  [[nodiscard]] bool can_save_in_place(const Bytecode::Definition& made, const ChainLoops& chain,
                                       int slot, const Grid& grid) const;
  [[nodiscard]] Span span_of(const Bytecode::Step& step) const;
  [[nodiscard]] std::byte* output_as_register(int result, const int64_t* offsets, std::byte* usual);
  [[nodiscard]] bool copy_to_output(const int64_t* offsets, int rows, int columns);
  void run_loop(const Bytecode::Step& step, const int64_t* offsets, Sinks sinks);
  void keep_results();
  // Writes every element of a result.
  void write_dense(std::byte* target, int result) const;

  const EvaluatorPlan& plan_;
  const Problem& problem_;
  const Bytecode& code_;
  const Kernels& kernels_;
  const Isa isa_;
  const Route* routes_;
  KeptValues kept_;
  size_t register_bytes_;
  std::byte* registers_;  // the bytecode's, and then one for each result that is not dense
  std::byte* staging_;    // for elements between their packing and their conversion
  Argument* values_;
  Loaded* loaded_;
  BlockRuns runs_{};              // of the last block
  uint64_t saved_in_output_ = 0;  // a bit for each of the last block's results
  int64_t block_number_ = 0;
  SpannedCounts counts_;
  Loader loader_;
  Storer storer_;
};

}  // namespace tadwise::cpu
