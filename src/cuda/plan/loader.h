// Chooses how the kernels' loader reaches each operand, given the way that vectors run.
#pragma once

#include "cuda/kernels/base/config.h"
#include "cuda/plan/loop_nest.h"

namespace tadwise::cuda {

using tw::Access;

constexpr bool is_consecutive(Access access) {
  return access == Access::aligned || access == Access::misaligned;
}

// Vectors of `length` elements that follow one axis.
struct Vectors {
  int axis;
  int length;
  tw::Tail tail = tw::Tail::none;
  // If set, each row is peeled, so that its vectors start where this slot is aligned.
  int aligned_to = kNoSlot;
};

// Whether all those vectors are aligned in `slot`, which is consecutive along their axis.
bool is_aligned(const LoopNest& nest, const Vectors& vectors, int slot);

// A loader that takes every operand an element at a time.
tw::LoaderConfig strided_loader(const LoopNest& nest, const Vectors& vectors);

// A loader for vectors that never cross the end of their axis.
tw::LoaderConfig loader_along_axis(const LoopNest& nest, const Vectors& vectors);

// Marks the large inputs that have no gaps along the axes from `first_axis` as prefetched.
void mark_prefetched(const LoopNest& nest, int first_axis, tw::LoaderConfig& loader);

// A loader for vectors that run through the whole nest in row-major order.
struct FlatLoader {
  tw::LoaderConfig loader;
  tw::FlatConfig flat;
  int64_t head;  // the elements before the first vector
  // Whether a vector of the first output takes several narrow stores. Each store of a warp then
  // touches many sectors.
  bool scatters_stores;
};
// The vectors start where slot `primary` is aligned, if that is dense.
FlatLoader flat_loader(const LoopNest& nest, int vector, int primary);

}  // namespace tadwise::cuda
