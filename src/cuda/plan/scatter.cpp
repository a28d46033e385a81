// Plans a scatter, in one of three ways, all of which are deterministic:
//   - Directly (kernels/index/scatter.cuh), for SET, for a short axis, and where no values meet.
//   - Through bins in shared memory (bins.cuh), if long rows are reduced into few elements.
//   - By sorting the indices (sort.cuh), and then reducing the runs of equal ones (segments.cuh).
#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <numeric>

#include "core/accumulators.h"
#include "core/rounding.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/scatter_keys.h"
#include "cuda/plan/teams.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/index.h"

namespace tadwise::cuda {
namespace {

static_assert(kScatterTuning.longest_searched_axis <= tw::kBatchLength);

// Appends the slot by which a direct scatter finds duplicates: the marks, or the coordinate along
// the axis.
void add_duplicates_slot(Problem& problem, tw::Duplicates duplicates) {
  if (duplicates == tw::Duplicates::none) return;
  Layout& layout = problem.layout;
  const bool is_marked = duplicates == tw::Duplicates::marked;
  const int slot = layout.slot_count++;
  problem.operands[slot] = {is_marked ? Source::memory : Source::index,
                            is_marked ? DType::u8 : DType::i64,
                            nullptr,
                            0,
                            {}};
  const int first_axis = is_marked ? layout.kept_rank : layout.rank - 1;
  for (int axis = 0; axis < layout.rank; ++axis)
    layout.stride[axis][slot] = axis < first_axis ? 0 : layout.count(axis + 1, layout.rank);
}

// The problem's axes in the order of memory: that of the values, or of the output where they are
// broadcast.
std::array<uint8_t, kMaxAxes> memory_order(const LoopNest& nest) {
  const int input = nest.widest_input();
  const int out = nest.first_output();
  const auto distance = [&](int axis) -> int64_t {
    if (nest.extent(axis) == 1) return INT64_MAX;
    if (input != out && nest.is_large(input) && nest.stride(axis, input) != 0)
      return std::abs(nest.stride(axis, input));
    return std::abs(axis == nest.last_axis() ? nest.operand(out).table.stride
                                             : nest.stride(axis, out));
  };
  std::array<uint8_t, kMaxAxes> order{};
  std::iota(order.begin(), order.begin() + nest.rank(), 0);
  std::sort(order.begin(), order.begin() + nest.rank(),
            [&](int a, int b) { return std::pair(distance(b), a) < std::pair(distance(a), b); });
  return order;
}

void plan_direct_scatter(Plan& plan, const LoopNest& whole, const ScatterProblem& problem,
                         tw::Duplicates duplicates) {
  std::optional<LateAddress> marks;
  if (duplicates == tw::Duplicates::marked) marks = plan_marks(plan, whole, problem);
  const auto with_slot = std::make_unique<Problem>(problem);
  add_duplicates_slot(*with_slot, duplicates);
  const std::array<uint8_t, kMaxAxes> order = memory_order(whole);
  const LoopNest nest = LoopNest(whole.device(), *with_slot).with_order(order);

  const bool follows_columns = order[nest.last_axis()] < problem.layout.kept_rank;
  const bool reduces = problem.op && duplicates != tw::Duplicates::none;
  const int longest =
      std::min(nest.elementwise_vector(nest.first_output() + 1), reduces ? 4 : kVectorBytes);
  const Vectors vectors = fit_vectors(nest, nest.last_axis(), follows_columns ? longest : 1,
                                      {tw::Tail::striped, kCommonTuning.least_striped_vectors});
  const int64_t along_axis = divide_up(nest.extent(vectors.axis), vectors.length);
  const int64_t total = nest.count() / nest.extent(vectors.axis) * along_axis;
  const int unroll = total > nest.device().threads() && !reduces ? kScatterTuning.unroll : 1;

  const auto scattered =
      static_cast<int>(std::ranges::find(order, nest.last_axis()) - order.begin());
  const tw::ScatterConfig config{!problem.op,
                                 problem.op.value_or(ReduceOp::sum),
                                 duplicates,
                                 scattered,
                                 kScatterTuning.threads,
                                 unroll};
  const ThreadBudget budget{.evaluations = (reduces ? 2 : unroll) * vectors.length,
                            .max_threads = config.threads,
                            .registers = 128};
  plan.add_launch(
      plan.add_kernel(make_kernel(nest, loader_along_axis(nest, vectors), config, budget)),
      {.blocks = divide_up(total, int64_t{unroll} * config.threads),
       .threads = config.threads,
       .dependent = marks.has_value()},
      nest, tw::ScatterGeometry{scattered_axis_of(problem), total, nest.divisor(along_axis)});
  set_bad_index_address(plan, problem);
  if (marks) plan.set_late_operand(plan.launches.size() - 1, nest.slot_count() - 1, *marks);
}

// The size of the kernel's Bin, which that asserts.
int bytes_of_bin(const ScatterProblem& problem) {
  const DType type = problem.program->result(0).type;
  return problem.op == ReduceOp::sum && is_integer(type) ? 8 : 2 * size_of(type);
}

// The shared memory of one warp's bins.
int64_t warp_bin_bytes(const ScatterProblem& problem) {
  return problem.output(0).table.extent * bytes_of_bin(problem);
}

bool suits_bins(const LoopNest& nest, const ScatterProblem& problem) {
  const int64_t extent = problem.output(0).table.extent;
  const int input = nest.widest_input();
  const bool rows_are_consecutive =
      nest.is_large(input) && std::abs(nest.stride(nest.last_axis(), input)) == 1;
  return extent <= nest.device().shared_per_block &&
         warp_bin_bytes(problem) * kBinsTuning.fewest_warps <= nest.device().shared_per_block &&
         extent * kBinsTuning.elements_per_bin <= nest.extent(nest.last_axis()) &&
         (nest.row_count() <= kBinsTuning.most_columns || rows_are_consecutive);
}

void plan_bins(Plan& plan, const DeviceProperties& device, const ScatterProblem& problem) {
  const auto by_rows = std::make_unique<Problem>(problem);
  by_rows->layout.kept_rank = by_rows->layout.rank - 1;
  const LoopNest nest(device, *by_rows);
  const tw::ScatteredAxis target = scattered_axis_of(problem);
  const int64_t bin_bytes = warp_bin_bytes(problem);

  // A row gets as many warps as it repays, and as fill the GPU; as many of them as fit are one
  // block.
  const int64_t sm_warps =
      std::min<int64_t>(device.shared_per_block / bin_bytes, kMostBlockThreads / kWarpLanes);
  const int64_t warp_elements = std::max<int64_t>(target.extent * kBinsTuning.elements_per_bin,
                                                  kBinsTuning.least_warp_elements);
  const int64_t row_warps = std::max<int64_t>(
      std::min(nest.row_length() / warp_elements, sm_warps * device.sm_count / nest.row_count()),
      1);
  const int64_t warps = std::min(row_warps, sm_warps);
  const int64_t part_length = round_up(divide_up(nest.row_length(), row_warps / warps), kWarpLanes);
  const int64_t parts = divide_up(nest.row_length(), part_length);

  const int unroll = std::min(
      kBinsTuning.unroll,
      power_of_two_below(8 * kBinsTuning.unroll /
                         (nest.input_bytes() + std::max(nest.element_size(problem.index), 4))));
  // It is rounded up so that fewer kernels are compiled.
  const auto index_bits =
      static_cast<int>(round_up(std::bit_width(static_cast<uint64_t>(target.extent - 1)), 5));
  const size_t kernel = plan.add_kernel(make_kernel(
      nest, loader_along_axis(nest, {.axis = nest.last_axis(), .length = 1}),
      tw::BinsConfig{problem.op.value_or(ReduceOp::sum), bytes_of_bin(problem), index_bits, unroll},
      {.evaluations = unroll, .max_threads = kMostBlockThreads, .registers = 64}));
  tw::BinsGeometry g{target, tw::Phase::partial, nest.row_count(), nest.divisor(parts), part_length,
                     0};
  plan.add_launch(kernel,
                  {.blocks = g.rows * parts,
                   .threads = static_cast<int>(warps) * kWarpLanes,
                   .shared_bytes = static_cast<int>(warps * bin_bytes)},
                  nest, g);
  set_bad_index_address(plan, problem);
  if (parts == 1) return;

  const LateAddress partials = plan.add_scratch(g.rows * parts * bin_bytes);
  plan.set_late_address(offsetof(tw::BinsGeometry, partials), partials);
  g.phase = tw::Phase::merge;
  const int threads = kCommonTuning.small_team_block;
  plan.add_launch(kernel,
                  {.blocks = divide_up(g.rows * target.extent * kWarpLanes, threads),
                   .threads = threads,
                   .dependent = true},
                  nest, g);
  plan.set_late_address(offsetof(tw::BinsGeometry, partials), partials);
}

}  // namespace

void plan_scatter(Plan& plan, const DeviceProperties& device, const ScatterProblem& problem) {
  const LoopNest nest(device, problem);
  // Along an empty axis every index is out of range, and there is only that to report.
  if (problem.is_unique || problem.output(0).table.extent == 0)
    return plan_direct_scatter(plan, nest, problem, tw::Duplicates::none);
  if (nest.extent(nest.last_axis()) <= kScatterTuning.longest_searched_axis)
    return plan_direct_scatter(plan, nest, problem, tw::Duplicates::searched);
  if (!problem.op) return plan_direct_scatter(plan, nest, problem, tw::Duplicates::marked);
  if (suits_bins(nest, problem)) return plan_bins(plan, device, problem);
  plan_sorted_scatter(plan, nest, problem, plan_sort(plan, nest, problem));
}

}  // namespace tadwise::cuda
