// Gives loaded inputs to the generated `evaluate`.
#pragma once

#include "access/inputs.cuh"

namespace tw {

TW_FN Results evaluate_element(const Fragment& fragment, int element) {
  return evaluate(elements_of<kAllSlots>(fragment, element));
}

TW_FN ResultVector evaluate_vector(const Fragment& fragment) {
  ResultVector results;
  TW_UNROLL
  for (int i = 0; i < kVector; ++i) results.at[i] = evaluate_element(fragment, i);
  return results;
}

// Loads and evaluates the single element at the cursor.
template <class P>
TW_FN Results evaluate_at(const P& p, const Cursor& cursor) {
  Fragment fragment;
  load_single_inputs<kAllSlots>(p, cursor, fragment);
  return evaluate_element(fragment, 0);
}

// Stores the results of the single element at the cursor.
template <class P>
TW_FN void store_results(const P& p, const Cursor& cursor, const Results& results) {
  static_for<0, kResults>([&](auto number) {
    constexpr int kNumber = TW_VALUE_OF(number);
    store_value<kInputs + kNumber>(p, cursor, result_of<kNumber>(results));
  });
}

}  // namespace tw
