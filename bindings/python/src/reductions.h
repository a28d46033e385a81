// The `op` argument of reduce_expr and reduce_segments: one op, or a list with one for each output.
#pragma once

#include "bound.h"

namespace binding {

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
    tadwise_tensor with_axes[Operands::kMostEach];
    tadwise_result results[Operands::kMostEach];
    bound.operands.ask(tadwise_reduce_results, bound.expr(), bound.inputs_for_dtypes(with_axes),
                       bound.input_count(), nullptr, 0, ops, 0, results, count);
    for (int index = 0; index < count; ++index) {
      need_output(bound.operands, index, shape, dtype_of_output(dtype, index, count),
                  results[index].dtype);
    }
  }

  nb::object results(Bound& bound) const { return bound.results(count, count > 1 || were_listed); }

  bool were_listed;
  int count;
  tadwise_reduce_op ops[Operands::kMostEach];
};

}  // namespace binding
