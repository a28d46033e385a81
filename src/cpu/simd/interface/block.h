// The views of memory that the SIMD loops work on.
//
// Most loops take *values*: arrays of i32 (bools too, as 0 and 1), i64, u64, f32 or f64. A loop may
// read and write past the end of a row, up to the next multiple of kChunk elements, unless its
// comment calls it *exact*. That spares it a scalar tail, and the interpreter's buffers have room.
#pragma once

#include <cstdint>

namespace tadwise::cpu {

// A whole number of vectors, for every type of value on every instruction set.
inline constexpr int kChunk = 16;

inline constexpr int kCacheLineBytes = 64;
inline constexpr int kLargestVectorBytes = 64;

// How far ahead of its loads a thread prefetches, when it reads one run of memory.
inline constexpr int kPrefetchBytes = 4096;

// Rows and columns of elements, with any strides. The strides are counted in elements.
struct Grid {
  int rows;
  int columns;
  int64_t row_stride;
  int64_t column_stride;

  bool operator==(const Grid&) const = default;
};

// Where runs of memory start, in bytes. Every row has the same runs, at any offsets from its start.
struct RunPlaces {
  const int64_t* offsets;
  int64_t row_bytes;  // from one row to the next
};

// Runs of one length that are to be copied.
struct RunTable {
  RunPlaces to;
  RunPlaces from;
  int rows;
  int runs;  // in each row
  int run_bytes;
};

// Rows of consecutive elements.
struct Block {
  const void* data;
  int rows;
  int columns;
  int64_t pitch;               // from one row to the next, in elements
  bool has_rows_below = true;  // if not, the next block lies beside this one, or after it
  // The data is unlikely to be in a cache, so prefetching gains more than it costs.
  bool from_memory = false;
  // The input is too large for a cache. Unlike `from_memory`, this depends on the shapes alone and
  // not on the thread count, so it may decide the order of a sum.
  bool is_large = false;
  // A row's result may not depend on the other rows, or on how many there are.
  bool is_batch_invariant = false;
  const void* row_bias = nullptr;  // a value to add to each row, for the loops that take one
};

// Where the block after the present one lies. A loop with much arithmetic prefetches it a line at a
// time, so that memory is busy meanwhile. The address need not be valid.
struct NextBlock {
  uintptr_t address;
  int64_t element_bytes;
  int64_t row_bytes;
};

}  // namespace tadwise::cpu
