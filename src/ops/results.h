// Answers to "what should I allocate for this call?", which read no data and need no stream.
#pragma once

#include <memory>
#include <span>

#include "core/view.h"
#include "ops/operations.h"

namespace tadwise {

// An expression's inputs, read without their data, and the expression as it is typed for them.
class DescribedInputs {
 public:
  DescribedInputs(const Expression& expression, TensorList inputs);

  [[nodiscard]] std::span<const View> views() const { return {views_, count_}; }
  [[nodiscard]] const TypedExpression& typed() const { return *typed_; }

 private:
  View views_[kMaxOperands];
  size_t count_ = 0;
  std::unique_ptr<Expression::Typings::Entry> uncached_;
  const TypedExpression* typed_ = nullptr;
};

void set_result(tadwise_result& result, DType dtype, const Shape& shape);

}  // namespace tadwise
