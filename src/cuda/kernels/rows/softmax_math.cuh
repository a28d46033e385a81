// The arithmetic of softmax, log-softmax and their gradients, apart from how threads share a row.
//
// Each thread finds the maximum of its own elements, and sums exp(x - max). Two such states merge
// by scaling the sum with the lower maximum down to the higher one (the online softmax of Milakov
// and Gimelshein, 2018). A thread keeps its exponentials, so a result takes only one
// multiplication:
//
//   y = exp(x - own max) * [exp(own max - row max) / row sum]
//
// The gradient is y * (dy - sum(y * dy)), and that of log-softmax is dy - exp(y) * sum(dy).
#pragma once

#include "access/evaluate.cuh"
#include "collective/warp.cuh"

namespace tw {

constexpr SoftmaxForm kForm = kConfig.form;
using Real = Result<0>;

constexpr int kOutput = kInputs;
constexpr bool kWantsLogSumExp = kSlots > kInputs + 1;

// The gradient of log-softmax sums dy, which in f32 may overflow although the results do not. So it
// tracks the largest magnitude as its maximum, and scales the sum down if that is huge.
constexpr bool kScalesSum = kForm.gradient && kForm.log && kSame<Real, f32>;
constexpr bool kHasMax = !kForm.gradient || kScalesSum;
constexpr f32 kGradientScale = 0x1p-48F;

TW_FN bool is_scaled(Real max) { return kScalesSum && max > 0x1p64F; }

// What is known of part of a row: the sum of exp(x - max), or for the gradient a plain sum. The
// maximum is never -inf, so that a masked element gives 0 and not NaN.
struct RowState {
  Real max = kForm.gradient ? 0 : -real::largest<Real>();
  Real sum = 0;

  // The sum as it would be under a maximum that is no lower than this state's.
  TW_METHOD Real rescaled_sum(Real higher_max) const {
    if constexpr (!kForm.gradient) return sum * fast_exp(max - higher_max);
    return is_scaled(higher_max) && !is_scaled(max) ? sum * kGradientScale : sum;
  }

  TW_METHOD RowState merged(const RowState& other) const {
    const Real both = kHasMax ? real::max(max, other.max) : 0;
    return {both, rescaled_sum(both) + other.rescaled_sum(both)};
  }

  TW_METHOD Real log_sum_exp() const {
    return max == real::infinity<Real>() ? max : max + real::log(sum);
  }
};

// Merges the states of a group of lanes. Finding their maximum first takes one exponential, where
// merging in pairs would take two at each step.
TW_FN RowState warp_merge(const RowState& own, u32 lanes) {
  Real max = 0;
  if constexpr (kHasMax) {
    max = warp_reduce(own.max, lanes, [](Real a, Real b) { return real::max(a, b); });
  }
  return {max, warp_reduce(own.rescaled_sum(max), lanes, [](Real a, Real b) { return a + b; })};
}

// An element, held in registers between the passes over its row.
struct HeldElement {
  Real x;  // the logit, and then its exponential; or y
  Real dy;

  HeldElement() = default;
  TW_METHOD explicit HeldElement(const Results& results)
      : x(result_of<0>(results)), dy(result_of<kResults - 1>(results)) {}

  TW_METHOD void update_max(RowState& state) const {
    if constexpr (kHasMax) state.max = real::max(state.max, kForm.gradient ? real::abs(dy) : x);
  }

  // Returns what the element adds to the sum, once the thread's maximum is known. A plain softmax
  // keeps that exponential in place of the logit.
  TW_METHOD Real term(const RowState& own) {
    if constexpr (kForm.gradient)
      return !kForm.log ? dy * x : is_scaled(own.max) ? dy * kGradientScale : dy;
    const Real exponential = fast_exp(x - own.max);
    if constexpr (!kForm.log) x = exponential;
    return exponential;
  }
};

// Turns a thread's held elements into results.
class Normalizer {
 public:
  Normalizer() = default;
  TW_METHOD Normalizer(const RowState& own, const RowState& row, bool zero_masked)
      : row_max_(row.max) {
    const Real sum = !kForm.gradient && zero_masked && row.sum == 0 ? 1 : row.sum;
    if constexpr (kForm.gradient) {
      factor_ = kForm.log ? sum : sum / 2;
    } else if constexpr (kForm.log) {
      factor_ = real::log(sum);
    } else if constexpr (kSame<Real, f32>) {
      factor_ = fast_exp(own.max - row.max) * approximate_reciprocal(static_cast<f32>(sum));
    } else {
      factor_ = fast_exp(own.max - row.max) / sum;
    }
  }

  TW_METHOD Real operator()(const HeldElement& held) const {
    if constexpr (kForm.gradient && kForm.log) {
      const Real weight = real::exp(held.x) * (is_scaled(row_max_) ? 1 / kGradientScale : 1);
      return real::fma(-weight, factor_, held.dy);
    }
    // This is y * (dy - sum). Taking the difference of halves keeps it from overflowing.
    if constexpr (kForm.gradient) return (2 * held.x) * real::fma(held.dy, Real{0.5}, -factor_);
    return kForm.log ? (held.x - row_max_) - factor_ : held.x * factor_;
  }

 private:
  Real row_max_;
  Real factor_;
};

template <class P>
TW_FN void store_log_sum_exp(const P& p, const Cursor& row_start, const RowState& row,
                             Index ahead) {
  if constexpr (kWantsLogSumExp) store_value<kSlots - 1>(p, row_start, row.log_sum_exp(), ahead);
}

}  // namespace tw
