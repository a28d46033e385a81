// Which of a program's values are the same along a block's rows, along its columns, or from one
// block to the next, and so need not be computed for every element.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/program.h"

namespace tadwise::cpu {

inline std::span<const uint16_t> arguments_of(const Node& node) {
  return std::span(node.arguments).first(info_of(node.op).arity);
}

// A bit for each input that is the same in all of a block's rows, for each that is the same in all
// of its columns, and for each that is mostly the same from one block to the next.
struct Broadcasts {
  uint64_t across_rows = 0;
  uint64_t across_columns = 0;
  uint64_t across_blocks = 0;
};

// The *span* of a node has one bit if its value may differ between a block's rows, another if it
// may between its columns, and a third if it may between blocks.
inline constexpr int kBetweenBlocks = 4;
inline constexpr int kEverywhere = 7;

// The span of each node. If nothing is known to be broadcast, every node counts as differing
// everywhere. A gather and a result are never hoisted, since they do more than make a value.
std::vector<int> spans_of(const Program& program, Broadcasts broadcasts);
// The cost for each element of the operators that depend only on broadcast inputs, in the units of
// OperatorInfo::cost.
int cost_of_broadcast_operators(const Program& program, Broadcasts broadcasts);

}  // namespace tadwise::cpu
