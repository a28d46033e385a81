// Plans reductions through tiles, which kernels/rows/tiled_reduce.cuh draws.
#include <algorithm>

#include "core/accumulators.h"
#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tiling.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

class TiledReducePlanner {
 public:
  TiledReducePlanner(const LoopNest& nest, int primary, const tw::ReducersConfig& reducers)
      : nest_(nest), primary_(primary), reducers_(reducers) {}

  // Gives each tile whole rows, unless they are so long that it would have too few.
  bool add_whole_rows(Plan& plan) const {
    if (nest_.row_length() > bytes_) return false;
    Tiling tiling(nest_, ~uint64_t{0});
    tiling.take_whole_rows();
    if (tiling.shared_bytes() > bytes_ / 2) return false;
    tiling.grow({.bytes = bytes_, .least_elements = kLeastElements});
    int lanes = lanes_for_tiled_row(nest_, primary_, knob("TW_PL", kTileTuning.per_lane));
    if (!nest_.is_batch_invariant()) {
      const int filling = power_of_two_below(std::min(threads_ / tiling.rows(), nest_.row_length()));
      lanes = rows_are_columns(nest_, primary_) ? filling : std::max(std::min(lanes, kWarpLanes), filling);
      if (nest_.row_length() > kTileTuning.per_lane && (lanes > kWarpLanes || tiling.shortest_piece() < knob("TW_RUN", 256))) return false;
    }
    lanes = std::min(lanes, kWarpLanes);
    const int64_t teams = divide_up(tiling.rows(), divide_up(tiling.rows() * lanes, threads_));
    const TeamShape shape{.kind = tw::Team::part_of_warp,
                          .lanes = lanes,
                          .teams = static_cast<int>(round_up(teams, kWarpLanes / lanes))};
    add_launches(plan, tiling, shape);
    return true;
  }

  void add_long_rows(Plan& plan) const {
    // Each block leaves a partial result for each of its rows, so it takes few if those are very long.
    const bool are_few = nest_.row_count() < int64_t{threads_} * nest_.device().sm_count * 4;
    const int rows = are_few && nest_.row_count() > threads_ ? std::min(knob("TW_ROWS", 256) / nest_.element_size(primary_), threads_) : threads_;
    Tiling tiling(nest_, nest_.memory_inputs());
    tiling.grow({.bytes = bytes_, .least_elements = kLeastElements, .rows = rows});
    const auto teams = static_cast<int>(tiling.rows());
    const int64_t parts = choose_parts(tiling);
    add_launches(plan, tiling,
                 {.kind = tw::Team::column,
                  .span = parts > 1 ? tw::Span::grid : tw::Span::block,
                  .lanes = threads_ / teams,
                  .teams = teams,
                  .parts = parts});
  }

 private:
  static constexpr int kLeastElements = kTileTuning.threads * kTileTuning.least_per_thread;

  // Cuts the rows into the parts that should finish soonest. Those fill some waves of blocks nearly, and
  // leave few partial results. Times are counted in tiles.
  [[nodiscard]] int64_t choose_parts(const Tiling& tiling) const {
    const int64_t wave = int64_t{nest_.device().sm_count} * std::min<int64_t>(kRegistersPerSm / (registers_ * threads_),
        nest_.device().shared_per_block / (tiling.shared_bytes() + kReservedSharedBytes));
    const int64_t groups = tiling.tiles(0, nest_.kept_rank());
    const int64_t steps = tiling.tiles(nest_.kept_rank(), nest_.rank());
    const int64_t block_bytes = tiling.rows() * reducers_.state_bytes;
    const auto time_with = [&](int64_t parts) {
      const double for_partials = parts == 1 ? 0 : 2.0 * static_cast<double>(block_bytes) / bytes_;
      const double for_block = static_cast<double>(divide_up(steps, parts)) + kTileTuning.merge_cost + for_partials;
      return static_cast<double>(divide_up(groups * parts, wave)) * for_block + (parts == 1 ? 0 : kTileTuning.launch_cost);
    };
    int64_t best = 1;
    for (int waves = 1; waves <= kTileTuning.most_waves; ++waves) {
      const int64_t parts = std::clamp<int64_t>(waves * wave / groups, 1, steps);
      if (groups * parts * block_bytes <= kTileTuning.partials_bytes && time_with(parts) < time_with(best))
        best = parts;
    }
    return divide_up(steps, divide_up(steps, best));
  }

