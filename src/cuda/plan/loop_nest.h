// A problem's loop nest as one kernel sees it, and the questions that every planner asks of it.
#pragma once

#include <array>
#include <cstdint>

#include "core/problem.h"
#include "cuda/kernels/base/parameters.h"
#include "cuda/plan/hardware.h"
#include "ir/program.h"

namespace tadwise::cuda {

inline constexpr int kNoAxis = -1;

// It refers to the device and the problem, which must outlive it, and is cheap to copy.
class LoopNest {
 public:
  LoopNest(const DeviceProperties& device, const Problem& problem);

  // A copy in which axis `from` has moved back to place `to`.
  [[nodiscard]] LoopNest with_axis_moved(int from, int to) const;
  // A copy whose axes are the problem's in that order.
  [[nodiscard]] LoopNest with_order(const std::array<uint8_t, kMaxAxes>& order) const;
  // A copy whose offsets take 64 bits, or 32.
  [[nodiscard]] LoopNest with_wide_index(bool wide_index) const;
  // A copy in which slot 0 looks its coordinate along `axis` up in a table.
  [[nodiscard]] LoopNest with_repeated_axis(int axis) const;

  [[nodiscard]] const DeviceProperties& device() const { return *device_; }
  [[nodiscard]] const Program& program() const { return *problem_->program; }
  [[nodiscard]] bool wide_index() const { return wide_index_; }
  [[nodiscard]] int repeated_axis() const { return repeated_axis_; }

  [[nodiscard]] int rank() const { return problem_->layout.rank; }
  [[nodiscard]] int kept_rank() const { return problem_->layout.kept_rank; }
  [[nodiscard]] int last_axis() const { return rank() - 1; }
  [[nodiscard]] int64_t extent(int axis) const { return problem_->layout.extent[order_[axis]]; }
  // Of every slot, in elements.
  [[nodiscard]] const int64_t* strides(int axis) const {
    return problem_->layout.stride[order_[axis]];
  }
  [[nodiscard]] int64_t stride(int axis, int slot) const { return strides(axis)[slot]; }
  [[nodiscard]] int64_t count() const { return count_; }
  [[nodiscard]] int64_t row_count() const { return problem_->layout.kept_count(); }
  [[nodiscard]] int64_t row_length() const { return problem_->layout.reduced_count(); }

  [[nodiscard]] int slot_count() const { return problem_->layout.slot_count; }
  [[nodiscard]] int input_count() const { return problem_->input_count; }
  [[nodiscard]] int first_output() const { return input_count(); }
  [[nodiscard]] const Operand& operand(int slot) const { return problem_->operands[slot]; }
  [[nodiscard]] int element_size(int slot) const { return size_of(operand(slot).dtype); }
  // Whether the program reads this input. Every output is used.
  [[nodiscard]] bool is_used(int slot) const {
    return slot >= input_count() || (program().loaded_slots >> slot & 1) != 0;
  }
  // Whether the kernel reaches memory for the slot: it is used, and is no scalar and no index.
  [[nodiscard]] bool in_memory(int slot) const { return (memory_slots_ >> slot & 1) != 0; }
  // A bit for each slot that is in memory, and for each such input.
  [[nodiscard]] uint64_t memory_slots() const { return memory_slots_; }
  [[nodiscard]] uint64_t memory_inputs() const { return memory_slots_ & program().loaded_slots; }
  [[nodiscard]] uint64_t table_slots() const { return table_slots_; }
  [[nodiscard]] bool has_tables() const { return table_slots_ != 0; }
  [[nodiscard]] bool is_table(int slot) const { return operand(slot).source == Source::table; }
  // Whether the index into a table changes along the axis.
  [[nodiscard]] bool index_varies(int slot, int axis) const;
  // Whether a row's bits must not depend on the other rows, or on its alignment.
  [[nodiscard]] bool is_batch_invariant() const {
    return problem_->is_batch_invariant && kept_rank() < rank();
  }
  // Whether the slot has so many elements that they come from memory, and not from the cache.
  // That depends on the number of rows, so with batch invariance every slot that varies along a row
  // counts as large.
  [[nodiscard]] bool is_large(int slot) const { return (large_slots_ >> slot & 1) != 0; }
  // Whether the slot's offset is the row-major position among axes `first_axis` to `end_axis` - 1.
  [[nodiscard]] bool follows_positions(int slot, int first_axis, int end_axis) const;
  // Whether the slot is in memory, and is row-major and without gaps over `first_axis` and the axes
  // after it. A table never is.
  [[nodiscard]] bool is_dense(int slot, int first_axis = 0) const;
  [[nodiscard]] bool is_same_in_every_row(int slot) const;
  // The axis along which the slot's elements are closest together, or kNoAxis if it has just one.
  [[nodiscard]] int fastest_axis(int slot) const;
  // The slot's address, counted in its own elements; or an index's first value.
  [[nodiscard]] int64_t first_element(int slot) const;
  // The bytes that the large inputs take, for each element of the nest.
  [[nodiscard]] int input_bytes() const;
  // The large input with the widest elements, or slot 0 if no input is large.
  [[nodiscard]] int widest_input() const;
  // The length of vector at which the widest large slot before `end_slot` moves 16 bytes. Those
  // with a bit in `ignored` have no say.
  [[nodiscard]] int natural_vector(int end_slot, uint64_t ignored = 0) const;
  // The longest vector for a kernel whose threads share nothing. It is the natural one, unless a
  // costly expression has so few elements that the call would take as long as its slowest thread.
  [[nodiscard]] int elementwise_vector(int end_slot) const;

  // What a kernel needs to divide this nest's positions by `value`.
  [[nodiscard]] tw::Divisor divisor(int64_t value) const;

 private:
  const DeviceProperties* device_;
  const Problem* problem_;
  int64_t count_;
  uint64_t memory_slots_ = 0;  // a bit for each
  uint64_t table_slots_ = 0;
  uint64_t large_slots_ = 0;
  bool wide_index_;
  int repeated_axis_ = kNoAxis;
  std::array<uint8_t, kMaxAxes> order_{};  // the problem's axis for each of the kernel's
};

}  // namespace tadwise::cuda
