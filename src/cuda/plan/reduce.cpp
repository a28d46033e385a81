// Plans reductions. A row gets as many lanes as its length repays, and then more blocks for as long
// as the GPU has too few.
#include <algorithm>

#include "core/accumulators.h"
#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/reducer_sizes.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tile_choice.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/reduce.h"

namespace tadwise::cuda {
namespace {

// One reduction, and the choices that are made for it in turn: its vectors, its teams, how far a
// lane's loop is unrolled, and into how many parts a row is cut.
class ReducePlanner {
 public:
  // With `is_dependent`, the inputs are what the launch before has just written. They are in the
  // cache, and the reduction may start before that launch has ended.
  ReducePlanner(const LoopNest& nest, int primary, const tw::ReducersConfig& reducers,
                int longest_vector, bool is_dependent)
      : nest_(nest),
        primary_(primary),
        reducers_(reducers),
        longest_vector_(longest_vector),
        is_dependent_(is_dependent) {}

  void add_to(Plan& plan) const {
    TeamShape shape = block_;
    shape.parts = divide_up(vectors_.steps, steps_per_part_);
    shape.span = shape.parts > 1 ? tw::Span::grid : tw::Span::block;

    const int vector = vectors_.length();
    const int64_t added_by_lane =
        divide_up(steps_per_part_, shape.lanes) * (by_column_ ? 1 : vector);
    // More code takes longer to compile. So only tall columns get a second loop, and a reduction
    // that comes second in its call is unrolled less.
    const bool has_whole_rounds =
        by_column_ && added_by_lane >= int64_t{2} * unroll_ && !is_dependent_;
    tw::ReduceConfig config{team_config(vectors_, shape), reducers_,
                            is_dependent_ ? std::min(unroll_, 4) : unroll_, is_dependent_,
                            has_whole_rounds};
    config.reducers.is_long =
        added_by_lane > tw::kBatchLength || shape.span == tw::Span::grid || takes_common_kernel();

    const int state_registers = state_bytes_ * (by_column_ ? vector : 1) / 4;
    const bool needs_more = state_registers > 8 || nest_.input_count() > 1;
    const ThreadBudget budget{.evaluations = unroll_ * vector,
                              .max_threads = kReduceTuning.threads,
                              .registers = needs_more ? 64 + state_registers : 64};
    add_launches(plan, plan.add_kernel(make_kernel(nest_, vectors_.loader, config, budget)), shape);
  }

  [[nodiscard]] VectorReduction summary() const {
    return {
        vectors_, longest_vector_,
        divide_up(vectors_.total_teams, block_.teams) * divide_up(vectors_.steps, steps_per_part_)};
  }

 private:
  // Adds one launch of the kernel; or, if rows span the grid, a second that merges their parts.
  void add_launches(Plan& plan, size_t kernel, const TeamShape& shape) const {
    LaunchShape launch = team_launch(vectors_, shape, merging_bytes(vectors_, shape, state_bytes_));
    tw::TeamGeometry geometry = team_geometry(nest_, vectors_, shape, steps_per_part_);
    launch.dependent = is_dependent_;
    plan.add_launch(kernel, launch, nest_, geometry);
    if (shape.span != tw::Span::grid) return;

    const int64_t team_state_bytes = int64_t{state_bytes_} * (by_column_ ? vectors_.length() : 1);
    const LateAddress partials =
        prepare_merge(plan, nest_, shape, team_state_bytes, launch, geometry);
    plan.add_launch(kernel, launch, nest_, geometry);
    plan.set_late_address(offsetof(tw::TeamGeometry, partials), partials);
  }

  [[nodiscard]] RowVectors choose_column_vectors() const {
    const int64_t length = nest_.row_length();
    int longest = std::min(longest_vector_,
                           power_of_two_below(kReduceTuning.thread_state_bytes / state_bytes_));
    // Eight sums of 16-bit floats leave a thread too few registers to keep its loads in flight.
    if (nest_.element_size(primary_) == 2 && state_bytes_ > 8 &&
        length >= kReduceTuning.tall_column)
      longest = std::min(longest, 4);
    return vectors_across_columns(
        nest_, primary_, longest,
        length <= kReduceTuning.striped_column
            ? TailPolicy{tw::Tail::striped, kCommonTuning.least_striped_vectors}
            : TailPolicy{tw::Tail::overlapped, kCommonTuning.least_overlapped_vectors});
  }

