// Runs a formula through its schedule: states a problem for each pass, and has the stream run them.
#pragma once

#include <optional>

#include "ops/call.h"

namespace tadwise {

// What scheduling needs to know of a call of that shape. `axes`, if the call gives any, are for the
// reductions and scans that name none. An output of lower rank gets an empty domain.
CallDomains domains_of(const Shape& shape, std::span<const View> inputs,
                       std::span<const View> outputs, std::optional<AxisSet> axes,
                       bool is_batch_invariant);

// Runs the schedule's passes. The call must have been typed and checked, and each of its outputs
// must have the rank of `shape`.
void run_schedule(Call& call, const Schedule& schedule, const Shape& shape);

// Finds the formula's schedule and runs it, for outputs that are known to have the right shapes.
void run_formula(Call& call, const TypedExpression& typed, const Shape& shape,
                 std::optional<AxisSet> axes);

}  // namespace tadwise
