// Repeats with a count for each index. Narrow sub-tensors are expanded directly; wide ones get a
// table of each position's source, and then go through the map kernel.
#include <cstdlib>
#include <vector>

#include "core/counts.h"
#include "cuda/plan/kernel_plan.h"
#include "cuda/plan/tuning.h"
#include "ir/program_builder.h"

namespace tadwise::cuda {
namespace {

Counts on_device(Launcher& launcher, const Counts& counts) {
  if (!counts.on_host) return counts;
  std::vector<int64_t> dense(counts.length);
  read_counts(counts, 0, counts.length, dense.data());
  const std::byte* staged =
      launcher.stage(reinterpret_cast<const std::byte*>(dense.data()), dense.size() * 8);
  return {staged, DType::i64, 1, counts.length, counts.total, false};
}

// The repeat of 0, 1, 2, ... into `table`.
void state_table(Problem& problem, const Counts& counts, bool wide_index, std::byte* table) {
  problem.program = &identity_program(DType::i64);
  problem.input_count = problem.output_count = 1;
  problem.operands[0] = {Source::index, DType::i64, nullptr, 0};
  problem.operands[1] = {Source::memory, wide_index ? DType::i64 : DType::i32, table, 0};
  Layout& layout = problem.layout;
  layout.rank = layout.kept_rank = 1;
  layout.slot_count = 2;
  layout.extent[0] = std::max<int64_t>(counts.total, 1);
  layout.stride[0][0] = layout.stride[0][1] = 1;
}

// The repeated axis is the plan's last. Without `expands`, the counts are only checked.
void launch_ragged(KernelPlan& plan, const Counts& counts, bool expands) {
  Specialization& spec = plan.spec;
  const int last = spec.rank - 1;
  spec.family = Family::ragged;
  spec.count_dtype = counts.dtype;
  spec.vector_axis = last;
  spec.interleaved =
      spec.rank == 2 && plan.stride(0, 1) == 1 && plan.stride(last, 1) == plan.extent(0);
  if (spec.interleaved || (spec.rank == 1 && plan.stride(last, 1) == 1)) {
    spec.vector = std::min(kVectorBytes / plan.element_size(1), 8);
    spec.slots[1].access = Access::aligned;
  }
  plan.budget(spec.vector, tw::kRaggedThreads, plan.in_memory(0) ? kRaggedRegisters : 64);

  const int index_size = spec.wide_index ? 8 : 4;
  const int64_t chunks = divide_up(counts.length, tw::kCountsPerChunk);
  const int64_t piece = std::clamp(power_of_two_below(counts.total / plan.device().sm_count / 8),
                                   1024, int{kRaggedPiece});
  Launcher& launcher = plan.launcher();
  tw::RaggedGeometry geometry{
      tw::Phase::gather,
      reinterpret_cast<uintptr_t>(counts.data),
      counts.stride,
      counts.length,
      counts.total,
      chunks,
      piece,
      plan.count() / plan.extent(last),
      reinterpret_cast<uintptr_t>(launcher.scratch((chunks + 1) * index_size)),
      reinterpret_cast<uintptr_t>(launcher.bad_counts_flag())};
  const auto launch = [&](tw::Phase phase, int64_t blocks) {
    geometry.phase = phase;
    plan.launch({blocks, tw::kRaggedThreads, tw::kRaggedSharedEntries * index_size, 1,
                 phase != tw::Phase::gather},
                geometry);
  };
  launch(tw::Phase::gather, chunks);
  launch(tw::Phase::merge, 1);
  if (expands) launch(tw::Phase::finish, chunks + divide_up(counts.total, piece));
}

bool needs_wide_index(const KernelPlan& plan, const Counts& counts, int64_t source_stride) {
  return plan.spec.wide_index || counts.length * std::max<int64_t>(std::abs(source_stride), 1) >=
                                     plan.device().index_limit / 16;
}

}  // namespace

void run_repeat(Launcher& launcher, const RepeatProblem& problem) {
  const Counts counts = on_device(launcher, problem.counts);
  KernelPlan plan(launcher, problem);
  const bool wide_index = needs_wide_index(plan, counts, plan.stride(problem.axis, 0));
  if (plan.count() / counts.total * plan.element_size(1) < kTableWorthBytes) {
    plan.spec.wide_index = wide_index;
    plan.move_axis(problem.axis, plan.spec.rank - 1);
    return launch_ragged(plan, counts, true);
  }
  std::byte* table = launcher.scratch(counts.total * (wide_index ? 8 : 4));
  Problem of_table;
  state_table(of_table, counts, wide_index, table);
  KernelPlan table_plan(launcher, of_table);
  table_plan.spec.wide_index = wide_index;
  launch_ragged(table_plan, counts, true);
  run_map_through_table(launcher, problem, problem.axis, wide_index, table);
}

void run_check_counts(Launcher& launcher, const Counts& counts) {
  Problem problem;
  state_table(problem, counts, true, nullptr);
  KernelPlan plan(launcher, problem);
  plan.spec.wide_index = true;
  launch_ragged(plan, counts, false);
}

}  // namespace tadwise::cuda
