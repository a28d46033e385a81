// Plans a softmax: as short rows in shared memory, or as rows or columns in registers; and whole,
// or in slices.
#include <algorithm>
#include <memory>

#include "core/rounding.h"
#include "cuda/plan/held_rows.h"
#include "cuda/plan/planners.h"
#include "cuda/plan/short_rows.h"
#include "cuda/plan/tuning/softmax.h"

namespace tadwise::cuda {
namespace {

void plan_whole_softmax(Plan& plan, const LoopNest& nest, const SoftmaxProblem& problem) {
  const tw::SoftmaxForm form{problem.gradient, problem.log};
  const int primary = nest.first_output();
  // The values of one step take at most 16 registers.
  const int vector = std::min(nest.natural_vector(primary + 1), 64 / value_bytes(nest));

  const RowUse use = problem.gradient ? RowUse::softmax_gradient : RowUse::softmax;
  if (has_short_rows(nest, primary, vector, use)) {
    const ShortRows rows = stage_short_rows(nest, primary, vector, use, problem.zero_masked);
    return rows.add_to(plan, tw::ShortSoftmaxConfig{rows.config, form});
  }

  const auto [vectors, holding, unroll, budget] = rows_are_columns(nest, primary)
                                                      ? hold_columns(nest, form, vector)
                                                      : hold_rows(nest, form, vector);
  const auto& [shape, hold, held_steps, shared_steps] = holding;
  const tw::SoftmaxConfig config{team_config(vectors, shape), form, hold, held_steps, unroll};
  add_team_launches(plan, make_kernel(nest, vectors.loader, config, budget), nest, vectors, shape,
                    {.steps_per_part = int64_t{shape.lanes} * (held_steps + shared_steps),
                     .state_bytes = row_state_bytes(nest),
                     .has_finish_phase = true,
                     .zero_masked = problem.zero_masked,
                     .shared_steps = shared_steps,
                     .shared_steps_bytes = shared_steps * shared_step_bytes(nest, vectors, shape)});
}

// Makes `slice`, a copy of `whole`, cover up to `count` coordinates of the outermost axis from
// `first`.
void set_slice(SoftmaxProblem& slice, const SoftmaxProblem& whole, int64_t first, int64_t count) {
  const Layout& layout = whole.layout;
  slice.layout.extent[0] = std::min(count, layout.extent[0] - first);
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    slice.operands[slot] = whole.operands[slot];
    slice.operands[slot].advance(first * layout.stride[0][slot]);
  }
}

// 64-bit offsets take the registers that would hold a row, so a few slices that need none are
// faster. Returns whether there are such slices.
bool plan_softmax_slices(Plan& plan, const DeviceProperties& device,
                         const SoftmaxProblem& problem) {
  const int64_t extent = problem.layout.extent[0];
  if (extent >= device.index_limit) return false;                // index(k) would not fit
  const auto slice = std::make_unique<SoftmaxProblem>(problem);  // too large for the stack
  const int64_t most_slices = std::min<int64_t>(kSoftmaxTuning.most_slices, extent / 2);
  for (int64_t slices = 2; slices <= most_slices; slices *= 2) {
    const int64_t count = divide_up(extent, slices);
    set_slice(*slice, problem, 0, count);
    if (LoopNest(device, *slice).wide_index()) continue;
    for (int64_t first = 0; first < extent; first += count) {
      set_slice(*slice, problem, first, count);
      plan_whole_softmax(plan, LoopNest(device, *slice), *slice);
    }
    return true;
  }
  return false;
}

}  // namespace

void plan_softmax(Plan& plan, const DeviceProperties& device, const SoftmaxProblem& problem) {
  const LoopNest nest(device, problem);
  if (nest.wide_index() && plan_softmax_slices(plan, device, problem)) return;
  plan_whole_softmax(plan, nest, problem);
}

}  // namespace tadwise::cuda
