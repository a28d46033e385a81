// The code that the CPU makes for a program of rows. It is cut into stages in two ways: `holding`
// keeps costly element values from one stage to the next, and `recomputing` computes them again.
// The planner picks one by the length of the rows.
#pragma once

#include <memory>

#include "cpu/rows/staged_code.h"
#include "cpu/softmax/match.h"

namespace tadwise::cpu {

struct RowsCode final : Lowered {
  explicit RowsCode(const RowsProblem& problem);

  std::unique_ptr<PlainSoftmax> softmax;  // null for any other program
  std::unique_ptr<StagedCode> holding;
  std::unique_ptr<StagedCode> recomputing;  // null if `holding` holds nothing
};

// Made at the program's first use, and kept with it.
const RowsCode& rows_code_of(const RowsProblem& problem);

}  // namespace tadwise::cpu
