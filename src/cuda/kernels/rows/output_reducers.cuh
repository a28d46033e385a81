// The reducers of a plain reduction: one for each output, which takes that result of `evaluate`.
#pragma once

#include "access/evaluate.cuh"
#include "collective/reducers.cuh"

namespace tw {

constexpr ReducersConfig kReducers = kConfig.reducers;

// The list of the first Count outputs' reducers.
template <int Count>
struct OutputReducers {
  using Element = Result<Count - 1>;
  using Last =
      decltype(make_reducer<kReducers.outputs.at[Count - 1].op, Element,
                            kReducers.outputs.at[Count - 1].is_narrow, kReducers.is_long>());
  using Type = ReducerList<Count, typename OutputReducers<Count - 1>::Type, Element, Last>;
};
template <>
struct OutputReducers<0> {
  using Type = void;
};
using Reducers = OutputReducers<kResults>::Type;

// The planner sizes shared and scratch memory by this bound.
static_assert(sizeof(Reducers) <= kReducers.state_bytes);

// Stores the results of one row, which has `count` elements.
template <class P>
TW_FN void store_results(const P& p, const Cursor& row_start, const Reducers& reducers,
                         Index count) {
  static_for<0, kResults>([&](auto number) {
    constexpr int kNumber = TW_VALUE_OF(number);
    store_value<kInputs + kNumber>(p, row_start, reducer_in<kNumber>(reducers).result(count));
  });
}

}  // namespace tw
