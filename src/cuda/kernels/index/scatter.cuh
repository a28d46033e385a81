// A scatter in which each value goes straight to its place: a map whose output's offset has one
// more term, the index times a stride. Vectors follow an axis along which the index is the same.
//
// Of several values with one index, only the last writes. It knows that it is the last from a mark
// (index/mark.cuh), or on a short axis by reading the other indices. In that case it also reduces
// the earlier values, in their order.
#pragma once

#include "collective/reducers.cuh"
#include "index/scattered_output.cuh"

namespace tw {

constexpr ScatterConfig kScatter = kConfig;
using ScatterParameters = ParametersOf<ScatterGeometry>;

// With Duplicates::marked, the last slot has the marks; with Duplicates::searched, it is the
// coordinate along the scattered axis.
constexpr int kDuplicatesSlot = kSlots - 1;

// A bool can only be stored. The code that reduces must still compile for one.
using Reduced = Either<kSame<Result<0>, bool>, i32, Result<0>>;

template <int Slot>
TW_FN i64 load_argument(const ScatterParameters& p, const Cursor& cursor) {
  return load_as<i64, Slot>(p, offset_of<Slot>(p, cursor));
}

// The cursor moved along the scattered axis by so many steps.
TW_FN Cursor stepped(const ScatterParameters& p, Cursor cursor, Index steps) {
  move_along<kScatter.axis>(p, cursor, steps + (kScatter.axis == kVectorAxis ? cursor.along : 0));
  return cursor;
}

// One vector of values, from its loads to its store.
class ScatteredVector {
 public:
  TW_METHOD void load(const ScatterParameters& p, Index number) {
    cursor_ = place_vector<0, kRank>(p, {}, number).cursor;
    index_ = load_argument<kIndexSlot>(p, cursor_);
    load_direct_inputs<kAllSlots>(p, cursor_, fragment_);
  }

  // Makes the loads that depend on the first ones, or on the launch before.
  TW_METHOD void load_dependent(const ScatterParameters& p, bool exists) {
    load_tables<kAllSlots>(p, cursor_, fragment_);
    writes_ = is_last(p) && check_index(p.geometry.target, index_) && exists;
    if (!kScatter.is_set && writes_) old_.load(p, target(p));
  }

  TW_METHOD void store(const ScatterParameters& p) const {
    if (!writes_) return;
    const ResultVector values = evaluate_vector(fragment_);
    if constexpr (kScatter.is_set) {
      store_vector<kOutSlot>(p, target(p), values.converted<0>().words);
    } else if constexpr (kScatter.duplicates == Duplicates::none) {
      old_.update<kScatter.op>(p, target(p),
                               [&](int i) -> Reduced { return result_of<0>(values.at[i]); });
    } else {
      reduce_and_store(p, values);
    }
  }

 private:
  TW_METHOD Cursor target(const ScatterParameters& p) const {
    return at_index(cursor_, index_, p.geometry.target.stride);
  }

  TW_METHOD bool is_last(const ScatterParameters& p) const {
    if constexpr (kScatter.duplicates == Duplicates::marked) {
      return load_argument<kDuplicatesSlot>(p, cursor_) == 0;
    } else if constexpr (kScatter.duplicates == Duplicates::searched) {
      const auto later = static_cast<Index>(p.axes[kScatter.axis].extent.value - 1 -
                                            load_argument<kDuplicatesSlot>(p, cursor_));
      bool has_later = false;
      TW_UNROLL_BY_4
      for (Index steps = 1; steps <= later; ++steps)
        has_later |= load_argument<kIndexSlot>(p, stepped(p, cursor_, steps)) == index_;
      return !has_later;
    } else {
      return true;
    }
  }

  TW_METHOD void reduce_and_store(const ScatterParameters& p, const ResultVector& own) const {
    decltype(make_reducer<kScatter.op, Reduced, false, true>()) totals[kVector];
    const auto add = [&](const ResultVector& values) {
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) totals[i].add(result_of<0>(values.at[i]), 0);
    };
    TW_ROLLED
    for (auto steps = static_cast<Index>(-load_argument<kDuplicatesSlot>(p, cursor_)); steps < 0;
         ++steps) {
      const Cursor earlier = stepped(p, cursor_, steps);
      if (load_argument<kIndexSlot>(p, earlier) != index_) continue;
      Fragment fragment;
      load_direct_inputs<kAllSlots>(p, earlier, fragment);
      load_tables<kAllSlots>(p, earlier, fragment);
      add(evaluate_vector(fragment));
    }
    add(own);
    old_.update<kScatter.op>(p, target(p), [&](int i) {
      totals[i].end_batch();
      return totals[i].result(1);
    });
  }

  Cursor cursor_;
  i64 index_;
  bool writes_;
  Fragment fragment_;
  OldVector old_;
};

TW_FN void run(const ScatterParameters& p) {
  const auto total = static_cast<Index>(p.geometry.total_vectors);
  const Index first = static_cast<Index>(block_index()) * (kScatter.unroll * kScatter.threads) +
                      static_cast<Index>(thread_index());
  // Past the end, the last vector is loaded again: that keeps branches from between the loads.
  ScatteredVector vectors[kScatter.unroll];
  TW_UNROLL
  for (int item = 0; item < kScatter.unroll; ++item)
    vectors[item].load(p, min_of(first + item * kScatter.threads, total - 1));
  if constexpr (kScatter.duplicates == Duplicates::marked) wait_for_previous_kernel();
  TW_UNROLL
  for (int item = 0; item < kScatter.unroll; ++item)
    vectors[item].load_dependent(p, first + item * kScatter.threads < total);
  TW_UNROLL
  for (int item = 0; item < kScatter.unroll; ++item) vectors[item].store(p);
}

}  // namespace tw
