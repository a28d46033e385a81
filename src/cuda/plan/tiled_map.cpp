// Plans maps through tiles, which kernels/map/tiled_map.cuh draws. It chooses the tile's shape,
// then the axis that the threads loop over, and last how they share the tile.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tile_choice.h"
#include "cuda/plan/tiling.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

class TiledMapPlanner {
 public:
  explicit TiledMapPlanner(const LoopNest& nest) : nest_(nest) {}

  void add_to(Plan& plan, bool follows_reduction) const {
    const WarpShape warp = choose_warp_shape();
    const tw::TileStrips strips = choose_strips(warp);
    // Threads that have no strip still help to copy the tile.
    const auto threads = static_cast<int>(
        std::min<int64_t>(round_up(2 * strips.count, kWarpLanes), kTileTuning.threads));
    const bool is_costly =
        nest_.program().cost * kTileTuning.map_unroll > kCommonTuning.inline_budget / 4;
    const tw::TiledMapConfig config{is_costly ? 1 : kTileTuning.map_unroll * (is_repeat_ ? 2 : 1),
                                    follows_reduction};
    const ThreadBudget budget{
        .evaluations = config.unroll + 1, .max_threads = kTileTuning.threads, .registers = 64};
    plan.add_launch(plan.add_kernel(make_kernel(nest_, tiling_.loader(warp.axis), config, budget)),
                    {.blocks = tiling_.tiles(0, nest_.rank()),
                     .threads = threads,
                     .shared_bytes = static_cast<int>(tiling_.shared_bytes()),
                     .dependent = follows_reduction || is_repeat_},
                    nest_, tw::TiledMapGeometry{});
    tiling_.add_parameters(plan, strips);
  }

 private:
  // How the threads of a warp lie in a tile.
  struct WarpShape {
    int axis;      // that each of them loops over
    int adjacent;  // how many of them are side by side along that
  };

  // An axis along which a thread can reuse more of what it has loaded and computed than along the
  // last: the source of a repeat, or small inputs. It is kNoAxis if there is none.
  [[nodiscard]] int choose_axis_of_reuse() const {
    const int last = nest_.last_axis();
    for (int axis = last - 1; axis >= 0; --axis) {
      if (axis == nest_.repeated_axis() || nest_.extent(axis) < kTileTuning.least_reused_extent)
        continue;
      int spared_bytes = 0;
      for (int slot = 0; slot < nest_.input_count(); ++slot) {
        if (!nest_.in_memory(slot) || nest_.is_large(slot)) continue;
        if (nest_.stride(axis, slot) == 0) spared_bytes += nest_.element_size(slot);
        if (nest_.stride(last, slot) == 0) spared_bytes -= nest_.element_size(slot);
      }
      if (nest_.repeated_axis() > axis || spared_bytes > 0) return axis;
    }
    return kNoAxis;
  }

  // The input of a repeat is not staged, since only the table knows which part of it a tile needs.
  [[nodiscard]] Tiling choose_tiling() const {
    Tiling tiling(nest_, is_repeat_ ? kEverySlot << 1 : kEverySlot);
    if (reused_axis_ != kNoAxis && !is_transposed_)
      tiling.start_with(reused_axis_, kTileTuning.reused_extent);
    tiling.grow({.bytes = kTileTuning.map_bytes / (is_repeat_ ? 2 : 1),
                 .least_elements = kTileTuning.least_elements});
    tiling.add_halo();
    return tiling;
  }

  // The last large operand that the threads reach in memory, and not in a buffer; or kNoSlot.
  [[nodiscard]] int unstaged_operand() const {
    for (int slot = nest_.slot_count() - 1; slot >= 0; --slot) {
      const bool counts = nest_.is_large(slot) || (slot == 0 && is_repeat_);
      if (counts && !tiling_.is_staged(slot) && nest_.fastest_axis(slot) != kNoAxis) return slot;
    }
    return kNoSlot;
  }

  [[nodiscard]] WarpShape choose_warp_shape() const {
    if (reused_axis_ != kNoAxis) {
      if (!is_transposed_) return {reused_axis_, 1};
      const int extent = tiling_.extent(reused_axis_);
      if (!is_repeat_ && extent >= kTileTuning.least_reused_extent &&
          nest_.program().cost >= kTileTuning.hoisted_cost)
        return {reused_axis_, extent >= kWarpLanes ? kTileTuning.adjacent_stripes : 1};
    }
    const int longest = tiling_.longest_axis(0);
    // A warp follows an operand that is not staged, so that its accesses stay together.
    if (const int slot = unstaged_operand(); slot != kNoSlot) {
      const int fastest = nest_.fastest_axis(slot);
      if (fastest != nest_.repeated_axis() &&
          tiling_.extent(fastest) >= kTileTuning.map_unroll * kWarpLanes)
        return {fastest, kWarpLanes};
      return {longest, fastest == longest ? kWarpLanes / 2 : 1};
    }
    if (is_transposed_) return {longest, kTileTuning.adjacent_stripes};
    return {longest, longest == nest_.last_axis() ? kWarpLanes : 1};
  }

  // Takes the stripes that keep the most of a block's threads busy. More stripes make shorter
  // strips, each of which costs some instructions to find.
  [[nodiscard]] tw::TileStrips choose_strips(const WarpShape& warp) const {
    const int length = tiling_.extent(warp.axis);
    const auto across = static_cast<int>(tiling_.elements(0, nest_.rank()) / length);
    const int adjacent =
        std::min(warp.adjacent, power_of_two_below(length / kTileTuning.map_unroll));
    const auto time_with = [&](int stripes) {
      return divide_up(int64_t{stripes} * across, kTileTuning.threads) *
             (divide_up(length, stripes) + kTileTuning.strip_cost);
    };
    const int filling =
        std::max(std::min(kTileTuning.threads / across, length) / adjacent, 1) * adjacent;
    int best = filling;
    for (int stripes = filling + adjacent; stripes <= 3 * filling; stripes += adjacent) {
      if (time_with(stripes) < time_with(best)) best = stripes;
    }
    return tiling_.strips(0, warp.axis, best, adjacent);
  }

  const LoopNest& nest_;
  const bool is_repeat_ = nest_.repeated_axis() != kNoAxis;
  const bool is_transposed_ =
      transposed_operand(nest_, nest_.first_output(), kTileTuning.common_run_bytes) != kNoSlot;
  const int reused_axis_ = choose_axis_of_reuse();
  const Tiling tiling_ = choose_tiling();
};

}  // namespace

void plan_tiled_map(Plan& plan, const LoopNest& nest, bool follows_reduction) {
  TiledMapPlanner(nest).add_to(plan, follows_reduction);
}

}  // namespace tadwise::cuda
