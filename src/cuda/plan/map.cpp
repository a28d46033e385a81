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
      if (plan.stride(axis, slot) == 1 && !is_cheap) return axis;
    }
  }
  return -1;
}

// The least multiple of `unit`, up to `most`, that covers `extent` in as few tiles as `most` does.
int64_t balanced_tile(int64_t extent, int64_t most, int64_t unit) {
  most = std::max(most / unit, int64_t{1}) * unit;
  return round_up(divide_up(extent, divide_up(extent, most)), unit);
}

void launch_tiled(KernelPlan& plan, int transposed) {
  Specialization& spec = plan.spec;
  const int axis_b = spec.rank - 1;
  const int axis_a = axis_b - 1;
  plan.move_axis(transposed, axis_a);
  const int64_t extent_a = plan.extent(axis_a);
  const int64_t extent_b = plan.extent(axis_b);
  spec.family = Family::transpose;
  // Even the narrowest tiled element must make up a word.
  const int vector = spec.vector = std::max(plan.natural_vector(spec.slot_count), 4);
  plan.follow_axis(axis_b);

  constexpr int kMostTiledBytes = 8;
  int tiled_count = 0;
  int widest = 1;
  bool tiled_are_dense = true;
  bool others_are_dense = true;
  for (int slot = 0; slot < spec.slot_count; ++slot) {
    const int size = std::max(widest, plan.element_size(slot));
    if (slot < spec.input_count && plan.streams(slot) && plan.stride(axis_a, slot) == 1 &&
        spec.slots[slot].access == Access::strided &&
        (tiled_count + 1) * size <= 4 * kMostTiledBytes) {
      spec.slots[slot].access = Access::tiled;
      ++tiled_count;
      widest = size;
      tiled_are_dense &= plan.stride(axis_b, slot) == extent_a;
    } else if (spec.slots[slot].access != Access::value) {
      others_are_dense &= plan.is_dense(slot, axis_a);
    }
  }
  // Twice the threads let a tile span an odd axis that it would otherwise cut into partial vectors.
  const int64_t spanned = int64_t{kTileThreads} * kTileVectorsPerThread / 9;
  const bool doubles = tiled_are_dense && tiled_count == 1 && extent_a % vector != 0 &&
                       extent_a > spanned && extent_a <= 2 * spanned;
  const int threads = kTileThreads * (doubles ? 2 : 1);
  const int bytes_per_turn = threads * vector * widest * tiled_count;
  // Peeling halves takes more instructions, which smaller tiles overlap better with their loads.
  const bool peels_halves =
      widest == 2 && extent_a > 512 && spec.slots[spec.input_count].access == Access::shifted;
  spec.unroll =
      std::clamp(32 * 1024 / bytes_per_turn, 1,
                 spec.slot_count > 4 ? 1 : kTileVectorsPerThread / (peels_halves ? 2 : 1));
  const int64_t capacity = int64_t{threads} * spec.unroll * vector;
  const int64_t unit_b = int64_t{8} * vector;
  spec.whole_b =
      others_are_dense &&
      extent_b <= std::min<int64_t>(kWholeAxisVectors * vector,
                                    capacity / unit_b * (extent_b % vector != 0 ? 2 : 1));
  spec.leader = spec.input_count;
  spec.peeled = !spec.whole_b && spec.slots[spec.leader].access == Access::shifted;
  const int64_t halo = spec.peeled ? vector : 0;
  spec.whole_a =
      !spec.whole_b && tiled_are_dense &&
      extent_a <= std::min<int64_t>(kWholeAxisVectors * vector, capacity / (unit_b + halo));

  int64_t tile_b = extent_b;
  int64_t tile_a = extent_a;
  if (!spec.whole_a) {
    const int64_t side = std::max<int64_t>(
        unit_b,
        power_of_two_below(capacity >>
                           std::countr_zero<uint64_t>(std::bit_floor<uint64_t>(capacity)) / 2));
    tile_a = balanced_tile(extent_a, capacity / (spec.whole_b ? extent_b : side + halo), vector);
  }
  const int64_t reach_b = extent_b + std::max<int64_t>(halo - 1, 0);
  if (!spec.whole_b) tile_b = balanced_tile(reach_b, capacity / tile_a - halo, unit_b);

  // A tile that spans an axis is one run, so that only the outer strides bear on its alignment.
  const auto is_aligned = [&](int slot, int along, bool is_one_run) {
    int64_t phases = plan.first_element(slot);
    for (int axis = 0; axis < (is_one_run ? axis_a : spec.rank); ++axis) {
      if (axis != along) phases |= plan.stride(axis, slot);
    }
    return phases % vector == 0;
  };
  spec.tiles_aligned = true;
  for (int slot = 0; slot < spec.slot_count; ++slot) {
    Access& access = spec.slots[slot].access;
    if (access == Access::tiled) spec.tiles_aligned &= is_aligned(slot, axis_a, spec.whole_a);
    if (access != Access::aligned && access != Access::shifted) continue;
    const bool aligned = spec.peeled ? plan.is_aligned(slot, axis_b, spec.leader)
                                     : is_aligned(slot, axis_b, spec.whole_b);
    access = aligned ? Access::aligned : Access::shifted;
  }

  // An odd number of 16-byte units between a warp's lanes puts them in different banks.
  const int64_t padding = tile_a * vector * widest / 16 % 2 == 0 ? 16 : 32;
  const int64_t groups = divide_up(tile_b + halo, vector);
  const int64_t slot_bytes = round_up(groups * (tile_a * vector * widest + padding), 16);
  const int64_t tiles_a = divide_up(extent_a, tile_a);
  const int64_t tiles_b = divide_up(reach_b, tile_b);
  plan.budget(spec.unroll * vector, threads, doubles ? 64 : kTileRegisters);
  plan.launch({.blocks = plan.count() / (extent_a * extent_b) * tiles_a * tiles_b,
               .threads = threads,
               .shared_bytes = static_cast<int>(slot_bytes * tiled_count)},
              tw::TileGeometry{plan.divisor(tiles_a), plan.divisor(tiles_b), plan.divisor(tile_a),
                               plan.divisor(tile_b), padding, slot_bytes});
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
