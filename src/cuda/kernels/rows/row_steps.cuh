// Where in its row a thread's steps and edges are.
#pragma once

#include "collective/team.cuh"

namespace tw {

constexpr RowsConfig kRows = kConfig;
constexpr bool kStagesRows = kLoader.tile.is_used;
using RowsParameters = ParametersOf<RowsGeometry>;

// A thread's items are its steps, numbered from 0, and its edges, numbered from kFirstEdge.
class RowSteps {
 public:
  static constexpr int kFirstEdge = kRows.held_steps;

  TW_METHOD RowSteps(const RowsParameters& p, const ThreadCoordinates& thread)
      : p_(&p),
        thread_(thread),
        row_(thread.row_range(p)),
        first_(thread.part * static_cast<Index>(p.geometry.steps_per_part) +
               static_cast<Index>(thread.lane)) {}

  // Whether the item lies within the row. The test of a step is arranged so that only its left side
  // depends on the item. That side is the same in every thread, so it takes
  // none of their registers.
  TW_METHOD bool has(int item) const {
    if (is_edge(item)) return nth(item - kFirstEdge) < row_.edges;
    return item < kRows.whole_steps ||
           item * static_cast<Index>(thread_.lanes) < row_.vectors - first_;
  }

  // The position in the row of an item that the thread has.
  TW_METHOD Index position(int item) const {
    return is_edge(item) ? row_.edge_position(nth(item - kFirstEdge))
                         : ThreadCoordinates::position_of(row_, nth(item));
  }

  // Shared memory has too little latency for a branch between loads to matter, so a staged row
  // loads only the steps that it has. Any other row loads its last step in place of a missing one.
  TW_METHOD bool may_load(int item) const { return !kStagesRows || has(item); }
  TW_METHOD Cursor cursor(int item) const {
    const Index step =
        kStagesRows || item < kRows.whole_steps ? nth(item) : min_of(nth(item), row_.vectors - 1);
    return thread_.at(*p_, ThreadCoordinates::position_of(row_, step));
  }
  TW_METHOD Cursor edge_cursor(int edge) const {
    return thread_.at(*p_, has(kFirstEdge + edge) ? position(kFirstEdge + edge) : 0);
  }

 private:
  // Steps in shared memory are numbered from kFirstEdge too, but a peeled row has none of those.
  static TW_METHOD bool is_edge(int item) { return kIsPeeled && item >= kFirstEdge; }
  TW_METHOD Index nth(int number) const {
    return first_ + number * static_cast<Index>(thread_.lanes);
  }

  const RowsParameters* p_;
  ThreadCoordinates thread_;
  PeeledRange row_;
  Index first_;
};

}  // namespace tw
