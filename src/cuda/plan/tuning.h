// The planners' tuning constants, measured on an H100. They describe classes of shapes, and the
// planners scale them by the device's properties.
#pragma once

namespace tadwise::cuda {

// The widest access that a thread can make.
inline constexpr int kVectorBytes = 16;
// What the caches move, and what they keep together.
inline constexpr int kSectorBytes = 32;
inline constexpr int kLineBytes = 128;
inline constexpr int kRegistersPerSm = 65536;
// An operand that has this many times fewer elements than the loop nest stays in cache, so it has
// no say in the vector's length.
inline constexpr int kCachedRatio = 16;
// Rows of fewer vectors than this end so often that testing each vector for it gains nothing.
inline constexpr int kStraightVectors = 32;

// Past this many instructions, a thread calls the expression and does not inline it.
inline constexpr int kInlineBudget = 3000;
// Past this many in one evaluation, the expression calls its costly operators.
inline constexpr int kOperatorInlineBudget = 1500;

// What 64-bit offsets add to a thread's registers.
inline constexpr int kWideIndexRegisters = 24;
// A softmax is cut into at most this many slices to do without them.
inline constexpr int kMostSlices = 32;

inline constexpr int kMapThreads = 128;
// What a thread should have in flight, in its widest direction, to keep the memory busy.
inline constexpr int kMapBytesPerThread = 32;

inline constexpr int kTileThreads = 256;
inline constexpr int kTileVectorsPerThread = 4;
inline constexpr int kTileBytes = 32 * 1024;
inline constexpr int kTileSharedBytes = 46 * 1024;
// An expression that costs no more than this leaves registers for larger tiles.
inline constexpr int kLightTileCost = 8;
// One tile spans the inputs' consecutive axis up to this extent; and the outputs' up to these, if
// its rows are aligned, misaligned, or misaligned bytes.
inline constexpr int kWholeA = 112;
inline constexpr int kWholeAlignedB = 128;
inline constexpr int kWholeMisalignedB = 320;
inline constexpr int kWholeMisalignedByteB = 512;
// Vectors along the outputs' axis in any other tile, for the same three.
inline constexpr int kAlignedTileVectors = 8;
inline constexpr int kMisalignedTileVectors = 20;
inline constexpr int kMisalignedByteTileVectors = 14;
// Output rows of bytes shorter than this end so often that narrow tiles suit them.
inline constexpr int kShortByteRow = 8192;
// Blocks follow the inputs' axis if the outputs' is this many times as long, so that the lines that
// two tiles share are still in the cache.
inline constexpr int kLongerAxisRatio = 32;
// Up to this extent of the last axis, the cache serves a transposed operand as well as a tile does.
inline constexpr int kUntiledExtent = 4;
// So it does for a plane too small to fill a tile, and for a larger one with a short last axis.
inline constexpr int kSmallPlaneBytes = 2048;
inline constexpr int kShortPlaneBytes = 5120;
inline constexpr int kShortPlaneSide = 64;

inline constexpr int kShortThreads = 256;
inline constexpr int kShortVectorsPerThread = 4;
inline constexpr int kShortElementsPerLane = 32;
// The same for a softmax that holds a second value, or a position, for each.
inline constexpr int kTightElementsPerLane = 20;
inline constexpr int kShortSharedBytes = 33 * 1024;
// Rows that are not whole, aligned vectors are staged while they are shorter than this.
inline constexpr int kShortRow = 64;
inline constexpr int kShortRowOfHalves = 32;
// Columns up to this long are staged if fewer than so many lie side by side.
inline constexpr int kLongestSlab = 256;
inline constexpr int kNarrowSlab = 8;

// One thread takes a whole column of a softmax up to this long.
inline constexpr int kShortColumn = 32;
// Where vectors do not divide an axis, a reduction spaces them for columns up to this long.
inline constexpr int kSpacedColumn = 3;
// A softmax of halves spaces them for columns up to this long.
inline constexpr int kSpacedColumnOfHalves = 5;
// Spaced pieces have at least so many elements; and more, if a softmax stores them.
inline constexpr int kLeastPiece = 8;
inline constexpr int kLeastStoredPiece = 32;
// An axis with an overlapped vector has at least this many.
inline constexpr int kLeastOverlapped = 4;

// Of a block that holds many teams.
inline constexpr int kWarpTeamsThreads = 128;
// 32-bit registers in which a thread holds its share of a row: by choice, and at most.
inline constexpr int kHeldRegisters = 32;
inline constexpr int kMostHeldRegisters = 64;
// The same for a share of some columns, where one input is loaded straight into them.
inline constexpr int kMostColumnRegisters = 80;
// Held in so few, two of the largest blocks fit an SM.
inline constexpr int kTwoBlockRegisters = 40;
// Held in so few, three usual blocks do.
inline constexpr int kThreeBlockRegisters = 48;
// Shared memory is carved out of the cache that loads pass through, and they slow down without this
// much of it. The driver takes some for each block, too.
inline constexpr int kSparedSharedBytes = 31 * 1024;
inline constexpr int kReservedSharedBytes = 1024;
// What a softmax thread needs beside what it holds.
inline constexpr int kSpareRegisters = 28;
// And more for doubles, edges, columns, or loads in turns.
inline constexpr int kExtraRegisters = 12;
// The least that a plain softmax of a row can make do with.
inline constexpr int kLeanRegisters = 24;
// A row longer than this is bound by registers, and not by memory alone.
inline constexpr int kLongRow = 16384;
// A softmax row takes more threads up to this many, and then more blocks.
inline constexpr int kSoftmaxThreads = 256;
inline constexpr int kMostSoftmaxThreads = 512;
inline constexpr int kEasyCluster = 8;
// Lanes of a team that read side by side should cover this many bytes.
inline constexpr int kLeastRunBytes = 64;
// A block takes this many of a softmax's columns, and a thread this many.
inline constexpr int kSoftmaxColumns = 32;
inline constexpr int kColumnVector = 4;
// If its rows are misaligned, it takes as many as make up to so many bytes of values.
inline constexpr int kWidestColumnBytes = 512;
// An expression that costs no more than this may be evaluated again in each pass.
inline constexpr int kRepeatableCost = 6;

inline constexpr int kReduceThreads = 256;
inline constexpr int kReduceBytesPerThread = 128;
// A reduction takes more lanes once each has this many steps.
inline constexpr int kStepsPerLane = 4;
inline constexpr int kStepsPerBlockLane = 16;
inline constexpr int kReduceColumnRunBytes = 256;
// From this length, a column's time goes to its steps and not to its result.
inline constexpr int kTallColumn = 4096;
// A reduction is split until it has this many blocks for each SM.
inline constexpr int kBlocksPerSm = 48;
inline constexpr int kHeavyBlocksPerSm = 2;

// Output positions for each block of a ragged repeat: a power of two.
inline constexpr int kRaggedPiece = 65536;
inline constexpr int kRaggedRegisters = 48;
// With this many bytes for each position, a table of sources is small beside the output.
inline constexpr int kTableWorthBytes = 32;

}  // namespace tadwise::cuda
