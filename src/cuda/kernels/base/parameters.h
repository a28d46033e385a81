// The run-time arguments of every kernel family. A kernel takes one `Parameters`. Every field has 8
// bytes, so the host can write one without knowing its exact type.
#pragma once

#include "core/scalar.h"

namespace tw {

// A kernel whose blocks must all meet is launched once for each of these that it needs.
enum class Phase : i64 {
  partial,  // each block leaves a partial result in scratch memory
  merge,    // the partial results are combined, in a fixed order
  finish,   // each block writes its outputs, given the combined results
};

// Division by multiplication (Granlund and Montgomery, 1994), of numbers whose top bit is clear.
struct Divisor {
  i64 value;
  u64 multiplier;
  i64 shift;
};

struct MapGeometry {
  i64 count;
  i64 head;   // elements before the first whole vector
  u64 table;  // for each coordinate along the repeated axis, if there is one, slot 0's coordinate
};

// Axis A, the last but one, is the one along which the tiled operands are consecutive; B is last.
struct TransposeGeometry {
  Divisor inner_tiles;  // along the axis that consecutive blocks follow
  Divisor outer_tiles;
  i64 a_is_inner;
  Divisor staged_vectors;  // in a staged row; if a tile spans A, in a group of rows
  Divisor vectors_along_b;
  i64 tile_a;  // a tile's extents
  Divisor tile_b;
  i64 padding;     // bytes after each vector's worth of a tile's rows, against bank conflicts
  i64 slot_bytes;  // of shared memory for each tiled operand
};

struct TeamGeometry {
  Phase phase;
  i64 total_teams;  // one for each row, or for each vector of columns
  i64 length;       // elements in a row
  i64 steps;        // in a row, unless it is peeled: then each row works its own out
  Divisor vectors;  // along the axis that they follow
  i64 steps_per_part;
  Divisor parts;           // blocks that share a row
  Divisor lanes;           // threads in a team
  Divisor teams;           // in a block
  Divisor adjacent_teams;  // column teams that are side by side in memory; it divides `teams`
  u64 partials;            // scratch memory: a state for each part of each row
  i64 prefetch_distance;   // how many rows or tiles ahead a team prefetches, if it does
};

struct RowsGeometry : TeamGeometry {
  i64 rows_per_block;     // rows that a block takes at a time
  i64 merge_bytes;        // of shared memory for one merge
  i64 shared_steps;       // steps that each thread holds in shared memory
  i64 shared_steps_byte;  // where in shared memory those begin
  i64 sum_teams;          // how many teams share the rows, if they sum over them
  i64 sum_pitch;          // elements from one team's sums in `partials` to the next one's
};

struct ShortRowsGeometry {
  i64 rows;
  i64 length;  // elements in a row
  i64 rows_per_block;
  i64 head;          // elements of the loop nest before its first aligned vector
  i64 result_bytes;  // of shared memory for each result
  Divisor lanes;     // threads for each row
};

inline constexpr int kRaggedThreads = 256;
inline constexpr int kCountsPerThread = 8;
inline constexpr int kCountsPerChunk = kRaggedThreads * kCountsPerThread;
// A chunk's entries, a spare one after each thread's against bank conflicts, and the warps' sums.
inline constexpr int kRaggedSharedEntries = kCountsPerChunk + kRaggedThreads + 32;

struct RaggedGeometry {
  Phase phase;
  u64 counts;
  i64 count_stride;
  i64 length;  // how many counts there are
  i64 total;   // what they must add up to: the output's extent
  i64 chunks;
  i64 piece;       // how many output positions a block takes of a chunk that has many
  i64 others;      // elements for each position
  u64 starts;      // scratch memory: each chunk's first output position, and then the counts' sum
  u64 bad_counts;  // the address of `bad_counts` in the stream's Faults
};

// The shared memory that it takes to stage so many bytes. They may start up to 15 bytes into it, so
// that they have the same alignment as in global memory.
constexpr int staging_bytes(int run_bytes) { return (run_bytes + 31) / 16 * 16; }

// A cluster's buffer for merging starts with a barrier, which takes this much of it.
inline constexpr int kBarrierBytes = 16;

// A team that sums over the rows moves its sums to memory after each kRowsPerSumBatch rows, and
// takes at most kMostSummedRows in all. It divides f32 terms by kMostSummedRows, so that none
// of its sums can overflow.
inline constexpr int kRowsPerSumBatch = 64;
inline constexpr int kMostSummedRows = 4096;

// A scan's tiles pass their totals up a tree in which each node has so many children.
inline constexpr int kScanTreeWidth = 32;
// A bound on the number of nodes in such a tree. Its levels are stored one after the other, from
// the leaves up.
constexpr i64 scan_tree_nodes(i64 tiles) { return tiles + tiles / (kScanTreeWidth - 1); }

// What kernels have found wrong with the data. It is in host memory, and starts as zeros.
struct alignas(16) Faults {
  // An index that was out of range, and its table's extent plus 1, so that 0 means no fault. The
  // two are written in one access, so they always come from the same fault.
  i64 index;
  i64 extent_plus_1;
  i64 bad_counts;
};

template <class Geometry, int Slots, int Rank>
struct Parameters {
  Geometry geometry;
  u64 base[Slots];  // an address, a value's bits, or where an index starts
  struct {
    Divisor extent;
    i64 stride[Slots];
  } axes[Rank];
};

template <class Geometry, int Slots, int Rank>
struct ParametersWithTables : Parameters<Geometry, Slots, Rank> {
  u64 faults;
  struct {
    i64 extent;
    i64 stride;
  } tables[Slots];  // along the gathered axis; unused for a slot that is no table
};

}  // namespace tw
