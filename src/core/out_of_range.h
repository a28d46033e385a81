// The errors that a back end finds in an operand's data, as it runs.
#pragma once

#include <cstdint>

#include "core/error.h"

namespace tadwise {

enum class Checked : uint8_t { gather_index, scatter_index, offset };

[[noreturn]] inline void fail_out_of_range(Checked what, int64_t value, int64_t extent) {
  if (what == Checked::offset) {
    refuse("reduce_segments was given the offset ", value, ", which is ",
           value < 0 || value > extent ? "out of range for"
                                       : "below the one before it, along an axis with",
           " the extent ", extent);
  }
  const bool is_gather = what == Checked::gather_index;
  refuse(is_gather ? "gather" : "scatter", " was given the index ", value,
         ", which is out of range for the extent ", extent,
         is_gather ? "; for a value in its place, write fill="
                   : "; to drop such values, set SKIP_OUT_OF_RANGE");
}

}  // namespace tadwise
