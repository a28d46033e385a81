#pragma once

#include <functional>

#include "device.h"

namespace bench {

// A call of tadwise_apply_each that updates so many small tensors by AdamW, in place. Its time is
// the host's cost of the items.
std::function<void()> small_list_call(const Device& device, int item_count);

}  // namespace bench
