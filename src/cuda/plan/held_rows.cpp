#include "cuda/plan/held_rows.h"

#include <algorithm>

#include "core/rounding.h"
#include "cuda/plan/tuning/softmax.h"

namespace tadwise::cuda {
namespace {

// The registers that a vector of every input takes. Only consecutive elements stay packed.
int fragment_registers(const LoopNest& nest, const tw::LoaderConfig& loader) {
  int registers = 0;
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    const Access access = loader.operands.at[slot].access;
    if (access == Access::value) continue;
    const int size = std::max(nest.element_size(slot), is_consecutive(access) ? 1 : 4);
    const int elements = access == Access::broadcast ? 1 : loader.vector;
    registers += static_cast<int>(divide_up(int64_t{elements} * size, 4));
  }
  return registers;
}

}  // namespace

int round_held_steps(int64_t steps) {
  return static_cast<int>(steps <= 6 ? steps : round_up(steps, steps <= 8 ? 2 : 4));
}

RowFitter::RowFitter(const LoopNest& nest, const RowVectors& vectors, int most_steps)
    : nest_(nest),
      vectors_(vectors),
      most_steps_(most_steps),
      value_registers_(vectors.length() * value_bytes(nest) / 4) {
  const int registers = fragment_registers(nest, vectors.loader);
  const bool is_cheap = nest.program().cost <= kSoftmaxTuning.repeatable_cost;
  input_registers_ = std::max(registers, 1);
  smallest_hold_ = registers < value_registers_ && is_cheap ? Hold::inputs : Hold::values;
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
  if (parts > kSoftmaxTuning.small_cluster) return blocks;
  const int64_t of_largest_block =
      int64_t{steps_in(kSoftmaxTuning.held_registers, hold)} * kSoftmaxTuning.most_threads;
  if (steps * teams <= of_largest_block) return parts;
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

Holding RowFitter::over_grid(int steps, int lanes, int teams) const {
  return {.shape = {.kind = block_team(),
                    .span = tw::Span::grid,
                    .lanes = lanes,
                    .teams = teams,
                    .parts = divide_up(vectors_.steps, int64_t{steps} * lanes)},
          .hold = Hold::values,
          .held_steps = steps};
}

ThreadBudget RowFitter::budget(const Holding& holding, int registers) const {
  constexpr int kMostRegisters = 128;
  return {
      .evaluations = holding.held_steps * vectors_.length(),
      .max_threads = std::max(power_of_two_above(holding.shape.threads()), kSoftmaxTuning.threads),
      .registers = nest_.input_count() > 2 ? kMostRegisters : std::min(registers, kMostRegisters)};
}

}  // namespace tadwise::cuda
