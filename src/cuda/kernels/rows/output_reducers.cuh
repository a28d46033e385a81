// The reducers of a plain reduction: one for each output, which takes that result of `evaluate`.
#pragma once

#include "access/evaluate.cuh"
#include "collective/reducers.cuh"

namespace tw {

constexpr ReducersConfig kReducers = kConfig.reducers;

// Stands in for a reducer whose result comes from another's state.
struct NoReducer {
  template <class T>
  TW_METHOD void add(T /*x*/, Index /*position*/) {}
  TW_METHOD void end_batch() {}
  TW_METHOD NoReducer merged(const NoReducer& /*other*/) const { return {}; }
};

// The list of the first Count outputs' reducers.
template <int Count>
struct OutputReducers {
  using Element = Result<Count - 1>;
  static constexpr ReducerConfig kOutput = kReducers.outputs.at[Count - 1];
  using Last =
      Either<(kOutput.shares_with >= 0), NoReducer,
             decltype(make_reducer<kOutput.op, Element, kOutput.is_narrow, kReducers.is_long>())>;
  using Type = ReducerList<Count, typename OutputReducers<Count - 1>::Type, Element, Last>;
};
template <>
struct OutputReducers<0> {
  using Type = void;
};
using Reducers = OutputReducers<kResults>::Type;

// The planner sizes shared and scratch memory by this bound.
static_assert(sizeof(Reducers) <= kReducers.state_bytes);

// Output Number of a row that has `count` elements.
template <int Number>
TW_FN auto reduced_result(const Reducers& reducers, Index count) {
  constexpr int kShared = kReducers.outputs.at[Number].shares_with;
  if constexpr (kShared >= 0) {
    return reducer_in<kShared>(reducers).terms.result(count);
  } else {
    return reducer_in<Number>(reducers).result(count);
  }
}

// Stores the results of one row, which has `count` elements.
template <class P>
TW_FN void store_reduced(const P& p, const Cursor& row_start, const Reducers& reducers,
                         Index count) {
  static_for<0, kResults>([&](auto number) {
    constexpr int kNumber = TW_VALUE_OF(number);
    store_value<kInputs + kNumber>(p, row_start, reduced_result<kNumber>(reducers, count));
  });
}

}  // namespace tw
