// The Gumbel-max trick: the token is the kept element with the highest score, which is its logit
// plus the noise -log(-log(u)).
//
// Two logarithms for each element would take longer than all else. But the noise is below -log(1 -
// u), so an element can beat a known score only if 1 - u <= exp(logit - score). Few pass that test,
// and only those are scored. A block's threads share their best score, to make the test stricter.
// Which elements are scored then depends on timing, but the winner is always among them.
#pragma once

#include "select/probabilities.cuh"

namespace tw {

constexpr SampleConfig kSample = kConfig;
constexpr bool kHasLogprobs = kSample.logprobs >= 0;
using SampleParameters = ParametersOf<SampleGeometry>;

// The best score among some kept elements, and their total probability.
struct Draw {
  // With 62 bits of fraction and 66 above them, no row's total is rounded or overflows.
  static constexpr int kMassBits = 62;

  Rank rank = 0;
  Either<kHasLogprobs, u128, u32> mass = 0;
  Value score = -real::infinity<Value>();

  TW_METHOD Draw merged(const Draw& other) const {
    const bool wins = score > other.score ||
                      (score == other.score && position_of(rank) < position_of(other.rank));
    return {wins ? rank : other.rank, mass + other.mass, wins ? score : other.score};
  }
};

// The `uniform` of each of a vector's consecutive counters. They start anywhere in a block of
// Philox, and may reach into one more.
TW_FN void draw_consecutive(u64 seed, u64 first, f32* uniforms) {
  constexpr int kBlocks = (kVector + 3) / 4;
  u32 words[4 * kBlocks + 4] = {};
  TW_UNROLL
  for (int block = 0; block <= kBlocks; ++block) {
    if (block == kBlocks && first % 4 + kVector <= 4 * kBlocks) break;
    const u64 number = first / 4 + block;
    const PhiloxWords drawn =
        philox({static_cast<u32>(number), static_cast<u32>(number >> 32), 0, 0}, seed);
    words[4 * block] = drawn.first;
    words[4 * block + 1] = drawn.second;
    words[4 * block + 2] = drawn.third;
    words[4 * block + 3] = drawn.fourth;
  }
  // Shift by first % 4 with selects, since indexing would move `words` to local memory.
  TW_UNROLL
  for (int i = 0; i <= kVector; ++i) words[i] = (first & 2) != 0 ? words[i + 2] : words[i];
  TW_UNROLL
  for (int i = 0; i < kVector; ++i)
    uniforms[i] = uniform_of_word((first & 1) != 0 ? words[i + 1] : words[i]);
}

// Clears the highest bit of a mask, and returns its number.
template <class Mask>
TW_FN int take_bit(Mask& mask) {
  const auto high = static_cast<u32>(u64{mask} >> 32);
  const int bit = (high != 0 ? 32 + bit_width(high) : bit_width(static_cast<u32>(mask))) - 1;
  mask ^= Mask{1} << bit;
  return bit;
}

// The worst key with logit - max >= least. If max + least rounds down, that value fails the test,
// so this takes the key before it.
TW_FN Key last_key_within(Value max, Value least) {
  const Value limit = max + least;
  return key_of_value(limit) - (limit - max < least ? 1 : 0);
}

// Adds elements to one thread's Draw, if min_p keeps them.
class Drawer {
 public:
  TW_METHOD Drawer(const SampleParameters& p, const ThreadCoordinates& thread, Value max,
                   Value least_logit)
      : p_(p),
        thread_(thread),
        mass_(max, Draw::kMassBits),
        last_kept_(last_key_within(max, least_logit)),
        last_contender_(min_of(last_kept_, key_of_value(max - kGumbelRange))),
        seed_(static_cast<u64>(
            load_as<i64, kSample.seed>(p, thread.row_start.offset[kSample.seed]))) {}

  TW_METHOD void add(Rank rank) {
    if (admit(key_of(rank), true)) score(rank);
  }

