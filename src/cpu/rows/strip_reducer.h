// Reduces a program's first results over a strip. Each of those results has a state for each of the
// strip's outputs.
//
// Some reducers' fast loops can overflow or underflow on the way. If that has happened to an
// output, the strip is evaluated again for the reducer's fallback, and that output takes the new
// state. Its neighbours keep theirs, so that no row's bits depend on another row.
#pragma once

#include <span>

#include "cpu/interpreter/evaluator.h"
#include "cpu/rows/strips.h"

namespace tadwise::cpu {

// Whether the reduction only adds its elements, so that it can be given partial sums of them.
constexpr bool adds_up(ReduceOp op) { return op == ReduceOp::sum || op == ReduceOp::mean; }

// Whether a program only loads narrow elements that all the reducers can take without widening.
bool reduces_as_stored(const Computation& computation, std::span<const ReduceOp> ops);

// The reducers of at most kMaxOperands results. Their states for a strip are an array for each
// result, one after the other.
class Reductions {
 public:
  Reductions(const Computation& computation, const ConsumerNeeds& needs,
             std::span<const ReduceOp> ops, int64_t outputs);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] const Reducer& reducer(int result) const { return *reducers_[result]; }
  [[nodiscard]] std::byte* state_at(std::byte* states, int result, int64_t output = 0) const {
    return states + offsets_[result] + output * reducer(result).state_size;
  }

  void reset(std::byte* states, int outputs) const;
  // Merges the states in `later` into those in `states`, for `outputs` outputs from `first` on.
  void merge(std::byte* states, std::byte* later, int outputs, int64_t first = 0) const;
  // Writes a result's values as `type`. `spare` has room for 8 bytes for each output.
  void finish(void* values, DType type, std::byte* states, int result, int outputs,
              void* spare) const;

 private:
  const Kernels& kernels_;
  int64_t length_;
  int count_;
  size_t bytes_ = 0;
  const Reducer* reducers_[kMaxOperands];
  size_t offsets_[kMaxOperands];
};

class StripReducer {
 public:
  StripReducer(const Layout& layout, const Strips& strips, const Reductions& reductions,
               Evaluator& evaluator, Arena& arena);

  // Makes a strip's states over a range of the reduced steps.
  void compute_states(const Walker& strip, Range steps, std::byte* states);

 private:
  // A bit for each result.
  using Results = uint64_t;

  void accumulate(const Walker& strip, Range steps, std::byte* states, Results failed);
  void add_block(const Walker& step, const int64_t* offsets, std::byte* states, Results failed,
                 int first, int outputs);
  void take_fallback_states(std::byte* states, int result, int outputs) const;

  const Layout& layout_;
  const Strips& strips_;
  const Reductions& reductions_;
  Evaluator& evaluator_;
  std::byte* fallback_states_;
};

}  // namespace tadwise::cpu
