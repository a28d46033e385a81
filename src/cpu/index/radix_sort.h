// A stable sort of pairs by some of their keys' bits. It takes one digit at a time, from the least
// significant: it counts the pairs with each digit, and then moves each to its digit's next place.
#pragma once

#include <cstdint>

#include "cpu/runtime/runner.h"

namespace tadwise::cpu {

// Word is uint32_t or uint64_t.
template <class Word>
struct Pair {
  Word key;
  Word payload;
};

// `spare` has room for as many pairs. Both functions return whichever of the two has the result.
// No key may have a bit above those that are sorted by.
template <class Word>
struct SortArrays {
  Pair<Word>* pairs;
  Pair<Word>* spare;
  int64_t count;
};

// Sorts on the calling thread, and allocates nothing.
template <class Word>
const Pair<Word>* sort_pairs(SortArrays<Word> arrays, Range bits);

// Shares each step among at most so many threads.
template <class Word>
const Pair<Word>* sort_pairs(SortArrays<Word> arrays, Range bits, const Runner& runner,
                             int threads);

}  // namespace tadwise::cpu
