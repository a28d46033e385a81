#pragma once

#include "cpu/interpreter/evaluator.h"

namespace tadwise::cpu {

// Blocks that cover the layout's axes from `first_axis`, for a problem that stores its results.
struct MapBlocks {
  MapBlocks(const Runner& runner, const Problem& problem, int first_axis);

  Blocking blocking;
  Steps steps;
};

// Evaluates and stores `count` blocks, from the walker's.
void map_blocks(Evaluator& evaluator, Walker& walker, int64_t count);

}  // namespace tadwise::cpu
