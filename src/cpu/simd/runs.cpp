// The loop that copies many short runs of bytes, which all have one length, between the places that
// a table gives. Each run takes a few whole moves, of which the last may overlap
// the one before it. So nothing outside a run is touched, and no branch depends on where it lies.
#include "cpu/simd/vectors.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// Calls `move_runs(move)`, where `move(to, from)` copies one run of that many bytes.
template <int Piece = kVectorBytes, class MoveRuns>
TADWISE_INLINE void with_move(int bytes, const MoveRuns& move_runs) {
  if constexpr (Piece > 1) {
    if (bytes < Piece) return with_move<Piece / 2>(bytes, move_runs);
  }
  if (bytes == Piece)
    return move_runs([](std::byte* to, const std::byte* from) { std::memcpy(to, from, Piece); });
  move_runs([last = bytes - Piece](std::byte* to, const std::byte* from) {
    std::memcpy(to, from, Piece);
    TADWISE_NO_UNROLL
    for (int at = Piece; Piece == kVectorBytes && at < last; at += Piece) {
      std::memcpy(to + at, from + at, Piece);
      asm("");  // keeps the compiler from turning the loop into a call of memcpy
    }
    std::memcpy(to + last, from + last, Piece);
  });
}

}  // namespace

TADWISE_FLATTEN void copy_runs(std::byte* to, const std::byte* from, const RunTable& runs) {
  const RunTable table = runs;
  with_move(table.run_bytes, [&](auto move) {
    if (table.runs == 1) {
      to += table.to.offsets[0];
      from += table.from.offsets[0];
      for (int64_t row = 0; row < table.rows; ++row)
        move(to + row * table.to.row_bytes, from + row * table.from.row_bytes);
      return;
    }
    for (int64_t row = 0; row < table.rows; ++row) {
      std::byte* row_to = to + row * table.to.row_bytes;
      const std::byte* row_from = from + row * table.from.row_bytes;
      for (int run = 0; run < table.runs; ++run)
        move(row_to + table.to.offsets[run], row_from + table.from.offsets[run]);
    }
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
