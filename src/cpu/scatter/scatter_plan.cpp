// Plans a scatter from its shape, without reading the index.
#include "cpu/index/cut_groups.h"
#include "cpu/interpreter/map.h"
#include "cpu/scatter/scatter.h"
#include "cpu/scatter/totals.h"

namespace tadwise::cpu {
namespace {

bool has_totals(const ScatterProblem& problem) { return problem.op && !problem.is_unique; }

// Limits a count, so that multiplying it by a small factor cannot overflow.
int64_t limited(int64_t count) { return std::min(count, int64_t{1} << 40); }

// The output's extent along the axis, as a divisor.
int64_t extent_or_1(const ScatterProblem& problem) {
  return std::max<int64_t>(problem.output(0).table.extent, 1);
}

// How far apart the elements along an axis lie, in the first operand that moves along it. The
// values are asked first and the output last, since that is the order of their traffic.
uint64_t gap_along(const ScatterProblem& problem, int axis) {
  const Layout& layout = problem.layout;
  const int last = layout.rank - 1;
  const auto gap_in = [&](int slot) {
    return static_cast<uint64_t>(std::abs(layout.stride[axis][slot]) - 1);
  };
  if (layout.extent[axis] == 1) return UINT64_MAX;
  for (int slot = 0; slot < problem.input_count; ++slot) {
    const bool is_full = layout.stride[last][slot] != 0 && gap_in(slot) != UINT64_MAX;
    if (problem.operands[slot].source != Source::index && is_full) return gap_in(slot);
  }
  if (gap_in(problem.index) != UINT64_MAX) return gap_in(problem.index);
  return gap_in(problem.input_count);
}

// The axis other than the scattered one along which elements lie closest together.
int closest_axis(const ScatterProblem& problem) {
  int closest = problem.layout.kept_rank - 1;
  for (int axis = 0; axis < problem.layout.rank - 1; ++axis) {
    if (gap_along(problem, axis) < gap_along(problem, closest)) closest = axis;
  }
  return closest;
}

ScatterBlocks blocks_of_wide_rows(const Computation& computation) {
  const Layout& layout = computation.problem.layout;
  const int last_kept = layout.kept_rank - 1;
  const int capacity = computation.code.block_capacity(ScatterTuning::kRowElements);
  const int64_t width = layout.extent[last_kept];
  const int64_t columns =
      std::min(width, round_up(divide_up(width, divide_up(width, capacity)), 4 * kChunk));
  const int row_axis = last_kept > 0 ? last_kept - 1 : kNoAxis;
  const int rows =
      row_axis == kNoAxis ? 1 : rows_that_fit(capacity, columns, layout.extent[row_axis]);
  LoopNest strips(layout);
  strips.add_each(0, last_kept, row_axis);
  if (row_axis != kNoAxis) strips.add(row_axis, rows);
  strips.add(last_kept, columns);
  return {
      ScatterMethod::sorted_rows, {row_axis, last_kept, static_cast<int>(rows * columns)}, strips};
}

// A strip is wide enough to fill a block, and to read runs of columns. It is no wider than
// `most_width`, unless it would then waste cache lines.
ScatterBlocks blocks_of_elements(const Computation& computation, const ScatterProblem& problem,
                                 ScatterMethod method, int64_t most_width) {
  const Layout& layout = problem.layout;
  const int last = layout.rank - 1;
  const int axis = closest_axis(problem);
  const bool has_columns = gap_along(problem, axis) < gap_along(problem, last);
  const int capacity = computation.code.block_capacity(ScatterTuning::kBlockElements);
  const int64_t wanted = std::max(capacity / layout.extent[last],
                                  has_columns ? ScatterTuning::kWantedStripColumns : 1);
  const int64_t least = has_columns ? ScatterTuning::kLeastStripColumns : 1;
  const int64_t width =
      std::min(layout.extent[axis], std::max(std::min(wanted, most_width), least));
  const int step = rows_that_fit(capacity, width, layout.extent[last]);
  LoopNest strips(layout);
  strips.add_each(0, last, axis);
  strips.add(axis, width);
  return {.method = method,
          .shape = {has_columns ? last : axis, has_columns ? axis : last,
                    static_cast<int>(width * step)},
          .strips = strips,
          .strip_axis = axis,
          .strip_width = static_cast<int>(width),
          .step = step,
          .adds_rows =
              has_columns && axis < layout.kept_rank && width >= ScatterTuning::kLeastVectorRow};
}

int64_t work_of_elements(const Computation& computation) {
  const Layout& layout = computation.problem.layout;
  return computation.work + limited(layout.count(0, layout.rank)) * ScatterTuning::kWorkPerElement;
}

int64_t parts_for_bins(const Computation& computation, const ScatterProblem& problem,
                       const ScatterBlocks& blocks) {
  const Layout& layout = problem.layout;
  const int64_t extent = extent_or_1(problem);
  const int total_size =
      computation.kernels.reducer(*problem.op, computation.code.results[0].type)->state_size;
  const int64_t saved_bytes =
      std::max(ScatterTuning::kSavedBytes,
               limited(layout.reduced_count()) * ScatterTuning::kSavedBytesPerIndex);
  const int64_t tasks = std::min({ScatterTuning::kWantedTasks,
                                  work_of_elements(computation) / ThreadTuning::kWorkPerTask,
                                  saved_bytes / (total_size + 1) / extent / blocks.strip_width});
  const int64_t worthwhile =
      layout.extent[layout.rank - 1] / extent / ScatterTuning::kLeastValuesPerBin;
  return std::max<int64_t>(std::min(tasks / blocks.strips.steps(), worthwhile), 1);
}

// How many elements one index places side by side, in the order of memory.
int64_t width_of_rows(const ScatterProblem& problem) {
  const int last_kept = problem.layout.kept_rank - 1;
  const uint64_t closest = std::min(gap_along(problem, closest_axis(problem)),
                                    gap_along(problem, problem.layout.rank - 1));
  return gap_along(problem, last_kept) <= closest ? problem.layout.extent[last_kept] : 1;
}

// Whether bins that do not fit a thread's workspace are still the best. Without parts, they give
// the bits that sorting the elements does, so that choice may depend on the threads.
bool suits_large_bins(const Target& target, const Computation& computation,
                      const ScatterProblem& problem, const ScatterBlocks& blocks) {
  if (parts_for_bins(computation, problem, blocks) > 1) return true;
  const Layout& layout = problem.layout;
  return layout.kept_count() < ScatterTuning::kLeastVectorRow &&
         target.threads <= ScatterTuning::kSortingThreads * blocks.strips.steps();
}

ScatterBlocks blocks_of_bins(const Computation& computation, const ScatterProblem& problem) {
  return blocks_of_elements(computation, problem, ScatterMethod::bins,
                            ScatterTuning::kWantedBins / extent_or_1(problem));
}

bool fits_workspace(const ScatterProblem& problem, const ScatterBlocks& bins) {
  return extent_or_1(problem) <= ScatterTuning::kMostOwnBins / bins.strip_width;
}

// For an index that places rows of `width` elements, which are enough to be added as vectors.
ScatterBlocks choose_for_rows(const Computation& computation, const ScatterProblem& problem,
                              int64_t width) {
  const int64_t length = problem.layout.extent[problem.layout.rank - 1];
  const int64_t values_per_bin =
      width >= ScatterTuning::kLeastWideRow ? ScatterTuning::kLeastValuesPerBin : 1;
  const ScatterBlocks bins = blocks_of_bins(computation, problem);
  const bool suits_bins = bins.strip_width == width && fits_workspace(problem, bins) &&
                          extent_or_1(problem) <= length / values_per_bin;
  return suits_bins ? bins : blocks_of_wide_rows(computation);
}

ScatterBlocks choose_for_elements(const Target& target, const Computation& computation,
                                  const ScatterProblem& problem) {
  const int64_t length = problem.layout.extent[problem.layout.rank - 1];
  const ScatterBlocks bins = blocks_of_bins(computation, problem);
  const ScatterBlocks hashed = blocks_of_elements(computation, problem, ScatterMethod::hash_table,
                                                  ScatterTuning::kBlockElements / length);
  if (length <= ScatterTuning::kMostHashedValues / hashed.strip_width)
    return extent_or_1(problem) <= length && fits_workspace(problem, bins) ? bins : hashed;
  const bool suits_bins =
      extent_or_1(problem) / ScatterTuning::kMostBinsPerValue <= length &&
      (fits_workspace(problem, bins) || suits_large_bins(target, computation, problem, bins));
  return suits_bins ? bins
                    : blocks_of_elements(computation, problem, ScatterMethod::sorted_elements, 1);
}

ScatterBlocks choose_scatter_blocks(const Target& target, const Computation& computation,
                                    const ScatterProblem& problem) {
  const int64_t width = width_of_rows(problem);
  if (has_totals(problem)) {
    return width >= ScatterTuning::kLeastVectorRow
               ? choose_for_rows(computation, problem, width)
               : choose_for_elements(target, computation, problem);
  }
  return width >= ScatterTuning::kLeastWideRow
             ? blocks_of_wide_rows(computation)
             : blocks_of_elements(computation, problem, ScatterMethod::in_order, INT64_MAX);
}

Partition cut_scattered_axis(const Computation& computation, const ScatterProblem& problem,
                             const ScatterBlocks& blocks, int64_t work, size_t strip_bytes) {
  const Layout& layout = problem.layout;
  const int64_t strips = blocks.strips.steps();
  if (blocks.method == ScatterMethod::sorted_rows) {
    const int64_t indices = layout.reduced_count();
    return {indices, divide_up(indices, parts_for_groups(strips, work, strip_bytes))};
  }
  int64_t parts = std::max<int64_t>(work / ThreadTuning::kWorkPerTask / strips, 1);
  if (blocks.method == ScatterMethod::bins) parts = parts_for_bins(computation, problem, blocks);
  if (blocks.method == ScatterMethod::hash_table) parts = 1;
  // The last value wins only if one thread stores them all.
  if (blocks.method == ScatterMethod::in_order && !problem.is_unique) parts = 1;
  const int64_t length = layout.extent[layout.rank - 1];
  return {length, round_up(divide_up(length, parts), blocks.step)};
}

// Rows that lie anywhere are prefetched by the scatter itself, and can be copied as they are
// stored.
ConsumerNeeds needs_of_scatter(const Computation& computation, const ScatterProblem& problem,
                               ScatterMethod method) {
  // A reducer loads its lanes in whole vectors.
  ConsumerNeeds needs{.overread = has_totals(problem) ? Overread::block : Overread::none};
  if (method != ScatterMethod::sorted_rows) return needs;
  if (!problem.op) needs = needs_of_map(computation);
  needs.prefetched_slots = 0;
  return needs;
}

}  // namespace

ScatterPlan plan_scatter(const Target& target, const ScatterProblem& problem) {
  const Computation computation(target, problem);
  const ScatterBlocks blocks = choose_scatter_blocks(target, computation, problem);
  const bool has_rows = blocks.method == ScatterMethod::sorted_rows;
  const ConsumerNeeds needs = needs_of_scatter(computation, problem, blocks.method);
  std::optional<Reductions> reductions;
  std::optional<Combiner> of_totals;
  if (has_totals(problem)) {
    reductions.emplace(computation, needs, std::span(&*problem.op, 1), blocks.shape.capacity);
    of_totals.emplace(computation.kernels, problem, type_of_totals(reductions->reducer(0)));
  }
  const int64_t work = has_rows ? computation.work + limited(problem.layout.reduced_count()) *
                                                         ScatterTuning::kWorkPerRow
                                : work_of_elements(computation);
  const Partition parts =
      cut_scattered_axis(computation, problem, blocks, work, reductions ? reductions->bytes() : 1);
  const int64_t strips = blocks.strips.steps();
  const Partition strip_tasks = cut_into_tasks(strips, work);
  // The layout gives the output no extent along the scattered axis, but as much is written as is
  // read.
  const Traffic traffic{
      .work = work,
      .may_bypass_cache = has_rows && !problem.op,
      .other_bytes_written = static_cast<double>(problem.layout.count(0, problem.layout.rank)) *
                             size_of(problem.output(0).dtype)};
  return {.problem = problem,
          .evaluator = {computation, blocks.shape, needs,
                        choose_cache_policy(target, computation, traffic)},
          .blocks = blocks,
          .reductions = reductions,
          .of_values = {computation.kernels, problem, computation.code.results[0].type},
          .of_totals = of_totals,
          .work = work,
          .threads = plan_launch(target, INT64_MAX, work).threads,
          .parts = parts,
          .strip_tasks = strip_tasks,
          .launch = plan_launch(
              target, parts.count() > 1 ? strips * parts.count() : strip_tasks.count(), work)};
}

void run_plan(const Runner& runner, const ScatterPlan& plan) {
  switch (plan.blocks.method) {
    case ScatterMethod::sorted_rows: return scatter_sorted_rows(runner, plan);
    case ScatterMethod::in_order: return scatter_in_order(runner, plan);
    case ScatterMethod::bins: return scatter_through_bins(runner, plan);
    case ScatterMethod::hash_table: return scatter_through_hash_table(runner, plan);
    case ScatterMethod::sorted_elements: return scatter_sorted_elements(runner, plan);
  }
}

std::string_view method_of(const ScatterPlan& plan) {
  switch (plan.blocks.method) {
    case ScatterMethod::sorted_rows: return "scatter sorted rows";
    case ScatterMethod::in_order: return "scatter in order";
    case ScatterMethod::bins:
      return plan.parts.count() > 1 ? "scatter to bins in parts" : "scatter to bins";
    case ScatterMethod::hash_table: return "scatter to a hash table";
    case ScatterMethod::sorted_elements: return "scatter sorted elements";
  }
  __builtin_unreachable();
}

}  // namespace tadwise::cpu
