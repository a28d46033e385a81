// The `op` argument of reduce_expr and reduce_segments: one op, or a list with one for each output.
#pragma once

#include "bound.h"

namespace binding {

// As NumPy's reductions choose.
inline tadwise_dtype reduced_dtype(tadwise_reduce_op op, tadwise_dtype natural) {
  if (op >= TADWISE_ARGMAX) return TADWISE_I64;
  if (is_float(natural)) return natural;
  if (op >= TADWISE_MEAN) return TADWISE_F64;
  const bool accumulates = op == TADWISE_SUM || op == TADWISE_PROD || op == TADWISE_ASUM;
  if (!accumulates) return natural;
  return (natural & 0xFF) == (TADWISE_U64 & 0xFF) ? TADWISE_U64 : TADWISE_I64;
}

struct Reductions {
  Reductions(const Bound& bound, nb::handle op)
      : were_listed(is_list(op)),
        count(were_listed ? static_cast<int>(nb::len(op)) : bound.output_count()) {
    if (count < 1 || count >= Operands::kMostEach)
      throw nb::value_error("op must hold 1 to 31 ops");
    for (int index = 0; index < count; ++index)
      ops[index] = op_from(were_listed ? op[index] : op, TakenOps::all);
  }

  void need_outputs(Bound& bound, const Shape& shape, nb::handle dtype) const {
    bound.need_outputs(shape, dtype, count, [&](int index, tadwise_dtype natural) {
      return reduced_dtype(ops[index], natural);
    });
  }

  nb::object results(Bound& bound) const { return bound.results(count, count > 1 || were_listed); }

  bool were_listed;
  int count;
  tadwise_reduce_op ops[Operands::kMostEach];
};

}  // namespace binding
