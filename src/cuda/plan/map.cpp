// Plans elementwise expressions, copies and uniform repeats: as one flat range of vectors, or
// through tiles (tiled_map.cpp).
#include <algorithm>
#include <ranges>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tiling.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/map.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

// Chooses the vector's length, and shortens it in two cases. A vector that crosses the end of a row
// is gathered an element at a time, so with tables it should divide the row. And vectors of many
// small inputs from the cache take the registers that more threads need.
int map_vector(const LoopNest& nest) {
  const int vector = nest.elementwise_vector(nest.slot_count());
  const int64_t row_length = nest.extent(nest.last_axis());
  const int64_t dividing = row_length & -row_length;
  if (nest.has_tables() && nest.rank() > 1 && dividing < vector && 4 * dividing >= vector &&
      dividing > 1)
    return static_cast<int>(dividing);
  int cached_bytes = 0;
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    if (nest.in_memory(slot) && !nest.is_large(slot) && nest.stride(nest.last_axis(), slot) == 1)
      cached_bytes += nest.element_size(slot);
  }
  return vector > 4 && cached_bytes * vector > kMapTuning.cached_vector_bytes ? vector / 2 : vector;
}

// How many vectors a thread takes.
int map_unroll(const LoopNest& nest, int vector) {
  // A small tensor is done soonest by the most threads, and a costly expression hides the loads.
  const bool fills_device = divide_up(nest.count(), vector) > nest.device().threads();
  if (!fills_device || nest.program().cost * vector >= kCommonTuning.inline_budget / 4) return 1;
  // A thread does not wait for its stores, so they count for half.
  const int element_bytes =
      std::max(nest.input_bytes(), nest.element_size(nest.first_output()) / 2);
  return static_cast<int>(
      std::min<int64_t>(divide_up(kMapTuning.bytes_in_flight, std::max(element_bytes * vector, 1)),
                        kMapTuning.most_unroll));
}

// A thread's vectors are a block's width apart. If that is a whole number of rows, they all have
// the same weights, which the thread can load once. This marks the weights if there are at least
// two, and returns whether it has marked them.
bool mark_weights(const LoopNest& nest, int vector, tw::LoaderConfig& loader) {
  if (nest.rank() != 2 || nest.repeated_axis() != kNoAxis || map_unroll(nest, vector) == 1 ||
      int64_t{kMapTuning.threads} * vector % nest.extent(1) != 0)
    return false;
  const auto is_weight = [&](int slot) {
    return nest.in_memory(slot) && !nest.is_table(slot) && nest.stride(0, slot) == 0 &&
           nest.stride(1, slot) != 0;
  };
  int weights = 0;
  for (int slot = 0; slot < nest.input_count(); ++slot) weights += is_weight(slot) ? 1 : 0;
  if (weights < 2) return false;
  for (int slot = 0; slot < nest.input_count(); ++slot)
    loader.operands.at[slot].is_weight = is_weight(slot);
  return true;
}

// How many times over the map reads a large input that is broadcast along the outermost axes, if the
// cache would not keep it from one time to the next; or else 1.
int64_t count_streams(const LoopNest& nest) {
  int64_t most = 1;
  for (int slot = 0; slot < nest.input_count() && nest.repeated_axis() == kNoAxis; ++slot) {
    if (!nest.in_memory(slot) || nest.is_table(slot)) continue;
    int64_t streams = 1;
    int64_t bytes = nest.element_size(slot);
    for (int axis = nest.last_axis(); axis >= 0; --axis) {
      if (nest.stride(axis, slot) != 0) bytes *= nest.extent(axis);
      const bool rereads = nest.stride(axis, slot) == 0 && bytes > knob("TW_STREAM", kMapTuning.streamed_bytes);
      if (rereads || streams > 1) streams *= nest.extent(axis);
    }
    most = std::max(most, streams);
  }
  return most;
}

// Whether vectors would write the output in pieces that lie apart, so that each store of a warp would
// touch many sectors. Single elements keep its stores together.
bool scatters_stores(const LoopNest& nest, const FlatLoader& vectors) {
  const int output = nest.first_output();
  const tw::OperandConfig& operand = vectors.loader.operands.at[output];
  return operand.access == Access::strided ||
         (operand.access == Access::misaligned && !operand.is_flat && nest.element_size(output) <= 2);
}