  // In a list, all the problems of a few rows take one kernel, whatever their lengths.
  [[nodiscard]] bool takes_common_kernel() const {
    return nest_.device().is_for_list && !by_column_ && !nest_.is_batch_invariant() &&
           nest_.row_count() <= kReduceTuning.few_listed_rows;
  }

  // A row takes part of a warp while that leaves each lane few steps, and otherwise a block.
  [[nodiscard]] TeamShape choose_row_teams() const {
    if (takes_common_kernel()) return {.kind = tw::Team::block, .lanes = kReduceTuning.threads};
    const int64_t steps = vectors_.steps;
    // With batch invariance, any number of rows gets the teams that suit many.
    const int64_t rows =
        nest_.is_batch_invariant() ? nest_.device().threads() : vectors_.total_teams;
    // Vectors that had to be shortened make up for it by more steps.
    const int shortening = longest_vector_ / vectors_.length();
    const bool warps_fill_device = rows * kWarpLanes >= nest_.device().threads();
    const bool is_costly = state_bytes_ > 16;
    const int64_t steps_per_lane =
        int64_t{shortening} * (warps_fill_device && is_costly ? kReduceTuning.steps_per_costly_lane
                                                              : kReduceTuning.steps_per_lane);
    if (steps > kWarpLanes * steps_per_lane * (warps_fill_device && !is_costly ? 2 : 1)) {
      return {.kind = tw::Team::block,
              .lanes = std::clamp(power_of_two_below(steps / steps_per_lane), 64,
                                  kReduceTuning.threads)};
    }
    // A small problem is done soonest with a lane for each step.
    const bool is_small = rows * steps <= int64_t{nest_.device().sm_count} * kReduceTuning.threads;
    const int wanted =
        power_of_two_below(is_small ? steps : steps / (kReduceTuning.steps_per_lane * shortening));
    const int least =
        std::min(vectors_.peeled ? vectors_.length() : kCommonTuning.least_run_bytes / kVectorBytes,
                 power_of_two_below(steps));
    const int lanes = std::min(kWarpLanes, std::max(wanted, least));
    return {.kind = tw::Team::part_of_warp,
            .lanes = lanes,
            .teams = kCommonTuning.small_team_block / lanes};
  }

  // A block takes enough adjacent columns for long runs of memory, and gives its other threads to
  // them as lanes, if they are tall enough.
  [[nodiscard]] TeamShape choose_column_teams() const {
    const int vector = vectors_.length();
    const int size = nest_.element_size(primary_);
    const int threads =
        std::min(kReduceTuning.threads,
                 power_of_two_below(kReduceTuning.block_state_bytes / (state_bytes_ * vector)));
    // Neighbouring blocks both fetch a cache line that they share. A run of wide elements has few
    // columns, so it is made longer if it may start within a line.
    const bool widens = size >= 4 && !has_pitch_of(nest_, primary_, kLineBytes) && !is_dependent_;
    const int run_bytes =
        is_dependent_ ? kReduceTuning.cached_column_run_bytes : kReduceTuning.column_run_bytes;
    const int columns = std::min(run_bytes * (widens ? 2 : 1) / size,
                                 std::min(threads, widens ? 128 : 64) * vector);
    const int adjacent = vectors_.adjacent_teams(
        columns, std::min((widens ? 4 : 2) * columns - 1, threads * vector));

    const int64_t steps = vectors_.steps;
    const bool teams_fill_device = vectors_.total_teams >= nest_.device().threads();
    const int64_t for_length =
        steps / (kReduceTuning.steps_per_costly_lane * (teams_fill_device ? 4 : 1));
    // Very few columns need several lanes to use the whole of a sector.
    const int64_t for_a_sector = std::min(divide_up(kSectorBytes, adjacent * vector * size),
                                          steps / kReduceTuning.steps_per_lane);
    const auto lanes = static_cast<int>(
        std::clamp<int64_t>(std::max(for_length, for_a_sector), 1, threads / adjacent));
    const int64_t teams =
        std::min<int64_t>(threads / lanes / adjacent * adjacent, vectors_.total_teams);
    return {.kind = tw::Team::column, .lanes = lanes, .teams = static_cast<int>(teams)};
  }

