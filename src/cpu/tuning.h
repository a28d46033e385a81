// The CPU back end's tuning constants. What depends on the thread count never changes a result.
#pragma once

#include <cstdint>

namespace tadwise::cpu {

// Elements that the interpreter takes at a time: few enough that memory accesses overlap the
// arithmetic, and enough to pay for the dispatch.
inline constexpr int kBlockElements = 2048;
// The same for one step of a softmax or a reduction.
inline constexpr int kStepElements = 2048;
// The same for blocks that are gathered from many rows far apart.
inline constexpr int kTileElements = 4096;
// The same for a transposed tile that is only copied; and the rows that a tile has.
inline constexpr int kTransposedElements = 8192;
inline constexpr int kTileSide = 64;

// How far ahead of its loads a thread asks for memory.
inline constexpr int kPrefetchBytes = 4096;
// The same for its stores, where they go through the cache to memory.
inline constexpr int kStorePrefetchBytes = 2048;

// What a thread may count on keeping in a cache that it shares.
inline constexpr int64_t kCachedBytesPerThread = 8 << 20;
// Inputs of more are taken to come from memory, where a choice must not depend on the threads.
inline constexpr int kLargeBytes = 24 << 20;
// An output is streamed past the cache, or left in it, in stretches of this size.
inline constexpr int kStretchBytes = 32 << 10;

// Work is counted in cheap operations on one element.
inline constexpr int64_t kWorkPerTask = 1 << 17;
inline constexpr int64_t kWorkPerThread = 1 << 16;
// A reduction with fewer tasks than this is split along its reduced axes.
inline constexpr int64_t kWantedTasks = 128;
inline constexpr int64_t kMostPartialBytes = 2 << 20;

// A softmax turns fewer columns than this into rows.
inline constexpr int kLeastSoftmaxColumns = 4;
// Its vectors run on from one short row into the next, so that no lane is idle.
inline constexpr int kSpreadRow = 64;
[[gnu::always_inline]] constexpr bool spreads(int rows, int64_t length) {
  return length < kSpreadRow && rows > 2;
}
// Rows this long are scaled as they are stored, one by one.
inline constexpr int kScaledRow = 384;
// A thread reads this many streams at once, if each has this many bytes.
inline constexpr int kStreams = 8;
inline constexpr int kLeastStreamBytes = 4096;
// Each asks so far ahead. It may be a run of rows, if those have so many vectors.
inline constexpr int kStreamPrefetchBytes = 2048;
inline constexpr int kLeastStreamedVectors = 16;
// Of a row with up to this many bytes, the next is prefetched.
inline constexpr int kRowFetchedWhole = 128 << 10;
// A softmax keeps its exponentials between passes if they take no more than this.
inline constexpr int64_t kKeptBytes = 1 << 20;
// A strip of a softmax's columns: the most and the least that it keeps, and the widest that it
// reads again.
inline constexpr int kKeptColumns = 512;
inline constexpr int kLeastKeptColumns = 128;
inline constexpr int kRereadColumns = 1024;
// Columns up to this high are done in one block, which is about this wide and at most this large.
inline constexpr int kShortColumn = 64;
inline constexpr int kShortStrip = 256;
inline constexpr int kMostShortElements = 8192;
// The most for any block of a strip that is read where it lies.
inline constexpr int kViewedStripElements = 16384;
// The most elements of a block that is reduced where it lies.
inline constexpr int kViewedElements = 1 << 17;
// Up to this length, a reduction's output is large enough to be worth streaming.
inline constexpr int kStreamedReduction = 16;
inline constexpr int kMostRowsAtOnce = 512;
// Columns that a reduction walks down together.
inline constexpr int kStripColumns = 4096;

}  // namespace tadwise::cpu
