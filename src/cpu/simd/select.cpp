// The loops of selection. Most elements meet only one vector comparison with a threshold, which is
// made on their values. It lets a few too many through, such as NaNs, and those that pass are then
// compared exactly, by their keys.
#include "core/accumulators.h"
#include "core/ranking.h"
#include "cpu/simd/exp.h"
#include "cpu/simd/monoids.h"

namespace tadwise::cpu::TADWISE_ISA {
namespace {

// The loops that need only the keys. They overwrite the slack after them.
template <class Key>
struct KeyLoops {
  using V = Vector<Key>;
  using Counts = Vector<std::make_signed_t<Key>>;
  static constexpr int kStep = kLanes<Key>;
  // Up to this many keys, comparing each with all the others costs less than a search's branches.
  static constexpr int kMostCompared = 4 * kStep;

  TADWISE_INLINE static void pad(Key* keys, int count, Key padding) {
    store(keys + count, splat(padding));
  }
  TADWISE_INLINE static Key highest_lane(V keys) { return fold_lanes<Max<Key>>(keys); }

  // The keys must be padded with the highest one. A comparison that holds gives -1.
  TADWISE_INLINE static int count_below(const Key* keys, int count, Key limit) {
    Counts below = {};
    for (int at = 0; at < count; at += kStep) below -= load(keys + at) < limit;
    return static_cast<int>(fold_lanes<Add<LaneOf<Counts>>>(below));
  }

  // The kth lowest key is the highest of those that have fewer than k below them.
  TADWISE_INLINE static Key compare_all(const Key* keys, int count, int k) {
    V found = {};
    for (int at = 0; at < count; at += kStep) {
      const V own = load(keys + at);
      Counts below = {};
      for (int other = 0; other < count; ++other) below -= keys[other] < own;
      found = max(found, below < k ? own : V{});
    }
    return highest_lane(found);
  }

  // The lowest key that k of them reach, or else one that at most `surplus` more do. It halves the
  // range of keys at each step.
  static Key cut(Key* keys, int count, int k, int surplus) {
    if (count <= kMostCompared) {
      pad(keys, count, tw::kHighest<Key>);
      return compare_all(keys, count, k);
    }
    pad(keys, count, keys[0]);
    V lowest = load(keys);
    V highest = lowest;
    for (int at = kStep; at < count; at += kStep) {
      lowest = min(lowest, load(keys + at));
      highest = max(highest, load(keys + at));
    }
    pad(keys, count, tw::kHighest<Key>);
    Key low = ~highest_lane(~lowest);
    for (Key high = highest_lane(highest); low < high;) {
      const Key middle = low + (high - low) / 2;
      const int reaching = count_below(keys, count, middle + 1);
      if (reaching >= k && reaching <= k + surplus) return middle;
      low = reaching < k ? middle + 1 : low;
      high = reaching < k ? high : middle;
    }
    return low;
  }

  static uint64_t prune(Candidates& candidates, int k, int surplus) {
    const auto [all_keys, all_values, positions, count] = candidates;
    auto* keys = static_cast<Key*>(all_keys);
    auto* values = static_cast<std::byte*>(all_values);
    const Key last = cut(keys, count, k, surplus);
    // Of the candidates that have the last key, the earliest stay.
    int ties = k - count_below(keys, count, last);
    int64_t kept = 0;
    for (int64_t at = 0; at < count; ++at) {
      const Key key = keys[kept] = keys[at];
      std::memmove(values + kept * sizeof(Key), values + at * sizeof(Key), sizeof(Key));
      positions[kept] = positions[at];
      const int is_tie = key == last;
      kept += (key < last) | (is_tie & (ties > 0));
      ties -= is_tie;
    }
    candidates.count = static_cast<int>(kept);
    return last;
  }

  // An element's rank is the number of lower keys, and of equal ones before it.
  static void rank(int32_t* ranks, const Candidates& candidates) {
    const auto* keys = static_cast<const Key*>(candidates.keys);
    const int count = candidates.count;
    for (int at = 0; at < count; at += kStep) {
      const V own = load(keys + at);
      Counts before = Counts{} + at;
      for (int other = 0; other < at; ++other) before += keys[other] > own;
      Counts distances = lane_numbers<LaneOf<Counts>, kStep>();
      for (int other = at; other < min(at + kStep, count); ++other, distances -= 1)
        before -= (keys[other] < own) | ((keys[other] == own) & (distances > 0));
      for (int other = at + kStep; other < count; ++other) before -= keys[other] < own;
      store(ranks + at, convert_lanes<int32_t>(before));
    }
  }
};

// The direction of a ranking, as a value, so that one loop serves both.
template <class T>
class Ranking {
 public:
  using Key = tw::BitsOf<T>;

