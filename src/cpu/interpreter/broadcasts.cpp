#include "cpu/interpreter/broadcasts.h"

namespace tadwise::cpu {

std::vector<int> spans_of(const Program& program, Broadcasts broadcasts) {
  const auto [across_rows, across_columns, across_blocks] = broadcasts;
  std::vector<int> spans(program.nodes.size(),
                         (across_rows | across_columns | across_blocks) == 0 ? kEverywhere : 0);
  for (const uint16_t result : program.results) spans[result] |= kBetweenBlocks;
  for (size_t index = 0; index < spans.size(); ++index) {
    const Node& node = program.nodes[index];
    int& span = spans[index];
    if (span != kEverywhere && (node.op == Op::load || node.op == Op::gather)) {
      const auto varies = [&](uint64_t slots) { return static_cast<int>(~slots >> node.bits & 1); };
      span |= varies(across_rows) | varies(across_columns) << 1 | varies(across_blocks) << 2;
    }
    if (node.op == Op::gather) span |= kBetweenBlocks;
    for (const uint16_t argument : arguments_of(node)) span |= spans[argument];
  }
  return spans;
}

// A hoisted operator always counts. Any other counts only if it is a float operator, since only
// those have to be taken out of a chain to be computed less often.
int cost_of_broadcast_operators(const Program& program, Broadcasts broadcasts) {
  int cost = 0;
  for (int index = 0; const int span : spans_of(program, broadcasts)) {
    const Node& node = program.nodes[index++];
    if (!arguments_of(node).empty() &&
        (span < kBetweenBlocks || (span != kEverywhere && is_float(node.type))))
      cost += info_of(node.op).cost;
  }
  return cost;
}

}  // namespace tadwise::cpu