  // Adds the thread's elements up to the interval's end. The whole team calls it.
  //
  // If few are kept, most lanes would have nothing to draw for. So a block first puts the kept
  // elements in a queue, for as long as that has room, and then shares those out.
  template <class Row>
  TW_METHOD void add_row(const SelectTeam& team, const Row& row, const Interval& kept) {
    // The queue takes the place of the lists and the histogram.
    const SelectGeometry& g = team.geometry();
    Rank* queue = team.shared<Rank>(g.own_list_byte);
    const u32 room =
        kIsInWarp
            ? 0
            : static_cast<u32>(g.histogram_byte + kHistogramBytes - g.own_list_byte) / sizeof(Rank);
    u32* queued = team.counter();
    u32* queue_end = team.counter() + 1;  // where the first elements that did not fit would start
    best_score_ = team.counter() + 2;
    team.sync();
    if (team.lane() == 0) {
      *queued = *best_score_ = 0;
      *queue_end = room;
    }
    team.sync();

    bool has_room = room > 0;
    row.for_each(kept, [&](auto elements) {
      auto could_win = admit_all(elements, kept.last);
      if (could_win == 0) return true;
      if (has_room) {
        const auto count = static_cast<u32>(count_ones(static_cast<u32>(could_win)));
        u32 place = atomic_add_shared(queued, count);
        has_room = place + count <= room;
        if (has_room) {
          TW_UNROLL
          for (int i = 0; i < decltype(elements)::kCount; ++i) {
            if ((could_win >> i & 1) != 0) queue[place++] = elements.rank(i);
          }
          return true;
        }
        if (place <= room) *queue_end = place;
      }
      drop_losers(elements, could_win);
      TW_ROLLED
      while (could_win != 0) score_and_share(elements.select_rank(take_bit(could_win)));
      return true;
    });
    team.sync();
    TW_ROLLED
    for (u32 place = team.lane(); place < min_of(*queued, *queue_end); place += team.lanes())
      score(queue[place]);
  }

  TW_METHOD const Draw& draw() const { return draw_; }

 private:
  TW_METHOD Value logit_of(Key key) const { return value_of(key) - mass_.max; }

  TW_METHOD u64 counter_at(Position position) const {
    const Cursor element = thread_.at(p_, static_cast<Index>(position));
    return load_element<kSample.counter>(p_, offset_of<kSample.counter>(p_, element));
  }

  // Counts an element's probability if it has passed the other filters, and min_p keeps it. Returns
  // whether it could win.
  TW_METHOD bool admit(Key key, bool has_passed) {
    if constexpr (kHasLogprobs) draw_.mass += has_passed && key <= last_kept_ ? mass_(key) : 0;
    return has_passed & (key <= last_contender_);
  }

  TW_METHOD void score(Rank rank) {
    const auto u = static_cast<Value>(uniform(seed_, counter_at(position_of(rank))));
    draw_ = draw_.merged({rank, 0, logit_of(key_of(rank)) - real::log(-real::log(u))});
  }

  TW_METHOD void score_and_share(Rank rank) {
    score(rank);
    const u32 own = rank_key<true>(real::max(known_score_, static_cast<f32>(draw_.score)));
    known_score_ = value_of_key<true, f32>(max_of(own, atomic_max_shared(best_score_, own)));
  }

  // Admits the elements up to `last`, and returns a bit for each that could win.
  template <class Elements>
  TW_METHOD auto admit_all(const Elements& elements, Rank last) {
    using Mask = Either<(Elements::kCount > 32), u64, u32>;
    Mask could_win = 0;
    TW_UNROLL
    for (int i = 0; i < Elements::kCount; ++i) {
      if (admit(elements.keys[i], elements.rank(i) <= last)) could_win |= Mask{1} << i;
    }
    return could_win;
  }

  // Clears the bits of the vectors' elements that cannot beat the known score.
  template <class Elements, class Mask>
  TW_METHOD void drop_losers(const Elements& elements, Mask& could_win) const {
    // The margin covers the rounding of the scores, and the error of the fast exponential.
    const f32 bar = known_score_ - 0.01F;
    TW_UNROLL
    for (int first = 0; first < Elements::kInVectors; first += kVector) {
      f32 uniforms[kVector];
      draw_vector(elements.position(first), uniforms);
      TW_UNROLL
      for (int i = first; i < first + kVector; ++i) {
        if (1 - uniforms[i - first] > fast_exp(static_cast<f32>(logit_of(elements.keys[i])) - bar))
          could_win &= ~(Mask{1} << i);
      }
    }
  }

  TW_METHOD void draw_vector(Position start, f32* uniforms) const {
    if constexpr (kSample.counts_by_1) return draw_consecutive(seed_, counter_at(start), uniforms);
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) uniforms[i] = uniform(seed_, counter_at(start + i));
  }

  const SampleParameters& p_;
  const ThreadCoordinates& thread_;
  FixedPointMass mass_;
  Key last_kept_;  // by min_p
  Key last_contender_;
  u64 seed_;
  Draw draw_;
  // The largest logit is always kept, and scores at least this: the lowest Gumbel noise.
  f32 known_score_ = -2.82F;
  u32* best_score_ = nullptr;  // the block's, as a key
};

}  // namespace tw
