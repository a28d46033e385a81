// Cuts a loop nest into tiles for kernels/access/tile.cuh. Maps, reductions and fused rows all use
// it. A tile starts as one element, or as one whole row. It then grows, always along the axis that
// lengthens the runs of the operand that has the most, until shared memory is full. So every
// operand ends up with long runs, in whatever order it lies.
#pragma once

#include "cuda/plan/plan.h"
#include "cuda/plan/tile_operand.h"

namespace tadwise::cuda {

inline constexpr uint64_t kEverySlot = ~uint64_t{0};

struct TileLimits {
  int64_t bytes;             // of shared memory
  int64_t least_elements;    // down to which a small problem's tiles shrink
  int64_t rows = INT32_MAX;  // places along the kept axes
};

class Tiling {
 public:
  // Whether a tile's parameters fit a launch, and its code compiles soon.
  static bool is_possible(const LoopNest& nest);

  // Stages those of `slots` that have runs in memory. Any other operand is reached where it is, but
  // still has a say in the tile's shape. The nest must outlive this.
  Tiling(const LoopNest& nest, uint64_t slots);

  // These two give the tile a start from which it grows.
  void take_whole_rows();
  void start_with(int axis, int extent);
  void grow(const TileLimits& limits);
  // Lets the grown tiles overlap, if the output gains by that. Only a call with one output gets a
  // halo: several would be cut at different places, and a call in place would then read elements
  // that another block has written.
  void add_halo();

  [[nodiscard]] int extent(int axis) const { return shape_.extent(axis); }
  // How many elements a tile has, and how many tiles there are, along axes `first` to `end` - 1.
  [[nodiscard]] int64_t elements(int first, int end) const;
  [[nodiscard]] int64_t tiles(int first, int end) const;
  [[nodiscard]] int64_t rows() const { return elements(0, nest_->kept_rank()); }
  // The axis from `first` on along which a tile is longest. It is never the repeated one.
  [[nodiscard]] int longest_axis(int first) const;
  [[nodiscard]] int64_t shared_bytes() const;
  // The length in bytes of the shortest pieces into which the tiles cut a large, staged operand of
  // `slots`.
  [[nodiscard]] int64_t shortest_piece(uint64_t slots = kEverySlot) const;
  [[nodiscard]] bool is_staged(int slot) const;
  // Whether several outputs share a buffer.
  [[nodiscard]] bool joins_outputs() const;

  // A loader for threads that take single elements along `axis`.
  [[nodiscard]] tw::LoaderConfig loader(int axis) const;

  // Strips that follow `axis`, and cover the axes from `first` on.
  [[nodiscard]] tw::TileStrips strips(int first, int axis, int stripes, int adjacent) const;

  // Appends the fields of tw::ParametersWithTile to the last launch.
  void add_parameters(Plan& plan, const tw::TileStrips& strips = {}) const;

 private:
  static constexpr size_t kMostBuffers = std::extent_v<decltype(tw::TileConfig::buffers.at)>;

  [[nodiscard]] std::span<const TileOperand> staged() const {
    return {operands_.begin(), buffers_};
  }
  [[nodiscard]] bool is_whole(int axis) const { return shape_.steps[axis] == nest_->extent(axis); }
  [[nodiscard]] int axis_to_grow(int stopped_axes) const;
  [[nodiscard]] std::array<uint8_t, kMostTileRank> tile_order() const;
  [[nodiscard]] tw::Divisor small_divisor(int64_t value) const {
    return nest_->with_wide_index(false).divisor(value);
  }

  const LoopNest* nest_;
  SmallVector<TileOperand, kMostBuffers> operands_;  // the staged ones come first
  size_t buffers_ = 0;
  TileShape shape_;
};

// Enough lanes that each takes at most `per_lane` elements of a row in a tile, and that a warp's
// reads of the operand go to different banks. It depends only on the layout of the row and its
// neighbours.
int lanes_for_tiled_row(const LoopNest& nest, int slot, int per_lane);

}  // namespace tadwise::cuda
