// Plans maps through tiles, which kernels/map/tiled_map.cuh draws: for operands that lie in different
// orders, for outputs that interleave, and for those that vectors would take an element at a time.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tiling.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

// An axis along which each thread can reuse what it has loaded and computed for its first element: the
// source of a repeat, or small inputs that vary along the last axis. It is kNoAxis if there is none.
int axis_of_reuse(const LoopNest& nest) {
  const int last = nest.last_axis();
  for (int axis = last - 1; axis >= 0; --axis) {
    if (axis == nest.repeated_axis() || nest.extent(axis) < kTileTuning.reused_extent / 2) continue;
    if (nest.repeated_axis() > axis) return axis;
    for (int slot = 0; slot < nest.input_count(); ++slot) {
      if (nest.in_memory(slot) && !nest.is_large(slot) && nest.stride(axis, slot) == 0 && nest.stride(last, slot) != 0)
        return axis;
    }
  }
  return kNoAxis;
}

// How the threads of a warp lie in a tile.
struct WarpShape {
  int axis;      // that each of them loops over
  int adjacent;  // how many of them are side by side along that
};

// A large operand that is not staged is read or written by a warp as it lies, so the warp follows it.
WarpShape choose_warp_shape(const LoopNest& nest, const Tiling& tiling, int reuse, bool is_transposed) {
  if (reuse != kNoAxis && !is_transposed) return {reuse, 1};
  if (reuse != kNoAxis && tiling.extent(reuse) >= knob("TW_RT", 8) && nest.program().cost >= kTileTuning.hoisted_cost && nest.repeated_axis() == kNoAxis)
    return {reuse, tiling.extent(reuse) >= 32 ? kTileTuning.adjacent_stripes : 1};
  const int longest = tiling.longest_axis(0);
  for (int slot = nest.slot_count() - 1; slot >= 0; --slot) {
    const int fastest = nest.fastest_axis(slot);
    const bool is_direct = (nest.is_large(slot) || (slot == 0 && nest.repeated_axis() != kNoAxis)) && !tiling.is_staged(slot);
    if (!is_direct || fastest == kNoAxis) continue;
    if (fastest != nest.repeated_axis() && tiling.extent(fastest) >= 4 * kWarpLanes)
      return {fastest, kWarpLanes};
    return {longest, fastest == longest ? 16 : 1};
  }
  return {longest, is_transposed ? kTileTuning.adjacent_stripes : longest == nest.last_axis() ? kWarpLanes : 1};
}

// How many stripes keep the most of a block's threads busy, for a tile that is `length` by `across`.
// More stripes make shorter strips, each of which costs some instructions to find.
int choose_stripes(int length, int across, int adjacent, int threads) {
  const auto time_with = [&](int stripes) {
    return divide_up(int64_t{stripes} * across, threads) * (divide_up(length, stripes) + kTileTuning.strip_cost);
  };
  const int filling = std::max(std::min(threads / across, length) / adjacent, 1) * adjacent;
  int best = filling;
  for (int stripes = filling + adjacent; stripes <= 3 * filling; stripes += adjacent) {
    if (time_with(stripes) < time_with(best)) best = stripes;
  }
  return best;
}

}  // namespace

void plan_tiled_map(Plan& plan, const LoopNest& nest, bool follows_reduction) {
  const bool is_repeat = nest.repeated_axis() != kNoAxis;
  const int most_threads = knob("TW_THREADS", kTileTuning.threads);
  Tiling tiling(nest, is_repeat ? ~uint64_t{1} : ~uint64_t{0});
  const bool is_transposed = transposed_operand(nest, nest.first_output(), kTileTuning.common_run_bytes) != kNoSlot;
  const int reuse = axis_of_reuse(nest);
  if (reuse != kNoAxis && !is_transposed) tiling.start_with(reuse, knob("TW_REUSE", kTileTuning.reused_extent));
  tiling.grow({.bytes = knob("TW_BYTES", kTileTuning.map_bytes) / (is_repeat ? 2 : 1),
               .least_elements = most_threads * kTileTuning.least_per_thread});
  tiling.add_halo();

  const WarpShape warp = choose_warp_shape(nest, tiling, reuse, is_transposed);
  const int length = tiling.extent(warp.axis);
  const auto across = static_cast<int>(tiling.elements(0, nest.rank()) / length);
  const int adjacent = std::min(warp.adjacent, power_of_two_below(length / kTileTuning.map_unroll));
  const int stripes = choose_stripes(length, across, adjacent, most_threads);
  const tw::TileStrips strips = tiling.strips(0, warp.axis, stripes, adjacent);
  const auto threads = static_cast<int>(std::min<int64_t>(round_up(2 * strips.count, kWarpLanes), most_threads));

  const bool is_costly = nest.program().cost * kTileTuning.map_unroll > kCommonTuning.inline_budget / 4;
  const tw::TiledMapConfig config{is_costly ? 1 : knob("TW_UNROLL", is_repeat ? 8 : kTileTuning.map_unroll), follows_reduction};
  const ThreadBudget budget{
      .evaluations = config.unroll + 1, .max_threads = std::max(most_threads, 256), .registers = knob("TW_REGS", 64)};
  plan.add_launch(plan.add_kernel(make_kernel(nest, tiling.loader(warp.axis), config, budget)),
                  {.blocks = tiling.tiles(0, nest.rank()),
                   .threads = threads,
                   .shared_bytes = static_cast<int>(tiling.shared_bytes()),
                   .dependent = follows_reduction || is_repeat},
                  nest, tw::TiledMapGeometry{});
  tiling.add_parameters(plan, strips);
  if (knob("TW_SHOW", 0)) { printf("tile"); for (int a = 0; a < nest.rank(); ++a) printf(" %d/%ld", tiling.extent(a), nest.extent(a)); printf(" axis %d stripes %d\n", warp.axis, stripes); fflush(stdout); }  // KNOB
}

}  // namespace tadwise::cuda
