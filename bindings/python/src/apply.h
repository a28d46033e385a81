// What tadwise.apply shares with tadwise.apply_each.
#pragma once

#include "bound.h"

namespace binding {

// Allocates the outputs that the caller did not give, and checks the others against `shape` and
// `dtype`, which may be None.
void need_apply_outputs(Bound& bound, const Axes& axes, nb::handle shape, nb::handle dtype);

}  // namespace binding