  TADWISE_INLINE explicit Ranking(bool is_smallest)
      : key_flips_(is_smallest ? 0 : ~Key{0}),
        value_flips_(~key_flips_ & (tw::kIsReal<T> ? tw::real::kSignBit<T> : ~Key{0})) {}

  [[nodiscard]] TADWISE_INLINE Key key_of(T value) const {
    return tw::rank_key<true>(value) ^ key_flips_;
  }
  // Reverses the order of values if the smallest rank first. Doing it twice changes nothing.
  [[nodiscard]] TADWISE_INLINE Vector<T> oriented(Vector<T> values) const {
    return as_lanes_of<T>(as_lanes_of<Key>(values) ^ value_flips_);
  }

  // Every element whose oriented value is below this one has a key above `last_key`. Keys that
  // belong to no value, such as that of -0, are moved to the next one that does.
  [[nodiscard]] TADWISE_INLINE Vector<T> threshold(Key last_key) const {
    if constexpr (tw::kIsReal<T>) {
      const T infinity = tw::real::infinity<T>();
      last_key = max(last_key, min(key_of(infinity), key_of(-infinity)));
      if (key_of(value_of(last_key)) == last_key + 1) --last_key;
    }
    return oriented(splat(value_of(last_key)));
  }

 private:
  [[nodiscard]] TADWISE_INLINE T value_of(Key key) const {
    return tw::value_of_key<true, T>(key ^ key_flips_);
  }

  Key key_flips_;
  Key value_flips_;
};

template <class T>
struct ValueLoops {
  using Key = tw::BitsOf<T>;
  using V = Vector<T>;
  static constexpr int kStep = kLanes<T>;

  // A bit for each of at most a group of elements, which is set unless it is below the threshold.
  TADWISE_INLINE static uint64_t passing(const T* x, int count, Ranking<T> ranking, V threshold) {
    const auto below_at = [&](int at) {
      return bits_of_mask(ranking.oriented(load(x + at)) < threshold) << at;
    };
    uint64_t below = 0;
    if (count >= kSelectGroup) {
      TADWISE_UNROLL
      for (int at = 0; at < kSelectGroup; at += 2 * kStep)
        below |= below_at(at) | below_at(at + kStep);
      return ~below;
    }
    for (int at = 0; at + kStep <= count; at += kStep) below |= below_at(at);
    return ~below & ((uint64_t{1} << count) - 1);
  }

  TADWISE_FLATTEN static int collect(Candidates& candidates, int enough, const RowPiece& piece,
                                     uint64_t last_key) {
    const auto [all_keys, all_values, positions, count] = candidates;
    const auto* x = static_cast<const T*>(piece.values);
    const int length = piece.count;
    const int64_t position = piece.position;
    const Ranking<T> ranking(piece.is_smallest);
    const V threshold = ranking.threshold(static_cast<Key>(last_key));
    int64_t end = count;
    int at = 0;
    for (; at < length && end < enough; at += kSelectGroup) {
      for (uint64_t left = passing(x + at, length - at, ranking, threshold); left != 0;
           left &= left - 1) {
        const int64_t found = at + __builtin_ctzll(left);
        const Key key = ranking.key_of(x[found]);
        if (key > last_key) continue;
        static_cast<T*>(all_values)[end] = x[found];
        static_cast<Key*>(all_keys)[end] = key;
        positions[end++] = position + found;
      }
    }
    candidates.count = static_cast<int>(end);
    return min(at, length);
  }

  // Turns the bits of values into their keys.
  TADWISE_INLINE static void make_keys(Key* keys, int count, Ranking<T> ranking) {
#pragma omp simd
    for (int at = 0; at < count; ++at) keys[at] = ranking.key_of(tw::bit_cast<T>(keys[at]));
  }

  // Element i belongs to group i % groups, so sorted elements are spread over all of them. If k
  // groups have an element that reaches a key, so do k elements. Each group offers its best, though
  // with a NaN among them it may be another.
  static uint64_t bound(const RowPiece& piece, int k, int groups, void* spare) {
    const auto* x = static_cast<const T*>(piece.values);
    const Ranking<T> ranking(piece.is_smallest);
    const int last_row = (piece.count / groups - 1) * groups;
    auto* keys = static_cast<Key*>(spare);
    for (int group = 0; group < groups; group += kStep) {
      const auto at = [&](int row) { return ranking.oriented(load(x + row + group)); };
      V best = at(last_row);
      for (int row = 0; row < last_row; row += 2 * groups)
        best = max(max(at(row), at(row + groups)), best);
      store(keys + group, ranking.oriented(best));
    }
    make_keys(keys, groups, ranking);
    return KeyLoops<Key>::cut(keys, groups, k, k / 8);
  }

