// Moves any plain struct between threads, a word at a time: by shuffles within a warp, and through
// shared memory beyond it.
//
// A warp reduces by the butterfly pattern, which leaves the result in every lane. For 4 lanes:
//
//   lane               0      1      2      3
//   after mask 1      a+b    b+a    c+d    d+c
//   after mask 2    a+b+c+d   ...    ...    ...
#pragma once

namespace tw {

template <class State>
struct StateWords {
  static constexpr int kCount = sizeof(State) / 4;
  u32 word[kCount];
};

// Several states that merge side by side. A State is any plain struct that is empty when
// default-constructed, and has `merged`.
template <class State, int Count>
struct StateArray {
  State at[Count];

  // The state to which that element of a vector belongs: its own, or the only one.
  TW_METHOD State& of_element(int element) { return at[Count > 1 ? element : 0]; }

  TW_METHOD void end_batch() {
    TW_UNROLL
    for (int i = 0; i < Count; ++i) at[i].end_batch();
  }

  TW_METHOD StateArray merged(const StateArray& other) const {
    StateArray both;
    TW_UNROLL
    for (int i = 0; i < Count; ++i) both.at[i] = at[i].merged(other.at[i]);
    return both;
  }
};

template <class State, class Transform>
TW_FN State transform_words(const State& state, const Transform& transform) {
  auto words = bit_cast<StateWords<State>>(state);
  TW_UNROLL
  for (int i = 0; i < words.kCount; ++i) words.word[i] = transform(words.word[i]);
  return bit_cast<State>(words);
}

template <class State>
TW_FN State shuffle_xor(const State& state, u32 mask) {
  return transform_words(state, [&](u32 word) { return shuffle_word_xor(word, mask); });
}

// The state of the warp's lane `source`.
template <class State>
TW_FN State shuffle(const State& state, u32 source) {
  return transform_words(state, [&](u32 word) { return shuffle_word(word, source); });
}

template <class State>
struct Scanned {
  State before;
  State total;
};

// The sum of the earlier lanes' numbers, and of all, in each aligned group of Lanes lanes. The
// whole warp calls it.
template <u32 Lanes, class Number>
TW_FN Scanned<Number> warp_prefix_sum(Number own) {
  Scanned<Number> sums{0, own};
  TW_UNROLL
  for (u32 mask = 1; mask < Lanes; mask *= 2) {
    const Number other = shuffle_xor(sums.total, mask);
    if ((thread_index() & mask) != 0) sums.before += other;
    sums.total += other;
  }
  return sums;
}

// A bit for each lane of the warp that is before this one, or after it.
TW_FN u32 earlier_lanes() { return (1U << thread_index() % 32) - 1; }
TW_FN u32 later_lanes() { return ~1U << thread_index() % 32; }

// A bit for each lane of the warp whose number has the same low Bits bits as this one's. The whole
// warp calls it. The hardware's own instruction for this is slower where most numbers differ.
template <int Bits, class Number>
TW_FN u32 matching_lanes(Number number) {
  u32 lanes = ~0U;
  TW_UNROLL
  for (int bit = 0; bit < Bits; ++bit) {
    const bool is_set = (number >> bit & 1) != 0;
    const u32 with_bit = ballot(is_set);
    lanes &= is_set ? with_bit : ~with_bit;
  }
  return lanes;
}

// The first number from `low` to `high` - 1 for which `holds`, or `high` if there is none. It must
// hold for every later number too. The whole warp calls it, and tries 32 numbers at a time.
template <class Number, class Holds>
TW_FN Number first_that_holds(Number low, Number high, const Holds& holds) {
  while (low < high) {
    const Number step = (high - low + 31) / 32;
    const Number tried = low + static_cast<Number>(thread_index() % 32) * step;
    const int failed = count_ones(ballot(tried < high && !holds(tried)));
    if (low + failed * step < high) high = low + failed * step;
    if (failed > 0) low += (failed - 1) * step + 1;
  }
  return high;
}

// Combines each aligned group of `lanes` lanes, a power of two. The whole warp calls it.
template <class State, class Combine>
TW_FN State warp_reduce(State state, u32 lanes, const Combine& combine) {
  TW_UNROLL
  for (u32 mask = 1; mask < 32; mask *= 2) {
    if (mask < lanes) state = combine(state, shuffle_xor(state, mask));
  }
  return state;
}

template <class State>
TW_FN State warp_merge(const State& state, u32 lanes) {
  return warp_reduce(state, lanes, [](const State& a, const State& b) { return a.merged(b); });
}

// States in shared memory, word by word, so that neighbouring threads use neighbouring banks.
template <class State>
struct SharedStates {
  u32* words;
  u32 capacity;

  TW_METHOD void put(u32 index, const State& state) const {
    const auto source = bit_cast<StateWords<State>>(state);
    TW_UNROLL
    for (int i = 0; i < source.kCount; ++i) words[i * capacity + index] = source.word[i];
  }

  // Puts a state in the shared memory of the cluster's block `rank`.
  TW_METHOD void send(u32 index, const State& state, void* barrier, u32 rank) const {
    const auto source = bit_cast<StateWords<State>>(state);
    TW_UNROLL
    for (int i = 0; i < source.kCount; ++i)
      send_to_peer(&words[i * capacity + index], source.word[i], barrier, rank);
  }

  TW_METHOD State get(u32 index) const {
    StateWords<State> target;
    TW_UNROLL
    for (int i = 0; i < target.kCount; ++i) target.word[i] = words[i * capacity + index];
    return bit_cast<State>(target);
  }

  // Room for `next_capacity` more states, in the shared memory that follows these.
  TW_METHOD SharedStates next(u32 next_capacity) const {
    return {words + capacity * StateWords<State>::kCount, next_capacity};
  }
};

}  // namespace tw
