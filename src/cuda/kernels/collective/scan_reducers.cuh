// The running state of each scan. Each is a reducer (collective/reducers.cuh) of one value, whose
// `merged` gives the same either way round.
#pragma once

#include "collective/reducers.cuh"

namespace tw {

// Floats are added in f64, so an f32 prefix is rounded only once and cannot overflow on the way.
// The identity is -0, since that keeps the sign of any zero.
struct PrefixSum {
  template <class T>
  static TW_METHOD T identity() {
    return -T{0};
  }
  template <class T>
  static TW_METHOD T combine(T a, T b) {
    return a + b;
  }
};

template <ReduceOp Op, class T>
TW_FN auto make_scan_reducer() {
  if constexpr (Op == ReduceOp::sum && kIsReal<T>) {
    return Fold<f64, PrefixSum>{};
  } else {
    return make_reducer<Op, T, false, false>();
  }
}

// The list Earlier, and then the reducer of Op over elements of type T.
template <int Count, class Earlier, ReduceOp Op, class T>
using ScanReducers = ReducerList<Count, Earlier, T, decltype(make_scan_reducer<Op, T>())>;

}  // namespace tw
