// Reads the array of any library that speaks DLPack: through the library's table of C functions if
// it has one, and otherwise through a capsule.
#pragma once

#include <optional>

#include "operand.h"

namespace binding {

// Returns false if `operand.array` does not speak DLPack. `stream` is the call's, if that is
// settled already. Some libraries do not tell their own stream, and order their work before this
// one instead.
bool read_dlpack_array(Operand& operand, std::optional<void*> stream);

}  // namespace binding
