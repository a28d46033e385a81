// The keys of a few of a thread's elements, and how it gets them from its share of a row.
#pragma once

#include "select/ranks.cuh"

namespace tw {

// The best and the worst of some keys. A lower key is a better one.
struct KeyRange {
  Key best = kWorstKey;
  Key worst = 0;

  TW_METHOD void add(Key key) { *this = merged({key, key}); }
  TW_METHOD KeyRange merged(const KeyRange& other) const {
    return {min_of(best, other.best), max_of(worst, other.worst)};
  }
  TW_METHOD bool meets(const Interval& interval) const {
    return best <= key_of(interval.last) && worst >= key_of(interval.first);
  }
};

// The keys of so many vectors, and then of so many single elements.
template <int Vectors, int Singles>
struct Keys {
  static constexpr int kVectors = Vectors;
  static constexpr int kInVectors = Vectors * kVector;
  static constexpr int kCount = kInVectors + Singles;

  Key keys[kCount];
  Position starts[Vectors + Singles];  // of each vector and each single element

  TW_METHOD Position position(int i) const {
    return i < kInVectors ? starts[i / kVector] + i % kVector : starts[Vectors + i - kInVectors];
  }
  TW_METHOD Rank rank(int i) const { return make_rank(keys[i], position(i)); }

  // For an `i` that is not known at compile time. Indexing would move the keys to local memory.
  TW_METHOD Rank select_rank(int i) const {
    Rank selected = rank(0);
    TW_UNROLL
    for (int other = 1; other < kCount; ++other) selected = i == other ? rank(other) : selected;
    return selected;
  }
};

// A thread's steps, which it numbers from 0, and its edges (collective/team.cuh). Missing elements
// are padded with kWorstKey at the position `length`, so they rank after every real one.
template <class P>
class RowShare {
 public:
  TW_METHOD RowShare(const P& p, const ThreadCoordinates& thread, const SelectTeam& team)
      : p_(p), thread_(thread), team_(team), range_(thread.row_range(p)) {
    const auto part_steps = static_cast<Index>(p.geometry.steps_per_part);
    first_step_ = thread.part * part_steps + static_cast<Index>(team.lane());
    end_step_ = min_of((thread.part + 1) * part_steps, range_.vectors);
  }

  TW_METHOD Position length() const { return static_cast<Position>(p_.geometry.length); }
  // Of the elements that it has evaluated.
  TW_METHOD const KeyRange& own_keys() const { return own_keys_; }

  // The ranks that elements with those keys can have.
  TW_METHOD Interval ranks_of(const KeyRange& keys) const {
    return {make_rank(keys.best, 0), make_rank(keys.worst, length() - 1)};
  }

 protected:
  TW_METHOD bool has_step(Index number) const { return in_row(number) < end_step_; }
  TW_METHOD Position start_of(Index number) const {
    return has_step(number) ? static_cast<Position>(range_.vector_position(in_row(number)))
                            : length();
  }

  // Evaluates Count steps, and adds their keys to `range`. Past its last step a thread loads that
  // one again, which keeps branches from between the loads.
  template <int Count>
  TW_METHOD Keys<Count, 0> evaluate_steps(Index first, KeyRange& range) const {
    const auto cursor = [&](int item) {
      return thread_.at(p_, range_.vector_position(min_of(in_row(first + item), end_step_ - 1)));
    };
    Fragment fragments[Count];
    TW_UNROLL
    for (int item = 0; item < Count; ++item)
      load_direct_inputs<kAllSlots>(p_, cursor(item), fragments[item]);
    TW_UNROLL
    for (int item = 0; item < Count; ++item)
      load_tables<kAllSlots>(p_, cursor(item), fragments[item]);

    Keys<Count, 0> steps;
    TW_UNROLL
    for (int item = 0; item < Count; ++item) {
      const bool exists = has_step(first + item);
      KeyRange of_vector;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) {
        const Key key = key_of_value(result_of<0>(evaluate_element(fragments[item], i)));
        of_vector.add(key);
        steps.keys[item * kVector + i] = exists ? key : kWorstKey;
      }
      steps.starts[item] = start_of(first + item);
      if (exists) range = range.merged(of_vector);
    }
    return steps;
  }

  // The edges before the vectors belong to the first part, and those after them to the last.
  TW_METHOD Keys<0, 1> evaluate_edge(int item, KeyRange& keys) const {
    const auto edge = static_cast<Index>(team_.lane() + item * team_.lanes());
    const Index owner = edge < range_.head ? 0 : static_cast<Index>(p_.geometry.parts.value) - 1;
    const bool exists = edge < range_.edges && thread_.part == owner;
    const Index position = exists ? range_.edge_position(edge) : 0;
    const Key key = key_of_value(result_of<0>(evaluate_at(p_, thread_.at(p_, position))));
    if (exists) keys.add(key);
    return {{exists ? key : kWorstKey}, {exists ? static_cast<Position>(position) : length()}};
  }

  const P& p_;
  const ThreadCoordinates& thread_;
  const SelectTeam& team_;
  KeyRange own_keys_;

 private:
  TW_METHOD Index in_row(Index number) const {
    return first_step_ + number * static_cast<Index>(team_.lanes());
  }

  PeeledRange range_;
  Index first_step_;
  Index end_step_;
};

}  // namespace tw
