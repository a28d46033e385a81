// Elementwise expressions, copies and uniform repeats.
#include <cstdlib>

#include "cuda/plan/kernel_plan.h"
#include "cuda/plan/tuning.h"

namespace tadwise::cuda {
namespace {

void launch_flat(KernelPlan& plan) {
  Specialization& spec = plan.spec;
  spec.family = Family::map;
  spec.vector = plan.natural_vector(spec.slot_count);
  const int64_t head = plan.follow_flat(spec.input_count);

  const int64_t vectors = divide_up(plan.count(), spec.vector);
  const int bytes =
      std::max(plan.input_bytes(), plan.element_size(spec.input_count) / 2) * spec.vector;
  // A small tensor is done soonest by the most threads.
  const bool fills_device =
      vectors > int64_t{plan.device().sm_count} * plan.device().threads_per_sm;
  if (fills_device && plan.problem().program->cost * spec.vector < kInlineBudget / 4) {
    spec.unroll = std::min<int64_t>(divide_up(kMapBytesPerThread, std::max(bytes, 1)), 4);
  }
  plan.budget(spec.unroll * spec.vector, kMapThreads, 128);
  plan.launch({.blocks = divide_up(vectors, spec.unroll * kMapThreads),
               .threads = kMapThreads,
               .dependent = spec.repeated_axis >= 0},
              tw::MapGeometry{plan.count(), head});
}

// The axis along which a streaming input is consecutive, if that is not the last one; or -1.
int transposed_axis(const KernelPlan& plan) {
  const int last = plan.spec.rank - 1;
  if (plan.extent(last) <= kUntiledExtent) return -1;
  for (int slot = 0; slot < plan.spec.input_count; ++slot) {
    if (!plan.streams(slot) || std::abs(plan.stride(last, slot)) <= 1) continue;
    for (int axis = 0; axis < last; ++axis) {
      // Reading a narrow input once for each of a few channels costs less than a tile does.
      const bool is_cheap = plan.extent(axis) <= kUntiledExtent &&
                            plan.element_size(slot) < plan.element_size(plan.spec.input_count);
      const int64_t plane_bytes = plan.extent(axis) * plan.extent(last) * plan.element_size(slot);
      const bool is_small =
          plane_bytes <=
          (plan.extent(last) <= kShortPlaneSide ? kShortPlaneBytes : kSmallPlaneBytes);
      if (plan.stride(axis, slot) == 1 && !is_cheap && !is_small) return axis;
    }
  }
  return -1;
}

}  // namespace

void run_map(Launcher& launcher, const Problem& problem) {
  KernelPlan plan(launcher, problem);
  const int transposed = transposed_axis(plan);
  if (transposed >= 0) return launch_tiled(plan, transposed);
  launch_flat(plan);
}

void run_map_through_table(Launcher& launcher, const Problem& problem, int axis, bool wide_index,
                           const std::byte* table) {
  KernelPlan plan(launcher, problem);
  plan.spec.repeated_axis = static_cast<int8_t>(axis);
  plan.spec.wide_index = wide_index;
  plan.table = reinterpret_cast<uintptr_t>(table);
  launch_flat(plan);
}

}  // namespace tadwise::cuda