  void add_launches(Plan& plan, const Tiling& tiling, const TeamShape& shape) const {
    const int kept_rank = nest_.kept_rank();
    const int axis = tiling.longest_axis(kept_rank);
    const int64_t steps = tiling.tiles(kept_rank, nest_.rank());
    const int64_t groups = tiling.tiles(0, kept_rank);
    const int64_t across = tiling.elements(kept_rank, nest_.rank()) / tiling.extent(axis);
    const auto stripes = static_cast<int>(std::max<int64_t>(shape.lanes / across, 1));
    const bool by_column = shape.kind == tw::Team::column;

    const bool is_costly = nest_.program().cost * kTileTuning.reduce_unroll > kCommonTuning.inline_budget / 4;
    tw::TiledReduceConfig config{
        .team = {shape.kind, shape.span, kNoSlot, 0, 0},
        .reducers = reducers_,
        .unroll = is_costly || reducers_.state_bytes > 64 ? 1 : knob("TW_RU", tiling.extent(axis) >= 32 * stripes && nest_.input_bytes() <= 4 && !nest_.is_batch_invariant() ? 16 : kTileTuning.reduce_unroll),
        .fixed_lanes = by_column ? 0 : shape.lanes,
        .fixed_length = !by_column && shape.lanes == 1 && across == 1 && !is_costly && nest_.row_length() <= kTileTuning.reduce_unroll ? static_cast<int>(nest_.row_length()) : 0};
    config.reducers.is_long =
        by_column || divide_up(across * stripes, shape.lanes) * divide_up(tiling.extent(axis), stripes) > tw::kBatchLength;
    const ThreadBudget budget{.evaluations = 2 * config.unroll,
                              .max_threads = std::max(threads_, 256),
                              .registers = registers_};
    const size_t kernel = plan.add_kernel(make_kernel(nest_, tiling.loader(axis), config, budget));

    tw::TiledReduceGeometry geometry{{.phase = tw::Phase::partial,
                                      .total_teams = groups * tiling.rows(),
                                      .length = nest_.row_length(),
                                      .steps = steps,
                                      .vectors = nest_.divisor(1),
                                      .steps_per_part = 0,
                                      .parts = nest_.divisor(shape.parts),
                                      .lanes = nest_.divisor(shape.lanes),
                                      .teams = nest_.divisor(shape.teams),
                                      .adjacent_teams = nest_.divisor(shape.teams),
                                      .partials = 0,
                                      .prefetch_distance = 0},
                                     nest_.divisor(tiling.rows())};
    const int merge_bytes = by_column ? shape.threads() * reducers_.state_bytes : 0;
    LaunchShape launch{.blocks = groups * shape.parts,
                       .threads = shape.threads(),
                       .shared_bytes = std::max(static_cast<int>(tiling.shared_bytes()), merge_bytes)};
    const auto add_launch = [&] {
      plan.add_launch(kernel, launch, nest_, geometry);
      tiling.add_parameters(plan, tiling.strips(kept_rank, axis, stripes, 1));
    };
    add_launch();
    if (knob("TW_SHOW", 0)) { printf("tile"); for (int a = 0; a < nest_.rank(); ++a) printf(" %d/%ld", tiling.extent(a), nest_.extent(a)); printf(" axis %d lanes %d\n", axis, shape.lanes); fflush(stdout); }  // KNOB
    if (shape.span != tw::Span::grid) return;
    const LateAddress partials = prepare_merge(plan, nest_, shape, reducers_.state_bytes, launch, geometry);
    add_launch();
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), partials);
  }

  const LoopNest& nest_;
  const int primary_;
  const tw::ReducersConfig& reducers_;
  const int registers_ = knob("TW_REGS", reducers_.state_bytes > 48 ? 64 + reducers_.state_bytes / 2 : reducers_.state_bytes > 16 || nest_.program().cost > 8 || nest_.element_size(primary_) == 8 ? 64 : 40);
  const int threads_ = knob("TW_THREADS", kTileTuning.threads);
  const int bytes_ = knob("TW_BYTES", kTileTuning.bytes);
};

}  // namespace

void plan_tiled_reduce(Plan& plan, const LoopNest& nest, int primary,
                       const tw::ReducersConfig& reducers) {
  const TiledReducePlanner planner(nest, primary, reducers);
  if (!planner.add_whole_rows(plan)) planner.add_long_rows(plan);
}

}  // namespace tadwise::cuda
