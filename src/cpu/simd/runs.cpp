// Loops that copy many short runs of bytes, which all have one length: between the places that a
// table gives, or as often as their counts say. Each run takes a few whole moves, of which the last
// may overlap the one before it. So nothing outside a run is touched, and no branch depends on
// where it lies.
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

constexpr int kRunPrefetchBytes = 2048;
// So many rows stay in the first-level cache while each of their runs is copied in turn.
constexpr int kRowsAtOnce = 64;
// A short run is copied this often whatever its count. The surplus must fit a buffer's slack.
constexpr int kUnconditionalCopies = 4;
constexpr int kShortRunBytes = 32;

// Calls `move_runs(move)`, where `move(to, from)` copies one run of that many bytes.
// A long run prefetches `ahead` bytes past what it reads.
template <int Piece = kVectorBytes, class MoveRuns>
TADWISE_INLINE void with_move(int bytes, int64_t ahead, const MoveRuns& move_runs) {
  if constexpr (Piece > 1) {
    if (bytes < Piece) return with_move<Piece / 2>(bytes, ahead, move_runs);
  }
  if (bytes == Piece)
    return move_runs([](std::byte* to, const std::byte* from) { std::memcpy(to, from, Piece); });
  move_runs([last = bytes - Piece, ahead](std::byte* to, const std::byte* from) {
    if (Piece >= 32) prefetch(from, ahead);
    std::memcpy(to, from, Piece);
    TADWISE_NO_UNROLL
    for (int at = Piece; Piece == kVectorBytes && at < last; at += Piece) {
      prefetch(from + at, ahead);
      std::memcpy(to + at, from + at, Piece);
      asm("");  // keeps the compiler from turning the loop into a call of memcpy
    }
    std::memcpy(to + last, from + last, Piece);
  });
}

// Rows that lie close together prefetch later rows, and not the gaps between them. Rows that lie
// far apart are taken to go on in the next block.
int64_t prefetch_distance_of(const RunTable& table) {
  const int64_t pitch = table.from.row_bytes;
  if (pitch > 0 && pitch <= 2 * kRunPrefetchBytes)
    return (kRunPrefetchBytes / static_cast<int>(pitch) + 1) * pitch;
  return table.runs == 1 ? table.run_bytes : kRunPrefetchBytes;
}

}  // namespace

TADWISE_FLATTEN void copy_runs(std::byte* to, const std::byte* from, const RunTable& runs) {
  const RunTable table = runs;
  with_move(table.run_bytes, prefetch_distance_of(table), [&](auto move) {
    // The rows make the faster inner loop, since it reads no table. But several passes over long
    // runs would jump about in memory.
    if (table.runs <= 4 || (table.run_bytes <= 16 && table.rows >= 16)) {
      for (int first = 0; first < table.rows; first += kRowsAtOnce) {
        const int64_t end = min(table.rows, first + kRowsAtOnce);
        for (int run = 0; run < table.runs; ++run) {
          std::byte* run_to = to + table.to.offsets[run];
          const std::byte* run_from = from + table.from.offsets[run];
          TADWISE_UNROLL_TWICE
          for (int64_t row = first; row < end; ++row)
            move(run_to + row * table.to.row_bytes, run_from + row * table.from.row_bytes);
        }
      }
      return;
    }
    for (int64_t row = 0; row < table.rows; ++row) {
      std::byte* row_to = to + row * table.to.row_bytes;
      const std::byte* row_from = from + row * table.from.row_bytes;
      // Four places are read before any is written, since a processor may hold a load back until it
      // knows where the stores before it go. The last four may overlap those before them.
      for (int next = 0; next < table.runs; next += 4) {
        const int first = min(next, table.runs - 4);
        int64_t places[4];
        std::memcpy(places, table.to.offsets + first, sizeof places);
        TADWISE_UNROLL
        for (int k = 0; k < 4; ++k)
          move(row_to + places[k], row_from + table.from.offsets[first + k]);
      }
    }
  });
}

TADWISE_FLATTEN int expand_runs(std::byte* out, int room, const std::byte* runs, int run_bytes,
                                int64_t* counts, int count, int& finished) {
  int64_t written = 0;
  int index = 0;
  with_move(run_bytes, 0, [&](auto move) {
    // Most counts are small. So short runs are first copied a few times whatever their count,
    // which leaves no branch to mispredict.
    const int64_t unconditional = run_bytes <= kShortRunBytes ? kUnconditionalCopies : 0;
    for (const std::byte* from = runs; index < count; ++index, from += run_bytes) {
      const int64_t copies = min<int64_t>(counts[index], room - written);
      std::byte* to = out + written * run_bytes;
      if (unconditional > 0) {
        TADWISE_UNROLL
        for (int64_t copy = 0; copy < kUnconditionalCopies; ++copy)
          move(to + copy * run_bytes, from);
      }
      for (int64_t copy = unconditional; copy < copies; ++copy) move(to + copy * run_bytes, from);
      written += copies;
      if (copies < counts[index]) {
        counts[index] -= copies;
        return;
      }
    }
  });
  finished = index;
  return static_cast<int>(written);
}

}  // namespace tadwise::cpu::TADWISE_ISA
