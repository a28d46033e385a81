// A softmax's passes over one block of rows, for short and long rows alike. Each pass uses a loop
// that reads the stored dtype if the plan has one, and the interpreter otherwise.
#pragma once

#include "cpu/rows/softmax_io.h"

namespace tadwise::cpu {

class RowPasses {
 public:
  RowPasses(const SoftmaxPlan& plan, SoftmaxIo& io, Arena& arena)
      : plan_(plan),
        io_(io),
        maxima_(arena.take<double>(plan.rows.rows_per_block)),
        sums_(arena.take<double>(plan.rows.rows_per_block)),
        factors_(arena.take<double>(plan.rows.rows_per_block)) {}

  // The first two passes: finds each row's maximum and sum, and for the plain form leaves the terms
  // in `terms`. Returns the values that the other forms need for `finish`.
  SoftmaxValues sum(std::byte* terms, const int64_t* offsets, int rows, int columns);
  [[nodiscard]] RowSummary summary_of(int row) const;

  // Makes each row's factor from its sum, if the block holds whole rows.
  void make_factors(int rows) const {
    plan_.rows.loops->factors(factors_, sums_, rows, plan_.problem.zero_masked);
  }
  [[nodiscard]] double factor_of(int row) const { return io_.get(factors_, row); }
  // Gives a block that is a piece of one row the whole row's maximum and factor.
  void set_row(double max, double factor) const {
    io_.set(maxima_, 0, max);
    io_.set(factors_, 0, factor);
  }

  // Whether `finish` reads the inputs by itself, and so needs no values.
  [[nodiscard]] bool reads_stored_gradient(int columns) const {
    return plan_.rows.stored.gradient != nullptr && columns >= kChunk;
  }
  // The last pass: leaves the block's results in the buffer of the SoftmaxIo.
  void finish(const SoftmaxValues& values, const int64_t* offsets, int rows, int columns);

 private:
  // The bias, or dy, where it lies.
  Block view_last_input(const int64_t* offsets, int rows, int columns);
  SoftmaxValues sum_from_maxima(std::byte* terms, const int64_t* offsets, int first_row, int rows,
                                int columns, const NextBlock& next);
  void scale_sums(const void* dy, int rows, int columns);

  const SoftmaxPlan& plan_;
  SoftmaxIo& io_;
  // Each has a value of the softmax's type for each row.
  void* maxima_;
  void* sums_;
  void* factors_;
};

}  // namespace tadwise::cpu
