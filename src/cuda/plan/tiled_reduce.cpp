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

  // Gives each tile whole rows, unless they are so long that it would have too few. Returns whether
  // it has done so.
  bool add_whole_rows(Plan& plan) const {
    if (nest_.row_length() > kBytes) return false;
    Tiling tiling(nest_, kEverySlot);
    tiling.take_whole_rows();
    if (tiling.shared_bytes() > kBytes / 2 && !nest_.is_batch_invariant()) return false;
    tiling.grow({.bytes = kBytes, .least_elements = kTileTuning.least_elements});
    int lanes = std::min(lanes_for_tiled_row(nest_, primary_, kTileTuning.per_lane), kWarpLanes);
    if (!nest_.is_batch_invariant()) {
      const int filling =
          power_of_two_below(std::min(kThreads / tiling.rows(), nest_.row_length()));
      const bool is_too_narrow =
          filling > kWarpLanes || tiling.shortest_piece() < kTileTuning.column_run_bytes;
      if (nest_.row_length() > kTileTuning.per_lane && is_too_narrow) return false;
      lanes = std::min(rows_are_columns(nest_, primary_) ? filling : std::max(lanes, filling),
                       kWarpLanes);
    }
    // The teams take the rows in equal rounds, and make up whole warps.
    const int64_t teams = divide_up(tiling.rows(), divide_up(tiling.rows() * lanes, kThreads));
    add_launches(plan, tiling,
                 {.kind = tw::Team::part_of_warp,
                  .lanes = lanes,
                  .teams = static_cast<int>(round_up(teams, kWarpLanes / lanes))});
    return true;
  }

  void add_long_rows(Plan& plan) const {
    // Rows that are too few to fill the GPU are cut into parts. Each block then leaves a partial
    // result for each of its rows, so it takes only enough of them for long runs.
    const int64_t filling_rows = int64_t{kThreads} * nest_.device().sm_count * 4;
    const bool takes_few = nest_.row_count() > kThreads && nest_.row_count() < filling_rows;
    const int rows =
        takes_few ? kTileTuning.column_run_bytes / nest_.element_size(primary_) : kThreads;
    Tiling tiling(nest_, nest_.memory_inputs());
    tiling.grow({.bytes = kBytes,
                 .least_elements = kTileTuning.least_elements,
                 .rows = std::min(rows, kThreads)});
    const auto teams = static_cast<int>(tiling.rows());
    const int64_t parts = choose_parts(tiling);
    add_launches(plan, tiling,
                 {.kind = tw::Team::column,
                  .span = parts > 1 ? tw::Span::grid : tw::Span::block,
                  .lanes = kThreads / teams,
                  .teams = teams,
                  .parts = parts});
  }

 private:
  static constexpr int kThreads = kTileTuning.threads;
  static constexpr int kBytes = kTileTuning.reduce_bytes;

  // A plain reduction makes do with few registers, so that as many blocks fit an SM as its shared
  // memory allows.
  [[nodiscard]] int choose_registers() const {
    const int state_bytes = reducers_.state_bytes;
    if (state_bytes > 48) return 64 + state_bytes / 2;
    const bool is_plain =
        state_bytes <= 16 && nest_.program().cost <= 8 && nest_.element_size(primary_) < 8;
    return is_plain ? 40 : 64;
  }

  // Cuts the rows into the parts that should finish soonest. Those nearly fill some waves of
  // blocks, and leave few partial results. Times are counted in tiles.
  [[nodiscard]] int64_t choose_parts(const Tiling& tiling) const {
    const int64_t wave = int64_t{nest_.device().sm_count} *
                         std::min<int64_t>(kRegistersPerSm / (registers_ * kThreads),
                                           nest_.device().shared_per_block /
                                               (tiling.shared_bytes() + kReservedSharedBytes));
    const int64_t groups = tiling.tiles(0, nest_.kept_rank());
    const int64_t steps = tiling.tiles(nest_.kept_rank(), nest_.rank());
    const int64_t block_bytes = tiling.rows() * reducers_.state_bytes;
    const auto time_with = [&](int64_t parts) {
      const double for_partials = parts == 1 ? 0 : 2.0 * static_cast<double>(block_bytes) / kBytes;
      const double for_block =
          static_cast<double>(divide_up(steps, parts)) + kTileTuning.merge_cost + for_partials;
      return static_cast<double>(divide_up(groups * parts, wave)) * for_block +
             (parts == 1 ? 0 : kTileTuning.launch_cost);
    };
    int64_t best = 1;
    for (int waves = 1; waves <= kTileTuning.most_waves; ++waves) {
      const int64_t parts = std::clamp<int64_t>(waves * wave / groups, 1, steps);
      if (groups * parts * block_bytes <= kTileTuning.partials_bytes &&
          time_with(parts) < time_with(best))
        best = parts;
    }
    return divide_up(steps, divide_up(steps, best));
  }

  // The kernel whose lanes take those strips, along `axis`.
  [[nodiscard]] KernelSpec make_reduce_kernel(const Tiling& tiling, const TeamShape& shape,
                                              int axis, const tw::TileStrips& strips) const {
    const bool has_whole_rows = shape.kind == tw::Team::part_of_warp;
    const int64_t strip_length = divide_up(tiling.extent(axis), strips.stripes);
    const int usual = kTileTuning.reduce_unroll;
    const bool is_costly = nest_.program().cost * usual > kCommonTuning.inline_budget / 4;
    const bool takes_more = tiling.extent(axis) / strips.stripes >= 4 * usual &&
                            nest_.input_bytes() <= 4 && !nest_.is_batch_invariant();
    const bool is_taken_at_once =
        has_whole_rows && strips.count == 1 && strip_length <= usual && !is_costly;
    tw::TiledReduceConfig config{
        .team =
            {.kind = shape.kind, .span = shape.span, .primary = kNoSlot, .warps = 0, .edges = 0},
        .reducers = reducers_,
        .unroll = is_costly || reducers_.state_bytes > 64 ? 1 : usual * (takes_more ? 2 : 1),
        .fixed_lanes = has_whole_rows ? shape.lanes : 0,
        .fixed_length = is_taken_at_once ? static_cast<int>(strip_length) : 0};
    config.reducers.is_long =
        !has_whole_rows || divide_up(strips.count, shape.lanes) * strip_length > tw::kBatchLength;
    return make_kernel(
        nest_, tiling.loader(axis), config,
        {.evaluations = 2 * config.unroll, .max_threads = kThreads, .registers = registers_});
  }

  // Adds one launch; or, if rows span the grid, a second that merges their parts.
  void add_launches(Plan& plan, const Tiling& tiling, const TeamShape& shape) const {
    const int kept_rank = nest_.kept_rank();
    const int axis = tiling.longest_axis(kept_rank);
    const int64_t across = tiling.elements(kept_rank, nest_.rank()) / tiling.extent(axis);
    const tw::TileStrips strips = tiling.strips(
        kept_rank, axis, static_cast<int>(std::max<int64_t>(shape.lanes / across, 1)), 1);
    const size_t kernel = plan.add_kernel(make_reduce_kernel(tiling, shape, axis, strips));

    const int64_t groups = tiling.tiles(0, kept_rank);
    tw::TiledReduceGeometry geometry{{.phase = tw::Phase::partial,
                                      .total_teams = groups * tiling.rows(),
                                      .length = nest_.row_length(),
                                      .steps = tiling.tiles(kept_rank, nest_.rank()),
                                      .vectors = nest_.divisor(1),
                                      .steps_per_part = 0,
                                      .parts = nest_.divisor(shape.parts),
                                      .lanes = nest_.divisor(shape.lanes),
                                      .teams = nest_.divisor(shape.teams),
                                      .adjacent_teams = nest_.divisor(shape.teams),
                                      .partials = 0,
                                      .prefetch_distance = 0},
                                     nest_.divisor(tiling.rows())};
    const int merge_bytes =
        shape.kind == tw::Team::column ? shape.threads() * reducers_.state_bytes : 0;
    LaunchShape launch{
        .blocks = groups * shape.parts,
        .threads = shape.threads(),
        .shared_bytes = std::max(static_cast<int>(tiling.shared_bytes()), merge_bytes)};
    const auto add_launch = [&] {
      plan.add_launch(kernel, launch, nest_, geometry);
      tiling.add_parameters(plan, strips);
    };
    add_launch();
    if (shape.span != tw::Span::grid) return;
    const LateAddress partials =
        prepare_merge(plan, nest_, shape, reducers_.state_bytes, launch, geometry);
    add_launch();
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), partials);
  }

  const LoopNest& nest_;
  const int primary_;
  const tw::ReducersConfig& reducers_;
  const int registers_ = choose_registers();
};

}  // namespace

void plan_tiled_reduce(Plan& plan, const LoopNest& nest, int primary,
                       const tw::ReducersConfig& reducers) {
  const TiledReducePlanner planner(nest, primary, reducers);
  if (!planner.add_whole_rows(plan)) planner.add_long_rows(plan);
}

}  // namespace tadwise::cuda
