// Plans the reduction of segments from their number, without reading the offsets.
#include "cpu/index/cut_groups.h"
#include "cpu/index/segments.h"
#include "cpu/rows/reduce.h"

namespace tadwise::cpu {
namespace {

// A reduction's blocks, but with one block across each strip, and either one row or many.
StripBlocks blocks_for_segments(const Computation& computation, const ConsumerNeeds& needs,
                                int primary) {
  const Layout& layout = computation.problem.layout;
  if (suits_columns(layout, primary) && layout.extent[layout.kept_rank - 1] > 1) {
    StripBlocks blocks = choose_reduced_columns(computation, needs);
    blocks.outputs_per_strip = blocks.outputs_per_block;
    return blocks;
  }
  StripBlocks blocks = choose_reduced_rows(computation, needs);
  if (blocks.outputs_per_strip < kChunk) blocks.outputs_per_strip = blocks.outputs_per_block = 1;
  return blocks;
}

}  // namespace

SegmentsPlan plan_segments(const Target& target, const SegmentsProblem& problem) {
  const Layout& layout = problem.layout;
  const Computation computation(target, problem);
  const std::span<const ReduceOp> ops(problem.ops, problem.output_count);
  const ConsumerNeeds needs{.keeps_stored_dtype = reduces_as_stored(computation, ops)};
  const Strips strips(layout, blocks_for_segments(computation, needs, problem.primary_input));
  const int outputs = strips.blocks.outputs_per_strip;
  const int64_t segments = problem.offsets.length - 1;
  const auto at_once =
      static_cast<int>(std::clamp<int64_t>(SegmentsTuning::kResultsAtOnce / outputs, 1, segments));
  const bool is_narrow = outputs < SegmentsTuning::kLeastWideOutputs && at_once >= kChunk;

  const int64_t length = problem.length + segments * SegmentsTuning::kElementsPerSegment;
  const int64_t work = computation.work + SegmentsTuning::kElementsPerSegment *
                                              work_of(problem, layout.kept_count() * segments);
  const Reductions reductions(computation, needs, ops, outputs);
  const int64_t strip_count = strips.kept.steps();
  const int64_t parts = parts_for_groups(strip_count, work, reductions.bytes());
  const Partition strip_tasks = cut_into_tasks(strip_count, work);
  const Traffic traffic{.work = work, .may_bypass_cache = false};
  return {
      .problem = problem,
      .evaluator = {computation, strips.blocks.shape, needs,
                    choose_cache_policy(target, computation, traffic)},
      .strips = strips,
      .segments_at_once = at_once,
      .longest_short = is_narrow ? SegmentsTuning::kLongestShortSegment : 0,
      .reductions = reductions,
      .short_reductions = {computation, needs, ops, int64_t{outputs} * (is_narrow ? at_once : 1)},
      .parts = parts,
      .part_length = divide_up(length, parts),
      .strip_tasks = strip_tasks,
      .launch = plan_launch(target, parts > 1 ? strip_count * parts : strip_tasks.count(), work),
      .merge_launch = plan_launch(target, strip_count, strip_count * parts * outputs)};
}

std::string_view method_of(const SegmentsPlan& plan) {
  if (plan.strips.has_columns())
    return plan.parts > 1 ? "segments of columns in parts" : "segments of columns";
  return plan.parts > 1 ? "segments of rows in parts" : "segments of rows";
}

}  // namespace tadwise::cpu
