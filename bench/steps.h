// The data of a step, and the check of its results. A step may have any formula.
#pragma once

#include "case.h"

namespace bench {

// Floats are normal, and those named z three times that. Indices are drawn as the row says.
void fill_step_inputs(const Case& step, tadwise_stream* stream);

// Compares a sample of each output with the reference interpreter. Throws if an element is wrong.
void check_step_outputs(const Case& step, tadwise_stream* stream);

// The bytes of the rows of tables that no index names.
int64_t unread_table_bytes(const Case& step);

}  // namespace bench
