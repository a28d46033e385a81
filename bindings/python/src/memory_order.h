// The order in which a new array's axes lie in memory, chosen as NumPy's order="K" chooses it.
#pragma once

#include <span>

#include "binding.h"

namespace binding {

// Sets `strides`, in elements, for a dense array of `shape` whose axes are ordered as those of the
// inputs are. Where the inputs disagree, row-major order wins. It returns false, and sets nothing,
// if the order is row-major or if an input has more axes than `shape`.
bool find_strides_like(std::span<const tadwise_tensor> inputs, const Shape& shape,
                       int64_t* strides);

}  // namespace binding
