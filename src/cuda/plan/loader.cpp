#include "cuda/plan/loader.h"

#include <algorithm>
#include <bit>

#include "cuda/plan/tuning/common.h"

namespace tadwise::cuda {
namespace {

static_assert(std::extent_v<decltype(tw::LoaderConfig::operands.at)> == kMaxSlots);

// Whether every multiple of `elements` is a whole number of the slot's aligned accesses.
bool is_whole_accesses(const LoopNest& nest, int slot, int vector, int64_t elements) {
  const int size = nest.element_size(slot);
  return (elements * size & (std::min(vector * size, kVectorBytes) - 1)) == 0;
}

Access access_along_axis(const LoopNest& nest, const Vectors& vectors, int slot) {
  const int64_t stride = nest.stride(vectors.axis, slot);
  if (nest.index_varies(slot, vectors.axis)) return Access::strided;
  if (stride == 0) return Access::broadcast;
  const bool is_looked_up = slot == 0 && vectors.axis == nest.repeated_axis();
  if (stride != 1 || is_looked_up || vectors.tail == tw::Tail::striped) return Access::strided;
  if (vectors.tail == tw::Tail::overlapped) return Access::misaligned;
  return is_aligned(nest, vectors, slot) ? Access::aligned : Access::misaligned;
}

// The bitwise or of the terms that make up the offsets at which the slot's vectors start: its first
// element, and its strides along the other axes. A low bit that is clear here is clear in all those
// offsets. In peeled rows, each term is taken relative to the slot that the rows are aligned to.
int64_t low_bits_of(const LoopNest& nest, const Vectors& vectors, int slot) {
  const int model = vectors.aligned_to;
  int64_t low_bits = nest.first_element(slot) - (model == kNoSlot ? 0 : nest.first_element(model));
  for (int axis = 0; axis < nest.rank(); ++axis) {
    if (axis != vectors.axis)
      low_bits |= nest.stride(axis, slot) - (model == kNoSlot ? 0 : nest.stride(axis, model));
  }
  return low_bits;
}

bool is_aligned_index(const LoopNest& nest, const Vectors& vectors, int slot) {
  return vectors.length > 1 && nest.stride(vectors.axis, slot) == 1 &&
         vectors.tail == tw::Tail::none && vectors.aligned_to == kNoSlot &&
         nest.extent(vectors.axis) % vectors.length == 0 &&
         low_bits_of(nest, vectors, slot) % vectors.length == 0;
}

// Chooses how a table is read. An index that is computed from the coordinate along the vectors'
// axis often stays within one vector of the table, as in a swap of neighbours. `loader` must have
// the accesses of the slots before this one.
tw::Gather gather_along_axis(const LoopNest& nest, const Vectors& vectors,
                             const tw::LoaderConfig& loader, int slot) {
  if (!nest.index_varies(slot, vectors.axis)) return tw::Gather::by_vector;
  bool follows_vectors = true;
  for (uint64_t slots = nest.program().index_slots[slot]; slots != 0; slots &= slots - 1) {
    const int source = std::countr_zero(slots);
    follows_vectors &= nest.stride(vectors.axis, source) == 0 ||
                       loader.operands.at[source].access == Access::aligned_index;
  }
  const TableAxis& table = nest.operand(slot).table;
  const int size = nest.element_size(slot);
  const bool has_whole_vectors =
      table.stride == 1 && table.extent > 0 && table.extent % vectors.length == 0 && size <= 4 &&
      size * vectors.length >= 4 && nest.stride(vectors.axis, slot) == 0 &&
      is_whole_accesses(nest, slot, vectors.length, low_bits_of(nest, vectors, slot));
  return follows_vectors && has_whole_vectors ? tw::Gather::within_vector : tw::Gather::by_element;
}

}  // namespace

bool is_aligned(const LoopNest& nest, const Vectors& vectors, int slot) {
  return is_whole_accesses(nest, slot, vectors.length,
                           low_bits_of(nest, vectors, slot) | nest.operand(slot).table.stride);
}

tw::LoaderConfig strided_loader(const LoopNest& nest, const Vectors& vectors) {
  tw::LoaderConfig loader{.inputs = nest.input_count(),
                          .results = static_cast<int>(nest.program().results.size()),
                          .rank = nest.rank(),
                          .kept_rank = nest.kept_rank(),
                          .wide_index = nest.wide_index(),
                          .vector = vectors.length,
                          .vector_axis = vectors.axis,
                          .tail = vectors.tail,
                          .repeated_axis = nest.repeated_axis(),
                          .operands = {nest.slot_count(), {}}};
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    const bool is_index = nest.operand(slot).source == Source::index && nest.is_used(slot);
    loader.operands.at[slot].access = nest.in_memory(slot) ? Access::strided
                                      : is_index           ? Access::index
                                                           : Access::value;
    if (!nest.is_table(slot) || !nest.is_used(slot)) continue;
    loader.operands.at[slot].gather = tw::Gather::by_element;
    loader.operands.at[slot].is_checked = nest.operand(slot).table.is_checked;
  }
  return loader;
}

