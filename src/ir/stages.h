// The order of the work in a program of rows.
//
// A *stage* is one pass over a row's elements that feeds some reductions, and then the merge that
// finishes those. Each reduction is in the first stage at which its argument is known. A layer norm
// written with two means has two stages, and a last pass that stores:
//
//   stage 0   m = mean(x)
//   stage 1   v = mean((x - m) ** 2)      and then, once for the row, rs = rsqrt(v + 1e-5)
//   last      y = (x - m) * rs * w
#pragma once

#include <vector>

#include "ir/program.h"

namespace tadwise {

struct Stages {
  explicit Stages(const Program& program);

  int count = 0;
  // For each node: whether it has one value for a whole row, as m, v and rs do above.
  std::vector<bool> is_row_value;
  // For each node: how many stages must be over before its value is known. A reduction in
  // stage 0 is known after 1.
  std::vector<int> known_after;
};

}  // namespace tadwise