  // Each lane takes a row. Its keys are ranked as in `KeyLoops::rank`, and the position of each
  // rank is then picked out.
  static void rank_short_rows(void* values, int64_t* positions, int64_t pitch, const Block& block,
                              int k, bool is_smallest) {
    using Counts = typename KeyLoops<Key>::Counts;
    const Block x = block;
    const Ranking<T> ranking(is_smallest);
    for (int64_t first = 0; first < x.rows; first += kStep) {
      const T* rows = static_cast<const T*>(x.data) + first * x.pitch;
      const int64_t count = min<int64_t>(x.rows - first, kStep);
      Key keys[kLongestShortRow * kStep];
      for (int64_t lane = 0; lane < kStep; ++lane) {
        const T* row = rows + min(lane, count - 1) * x.pitch;
        for (int64_t at = 0; at < x.columns; ++at)
          keys[at * kStep + lane] = tw::bit_cast<Key>(row[at]);
      }
      make_keys(keys, x.columns * kStep, ranking);
      Counts ranks[kLongestShortRow];
      for (int64_t at = 0; at < x.columns; ++at) {
        const Vector<Key> own = load(keys + at * kStep);
        Counts rank = Counts{} + static_cast<int>(at);
        for (int64_t other = 0; other < at; ++other) {
          const Counts is_passed = own < load(keys + other * kStep);
          rank += is_passed;
          ranks[other] -= is_passed;
        }
        ranks[at] = rank;
      }
      for (int rank = 0; rank < k; ++rank) {
        Counts found = {};
        for (int at = 1; at < x.columns; ++at) found |= (ranks[at] == rank) & at;
        for (int64_t lane = 0, to = first * pitch + rank; lane < count; ++lane, to += pitch) {
          positions[to] = found[lane];
          static_cast<T*>(values)[to] = rows[lane * x.pitch + found[lane]];
        }
      }
    }
  }

  TADWISE_INLINE static V load_some(const T* from, int count) {
    return count >= kStep ? load(from) : load_padded(from, count, -tw::real::infinity<T>());
  }

  static void weigh(void* weights, const void* values, int count, double max) {
    for (int at = 0; at < count; at += kStep) {
      const V x = load(static_cast<const T*>(values) + at);
      store(static_cast<T*>(weights) + at, Exponential<T>::exp(x - static_cast<T>(max)));
    }
  }

  static double total_weight(const RowPiece& piece, double max) {
    double total = 0;
    for (int at = 0; at < piece.count;) {
      V batch = {};
      for (const int end = min(at + tw::kBatchLength * kStep, piece.count); at < end; at += kStep) {
        const V x = load_some(static_cast<const T*>(piece.values) + at, end - at);
        batch += Exponential<T>::exp(x - static_cast<T>(max));
      }
      total += fold_lanes<Add<T>>(batch);
    }
    return total;
  }

  // The padding is -inf, which has no bin. A lane without a bin adds 0, and each such lane does so
  // to another bin, so that none has to wait for the others.
  static void add_to_bins(const Histogram& histogram, const RowPiece& piece, const double* max) {
    const auto [bins, first_key, last_key, shift] = histogram;
    const auto* values = static_cast<const T*>(piece.values);
    for (int at = 0, count = piece.count; at < count; at += kStep) {
      const V x = load_some(values + at, count - at);
      // This is tw::rank_key for a vector.
      const auto bits = as_lanes_of<Key>(x + T{0});
      const auto keys = x < 0 ? bits : ~bits ^ tw::real::kSignBit<T>;
      const auto distances = keys - static_cast<Key>(first_key);
      const auto has_bin = distances <= static_cast<Key>(last_key - first_key);
      if (!any_true(has_bin)) continue;
      const V weights = max != nullptr ? Exponential<T>::exp(x - static_cast<T>(*max)) : V{} + 1;
      Key numbers[kStep];
      T amounts[kStep];
      store(numbers, has_bin ? distances >> shift : lane_numbers<Key, kStep>());
      store(amounts, has_bin ? weights : V{});
      TADWISE_UNROLL
      for (int lane = 0; lane < kStep; ++lane) bins[numbers[lane]] += amounts[lane];
    }
  }
};

template <class T>
constexpr SelectLoops kSelectLoops = [] {
  using Keys = KeyLoops<tw::BitsOf<T>>;
  SelectLoops loops{ValueLoops<T>::collect, ValueLoops<T>::bound, Keys::prune, Keys::rank,
                    ValueLoops<T>::rank_short_rows};
  if constexpr (tw::kIsReal<T>) {
    loops.weigh = ValueLoops<T>::weigh;
    loops.total_weight = ValueLoops<T>::total_weight;
    loops.add_to_bins = ValueLoops<T>::add_to_bins;
  }
  return loops;
}();

}  // namespace

const SelectLoops& select(DType type) {
  return *with_value_type(type, []<class T>(T) { return &kSelectLoops<T>; });
}

}  // namespace tadwise::cpu::TADWISE_ISA
