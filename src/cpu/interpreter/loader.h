// Brings a block of one thread's inputs to where the interpreter's loops can read it.
//
//   An input that is                       is loaded by
//   consecutive, and of the right type     pointing at it, with no copy
//   one element                            filling one chunk, which every loop then repeats
//   anything else                          packing or converting it into its register
//
// If the block goes by rows, an input may also have one chunk for each row, or one row for all, or
// be read in place although its rows lie apart. A gather whose index is the same along a row is
// such a load at another address.
#pragma once

#include <optional>

#include "cpu/interpreter/evaluator_plan.h"

namespace tadwise::cpu {

// A block's extents, and the runs in which the loops take it: its rows, or all of it as one.
struct BlockRuns {
  int rows;
  int columns;
  int count;
  int length;

  bool operator==(const BlockRuns&) const = default;
};

// Where one stage of a program keeps a value for later ones.
struct KeptPlace {
  size_t offset;
  // The value has one element for each index along this axis of a block. If this is kNoAxis, it has
  // dense blocks, which lie `block_bytes` apart.
  int axis;
  size_t block_bytes;
};

// One thread's kept values.
struct KeptValues {
  std::byte* memory = nullptr;
  const KeptPlace* places = nullptr;

  [[nodiscard]] std::byte* data(int number, int64_t block = 0) const {
    return memory + places[number].offset + block * places[number].block_bytes;
  }
};

// `load`, `load_kept` and `gather` each set `value` to where the loops will find the block that
// `runs` describes, and may put the elements in the register `target`. They do not return the
// value, since copying it would have to wait for the stores to its fields.
class Loader {
 public:
  // `staging` has room for a block of 8-byte values, and is used only during a load.
  Loader(const EvaluatorPlan& plan, const BlockRuns& runs, const SpannedCounts& counts,
         std::byte* staging);
  // Reports the indices that were out of range.
  void finish() const;

  void load(Argument& value, std::byte* target, const Bytecode::Load& load, int64_t offset) const;
  void load_kept(Argument& value, std::byte* target, const Bytecode::Load& load,
                 const KeptValues& kept, int64_t block_number) const;
  void gather(Argument& value, std::byte* target, const Bytecode::Load& load, int64_t offset,
              const Argument& indices);

 private:
  [[nodiscard]] Grid grid_of(int slot) const {
    return plan_.grid_of(slot, runs_.rows, runs_.columns);
  }
  // For a block that is not a grid in this input.
  void load_box(Argument& value, std::byte* target, const Bytecode::Load& load, int64_t offset,
                const BlockPlace& place) const;
  // Points `value` at the register `target`, with the mask and pitch for the ways in which it is
  // broadcast. It also shrinks `grid` to the elements that must be written there: one chunk, a
  // chunk for each row, one row, or the whole block.
  void lay_out(Argument& value, std::byte* target, Grid& grid, bool varies_by_row,
               bool varies_by_column) const;
  // Loads the grid that starts at `source`, in place if it can. It prefetches `ahead` elements past
  // each one that it reads, or nothing if that is 0.
  void read(Argument& value, std::byte* target, const Bytecode::Load& load, const std::byte* source,
            Grid& grid, int64_t ahead) const;
  // Reads a block that goes by rows, from the address of each row.
  void read_rows(Argument& value, std::byte* target, const Bytecode::Load& load,
                 const void* const* rows, bool in_place) const;
  [[nodiscard]] bool converts(const Bytecode::Load& load) const {
    return load.converts && !(plan_.needs.keeps_stored_dtype && load.is_result);
  }
  [[nodiscard]] int64_t loaded_size(const Bytecode::Load& load) const {
    return converts(load) ? value_size(load.type) : size_of(load.dtype);
  }
  void copy(const Bytecode::Load& load, std::byte* to, const void* from, int count) const;
  [[nodiscard]] bool can_read_in_place(const Bytecode::Load& load) const;
  [[nodiscard]] int64_t prefetch_distance(const Bytecode::Load& load, const Grid& grid) const;
  // Gives the index, or 0 if it is out of range. If the table is checked, it also notes a bad index
  // for `finish` to report.
  int64_t checked(int64_t index, const TableAxis& axis);

  const EvaluatorPlan& plan_;
  const Problem& problem_;
  const Kernels& kernels_;
  const BlockRuns& runs_;
  const SpannedCounts& counts_;
  std::byte* staging_;
  std::optional<BadIndex> lowest_bad_index_;
};

}  // namespace tadwise::cpu
