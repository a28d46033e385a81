// A scatter's use of its reducer, which is a fold. Values come one at a time, so each is a lane of
// its own that goes straight into a total. That is more accurate than a batch, and cannot overflow.
#pragma once

#include "core/rounding.h"
#include "cpu/rows/strip_reducer.h"

namespace tadwise::cpu {

// The type in which totals are combined with old values.
inline DType type_of_totals(const Reducer& reducer) {
  return reducer.finish_wide != nullptr ? DType::f64 : reducer.result_type;
}

// One thread's buffers for so many values at a time.
class Totals {
 public:
  Totals(const Reducer& reducer, Arena& arena, int capacity)
      : reducer_(reducer), loops_(*reducer.fold), buffer_(arena.take<uint64_t>(capacity)) {}

  [[nodiscard]] std::byte* at(std::byte* totals, int64_t index) const {
    return totals + index * loops_.total_size;
  }
  void reset(std::byte* totals, int count) const { loops_.reset(totals, count); }
  void merge(std::byte* totals, const std::byte* later, int count) const {
    loops_.merge(totals, later, count);
  }

  // These three read `values` to the end of their last chunk.
  void add(std::byte* totals, const void* values, int count) const {
    loops_.add_lanes(totals, lanes_of(values, count), count);
  }
  // Adds each row of a dense block to the totals from its place on, and marks only that place.
  void add_rows_at(std::byte* totals, uint8_t* marks, const int64_t* places, const void* values,
                   int rows, int columns) const {
    const auto* lanes = static_cast<const std::byte*>(lanes_of(values, rows * columns));
    for (int64_t row = 0; row < rows; ++row) {
      marks[places[row]] = 1;
      loops_.add_lanes(at(totals, places[row]), lanes + row * columns * loops_.lane_size, columns);
    }
  }
  void add_at(std::byte* totals, uint8_t* marks, const int64_t* places, const void* values,
              int count) const {
    loops_.add_lanes_at(totals, marks, places, lanes_of(values, count), count);
  }

  // Gives values of `type_of_totals`, which last until the next call of any of these functions.
  [[nodiscard]] void* finish(const std::byte* totals, int count) const {
    finish_for(reducer_, DType::f64, buffer_, totals, count, 1);
    return buffer_;
  }

 private:
  const void* lanes_of(const void* values, int count) const {
    if (loops_.load_lanes == nullptr) return values;
    loops_.load_lanes(buffer_, values, static_cast<int>(round_up(count, kChunk)), 0);
    return buffer_;
  }

  const Reducer& reducer_;
  const FoldLoops& loops_;
  void* buffer_;
};

}  // namespace tadwise::cpu
