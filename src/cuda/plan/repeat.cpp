// Plans repeats with a count for each index. Narrow sub-tensors are copied by the kernel that scans
// the counts. For wide ones that kernel writes a table of each position's
// source, and a map copies them.
#include <algorithm>
#include <cstdlib>

#include "core/rounding.h"
#include "cuda/plan/loader.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/tuning/repeat.h"
#include "ir/program_builder.h"

namespace tadwise::cuda {
namespace {

struct DeviceCounts : DeviceIntegers {
  int64_t total;
};

DeviceCounts on_device(Plan& plan, const Counts& counts) {
  return {plan.on_device(counts), counts.total};
}

// States the repeat of 0, 1, 2, ..., which is the table of sources. Its address is left to be set.
void state_table(Problem& problem, int64_t total, bool wide_index) {
  problem.program = &identity_program(DType::i64);
  problem.input_count = problem.output_count = 1;
  problem.operands[0] = {Source::index, DType::i64, nullptr, 0, {}};
  problem.operands[1] = {Source::memory, wide_index ? DType::i64 : DType::i32, nullptr, 0, {}};
  Layout& layout = problem.layout;
  layout.rank = layout.kept_rank = 1;
  layout.slot_count = 2;
  layout.extent[0] = std::max<int64_t>(total, 1);
  layout.stride[0][0] = layout.stride[0][1] = 1;
}

// The kernel stores whole vectors if the output is one run, and otherwise single elements.
KernelSpec ragged_kernel(const LoopNest& nest, DType count_dtype) {
  const int last = nest.last_axis();
  const bool interleaved =
      nest.rank() == 2 && nest.stride(0, 1) == 1 && nest.stride(last, 1) == nest.extent(0);
  const bool is_one_run = interleaved || (nest.rank() == 1 && nest.stride(last, 1) == 1);
  const int vector = is_one_run ? std::min(kVectorBytes / nest.element_size(1), 8) : 1;
  tw::LoaderConfig loader = strided_loader(nest, {.axis = last, .length = vector});
  if (is_one_run) loader.operands.at[1].access = Access::aligned;
  return make_kernel(nest, loader,
                     tw::RaggedConfig{size_of(count_dtype), is_signed(count_dtype), interleaved},
                     {.evaluations = vector,
                      .max_threads = tw::kRaggedThreads,
                      .registers = nest.in_memory(0) ? kRepeatTuning.registers : 64});
}

// Adds the phases of kernels/index/ragged.cuh, for a nest whose last axis is the repeated one. The
// first two check the counts, and the last one, if it `writes`, fills the output.
void add_ragged_launches(Plan& plan, const LoopNest& nest, const DeviceCounts& counts,
                         bool writes) {
  const size_t kernel = plan.add_kernel(ragged_kernel(nest, counts.dtype));
  const int index_size = nest.wide_index() ? 8 : 4;
  const int64_t chunks = divide_up(counts.length, tw::kCountsPerChunk);
  // If the chunks alone fill the GPU, a piece is long enough that an average chunk needs no others.
  const int64_t wanted_pieces = int64_t{nest.device().sm_count} * kRepeatTuning.pieces_per_sm;
  const int64_t piece = std::clamp(
      power_of_two_below(chunks >= wanted_pieces
                             ? std::max(4 * counts.total / chunks, counts.total / wanted_pieces)
                             : counts.total / wanted_pieces),
      kRepeatTuning.shortest_piece, kRepeatTuning.longest_piece);
  const LateAddress starts = plan.add_scratch((chunks + 2) * index_size);

  const auto add_phase = [&](tw::Phase phase, int64_t blocks) {
    plan.add_launch(kernel,
                    {.blocks = blocks,
                     .threads = tw::kRaggedThreads,
                     .shared_bytes = tw::kRaggedSharedEntries * index_size,
                     .dependent = phase != tw::Phase::partial},
                    nest,
                    tw::RaggedGeometry{.phase = phase,
                                       .counts = reinterpret_cast<uintptr_t>(counts.data),
                                       .count_stride = counts.stride,
                                       .length = counts.length,
                                       .total = counts.total,
                                       .chunks = chunks,
                                       .piece = piece,
                                       .others = nest.count() / nest.extent(nest.last_axis()),
                                       .starts = 0,
                                       .bad_counts = 0});
    if (counts.uploaded)
      plan.set_late_address(offsetof(tw::RaggedGeometry, counts), *counts.uploaded);
    plan.set_late_address(offsetof(tw::RaggedGeometry, starts), starts);
    plan.set_late_address(offsetof(tw::RaggedGeometry, bad_counts),
                          {LateAddress::Base::faults, offsetof(tw::Faults, bad_counts)});
  };
  add_phase(tw::Phase::partial, chunks);
  add_phase(tw::Phase::merge, 1);
  if (writes) add_phase(tw::Phase::finish, chunks + divide_up(counts.total, piece));
}

// Adds the launches that write the table of sources, and returns where it is. A Problem is large,
// so this one is kept out of the caller's stack frame.
[[gnu::noinline]] LateAddress add_table(Plan& plan, const DeviceProperties& device,
                                        const DeviceCounts& counts, bool wide_index) {
  const LateAddress table = plan.add_scratch(counts.total * (wide_index ? 8 : 4));
  Problem problem;
  state_table(problem, counts.total, wide_index);
  add_ragged_launches(plan, LoopNest(device, problem).with_wide_index(wide_index), counts, true);
  plan.set_late_operand(plan.launches.size() - 1, 1, table);
  return table;
}

}  // namespace

void plan_repeat(Plan& plan, const DeviceProperties& device, const RepeatProblem& problem) {
  const DeviceCounts counts = on_device(plan, problem.counts);
  // The layout has the output's extent along the repeated axis, but the input may be the longer.
  const LoopNest of_output(device, problem);
  const int64_t input_span =
      counts.length * std::max<int64_t>(std::abs(of_output.stride(problem.axis, 0)), 1);
  const LoopNest nest =
      of_output.with_wide_index(of_output.wide_index() || input_span >= device.index_limit / 16);

  const int64_t bytes_per_position = nest.count() / counts.total * nest.element_size(1);
  if (bytes_per_position < kRepeatTuning.table_worth_bytes)
    return add_ragged_launches(plan, nest.with_axis_moved(problem.axis, nest.last_axis()), counts,
                               true);
  const LateAddress table = add_table(plan, device, counts, nest.wide_index());
  plan_map_through_table(plan, nest.with_repeated_axis(problem.axis), table);
}

void plan_check_counts(Plan& plan, const DeviceProperties& device, const Counts& counts) {
  Problem problem;
  state_table(problem, counts.total, true);
  add_ragged_launches(plan, LoopNest(device, problem).with_wide_index(true),
                      on_device(plan, counts), false);
}

}  // namespace tadwise::cuda
