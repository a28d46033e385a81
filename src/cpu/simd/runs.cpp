// Loops that move many short runs of bytes, which all have one length, between a dense array and
// the places that a table gives. Each run takes a few whole moves, of which the last may overlap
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

// Calls `visit(in_dense, in_strided)` with the byte offsets of each run.
template <class Visit>
TADWISE_INLINE void for_each_run(const RunTable table, const Visit& visit) {
  int64_t in_dense = 0;
  if (table.runs == 1) {
    const int64_t offset = table.offsets[0];
    for (int64_t row = 0; row < table.rows; ++row)
      visit(row * table.run_bytes, row * table.row_bytes + offset);
    return;
  }
  for (int64_t row = 0; row < table.rows; ++row) {
    for (int run = 0; run < table.runs; ++run, in_dense += table.run_bytes)
      visit(in_dense, row * table.row_bytes + table.offsets[run]);
  }
}

}  // namespace

TADWISE_FLATTEN void pack_runs(std::byte* dense, const std::byte* strided, const RunTable& table) {
  with_move(table.run_bytes, [&](auto move) {
    for_each_run(table, [=](int64_t to, int64_t from) { move(dense + to, strided + from); });
  });
}

TADWISE_FLATTEN void unpack_runs(std::byte* strided, const std::byte* dense,
                                 const RunTable& table) {
  with_move(table.run_bytes, [&](auto move) {
    for_each_run(table, [=](int64_t from, int64_t to) { move(strided + to, dense + from); });
  });
}

}  // namespace tadwise::cpu::TADWISE_ISA
