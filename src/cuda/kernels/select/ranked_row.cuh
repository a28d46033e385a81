// A thread's share of a row, as keys. It comes in rounds of `unroll` steps. If there is one round,
// the keys stay in registers. Otherwise the first rounds stay in shared memory, and each pass
// evaluates the others again.
#pragma once

#include "select/ranks.cuh"

namespace tw {

// The first and the last of some keys.
struct KeyRange {
  Key first = kLastKey;
  Key last = 0;

  TW_METHOD void add(Key key) { *this = merged({key, key}); }
  TW_METHOD KeyRange merged(const KeyRange& other) const {
    return {min_of(first, other.first), max_of(last, other.last)};
  }
};

// The elements of one round: its vectors, and then the thread's edges. Where there is no element,
// the rank is after every real one.
struct Round {
  static constexpr int kInVectors = kSelect.unroll * kVector;
  static constexpr int kCount = kInVectors + kTeam.edges;

  Key keys[kCount];
  Position starts[kSelect.unroll + kTeam.edges];  // of each vector and each edge

  TW_METHOD Position position(int i) const {
    return i < kInVectors ? starts[i / kVector] + i % kVector
                          : starts[kSelect.unroll + i - kInVectors];
  }
  TW_METHOD Rank rank(int i) const { return make_rank(keys[i], position(i)); }

  // Makes the compiler forget the keys and positions. It then does not move what one pass computes
  // from them out of the loop over the passes, which would take too many registers.
  TW_METHOD void prevent_reuse() {
    TW_UNROLL
    for (int i = 0; i < kCount; ++i) keys[i] = opaque_to_compiler(keys[i]);
    TW_UNROLL
    for (int item = 0; item < kSelect.unroll; ++item)
      starts[item] = opaque_to_compiler(starts[item]);
  }

  // For an `i` that is not known at compile time. Indexing would move the keys to local memory.
  TW_METHOD Rank select_rank(int i) const {
    Rank selected = rank(0);
    TW_UNROLL
    for (int other = 1; other < kCount; ++other) selected = i == other ? rank(other) : selected;
    return selected;
  }
};

// A bit for each element of a round.
using RoundMask = Either<(Round::kCount > 32), u64, u32>;
static_assert(Round::kCount <= 64);

template <class P>
class RankedRow {
 public:
  // Makes the first pass.
  TW_METHOD RankedRow(const P& p, const ThreadCoordinates& thread, const SelectTeam& team)
      : p_(p), thread_(thread), team_(team), range_(thread.row_range(p)) {
    const auto part_steps = static_cast<Index>(p.geometry.steps_per_part);
    first_step_ = thread.part * part_steps + static_cast<Index>(team.lane());
    end_step_ = min_of((thread.part + 1) * part_steps, range_.vectors);
    evaluate_edges();
    TW_ROLLED
    for (Index number = 0; has_round(number); ++number) {
      Round round = placed_round(number);
      evaluate_vectors(round, number);
      TW_UNROLL
      for (int i = 0; i < Round::kCount; ++i) {
        own_keys_.first = min_of(own_keys_.first, round.keys[i]);
        if (is_real(round, i)) own_keys_.last = max_of(own_keys_.last, round.keys[i]);
      }
      if constexpr (kSelect.is_one_round) {
        only_round_ = round;
      } else if (number < static_cast<Index>(p.geometry.held_rounds)) {
        hold(round, number);
      }
    }
  }

  TW_METHOD Position length() const { return static_cast<Position>(p_.geometry.length); }
  TW_METHOD const KeyRange& own_keys() const { return own_keys_; }

  // The ranks that elements with those keys can have.
  TW_METHOD Interval ranks_of(const KeyRange& keys) const {
    return {make_rank(keys.first, 0), make_rank(keys.last, length() - 1)};
  }

  // Calls `visit(round)` for this thread's rounds, until it returns false. It skips them all if it
  // can tell that none has an element in the interval.
  template <class Visit>
  TW_METHOD void for_each_round(const Interval& interval, const Visit& visit) const {
    if constexpr (kSelect.is_one_round) {
      if constexpr (!kIsInWarp) only_round_.prevent_reuse();
      if (kIsInWarp || may_have_any_in(interval)) visit(only_round_);
    } else if (may_have_any_in(interval)) {
      TW_ROLLED
      for (Index number = 0; has_round(number); ++number) {
        Round round = placed_round(number);
        if (number < static_cast<Index>(p_.geometry.held_rounds)) {
          read_held(round, number);
        } else {
          evaluate_vectors(round, number);
        }
        if (!visit(round)) break;
      }
    }
  }

 private:
  // Keys move to and from shared memory 16 bytes at a time.
  static constexpr int kKeysPerPiece = 16 / sizeof(Key);
  struct alignas(16) HeldPiece {
    Key keys[kKeysPerPiece];
  };
  static_assert(kSelect.is_one_round || Round::kInVectors % kKeysPerPiece == 0);

