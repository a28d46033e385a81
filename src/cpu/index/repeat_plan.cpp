// Plans a repeat from the number of counts and their total, without reading the counts.
#include "cpu/index/repeat.h"

namespace tadwise::cpu {
namespace {

RepeatMethod choose_method(const RepeatProblem& problem) {
  const Layout& layout = problem.layout;
  const int64_t inner = layout.count(problem.axis + 1, layout.rank);
  if (problem.axis + 2 == layout.rank && inner > 1 && inner <= RepeatTuning::kLongestShortRow)
    return RepeatMethod::short_rows;
  return inner >= RepeatTuning::kLeastWideElements ? RepeatMethod::sub_tensors
                                                   : RepeatMethod::elements;
}

}  // namespace

RepeatPlan plan_repeat(const Target& target, const RepeatProblem& problem) {
  const Layout& layout = problem.layout;
  const Counts& counts = problem.counts;
  const Computation computation(target, problem);
  const ConsumerNeeds needs = needs_of_map(computation);
  const RepeatMethod method = choose_method(problem);
  const bool has_short_rows = method == RepeatMethod::short_rows;
  const bool is_wide = method != RepeatMethod::elements;
  const BlockShape collected{.row_axis = has_short_rows ? problem.axis : kNoAxis,
                             .column_axis = has_short_rows ? problem.axis + 1 : problem.axis,
                             .capacity = RepeatTuning::kExpandedElements,
                             .may_go_by_rows = !has_short_rows};
  const MapBlocks blocks = method == RepeatMethod::sub_tensors
                               ? cut_into_blocks(computation, needs, problem.axis + 1)
                               : MapBlocks{collected, LoopNest(layout), false};
  const auto length = static_cast<double>(counts.length);
  const Traffic traffic{.work = computation.work,
                        .read_fraction = length / static_cast<double>(counts.total),
                        .other_bytes_read = length * size_of(counts.dtype)};

  LoopNest others(layout);
  others.add_each(0, is_wide ? problem.axis : layout.rank, problem.axis);
  // The counts are read again for each step of the other axes.
  const int64_t work = computation.work + others.steps() * counts.length;
  const Partition other_ranges = cut_into_tasks(others.steps(), work);
  const int64_t wanted_pieces =
      std::clamp<int64_t>(work / others.steps() / RepeatTuning::kWorkPerPiece, 1, counts.total);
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
  if (plan.method == RepeatMethod::short_rows) return "repeat short rows";
  return plan.method == RepeatMethod::sub_tensors ? "repeat whole sub-tensors"
                                                  : "repeat single elements";
}

}  // namespace tadwise::cpu
