// Chooses how a softmax is planned: staged, by rows or by columns; whole, or in slices.
#include <memory>

#include "cuda/plan/softmax_planner.h"
#include "cuda/plan/staging.h"

namespace tadwise::cuda {
namespace {

void launch(KernelPlan& plan, const SoftmaxProblem& problem) {
  Specialization& spec = plan.spec;
  spec.family = Family::softmax;
  spec.leader = problem.input_count;
  spec.gradient = problem.gradient;
  spec.log = problem.log;
  const int vector = std::min(plan.natural_vector(spec.input_count + 1), 64 / value_bytes(problem));
  if (wants_staging(plan, vector)) return launch_staged(plan, vector, problem.zero_masked);
  if (row_layout(plan) == RowLayout::across) return launch_softmax_columns(plan, problem, vector);
  launch_softmax_rows(plan, problem, vector);
}

// Makes `part`, a copy of `whole`, cover up to `count` coordinates of the outermost axis from
// `first`.
void slice(SoftmaxProblem& part, const SoftmaxProblem& whole, int64_t first, int64_t count) {
  const Layout& layout = whole.layout;
  part.layout.extent[0] = std::min(count, layout.extent[0] - first);
  for (int slot = 0; slot < layout.slot_count; ++slot) {
    part.operands[slot] = whole.operands[slot];
    part.operands[slot].advance(first * layout.stride[0][slot]);
  }
}

// 64-bit offsets take the registers that would hold a row, so a few slices that need none are
// faster. Returns whether there are such slices.
bool run_in_slices(Launcher& launcher, const SoftmaxProblem& problem) {
  const int64_t extent = problem.layout.extent[0];
  if (extent >= launcher.device().index_limit) return false;    // an index would not fit
  const auto part = std::make_unique<SoftmaxProblem>(problem);  // too large for the stack
  for (int64_t slices = 2; slices <= std::min<int64_t>(kMostSlices, extent / 2); slices *= 2) {
    const int64_t count = divide_up(extent, slices);
    slice(*part, problem, 0, count);
    if (KernelPlan(launcher, *part).spec.wide_index) continue;
    for (int64_t first = 0; first < extent; first += count) {
      slice(*part, problem, first, count);
      KernelPlan plan(launcher, *part);
      launch(plan, *part);
    }
    return true;
  }
  return false;
}

}  // namespace

void run_softmax(Launcher& launcher, const SoftmaxProblem& problem) {
  KernelPlan plan(launcher, problem);
  if (!plan.spec.wide_index || !run_in_slices(launcher, problem)) launch(plan, problem);
}

}  // namespace tadwise::cuda
