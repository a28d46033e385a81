// Rows that are too short or too odd for a team each, and so go through shared memory. A block
// takes whole groups of rows. A group is the shortest run of memory that holds whole rows: one row,
// or all those that the last kept axis interleaves.
#pragma once

#include "cuda/plan/loader.h"
#include "cuda/plan/plan.h"

namespace tadwise::cuda {

// Whether there are several rows shorter than `limit`, which vectors of this length do not divide.
bool has_short_odd_rows(const LoopNest& nest, int vector, int limit);

// How many rows are interleaved, if they are columns in dense groups and not too long; or 0.
int64_t interleaved_columns(const LoopNest& nest, int primary);

// Enough lanes that each takes at most `per_lane` elements of a row, and that a warp's reads of
// shared memory go to different banks.
int lanes_for_short_row(int64_t length, int64_t rows_per_group, int per_lane);

// How many elements each of so many lanes takes. Few different counts are used, so that a new
// length seldom compiles.
int elements_per_lane(int64_t length, int lanes);

// Whether a plain reduction should stage its rows, as kernels/rows/short_rows.cuh draws; and the
// planner for one that should.
bool has_short_rows(const LoopNest& nest, int primary, int vector);
void plan_short_reduce(Plan& plan, const LoopNest& nest, int primary, int vector,
                       const tw::ReducersConfig& reducers);

}  // namespace tadwise::cuda
