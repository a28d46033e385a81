// What the CPU's calls take beside another way of doing the same. The two take turns, since a
// shared machine's speed drifts.
#pragma once

#include "device.h"

namespace bench {

// The time of five operations on tensors in main memory, over that of a fused, compiled loop.
double time_over_compiled_loop(const Device& cpu);

// The time of a case on one thread, over that on two.
double speed_up_on_two_threads(const Device& cpu, Case workload);

}  // namespace bench
