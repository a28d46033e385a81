#include "cpu/index/radix_sort.h"

#include <algorithm>
#include <span>
#include <utility>

namespace tadwise::cpu {
namespace {

struct SortTuning {
  // Each digit writes to a place of its own. More places than this would not stay in the caches,
  // and few pairs would not pay for so many counters.
  static constexpr int kLongDigitBits = 11;
  static constexpr int kShortDigitBits = 8;
  static constexpr int64_t kLeastPairsForPart = 8 << kLongDigitBits;
};

struct Digit {
  int shift;
  int bits;

  [[nodiscard]] size_t values() const { return size_t{1} << bits; }
  [[nodiscard]] size_t of(uint64_t key) const { return key >> shift & (values() - 1); }
};

// The lowest of the fewest digits of equal size that cover the bits.
Digit lowest_digit(Range bits, int most_bits) {
  const int64_t count = bits.end - bits.first;
  return {static_cast<int>(bits.first),
          static_cast<int>(divide_up(count, divide_up(count, most_bits)))};
}

// Four pairs are read before any is used, since a processor may hold a load back until it knows
// where the stores before it go.
template <class Word, class Visit>
void for_each_pair(const Pair<Word>* pairs, Range range, const Visit& visit) {
  for (; range.first + 4 <= range.end; range.first += 4) {
    const Pair<Word>* next = pairs + range.first;
    const Pair<Word> a = next[0], b = next[1], c = next[2], d = next[3];
    visit(a);
    visit(b);
    visit(c);
    visit(d);
  }
  std::for_each(pairs + range.first, pairs + range.end, visit);
}

template <class Word>
void count_digits(int64_t* counts, const SortArrays<Word>& arrays, Range range, Digit digit) {
  std::fill_n(counts, digit.values(), 0);
  for_each_pair(arrays.pairs, range, [=](Pair<Word> pair) { ++counts[digit.of(pair.key)]; });
}

// Turns each part's counts into the places at which it starts to write each digit. It returns false
// if all the pairs have one digit, and so need not be moved.
bool find_starts(int64_t* counts, int64_t parts, Digit digit) {
  int64_t place = 0;
  int digits_in_use = 0;
  for (size_t value = 0; value < digit.values(); ++value) {
    const int64_t first = place;
    for (int64_t part = 0; part < parts; ++part)
      place += std::exchange(counts[(part << digit.bits) + value], place);
    digits_in_use += place > first ? 1 : 0;
  }
  return digits_in_use > 1;
}

template <class Word>
void move_pairs(int64_t* places, const SortArrays<Word>& arrays, Range range, Digit digit) {
  for_each_pair(arrays.pairs, range, [=, spare = arrays.spare](Pair<Word> pair) {
    spare[places[digit.of(pair.key)]++] = pair;
  });
}

template <class Word>
bool is_sorted_by(const SortArrays<Word>& arrays, Range bits) {
  return std::is_sorted(arrays.pairs, arrays.pairs + arrays.count, [&](Pair<Word> a, Pair<Word> b) {
    return a.key >> bits.first < b.key >> bits.first;
  });
}

// Returns whether it has moved the pairs.
template <class Word>
bool sort_by_digit(const SortArrays<Word>& arrays, Digit digit, const Runner& runner,
                   const Partition& parts, int64_t* counts) {
  const Launch launch{parts.count(), static_cast<int>(parts.count())};
  runner.run_tasks(launch, [&](int64_t part) {
    count_digits(counts + (part << digit.bits), arrays, parts[part], digit);
  });
  if (!find_starts(counts, parts.count(), digit)) return false;
  runner.run_tasks(launch, [&](int64_t part) {
    move_pairs(counts + (part << digit.bits), arrays, parts[part], digit);
  });
  return true;
}

}  // namespace

template <class Word>
const Pair<Word>* sort_pairs(SortArrays<Word> arrays, Range bits) {
  int64_t counts[1 << SortTuning::kShortDigitBits];
  while (bits.first < bits.end) {
    const Digit digit = lowest_digit(bits, SortTuning::kShortDigitBits);
    bits.first += digit.bits;
    count_digits(counts, arrays, {0, arrays.count}, digit);
    if (!find_starts(counts, 1, digit)) continue;
    move_pairs(counts, arrays, {0, arrays.count}, digit);
    std::swap(arrays.pairs, arrays.spare);
  }
  return arrays.pairs;
}

template <class Word>
const Pair<Word>* sort_pairs(SortArrays<Word> arrays, Range bits, const Runner& runner,
                             int threads) {
  if (bits.first >= bits.end || is_sorted_by(arrays, bits)) return arrays.pairs;
  const int64_t most_parts = arrays.count / SortTuning::kLeastPairsForPart;
  if (most_parts == 0) return sort_pairs(arrays, bits);
  const Partition parts{arrays.count,
                        divide_up(arrays.count, std::min<int64_t>(threads, most_parts))};
  const HostBuffer counts =
      runner.scratch(parts.count() * sizeof(int64_t) << SortTuning::kLongDigitBits);
  while (bits.first < bits.end) {
    const Digit digit = lowest_digit(bits, SortTuning::kLongDigitBits);
    bits.first += digit.bits;
    if (sort_by_digit(arrays, digit, runner, parts, reinterpret_cast<int64_t*>(counts.data())))
      std::swap(arrays.pairs, arrays.spare);
  }
  return arrays.pairs;
}

template const Pair<uint32_t>* sort_pairs(SortArrays<uint32_t>, Range);
template const Pair<uint64_t>* sort_pairs(SortArrays<uint64_t>, Range);
template const Pair<uint32_t>* sort_pairs(SortArrays<uint32_t>, Range, const Runner&, int);
template const Pair<uint64_t>* sort_pairs(SortArrays<uint64_t>, Range, const Runner&, int);

}  // namespace tadwise::cpu
