/* The reference's random numbers, written from their definition in docs/. */
#pragma once

#include "support/number.h"

/* Philox4x32-10. It replaces the counter's four words by the result's. */
void philox(uint32_t words[4], uint64_t key);
Number uniform_at(uint64_t seed, uint64_t counter);
/* The standard normal quantile, to the precision of a long double. */
Number normal_quantile(Number probability);
