// The fields of the kernels' configurations, for code that treats them all alike: a kernel's key,
// and its generated source.
#pragma once

#include "cuda/kernels/base/config.h"

namespace tadwise::cuda {

// Defines `visit_fields(config, visit)`, which calls `visit("first, second", first, second)`. The
// structured binding does not compile unless it names every field, so none
// can be left out of a key.
#define TADWISE_FIELDS(Config, ...)                                 \
  template <class Visit>                                            \
  void visit_fields(const tw::Config& config, const Visit& visit) { \
    const auto& [__VA_ARGS__] = config;                             \
    visit(#__VA_ARGS__, __VA_ARGS__);                               \
  }

TADWISE_FIELDS(OperandConfig, access, is_flat, is_weight, is_staged, buffer, is_prefetched, gather,
               is_checked)
TADWISE_FIELDS(BufferConfig, slot, run_axes, other_axes, falling_axes)
TADWISE_FIELDS(TileConfig, is_used, axes, whole_axes, halo_axis, buffers)
TADWISE_FIELDS(LoaderConfig, inputs, results, rank, kept_rank, wide_index, vector, vector_axis,
               tail, repeated_axis, operands, tile, list_capacity)
TADWISE_FIELDS(FlatConfig, peeled, crosses_rows, short_row_length)
TADWISE_FIELDS(MapConfig, flat, threads, unroll, follows_reduction, has_streams)
TADWISE_FIELDS(TiledMapConfig, unroll, follows_reduction)
TADWISE_FIELDS(TeamConfig, kind, span, primary, warps, edges)
TADWISE_FIELDS(RowsConfig, team, hold, held_steps, whole_steps, first_unroll, later_unroll, is_long,
               loads_ahead, loads_early, shared_slot, deals_rows, fixed_lanes)
TADWISE_FIELDS(ScanConfig, team, steps, run, spacing, warp_lanes)
TADWISE_FIELDS(ReducerConfig, op, is_narrow, shares_with)
TADWISE_FIELDS(ReducersConfig, state_bytes, is_long, outputs)
TADWISE_FIELDS(ReduceConfig, team, reducers, unroll, starts_early, has_whole_rounds)
TADWISE_FIELDS(TiledReduceConfig, team, reducers, unroll, fixed_lanes, fixed_length)
TADWISE_FIELDS(SelectConfig, warp_lanes, unroll, later_unroll, wide_positions, is_smallest)
TADWISE_FIELDS(TopKConfig, team, select, values, indices, positions)
TADWISE_FIELDS(SampleConfig, team, select, tokens, logprobs, top_k, top_p, min_p, seed, counter,
               counts_by_1, always_lists)
TADWISE_FIELDS(RaggedConfig, count_size, counts_are_signed, interleaved)
TADWISE_FIELDS(ScatterConfig, is_set, op, duplicates, axis, threads, unroll)
TADWISE_FIELDS(BinsConfig, op, bin_bytes, index_bits, unroll)
TADWISE_FIELDS(SegmentsConfig, reducers, column_lanes, unroll, offset_size, offsets_are_signed,
               unrolls_ends)
TADWISE_FIELDS(KeysConfig, sorts)

#undef TADWISE_FIELDS

// Whether a field is a List, which has `size` values in `at`.
template <class Field>
concept ListField = requires(Field list) {
  list.at[list.size];
};

}  // namespace tadwise::cuda
