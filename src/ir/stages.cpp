#include "ir/stages.h"

#include <algorithm>

namespace tadwise {

Stages::Stages(const Program& program) {
  for (const Node& node : program.nodes) {
    const bool reads = node.op == Op::load || node.op == Op::gather;
    bool is_of_row = reads ? (program.row_slots >> node.bits & 1) != 0 : !is_collective(node.op);
    int after = 0;
    for (int at = 0; at < info_of(node.op).arity; ++at) {
      is_of_row = is_of_row && is_row_value[node.arguments[at]];
      after = std::max(after, known_after[node.arguments[at]]);
    }
    is_row_value.push_back(is_of_row || node.op == Op::reduce);
    known_after.push_back(node.op == Op::reduce ? after + 1 : after);
    count = std::max(count, known_after.back());
  }
}

}  // namespace tadwise
