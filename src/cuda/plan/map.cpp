// Plans elementwise expressions, copies and uniform repeats: as one flat range of vectors, or
// through tiles if an input is transposed.
#include <algorithm>
#include <cstdlib>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/planners.h"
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

void plan_flat_map(Plan& plan, const LoopNest& nest) {
  const int vector = map_vector(nest);
  const bool follows_reduction =
      !plan.kernels.empty() &&
      std::holds_alternative<tw::ReduceConfig>(plan.kernels[plan.kernels.size() - 1].config);
  auto [loader, flat, head] = flat_loader(nest, vector, nest.first_output());
  // Shortened vectors spare registers, so a thread takes more of them only if they share weights.
  const bool shares_weights = mark_weights(nest, vector, loader);
  const int unroll =
      map_unroll(nest, shares_weights ? vector : nest.natural_vector(nest.slot_count()));
  const tw::MapConfig config{flat, kMapTuning.threads, unroll, follows_reduction};
  const ThreadBudget budget{
      .evaluations = config.unroll * vector, .max_threads = config.threads, .registers = 128};
  plan.add_launch(
      plan.add_kernel(make_kernel(nest, loader, config, budget)),
      {.blocks = divide_up(nest.count(), int64_t{vector} * config.unroll * config.threads),
       .threads = config.threads,
       .dependent = follows_reduction || nest.repeated_axis() != kNoAxis},
      nest, tw::MapGeometry{.count = nest.count(), .head = head, .table = 0});
}

// Whether a tile gains on the cache, for an input that is consecutive along `axis`.
bool is_worth_a_tile(const LoopNest& nest, int slot, int axis) {
  const int size = nest.element_size(slot);
  // Reading a narrow input once for each of a few channels costs less than a tile does.
  if (nest.extent(axis) <= kMapTuning.untiled_extent &&
      size < nest.element_size(nest.first_output()))
    return false;
  const int64_t side = nest.extent(nest.last_axis());
  return nest.extent(axis) * side * size > (side <= kMapTuning.short_plane_side
                                                ? kMapTuning.short_plane_bytes
                                                : kMapTuning.small_plane_bytes);
}

// The axis, other than the last, along which a large input is consecutive and should be tiled.
int transposed_axis(const LoopNest& nest) {
  const int last = nest.last_axis();
  if (nest.extent(last) <= kMapTuning.untiled_extent || nest.has_tables()) return kNoAxis;
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    if (!nest.is_large(slot) || std::abs(nest.stride(last, slot)) <= 1) continue;
    for (int axis = 0; axis < last; ++axis) {
      if (nest.stride(axis, slot) == 1 && is_worth_a_tile(nest, slot, axis)) return axis;
    }
  }
  return kNoAxis;
}

}  // namespace

void plan_map(Plan& plan, const LoopNest& nest) {
  const int transposed = transposed_axis(nest);
  if (transposed == kNoAxis) return plan_flat_map(plan, nest);
  plan_transpose(plan, nest.with_axis_moved(transposed, nest.rank() - 2));
}

void plan_map_through_table(Plan& plan, const LoopNest& nest, LateAddress table) {
  plan_flat_map(plan, nest);
  plan.set_late_address(offsetof(tw::MapGeometry, table), table);
}

}  // namespace tadwise::cuda
