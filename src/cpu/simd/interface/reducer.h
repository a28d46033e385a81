// The loops of reductions, which read their input exactly, and of scans.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "cpu/simd/interface/block.h"

namespace tadwise::cpu {

// How many runs of memory a thread reads side by side. One run keeps too few loads in flight.
inline constexpr int kReadStreams = 8;

// The most rows from which a reducer makes the results of columns without states.
inline constexpr int kTallestWholeColumn = 64;

// The inner loops of a *fold*: a reduction by one associative operator, such as a sum or a maximum.
// rows/fold.cpp cuts a block into calls of these. A fold's data passes through three types:
//
//   element   what the input holds                                         bf16, in a sum of bf16
//   lane      a partial result in a vector, of a short batch of elements   f32
//   total     the result so far for one output, which batches go into      f64
//
// These loops are called often and do little each time, so they take a block's fields in registers
// and not as a Block. A `prefetch_bytes` says how far past each load a loop prefetches.
struct FoldLoops {
  int element_size;
  int lane_size;
  int total_size;
  int lanes;  // in a vector
  int longest_short_row;

  // Converts `count` elements, at least a vector of them. Null if elements are lanes already.
  void (*load_lanes)(void* lanes, const void* elements, int count, int64_t prefetch_bytes);
  // Folds each row to one vector. The first `whole` columns, a multiple of `lanes`, are loaded as
  // whole vectors. At most a vector's worth remains, and is taken from the vector that ends where
  // the row does, which must be readable.
  void (*along_rows)(void* vectors, const void* elements, int rows, int columns, int64_t pitch,
                     int whole, int64_t prefetch_bytes);
  // Folds kReadStreams runs, which start `apart` elements from one another, to a vector each. Each
  // run has `steps` vectors.
  void (*along_streams)(void* vectors, const void* elements, int64_t apart, int steps,
                        int64_t prefetch_bytes);
  // Folds each column to one lane. There must be at least a vector of columns.
  void (*down_columns)(void* lanes, const void* elements, int rows, int columns, int64_t pitch,
                       int64_t prefetch_bytes);

  // Folds each row of a block of lanes to one lane. Rows have at most `longest_short_row`.
  // `may_group` allows faster loops for whole groups of rows, which fold in another order.
  void (*fold_short_rows)(void* folded, const void* lanes, int rows, int columns, int64_t pitch,
                          int64_t prefetch_bytes, bool may_group);
  // Folds each of `count` vectors to one lane.
  void (*fold_vectors)(void* lanes, const void* vectors, int count);
  // Folds kReadStreams vectors into the first of them.
  void (*join_streams)(void* vectors);

  void (*reset)(void* totals, int count);
  // Adds lane i to total i.
  void (*add_lanes)(void* totals, const void* lanes, int count);
  // Adds lane i to total `places[i]`, and sets the mark with that number to 1. Places may repeat.
  void (*add_lanes_at)(void* totals, uint8_t* marks, const int64_t* places, const void* lanes,
                       int count);
  // Adds all the lanes of vector i to total i * `stride`.
  void (*add_vectors)(void* totals, int64_t stride, const void* vectors, int count);
  void (*merge)(void* totals, const void* later, int count);
};

// One reduction of one type. It works on arrays of states, with a state for each output. Blocks
// come in rising order, and `position` is that of a block's first element among those reduced.
//
// A reducer has `add_rows` and `add_columns`, or a `fold`; only argmax and argmin mix the two. The
// functions of rows/fold.h add blocks to the states of every kind.
struct Reducer {
  int state_size;
  DType result_type;
  void (*reset)(void* states, int count);
  void (*merge)(void* states, const void* later, int count);
  // `length` is the number of elements that each state has taken.
  void (*finish)(void* results, const void* states, int count, int64_t length);

  // Set for a sum that is computed in f32. It is like `finish`, but its results are f64, and so
  // hold a sum that is past the range of f32.
  void (*finish_wide)(void* results, const void* states, int count, int64_t length) = nullptr;

  void (*add_rows)(void* states, const Block& x, int64_t position) = nullptr;
  void (*add_columns)(void* states, const Block& x, int64_t position) = nullptr;
  // Set if the states cost much more than an element does. It makes the results of a block that
  // holds its columns from top to bottom, and has at least kChunk of them. It returns false if they
  // need states after all.
  bool (*of_columns)(void* results, const Block& x) = nullptr;
  // Rows of up to this many elements are reduced faster if they are first transposed into columns.
  int longest_transposed_row = 0;

  const FoldLoops* fold = nullptr;
  // If set, a row or column that fits in one lane needs no state, and this makes its result. It
  // returns false if a lane may have overflowed.
  bool (*finish_lanes)(void* results, const void* lanes, int count) = nullptr;
  // Set for argmax and argmin, whose `fold` only finds the best key of each row or column. This
  // looks for the position of each key that beats its state. Their `add_columns` needs at least a
  // vector of columns.
  void (*find_keys)(void* states, const void* keys, const Block& x, bool by_column,
                    int64_t position) = nullptr;

  // Set for the extremes of narrow elements. It has the same states, but its results are not
  // widened.
  const Reducer* unwidened = nullptr;

  // Some fast loops can overflow or underflow on the way. If `is_out_of_range` finds such a state,
  // the states must be computed again by the slower `fallback`, whose states have the same layout.
  bool (*is_out_of_range)(const void* states, int count) = nullptr;
  const Reducer* fallback = nullptr;
  // Set for a sum that has a fallback. It says whether no lane has overflowed, before the lanes go
  // into their totals.
  bool (*are_lanes_in_range)(const void* lanes, int count) = nullptr;
};

inline constexpr int kLargestScanState = 16;  // in bytes

// One scan of one type. Each row or column has a state, which carries its prefix from block to
// block. The loops write a dense block of prefixes, which must be apart from `x`.
struct ScanLoops {
  DType total_type;  // in which prefixes are carried
  // Starts `count` states from totals of the elements before them, or from nothing if that is null.
  void (*start)(void* states, const void* totals, int count);
  // A row that goes on in the next block must have whole chunks in this one.
  void (*along_rows)(void* prefixes, void* states, const Block& x);
  void (*down_columns)(void* prefixes, void* states, const Block& x);
};

}  // namespace tadwise::cpu
