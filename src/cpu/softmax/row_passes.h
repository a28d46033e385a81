// A softmax's passes over one block of rows, for short and long rows alike. Each pass uses a loop
// that reads the stored dtype if the plan has one, and the interpreter otherwise.
#pragma once

#include "cpu/softmax/io.h"

namespace tadwise::cpu {

class RowPasses {
 public:
  RowPasses(const SoftmaxPlan& plan, SoftmaxIo& io, Arena& arena)
      : plan_(plan),
        io_(io),
        maxima_(arena.take<double>(plan.rows.rows_per_block)),
        sums_(arena.take<double>(plan.rows.rows_per_block)),
        factors_(arena.take<double>(plan.rows.rows_per_block)) {}

  // The first two passes: finds each row's maximum and sum, and leaves the terms in `terms`.
  void sum(std::byte* terms, const int64_t* offsets, int rows, int columns);
  [[nodiscard]] RowSummary summary_of(int row) const;

  // Makes each row's factor from its sum, if the block holds whole rows.
  void make_factors(int rows) const {
    plan_.rows.loops->factors(factors_, sums_, rows, plan_.zero_masked);
  }
  [[nodiscard]] double factor_of(int row) const { return io_.get(factors_, row); }

  // The last pass: leaves the block's results in the buffer of the SoftmaxIo.
  void finish(const void* terms, int rows, int columns) const {
    plan_.rows.loops->finish(io_.results(), {terms, rows, columns, columns}, factors_);
  }
  // The last pass for a block that is a piece of one row, and so has no factor of its own.
  void finish_piece(const void* terms, int length, double factor) const {
    io_.set(factors_, 0, factor);
    finish(terms, 1, length);
  }

 private:
  const SoftmaxPlan& plan_;
  SoftmaxIo& io_;
  // Each has a value of the softmax's type for each row.
  void* maxima_;
  void* sums_;
  void* factors_;
};

}  // namespace tadwise::cpu
