// The compile-time configuration of every kernel family. A planner fills these structs in, and
// codegen/source.cpp writes them into the kernel's source, which then reads, for example:
//
//   #include "base/prelude.cuh"
//   namespace tw {
//   constexpr LoaderConfig kLoader{/*inputs=*/2, /*results=*/1, ...};
//   constexpr MapConfig kConfig{/*flat=*/{...}, /*threads=*/128, /*unroll=*/2};
//   using StoredTypes = TypeList<bf16, f32, bf16>;  // of each operand in memory
//   using ResultTypes = TypeList<f32>;              // of each result of `evaluate`
//   TW_FN Elements<1> evaluate(Elements<2> inputs) { ... }
//   }
//   #include "map/map.cuh"
//   TW_KERNEL(tadwise_map, 128, 4, tw::MapParameters) { tw::run(parameters); }
//
// Those five names are all that is generated for a map or a reduction. A program with gathers adds
// `gather_index` (access/gather.cuh). Rows and scans have other functions in place of `evaluate`,
// which rows/passes.cuh and rows/scan.cuh describe.
//
// Each different configuration is a kernel to compile, so extents, strides and addresses are not
// here: they are run-time arguments, in parameters.h.
//
// Both the host's compiler and NVRTC read this file, so it is C++17 with no standard headers. A new
// field must also be named in plan/fields.h; the library does not compile until it is.
#pragma once

#include "core/reduce_op.h"

