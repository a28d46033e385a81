#include "cuda/plan/tile_choice.h"

#include <algorithm>

#include "cuda/plan/tiling.h"
#include "cuda/plan/tuning/common.h"
#include "cuda/plan/tuning/reduce.h"
#include "cuda/plan/tuning/tile.h"

namespace tadwise::cuda {
namespace {

bool is_broadcast_along_any_axis(const LoopNest& nest, int slot) {
  for (int axis = 0; axis < nest.rank(); ++axis) {
    if (nest.stride(axis, slot) == 0) return true;
  }
  return false;
}

// Whether the input is a narrow image with a few interleaved channels, and the output has a wider
// plane for each. Reading the input once for each channel then costs less than a tile does.
bool splits_channels(const LoopNest& nest, int slot) {
  const int axis = nest.fastest_axis(slot);
  return axis == nest.last_axis() - 1 && nest.extent(axis) <= kTileTuning.few_channels &&
         nest.element_size(slot) < nest.element_size(nest.first_output());
}

// Whether a map's vectors would take so many of their narrow elements one at a time that tiles need
// fewer instructions.
bool splits_narrow_vectors(const LoopNest& nest, const FlatLoader& vectors) {
  const int last = nest.last_axis();
  const int cost = nest.program().cost;
  if (vectors.loader.vector < 8 || nest.count() < kTileTuning.least_narrow_count) return false;
  // A thread of a tile looks a position's source up once, for several rows.
  if (nest.repeated_axis() != kNoAxis) {
    return nest.repeated_axis() == last && nest.extent(last) >= kWarpLanes &&
           nest.count() / nest.extent(last) >= kTileTuning.least_reused_extent;
  }
  if (vectors.scatters_stores) {
    return nest.stride(last, nest.first_output()) == 1 &&
           nest.extent(last) >= kTileTuning.long_misaligned_row;
  }
  // Likewise it loads a small input, and computes from that, once for many elements.
  int small_inputs = 0;
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    const tw::OperandConfig& input = vectors.loader.operands.at[slot];
    if (!nest.in_memory(slot) || input.is_flat || input.access == Access::aligned) continue;
    const bool is_of_bytes = vectors.loader.vector == kVectorBytes;
    if (is_of_bytes && !is_broadcast_along_any_axis(nest, slot) &&
        cost < kCommonTuning.slow_element_cost)
      return true;
    const bool is_cheap = input.access == Access::broadcast &&
                          (!vectors.flat.crosses_rows || cost < kTileTuning.hoisted_cost);
    if (!nest.is_large(slot) && !is_cheap) ++small_inputs;
  }
  return small_inputs >= 2;
}

bool has_either(const tw::ReducersConfig& reducers, ReduceOp one, ReduceOp other) {
  return std::any_of(
      reducers.outputs.at, reducers.outputs.at + reducers.outputs.size,
      [&](const tw::ReducerConfig& output) { return output.op == one || output.op == other; });
}

bool finds_positions(const tw::ReducersConfig& reducers) {
  return has_either(reducers, ReduceOp::argmax, ReduceOp::argmin);
}

bool are_columns_awkward(const LoopNest& nest, const tw::ReducersConfig& reducers,
                         const VectorReduction& untiled) {
  const RowVectors& vectors = untiled.vectors;
  const int size = nest.element_size(vectors.primary);
  const bool is_costly = has_either(reducers, ReduceOp::variance, ReduceOp::logsumexp);
  const bool are_short = nest.row_length() < kTileTuning.short_narrow_column;

  // A thread, or a warp, reads little that is consecutive.
  if (vectors.length() * size <= (size == 1 ? 4 : 2) || vectors.loader.tail == tw::Tail::striped)
    return true;
  if (nest.kept_rank() > 1 && nest.extent(nest.kept_rank() - 1) * size <= kSectorBytes) return true;
  // Misaligned vectors of narrow elements take many instructions to put together.
  if (vectors.loader.tail == tw::Tail::overlapped &&
      (size == 1 || (size == 2 && (is_costly || are_short || finds_positions(reducers)))))
    return true;
  // A thread spends much of its time on merging and finishing the states of a whole vector.
  if (is_costly ? nest.row_length() < kTileTuning.short_costly_column
                : are_short && size == 1 && reducers.state_bytes > 8)
    return true;
  // The parts of wide teams leave so many partial results that there can be only few of them.
  return untiled.blocks < nest.device().sm_count && nest.count() > kTileTuning.filling_count;
}

bool are_rows_awkward(const LoopNest& nest, const tw::ReducersConfig& reducers,
                      const VectorReduction& untiled) {
  const RowVectors& vectors = untiled.vectors;
  const int size = nest.element_size(vectors.primary);
  const int64_t length = nest.row_length();
  // A row of several axes is awkward if its last one is short and suits no vectors.
  if (nest.kept_rank() != nest.last_axis()) {
    return nest.extent(nest.last_axis()) * size < kLineBytes &&
           (vectors.length() < untiled.longest_vector || vectors.loader.tail != tw::Tail::none);
  }
  if (size == 8 && length < kTileTuning.short_row_of_doubles) return true;
  // Any other is awkward if it is short beside its edges. But in a tile, narrow rows of nearly a
  // multiple of 128 bytes would all start in the same bank.
  if (!vectors.peeled || length >= kTileTuning.short_peeled_row) return false;
  return size < 4 ? (length * size + 2) % kLineBytes > 4 : reducers.state_bytes > 16;
}

}  // namespace

