// Plans a repeat from the number of counts and their total, without reading the counts.
#include "cpu/index/repeat.h"

namespace tadwise::cpu {
namespace {

// `size` is that of an element as it is moved.
RepeatMethod choose_method(const RepeatProblem& problem, int size) {
  const Layout& layout = problem.layout;
  const int64_t inner = layout.count(problem.axis + 1, layout.rank);
  const int64_t length = std::max(problem.counts.length, problem.counts.total);
  if (problem.axis > 0 && layout.rank <= kMostBoxSides &&
      length <= RepeatTuning::kLongestShortAxis &&
      inner <= RepeatTuning::kExpandedBytes / (2 * length * size))
    return RepeatMethod::short_axis;
  if (problem.axis + 2 == layout.rank && inner > 1 &&
      inner <= RepeatTuning::kLongestShortRowBytes / size)
    return RepeatMethod::short_rows;
  return inner >= RepeatTuning::kLeastWideElements ? RepeatMethod::sub_tensors
                                                   : RepeatMethod::elements;
}

// Blocks of at most `capacity` elements. Their columns span the short axis and all after it, and
// their rows as much of the axes before it as fits.
BlockShape shape_for_short_axis(const RepeatProblem& problem, int capacity) {
  const Layout& layout = problem.layout;
  int64_t counts[kMostBoxSides];
  for (int axis = layout.rank - 1; axis >= 0; --axis) {
    counts[axis] = axis == problem.axis ? std::max(problem.counts.length, problem.counts.total)
                                        : std::min<int64_t>(layout.extent[axis], capacity);
    capacity /= static_cast<int>(counts[axis]);
  }
  SpannedAxes axes;
  for (int axis = 0; axis < layout.rank; ++axis) {
    const auto count = static_cast<int>(counts[axis]);
    axis < problem.axis ? axes.add_to_rows(axis, count) : axes.add_to_columns(axis, count);
  }
  BlockShape shape = shape_spanning(axes);
  shape.may_go_by_rows = false;
  return shape;
}

}  // namespace

RepeatPlan plan_repeat(const Target& target, const RepeatProblem& problem) {
  const Layout& layout = problem.layout;
  const Counts& counts = problem.counts;
  const Computation computation(target, problem);
  const ConsumerNeeds needs = needs_of_map(computation);
  const int size = value_size(result_type(computation, needs, 0));
  const int capacity = RepeatTuning::kExpandedBytes / size;
  const RepeatMethod method = choose_method(problem, size);
  const bool has_short_axis = method == RepeatMethod::short_axis;
  const bool has_short_rows = method == RepeatMethod::short_rows;
  const bool is_wide = method != RepeatMethod::elements;
  const BlockShape collected{.row_axis = has_short_rows ? problem.axis : kNoAxis,
                             .column_axis = has_short_rows ? problem.axis + 1 : problem.axis,
                             .capacity = capacity,
                             .may_go_by_rows = !has_short_rows};
  const MapBlocks blocks =
      method == RepeatMethod::sub_tensors
          ? cut_into_blocks(computation, needs, problem.axis + 1)
          : MapBlocks{has_short_axis ? shape_for_short_axis(problem, capacity) : collected,
                      LoopNest(layout), false};
  const auto length = static_cast<double>(counts.length);
  const Traffic traffic{.work = computation.work,
                        .read_fraction = length / static_cast<double>(counts.total),
                        .other_bytes_read = length * size_of(counts.dtype)};

  LoopNest others(layout);
  for (int axis = 0; axis < (is_wide ? problem.axis : layout.rank); ++axis) {
    if (axis != problem.axis)
      others.add(axis, has_short_axis ? blocks.shape.spanned.count_along(axis) : 1);
  }
  // The counts are read again for each step of the other axes.
  const int64_t work = computation.work + others.steps() * counts.length;
  const Partition other_ranges = cut_into_tasks(others.steps(), work);
  const int64_t wanted_pieces =
      has_short_axis ? 1
                     : std::clamp<int64_t>(work / others.steps() / RepeatTuning::kWorkPerPiece, 1,
                                           counts.total);
  const Partition pieces{counts.total, round_up(divide_up(counts.total, wanted_pieces),
                                                is_wide ? 1 : RepeatTuning::kPieceAlignment)};
  return {.problem = problem,
          .evaluator = {computation, blocks.shape, needs,
                        choose_cache_policy(target, computation, traffic)},
          .method = method,
          .blocks = blocks.nest,
          .others = others,
          .other_ranges = other_ranges,
          .pieces = pieces,
          .summing_launch = plan_launch(target, (counts.length - 1) / RepeatTuning::kSegmentCounts,
                                        counts.length),
          .launch = plan_launch(target, other_ranges.count() * pieces.count(), work)};
}

std::string_view method_of(const RepeatPlan& plan) {
  if (plan.method == RepeatMethod::short_axis) return "repeat a short axis";
  if (plan.method == RepeatMethod::short_rows) return "repeat short rows";
  return plan.method == RepeatMethod::sub_tensors ? "repeat whole sub-tensors"
                                                  : "repeat single elements";
}

}  // namespace tadwise::cpu
