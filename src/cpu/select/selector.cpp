#include "cpu/select/selector.h"

#include <cstring>

#include "cpu/index/radix_sort.h"

namespace tadwise::cpu {
namespace {

// Up to this many bytes of keys are ranked by comparing each with all the others, and more by a
// sort.
constexpr int kMostComparedBytes = 640;

// How many candidates pay for pruning them.
int enough_candidates(int k) { return 2 * k + kSelectGroup; }
// How many candidates more than k may be left, where finding exactly k would take longer.
int surplus_of(int k) { return k / 8; }

}  // namespace

Selector::Selector(const SelectLoops& loops, int value_size, int rows, int most_k, Arena& arena)
    : loops_(loops),
      value_size_(value_size),
      capacity_(round_up(enough_candidates(most_k) + kSelectGroup + kChunk, kChunk)),
      rows_(arena.take<Row>(rows)),
      lists_{arena.take(rows * capacity_ * value_size), arena.take(rows * capacity_ * value_size),
             arena.take<int64_t>(rows * capacity_), 0},
      spare_(arena.take(4 * capacity_ * value_size)) {}

void Selector::start_row(int row, int k) {
  const int64_t first = row * capacity_;
  rows_[row] = {.candidates = {static_cast<std::byte*>(lists_.keys) + first * value_size_,
                               static_cast<std::byte*>(lists_.values) + first * value_size_,
                               lists_.positions + first, 0},
                .k = k,
                .last_key = value_size_ == 4 ? UINT32_MAX : UINT64_MAX};
}

void Selector::take_bound(Row& row, const RowPiece& piece) const {
  const auto groups = static_cast<int>(round_up(2 * row.k, kChunk));
  if (piece.count >= 2 * groups)
    row.last_key = std::min(row.last_key, loops_.bound(piece, row.k, groups, spare_));
}

void Selector::add(int row_number, RowPiece piece) {
  Row& row = rows_[row_number];
  const int enough = enough_candidates(row.k);
  if (row.candidates.count == 0) take_bound(row, piece);
  for (int prunings = 0;;) {
    const int done = loops_.collect(row.candidates, enough, piece, row.last_key);
    if (row.candidates.count < enough) return;
    // A later element with the same key would rank after the k that are left.
    const uint64_t last_key = loops_.prune(row.candidates, row.k, surplus_of(row.k));
    row.last_key = std::min(row.last_key, last_key == 0 ? 0 : last_key - 1);
    piece.values = static_cast<const std::byte*>(piece.values) + done * value_size_;
    piece.count -= done;
    piece.position += done;
    if (++prunings == 2) take_bound(row, piece);
  }
}

void Selector::finish_row(int row_number, std::byte* values, int64_t* positions) {
  Row& row = rows_[row_number];
  if (row.candidates.count > row.k + surplus_of(row.k) + kChunk)
    loops_.prune(row.candidates, row.k, surplus_of(row.k));
  value_size_ == 4 ? write_ranked<uint32_t>(row, values, positions)
                   : write_ranked<uint64_t>(row, values, positions);
}

template <class Word>
void Selector::write_ranked(const Row& row, std::byte* values, int64_t* positions) const {
  const Candidates from = row.candidates;
  const int k = row.k;
  const auto write = [&](size_t rank, size_t candidate) {
    std::memcpy(values + rank * sizeof(Word), static_cast<Word*>(from.values) + candidate,
                sizeof(Word));
    positions[rank] = from.positions[candidate];
  };
  if (from.count * sizeof(Word) <= kMostComparedBytes) {
    auto* ranks = reinterpret_cast<int32_t*>(spare_);
    loops_.rank(ranks, from);
    // Those past the first k all go to one place after them, which spares a branch.
    for (int candidate = 0; candidate < from.count; ++candidate)
      write(std::min(ranks[candidate], k), candidate);
    return;
  }
  auto* pairs = reinterpret_cast<Pair<Word>*>(spare_);
  for (int candidate = 0; candidate < from.count; ++candidate)
    pairs[candidate] = {static_cast<const Word*>(from.keys)[candidate],
                        static_cast<Word>(candidate)};
  const Pair<Word>* sorted =
      sort_pairs<Word>({pairs, pairs + from.count, from.count}, {0, 8 * sizeof(Word)});
  for (int rank = 0; rank < k; ++rank) write(rank, sorted[rank].payload);
}

}  // namespace tadwise::cpu
