// What a planner and its kernel must agree on. Every field of a parameter has 8 bytes, so the host
// can write one without knowing its type.
#pragma once

#include "core/scalar.h"

namespace tw {

// How a thread reaches one operand's elements of a vector.
enum class Access : u8 {
  value,      // a scalar that came with the launch
  index,      // index(k): the offset is the value
  aligned,    // consecutive, at a multiple of the vector's size
  shifted,    // consecutive, anywhere
  broadcast,  // all the same element
  strided,    // one at a time
  tiled,      // through a transposing tile in shared memory
};

// The threads that work on one row, or on one vector of columns.
enum class Team : u8 { part_of_warp, block, column };

// How a team's vectors cover an axis whose extent is no multiple of theirs.
enum class Cover : u8 {
  whole,       // it is one, or single elements take the edges
  overlapped,  // the last vector starts early
  spaced,  // the axis is cut into as many pieces as a vector has elements, and it has one of each
};

// Whether a row is shared between blocks, and how they meet.
enum class Span : u8 { block, cluster, grid };

// A kernel that spans the grid is launched once for each phase that it has.
enum class Phase : i64 { gather, merge, finish };

// Division by multiplication, of numbers whose top bit is clear.
struct Divisor {
  i64 value;
  u64 multiplier;
  i64 shift;
};

struct MapGeometry {
  i64 count;
  i64 head;  // elements before the first whole vector
};

// Axis A, the last but one, is the one along which the tiled operands are consecutive; B is last.
struct TileGeometry {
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
  i64 units;   // rows, or vectors of rows: one for each team
  i64 length;  // how many elements a row has
  i64 steps;
  Divisor vectors;  // along the axis that they follow
  i64 steps_per_part;
  Divisor parts;    // blocks that share a row
  Divisor lanes;    // threads in a team
  Divisor teams;    // in a block
  Divisor abreast;  // teams of columns that lie side by side; a block has whole groups of them
  u64 partials;     // scratch, if it spans the grid
  u64 totals;
  i64 zero_masked;
  i64 parked;   // steps that each thread keeps in shared memory
  i64 parking;  // the byte at which they begin
};

struct ShortRowsGeometry {
  i64 rows;
  i64 length;
  i64 rows_per_block;
  i64 head;
  i64 result_bytes;  // of shared memory for each result
  Divisor lanes;
  i64 zero_masked;
};

inline constexpr int kRaggedThreads = 256;
inline constexpr int kCountsPerThread = 8;
inline constexpr int kCountsPerChunk = kRaggedThreads * kCountsPerThread;
// One spare entry for each thread's run keeps the runs in different banks.
inline constexpr int kRaggedSharedEntries = kCountsPerChunk + kRaggedThreads + 32;

struct RaggedGeometry {
  Phase phase;
  u64 counts;
  i64 count_stride;
  i64 length;
  i64 total;
  i64 chunks;
  i64 piece;   // how many output positions a block takes of a chunk that has many
  i64 others;  // elements for each position
  u64 starts;  // scratch: each chunk's first output position, and then the counts' total
  u64 bad_counts_flag;
};

template <class Geometry, int Slots, int Rank>
struct Parameters {
  Geometry geometry;
  u64 table;        // for each coordinate along the repeated axis, slot 0's coordinate
  u64 base[Slots];  // an address, a value's bits, or where an index starts
  struct {
    Divisor extent;
    i64 stride[Slots];
  } axes[Rank];
};

}  // namespace tw
