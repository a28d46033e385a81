#include "cuda/plan/holding.h"

#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/rows.h"

namespace tadwise::cuda {
namespace {

// Whether the first pass loads the same memory through another slot. That happens when an input is
// both read directly and gathered.
bool is_loaded_first(const LoopNest& nest, int slot, const RowPass& first) {
  for (uint64_t slots = first.loads; slots != 0; slots &= slots - 1) {
    if (nest.operand(std::countr_zero(slots)).data == nest.operand(slot).data) return true;
  }
  return false;
}

}  // namespace

// An input that the first pass does not read is usually loaded by the pass that does, which spares
// registers. But the first pass loads everything if such an input is too large for the cache, or if
// the call is so small that it takes only a few round trips to memory.
RowWork::RowWork(const LoopNest& nest, int primary)
    : nest(nest), program(row_program_of(nest.program())), primary(primary) {
  const std::vector<RowPass>& passes = program.with_values.passes;
  uint64_t ignored = nest.program().row_slots;
  for (const int output : program.sum_outputs)
    ignored |= uint64_t{1} << (nest.first_output() + output);
  // With batch invariance every input counts as large. One that only a later pass loads seldom is,
  // so it has no say in the vector's length.
  if (nest.is_batch_invariant()) ignored |= nest.program().loaded_slots & ~passes[0].loads;
  int carried_bytes = 1;
  bool has_large_later_load = false;
  bool has_later_load = false;
  for (const RowPass& pass : passes) {
    carried_bytes = std::max(carried_bytes, pass.carried_bytes);
    for (uint64_t slots = &pass == passes.data() ? 0 : pass.loads; slots != 0; slots &= slots - 1) {
      has_later_load |= nest.in_memory(std::countr_zero(slots));
      has_large_later_load |= nest.is_large(std::countr_zero(slots)) &&
                              !is_loaded_first(nest, std::countr_zero(slots), passes[0]);
    }
  }
  const int value_bytes = std::max(carried_bytes, program.real_size);
  longest_vector = std::min(nest.natural_vector(nest.slot_count(), ignored),
                            power_of_two_below(kRowsTuning.step_value_bytes / value_bytes));
  const bool is_small = nest.count() <= nest.device().threads();
  loads_early = has_later_load && !nest.is_batch_invariant() && (has_large_later_load || is_small);
}

uint64_t RowWork::first_loads() const {
  return loads_early ? nest.program().loaded_slots & ~nest.program().row_slots
                     : program.with_values.passes[0].loads;
}

bool RowWork::is_plain() const {
  return program.with_values.merges <= 1 && !sums_rows() &&
         program.with_values.cost <= kRowsTuning.plain_cost;
}

bool RowWork::is_cheap_to_repeat() const {
  return program.with_inputs.cost - program.with_values.cost <= kRowsTuning.repeatable_cost;
}

RowVectors vectors_along_held_rows(const RowWork& work) {
  const LoopNest& nest = work.nest;
  int longest = work.longest_vector;
  // Batch invariance rules peeling out, and misaligned stores are slower than short vectors.
  while (nest.is_batch_invariant() && nest.row_length() % longest != 0) longest /= 2;
  // In a long row that is peeled, an input wider than the output shifts from row to row and is
  // loaded an element at a time. Shorter vectors keep it aligned.
  if (nest.row_length() % longest != 0 && nest.row_length() > kRowsTuning.long_row) {
    for (int slot = 0; slot < nest.input_count(); ++slot) {
      if (nest.in_memory(slot) && nest.stride(nest.last_axis(), slot) == 1)
        longest = std::min(longest, std::max(kVectorBytes / nest.element_size(slot), 4));
    }
  }
  return vectors_along_rows(nest, work.primary, longest);
}

int merge_storage_bytes(const RowWork& work, const RowVectors& vectors, const Holding& holding) {
  const RowPasses& passes = work.program.holding(holding.hold);
  const int buffers = std::min(passes.merges * (work.sums_rows() ? 2 : 1), 2);
  return buffers * merging_bytes(vectors, holding.shape, passes.state_bytes);
}

int round_held_steps(int64_t steps) {
  return static_cast<int>(steps <= 6 ? steps : round_up(steps, steps <= 8 ? 2 : 4));
}

RowFitter::RowFitter(const RowWork& work, const RowVectors& vectors, int most_steps)
    : work_(work),
      nest_(work.nest),
      vectors_(vectors),
      most_steps_(most_steps),
      value_registers_(count_step_registers(Hold::values)),
      input_registers_(count_step_registers(Hold::inputs)),
      smallest_hold_(input_registers_ < value_registers_ && work.is_cheap_to_repeat()
                         ? Hold::inputs
                         : Hold::values) {
  for (const RowPass& pass : work.program.with_values.passes)
    later_registers_ =
        std::max(later_registers_, fragment_registers(pass.loads & ~work.first_loads()));
}

// The registers that one vector of each input in `slots` takes. Consecutive elements stay packed,
// and any other takes at least a whole register.
int RowFitter::fragment_registers(uint64_t slots) const {
  int registers = 0;
  for (; slots != 0; slots &= slots - 1) {
    const int slot = std::countr_zero(slots);
    if (!nest_.in_memory(slot)) continue;
    const Access access = vectors_.loader.operands.at[slot].access;
    const bool is_packed = is_consecutive(access) ||
                           vectors_.loader.operands.at[slot].gather == tw::Gather::within_vector;
    const int size = std::max(nest_.element_size(slot), is_packed ? 1 : 4);
    const int elements = access == Access::broadcast ? 1 : vectors_.length();
    registers += (elements * size + 3) / 4;
  }
  return registers;
}

// The most registers that one step keeps after any pass: the inputs that a later pass reads, and
// the values that it carries. Its sums over the rows come on top of that.
int RowFitter::count_step_registers(Hold hold) const {
  const std::vector<RowPass>& passes = work_.program.holding(hold).passes;
  int most = 1;
  uint64_t not_yet_read = work_.first_loads();
  for (const RowPass& pass : passes) {
    not_yet_read &= ~pass.reads;
    most = std::max(most, fragment_registers(pass.held_slots | not_yet_read) +
                              pass.carried_bytes * vectors_.length() / 4);
  }
  // Even if nothing is held, a step has its loads in flight.
  if (passes.size() <= 2)
    most = std::max(most, std::min(fragment_registers(work_.first_loads()), 4));
  const auto sums = static_cast<int>(work_.program.sum_outputs.size());
  return most + sums * size_of(work_.program.sum_type) * vectors_.length() / 4;
}

int RowFitter::later_unroll(const Holding& holding) const {
  const int held_steps = holding.held_steps;
  if (later_registers_ == 0) return held_steps;
  // The largest blocks have the fewest registers for each thread.
  if (holding.shape.threads() > kRowsTuning.most_threads) return 1;
  return std::clamp(kRowsTuning.later_load_registers / later_registers_, 1, held_steps);
}

int RowFitter::steps_in(int registers, Hold hold) const {
  return std::clamp(registers / step_registers(hold), 1, most_steps_);
}

int64_t RowFitter::parts_within(const HoldingLimits& limits, Hold hold, int teams) const {
  const DeviceProperties& device = nest_.device();
  const int blocks = std::min(limits.blocks, device.max_cluster);
  const int64_t steps = vectors_.steps;
  if (steps > int64_t{limits.steps} * limits.lanes * blocks) return 0;
  const int64_t parts = divide_up(steps, int64_t{limits.steps} * limits.lanes);
  if (parts > kRowsTuning.small_cluster) return blocks;
  const int64_t of_largest_block =
      int64_t{steps_in(kRowsTuning.held_registers, hold)} * kRowsTuning.most_threads;
  if (steps * teams <= of_largest_block || nest_.is_batch_invariant()) return parts;
  // Long rows that are too few to fill the GPU finish sooner in more blocks, even past the limits.
  const int64_t sms_per_row = device.sm_count / divide_up(vectors_.total_teams, teams);
  return std::max(parts, std::min<int64_t>({sms_per_row, device.max_cluster, limits.lanes}));
}

Holding RowFitter::with_fewest_lanes(int64_t parts, int steps, Hold hold, int teams) const {
  const int64_t part_steps = divide_up(vectors_.steps, parts);
  const int64_t lanes = round_up(divide_up(part_steps, steps), vectors_.by_column ? 1 : kWarpLanes);
  return {.shape = {.kind = block_team(),
                    .span = parts > 1 ? tw::Span::cluster : tw::Span::block,
                    .lanes = static_cast<int>(lanes),
                    .teams = teams,
                    .parts = parts},
          .hold = hold,
          .held_steps = round_held_steps(divide_up(part_steps, lanes))};
}

std::optional<Holding> RowFitter::in_part_of_warp(int most_steps, Hold hold) const {
  const int64_t steps = vectors_.steps;
  if (steps > int64_t{kWarpLanes} * most_steps) return std::nullopt;
  // A peeled row needs lanes for its edges, and any row enough for a long run of memory.
  const int least = vectors_.peeled ? std::max(vectors_.length(), 8)
                                    : kCommonTuning.least_run_bytes / kVectorBytes;
  const int lanes = std::max(power_of_two_above(divide_up(steps, most_steps)),
                             std::min(least, power_of_two_below(steps)));
  return Holding{.shape = {.kind = tw::Team::part_of_warp,
                           .lanes = lanes,
                           .teams = kCommonTuning.small_team_block / lanes},
                 .hold = hold,
                 .held_steps = round_held_steps(divide_up(steps, lanes))};
}

ThreadBudget RowFitter::budget(const Holding& holding, int registers) const {
  constexpr int kMostRegisters = 128;
  const RowPasses& passes = work_.program.holding(holding.hold);
  const int rows = vectors_.by_column ? vectors_.length() : 1;
  // The caller's count allows for 8 bytes of row values and 8 bytes of state, but for no more.
  registers +=
      later_unroll(holding) * later_registers_ +
      rows * (std::max(passes.row_value_bytes - 8, 0) + std::max(passes.state_bytes - 8, 0)) / 4;
  if (passes.cost > kRowsTuning.plain_cost ||
      passes.passes.back().cost > kRowsTuning.plain_cost / 3)
    registers += kRowsTuning.extra_registers;
  return {.evaluations = holding.held_steps * vectors_.length(),
          .max_threads = std::max(power_of_two_above(holding.shape.threads()), kRowsTuning.threads),
          .registers =
              work_.first_load_count() > 2 ? kMostRegisters : std::min(registers, kMostRegisters),
          .cost = passes.most_pass_cost};
}

}  // namespace tadwise::cuda