int transposed_operand(const LoopNest& nest, int primary, int bytes) {
  if (nest.rank() == 1 || nest.rank() > kMostTileRank || nest.count() < kTileTuning.least_count ||
      nest.is_batch_invariant())
    return kNoSlot;
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    if (slot == primary || !nest.is_large(slot) || nest.is_table(slot)) continue;
    if (nest.is_dense(slot) && nest.is_dense(primary)) continue;  // the usual case, found quickly
    if (TileOperand(nest, slot).is_transposed_from(TileOperand(nest, primary), bytes)) return slot;
  }
  return kNoSlot;
}

bool has_short_odd_rows(const LoopNest& nest, int vector, int limit) {
  return nest.extent(nest.last_axis()) % vector != 0 && nest.row_length() < limit &&
         (nest.row_count() > 1 || nest.is_batch_invariant());
}

bool map_gains_by_tiles(const LoopNest& nest, const FlatLoader& vectors) {
  if (nest.count() < kTileTuning.least_count || nest.has_tables() || !Tiling::is_possible(nest) ||
      (nest.repeated_axis() != kNoAxis && nest.rank() == 1))
    return false;
  const int output = nest.first_output();
  const int transposed = transposed_operand(nest, output, kTileTuning.common_run_bytes);
  if (transposed != kNoSlot && !splits_channels(nest, transposed)) return true;
  const bool may_interleave =
      nest.slot_count() > output + 1 && nest.stride(nest.last_axis(), output) > 1;
  if (may_interleave && Tiling(nest, kEverySlot).joins_outputs()) return true;
  return splits_narrow_vectors(nest, vectors);
}

bool reduction_gains_by_tiles(const LoopNest& nest, const tw::ReducersConfig& reducers,
                              const VectorReduction& untiled) {
  if (!Tiling::is_possible(nest) || reducers.state_bytes > kReduceTuning.thread_state_bytes ||
      (finds_positions(reducers) && nest.kept_rank() != nest.last_axis()))
    return false;
  const RowVectors& vectors = untiled.vectors;
  if (!vectors.by_column && has_short_odd_rows(nest, untiled.longest_vector, kTileTuning.short_row))
    return true;
  // The other reasons depend on how many rows there are, which batch invariance forbids.
  if (nest.count() < kTileTuning.least_reduced_count || nest.is_batch_invariant() ||
      nest.has_tables())
    return false;
  return transposed_operand(nest, vectors.primary, kSectorBytes) != kNoSlot ||
         (vectors.by_column ? are_columns_awkward : are_rows_awkward)(nest, reducers, untiled);
}

}  // namespace tadwise::cuda
