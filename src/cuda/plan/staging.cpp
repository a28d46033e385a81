#include "cuda/plan/staging.h"

#include "cuda/plan/rows.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

// Shared memory for each staged element of a result.
int staged_size(const Program& program) {
  int widest = 4;
  for (const uint16_t result : program.results)
    widest = std::max(widest, size_of(program.nodes[result].type));
  return widest;
}

// Vectors that a thread can stage.
int staged_turns(const KernelPlan& plan, int vector) {
  const Program& program = *plan.problem().program;
  const auto bytes_per_turn =
      std::ssize(program.results) * staged_size(program) * vector * kShortThreads;
  return static_cast<int>(
      std::min<int64_t>(kShortSharedBytes / bytes_per_turn, kShortVectorsPerThread));
}

int64_t capacity(const KernelPlan& plan, int vector) {
  return int64_t{staged_turns(plan, vector)} * kShortThreads * vector;
}

bool wants_slabs(const KernelPlan& plan, int vector) {
  const Specialization& spec = plan.spec;
  const int last = spec.rank - 1;
  if (spec.kept_rank != last || last < 2) return false;
  const int64_t length = plan.extent(last);
  const int64_t inner = plan.extent(last - 1);
  if (plan.stride(last - 1, spec.leader) != 1 || plan.stride(last, spec.leader) != inner ||
      length > kLongestSlab || 2 * length * inner > capacity(plan, vector)) {
    return false;
  }
  const int size = plan.element_size(spec.leader);
  // A reduction stores little, so it gains less; and staging costs as much for a narrow element.
  if (spec.family == Family::reduce) return inner < kNarrowSlab && (size >= 4 || inner % 2 == 1);
  return inner < kNarrowSlab ||
         (length <= kShortColumn && (inner % vector != 0 || inner * size < kSectorBytes));
}

// Enough lanes to hold the row, and to spread it over the banks.
void choose_lanes(Specialization& spec, int64_t length, int64_t inner) {
  const bool is_tight = spec.family == Family::short_softmax && (spec.interleaved || spec.gradient);
  const int64_t most = is_tight ? kTightElementsPerLane : kShortElementsPerLane;
  const int64_t slab = length * inner;
  const int64_t slabs_in_a_bank = std::min<int64_t>(slab & -slab, 32);
  spec.lanes =
      power_of_two_above(std::max(divide_up(length, most), divide_up(slabs_in_a_bank, 4 * inner)));
  const int64_t per_lane = divide_up(length, spec.lanes);
  spec.held = static_cast<uint8_t>(per_lane <= 4 ? per_lane : round_up(per_lane, 4));
}

int registers_for(const Specialization& spec, const Program& program) {
  if (spec.slot_count > 3 || staged_size(program) > 4) return 80;
  return spec.gradient && spec.held > 8 ? 64 : 48;
}

}  // namespace

bool wants_staging(const KernelPlan& plan, int vector) {
  if (row_layout(plan) == RowLayout::across) return wants_slabs(plan, vector);
  const Layout& layout = plan.problem().layout;
  const int last = plan.spec.rank - 1;
  const int64_t length = layout.reduced_count();
  const bool is_whole_vectors =
      plan.extent(last) % vector == 0 && plan.is_aligned(plan.spec.leader, last);
  return !is_whole_vectors && length < (vector == 8 ? kShortRowOfHalves : kShortRow) &&
         layout.kept_count() > 1 && length * vector <= capacity(plan, vector);
}

void launch_staged(KernelPlan& plan, int vector, bool zero_masked) {
  Specialization& spec = plan.spec;
  const Program& program = *plan.problem().program;
  const int64_t length = plan.problem().layout.reduced_count();
  const int64_t rows = plan.problem().layout.kept_count();
  spec.family = spec.family == Family::softmax ? Family::short_softmax : Family::short_reduce;
  spec.vector = vector;
  spec.unroll = staged_turns(plan, vector);
  spec.interleaved = row_layout(plan) == RowLayout::across;
  const int64_t inner = spec.interleaved ? plan.extent(spec.kept_rank - 1) : 1;
  if (spec.interleaved) plan.move_axis(spec.kept_rank - 1, spec.rank - 1);
  const int64_t head = plan.follow_flat(spec.leader);
  choose_lanes(spec, length, inner);

  // If a block has many slabs, it costs little to start each block at the same place in a vector.
  const int64_t most_slabs = capacity(plan, vector) / (length * inner);
  const int64_t unit = most_slabs >= int64_t{8} * vector ? vector : 1;
  const int64_t spread =
      round_up(divide_up(rows, plan.device().sm_count), kShortThreads / spec.lanes);
  const int64_t rows_per_block =
      std::min(most_slabs / unit * unit, round_up(divide_up(spread, inner), unit)) * inner;
  spec.peeled |= rows_per_block * length % vector != 0;

  const int64_t result_bytes =
      round_up((rows_per_block * length + vector) * staged_size(program), 16);
  plan.budget(spec.unroll * vector, kShortThreads, registers_for(spec, program));
  plan.launch({.blocks = divide_up(rows, rows_per_block),
               .threads = kShortThreads,
               .shared_bytes = static_cast<int>(result_bytes * std::ssize(program.results))},
              tw::ShortRowsGeometry{rows, length, rows_per_block, head, result_bytes,
                                    plan.divisor(spec.lanes), zero_masked ? 1 : 0});
}

}  // namespace tadwise::cuda
