// The first argument of top_k, sample, scatter and reduce_segments: an array, or an expression
// whose inputs are the call's other arguments.
#pragma once

#include "bound.h"

namespace binding {

inline bool is_expression(nb::handle x) {
  return PyUnicode_Check(x.ptr()) || nb::isinstance<Expression>(x);
}

class BoundValues : public Bound {
 public:
  BoundValues(const char* function, nb::handle x, const nb::args& args, const nb::kwargs& inputs,
              nb::handle stream, nb::handle outputs = nb::none(), nb::handle out = nb::none())
      : Bound(is_expression(x) ? strict_expression_from(function, x, args, inputs, outputs, out)
                               : identity_expression(),
              stream) {
    PyObject* values[Operands::kMostEach] = {x.ptr()};
    if (is_expression(x)) {
      match_inputs(given_expression(), args, inputs, values);
    } else if (args.size() > 0 || inputs.size() > 0 || !outputs.is_none()) {
      python_function("tadwise._stray_options", "refuse_beside_array")(function, args, inputs);
    }
    bind(values);
  }
};

}  // namespace binding
