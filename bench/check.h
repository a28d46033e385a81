#pragma once

#include "case.h"

namespace bench {

// Gives every input random data.
void fill_inputs(const Case& workload, tadwise_stream* stream);

// Runs the case, and compares outputs from all over with plain arithmetic in doubles. Throws if one
// is wrong.
void check_results(const Case& workload, tadwise_stream* stream);

// An output's element at a row-major index.
double element_of(const Case& workload, const Operand& output, int64_t index,
                  tadwise_stream* stream);

// The rising indices of the elements that are checked, out of `count`. The last is among them.
std::vector<int64_t> sample_of(int64_t count);

}  // namespace bench