tw::LoaderConfig loader_along_axis(const LoopNest& nest, const Vectors& vectors) {
  tw::LoaderConfig loader = strided_loader(nest, vectors);
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    tw::OperandConfig& operand = loader.operands.at[slot];
    if (nest.in_memory(slot)) operand.access = access_along_axis(nest, vectors, slot);
    if (operand.access == Access::index && is_aligned_index(nest, vectors, slot))
      operand.access = Access::aligned_index;
    if (operand.gather != tw::Gather::none)
      operand.gather = gather_along_axis(nest, vectors, loader, slot);
  }
  return loader;
}

void mark_prefetched(const LoopNest& nest, int first_axis, tw::LoaderConfig& loader) {
  for (int slot = 0; slot < nest.input_count(); ++slot) {
    const bool is_shared_by_rows =
        first_axis > 0 && nest.extent(0) > 1 && nest.stride(0, slot) == 0;
    loader.operands.at[slot].is_prefetched =
        nest.is_large(slot) && !is_shared_by_rows && nest.is_dense(slot, first_axis);
  }
}

FlatLoader flat_loader(const LoopNest& nest, int vector, int primary) {
  const int64_t row_length = nest.extent(nest.last_axis());
  const int64_t head = nest.is_dense(primary) ? -nest.first_element(primary) & (vector - 1) : 0;
  const bool crosses_rows = nest.rank() > 1 && (row_length % vector != 0 || head != 0);
  const bool has_short_rows = row_length < int64_t{kCommonTuning.short_row_vectors} * vector;

  tw::LoaderConfig loader = loader_along_axis(nest, {.axis = nest.last_axis(), .length = vector});
  bool uses_rows = false;
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    auto& [access, is_flat, is_weight, is_staged, buffer, is_prefetched, gather, is_checked] =
        loader.operands.at[slot];
    if (access == Access::index || access == Access::aligned_index) {
      is_flat = vector > 1 && nest.follows_positions(slot, 0, nest.rank()) &&
                (nest.first_element(slot) + head) % vector == 0;
      access = is_flat ? Access::aligned_index : crosses_rows || head != 0 ? Access::index : access;
      uses_rows |= !is_flat;
      continue;
    }
    if (gather == tw::Gather::within_vector && (crosses_rows || head != 0))
      gather = tw::Gather::by_element;
    is_flat = nest.is_dense(slot) && (is_consecutive(access) || nest.count() == 1);
    if (is_flat) {
      const bool aligned = is_whole_accesses(nest, slot, vector, nest.first_element(slot) + head);
      access = aligned ? Access::aligned : Access::misaligned;
    } else if (is_consecutive(access) && (crosses_rows || head != 0)) {
      access = has_short_rows ? Access::strided : Access::misaligned;
    }
    uses_rows |= !is_flat && access != Access::value;
  }
  // Flat operands never look at the rows, so kernels that have no others need not differ by them.
  const bool is_specialized = crosses_rows && row_length < vector && uses_rows;
  const tw::OperandConfig& output = loader.operands.at[nest.first_output()];
  const bool scatters_stores =
      output.access == Access::strided || (output.access == Access::misaligned && !output.is_flat &&
                                           nest.element_size(nest.first_output()) <= 2);
  return {loader,
          {.peeled = head != 0,
           .crosses_rows = crosses_rows,
           .short_row_length = is_specialized ? static_cast<int>(row_length) : 0},
          head,
          scatters_stores};
}

}  // namespace tadwise::cuda
