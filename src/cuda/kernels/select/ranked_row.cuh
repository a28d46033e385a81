// A thread's share of a row, as keys. The constructor makes the first pass. For each later one,
// `for_each(interval, visit)` calls `visit` with a few Keys at a time, until that returns false. It may
// leave out elements that are not in the interval.
#pragma once

#include "select/round.cuh"

namespace tw {

// In a team within a warp, a thread has one round, and keeps it in registers.
template <class P>
class RowInRegisters : public RowShare<P> {
 public:
  TW_METHOD RowInRegisters(const P& p, const ThreadCoordinates& thread, const SelectTeam& team)
      : RowShare<P>(p, thread, team) {
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      const Keys<0, 1> edge = this->evaluate_edge(item, this->own_keys_);
      all_.keys[Round::kCount + item] = edge.keys[0];
      all_.starts[Round::kVectors + item] = edge.starts[0];
    }
    const Round round = this->evaluate_round(0, this->own_keys_);
    TW_UNROLL
    for (int i = 0; i < Round::kCount; ++i) all_.keys[i] = round.keys[i];
    TW_UNROLL
    for (int item = 0; item < Round::kVectors; ++item) all_.starts[item] = round.starts[item];
  }

  template <class Visit>
  TW_METHOD void for_each(const Interval& /*interval*/, const Visit& visit) const {
    visit(all_);
  }

 private:
  Keys<kSelect.unroll, kTeam.edges> all_;
};

// In a block, later passes read one vector at a time from shared memory, which keeps their code short.
// The first `held_rounds` stay there. Each of the others is evaluated again, into one spare place.
//
// A thread also keeps the first key of each of its first `summarized_rounds`. A pass that looks for the
// first few elements of a row can then skip nearly every round.
template <class P>
class RowInSharedMemory : public RowShare<P> {
 public:
  TW_METHOD RowInSharedMemory(const P& p, const ThreadCoordinates& thread, const SelectTeam& team)
      : RowShare<P>(p, thread, team) {
    if constexpr (kTeam.edges > 0) edge_ = this->evaluate_edge(0, this->own_keys_);
    TW_ROLLED
    for (Index number = 0; this->has_step(number, 0); ++number) {
      KeyRange keys;
      const Round round = this->evaluate_round(number, keys);
      this->own_keys_ = this->own_keys_.merged(keys);
      if (number < held_rounds()) put(round, static_cast<u32>(number));
      if (number < summarized_rounds()) first_key(number) = keys.first;
    }
  }

  template <class Visit>
  TW_METHOD void for_each(const Interval& interval, const Visit& visit) const {
    if (!this->own_keys_.meets(interval)) return;
    if constexpr (kTeam.edges > 0) {
      if (!visit(edge_)) return;
    }
    TW_ROLLED
    for (Index number = 0;; ++number) {
      // The lanes skip ahead in a loop of their own, so that they then load their rounds together.
      TW_ROLLED
      while (number < summarized_rounds() && this->has_step(number, 0) &&
             first_key(number) > key_of(interval.last))
        ++number;
      if (!this->has_step(number, 0) || !visit_round(number, visit)) return;
    }
  }

 private:
  static_assert(kIsInWarp || kTeam.edges <= 1);
  static constexpr int kVectorBytes = kVector * sizeof(Key);
  struct alignas(kVectorBytes < 16 ? kVectorBytes : 16) VectorOfKeys {
    Key keys[kVector];
  };

  TW_METHOD Index held_rounds() const { return static_cast<Index>(this->p_.geometry.held_rounds); }
  TW_METHOD Index summarized_rounds() const {
    return static_cast<Index>(this->p_.geometry.summarized_rounds);
  }

  // Each thread's own element of an array in shared memory.
  template <class T>
  TW_METHOD T& own(i64 byte, u32 index) const {
    return this->team_.template shared<T>(byte)[index * thread_count() + thread_index()];
  }
  TW_METHOD Key& first_key(Index number) const {
    return own<Key>(this->p_.geometry.summary_byte, static_cast<u32>(number));
  }
  TW_METHOD VectorOfKeys& held_vector(u32 place, int item) const {
    return own<VectorOfKeys>(this->p_.geometry.held_byte, place * kSelect.unroll + item);
  }

  TW_METHOD void put(const Round& round, u32 place) const {
    TW_UNROLL
    for (int item = 0; item < kSelect.unroll; ++item) {
      VectorOfKeys vector;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) vector.keys[i] = round.keys[item * kVector + i];
      held_vector(place, item) = vector;
    }
  }

  template <class Visit>
  TW_METHOD bool visit_round(Index number, const Visit& visit) const {
    const auto place = static_cast<u32>(min_of(number, held_rounds()));
    if (KeyRange unused; number >= held_rounds()) put(this->evaluate_round(number, unused), place);
    TW_ROLLED
    for (int item = 0; item < kSelect.unroll && this->has_step(number, item); ++item) {
      const VectorOfKeys held = held_vector(place, item);
      Keys<1, 0> vector{{}, {this->start_of(number, item)}};
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) vector.keys[i] = held.keys[i];
      if (!visit(vector)) return false;
    }
    return true;
  }

  Keys<0, 1> edge_;
};

template <class P>
using RankedRow = Either<kIsInWarp, RowInRegisters<P>, RowInSharedMemory<P>>;

}  // namespace tw
