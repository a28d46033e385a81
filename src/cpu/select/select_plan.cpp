// Plans a selection: the shape of its blocks, and whether its rows need parts.
#include "cpu/rows/strips.h"
#include "cpu/select/select.h"

namespace tadwise::cpu {
namespace {

bool has_strided_rows(const Problem& problem) {
  const Layout& layout = problem.layout;
  for (int slot = 0; slot < problem.input_count; ++slot) {
    if (problem.operands[slot].source != Source::index &&
        layout.stride[layout.rank - 1][slot] != 0 && suits_columns(layout, slot))
      return true;
  }
  return false;
}

int64_t parts_of_each_row(const Target& target, const Computation& computation, int64_t strips,
                          int most_k) {
  if (target.threads == 1) return 1;
  const int64_t length = computation.problem.layout.reduced_count();
  const int64_t most = std::min(computation.work / strips / SelectTuning::kLeastPartWork,
                                length / (SelectTuning::kLeastPartPerRank * most_k));
  return std::max<int64_t>(std::min(SelectTuning::kTasksPerThread * target.threads / strips, most),
                           1);
}

SelectPlan plan_selection(const Target& target, const Problem& problem, int most_k,
                          bool is_smallest) {
  const Layout& layout = problem.layout;
  const Computation computation(target, problem);
  const int capacity = computation.code.block_capacity(SelectTuning::kBlockElements);
  const int64_t least_rows =
      has_strided_rows(problem)
          ? std::min<int64_t>(layout.extent[layout.kept_rank - 1], SelectTuning::kStridedRows)
          : 1;
  StripBlocks blocks = blocks_of_kept_rows(
      layout, capacity, static_cast<int>(capacity / least_rows / kChunk * kChunk));
  // A row's results pass through the interpreter's buffers too.
  blocks.shape.capacity = std::max(blocks.shape.capacity, most_k);
  const LoopNest strips = Strips(layout, blocks).kept;
  const int64_t work = computation.work;
  const int64_t parts = parts_of_each_row(target, computation, strips.steps(), most_k);
  const Partition strip_tasks = cut_into_tasks(strips.steps(), work);
  const Traffic traffic{.work = work, .may_bypass_cache = false};
  return {
      .evaluator = {computation,
                    blocks.shape,
                    {},
                    choose_cache_policy(target, computation, traffic)},
      .most_k = most_k,
      .is_smallest = is_smallest,
      .rows_per_strip = blocks.outputs_per_strip,
      .block_columns = static_cast<int>(blocks.step),
      .strips = strips,
      .parts = parts,
      .strip_tasks = strip_tasks,
      .launch = plan_launch(target, parts > 1 ? strips.steps() * parts : strip_tasks.count(), work),
      .merge_launch = plan_launch(target, strips.steps(), work)};
}

}  // namespace

TopKPlan plan_top_k(const Target& target, const TopKProblem& problem) {
  return {plan_selection(target, problem, problem.k, problem.is_smallest), problem};
}

// The filters are data, which a plan may not read. So it has room for the most that are ranked.
SamplePlan plan_sample(const Target& target, const SampleProblem& problem) {
  const int64_t length = problem.layout.reduced_count();
  const auto ranked = static_cast<int>(std::min<int64_t>(length, SelectTuning::kMostRankedLogits));
  return {plan_selection(target, problem, ranked, false), problem};
}

std::string_view method_of(const SelectPlan& plan) {
  return plan.parts > 1 ? "select from rows in parts" : "select from rows";
}

}  // namespace tadwise::cpu
