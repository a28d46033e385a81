// A formula, fitted to the axes of one call.
//
// A value's *domain* is the set of axes along which it has an extent other than 1. With x [n, d]
// and w [d], the domain of x * w is {0, 1}, that of w is {1}, and that of mean(x, axis=1) is {0}.
// Calls whose operands have the same domains share all that is derived here, whatever the extents.
#pragma once

#include "ir/formula.h"

namespace tadwise {

// All that scheduling knows of a call's shapes. It has no padding, so that its bytes can be a key.
struct CallDomains {
  int32_t rank = 0;
  AxisSet call = 0;   // the domain of the call's shape
  AxisSet empty = 0;  // the axes of extent 0
  AxisSet default_axes = 0;
  uint32_t has_default_axes = 0;
  int32_t input_count = 0;
  // The domains of the inputs, and then of the outputs. The scheduler adds its value's domain to an
  // output's, so the entry for an output of lower rank may be left empty.
  std::array<AxisSet, kMaxOperands> operands{};
};

// A formula whose axes are known. The `bits` of each reduction and scan is the AxisSet that it
// follows. Reductions over no elements or a single one have become literals
// and elementwise operators.
struct FittedFormula {
  Program program;
  std::vector<Binding> slots;
  std::vector<AxisSet> domains;  // of each node
  std::array<AxisSet, kMaxOperands> result_domains{};
  std::array<AxisSet, kMaxOperands> position_axes{};  // of each result that is an argmax or argmin
};

// Resolves the formula's axes for the call, and finds each node's domain. It refuses axes
// that the call does not have.
void fit_to_call(const Formula& formula, const CallDomains& call, FittedFormula& fitted);

}  // namespace tadwise