  TW_METHOD bool may_have_any_in(const Interval& interval) const {
    return own_keys_.first <= key_of(interval.last) && own_keys_.last >= key_of(interval.first);
  }
  TW_METHOD Index step_of(Index number, int item) const {
    return first_step_ + (number * kSelect.unroll + item) * static_cast<Index>(team_.lanes());
  }
  TW_METHOD bool has_round(Index number) const {
    return number == 0 || (!kSelect.is_one_round && step_of(number, 0) < end_step_);
  }
  TW_METHOD bool is_real(const Round& round, int i) const {
    return round.position(i < Round::kInVectors ? i / kVector * kVector : i) != length();
  }

  // The edges before the vectors belong to the first part, and those after them to the last.
  TW_METHOD Position edge_position(int item) const {
    const auto edge = static_cast<Index>(team_.lane() + item * team_.lanes());
    const Index owner = edge < range_.head ? 0 : static_cast<Index>(p_.geometry.parts.value) - 1;
    return edge < range_.edges && thread_.part == owner
               ? static_cast<Position>(range_.edge_position(edge))
               : length();
  }

  TW_METHOD void evaluate_edges() {
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      const Position position = edge_position(item);
      const Cursor cursor = thread_.at(p_, position == length() ? 0 : static_cast<Index>(position));
      const Key key = key_of_value(result_of<0>(evaluate_at(p_, cursor)));
      edge_keys_[item] = position == length() ? kLastKey : key;
    }
  }

  // A round with its positions and its edges, but not yet the keys of its vectors.
  TW_METHOD Round placed_round(Index number) const {
    Round round;
    TW_UNROLL
    for (int item = 0; item < kSelect.unroll; ++item) {
      const Index step = step_of(number, item);
      round.starts[item] =
          step < end_step_ ? static_cast<Position>(range_.vector_position(step)) : length();
    }
    TW_UNROLL
    for (int item = 0; item < kTeam.edges; ++item) {
      round.starts[kSelect.unroll + item] = number == 0 ? edge_position(item) : length();
      round.keys[Round::kInVectors + item] = number == 0 ? edge_keys_[item] : kLastKey;
    }
    return round;
  }

  // Past its last step a thread loads that one again, which keeps branches from between the loads.
  TW_METHOD void evaluate_vectors(Round& round, Index number) const {
    const auto cursor = [&](int item) {
      return thread_.at(p_, range_.vector_position(min_of(step_of(number, item), end_step_ - 1)));
    };
    Fragment fragments[kSelect.unroll];
    TW_UNROLL
    for (int item = 0; item < kSelect.unroll; ++item)
      load_direct_inputs<kAllSlots>(p_, cursor(item), fragments[item]);
    TW_UNROLL
    for (int item = 0; item < kSelect.unroll; ++item)
      load_tables<kAllSlots>(p_, cursor(item), fragments[item]);
    TW_UNROLL
    for (int i = 0; i < Round::kInVectors; ++i) {
      const Key key =
          key_of_value(result_of<0>(evaluate_element(fragments[i / kVector], i % kVector)));
      round.keys[i] = is_real(round, i) ? key : kLastKey;
    }
  }

  TW_METHOD HeldPiece& held_piece(Index number, int piece) const {
    const u32 in_thread = static_cast<u32>(number) * (Round::kInVectors / kKeysPerPiece) + piece;
    return team_.template shared<HeldPiece>(
        p_.geometry.held_byte)[in_thread * team_.lanes() + team_.lane()];
  }

  TW_METHOD void hold(const Round& round, Index number) const {
    TW_UNROLL
    for (int first = 0; first < Round::kInVectors; first += kKeysPerPiece) {
      HeldPiece piece;
      TW_UNROLL
      for (int i = 0; i < kKeysPerPiece; ++i) piece.keys[i] = round.keys[first + i];
      held_piece(number, first / kKeysPerPiece) = piece;
    }
  }

  TW_METHOD void read_held(Round& round, Index number) const {
    TW_UNROLL
    for (int first = 0; first < Round::kInVectors; first += kKeysPerPiece) {
      const HeldPiece piece = held_piece(number, first / kKeysPerPiece);
      TW_UNROLL
      for (int i = 0; i < kKeysPerPiece; ++i) round.keys[first + i] = piece.keys[i];
    }
  }

  const P& p_;
  const ThreadCoordinates& thread_;
  const SelectTeam& team_;
  PeeledRange range_;
  Index first_step_;
  Index end_step_;
  KeyRange own_keys_;
  Key edge_keys_[kTeam.edges > 0 ? kTeam.edges : 1];
  mutable Round only_round_;
};

}  // namespace tw
