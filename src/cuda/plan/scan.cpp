// Plans scans, which kernels/rows/scan.cuh draws. A team takes all the tiles of its row if there
// are enough rows to fill the GPU. Otherwise each tile gets a block of its own, which looks back at
// the earlier tiles for their total.
#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/scan.h"

namespace tadwise::cuda {
namespace {

// How the threads cover the rows.
struct ScanTiles {
  RowVectors vectors;
  TeamShape shape;
  int steps;        // of a tile, for each lane
  int spacing = 1;  // how many teams lie side by side in a warp

  [[nodiscard]] int64_t steps_per_tile() const { return int64_t{steps} * shape.lanes; }
  [[nodiscard]] int64_t count() const { return divide_up(vectors.steps, steps_per_tile()); }
};

class ScanPlanner {
 public:
  explicit ScanPlanner(const LoopNest& nest)
      : nest_(nest),
        primary_(nest.first_output()),
        scans_(static_cast<int>(std::ranges::count(nest.program().nodes, Op::scan, &Node::op))) {}

  void add_to(Plan& plan) const {
    const ScanTiles tiles = rows_are_columns(nest_, primary_) ? column_tiles() : row_tiles();
    const TeamShape& shape = tiles.shape;
    const size_t kernel = plan.add_kernel(kernel_of(tiles));
    const int warps = shape.lanes * tiles.spacing / kWarpLanes;
    LaunchShape launch = team_launch(tiles.vectors, shape,
                                     warps > 1 ? 2 * warps * shape.teams * state_bytes(tiles) : 0);
    tw::TeamGeometry geometry = team_geometry(nest_, tiles.vectors, shape, tiles.steps_per_tile());
    geometry.adjacent_teams = nest_.divisor(tiles.spacing);
    if (shape.span != tw::Span::grid) return plan.add_launch(kernel, launch, nest_, geometry);

    const int64_t tile_elements = tiles.steps_per_tile() * tiles.vectors.length() * shape.teams;
    geometry.prefetch_distance =
        kScanTuning.prefetch_bytes / (tile_elements * std::max(nest_.input_bytes(), 1));
    // Each word of a node has a flag beside it. The first launch clears those.
    const int64_t nodes = tiles.vectors.total_teams * tw::scan_tree_nodes(shape.parts);
    const LateAddress tree = plan.add_scratch(nodes * 2 * state_bytes(tiles));
    const int64_t clearing_blocks =
        std::min<int64_t>(divide_up(nodes, launch.threads), nest_.device().sm_count);
    plan.add_launch(kernel, {.blocks = clearing_blocks, .threads = launch.threads}, nest_,
                    geometry);
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), tree);
    geometry.phase = tw::Phase::finish;
    launch.dependent = true;
    plan.add_launch(kernel, launch, nest_, geometry);
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), tree);
  }

 private:
  // A bound on a thread's state. Each column of a vector has its own.
  [[nodiscard]] int state_bytes(const ScanTiles& tiles) const {
    return 8 * scans_ * (tiles.vectors.by_column ? tiles.vectors.length() : 1);
  }

  [[nodiscard]] KernelSpec kernel_of(const ScanTiles& tiles) const {
    const auto& [vectors, shape, steps, spacing] = tiles;
    tw::LoaderConfig loader = vectors.loader;
    // A tile is one run of memory if it is of a row, or if its block has all the columns.
    if (shape.span == tw::Span::grid && !vectors.by_column)
      mark_prefetched(nest_, nest_.kept_rank(), loader);
    if (shape.span == tw::Span::grid && vectors.by_column && vectors.along_axis <= shape.teams) {
      const int columns_axis = nest_.kept_rank() - 1;
      mark_prefetched(nest_.with_axis_moved(columns_axis, nest_.last_axis()), columns_axis, loader);
    }
    tw::TeamConfig team = team_config(vectors, shape);
    team.edges = vectors.peeled ? 1 : 0;
    // Lanes that have runs of steps are far apart, so each must use whole sectors by itself.
    const bool has_whole_sectors =
        spacing * vectors.length() * nest_.element_size(primary_) >= kSectorBytes;
    const int run = !vectors.by_column  ? 1
                    : has_whole_sectors ? steps
                                        : std::min(steps, kScanTuning.narrow_run);
    const int held_registers = steps * std::max(vectors.length() * nest_.input_bytes() / 4, 1);
    const int registers =
        held_registers + kScanTuning.spare_registers + 4 * (state_bytes(tiles) - 8) +
        (vectors.by_column || vectors.peeled || nest_.slot_count() > 2 ? kScanTuning.extra_registers
                                                                       : 0);
    return make_kernel(
        nest_, loader,
        tw::ScanConfig{team, steps, run, spacing, std::min(shape.lanes, kWarpLanes / spacing)},
        {.evaluations = 2 * steps * vectors.length(),
         .max_threads = kScanTuning.threads,
         .registers = std::min(registers, 128)});
  }

  // The most steps that a lane may take in a tile. That gives it up to `elements` elements, or
  // fewer if the inputs are wide or the program is costly.
  [[nodiscard]] int most_steps(const RowVectors& vectors, int elements) const {
    const int by_bytes = elements * kScanTuning.element_bytes / std::max(nest_.input_bytes(), 1);
    const int by_cost = kCommonTuning.inline_budget / (2 * nest_.program().cost);
    const int steps = std::min({elements, by_bytes, by_cost}) / vectors.length();
    return steps >= 16 ? steps / 16 * 16 : power_of_two_below(steps);
  }

  // Gives each lane the fewest steps that cover the row, but no more than `most`.
  [[nodiscard]] static int steps_for(const RowVectors& vectors, int lanes, int most) {
    return std::min(power_of_two_above(divide_up(vectors.steps, lanes)), most);
  }

  // Whether a team should take all its row's tiles in turn, with no look-back.
  [[nodiscard]] bool can_loop(const ScanTiles& tiles) const {
    if (nest_.is_batch_invariant() && !tiles.vectors.by_column)
      return tiles.count() <= kScanTuning.invariant_looped_tiles;
    const bool fills_device = tiles.vectors.total_teams * tiles.shape.lanes >=
                              int64_t{nest_.device().sm_count} * kScanTuning.looping_threads_per_sm;
    return tiles.count() == 1 || (tiles.count() <= kScanTuning.most_looped_tiles && fills_device);
  }

  static ScanTiles looking_back(ScanTiles tiles) {
    tiles.shape.parts = tiles.count();
    if (tiles.shape.parts > 1) tiles.shape.span = tw::Span::grid;
    return tiles;
  }

  // Gives a row the fewest lanes that hold it in one tile, up to a whole block, but enough to
  // read a long run of memory.
  [[nodiscard]] ScanTiles row_tiles() const {
    const int longest = std::min(nest_.natural_vector(nest_.slot_count()), 8);
    // Peeling a short row would leave few whole vectors.
    const bool is_short =
        nest_.row_length() % longest != 0 && nest_.row_length() < int64_t{8} * longest;
    RowVectors vectors = vectors_along_rows(nest_, primary_, is_short ? 1 : longest);
    if (vectors.peeled) {
      const int before = vectors.aligned_to == kNoSlot ? 0 : vectors.length() - 1;
      vectors.steps = divide_up(before + nest_.row_length(), vectors.length());
    }
    const int most = most_steps(vectors, kScanTuning.tile_elements);
    const int64_t run = kCommonTuning.least_run_bytes / kVectorBytes;
    const int lanes = std::min(std::max(power_of_two_above(divide_up(vectors.steps, most)),
                                        power_of_two_below(std::min(run, vectors.steps))),
                               kScanTuning.threads);
    const TeamShape shape = lanes > kWarpLanes
                                ? TeamShape{.kind = tw::Team::block, .lanes = lanes}
                                : TeamShape{.kind = tw::Team::part_of_warp,
                                            .lanes = lanes,
                                            .teams = kCommonTuning.small_team_block / lanes};
    ScanTiles tiles{vectors, shape, steps_for(vectors, lanes, most)};
    if (can_loop(tiles)) return tiles;
    // Each tile waits for the earlier ones, so narrow elements get tiles of twice the length.
    if (nest_.input_bytes() <= 2) tiles.steps = most_steps(vectors, 2 * kScanTuning.tile_elements);
    return looking_back(tiles);
  }

  // Tiles whose teams side by side cover up to so many bytes.
  [[nodiscard]] ScanTiles columns_across(const RowVectors& vectors, int bytes, int elements) const {
    const int spacing =
        std::min({power_of_two_below(bytes / (vectors.length() * nest_.element_size(primary_))),
                  power_of_two_above(vectors.along_axis), kWarpLanes});
    const int most = most_steps(vectors, elements);
    const int lanes =
        std::min(power_of_two_above(divide_up(vectors.steps, most)), kScanTuning.threads / spacing);
    return {vectors,
            {.kind = tw::Team::column, .lanes = lanes, .teams = kScanTuning.threads / lanes},
            steps_for(vectors, lanes, most),
            spacing};
  }

  // More lanes for a column cost more shuffles, so a block takes as many columns as it can while
  // the blocks still fill the GPU. If they never do, the tiles look back. A thread then takes only
  // one or two columns, since a small state is quick to pass on.
  [[nodiscard]] ScanTiles column_tiles() const {
    const int longest = std::min(nest_.natural_vector(nest_.slot_count()), scans_ > 1 ? 2 : 4);
    const RowVectors wide = vectors_across_columns(nest_, primary_, longest, {});
    for (int bytes = kScanTuning.column_run_bytes; bytes >= kScanTuning.narrow_column_run_bytes;
         bytes /= 2) {
      const ScanTiles tiles = columns_across(wide, bytes, kScanTuning.tile_elements);
      if (can_loop(tiles)) return tiles;
    }
    const int per_word = std::clamp(4 / nest_.element_size(primary_), 1, 2);
    const RowVectors narrow = vectors_across_columns(nest_, primary_, per_word, {});
    const bool are_few =
        power_of_two_above(narrow.along_axis) * narrow.length() * nest_.element_size(primary_) <
        kSectorBytes;
    const int steps =
        are_few ? kScanTuning.narrow_column_tile_steps : kScanTuning.column_tile_steps;
    return looking_back(
        columns_across(narrow, kScanTuning.narrow_column_run_bytes, narrow.length() * steps));
  }

  const LoopNest& nest_;
  const int primary_;
  const int scans_;
};

}  // namespace

void plan_scan(Plan& plan, const DeviceProperties& device, const ScanProblem& problem) {
  const LoopNest nest(device, problem);
  ScanPlanner(nest).add_to(plan);
}

}  // namespace tadwise::cuda
