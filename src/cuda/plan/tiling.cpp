#include "cuda/plan/tiling.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>
#include <utility>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

// The operands in `slots`, with those that interleave joined.
template <class Operands>
void add_operands(Operands& operands, const LoopNest& nest, uint64_t slots) {
  std::array<uint8_t, kMaxSlots> by_address;
  auto* end = by_address.begin();
  for (; slots != 0; slots &= slots - 1) *end++ = std::countr_zero(slots);
  std::sort(by_address.begin(), end, [&](int a, int b) {
    return std::pair(nest.operand(a).data, a) < std::pair(nest.operand(b).data, b);
  });
  for (const int slot : std::span(by_address.begin(), end)) {
    if (std::ranges::none_of(operands, [&](TileOperand& earlier) { return earlier.join(slot); }))
      operands.push_back(TileOperand(nest, slot));
  }
  // The order of the buffers is part of the kernel, so it must not depend on addresses.
  std::ranges::sort(operands, {}, &TileOperand::slot);
}

}  // namespace

bool Tiling::is_possible(const LoopNest& nest) {
  // The nest's axes and the tile's have a divisor or three, and a stride for each slot or buffer.
  constexpr int kMostAxisWords = 336;
  return nest.rank() <= kMostTileRank && nest.slot_count() <= kCommonTuning.many_operands &&
         nest.rank() * (13 + 2 * nest.slot_count()) <= kMostAxisWords;
}

Tiling::Tiling(const LoopNest& nest, uint64_t slots) : nest_(&nest) {
  static_assert(kCommonTuning.many_operands <= kMostBuffers);
  shape_.steps.fill(1);
  SmallVector<TileOperand, kMostBuffers> wanted;
  add_operands(wanted, nest, slots & nest.memory_slots() & ~nest.table_slots());
  for (const TileOperand& operand : wanted) {
    if (operand.has_runs()) operands_.push_back(operand);
  }
  buffers_ = operands_.size();
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    if (nest.is_large(slot) && !is_staged(slot)) operands_.push_back(TileOperand(nest, slot));
  }
}

void Tiling::take_whole_rows() {
  for (int axis = nest_->kept_rank(); axis < nest_->rank(); ++axis)
    shape_.steps[axis] = static_cast<int>(nest_->extent(axis));
}

void Tiling::start_with(int axis, int extent) {
  shape_.steps[axis] = static_cast<int>(std::min<int64_t>(extent, nest_->extent(axis)));
}

void Tiling::add_halo() {
  const int output = nest_->first_output();
  if (nest_->slot_count() == output + 1 && is_staged(output)) staged().back().add_halo(shape_);
}

// The fastest axis that can still grow, of the operand that is in the most pieces. An output's
// pieces count for more, since a sector that is written in part is costly.
int Tiling::axis_to_grow(int stopped_axes) const {
  const auto can_grow = [&](int axis) {
    return !is_whole(axis) && (stopped_axes >> axis & 1) == 0;
  };
  // But first, a small operand may take much of the shared memory, until the tile extends along an
  // axis where it is broadcast.
  const int64_t most_small_bytes =
      std::max<int64_t>(elements(0, nest_->rank()) / 2, kTileTuning.small_operand_bytes);
  for (const TileOperand& operand : staged()) {
    if (nest_->is_large(operand.slot())) continue;
    const TileOperand::Pieces pieces = operand.pieces(shape_);
    if (pieces.count * pieces.bytes <= most_small_bytes) continue;
    for (int axis = nest_->last_axis(); axis >= 0; --axis) {
      if (nest_->stride(axis, operand.slot()) == 0 && can_grow(axis)) return axis;
    }
  }

  int chosen = kNoAxis;
  int64_t most = 0;
  for (const TileOperand& operand : operands_) {
    const auto axis = std::ranges::find_if(operand.axes(), can_grow);
    const int weight = !nest_->is_large(operand.slot()) ? kTileTuning.small_operand_weight
                       : operand.is_output()            ? kTileTuning.output_weight
                                                        : kTileTuning.input_weight;
    const int64_t pieces = weight * operand.pieces(shape_).count;
    if (axis == operand.axes().end() || pieces <= most) continue;
    most = pieces;
    chosen = *axis;
  }
  for (int axis = nest_->last_axis(); axis >= 0 && chosen == kNoAxis; --axis) {
    if (can_grow(axis)) chosen = axis;
  }
  return chosen;
}

