// The Gumbel-max trick: the token is the kept element with the highest score, which is its logit plus
// the noise -log(-log(u)).
//
// Two logarithms for each element would take longer than all else. But the noise is below -log(1 - u),
// so an element can beat a known score only if 1 - u <= exp(logit - score). Few pass that test, and
// only those are scored. A block's threads share their best score, to make the test stricter. Which
// elements are scored then depends on timing, but the winner is always among them.
#pragma once

#include "select/probabilities.cuh"

namespace tw {

constexpr SampleConfig kSample = kConfig;
constexpr bool kHasLogprobs = kSample.logprobs >= 0;
using SampleParameters = ParametersOf<SampleGeometry>;

// The best score among some kept elements, and their total probability.
struct Draw {
  // With 62 bits of fraction and 66 above them, no row's total is rounded or overflows.
  static constexpr int kWeightBits = 62;

  Rank rank = 0;
  Either<kHasLogprobs, u128, u32> weight = 0;
  Value score = -real::infinity<Value>();

  TW_METHOD Draw merged(const Draw& other) const {
    const bool wins = score > other.score ||
                      (score == other.score && position_of(rank) < position_of(other.rank));
    return {wins ? rank : other.rank, weight + other.weight, wins ? score : other.score};
  }
};

// The `uniform` of each of a vector's consecutive counters. They start anywhere in a block of Philox,
// and may reach into one more.
TW_FN void draw_consecutive(u64 seed, u64 first, f32* uniforms) {
  constexpr int kBlocks = (kVector + 3) / 4;
  u32 words[4 * kBlocks + 4] = {};
  TW_UNROLL
  for (int block = 0; block <= kBlocks; ++block) {
    if (block == kBlocks && first % 4 + kVector <= 4 * kBlocks) break;
    const u64 number = first / 4 + block;
    const PhiloxWords drawn = philox({static_cast<u32>(number), static_cast<u32>(number >> 32), 0, 0}, seed);
    words[4 * block] = drawn.first;
    words[4 * block + 1] = drawn.second;
    words[4 * block + 2] = drawn.third;
    words[4 * block + 3] = drawn.fourth;
  }
  TW_UNROLL
  for (int i = 0; i <= kVector; ++i) words[i] = (first & 2) != 0 ? words[i + 2] : words[i];
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) uniforms[i] = uniform_of_word((first & 1) != 0 ? words[i + 1] : words[i]);
}

// Adds elements to one thread's Draw, if min_p keeps them.
class Drawer {
 public:
  TW_METHOD Drawer(const SampleParameters& p, const ThreadCoordinates& thread, Value max, Value least_logit)
      : p_(p),
        thread_(thread),
        weight_(max, Draw::kWeightBits),
        least_logit_(least_logit),
        seed_(static_cast<u64>(load_as<i64, kSample.seed>(p, thread.row_start.offset[kSample.seed]))) {}

  TW_METHOD void add(Rank rank) {
    if (weigh(key_of(rank))) score(rank);
  }

  // Adds the thread's elements up to the interval's end. The whole team calls it.
  template <class Row>
  TW_METHOD void add_row(const SelectTeam& team, const Row& row, const Interval& kept) {
    // The first element is always kept, and has at least this score.
    constexpr f32 kLeastNoise = -2.82F;
    f32 known_score = kLeastNoise;
    team.sync();
    if (team.lane() == 0) *team.counter() = 0;
    team.sync();
    row.for_each(kept, [&](auto elements) {
      TW_ROLLED
      for (u64 left = contenders(elements, kept.last, known_score); left != 0;) {
        const auto high = static_cast<u32>(left >> 32);
        const int i = (high != 0 ? 32 + bit_width(high) : bit_width(static_cast<u32>(left))) - 1;
        left ^= u64{1} << i;
        score(elements.select_rank(i));
        const u32 own = rank_key<true>(real::max(known_score, static_cast<f32>(draw_.score)));
        known_score = value_of_key<true, f32>(max_of(own, atomic_max_shared(team.counter(), own)));
      }
      return true;
    });
  }

  TW_METHOD const Draw& draw() const { return draw_; }

 private:
  TW_METHOD Value logit_of(Key key) const { return value_of(key) - weight_.max; }

  TW_METHOD u64 counter_at(Position position) const {
    const Cursor element = thread_.at(p_, static_cast<Index>(position));
    return load_element<kSample.counter>(p_, offset_of<kSample.counter>(p_, element));
  }

  // Counts an element's probability if min_p keeps it. Returns whether it could win.
  TW_METHOD bool weigh(Key key) {
    const bool is_kept = logit_of(key) >= least_logit_;
    if constexpr (kHasLogprobs) draw_.weight += is_kept ? weight_(key) : 0;
    return is_kept & (logit_of(key) >= -kGumbelRange);
  }

  TW_METHOD void score(Rank rank) {
    const auto u = static_cast<Value>(uniform(seed_, counter_at(position_of(rank))));
    draw_ = draw_.merged({rank, 0, logit_of(key_of(rank)) - real::log(-real::log(u))});
  }

  // Weighs the elements up to `last`, and returns a bit for each that may beat the known score.
  template <class Elements>
  TW_METHOD u64 contenders(const Elements& elements, Rank last, f32 known_score) {
    // The margin covers the rounding of the scores, and the error of the fast exponential.
    const f32 bar = known_score - 0.01F;
    u64 found = 0;
    TW_UNROLL
    for (int first = 0; first < Elements::kCount; first += first < Elements::kInVectors ? kVector : 1) {
      const bool is_vector = first < Elements::kInVectors;
      u32 could_win = 0;
      TW_UNROLL
      for (int i = 0; i < (is_vector ? kVector : 1); ++i) {
        if (elements.rank(first + i) <= last && weigh(elements.keys[first + i])) could_win |= 1U << i;
      }
      if (is_vector && could_win != 0) {
        f32 uniforms[kVector];
        draw_vector(elements.position(first), uniforms);
        TW_UNROLL
        for (int i = 0; i < kVector; ++i) {
          if (1 - uniforms[i] > fast_exp(static_cast<f32>(logit_of(elements.keys[first + i])) - bar))
            could_win &= ~(1U << i);
        }
      }
      found |= u64{could_win} << first;
    }
    return found;
  }

  TW_METHOD void draw_vector(Position start, f32* uniforms) const {
    if constexpr (kSample.counts_by_1) return draw_consecutive(seed_, counter_at(start), uniforms);
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) uniforms[i] = uniform(seed_, counter_at(start + i));
  }

  const SampleParameters& p_;
  const ThreadCoordinates& thread_;
  FixedPointWeight weight_;
  Value least_logit_;
  u64 seed_;
  Draw draw_;
};

}  // namespace tw
