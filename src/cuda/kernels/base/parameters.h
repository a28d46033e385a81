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
  u64 table;  // for each coordinate along the repeated axis, if there is one, slot 0's coordinate
  i64 count;
  i64 head;  // elements before the first whole vector
  Divisor streams;
  i64 stream_blocks;
};

struct TiledMapGeometry {
  u64 table;  // as in MapGeometry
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
  i64 row_groups;         // how many such groups of rows there are
  i64 merge_bytes;        // of shared memory for one merge
  i64 shared_steps;       // steps that each thread holds in shared memory
  i64 shared_steps_byte;  // where in shared memory those begin
  i64 sum_teams;          // how many teams share the rows, if they sum over them
  i64 sum_pitch;          // elements from one team's sums in `partials` to the next one's
};

// A step is one tile.
struct TiledReduceGeometry : TeamGeometry {
  Divisor tile_rows;
};

// A selection's histogram has this many coarse bins, and as many fine bins in each of those.
inline constexpr int kBinsPerLevel = 32;
inline constexpr int kHistogramBytes = 8 * kBinsPerLevel * (1 + kBinsPerLevel);
// The most groups of threads whose first elements are compared, to bound a selection.
inline constexpr int kMostBoundGroups = 512;
// A team's shared memory starts with so many bytes for counters and a value to broadcast.
inline constexpr int kSelectHeaderBytes = 48;
// A bound on the size of the states that a team merges. The kernels assert it.
inline constexpr int kSelectStateBytes = 48;

struct SelectGeometry : TeamGeometry {
  i64 capacity;    // of the list of candidates
  i64 held_steps;  // this and the next are as in select/ranked_row.cuh
  i64 span_bits;   // a span has 2^span_bits steps
  // Where things are in shared memory. Two buffers for merging come first, and then `team_bytes`
  // for each team. The other offsets count from the start of those.
  i64 merge_bytes;
  i64 team_bytes;
  i64 own_list_byte;  // the candidates that this block has found
  i64 list_byte;      // the whole team's; the same as the last, except in a cluster
  i64 histogram_byte;
  i64 summary_byte;  // 0 if there is no summary
  i64 held_byte;
};

struct TopKGeometry : SelectGeometry {
  i64 k;
  i64 value_stride;  // from one place in the order to the next
  i64 index_stride;
};

struct SampleGeometry : SelectGeometry {
  i64 mass_bits;  // in the fraction of a probability as a fixed-point number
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
  i64 piece;   // how many output positions a block takes of a chunk that has many
  i64 others;  // elements for each position
  u64 starts;  // scratch memory: each chunk's first output position, the counts' sum, and a flag
  u64 bad_counts;  // the address of `bad_counts` in the stream's Faults
};

// The output's axis along which a scatter places its values.
struct ScatteredAxis {
  i64 extent;
  i64 stride;
  u64 bad_index;  // the address of `scatter_index` in the stream's Faults; 0 if nothing is reported
};

struct ScatterGeometry {
  ScatteredAxis target;
  i64 total_vectors;
  Divisor vectors;  // along the last axis
};

struct BinsGeometry {
  ScatteredAxis target;
  Phase phase;
  i64 rows;
  Divisor parts;  // blocks that share a row
  i64 part_length;
  u64 partials;  // scratch memory: the bins of each part of each row
};

// The radix sort takes digits of up to kSortDigitBits bits, and has a thread for each of their
// values.
inline constexpr int kSortDigitBits = 9;
inline constexpr int kSortThreads = 1 << kSortDigitBits;
inline constexpr int kSortKeysPerThread = 8;
inline constexpr int kSortTileLength = kSortThreads * kSortKeysPerThread;
// Each warp's count of each digit, and then room for 64-bit numbers: one for each digit and each
// warp.
inline constexpr int kSortSharedBytes =
    kSortThreads / 32 * kSortThreads * 4 + (kSortThreads + 32) * 8;

struct KeysGeometry {
  ScatteredAxis target;
  Phase phase;
  i64 count;      // of indices
  i64 key_count;  // how many different keys there can be; it is also the key of a bad index
  i64 key_bits;   // that it takes to write that
};