void Tiling::grow(const TileLimits& limits) {
  const int64_t most_elements =
      std::clamp(nest_->count() / nest_->device().sm_count / kTileTuning.tiles_per_sm,
                 std::min(limits.least_elements, limits.bytes), limits.bytes);
  const auto try_extent = [&](int axis, int64_t extent) {
    const int before = std::exchange(shape_.steps[axis], static_cast<int>(extent));
    const bool fits = elements(0, nest_->rank()) <= most_elements && rows() <= limits.rows &&
                      shared_bytes() <= limits.bytes;
    if (!fits) shape_.steps[axis] = before;
    return fits;
  };
  int stopped_axes = 0;
  for (int axis = axis_to_grow(0); axis != kNoAxis; axis = axis_to_grow(stopped_axes)) {
    const int64_t now = shape_.steps[axis];
    const int64_t whole = nest_->extent(axis);
    // An axis that a tile covers has no cut runs, so it is taken whole a little early.
    if (whole <= 3 * now && try_extent(axis, whole)) continue;
    if (2 * now < whole && try_extent(axis, 2 * now)) continue;
    if (now + now / 2 < whole) try_extent(axis, now + now / 2);
    stopped_axes |= 1 << axis;
    // The last tile along the axis should be nearly as full as the others.
    const int64_t even = divide_up(whole, divide_up(whole, shape_.steps[axis]));
    try_extent(axis, round_up(even, std::max<int64_t>(now / 8, 1)));
  }
}

int64_t Tiling::elements(int first, int end) const {
  int64_t count = 1;
  for (int axis = first; axis < end; ++axis) count *= extent(axis);
  return count;
}

int64_t Tiling::tiles(int first, int end) const {
  int64_t count = 1;
  for (int axis = first; axis < end; ++axis)
    count *= divide_up(nest_->extent(axis), shape_.steps[axis]);
  return count;
}

int Tiling::longest_axis(int first) const {
  int longest = kNoAxis;
  for (int axis = first; axis < nest_->rank(); ++axis) {
    if (axis != nest_->repeated_axis() &&
        (longest == kNoAxis || shape_.steps[axis] > shape_.steps[longest]))
      longest = axis;
  }
  return longest;
}

int64_t Tiling::shared_bytes() const {
  int64_t bytes = 0;
  for (const TileOperand& operand : staged()) bytes += operand.lay_out(shape_).bytes;
  return bytes;
}

int64_t Tiling::shortest_piece(uint64_t slots) const {
  int64_t shortest = INT32_MAX;
  for (const TileOperand& operand : staged()) {
    const TileOperand::Pieces pieces = operand.pieces(shape_);
    if (nest_->is_large(operand.slot()) && (operand.slots() & slots) != 0 && pieces.count > 1)
      shortest = std::min(shortest, pieces.bytes);
  }
  return shortest;
}

bool Tiling::is_staged(int slot) const {
  return std::ranges::any_of(
      staged(), [&](const TileOperand& operand) { return (operand.slots() >> slot & 1) != 0; });
}

bool Tiling::joins_outputs() const {
  return std::ranges::any_of(staged(), [](const TileOperand& operand) {
    return operand.is_output() && operand.width() > 1;
  });
}

tw::LoaderConfig Tiling::loader(int axis) const {
  tw::LoaderConfig loader = loader_along_axis(*nest_, {.axis = axis, .length = 1});
  tw::TileConfig& tile = loader.tile;
  tile.is_used = true;
  tile.halo_axis = shape_.halo_axis;
  // The first axis is left out, so that a smaller batch needs no other kernel.
  for (int other = 1; other < nest_->rank(); ++other)
    tile.whole_axes |= is_whole(other) ? 1 << other : 0;
  for (int other = 0; other < nest_->rank(); ++other) {
    if (shape_.steps[other] > 1 || other == axis || other == nest_->repeated_axis())
      tile.axes |= 1 << other;
  }
  for (const TileOperand& operand : staged()) {
    for (uint64_t slots = operand.slots(); slots != 0; slots &= slots - 1) {
      loader.operands.at[std::countr_zero(slots)].is_staged = true;
      loader.operands.at[std::countr_zero(slots)].buffer = tile.buffers.size;
    }
    tile.buffers.at[tile.buffers.size++] = operand.lay_out(shape_).config;
  }
  return loader;
}

