// Where an operand's elements lie in one row of a block whose columns span several axes.
//
// A repeat of x[n, 5] three times is a map over [n, 3, 5], in which x has the strides [5, 0, 1]. A
// block takes many of the n rows, and each has 15 columns. Those are one run of the output. Of x
// they are three runs of 5 elements, which all start at offset 0.
#pragma once

#include <vector>

#include "core/layout.h"
#include "cpu/simd/interface/block.h"

namespace tadwise::cpu {

class ColumnRuns {
 public:
  // The columns span the axes from `first_axis` on. Without `has_runs`, the table lists every
  // element by itself. An index needs that, with an `element_size` of 1.
  ColumnRuns(const Layout& layout, int first_axis, int slot, int element_size, bool has_runs);

  // Whether one stride describes all the columns. There is then no table.
  [[nodiscard]] bool has_one_stride() const { return offsets_.empty(); }

  [[nodiscard]] RunTable table(int rows) const {
    return {.offsets = offsets_.data(),
            .runs = static_cast<int>(offsets_.size()),
            .run_bytes = run_bytes_,
            .rows = rows,
            .row_bytes = row_bytes_};
  }

 private:
  std::vector<int64_t> offsets_;  // of each run, in bytes
  int run_bytes_;
  int64_t row_bytes_;
};

}  // namespace tadwise::cpu
