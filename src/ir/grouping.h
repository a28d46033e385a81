// Chooses which values share a pass over memory, and the order of those passes. The comment at the
// top of ir/schedule.h works through an example.
#pragma once

#include <vector>

#include "ir/domains.h"

namespace tadwise {

// How much one pass may do. Each level includes those before it.
enum class Fusion : uint8_t {
  none,          // a reduction goes straight to memory
  rows,          // reductions along one row, and whatever uses them
  rows_and_sums  // and sums over all those rows
};

// A value that must be written to memory.
struct Target {
  static constexpr int kTemporary = -1;

  int node;
  AxisSet domain;  // of the memory, to which the value is broadcast
  int output;      // or kTemporary
};

// The elements that a pass covers, and which collective operator it computes along its row.
struct Space {
  AxisSet domain = 0;
  AxisSet row = 0;
  Op along_row = Op::load;  // Op::reduce or Op::scan, unless there is no row
  bool is_nested = false;   // its reductions may feed other operators, besides being stored

  [[nodiscard]] AxisSet kept() const { return domain & ~row; }
};

// The targets that one pass writes, and the nodes that it takes to do so.
struct Group {
  Space space;
  std::vector<Target> targets;
  std::vector<bool> is_stored;  // for each node, whether an earlier pass has left it in a temporary
  std::vector<int> nodes;       // that it loads or computes, in the program's order

  // Whether the target is a sum over all the rows, and not along one.
  [[nodiscard]] bool sums_rows(const Target& target) const {
    return target.domain != space.domain && target.domain != space.kept();
  }
};

// Returns the passes that write the targets, in order. `is_stored` says for each node whether it is
// in a temporary already, so that these passes can load it.
std::vector<Group> group_targets(const FittedFormula& formula, const std::vector<Target>& targets,
                                 const std::vector<bool>& is_stored, Fusion fusion);

}  // namespace tadwise
