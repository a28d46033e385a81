// When a kernel should go through tiles in shared memory. Vectors take fewer instructions, so tiles
// are only for the layouts that vectors do not suit.
#pragma once

#include "cuda/plan/teams.h"

namespace tadwise::cuda {

// A large operand that lies in another order than the primary one, where the two agree for fewer
// than `bytes`; or kNoSlot. Threads that follow the primary one would take its elements from far
// apart.
int transposed_operand(const LoopNest& nest, int primary, int bytes);

// Whether there are several rows shorter than `limit`, which vectors of this length do not divide.
bool has_short_odd_rows(const LoopNest& nest, int vector, int limit);

// Whether a map should take tiles in place of these vectors.
bool map_gains_by_tiles(const LoopNest& nest, const FlatLoader& vectors);

// How a reduction would run without tiles.
struct VectorReduction {
  const RowVectors& vectors;
  int longest_vector;  // that its elements allow
  int64_t blocks;
};
bool reduction_gains_by_tiles(const LoopNest& nest, const tw::ReducersConfig& reducers,
                              const VectorReduction& untiled);

}  // namespace tadwise::cuda
