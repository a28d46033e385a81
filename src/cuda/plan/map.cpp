// Plans elementwise expressions, copies and uniform repeats: as one flat range of vectors, or
// through tiles (tiled_map.cpp).
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tile_choice.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/map.h"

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

// How many times over the map reads a large input that is broadcast along the outermost axes, if
// the cache would not keep it from one time to the next; or else 1.
int64_t count_streams(const LoopNest& nest) {
  int64_t most = 1;
  for (int slot = 0; slot < nest.input_count() && nest.repeated_axis() == kNoAxis; ++slot) {
    if (!nest.in_memory(slot) || nest.is_table(slot)) continue;
    int64_t streams = 1;
    int64_t bytes = nest.element_size(slot);
    for (int axis = nest.last_axis(); axis >= 0; --axis) {
      if (nest.stride(axis, slot) != 0) bytes *= nest.extent(axis);
      const bool rereads = nest.stride(axis, slot) == 0 && bytes > kMapTuning.streamed_bytes;
      if (rereads || streams > 1) streams *= nest.extent(axis);
    }
    most = std::max(most, streams);
  }
  return most;
}

void plan_flat_map(Plan& plan, const LoopNest& nest, const FlatLoader& vectors,
                   bool follows_reduction) {
  // Single elements keep the stores of a warp together.
  const bool takes_elements = vectors.scatters_stores;
  auto [loader, flat, head, scatters_stores] =
      takes_elements ? flat_loader(nest, 1, nest.first_output()) : vectors;
  const int vector = loader.vector;
  // Shortened vectors spare registers, so a thread takes more of them only if they share weights.
  const bool shares_weights = mark_weights(nest, vector, loader);
  const int unroll = map_unroll(
      nest, shares_weights || takes_elements ? vector : nest.natural_vector(nest.slot_count()));
  const int64_t streams = count_streams(nest);
  const tw::MapConfig config{flat, kMapTuning.threads, unroll, follows_reduction, streams > 1};
  const int64_t stream_blocks =
      divide_up(divide_up(nest.count(), int64_t{vector} * unroll * config.threads), streams);
  const ThreadBudget budget{
      .evaluations = config.unroll * vector, .max_threads = config.threads, .registers = 128};
  plan.add_launch(plan.add_kernel(make_kernel(nest, loader, config, budget)),
                  {.blocks = streams * stream_blocks,
                   .threads = config.threads,
                   .dependent = follows_reduction || nest.repeated_axis() != kNoAxis},
                  nest,
                  tw::MapGeometry{.table = 0,
                                  .count = nest.count(),
                                  .head = head,
                                  .streams = nest.divisor(streams),
                                  .stream_blocks = stream_blocks});
}

}  // namespace

void plan_map(Plan& plan, const LoopNest& nest) {
  const FamilyConfig* before =
      plan.kernels.empty() ? nullptr : &plan.kernels[plan.kernels.size() - 1].config;
  const bool follows_reduction = std::get_if<tw::ReduceConfig>(before) != nullptr ||
                                 std::get_if<tw::TiledReduceConfig>(before) != nullptr;
  const FlatLoader vectors = flat_loader(nest, map_vector(nest), nest.first_output());
  if (map_gains_by_tiles(nest, vectors)) return plan_tiled_map(plan, nest, follows_reduction);
  plan_flat_map(plan, nest, vectors, follows_reduction);
}

void plan_map_through_table(Plan& plan, const LoopNest& nest, LateAddress table) {
  static_assert(offsetof(tw::TiledMapGeometry, table) == offsetof(tw::MapGeometry, table));
  plan_map(plan, nest);
  plan.set_late_address(offsetof(tw::MapGeometry, table), table);
}

}  // namespace tadwise::cuda
