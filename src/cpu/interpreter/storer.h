// Writes one thread's results to the outputs: it converts them, follows the output's strides, and
// applies the plan's cache policy.
#pragma once

#include <span>

#include "cpu/interpreter/evaluator_plan.h"
#include "cpu/runtime/arena.h"

namespace tadwise::cpu {

// Integers wrap, so a conversion between two of one size keeps the bits.
constexpr bool have_same_bits(DType a, DType b) {
  return is_integer(a) && is_integer(b) && size_of(a) == size_of(b);
}

class Storer {
 public:
  // `staging` has room for a block of 8-byte values, and is used only during a store.
  Storer(const EvaluatorPlan& plan, std::byte* staging, Arena& arena);
  void start() const;
  // Must come before another thread reads the outputs.
  void finish() const;

  // Stores dense values of `type` over a grid or a box that starts at `offset` in the slot.
  void store(int slot, int64_t offset, const Grid& grid, const void* values, DType type) const;
  void store(int slot, int64_t offset, const Box& box, const void* values, DType type) const;
  // The grid's address, if dense values of `type` may simply be written there. Otherwise null.
  [[nodiscard]] std::byte* place_for_values(int slot, int64_t offset, const Grid& grid,
                                            DType type) const;
  // Multiplies floats by a factor and stores them along a row, if one loop can do both. Otherwise
  // it stores nothing, and returns false.
  [[nodiscard]] bool store_scaled(int slot, int64_t offset, int count, const void* values,
                                  DType type, double factor) const;
  // Points `value` at the output, with a link that stores there, so that a chain saves the block
  // straight to memory. If that is not possible, it leaves `value` as it is. The chain takes the
  // block as runs of `run_length` elements: its rows, or all of it.
  void offer_sink(Argument& value, const ChainLoops& chain, int slot, int64_t offset,
                  const Grid& grid, int run_length) const;

 private:
  [[nodiscard]] std::byte* address_of(int slot, int64_t offset) const;
  // `mode` is the policy's `run_mode` or `row_mode`.
  [[nodiscard]] Destination destination(int slot, int row, std::byte* address,
                                        StoreMode mode) const;
  const std::byte* as_stored(const void* values, DType type, DType dtype, int count) const;
  void store_run(const Destination& to, DType dtype, const void* values, DType type,
                 int count) const;
  void store_rows(int slot, std::byte* address, const Grid& grid, const std::byte* values,
                  DType type) const;

  const EvaluatorPlan& plan_;
  const Problem& problem_;
  const Kernels& kernels_;
  std::byte* staging_;
  std::span<PartialLine> partial_lines_;  // one for each continued row of each output
};

}  // namespace tadwise::cpu
