// The CPU back end's tuning constants. None depends on the thread count, so results do not either.
#pragma once

#include <cstdint>

namespace tadwise::cpu {

// Elements that the interpreter takes at a time from long rows: few enough that memory accesses
// overlap the arithmetic, and enough to pay for the dispatch.
inline constexpr int kRunElements = 512;
// The same for many short rows, and for one step of a softmax or a reduction.
inline constexpr int kBlockElements = 1024;
// The same for blocks that are gathered from many rows far apart.
inline constexpr int kTileElements = 4096;
inline constexpr int kTileSide = 64;

// How far ahead of its loads a thread asks for memory.
inline constexpr int kPrefetchBytes = 1024;

// Work is counted in cheap operations on one element.
inline constexpr int64_t kWorkPerTask = 1 << 17;
inline constexpr int64_t kWorkPerThread = 1 << 16;
// A reduction with fewer tasks than this is split along its reduced axes.
inline constexpr int64_t kWantedTasks = 128;
inline constexpr int64_t kMostPartialBytes = 2 << 20;

// Rows shorter than this are turned into columns, and columns fewer than this into rows.
inline constexpr int kShortSoftmaxRow = 16;
inline constexpr int kShortReducedRow = 8;
// A softmax keeps its exponentials between passes if they take no more than this.
inline constexpr int64_t kKeptBytes = 1 << 20;
// Columns that a reduction walks down together.
inline constexpr int kStripColumns = 4096;

}  // namespace tadwise::cpu
