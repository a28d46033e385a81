// Finds the first k elements of rows that come a piece at a time.
//
// A row keeps a list of candidates, and a threshold that an element must reach to join it. When the
// list has grown to about 2k, it is pruned to k, and the last of those is the new threshold. So of
// n elements in random order, about k log2(n / k) ever join.
//
// The first piece has no threshold yet, and in a rising row every element would pass it. So a piece
// that is long enough is then given a bound of its own, by one more pass of vector maxima.
#pragma once

#include "cpu/runtime/arena.h"
#include "cpu/simd/interface/kernels.h"

namespace tadwise::cpu {

class Selector {
 public:
  // It can work on so many rows at once, each with a k of at most `most_k`.
  Selector(const SelectLoops& loops, int value_size, int rows, int most_k, Arena& arena);

  void start_row(int row, int k);
  // A row's pieces come in order, and have at least k elements together.
  void add(int row, RowPiece piece);
  // Writes the first k elements, in the order of their ranks. It may overwrite the kChunk after
  // them.
  void finish_row(int row, std::byte* values, int64_t* positions);

 private:
  struct Row {
    Candidates candidates;
    int k;
    uint64_t last_key;  // the threshold
  };

  void take_bound(Row& row, const RowPiece& piece) const;
  template <class Word>
  void write_ranked(const Row& row, std::byte* values, int64_t* positions) const;

  const SelectLoops& loops_;
  int64_t value_size_;
  int64_t capacity_;  // of each row's list
  Row* rows_;
  Candidates lists_;  // of all the rows
  std::byte* spare_;
};

}  // namespace tadwise::cpu
