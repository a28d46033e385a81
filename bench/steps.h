// The check of a step's results, and the bytes that it has to move. A step may have any formula.
#pragma once

#include "case.h"

namespace bench {

// Compares a sample of each output with a reference, after the step's first run. Throws if an
// element is wrong.
void check_step_outputs(const Case& step, tadwise_stream* stream);

// The bytes of every input and output, once each, but for the rows of tables that no index names.
int64_t floor_bytes(const Case& workload);

}  // namespace bench
