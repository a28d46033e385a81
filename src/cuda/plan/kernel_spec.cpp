#include "cuda/plan/kernel_spec.h"

#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "cuda/plan/fields.h"
#include "cuda/plan/tuning/common.h"

namespace tadwise::cuda {
namespace {

Family family_of(const tw::MapConfig& /*config*/) {
  return {"tadwise_map", "map/map.cuh", "MapConfig", "MapParameters"};
}
Family family_of(const tw::TiledMapConfig& /*config*/) {
  return {"tadwise_tiled_map", "map/tiled_map.cuh", "TiledMapConfig", "TiledMapParameters"};
}
Family family_of(const tw::RowsConfig& /*config*/) {
  return {"tadwise_rows", "rows/rows.cuh", "RowsConfig", "RowsParameters"};
}
Family family_of(const tw::ScanConfig& /*config*/) {
  return {"tadwise_scan", "rows/scan.cuh", "ScanConfig", "ScanParameters"};
}
Family family_of(const tw::ReduceConfig& /*config*/) {
  return {"tadwise_reduce", "rows/reduce.cuh", "ReduceConfig", "TeamParameters"};
}
Family family_of(const tw::TiledReduceConfig& /*config*/) {
  return {"tadwise_tiled_reduce", "rows/tiled_reduce.cuh", "TiledReduceConfig",
          "TiledReduceParameters"};
}
Family family_of(const tw::RaggedConfig& /*config*/) {
  return {"tadwise_ragged", "index/ragged.cuh", "RaggedConfig", "RaggedParameters"};
}
Family family_of(const tw::ScatterConfig& /*config*/) {
  return {"tadwise_scatter", "index/scatter.cuh", "ScatterConfig", "ScatterParameters"};
}
Family family_of(const tw::BinsConfig& /*config*/) {
  return {"tadwise_bins", "index/bins.cuh", "BinsConfig", "BinsParameters"};
}
Family family_of(const tw::SegmentsConfig& /*config*/) {
  return {"tadwise_segments", "index/segments.cuh", "SegmentsConfig", "SegmentsParameters"};
}
Family family_of(const tw::KeysConfig& config) {
  if (config.sorts) return {"tadwise_sort", "index/sort.cuh", "KeysConfig", "SortParameters"};
  return {"tadwise_mark", "index/mark.cuh", "KeysConfig", "MarkParameters"};
}
Family family_of(const tw::TopKConfig& /*config*/) {
  return {"tadwise_top_k", "select/top_k.cuh", "TopKConfig", "TopKParameters"};
}
Family family_of(const tw::SampleConfig& /*config*/) {
  return {"tadwise_sample", "select/sample.cuh", "SampleConfig", "SampleParameters"};
}

// Copies the bytes of every scalar in `field` to `next`, and returns their end. Padding and the
// unused part of a list are left out, since they may hold anything.
template <class Field>
[[gnu::flatten]] char* pack(char* next, const Field& field) {
  if constexpr (std::is_scalar_v<Field>) {
    std::memcpy(next, &field, sizeof field);
    next += sizeof field;
  } else if constexpr (ListField<Field>) {
    next = pack(next, field.size);
    for (int index = 0; index < field.size; ++index) next = pack(next, field.at[index]);
  } else {
    visit_fields(field, [&](const char* /*names*/, const auto&... fields) {
      ((next = pack(next, fields)), ...);
    });
  }
  return next;
}

std::string team_method(const tw::TeamConfig& team) {
  const char* rows = team.kind == tw::Team::column ? "columns" : "rows";
  if (team.span == tw::Span::grid) return concat(rows, " split over the grid");
  if (team.span == tw::Span::cluster) return concat(rows, " by clusters");
  return concat(rows, team.kind == tw::Team::part_of_warp ? " within warps" : " by blocks");
}

}  // namespace

Family KernelSpec::family() const {
  return std::visit([](const auto& of_family) { return family_of(of_family); }, config);
}

KernelKey::KernelKey(const KernelSpec& kernel) {
  // The binding does not compile if the spec gains a field that is not named here.
  const auto& [program, loader, dtypes, config, max_threads, min_blocks, is_outlined] = kernel;
  std::memcpy(bytes_, &program->fingerprint, sizeof program->fingerprint);
  char* next = bytes_ + sizeof program->fingerprint;
  next = pack(next, static_cast<uint8_t>(config.index()));
  next = std::visit([next](const auto& of_family) { return pack(next, of_family); }, config);
  next = pack(next, loader);
  next = pack(next, dtypes);
  next = pack(next, max_threads);
  next = pack(next, min_blocks);
  size_ = pack(next, is_outlined) - bytes_;
}

std::string KernelSpec::method() const {
  const Overloaded describe{
      [](const tw::MapConfig&) -> std::string { return "map"; },
      [](const tw::TiledMapConfig&) -> std::string { return "map"; },
      [](const tw::RowsConfig& rows) { return "fuse " + team_method(rows.team); },
      [](const tw::ScanConfig& scan) { return "scan " + team_method(scan.team); },
      [](const tw::ReduceConfig& reduce) { return "reduce " + team_method(reduce.team); },
      [](const tw::TiledReduceConfig& reduce) { return "reduce " + team_method(reduce.team); },
      [](const tw::ScatterConfig&) -> std::string { return "scatter directly"; },
      [](const tw::BinsConfig&) -> std::string { return "scatter to bins in shared memory"; },
      [](const tw::SegmentsConfig&) -> std::string { return "reduce segments"; },
      [](const tw::KeysConfig& keys) -> std::string {
        return keys.sorts ? "sort the indices" : "mark replaced values";
      },
      [](const tw::TopKConfig& top_k) { return "select from " + team_method(top_k.team); },
      [](const tw::SampleConfig& sample) { return "sample from " + team_method(sample.team); },
      [](const tw::RaggedConfig&) -> std::string { return "scan the counts"; }};
  return concat(std::visit(describe, config),
                loader.repeated_axis == kNoAxis ? "" : " through a table of sources",
                loader.tile.is_used ? ", in tiles" : concat(", vectors of ", loader.vector),
                loader.list_capacity > 0 ? ", for a list" : "");
}

KernelSpec make_kernel(const LoopNest& nest, const tw::LoaderConfig& loader,
                       const FamilyConfig& config, const ThreadBudget& budget) {
  const int cost = budget.cost < 0 ? nest.program().cost : budget.cost;
  const bool is_outlined = cost > kCommonTuning.always_inlined_cost &&
                           int64_t{cost} * budget.evaluations > kCommonTuning.inline_budget;
  // Large expressions and 64-bit offsets would spill where a plain kernel does not.
  const int registers = is_outlined || nest.slot_count() > 8 ? 2 * budget.registers
                        : nest.wide_index() ? budget.registers + kCommonTuning.wide_index_registers
                                            : budget.registers;
  // The compiler caps a thread's registers so that this many blocks fit an SM.
  const int resident_blocks = std::clamp(nest.device().threads_per_sm / budget.max_threads, 1, 16);
  const int min_blocks =
      std::clamp(kRegistersPerSm / (registers * budget.max_threads), 1, resident_blocks);

  KernelSpec kernel{.program = &nest.program(),
                    .loader = loader,
                    .dtypes = {nest.slot_count(), {}},
                    .config = config,
                    .max_threads = budget.max_threads,
                    .min_blocks = min_blocks,
                    .is_outlined = is_outlined};
  for (int slot = 0; slot < nest.slot_count(); ++slot)
    kernel.dtypes.at[slot] = nest.operand(slot).dtype;
  return kernel;
}

}  // namespace tadwise::cuda
