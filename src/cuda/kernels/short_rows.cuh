// Rows too short or too odd for vectors. A block evaluates many of them as one flat run into shared
// memory, where a few lanes then take each row. With kInterleaved the rows run along the last axis
// but one, so as many as the last has elements lie interleaved.
#pragma once

#include "flat.cuh"

namespace tw {

using ShortRowsParameters = Parameters<ShortRowsGeometry, kSlots, kRank>;

// Positions count from the block's first element.
class StagedRows {
 public:
  TW_METHOD explicit StagedRows(const ShortRowsParameters& p)
      : p_(p),
        first_row_(static_cast<Index>(block_index()) *
                   static_cast<Index>(p.geometry.rows_per_block)),
        rows_(static_cast<int>(lesser(static_cast<Index>(p.geometry.rows_per_block),
                                      static_cast<Index>(p.geometry.rows) - first_row_))),
        run_(rows_ * length(),
             kPeeled ? (static_cast<Index>(p.geometry.head) - in_nest(0)) & (kVector - 1) : 0) {}

  TW_METHOD int length() const { return static_cast<int>(p_.geometry.length); }
  TW_METHOD const Run& run() const { return run_; }
  TW_METHOD Index in_nest(Index position) const { return first_row_ * length() + position; }

  // Placed so that the run's whole vectors are aligned.
  template <int Number>
  TW_METHOD Result<Number>& value(Index position) const {
    unsigned char* start = shared_memory() + Number * static_cast<int>(p_.geometry.result_bytes);
    return reinterpret_cast<Result<Number>*>(
        start)[static_cast<int>(position + kVector - run_.head)];
  }

  template <int Number>
  struct alignas(sizeof(Words<kVector * sizeof(Result<Number>)>) < 16 ? 4 : 16) Values {
    Result<Number> at[kVector];
  };
  template <int Number>
  TW_METHOD Values<Number>& values(Index position) const {
    return reinterpret_cast<Values<Number>&>(value<Number>(position));
  }

  TW_METHOD Results results(Index position) const {
    Results all;
    for_each<0, kResults>([&](auto number) {
      all.bits[TW_VALUE_OF(number)] = to_bits(value<TW_VALUE_OF(number)>(position));
    });
    return all;
  }

  TW_METHOD void evaluate_all() const {
    const auto thread = static_cast<Index>(thread_index());
    if (thread < run_.vectors) {
      const auto position = [&](int turn) {
        return run_.vector_position(lesser(thread + turn * kMaxThreads, run_.vectors - 1));
      };
      Fragment fragments[kUnroll];
      TW_UNROLL
      for (int turn = 0; turn < kUnroll; ++turn) {
        fragments[turn] = FlatVector(p_, in_nest(position(turn))).load();
      }
      TW_UNROLL
      for (int turn = 0; turn < kUnroll; ++turn) {
        const ResultVector results(fragments[turn]);
        if (thread + turn * kMaxThreads < run_.vectors) put(position(turn), results);
      }
    }
    if (thread < run_.edges) {
      const Index position = run_.edge_position(thread);
      const Results results = evaluate_at(p_, moved<0, kRank>(p_, {}, in_nest(position)));
      for_each<0, kResults>([&](auto number) {
        value<TW_VALUE_OF(number)>(position) = result_of<TW_VALUE_OF(number)>(results);
      });
    }
    sync_block();
  }

  struct Row {
    Cursor start;
    int first;    // this lane's first position
    int spacing;  // between the row's elements
    int left;     // elements from that one on; none, for a lane with nothing to do
    int lane;
    bool reports;

    TW_METHOD bool has(int turn) const { return turn * kLanes < left; }
    TW_METHOD int position(int turn) const { return first + turn * kLanes * spacing; }
  };

  // Whole warps call `visit`, so it may shuffle.
  template <class Visit>
  TW_METHOD void for_each_row(const Visit& visit) const {
    const Divisor& lanes = p_.geometry.lanes;
    const int lane = static_cast<int>(thread_index() & (lanes.value - 1));
    const int team = static_cast<int>(thread_index() >> lanes.shift);
    TW_ROLLED
    for (int base = 0; base < rows_; base += kMaxThreads >> lanes.shift) {
      const int row = lesser(base + team, rows_ - 1);
      const bool exists = row == base + team;
      const Divisor& inner = p_.axes[kRank - 1].extent;
      const int spacing = kInterleaved ? static_cast<int>(inner.value) : 1;
      const int column = kInterleaved ? static_cast<int>(divide(row, inner).remainder) : 0;
      const int start = (row - column) * length() + column;
      visit(Row{kInterleaved ? moved<0, kRank>(p_, {}, in_nest(start))
                             : moved<0, kKeptRank>(p_, {}, first_row_ + row),
                start + lane * spacing, spacing, exists ? length() - lane : 0, lane,
                exists && lane == 0});
    }
  }

 private:
  TW_METHOD void put(Index position, const ResultVector& results) const {
    for_each<0, kResults>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      Values<kNumber> staged;
      TW_UNROLL
      for (int i = 0; i < kVector; ++i) staged.at[i] = result_of<kNumber>(results.at[i]);
      values<kNumber>(position) = staged;
    });
  }

  const ShortRowsParameters& p_;
  Index first_row_;
  int rows_;
  Run run_;
};

}  // namespace tw
