// Plans scans, which kernels/rows/scan.cuh draws. A team takes all the tiles of its row if the rows
// are enough to fill the GPU, and otherwise each tile gets a block.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/knob.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/scan.h"

namespace tadwise::cuda {
namespace {

class ScanPlanner {
 public:
  explicit ScanPlanner(const LoopNest& nest) : nest_(nest) {}

  void add_to(Plan& plan) const {
    int adjacent = 1;
    TeamShape shape = by_column_ ? column_teams(adjacent) : row_teams();
    const int steps =
        power_of_two_above(std::min<int64_t>(divide_up(vectors_.steps, shape.lanes), most_steps_));
    const int64_t tile_steps = int64_t{steps} * shape.lanes;
    const int64_t tiles = divide_up(vectors_.steps, tile_steps);
    if (!loops(shape, tiles)) {
      shape.span = tw::Span::grid;
      shape.parts = tiles;
    }

    tw::LoaderConfig loader = vectors_.loader;
    // A tile is one run of memory if it is of a row, or if its block has all the columns.
    if (shape.span == tw::Span::grid && !by_column_)
      mark_prefetched(nest_, nest_.kept_rank(), loader);
    if (shape.span == tw::Span::grid && by_column_ && vectors_.along_axis == shape.teams)
      mark_prefetched(nest_.with_axis_moved(nest_.kept_rank() - 1, nest_.last_axis()),
                      nest_.kept_rank() - 1, loader);
    tw::TeamConfig team = team_config(vectors_, shape);
    team.edges = vectors_.peeled ? 1 : 0;
    const int state_bytes = 8 * scans_ * (by_column_ ? vectors_.length() : 1);
    const ThreadBudget budget{
        .evaluations = 2 * steps * vectors_.length(),
        .max_threads = std::max(128, shape.threads()),
        .registers = knob("K_REGS", state_bytes > 8 || nest_.slot_count() > 3 ? 128
                                    : by_column_ || vectors_.peeled           ? 80
                                                                              : 64)};
    const size_t kernel = plan.add_kernel(make_kernel(
        nest_, loader,
        tw::ScanConfig{
            team, steps,
            std::min(steps, knob("K_RUN", by_column_ && adjacent * vectors_.length() *
                                                                nest_.element_size(primary_) >=
                                                            kSectorBytes
                                              ? steps
                                          : has_few_columns_ ? 4
                                                             : 1))},
        budget));
    const int warps = shape.lanes * adjacent / kWarpLanes;
    LaunchShape launch =
        team_launch(vectors_, shape, warps > 1 ? 2 * warps * shape.teams * state_bytes : 0);
    tw::TeamGeometry geometry = team_geometry(nest_, vectors_, shape, tile_steps);
    geometry.prefetch_distance =
        knob("K_PF", 6144) * 1024LL / (nest_.count() * std::max(nest_.input_bytes(), 1) / tiles);
    geometry.adjacent_teams = nest_.divisor(adjacent);
    if (shape.span != tw::Span::grid) return plan.add_launch(kernel, launch, nest_, geometry);

    // Each word of a node has a flag beside it. The first launch clears those.
    const int64_t tree_bytes =
        vectors_.total_teams * (tiles + tiles / (tw::kScanTreeWidth - 1)) * 2 * state_bytes;
    const LateAddress tree = plan.add_scratch(tree_bytes);
    const int64_t clearing_blocks = std::min<int64_t>(
        divide_up(tree_bytes, int64_t{32} * launch.threads), nest_.device().sm_count);
    plan.add_launch(kernel, {.blocks = clearing_blocks, .threads = launch.threads}, nest_,
                    geometry);
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), tree);
    geometry.phase = tw::Phase::finish;
    launch.dependent = true;
    plan.add_launch(kernel, launch, nest_, geometry);
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), tree);
  }

 private:
  [[nodiscard]] int count_scans() const {
    return static_cast<int>(std::ranges::count(nest_.program().nodes, Op::scan, &Node::op));
  }

  [[nodiscard]] RowVectors choose_vectors() const {
    const int longest = nest_.natural_vector(nest_.slot_count());
    // Each column of a vector has a state of its own.
    if (by_column_)
      return vectors_across_columns(
          nest_, primary_,
          knob("K_VECTOR", has_few_columns_ ? 1 : std::min(longest, scans_ > 1 ? 2 : 4)), {});
    // Peeling a short row would leave few whole vectors.
    const bool is_short =
        nest_.row_length() % longest != 0 && nest_.row_length() < int64_t{8} * longest;
    RowVectors vectors = vectors_along_rows(nest_, primary_, is_short ? 1 : std::min(longest, 8));
    if (vectors.peeled) {
      const int before = vectors.aligned_to == kNoSlot ? 0 : vectors.length() - 1;
      vectors.steps = divide_up(before + nest_.row_length(), vectors.length());
    }
    return vectors;
  }

  [[nodiscard]] int choose_most_steps() const {
    const int vector = vectors_.length();
    const int by_bytes = kScanTuning.tile_bytes / (std::max(nest_.input_bytes(), 1) * vector);
    const int by_cost = kCommonTuning.inline_budget / (2 * nest_.program().cost * vector);
    return knob("K_STEPS",
                power_of_two_below(std::min({by_bytes, by_cost, kScanTuning.tile_elements / vector,
                                             has_few_columns_ ? 32 : 16})));
  }

  [[nodiscard]] bool fills_device(int lanes) const {
    return vectors_.total_teams * lanes >=
           int64_t{nest_.device().sm_count} * knob("K_LOOP", kScanTuning.looping_threads_per_sm);
  }

  [[nodiscard]] bool loops(const TeamShape& shape, int64_t tiles) const {
    if (nest_.is_batch_invariant() && !by_column_)
      return tiles <= kScanTuning.invariant_looped_tiles;
    return tiles == 1 || (tiles <= kScanTuning.most_looped_tiles && fills_device(shape.lanes));
  }

  // As few lanes as hold the row in one tile, but enough for a long run of memory.
  [[nodiscard]] TeamShape row_teams() const {
    const int run =
        kCommonTuning.least_run_bytes / (vectors_.length() * nest_.element_size(primary_));
    const int lanes =
        std::min(std::max(power_of_two_above(divide_up(vectors_.steps, most_steps_)),
                          power_of_two_below(std::min<int64_t>({run, vectors_.steps, kWarpLanes}))),
                 knob("K_LANES", kScanTuning.threads));
    if (lanes > kWarpLanes) return {.kind = tw::Team::block, .lanes = lanes};
    return {.kind = tw::Team::part_of_warp,
            .lanes = lanes,
            .teams = kCommonTuning.small_team_block / lanes};
  }

  // Lanes cost shuffles, so a block is as wide as it can be while the blocks still fill the GPU.
  // It also gives how many teams lie side by side in a warp.
  [[nodiscard]] TeamShape column_teams(int& adjacent) const {
    const int vector_bytes = vectors_.length() * nest_.element_size(primary_);
    const auto teams_across = [&](int bytes) {
      return std::min({power_of_two_below(bytes / vector_bytes),
                       power_of_two_above(vectors_.along_axis), kWarpLanes});
    };
    const int for_one_tile = power_of_two_above(divide_up(vectors_.steps, most_steps_));
    const int narrow = teams_across(kScanTuning.narrow_column_run_bytes);
    for (adjacent = teams_across(kScanTuning.column_run_bytes);; adjacent /= 2) {
      const int lanes = std::min(for_one_tile, knob("K_LANES", kScanTuning.threads) / adjacent);
      const TeamShape shape{.kind = tw::Team::column,
                            .lanes = lanes,
                            .teams = knob("K_LANES", kScanTuning.threads) / lanes};
      if (adjacent <= narrow ||
          loops(shape, divide_up(vectors_.steps, int64_t{lanes} * most_steps_)))
        return shape;
    }
  }

  const LoopNest& nest_;
  const int primary_ = nest_.first_output();
  const int scans_ = count_scans();
  const bool by_column_ = rows_are_columns(nest_, primary_);
  // Their tiles look back, which is quickest with one column for each thread.
  const bool has_few_columns_ =
      by_column_ && nest_.row_count() * nest_.element_size(primary_) <= kSectorBytes;
  const RowVectors vectors_ = choose_vectors();
  const int most_steps_ = choose_most_steps();
};

}  // namespace

void plan_scan(Plan& plan, const DeviceProperties& device, const ScanProblem& problem) {
  const LoopNest nest(device, problem);
  ScanPlanner(nest).add_to(plan);
}

}  // namespace tadwise::cuda
