// Cuts a formula into passes over memory, for both devices.
//
// A pass covers one domain, and writes outputs and temporaries. It computes the reductions or the
// scans that follow its own row; any other comes from a temporary, which an earlier pass wrote.
// Elementwise values are computed again in each pass that needs them, unless an expression reads so
// many values that parts of it must be stored. For x [n, d]:
//
//   l = logsumexp(x, axis=1); p = exp(x - l); total = sum(l, axis=0)
//
//   pass 1   rows of d   reads x               writes p, and l to a temporary
//   pass 2   reduce n    reads the temporary   writes total
#pragma once

#include <memory>
#include <vector>

#include "ir/domains.h"

namespace tadwise {

struct Pass;
using Passes = std::vector<std::unique_ptr<Pass>>;

struct Pass {
  // Which problem of core/problem.h it becomes.
  enum class Kind : uint8_t { map, reduce, rows, scan };

  Kind kind = Kind::map;
  AxisSet kept = 0;
  AxisSet row = 0;
  bool keeps_row_order = false;  // it has an argmax or an argmin
  Program program;
  std::vector<Binding> slots;  // the inputs, and then the outputs
  int input_count = 0;
  int first_element_slot = -1;     // the first output that spans the pass's whole domain, if any
  std::vector<ReduceOp> reducers;  // of each output of a pass that reduces

  // These three have a bit for each of the call's inputs or outputs.
  uint32_t reads = 0;
  uint32_t writes = 0;
  uint32_t writes_each_element = 0;  // the outputs that span the pass's whole domain

  // Simpler passes that do the same as a pass of rows, for a back end that cannot fuse it.
  Passes fallback;
};

struct Schedule {
  Passes passes;
  std::vector<DType> temporaries;
  std::array<AxisSet, kMaxOperands> result_domains{};
  std::array<AxisSet, kMaxOperands> position_axes{};  // of each result that is an argmax or argmin
};

void make_schedule(const Formula& formula, const CallDomains& call, Schedule& schedule);

}  // namespace tadwise
