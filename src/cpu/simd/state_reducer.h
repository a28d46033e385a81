// Reducers that are not folds, or that are too rare to need a fold's loops. Such a reducer is
// written as a State, which starts empty and has:
//   add_row(x, count, position)   takes a run of elements
//   add(x, position)              takes one element of a column
//   end_batch()                   follows at most tw::kBatchLength calls of `add`
//   merge(later)                  takes the state of the elements that come next
//   result(length)
#pragma once

#include "core/accumulators.h"
#include "cpu/simd/target.h"

namespace tadwise::cpu::TADWISE_ISA {

template <class Element, class State>
struct StateLoops {
  using Result = decltype(State{}.result(0));

  static void reset(void* states, int count) {
    for (int i = 0; i < count; ++i) static_cast<State*>(states)[i] = State{};
  }

  static void add_rows(void* states, const Block& x, int64_t position) {
    for (int64_t row = 0; row < x.rows; ++row) {
      static_cast<State*>(states)[row].add_row(static_cast<const Element*>(x.data) + row * x.pitch,
                                               x.columns, position);
    }
  }

  static void add_columns(void* states, const Block& block, int64_t position) {
    const Block x = block;
    auto* __restrict of_columns = static_cast<State*>(states);
    for (int64_t row = 0; row < x.rows; ++row) {
      const Element* values = static_cast<const Element*>(x.data) + row * x.pitch;
      for (int column = 0; column < x.columns; ++column)
        of_columns[column].add(values[column], position + row);
      if ((row + 1) % tw::kBatchLength != 0 && row + 1 != x.rows) continue;
      for (int column = 0; column < x.columns; ++column) of_columns[column].end_batch();
    }
  }

  static void merge(void* states, const void* later, int count) {
    for (int i = 0; i < count; ++i)
      static_cast<State*>(states)[i].merge(static_cast<const State*>(later)[i]);
  }

  static void finish(void* results, const void* states, int count, int64_t length) {
    for (int i = 0; i < count; ++i)
      static_cast<Result*>(results)[i] = static_cast<const State*>(states)[i].result(length);
  }
};

// The reducer of a State. `Loops` may derive from StateLoops, to replace one of them or to add
// `of_columns`.
template <class Element, class State, class Loops = StateLoops<Element, State>>
inline constexpr Reducer kStateReducer = [] {
  Reducer reducer = {.state_size = sizeof(State),
                     .result_type = kTypeOf<typename Loops::Result>,
                     .reset = Loops::reset,
                     .merge = Loops::merge,
                     .finish = Loops::finish,
                     .add_rows = Loops::add_rows,
                     .add_columns = Loops::add_columns};
  if constexpr (requires { Loops::of_columns; }) {
    reducer.of_columns = Loops::of_columns;
    reducer.longest_transposed_row = Loops::kLongestTransposedRow;
  }
  return reducer;
}();

// A State made of an accumulator of core/accumulators.h. It takes a row an element at a time.
template <class Accumulator>
struct AccumulatorState {
  Accumulator accumulator;

  [[gnu::noinline]] void add_row(const double* x, int count, int64_t /*position*/) {
    Accumulator in_registers = accumulator;
    for (int i = 0; i < count; ++i) {
      in_registers.add(x[i]);
      if ((i + 1) % tw::kBatchLength == 0) in_registers.end_batch();
    }
    in_registers.end_batch();
    accumulator = in_registers;
  }
  TADWISE_INLINE void add(double x, int64_t /*position*/) { accumulator.add(x); }
  TADWISE_INLINE void end_batch() { accumulator.end_batch(); }
  void merge(const AccumulatorState& later) { accumulator = accumulator.merged(later.accumulator); }
  [[nodiscard]] double result(int64_t /*length*/) const { return accumulator.result(); }
};

}  // namespace tadwise::cpu::TADWISE_ISA
