// Adds a block of values to a reducer's states. For a fold, this cuts the block into calls of its
// FoldLoops, which is the same for every fold and every instruction set.
//
// A lane takes only a batch of elements before it goes into its total, which keeps sums accurate.
// The cuts fix the order of the arithmetic, so they depend only on a block's shape and `is_large`.
//
//   The block has                  and is folded
//   short rows                     many rows to a vector
//   rows of a batch or two         to a vector for each row, and then many vectors together
//   long rows                      a batch at a time
//   rows of a large input          as eight streams: runs of rows, or pieces of one long row
//   columns                        a lane for each column, down a batch of rows
//   a few dense columns            a lane for each column of several rows, so that lanes are full
#pragma once

#include "cpu/simd/interface/reducer.h"

namespace tadwise::cpu {

// Adds each row to a state of its own. `position` is that of the block's first column.
void add_rows(const Reducer& reducer, void* states, const Block& x, int64_t position);
// Adds each column to a state of its own. `position` is that of the block's first row.
void add_columns(const Reducer& reducer, void* states, const Block& x, int64_t position);

// Adds each column to a state of a sum or a mean. A batch whose lanes overflow is added by the
// reducer's fallback at once, so the caller never has to evaluate the block again.
void add_columns_in_range(const Reducer& reducer, void* states, const Block& x);

// These make the results of a block that holds all of each row or column, without states. They
// return false if they cannot, and the block must then be added to states as usual.
bool reduce_whole_rows(const Reducer& reducer, void* results, const Block& x);
bool reduce_whole_columns(const Reducer& reducer, void* results, const Block& x);

}  // namespace tadwise::cpu
