#include "cuda/plan/loader.h"

#include <algorithm>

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
  if (stride == 0) return Access::broadcast;
  const bool is_looked_up = slot == 0 && vectors.axis == nest.repeated_axis();
  if (stride != 1 || is_looked_up || vectors.tail == tw::Tail::striped) return Access::strided;
  if (vectors.tail == tw::Tail::overlapped) return Access::misaligned;
  return is_aligned(nest, vectors, slot) ? Access::aligned : Access::misaligned;
}

}  // namespace

// A vector starts at the slot's first element plus multiples of the other axes' strides. In peeled
// rows, only the differences from the slot that they are aligned to matter.
bool is_aligned(const LoopNest& nest, const Vectors& vectors, int slot) {
  const int model = vectors.aligned_to;
  int64_t low_bits = nest.first_element(slot) - (model == kNoSlot ? 0 : nest.first_element(model));
  for (int axis = 0; axis < nest.rank(); ++axis) {
    if (axis != vectors.axis)
      low_bits |= nest.stride(axis, slot) - (model == kNoSlot ? 0 : nest.stride(axis, model));
  }
  return is_whole_accesses(nest, slot, vectors.length, low_bits);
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
  }
  return loader;
}

tw::LoaderConfig loader_along_axis(const LoopNest& nest, const Vectors& vectors) {
  tw::LoaderConfig loader = strided_loader(nest, vectors);
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    if (nest.in_memory(slot))
      loader.operands.at[slot].access = access_along_axis(nest, vectors, slot);
  }
  return loader;
}

FlatLoader flat_loader(const LoopNest& nest, int vector, int primary) {
  const int64_t row_length = nest.extent(nest.last_axis());
  const int64_t head = nest.is_dense(primary) ? -nest.first_element(primary) & (vector - 1) : 0;
  const bool crosses_rows = nest.rank() > 1 && (row_length % vector != 0 || head != 0);
  const bool has_short_rows = row_length < int64_t{kCommonTuning.short_row_vectors} * vector;

  tw::LoaderConfig loader = loader_along_axis(nest, {.axis = nest.last_axis(), .length = vector});
  bool uses_rows = false;
  for (int slot = 0; slot < nest.slot_count(); ++slot) {
    auto& [access, is_flat] = loader.operands.at[slot];
    is_flat = nest.is_dense(slot) && (is_consecutive(access) || nest.count() == 1);
    if (is_flat) {
      const bool aligned = is_whole_accesses(nest, slot, vector, nest.first_element(slot) + head);
      access = aligned ? Access::aligned : Access::misaligned;
    } else if (is_consecutive(access) && crosses_rows) {
      access = has_short_rows ? Access::strided : Access::misaligned;
    }
    uses_rows |= !is_flat && access != Access::value;
  }
  // Flat operands never look at the rows, so kernels that have no others need not differ by them.
  const bool is_specialized = crosses_rows && row_length < vector && uses_rows;
  return {loader,
          {.peeled = head != 0,
           .crosses_rows = crosses_rows,
           .short_row_length = is_specialized ? static_cast<int>(row_length) : 0},
          head};
}

}  // namespace tadwise::cuda
