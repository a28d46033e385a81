// Plain references for the steps that place or choose elements by an index. Each compares a sample
// of the outputs, and throws if an element is wrong.
#pragma once

#include "case.h"

namespace bench {

// The index has the values' shape, or has one element for each of their rows.
void check_scatter(const Case& step, tadwise_stream* stream);
// The ops are sum, mean, max and min.
void check_segments(const Case& step, tadwise_stream* stream);
void check_top_k(const Case& step, tadwise_stream* stream);
void check_sample(const Case& step, tadwise_stream* stream);

}  // namespace bench