struct SortGeometry {
  KeysGeometry keys;
  i64 digit_bits;
  i64 first_pass;  // of this launch
  i64 end_pass;
  i64 block_length;  // entries for each block: a whole number of tiles
  u64 counts;        // scratch memory: each block's count of each digit
  u64 entries[2];    // scratch memory, which the passes write in turn
};

struct MarkGeometry {
  KeysGeometry keys;
  i64 table_bits;
  i64 cleared_vectors;  // of 16 bytes, from the table's start to the end of the marks
  u64 table;            // scratch memory, like the next
  u64 marks;
};

// The results of so many chunks of segments are merged ahead, for segments that span them all.
inline constexpr int kChunksPerSpan = 32;
// A bound on the size of a ChunkHead.
inline constexpr int kChunkHeadBytes = 48;

struct SegmentsGeometry {
  Phase phase;
  i64 length;  // how many positions there are
  i64 chunks;
  Divisor total_vectors;  // of columns
  Divisor vectors;        // along the last kept axis
  Divisor column_groups;  // warps side by side
  // Scratch memory: a ChunkHead for each chunk; and the states of each column, for each chunk's
  // first segment, for each chunk's last, and for each span of chunks.
  u64 chunk_heads;
  u64 first_states;
  u64 last_states;
  u64 span_states;

  u64 entries;     // scratch memory: a scatter's sorted keys
  i64 key_count;   // the key of a bad index
  Divisor extent;  // of a scatter's output along the axis

  u64 offsets;
  i64 offset_stride;
  i64 segments;
  u64 bad_offset;  // the address of `offset` in the stream's Faults

  struct {
    i64 stride;  // from one segment, or one index, to the next
    f64 of_nothing;
  } outputs[31];
};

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

// A number that was out of range, and the extent plus 1, so that 0 means no fault. The two are
// written in one access, so they always come from the same fault.
struct alignas(16) RangeFault {
  i64 value;
  i64 extent_plus_1;
};

// What kernels have found wrong with the data. It is in host memory, and starts as zeros.
struct Faults {
  RangeFault gather_index;
  RangeFault scatter_index;
  RangeFault offset;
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
  u64 bad_index;  // the address of `gather_index` in the stream's Faults
  struct {
    i64 extent;
    i64 stride;
  } tables[Slots];  // along the gathered axis; unused for a slot that is no table
};

struct TileAxis {
  Divisor extent;   // of a whole tile; it divides 32-bit numbers
  i64 step;         // from one tile to the next: the extent, less any halo
  Divisor tiles;    // how many cover the axis
  Divisor spacing;  // the difference in number between two tiles that are neighbours along it
};

// Offsets and lengths are in elements.
struct TileBuffer {
  i64 start;  // in shared memory
  i64 width;  // from the first operand that interleaves in it to the last, inclusive
  i64 runs;
  i64 ragged_ends;      // two for each run, or 0 if all the runs are whole vectors
  Divisor run_vectors;  // the most aligned vectors that a run touches; it divides 32-bit numbers
  i64 lowest;           // this and the next are the offsets in memory that may be read
  i64 highest;
};

// How the threads share a tile's elements, as in `Tile::strip`. The divisors are for 32-bit
// numbers.
struct TileStrips {
  i64 count;
  i64 stripes;               // along the vectors' axis
  Divisor adjacent_stripes;  // it divides `stripes`
  Divisor across;            // places along the other axes
};

template <class Untiled, int Rank, int Buffers>
struct ParametersWithTile : Untiled {
  TileStrips strips;
  TileAxis tile_axes[Rank];
  struct : TileBuffer {
    i64 stride[Rank];  // in shared memory
  } buffers[Buffers > 0 ? Buffers : 1];
};

// One problem of a list, and the blocks of the grid that it has.
template <class ProblemParameters>
struct ListItem : ProblemParameters {
  i64 first_block;
  i64 blocks;
};

template <class Item, int Capacity>
struct ListParameters {
  // Each item's again, side by side for a search. Past the last item they are above every block.
  i64 first_blocks[Capacity];
  Item items[Capacity];
};

}  // namespace tw
