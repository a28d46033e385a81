/* An array that counts the calls made on it, for the tests of when and how often work runs. */
#pragma once

#include "support/reference.h"

static inline Array* new_counter(int64_t length) {
  Array* counter = filled(output(TADWISE_I64, SHAPE(length), DENSE), 0);
  tensor(counter);
  return counter;
}

static inline tadwise_status increment(tadwise_stream* queue, Array* counter) {
  return tadwise_element_apply(queue, compile("x", NULL, "x + 1"), T(counter), 1, T(counter), 1,
                               &error);
}
