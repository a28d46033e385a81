#include "cuda/plan/plan.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "core/rounding.h"
#include "cuda/plan/planners.h"

namespace tadwise::cuda {

// The type tw::Parameters depends on the nest's rank and slots, so it is written a word at a time.
void Plan::add_launch_bytes(size_t kernel, const LaunchShape& shape, const LoopNest& nest,
                            std::span<const std::byte> geometry) {
  if (shape.blocks > INT32_MAX) fail(TADWISE_UNSUPPORTED, "the tensor needs too many blocks");
  constexpr size_t kDivisorWords = sizeof(tw::Divisor) / 8;
  const size_t slots = nest.slot_count();
  const size_t before_tables = geometry.size() / 8 + slots + nest.rank() * (kDivisorWords + slots);
  const size_t count = before_tables + (nest.has_tables() ? 1 + 2 * slots : 0);
  launches.push_back(
      {kernel, shape, arguments.size(), count, arguments.size() + geometry.size() / 8});

  uint64_t* next = arguments.grow(count);
  std::memcpy(next, geometry.data(), geometry.size());
  next += geometry.size() / 8;
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    const Operand& operand = nest.operand(slot);
    *next++ = nest.in_memory(slot) ? reinterpret_cast<uintptr_t>(operand.data) : operand.bits;
  }
  for (int axis = 0; axis < nest.rank(); ++axis) {
    const tw::Divisor extent = nest.divisor(nest.extent(axis));
    std::memcpy(next, &extent, sizeof extent);
    next = std::copy_n(nest.strides(axis), slots, next + kDivisorWords);
  }
  if (!nest.has_tables()) return;
  *next++ = 0;
  set_late_address(8 * before_tables,
                   {LateAddress::Base::faults, offsetof(tw::Faults, gather_index)});
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    *next++ = nest.operand(slot).table.extent;
    *next++ = nest.operand(slot).table.stride;
  }
}

void Plan::set_late_address(size_t byte, LateAddress address) {
  argument_slots.push_back({launches[launches.size() - 1].first_argument + byte / 8, address});
}

void Plan::set_late_operand(size_t launch, int slot, LateAddress address) {
  argument_slots.push_back({launches[launch].first_operand + slot, address});
}

LateAddress Plan::add_scratch(size_t bytes) {
  const auto offset =
      static_cast<size_t>(round_up(static_cast<int64_t>(scratch_bytes), kScratchAlignment));
  scratch_bytes = offset + bytes;
  return {LateAddress::Base::scratch, offset};
}

DeviceIntegers Plan::on_device(const IntegerList& integers) {
  if (!integers.on_host) return {integers, std::nullopt};
  const LateAddress uploaded = add_scratch(integers.length * sizeof(int64_t));
  uploads.push_back({integers, uploaded.offset});
  return {{nullptr, DType::i64, 1, integers.length, false}, uploaded};
}

Plan make_plan(const DeviceProperties& device, std::span<const AnyProblem> problems,
               int largest_cluster) {
  Plan plan;
  DeviceProperties limited = device;
  if (largest_cluster != 0) limited.max_cluster = std::min(device.max_cluster, largest_cluster);
  const auto add_rows = [&](const RowsProblem* problem) {
    const bool wants_more = limited.max_cluster < device.max_cluster &&
                            cluster_for_rows(device, *problem) > limited.max_cluster;
    plan_rows(plan, wants_more ? limited : device, *problem);
  };
  const Overloaded add{
      [&](const Problem* problem) { plan_map(plan, LoopNest(device, *problem)); },
      [&](const ReduceProblem* problem) { plan_reduce(plan, device, *problem); },
      add_rows,
      [&](const ScanProblem* problem) { plan_scan(plan, device, *problem); },
      [&](const RepeatProblem* problem) { plan_repeat(plan, device, *problem); },
      [&](const Counts* counts) { plan_check_counts(plan, device, *counts); },
      [&](const SegmentsProblem* problem) { plan_segments(plan, device, *problem); },
      [&](const ScatterProblem* problem) { plan_scatter(plan, device, *problem); },
      [&](const TopKProblem* problem) { plan_top_k(plan, limited, *problem); },
      [&](const SampleProblem* problem) { plan_sample(plan, limited, *problem); }};
  for (const AnyProblem& problem : problems) std::visit(add, problem);
  return plan;
}

}  // namespace tadwise::cuda