tw::TileStrips Tiling::strips(int first, int axis, int stripes, int adjacent) const {
  const int64_t across = elements(first, nest_->rank()) / extent(axis);
  return {.count = across * stripes,
          .stripes = stripes,
          .adjacent_stripes = small_divisor(adjacent),
          .across = small_divisor(across)};
}

// The axes in the order in which the tiles' numbers run over them, fastest first. A row's axes come
// first. Next come those along which two tiles share memory: the sectors where they cut a run, or
// an operand that is broadcast. With the shortest of those first, the cache still has what they
// share.
std::array<uint8_t, kMostTileRank> Tiling::tile_order() const {
  int sharing_axes = 0;
  for (const TileOperand& operand : operands_) {
    if (!nest_->is_large(operand.slot())) continue;
    const auto cut =
        std::ranges::find_if(operand.axes(), [&](int axis) { return !is_whole(axis); });
    if (cut != operand.axes().end()) sharing_axes |= 1 << *cut;
    for (int axis = 0; axis < nest_->rank(); ++axis) {
      if (nest_->stride(axis, operand.slot()) == 0) sharing_axes |= 1 << axis;
    }
  }
  std::array<uint8_t, kMostTileRank> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order.begin(), order.begin() + nest_->rank(), {}, [&](int axis) {
    const bool is_kept = axis < nest_->kept_rank();
    const bool shares = is_kept && (sharing_axes >> axis & 1) != 0;
    return std::tuple(is_kept, shares ? tiles(axis, axis + 1) : INT64_MAX, -axis);
  });
  return order;
}

void Tiling::add_parameters(Plan& plan, const tw::TileStrips& strips) const {
  const LoopNest& nest = *nest_;
  plan.extend_launch(strips);
  std::array<int64_t, kMostTileRank> spacing{};
  int64_t tiles_so_far = 1;
  const std::array<uint8_t, kMostTileRank> order = tile_order();
  for (const int axis : std::span(order).first(nest.rank()))
    spacing[axis] = std::exchange(tiles_so_far, tiles_so_far * tiles(axis, axis + 1));
  for (int axis = 0; axis < nest.rank(); ++axis) {
    plan.extend_launch(tw::TileAxis{.extent = small_divisor(extent(axis)),
                                    .step = shape_.steps[axis],
                                    .tiles = nest.divisor(tiles(axis, axis + 1)),
                                    .spacing = nest.divisor(spacing[axis])});
  }

  const auto add_buffer = [&](const tw::TileBuffer& buffer, const BufferLayout& layout) {
    plan.extend_launch(buffer);
    for (int axis = 0; axis < nest.rank(); ++axis) plan.extend_launch(layout.stride[axis]);
  };
  if (buffers_ == 0) add_buffer({}, {});  // C++ has no arrays of length 0
  int64_t start = 0;
  for (const TileOperand& operand : staged()) {
    const BufferLayout layout = operand.lay_out(shape_);
    tw::TileBuffer buffer{.start = start / nest.element_size(operand.slot()),
                          .width = operand.width(),
                          .runs = layout.runs,
                          .ragged_ends = layout.is_ragged ? 2 * layout.runs : 0,
                          .run_vectors = small_divisor(layout.run_vectors),
                          .lowest = 0,
                          .highest = operand.width() - 1};
    for (const int axis : operand.axes()) {
      const int64_t reach = (nest.extent(axis) - 1) * nest.stride(axis, operand.slot());
      (reach < 0 ? buffer.lowest : buffer.highest) += reach;
    }
    add_buffer(buffer, layout);
    start += layout.bytes;
  }
}

int lanes_for_tiled_row(const LoopNest& nest, int slot, int per_lane) {
  const int64_t length = nest.row_length();
  // The teams of a warp start a row apart, unless the rows are columns.
  const int64_t rows_in_a_bank =
      nest.fastest_axis(slot) >= nest.kept_rank() ? std::min<int64_t>(length & -length, 32) : 1;
  return power_of_two_above(std::max(divide_up(length, per_lane), divide_up(rows_in_a_bank, 4)));
}

}  // namespace tadwise::cuda
