// How an operand's part of a tile lies in memory, and in its buffer in shared memory.
// kernels/access/tile.cuh draws that.
#pragma once

#include <array>
#include <span>

#include "cuda/plan/loop_nest.h"

namespace tadwise::cuda {

inline constexpr int kMostTileRank = 16;

struct TileShape {
  std::array<int, kMostTileRank> steps;  // from one tile to the next, along each axis
  int halo_axis = kNoAxis;
  int halo = 0;  // by how much a tile overlaps the next one along that axis

  [[nodiscard]] int extent(int axis) const { return steps[axis] + (axis == halo_axis ? halo : 0); }
};

struct BufferLayout {
  tw::BufferConfig config;
  int64_t runs;
  int64_t run_vectors;  // the most aligned vectors that a run touches
  bool is_ragged;       // some run starts or ends within a vector
  int64_t bytes;
  std::array<int64_t, kMostTileRank> stride;  // in elements
};

// One operand, or several that interleave and so are treated as one of wider elements.
class TileOperand {
 public:
  TileOperand() = default;
  TileOperand(const LoopNest& nest, int slot);

  // Takes in another operand if it interleaves with these, and returns whether it does. Operands
  // must come in the order of their addresses.
  bool join(int slot);

  // The slot with the lowest address, and all of them with a bit for each.
  [[nodiscard]] int slot() const { return slot_; }
  [[nodiscard]] uint64_t slots() const { return slots_; }
  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] bool is_output() const { return slot_ >= nest_->first_output(); }

  // Whether its elements are close enough together to be copied in vectors. An output must have no
  // gaps for at least a sector, along its fastest axes.
  [[nodiscard]] bool has_runs() const;

  // Whether it lies in another order than `other`, and the two agree for fewer than `bytes`.
  [[nodiscard]] bool is_transposed_from(const TileOperand& other, int bytes) const;

  // The axes along which it varies, from its fastest to its slowest.
  [[nodiscard]] std::span<const uint8_t> axes() const { return {axes_.data(), axis_count_}; }

  // Into how many separate pieces of memory a tile's elements fall, and the bytes in each. It is an
  // estimate for choosing the shape; a buffer may split a piece into several runs.
  struct Pieces {
    int64_t count;
    int64_t bytes;
  };
  [[nodiscard]] Pieces pieces(const TileShape& shape) const;

  // Gives the shape a halo, if it would cut this output's runs within sectors and a short halo can
  // prevent that.
  void add_halo(TileShape& shape) const;

  [[nodiscard]] BufferLayout lay_out(const TileShape& shape) const;

 private:
  [[nodiscard]] int64_t stride(int axis) const { return nest_->stride(axis, slot_); }
  [[nodiscard]] bool is_near(int axis, int64_t length) const;
  [[nodiscard]] int64_t most_misalignment(const TileShape& shape, int run_axes,
                                          int alignment) const;

  const LoopNest* nest_ = nullptr;
  int slot_ = kNoSlot;
  int size_ = 0;  // of an element, in bytes
  uint64_t slots_ = 0;
  int64_t width_ = 1;  // elements from the first operand's to the last one's
  size_t axis_count_ = 0;
  std::array<uint8_t, kMostTileRank> axes_{};
};

}  // namespace tadwise::cuda
