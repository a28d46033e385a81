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

// Turns states into results for an output of `dtype`, and returns their type. A sum of f32 may be
// out of f32's range, and still fit its output.
inline DType finish_for(const Reducer& reducer, DType dtype, void* results, const void* states,
                        int count, int64_t length) {
  const bool is_wide = reducer.finish_wide != nullptr && dtype == DType::f64;
  (is_wide ? reducer.finish_wide : reducer.finish)(results, states, count, length);
  return is_wide ? DType::f64 : reducer.result_type;
}

// The reducers of at most kMaxOperands results. Their states for a strip are an array for each
// result, one after the other.
class Reductions {
 public:
  // One evaluation of all that some states are to take. The first is for every result, and a second
  // is for those whose fallbacks are needed.
  struct Pass {
    const Reductions& reductions;
    std::byte* states;
    uint64_t failed;  // a bit for each result, or 0 in the first pass

    // Calls `visit(result, reducer, its states)` for each result that the pass is for.
    template <class Visit>
    void for_each(const Visit& visit) const {
      for (int result = 0; result < reductions.count(); ++result) {
        if (failed != 0 && (failed >> result & 1) == 0) continue;
        const Reducer& reducer = reductions.reducer(result);
        visit(result, failed != 0 ? *reducer.fallback : reducer,
              reductions.state_at(states, result));
      }
    }
  };

  Reductions(const Computation& computation, const ConsumerNeeds& needs,
             std::span<const ReduceOp> ops, int64_t outputs);

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] const Reducer& reducer(int result) const { return *reducers_[result]; }
  [[nodiscard]] std::byte* state_at(std::byte* states, int result, int64_t output = 0) const {
    return states + offsets_[result] + output * reducer(result).state_size;
  }

  // Makes the states of so many outputs. `add_all(pass)` must add all their elements. `spare` has
  // room for the states once more.
  template <class AddAll>
  void compute(std::byte* states, std::byte* spare, int outputs, const AddAll& add_all) const {
    for (uint64_t failed = 0;;) {
      const Pass pass{*this, failed == 0 ? states : spare, failed};
      pass.for_each(
          [&](int, const Reducer& reducer, std::byte* own) { reducer.reset(own, outputs); });
      add_all(pass);
      if (failed != 0) return take_fallback_states(states, pass, outputs);
      failed = find_out_of_range(states, outputs);
      if (failed == 0) return;
    }
  }

  void reset(std::byte* states, int outputs) const;
  // Merges the states in `later` into those in `states`, for `outputs` outputs from `first` on.
  void merge(std::byte* states, std::byte* later, int outputs, int64_t first = 0) const;
  // Writes a result's values as `type`. `spare` has room for 8 bytes for each output.
  void finish(void* values, DType type, std::byte* states, int result, int outputs,
              void* spare) const;

 private:
  [[nodiscard]] uint64_t find_out_of_range(std::byte* states, int outputs) const;
  void take_fallback_states(std::byte* states, const Pass& pass, int outputs) const;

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
  void add_block(const Walker& step, const int64_t* offsets, const Reductions::Pass& pass,
                 int first, int outputs);

  const Layout& layout_;
  const Strips& strips_;
  const Reductions& reductions_;
  Evaluator& evaluator_;
  std::byte* fallback_states_;
};

}  // namespace tadwise::cpu
