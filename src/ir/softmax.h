// Softmax and its gradient, written in the operators of a program.
#pragma once

#include "ir/program_builder.h"

namespace tadwise {

struct SoftmaxForm {
  bool log = false;
  bool zero_masked = false;  // a row of only -inf gives zeros, and not NaN
};

// Each returns the result's node. `axes` goes into the reductions' nodes.
int add_softmax(ProgramBuilder& builder, int logits, SoftmaxForm form, uint64_t axes);
int add_softmax_gradient(ProgramBuilder& builder, int y, int dy, SoftmaxForm form, uint64_t axes);

}  // namespace tadwise
