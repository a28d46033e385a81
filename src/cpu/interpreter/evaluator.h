// The block interpreter: the one place where the CPU's consumers read and write operands.
#pragma once

#include "cpu/interpreter/bytecode.h"
#include "cpu/interpreter/walker.h"
#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

// What the threads of one call have in common. A block has rows along one axis, and columns along
// another; its values are dense and row-major.
struct Blocking {
  Blocking(const Runner& runner, const Problem& problem);

  // Sets the capacity, which a program with many registers lowers.
  void want_capacity(int elements);
  // Sets `streams` and `is_far`, if the operands would not stay in the cache anyway. A ragged
  // repeat reads only a share of the elements that its layout gives x, and its counts besides.
  void consider_caches(double read_share = 1, double read_besides = 0);
  // With a program that only loads, values stay in the input's own dtype.
  void keep_stored_dtype() { is_native = true; }

  [[nodiscard]] bool only_loads() const {
    return code.steps.empty() && code.loads.size() == 1 && code.literals.empty();
  }
  // Whether the result is an input as that lies in memory, in blocks of so many columns.
  [[nodiscard]] bool can_view(int64_t columns) const;
  [[nodiscard]] DType result_type(int result) const {
    return is_native ? code.loads[0].dtype : problem.program->result(result).type;
  }
  [[nodiscard]] int64_t stride(int axis, int slot) const {
    return axis == kNoAxis ? 0 : problem.layout.stride[axis][slot];
  }

  [[nodiscard]] int64_t to_next_block(const Grid& grid) const {
    return continued_rows > 1 ? grid.columns : grid.rows * grid.row_stride;
  }

  // The stretches that stay in the cache are scattered, so that both ways out work at once.
  [[nodiscard]] bool streams_to(const std::byte* target) const {
    const auto stretch = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(target) / kStretchBytes);
    return streams && stretch * 0x9E3779B9U >= cached_share;
  }

  const Runner& runner;
  const Problem& problem;
  const Bytecode& code;
  int64_t work;  // of evaluating every element once
  int row_axis = kNoAxis;
  int column_axis = kNoAxis;
  int capacity = 0;
  bool is_native = false;
  bool is_in_place = false;
  bool streams = false;       // stores go past the cache,
  uint32_t cached_share = 0;  // but for so many in 2^32, for which it has room
  bool fetches_runs =
      false;  // or, where that is faster, runs go through it and are asked for ahead
  bool is_far = false;
  bool is_large = false;
  // How far the consumer reads a result: exactly, to the end of a chunk, or to that of each row's.
  enum class Reads : uint8_t { exactly, chunks, rows } reads = Reads::exactly;
  bool consumer_prefetches = false;
  // A block's rows, if the next block is beside it and continues them; or 1.
  int continued_rows = 1;
};

// How many of `rows` a block takes. Whole chunks can be read in place.
inline int rows_that_fit(int64_t capacity, int64_t columns, int64_t rows) {
  if (rows <= capacity && rows * std::min(columns, capacity + 1) <= capacity)
    return static_cast<int>(rows);
  const auto fitting = static_cast<int>(std::max<int64_t>(capacity / columns, 1));
  return fitting > kChunk ? fitting / kChunk * kChunk : fitting;
}

class Evaluator {
 public:
  Evaluator(const Blocking& blocking, Arena& arena);
  void start();
  void finish() const;

  void evaluate(const int64_t* offsets, int rows, int columns) {
    run(offsets, rows, columns, false);
  }
  // Stores each result to its output.
  void evaluate_and_store(const int64_t* offsets, int rows, int columns);
  // Valid until the next `evaluate`.
  const void* result(int index);
  // The block so many rows and columns further on, of the first consecutive input.
  [[nodiscard]] Upcoming upcoming(const int64_t* offsets, int64_t rows, int64_t columns) const;
  // In place of `evaluate` and `result`, where the blocking `can_view`.
  [[nodiscard]] Block view(const int64_t* offsets, int rows, int columns,
                           int load_number = 0) const;

  // One column of a load's values, in place of `evaluate`.
  const void* column(const int64_t* offsets, int rows, int load_number);

  // Converts dense values of `type`, and writes them over `grid` from `offset`.
  void store(int slot, int64_t offset, const Grid& grid, const void* values, DType type) const;
  // The same for floats along a row, which it first multiplies, if one pass can do both.
  [[nodiscard]] bool store_scaled(int slot, int64_t offset, int count, const void* values,
                                  DType type, double factor) const;
  // The same over a block.
  void store(int slot, const int64_t* offsets, int rows, int columns, const void* values,
             DType type) const {
    store(slot, offsets[slot], grid_of(slot, rows, columns), values, type);
  }

 private:
  // What a load's register holds.
  struct Loaded {
    int64_t offset;
    int rows;
    int columns;
  };

  [[nodiscard]] Grid grid_of(int slot, int rows, int columns) const {
    return {rows, columns, blocking_.stride(blocking_.row_axis, slot),
            blocking_.stride(blocking_.column_axis, slot)};
  }
  [[nodiscard]] std::byte* register_at(int number) const {
    return registers_ + number * register_bytes_;
  }
  void run(const int64_t* offsets, int rows, int columns, bool may_store);
  // Has a chain save a result straight to its output, if it can.
  void aim_at_output(Argument& value, int slot, int64_t offset, const Grid& grid) const;
  void load(const Bytecode::Load& load, std::byte* target, int64_t offset, const Grid& grid) const;
  [[nodiscard]] bool can_read_in_place(const Bytecode::Load& load, const Grid& grid) const;
  [[nodiscard]] PartialLine* partial_line(int slot, int row, const std::byte* target) const {
    if (!blocking_.streams_to(target)) return nullptr;
    return partial_lines_.data() +
           (slot - blocking_.problem.input_count) * blocking_.continued_rows +
           (row < blocking_.continued_rows ? row : 0);
  }
  void store_rows(int slot, std::byte* target, const Grid& grid, const std::byte* values,
                  DType type) const;
  void store_run(int slot, int row, std::byte* target, const void* values, int count, DType type,
                 bool fetches) const;

  const Blocking& blocking_;
  const Kernels& kernels_;
  size_t register_bytes_;
  std::byte* registers_;  // the code's, and then one for each result that must be spread out
  std::byte* staging_;
  Argument* values_;
  Loaded* loaded_;
  std::span<PartialLine> partial_lines_;  // for each continued row of each output
  int count_ = 0;
};

}  // namespace tadwise::cpu
