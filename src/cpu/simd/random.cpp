// Uniform random numbers: core/random.h's Philox, for a vector of its blocks at once. Each 32-bit
// word has a 64-bit lane, since that is how instruction sets give a product's upper half. What lies
// above a word in its lane is never used.
//
// A Philox block has four words, which serve four consecutive counters. The elements are taken in
// pieces. A piece with one seed and consecutive counters computes a block for every four elements,
// and any other piece computes a block for each element.
#include "core/random.h"

#include "cpu/simd/math.h"
#include "cpu/simd/transpose.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

using Words = Vector<uint64_t>;
constexpr int kBlocksInVector = kLanes<uint64_t>;
// So many vectors take each round together, so that a product need not wait for the one before it.
constexpr int kVectorsTogether = 2;
constexpr int kBlocksTogether = kVectorsTogether * kBlocksInVector;

// The keys of every round, for a vector of seeds.
struct RoundKeys {
  Words low[tw::kPhiloxRounds];
  Words high[tw::kPhiloxRounds];

  TADWISE_INLINE explicit RoundKeys(Words seeds) {
    for (uint64_t round = 0; round < tw::kPhiloxRounds; ++round) {
      low[round] = seeds + round * tw::kPhiloxKeySteps[0];
      high[round] = (seeds >> 32) + round * tw::kPhiloxKeySteps[1];
    }
  }
};

struct PhiloxBlocks {
  Words first;
  Words second;
  Words third;
  Words fourth;

  TADWISE_INLINE static PhiloxBlocks numbered(Words numbers) {
    return {numbers, numbers >> 32, Words{}, Words{}};
  }
  TADWISE_INLINE void take_round(const RoundKeys& keys, int round) {
    const Words of_first = multiply_words(first, tw::kPhiloxMultipliers[0]);
    const Words of_third = multiply_words(third, tw::kPhiloxMultipliers[1]);
    *this = {(of_third >> 32) ^ (second ^ keys.low[round]), of_third,
             (of_first >> 32) ^ (fourth ^ keys.high[round]), of_first};
  }
};

// Writes the words of `count` consecutive blocks, and of up to kBlocksTogether more.
TADWISE_INLINE void draw_consecutive(uint32_t* words, const RoundKeys& keys, uint64_t first_block,
                                     int count) {
  Words numbers = lane_numbers<uint64_t, kBlocksInVector>() + first_block;
  for (; count > 0; count -= kBlocksTogether) {
    PhiloxBlocks blocks[kVectorsTogether];
    TADWISE_UNROLL
    for (PhiloxBlocks& next : blocks) {
      next = PhiloxBlocks::numbered(numbers);
      numbers += kBlocksInVector;
    }
    TADWISE_UNROLL
    for (int round = 0; round < tw::kPhiloxRounds; ++round) {
      TADWISE_UNROLL
      for (PhiloxBlocks& next : blocks) next.take_round(keys, round);
    }
    TADWISE_UNROLL
    for (const PhiloxBlocks& done : blocks) {
      const Words early = (done.first & 0xFFFFFFFF) | done.second << 32;
      const Words late = (done.third & 0xFFFFFFFF) | done.fourth << 32;
      store(words, interleave<0>(early, late));
      store(words + kLanes<uint32_t>, interleave<kBlocksInVector / 2>(early, late));
      words += 4 * kBlocksInVector;
    }
  }
}

TADWISE_INLINE void draw_apart(uint32_t* words, Words seeds, Words counters) {
  const RoundKeys keys(seeds);
  PhiloxBlocks blocks = PhiloxBlocks::numbered(counters >> 2);
  for (int round = 0; round < tw::kPhiloxRounds; ++round) blocks.take_round(keys, round);
  const auto is_odd = (counters & 1) != 0;
  const Words early = is_odd ? blocks.second : blocks.first;
  const Words late = is_odd ? blocks.fourth : blocks.third;
  store(words, convert_lanes<uint32_t>((counters & 2) != 0 ? late : early));
}

// Whether the counters rise by one at each step, and do not wrap round.
TADWISE_INLINE bool are_consecutive(const uint64_t* counters, int count) {
  Words expected = lane_numbers<uint64_t, kBlocksInVector>() + counters[0];
  Words differences = {};
  for (int i = 0; i < count; i += kBlocksInVector, expected += kBlocksInVector)
    differences |= load(counters + i) ^ expected;
  return !any_true(differences != 0) && counters[count - 1] > counters[0];
}

}  // namespace

void draw_uniform(void* out, const Chunks& seeds, const Chunks& counters, const Chunks& /*unused*/,
                  size_t count) {
  constexpr size_t kPiece = 512;
  const auto at = [](const Chunks& argument, size_t index) {
    return static_cast<const uint64_t*>(argument.data) + (index & argument.mask);
  };
  const RoundKeys keys(splat(*at(seeds, 0)));
  uint32_t words[kPiece + 4 * kBlocksTogether + 4];
  for (size_t first = 0; first < count; first += kPiece) {
    const auto length = static_cast<int>(min(count - first, kPiece));
    const uint32_t* drawn = words;
    if (seeds.mask == 0 && counters.mask != 0 && are_consecutive(at(counters, first), length)) {
      const uint64_t counter = *at(counters, first);
      const auto skipped = static_cast<int>(counter % 4);
      draw_consecutive(words, keys, counter / 4, (skipped + length + 3) / 4);
      drawn += skipped;
    } else {
      for (int i = 0; i < length; i += kBlocksInVector)
        draw_apart(words + i, load(at(seeds, first + i)), load(at(counters, first + i)));
    }
#pragma omp simd
    for (int i = 0; i < length; ++i)
      static_cast<float*>(out)[first + i] = tw::uniform_of_word(drawn[i]);
  }
}

}  // namespace tadwise::cpu::TADWISE_ISA
