// A thread's share of a row, as keys. The constructor makes the first pass. For each later one,
// `for_each(interval, visit)` calls `visit` with a few Keys at a time, until that returns false. It
// may leave out elements that are not in the interval.
#pragma once

#include "select/row_share.cuh"

namespace tw {

// In a team within a warp, a thread keeps all its keys in registers.
template <class P>
class RowInRegisters : public RowShare<P> {
 public:
  TW_METHOD RowInRegisters(const P& p, const ThreadCoordinates& thread, const SelectTeam& team)
      : RowShare<P>(p, thread, team) {
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      const Keys<0, 1> edge = this->evaluate_edge(item, this->own_keys_);
      all_.keys[Steps::kCount + item] = edge.keys[0];
      all_.starts[Steps::kVectors + item] = edge.starts[0];
    }
    const Steps steps = this->template evaluate_steps<kSelect.unroll>(0, this->own_keys_);
    TW_UNROLL
    for (int i = 0; i < Steps::kCount; ++i) all_.keys[i] = steps.keys[i];
    TW_UNROLL
    for (int item = 0; item < Steps::kVectors; ++item) all_.starts[item] = steps.starts[item];
  }

  template <class Visit>
  TW_METHOD void for_each(const Interval& /*interval*/, const Visit& visit) const {
    visit(all_);
  }

 private:
  using Steps = Keys<kSelect.unroll, 0>;

  Keys<kSelect.unroll, kTeam.edges> all_;
};

// In a block, the keys of a thread's first `held_steps` stay in shared memory, and later passes
// evaluate the others again. Those passes take fewer steps at a time than the first, which keeps
// their code short.
//
// A thread may also keep a summary: the best key of each span of its steps. A pass that looks for
// the few best elements of a row can then skip nearly every span.
template <class P>
class RowInSharedMemory : public RowShare<P> {
 public:
  TW_METHOD RowInSharedMemory(const P& p, const ThreadCoordinates& thread, const SelectTeam& team)
      : RowShare<P>(p, thread, team) {
    if constexpr (kTeam.edges > 0) edge_ = this->evaluate_edge(0, this->own_keys_);
    KeyRange of_span;
    TW_ROLLED
    for (Index first = 0; this->has_step(first); first += kSelect.unroll) {
      if (first == span_start(first)) of_span = {};
      const auto steps = this->template evaluate_steps<kSelect.unroll>(first, of_span);
      this->own_keys_ = this->own_keys_.merged(of_span);
      if (first < held_steps()) hold(steps, first);
      if (has_summary()) best_key_of_span(first) = of_span.best;
    }
  }

  template <class Visit>
  TW_METHOD void for_each(const Interval& interval, const Visit& visit) const {
    if (!this->own_keys_.meets(interval)) return;
    if constexpr (kTeam.edges > 0) {
      if (!visit(edge_)) return;
    }
    TW_ROLLED
    for (Index first = 0;; first += kSelect.later_unroll) {
      // The lanes skip ahead in a loop of their own, so that they then load their steps together.
      TW_ROLLED
      while (has_summary() && this->has_step(first) &&
             best_key_of_span(first) > key_of(interval.last))
        first += Index{1} << span_bits();
      if (!this->has_step(first)) return;
      KeyRange unused;
      if (!visit(first < held_steps()
                     ? read_held(first)
                     : this->template evaluate_steps<kSelect.later_unroll>(first, unused)))
        return;
    }
  }

 private:
  static_assert(kIsInWarp || kTeam.edges <= 1);
  static constexpr int kVectorBytes = kVector * sizeof(Key);
  struct alignas(kVectorBytes < 16 ? kVectorBytes : 16) VectorOfKeys {
    Key keys[kVector];
  };

  TW_METHOD Index held_steps() const { return static_cast<Index>(this->p_.geometry.held_steps); }
  TW_METHOD int span_bits() const { return static_cast<int>(this->p_.geometry.span_bits); }
  TW_METHOD Index span_start(Index step) const { return step >> span_bits() << span_bits(); }
  TW_METHOD bool has_summary() const {
    return static_cast<u32>(this->p_.geometry.summary_byte) != 0;
  }

  // Each thread's own element of an array in shared memory.
  template <class T>
  TW_METHOD T& own(i64 byte, Index index) const {
    return this->team_.template shared<T>(
        byte)[static_cast<u32>(index) * thread_count() + thread_index()];
  }
  TW_METHOD Key& best_key_of_span(Index step) const {
    return own<Key>(this->p_.geometry.summary_byte, step >> span_bits());
  }

  TW_METHOD void hold(const Keys<kSelect.unroll, 0>& steps, Index first) const {
    TW_UNROLL
    for (int item = 0; item < kSelect.unroll; ++item) {
      VectorOfKeys vector;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) vector.keys[i] = steps.keys[item * kVector + i];
      own<VectorOfKeys>(this->p_.geometry.held_byte, first + item) = vector;
    }
  }

  TW_METHOD Keys<kSelect.later_unroll, 0> read_held(Index first) const {
    Keys<kSelect.later_unroll, 0> steps;
    TW_UNROLL
    for (int item = 0; item < kSelect.later_unroll; ++item) {
      const VectorOfKeys vector = own<VectorOfKeys>(this->p_.geometry.held_byte, first + item);
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) steps.keys[item * kVector + i] = vector.keys[i];
      steps.starts[item] = this->start_of(first + item);
    }
    return steps;
  }

  Keys<0, 1> edge_;
};

template <class P>
using RankedRow = Either<kIsInWarp, RowInRegisters<P>, RowInSharedMemory<P>>;

}  // namespace tw
