// Arithmetic on integers of 8 or 16 bits is defined in i32. But if all the inputs have one such
// dtype, and the results are stored in it too, lanes of that dtype often give the same bits in a
// fraction of the work.
//
// In such lanes a value is either *exact*, or has only its low bits right. A sum needs only the low
// bits of its arguments, and gives only those. A comparison or a maximum needs exact arguments. So
// (a >> 2) + b can be narrowed, and (a + b) >> 2 cannot.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"

namespace tadwise::cpu {

// The program's nodes, all with the narrow dtype as their type; or nothing, if the low bits of a
// result might then differ. A bool is 0 or 1.
std::optional<std::vector<Node>> in_narrow_lanes(const Program& program);

}  // namespace tadwise::cpu
