#pragma once

#include "ops/call.h"

namespace tadwise {

// A call of tadwise_apply, in two steps. The constructor adds the operands, and checks all but
// their overlap.
class CheckedApply {
 public:
  CheckedApply(Call& call, const Expression* expression, TensorList inputs, AxisList axes,
               TensorList outputs);

  void run() const;

 private:
  Call& call_;
  Shape shape_;
  std::unique_ptr<TypedExpression::Schedules::Entry> uncached_schedule_;
  const Schedule* schedule_;
};

}  // namespace tadwise
