// Moves single elements of 1, 2, 4 or 8 bytes between a dense array and a list of offsets.
#pragma once

#include <cstdint>
#include <cstring>

namespace tadwise::cpu {

// Calls `function` with a zero of the unsigned integer of `size` bytes.
template <class Function>
void with_word_of_size(int64_t size, const Function& function) {
  if (size == 4) return function(uint32_t{});
  if (size == 8) return function(uint64_t{});
  size == 2 ? function(uint16_t{}) : function(uint8_t{});
}

inline void gather_elements(void* dense, const void* base, const int64_t* offsets, int count,
                            int64_t size) {
  with_word_of_size(size, [=]<class Word>(Word) {
    for (int at = 0; at < count; ++at) {
      std::memcpy(static_cast<Word*>(dense) + at, static_cast<const Word*>(base) + offsets[at],
                  sizeof(Word));
    }
  });
}

// Of elements with the same offset, the last one stays.
inline void scatter_elements(void* base, const int64_t* offsets, const void* dense, int count,
                             int64_t size) {
  with_word_of_size(size, [=]<class Word>(Word) {
    for (int at = 0; at < count; ++at) {
      std::memcpy(static_cast<Word*>(base) + offsets[at], static_cast<const Word*>(dense) + at,
                  sizeof(Word));
    }
  });
}

// Copies the elements for which `keeps(i)` holds to the front of `to`, which may be `from`, and
// does the same to their offsets in place. Returns how many there are.
template <class Keeps>
int keep_elements(void* to, const void* from, int64_t size, int64_t* offsets, int count,
                  const Keeps& keeps) {
  int kept = 0;
  with_word_of_size(size, [&]<class Word>(Word) {
    int64_t next = 0;
    for (int at = 0; at < count; ++at) {
      const bool is_kept = keeps(at);
      std::memmove(static_cast<Word*>(to) + next, static_cast<const Word*>(from) + at,
                   sizeof(Word));
      offsets[next] = offsets[at];
      next += is_kept ? 1 : 0;
    }
    kept = static_cast<int>(next);
  });
  return kept;
}

}  // namespace tadwise::cpu
