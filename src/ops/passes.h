// Runs a formula through its schedule: states a problem for each pass, and has the stream run them.
#pragma once

#include <optional>

#include "ops/call.h"

namespace tadwise {

// What scheduling needs of a call of that shape. `axes` are those of the functions that name none,
// if it has any. An output of lower rank gets no domain.
CallDomains domains_of(const Shape& shape, std::span<const View> inputs,
                       std::span<const View> outputs, std::optional<AxisSet> axes,
                       bool is_batch_invariant);

// The call has been typed and checked, and each of its outputs has the rank of `shape`.
void run_schedule(Call& call, const Schedule& schedule, const Shape& shape);

// Finds the schedule too, for outputs that are known to have the right shapes.
void run_formula(Call& call, const TypedExpression& typed, const Shape& shape,
                 std::optional<AxisSet> axes);

}  // namespace tadwise