  [[nodiscard]] int choose_unroll() const {
    const int vector = vectors_.length();
    if (nest_.program().cost * vector > kCommonTuning.inline_budget / 4 || state_bytes_ > 64)
      return 1;
    // Each overlapped vector in a row also keeps how much of it is new, and sixteen of those spill.
    const bool overlaps_in_row = !by_column_ && vectors_.loader.tail == tw::Tail::overlapped;
    // A gather also has its index and its offset in registers.
    const int step_bytes = vector * std::max(nest_.input_bytes(), 1) * (nest_.has_tables() ? 2 : 1);
    return std::min(
        {power_of_two_below(kReduceTuning.bytes_in_flight / step_bytes),
         takes_common_kernel() ? 16 : power_of_two_above(divide_up(vectors_.steps, block_.lanes)),
         overlaps_in_row ? 8 : 16});
  }

  // Cuts each row into parts for several blocks, if there are too few rows to fill the GPU.
  [[nodiscard]] int64_t choose_steps_per_part() const {
    const int64_t steps = vectors_.steps;
    if (block_.kind == tw::Team::part_of_warp) return steps;
    if (nest_.is_batch_invariant() && !by_column_)
      return std::min<int64_t>(steps, kReduceTuning.invariant_part_steps);
    const int64_t blocks = divide_up(vectors_.total_teams, block_.teams);
    const bool is_heavy = by_column_ && state_bytes_ * vectors_.length() > 32;
    const int64_t wanted_blocks =
        int64_t{nest_.device().sm_count} *
        (is_heavy ? kReduceTuning.heavy_blocks_per_sm : kReduceTuning.blocks_per_sm);
    const int64_t steps_per_round = int64_t{block_.lanes} * unroll_;
    // A column's part is long enough that the partial results stay under 1% of the input.
    const int64_t least_steps =
        std::max<int64_t>(2 * steps_per_round,
                          by_column_ ? 128 * state_bytes_ / std::max(nest_.input_bytes(), 1) : 0);
    const int64_t parts = std::min(wanted_blocks / blocks, steps / least_steps);
    // A second launch is not worth it for a few more blocks.
    if (parts < 2 || (!is_heavy && 4 * blocks > wanted_blocks)) return steps;
    return round_up(divide_up(steps, parts), steps_per_round);
  }

  const LoopNest& nest_;
  const int primary_;
  const tw::ReducersConfig& reducers_;
  const int longest_vector_;
  const bool is_dependent_;
  const int state_bytes_ = reducers_.state_bytes;
  const bool by_column_ = rows_are_columns(nest_, primary_);
  const RowVectors vectors_ =
      by_column_
          ? choose_column_vectors()
          : vectors_along_rows(nest_, primary_, longest_vector_,
                               {tw::Tail::overlapped, kCommonTuning.least_overlapped_vectors});
  const TeamShape block_ = by_column_ ? choose_column_teams() : choose_row_teams();
  const int unroll_ = choose_unroll();
  const int64_t steps_per_part_ = choose_steps_per_part();
};

}  // namespace

void plan_reduce(Plan& plan, const DeviceProperties& device, const ReduceProblem& problem) {
  const LoopNest nest(device, problem);
  const tw::ReducersConfig reducers =
      reducers_of(*problem.program, {problem.ops, problem.ops + problem.output_count});
  const int primary = problem.primary_input;
  // Many reducers fill the registers by themselves.
  const int vector =
      std::min(nest.natural_vector(nest.input_count()), problem.output_count > 4 ? 2 : 16);
  const ReducePlanner planner(nest, primary, reducers, vector, false);
  if (reduction_gains_by_tiles(nest, reducers, planner.summary()))
    return plan_tiled_reduce(plan, nest, primary, reducers);
  planner.add_to(plan);
}

size_t plan_dependent_reduce(Plan& plan, const DeviceProperties& device,
                             const ReduceProblem& problem) {
  const LoopNest nest(device, problem);
  const tw::ReducersConfig reducers =
      reducers_of(*problem.program, {problem.ops, problem.ops + problem.output_count});
  const size_t launch = plan.launches.size();
  // Its inputs are in the cache, so short vectors spread them over the most threads.
  ReducePlanner(nest, problem.primary_input, reducers, 2, true).add_to(plan);
  return launch;
}

}  // namespace tadwise::cuda
