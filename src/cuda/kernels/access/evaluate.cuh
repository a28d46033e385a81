// Loads the inputs, and gives them to the generated `evaluate`. Loading and evaluating are apart,
// so that a kernel can have the loads of many vectors in flight before it uses the first.
#pragma once

#include "access/operands.cuh"

namespace tw {

// Loads the vector at the cursor, of each input from slot First on.
template <int First = 0, class P>
TW_FN Fragment load_inputs(const P& p, const Cursor& cursor) {
  Fragment fragment;
  static_for<First, kInputs>([&](auto slot) {
    load_vector<TW_VALUE_OF(slot)>(p, cursor, fragment.words[TW_VALUE_OF(slot)]);
  });
  return fragment;
}

using Results = Elements<kResults>;

template <int Number>
TW_FN Result<Number> result_of(const Results& results) {
  return from_bits<Result<Number>>(results.bits[Number]);
}

TW_FN Results evaluate_element(const Fragment& fragment, int element) {
  Elements<kInputs> inputs = {};
  static_for<0, kInputs>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    inputs.bits[kSlot] = get_element<kSlot>(fragment.words[kSlot], element);
  });
  return evaluate(inputs);
}

// The results of every element of a vector.
struct ResultVector {
  Results at[kVector];

  TW_METHOD explicit ResultVector(const Fragment& fragment) {
    TW_UNROLL
    for (int i = 0; i < kVector; ++i) at[i] = evaluate_element(fragment, i);
  }

  // Result Number, as its output takes it.
  template <int Number>
  TW_METHOD Converted<kInputs + Number> converted() const {
    return Converted<kInputs + Number>([&](int i) { return result_of<Number>(at[i]); });
  }
};

// Loads and evaluates the single element at the cursor.
template <class P>
TW_FN Results evaluate_at(const P& p, const Cursor& cursor) {
  Elements<kInputs> inputs = {};
  static_for<0, kInputs>([&](auto slot) {
    constexpr int kSlot = TW_VALUE_OF(slot);
    inputs.bits[kSlot] = load_element<kSlot>(p, offset_of<kSlot>(p, cursor));
  });
  return evaluate(inputs);
}

}  // namespace tw
