// Sums over all the rows, such as a weight's gradient. A team takes many rows, and a thread has the
// same columns in each of them, so it keeps those columns' sums in its registers. It adds them to
// its team's own line of scratch memory after each batch of rows. A plain reduction then adds up
// the lines, in a fixed order.
//
//   scratch memory   sum 0: team 0's line, team 1's line, ...   sum 1: team 0's line, ...
#pragma once

#include "rows/row_steps.cuh"

namespace tw {

class RowSums {
 public:
  // Adds the terms of the sums that have a bit in Sums, for one element of one item.
  template <u32 Sums, class Terms>
  TW_METHOD void add(int item, int element, const Terms& terms) {
    static_for<0, kProgram.sums>([&](auto number) {
      constexpr int kNumber = TW_VALUE_OF(number);
      if constexpr ((Sums >> kNumber & 1) != 0) {
        SumType& sum = sums_[kNumber][item][element];
        sum = real::fma(from_bits<SumType>(terms.bits[kNumber]), kScale, sum);
      }
    });
  }

  // Adds the sums to line `line` of scratch memory, and clears them. The first batch overwrites the
  // line, which holds nothing yet.
  TW_METHOD void end_batch(const RowsGeometry& g, const RowSteps& steps, Index line,
                           bool is_first) {
    TW_UNROLL
    for (int number = 0; number < kProgram.sums; ++number) {
      SumType* sums =
          global_pointer<SumType>(g.partials) + (number * g.sum_teams + line) * g.sum_pitch;
      TW_UNROLL
      for (int item = 0; item < kItems; ++item) {
        if (!steps.has(item)) continue;
        if (item < RowSteps::kFirstEdge) {
          move<kVector>(sums_[number][item], sums + steps.position(item), is_first);
        } else {
          move<1>(sums_[number][item], sums + steps.position(item), is_first);
        }
      }
    }
  }

 private:
  static constexpr int kItems = kRows.held_steps + kTeam.edges;
  static constexpr SumType kScale = kSame<SumType, f32> ? SumType{1} / kMostSummedRows : 1;

  template <int Length>
  static TW_METHOD void move(SumType* own, SumType* in_memory, bool is_first) {
    constexpr int kBytes = (kIsPeeled ? 1 : Length) * sizeof(SumType);
    struct alignas(kBytes < 16 ? kBytes : 16) Run {
      SumType at[Length];
    };
    Run run = {};
    if (!is_first) run = *reinterpret_cast<const Run*>(in_memory);
    TW_UNROLL
    for (int i = 0; i < Length; ++i) {
      run.at[i] += own[i];
      own[i] = 0;
    }
    *reinterpret_cast<Run*>(in_memory) = run;
  }

  SumType sums_[kProgram.sums > 0 ? kProgram.sums : 1][kItems][kVector] = {};
};

}  // namespace tw
