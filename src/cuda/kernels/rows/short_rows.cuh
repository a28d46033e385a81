// Rows that are too short or too odd for a vector each. A block evaluates many of them as one flat
// range of vectors into shared memory ("stages" them), so that memory is still read 16 bytes at a
// time. A few lanes then take each row from there.
//
// For rows of 6, vectors of 4 and 2 lanes, these threads hold the elements:
//
//   element     0 1 2 3 4 5 | 6 7 8 9 10 11
//   staging     0 0 0 0 1 1 | 1 1 2 2  2  2
//   by row      0 1 0 1 0 1 | 2 3 2 3  2  3
//
// Interleaved rows follow the last axis but one. Over [n, 81, 3], each 243 consecutive elements are
// three rows, whose own elements are 3 apart.
#pragma once

#include "access/flat.cuh"

namespace tw {

constexpr ShortRowsConfig kShort = kConfig.rows;
using ShortRowsParameters = ParametersOf<ShortRowsGeometry>;
using StagedVector =
    FlatVector<kShort.flat.crosses_rows, kShort.flat.short_row_length, ShortRowsParameters>;

// One block's rows in shared memory. Positions count from the block's first element.
class StagedRows {
 public:
  TW_METHOD explicit StagedRows(const ShortRowsParameters& p)
      : p_(p),
        first_row_(static_cast<Index>(own_block(p)) *
                   static_cast<Index>(p.geometry.rows_per_block)),
        rows_(static_cast<int>(min_of(static_cast<Index>(p.geometry.rows_per_block),
                                      static_cast<Index>(p.geometry.rows) - first_row_))),
        range_(rows_ * length(),
               kShort.flat.peeled
                   ? (static_cast<Index>(p.geometry.head) - in_nest(0)) & (kVector - 1)
                   : 0) {}

  TW_METHOD int length() const { return static_cast<int>(p_.geometry.length); }
  TW_METHOD Index in_nest(Index position) const { return first_row_ * length() + position; }

  // A staged element of result Number. The elements are placed so that whole vectors are aligned.
  template <int Number>
  TW_METHOD Result<Number>& value(Index position) const {
    unsigned char* start = shared_memory() + Number * static_cast<int>(p_.geometry.result_bytes);
    return reinterpret_cast<Result<Number>*>(
        start)[static_cast<int>(position + kVector - range_.head)];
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
    static_for<0, kResults>([&](auto number) {
      all.bits[TW_VALUE_OF(number)] = to_bits(value<TW_VALUE_OF(number)>(position));
    });
    return all;
  }

  // Stages the rows, and waits until the whole block has done so.
  TW_METHOD void evaluate_all() const {
    const auto thread = static_cast<Index>(thread_index());
    if (thread < range_.vectors) {
      const auto position = [&](int item) {
        return range_.vector_position(min_of(thread + item * kShort.threads, range_.vectors - 1));
      };
      Fragment fragments[kShort.unroll];
      TW_UNROLL
      for (int item = 0; item < kShort.unroll; ++item) {
        fragments[item] = StagedVector(p_, in_nest(position(item))).load();
      }
      TW_UNROLL
      for (int item = 0; item < kShort.unroll; ++item) {
        StagedVector(p_, in_nest(position(item))).load_tables(fragments[item]);
        const ResultVector results = evaluate_vector(fragments[item]);
        if (thread + item * kShort.threads < range_.vectors) put(position(item), results);
      }
    }
    if (thread < range_.edges) {
      const Index position = range_.edge_position(thread);
      const Results results = evaluate_at(p_, moved<0, kRank>(p_, {}, in_nest(position)));
      static_for<0, kResults>([&](auto number) {
        value<TW_VALUE_OF(number)>(position) = result_of<TW_VALUE_OF(number)>(results);
      });
    }
    sync_block();
  }

  // One lane's share of one row.
  struct Row {
    Cursor start;
    int first;    // this lane's first position
    int spacing;  // between the row's elements
    int left;     // elements from that one on; none, for a lane with nothing to do
    int lane;
    bool stores_result;  // it is the first lane of a row that exists

    TW_METHOD bool has(int item) const { return item * kShort.lanes < left; }
    TW_METHOD int position(int item) const { return first + item * kShort.lanes * spacing; }
  };

  // Calls `visit` with this lane's share of each of its rows. Whole warps
  // call it, so it may shuffle.
  template <class Visit>
  TW_METHOD void for_each_row(const Visit& visit) const {
    const Divisor& lanes = p_.geometry.lanes;
    const int lane = static_cast<int>(thread_index() & (lanes.value - 1));
    const int team = static_cast<int>(thread_index() >> lanes.shift);
    TW_ROLLED
    for (int base = 0; base < rows_; base += kShort.threads >> lanes.shift) {
      const int row = min_of(base + team, rows_ - 1);
      const bool exists = row == base + team;
      const Divisor& inner = p_.axes[kRank - 1].extent;
      const int spacing = kShort.interleaved ? static_cast<int>(inner.value) : 1;
      const int column = kShort.interleaved ? static_cast<int>(divide(row, inner).remainder) : 0;
      const int start = (row - column) * length() + column;
      visit(Row{kShort.interleaved ? moved<0, kRank>(p_, {}, in_nest(start))
                                   : moved<0, kKeptRank>(p_, {}, first_row_ + row),
                start + lane * spacing, spacing, exists ? length() - lane : 0, lane,
                exists && lane == 0});
    }
  }

 private:
  TW_METHOD void put(Index position, const ResultVector& results) const {
    static_for<0, kResults>([&](auto number) {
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
  PeeledRange range_;
};

}  // namespace tw
