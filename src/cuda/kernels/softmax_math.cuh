// The arithmetic of softmax (with kLog, log-softmax) and, with kGradient, of its gradient.
#pragma once

#include "operands.cuh"
#include "warp.cuh"

namespace tw {

using Real = Result<0>;

constexpr int kOutput = kInputs;
constexpr bool kWantsLogSumExp = kSlots > kInputs + 1;

// The gradient of log-softmax sums dy, which in f32 may overflow although the results do not. So it
// tracks the largest magnitude as its peak, and scales the sum down if that is huge.
constexpr bool kScalesSum = kGradient && kLog && kSame<Real, f32>;
constexpr bool kHasPeak = !kGradient || kScalesSum;
constexpr f32 kGradientScale = 0x1p-48F;

TW_FN bool is_scaled(Real peak) { return kScalesSum && peak > 0x1p64F; }

// What is known of part of a row: the sum of exp(x - peak), or for the gradient a plain sum. The
// peak is never -inf, so that a masked element gives 0 and not NaN.
struct Summary {
  Real peak = kGradient ? 0 : -real::largest<Real>();
  Real sum = 0;

  TW_METHOD Real sum_below(Real higher_peak) const {
    if constexpr (!kGradient) return sum * decay(peak - higher_peak);
    return is_scaled(higher_peak) && !is_scaled(peak) ? sum * kGradientScale : sum;
  }

  TW_METHOD Summary merged(const Summary& other) const {
    const Real both = kHasPeak ? real::max(peak, other.peak) : 0;
    return {both, sum_below(both) + other.sum_below(both)};
  }

  TW_METHOD Real log_sum_exp() const {
    return peak == real::infinity<Real>() ? peak : peak + real::log(sum);
  }
};

// Finding the peak first takes one exponential, where merging takes two at each step.
TW_FN Summary warp_merge(const Summary& own, u32 lanes) {
  Real peak = 0;
  if constexpr (kHasPeak) {
    peak = warp_reduce(own.peak, lanes, [](Real a, Real b) { return real::max(a, b); });
  }
  return {peak, warp_reduce(own.sum_below(peak), lanes, [](Real a, Real b) { return a + b; })};
}

// An element, held in registers between the passes over its row.
struct Held {
  Real x;  // the logit, and then its exponential; or y
  Real dy;

  Held() = default;
  TW_METHOD explicit Held(const Results& results)
      : x(result_of<0>(results)), dy(result_of<kResults - 1>(results)) {}

  TW_METHOD void raise(Summary& summary) const {
    if constexpr (kHasPeak) summary.peak = real::max(summary.peak, kGradient ? real::abs(dy) : x);
  }

  // What it adds to the sum, once the thread's peak is known.
  TW_METHOD Real term(const Summary& own) {
    if constexpr (kGradient) return !kLog ? dy * x : is_scaled(own.peak) ? dy * kGradientScale : dy;
    const Real exponential = decay(x - own.peak);
    if constexpr (!kLog) x = exponential;
    return exponential;
  }
};

// Turns a thread's held elements into results.
class Normalizer {
 public:
  Normalizer() = default;
  TW_METHOD Normalizer(const Summary& own, const Summary& row, bool zero_masked) : peak_(row.peak) {
    const Real sum = !kGradient && zero_masked && row.sum == 0 ? 1 : row.sum;
    if constexpr (kGradient) {
      factor_ = kLog ? sum : sum / 2;
    } else if constexpr (kLog) {
      factor_ = real::log(sum);
    } else if constexpr (kSame<Real, f32>) {
      factor_ = decay(own.peak - row.peak) * quick_reciprocal(static_cast<f32>(sum));
    } else {
      factor_ = decay(own.peak - row.peak) / sum;
    }
  }

  TW_METHOD Real operator()(const Held& held) const {
    if constexpr (kGradient && kLog) {
      const Real weight = real::exp(held.x) * (is_scaled(peak_) ? 1 / kGradientScale : 1);
      return real::fma(-weight, factor_, held.dy);
    }
    // This is y * (dy - sum). Taking the difference of halves keeps it from overflowing.
    if constexpr (kGradient) return (2 * held.x) * real::fma(held.dy, Real{0.5}, -factor_);
    return kLog ? (held.x - peak_) - factor_ : held.x * factor_;
  }

 private:
  Real peak_;
  Real factor_;
};

template <class P>
TW_FN void store_log_sum_exp(const P& p, const Cursor& row_start, const Summary& row, Index ahead) {
  if constexpr (kWantsLogSumExp) store_value<kSlots - 1>(p, row_start, row.log_sum_exp(), ahead);
}

}  // namespace tw
