// Chooses which values share a pass over memory, and the order of the passes. ir/schedule.h has an
// example.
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
  bool is_nested = false;   // reductions may feed other operators, and are not only stored

  [[nodiscard]] AxisSet kept() const { return domain & ~row; }
};

// One pass.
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

// The passes that write the targets, in order. They may read the nodes that are stored already.
std::vector<Group> group_targets(const FittedFormula& formula, const std::vector<Target>& targets,
                                 const std::vector<bool>& is_stored, Fusion fusion);

}  // namespace tadwise