void plan_flat_map(Plan& plan, const LoopNest& nest, const FlatLoader& vectors, bool follows_reduction) {
  const bool takes_elements = scatters_stores(nest, vectors) && knob("TW_V1", 1);
  auto [loader, flat, head] = takes_elements ? flat_loader(nest, 1, nest.first_output()) : vectors;
  const int vector = loader.vector;
  // Shortened vectors spare registers, so a thread takes more of them only if they share weights.
  const bool shares_weights = mark_weights(nest, vector, loader);
  if (follows_reduction) loader.hints = knob("TW_HINT", 0);
  const int unroll =
      map_unroll(nest, shares_weights || takes_elements ? vector : nest.natural_vector(nest.slot_count()));
  const int64_t streams = count_streams(nest);
  const tw::MapConfig config{flat, kMapTuning.threads, unroll, follows_reduction, streams > 1};
  const int64_t stream_blocks = divide_up(divide_up(nest.count(), int64_t{vector} * unroll * config.threads), streams);
  const ThreadBudget budget{
      .evaluations = config.unroll * vector, .max_threads = config.threads, .registers = 128};
  plan.add_launch(
      plan.add_kernel(make_kernel(nest, loader, config, budget)),
      {.blocks = streams * stream_blocks,
       .threads = config.threads,
       .dependent = follows_reduction || nest.repeated_axis() != kNoAxis},
      nest, tw::MapGeometry{.table = 0, .count = nest.count(), .head = head, .streams = nest.divisor(streams), .stream_blocks = stream_blocks});
}

// Whether vectors would take so many of their narrow elements one at a time that tiles need fewer
// instructions.
bool are_vectors_wasted(const LoopNest& nest, const FlatLoader& vectors) {
  const int output = nest.first_output();
  const int64_t row_length = nest.extent(nest.last_axis());
  if (vectors.loader.vector < 8 || nest.count() < kMapTuning.least_count_for_narrow_tiles) return false;
  if (nest.repeated_axis() != kNoAxis)
    return nest.repeated_axis() == nest.last_axis() && nest.count() / row_length >= kTileTuning.reused_extent / 2;
  if (scatters_stores(nest, vectors))
    return nest.stride(nest.last_axis(), output) == 1 && row_length >= kMapTuning.long_misaligned_row;

  int small_inputs = 0;
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    const tw::OperandConfig& input = vectors.loader.operands.at[slot];
    if (!nest.in_memory(slot) || input.is_flat || input.access == Access::aligned) continue;
    const bool is_broadcast = input.access == Access::broadcast;
    if (!nest.is_large(slot) && (!is_broadcast || (vectors.flat.crosses_rows && nest.program().cost >= kTileTuning.hoisted_cost))) ++small_inputs;
    const bool is_read_once = std::ranges::all_of(std::views::iota(0, nest.rank()), [&](int axis) { return nest.stride(axis, slot) != 0; });
    if (is_read_once && vectors.loader.vector == kVectorBytes && nest.program().cost < kCommonTuning.slow_element_cost)
      return true;
  }
  // A thread of a tile loads those, and computes from them, once for many elements.
  return small_inputs >= 2;
}

bool gains_by_tiles(const LoopNest& nest, const FlatLoader& vectors) {
  const int output = nest.first_output();
  if (nest.count() < kTileTuning.least_count || nest.has_tables() || !Tiling::is_possible(nest) ||
      (nest.repeated_axis() != kNoAxis && nest.rank() == 1))
    return false;
  if (const int force = knob("TW_MAP", -1); force >= 0) return force != 0;
  const bool may_interleave = nest.slot_count() > output + 1 && nest.stride(nest.last_axis(), output) > 1;
  return transposed_operand(nest, output, kTileTuning.common_run_bytes) != kNoSlot ||
         (may_interleave && Tiling(nest, ~uint64_t{0}).joins_outputs()) || are_vectors_wasted(nest, vectors);
}

}  // namespace

void plan_map(Plan& plan, const LoopNest& nest) {
  const FamilyConfig* before = plan.kernels.empty() ? nullptr : &plan.kernels[plan.kernels.size() - 1].config;
  const bool follows_reduction = std::get_if<tw::ReduceConfig>(before) != nullptr ||
                                 std::get_if<tw::TiledReduceConfig>(before) != nullptr;
  const FlatLoader vectors = flat_loader(nest, map_vector(nest), nest.first_output());
  if (gains_by_tiles(nest, vectors)) return plan_tiled_map(plan, nest, follows_reduction);
  plan_flat_map(plan, nest, vectors, follows_reduction);
}

void plan_map_through_table(Plan& plan, const LoopNest& nest, LateAddress table) {
  static_assert(offsetof(tw::TiledMapGeometry, table) == offsetof(tw::MapGeometry, table));
  plan_map(plan, nest);
  plan.set_late_address(offsetof(tw::MapGeometry, table), table);
}

}  // namespace tadwise::cuda