namespace tw {

using tadwise::ReduceOp;

template <class T, int Capacity>
struct List {
  int size;
  T at[Capacity];
};

// The loader (access/), which every kernel uses.

// How a thread reaches one operand's elements of a vector.
enum class Access : unsigned char {
  value,          // a scalar that came with the launch
  index,          // index(k): the offset is the value
  aligned_index,  // an index that rises by 1 from a multiple of the vector's length
  aligned,        // consecutive, at a multiple of the vector's size
  misaligned,     // consecutive, anywhere
  broadcast,      // all the same element
  strided,        // one at a time
};

// How vectors cover an axis whose extent is no multiple of their length. For vectors of 4 elements
// on an axis of 10:
enum class Tail : unsigned char {
  none,        // there is no such axis, or the kernel peels single elements off its ends
  overlapped,  // the last vector starts early: 0 1 2 3, 4 5 6 7, 6 7 8 9
  striped,     // a vector's elements lie apart: 0 3 6 9, 1 4 7, 2 5 8
};

// How a thread reads a vector of a table (access/gather.cuh).
enum class Gather : unsigned char {
  none,           // the operand is no table
  by_vector,      // its elements have one index, so it is an ordinary vector at a further offset
  by_element,     // one at a time
  within_vector,  // as one aligned vector if that holds them all, and otherwise one at a time
};

struct OperandConfig {
  Access access;
  bool is_flat;    // it is row-major without gaps, so its offset is the position in the loop nest
  bool is_weight;  // it is the same in every row; set only if the kernel makes use of that
  bool is_staged;  // the block has a tile of it in shared memory, to which its offsets refer
  unsigned char buffer;  // which of the tile's buffers has it, if it is staged
  bool is_prefetched;    // a block fetches a later block's elements into the second-level cache
  Gather gather;
  bool is_checked;  // an index that is out of this table's range is reported
};

// A piece of shared memory for one operand's part of a tile, or for several that interleave. A set
// of axes has a bit for each.
struct BufferConfig {
  int slot;          // of the operand with the lowest address
  int run_axes;      // those that one run of memory covers
  int other_axes;    // those along which there are further runs
  int falling_axes;  // those of `run_axes` along which the addresses fall
};

// A box of the loop nest that goes through shared memory (access/tile.cuh).
struct TileConfig {
  bool is_used;
  int axes;        // along any other, its extent is 1
  int whole_axes;  // that one tile covers
  int halo_axis;   // along which tiles overlap, so that the output's runs can end on sectors; or -1
  List<BufferConfig, 12> buffers;
};

struct LoaderConfig {
  int inputs;       // the first slots; the outputs follow them
  int results;      // of `evaluate`
  int rank;         // of the loop nest
  int kept_rank;    // the axes after these make up a row
  bool wide_index;  // offsets take 64 bits, and not 32
  int vector;       // how many elements a thread loads and stores at a time
  int vector_axis;  // the axis that they follow
  Tail tail;
  int repeated_axis;  // along it, slot 0 looks its coordinate up in a table; or -1
  List<OperandConfig, 64> operands;
  TileConfig tile = {};
  int list_capacity = 0;  // how many problems one launch can take (access/list.cuh); 0 for just one
};

// Vectors that run through the whole loop nest in row-major order (access/flat.cuh).
struct FlatConfig {
  bool peeled;           // a few single elements come before the first vector, to align it
  bool crosses_rows;     // a vector may run past the end of the last axis
  int short_row_length;  // that axis's extent if it is shorter than a vector, or else 0
};

// Elementwise kernels (map/).

struct MapConfig {
  FlatConfig flat;
  int threads;  // in a block
  int unroll;   // vectors for each thread
  // Whether the launch before this one is a reduction. The map may then start before that has
  // ended, and its first blocks take the last vectors, which the reduction has left in the cache.
  bool follows_reduction;
  bool has_streams;  // consecutive blocks work far apart, on elements that share an input
};

struct TiledMapConfig {
  int unroll;              // elements that a thread takes at once
  bool follows_reduction;  // as in MapConfig
};

// Kernels that work on rows (collective/ and rows/).

// The threads that work together on one row, or on one vector of columns.
enum class Team : unsigned char { part_of_warp, block, column };

// Whether a row is shared between blocks, and how those meet.
enum class Span : unsigned char {
  block,    // it is not shared
  cluster,  // through each other's shared memory
  grid,     // through scratch memory
};

struct TeamConfig {
  Team kind;
  Span span;
  // The slot in which a peeled row's vectors are aligned; or -1, if they start where the row does.
  int primary;
  int warps;  // a power of two that is no less than a block's warps, if the team is a block
  int edges;  // how many peeled elements a thread takes at most; 0 if rows are not peeled
};

// What a thread keeps between its passes over a row.
enum class Hold : unsigned char {
  values,  // whatever a later pass needs, so that nothing is computed twice
  inputs,  // only the inputs, as they are stored; each pass computes from them
};

struct RowsConfig {
  TeamConfig team;
  Hold hold;
  int held_steps;    // in each thread's registers
  int whole_steps;   // how many of those exist in every thread, and so need no test
  int first_unroll;  // steps whose loads are in flight at once, in the first pass
  int later_unroll;  // steps whose loads are in flight at once, in a later pass
  bool is_long;      // a row is so long that the scaled sum of 16-bit floats could overflow
  bool loads_ahead;  // a team that takes many rows loads the next before it reduces this one
  bool loads_early;  // the first pass loads every input, and not only those that it reads
  int shared_slot;   // the input of which further steps are held in shared memory; or -1
  bool deals_rows;   // consecutive staged rows go to different warps (rows/rows.cuh)
  int fixed_lanes;   // of a team, if the kernel is compiled for just that many; or 0
};

struct ScanConfig {
  TeamConfig team;  // its span is Span::grid if each tile has a block of its own
  int steps;        // of a tile, for each lane
  int run;          // how many of a lane's steps are consecutive along the row
  int spacing;      // how many teams lie side by side in a warp
  int warp_lanes;   // the lanes that a team has in one warp
};

struct ReducerConfig {
  ReduceOp op;
  bool is_narrow;  // its elements come straight from 16 bits or fewer
  // For a logsumexp, the output whose sum_exp has the same elements and so does its work; or -1.
  int shares_with;
};

struct ReducersConfig {
  int state_bytes;  // a bound on the states of all the outputs together
  bool is_long;     // a sum takes more than one batch, so it needs a wide total besides
  List<ReducerConfig, 32> outputs;
};

struct ReduceConfig {
  TeamConfig team;
  ReducersConfig reducers;
  int unroll;             // steps whose loads are in flight at once: a round
  bool starts_early;      // it may start before the kernel that writes its inputs has ended
  bool has_whole_rounds;  // complete rounds have a loop of their own, with no bounds tests
};

struct TiledReduceConfig {
  TeamConfig team;  // part of a warp if a tile holds whole rows, and otherwise a column team
  ReducersConfig reducers;
  int unroll;        // elements that a lane takes at once
  int fixed_lanes;   // of a team that is part of a warp
  int fixed_length;  // of a row, if it is so short that one thread takes it at once; or 0
};

// Kernels that rank the elements of rows (select/). In these, a slot of -1 is one that is not
// there.

struct SelectConfig {
  int warp_lanes;       // the lanes that a team has in one warp
  int unroll;           // steps that a thread takes at once, in the first pass
  int later_unroll;     // in a later pass; it divides `unroll`
  bool wide_positions;  // they take 64 bits, and not 32
  bool is_smallest;
};

struct TopKConfig {
  TeamConfig team;  // its span is Span::grid if each part of a row is selected from by itself
  SelectConfig select;
  // The slots of the two outputs.
  int values;
  int indices;
  // If the elements are candidates from a longer row, the slot of their positions in that row.
  int positions;
};

struct SampleConfig {
  TeamConfig team;
  SelectConfig select;
  int tokens;  // this and the next six are slots
  int logprobs;
  int top_k;
  int top_p;
  int min_p;
  int seed;
  int counter;
  bool counts_by_1;  // along a row, so that four elements share a block of random numbers
  // Whether the elements that top_k keeps are known to fit the list, in every row. The code for the
  // other case is then left out.
  bool always_lists;
};

// Kernels that follow indices (index/).

struct RaggedConfig {
  int count_size;  // in bytes
  bool counts_are_signed;
  bool interleaved;  // each position has a few elements, and the output is one run of them all
};

// How an element of a direct scatter finds the others that have its index (index/scatter.cuh).
enum class Duplicates : unsigned char {
  none,      // there are none
  marked,    // a launch before it has marked all but the last
  searched,  // it reads every index along the axis
};

struct ScatterConfig {
  bool is_set;  // values replace the old ones, and `op` means nothing
  ReduceOp op;
  Duplicates duplicates;
  int axis;     // the scattered one
  int threads;  // in a block
  int unroll;   // vectors for each thread
};

struct BinsConfig {
  ReduceOp op;
  int bin_bytes;
  int index_bits;  // enough for every index in range
  int unroll;      // elements whose loads a thread has in flight at once
};

struct SegmentsConfig {
  ReducersConfig reducers;
  int column_lanes;  // of a warp, which take adjacent vectors; the others follow the axis
  int unroll;        // steps whose loads are in flight at once: a round
  int offset_size;   // in bytes; or 0, if the segments are the runs of a scatter's sorted keys
  bool offsets_are_signed;
  bool unrolls_ends;  // each step of a round has its own copy of the code that ends a segment
};

// The kernels that read only a scatter's index (index/keys.cuh).
struct KeysConfig {
  bool sorts;  // or else it marks the values that a later one replaces
};

}  // namespace tw
