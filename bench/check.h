#pragma once

#include "case.h"

namespace bench {

// Gives every input random data.
void fill_inputs(const Case& workload, tadwise_stream* stream);

// Runs the case, and compares outputs from all over with plain arithmetic in doubles. Throws if one
// is wrong.
void check_results(const Case& workload, tadwise_stream* stream);

}  // namespace bench
