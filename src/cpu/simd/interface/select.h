// The loops of top-k and of the sampler. They read their input exactly. A *key* is what
// core/ranking.h makes of a value: an unsigned integer of the same size, lower if it ranks earlier.
#pragma once

#include <cstdint>

#include "cpu/simd/interface/block.h"

namespace tadwise::cpu {

// How many elements are compared with a threshold before any of them is looked at.
inline constexpr int kSelectGroup = 64;

// Up to this length, rows are ranked many at a time.
inline constexpr int kLongestShortRow = 32;

// Consecutive elements of a row.
struct RowPiece {
  const void* values;
  int count;
  int64_t position;  // of the first, in its row
  bool is_smallest;
};

// Elements that may be among the first of their row, in the order of their positions.
struct Candidates {
  void* keys;
  void* values;
  int64_t* positions;
  int count;
};

// Bins of keys. Bin i has the 2^shift keys from `first_key + (i << shift)` on, up to `last_key`.
struct Histogram {
  double* bins;  // at least kChunk
  uint64_t first_key;
  uint64_t last_key;
  int shift;
};

// Where a loop takes a `surplus`, it may settle for that many elements more than k, which is
// faster.
struct SelectLoops {
  // Appends the elements whose keys are at most `last_key`. It stops after a group that leaves
  // `enough` candidates or more, and returns how many elements it has been through.
  int (*collect)(Candidates& candidates, int enough, const RowPiece& piece, uint64_t last_key);
  // A key that at least k of the elements reach, and seldom many more. There must be at least
  // `2 * groups` elements, and `groups` is a multiple of kChunk that is k or more. `spare` has room
  // for a key for each group.
  uint64_t (*bound)(const RowPiece& piece, int k, int groups, void* spare);
  // Drops all but the first k candidates, and returns a key that none of the others exceeds.
  uint64_t (*prune)(Candidates& candidates, int k, int surplus);
  // Gives each candidate its rank, by comparing it with all the others.
  void (*rank)(int32_t* ranks, const Candidates& candidates);
  // Writes the first k elements of each row in order, `pitch` elements after those of the row
  // before.
  void (*rank_short_rows)(void* values, int64_t* positions, int64_t pitch, const Block& x, int k,
                          bool is_smallest);

  // The rest are for floats with no NaN, largest first. An element's weight is exp(value - max).
  double (*total_weight)(const RowPiece& piece, double max) = nullptr;
  // It reads and writes to the end of the last chunk.
  void (*weigh)(void* weights, const void* values, int count, double max) = nullptr;
  // Adds the weight of each element to its bin, if it has one. If `max` is null, it adds 1.
  void (*add_to_bins)(const Histogram& histogram, const RowPiece& piece,
                      const double* max) = nullptr;
};

}  // namespace tadwise::cpu
