// Fills a problem's slots with what they stand for in one call.
#pragma once

#include <span>

#include "core/problem.h"
#include "core/view.h"
#include "ir/formula.h"

namespace tadwise {

struct SlotFiller {
  std::span<const View> inputs;
  std::span<const View> outputs;  // each has the rank of `shape`
  const Shape& shape;             // the call's
  std::span<std::byte* const> temporaries = {};
  std::span<const DType> temporary_dtypes = {};

  [[nodiscard]] Operand operand_of(const Binding& binding) const;
  [[nodiscard]] int64_t stride_of(const Binding& binding, int axis) const;
};

// A view as an operand. An input of rank 0 in host memory is read here, and passed by value.
Operand operand_of(const View& view, bool is_input);

// The input whose layout a reduction should follow: the one that spans the most memory.
int largest_input(const Problem& problem);

}  // namespace tadwise
