// Running sums that stay accurate at any length, for the reductions of both back ends. NVRTC
// compiles this file too, so it is C++17 and includes only scalar.h.
//
// Each starts empty and takes elements by `add`. `end_batch` must come after at most kBatchLength
// of them, and before `merged` or `result`.
#pragma once

#include "core/scalar.h"

#ifndef TW_METHOD
// A copy that is left out of line might be the one compiled for a wider instruction set.
#define TW_METHOD [[gnu::always_inline]] inline
#endif

namespace tw {

constexpr int kBatchLength = 32;

// a * b + c. A GPU fuses the two. The CPU does not, since its baseline instruction set cannot.
TW_FN f64 multiply_add(f64 a, f64 b, f64 c) {
#ifdef __CUDACC__
  return ::fma(a, b, c);
#else
  return a * b + c;
#endif
}

// Kahan's summation, a batch at a time. What rounding keeps out of the total stays in `batch`, and
// goes in with the next elements.
struct CompensatedSum {
  f64 total = 0;
  f64 batch = 0;

  TW_METHOD void add(f64 x) { batch += x; }
  TW_METHOD void end_batch() {
    const f64 rounded = total + batch;
    const f64 left_out = batch - (rounded - total);
    batch = real::isfinite(left_out) ? left_out : 0;
    total = rounded;
  }
  TW_METHOD CompensatedSum merged(const CompensatedSum& other) const {
    CompensatedSum both{total, batch + other.total};
    both.end_batch();
    return both;
  }
  TW_METHOD CompensatedSum times(f64 factor) const { return {total * factor, batch * factor}; }
  TW_METHOD f64 result() const { return total; }
};

// The squares of f64 values need twice f64's range of exponents. So values are first multiplied by
// a power of two, which drops by kScaleStep whenever a scaled value passes kLargestScaled. The sum
// of 2^60 squares then stays finite, and what underflows is too small to count beside that value.
constexpr f64 kLargestScaled = 0x1p480;
constexpr f64 kScaleStep = 0x1p-600;

TW_FN bool needs_lower_scale(f64 x, f64 scale) {
  return real::abs(x) * scale > kLargestScaled && scale > kScaleStep;
}

// The Euclidean norm of f64 values.
struct ScaledNorm {
  CompensatedSum squares;
  f64 scale = 1 / kScaleStep;

  TW_METHOD void add(f64 x) {
    while (needs_lower_scale(x, scale)) *this = at_scale(scale * kScaleStep);
    squares.batch = multiply_add(x * scale, x * scale, squares.batch);
  }
  TW_METHOD void end_batch() { squares.end_batch(); }
  TW_METHOD ScaledNorm merged(const ScaledNorm& other) const {
    const f64 lower = scale < other.scale ? scale : other.scale;
    return {at_scale(lower).squares.merged(other.at_scale(lower).squares), lower};
  }
  TW_METHOD f64 result() const { return real::sqrt(squares.total) / scale; }

  TW_METHOD ScaledNorm at_scale(f64 lower) const {
    if (lower == scale) return *this;
    return {squares.times(lower / scale).times(lower / scale), lower};
  }
};

// The variance of f32 values, from the sums of their distances from an origin and of the squares of
// those. The origin starts at the first element. If that is an outlier, as many digits cancel as
// the count has, which f64 can spare for a while; so the origin moves to
// the mean only now and then.
struct Moments {
  static constexpr int kCenteringInterval = 1024;

  f64 origin = 0;
  f64 sum = 0;
  f64 squares = 0;
  i64 count = 0;

  TW_METHOD void add(f64 x) {
    if (count == 0) origin = x;
    add_to_started(x);
  }
  // For moments that have their origin.
  TW_METHOD void add_to_started(f64 x) {
    const f64 distance = x - origin;
    sum += distance;
    squares = multiply_add(distance, distance, squares);
    ++count;
  }
  TW_METHOD void end_batch() {
    if ((count & (kCenteringInterval - 1)) >= kCenteringInterval - kBatchLength) *this = centered();
  }
  // The result keeps this one's origin.
  TW_METHOD Moments merged(const Moments& other) const {
    if (count == 0) return other;
    if (other.count == 0) return *this;
    const Moments moved = other.about(origin);
    return {origin, sum + moved.sum, squares + moved.squares, count + other.count};
  }
  TW_METHOD f64 result() const {
    const f64 share = 1 / static_cast<f64>(count);
    return real::max((squares - sum * (sum * share)) * share, 0.0);
  }

  TW_METHOD Moments about(f64 new_origin) const {
    const f64 gap = origin - new_origin;
    const f64 new_sum = multiply_add(static_cast<f64>(count), gap, sum);
    return {new_origin, new_sum, multiply_add(gap, sum + new_sum, squares), count};
  }
  TW_METHOD f64 mean() const { return origin + sum / static_cast<f64>(count); }
  TW_METHOD Moments centered() const { return count == 0 ? *this : about(mean()); }
};

// The variance of f64 values, which have no digits to spare. The origin follows the mean after each
// batch, the squares go into a compensated sum, and huge values are scaled down.
struct PreciseMoments {
  Moments recent;  // its `squares` are only the part that is not yet in `total_squares`
  f64 total_squares = 0;
  f64 scale = 1;

  TW_METHOD void add(f64 x) {
    if (needs_lower_scale(x, scale)) *this = at_scale(kScaleStep);
    recent.add(x * scale);
  }
  TW_METHOD void end_batch() {
    recent = recent.centered();
    CompensatedSum squares{total_squares, recent.squares};
    squares.end_batch();
    total_squares = squares.total;
    recent.squares = squares.batch;
  }
  TW_METHOD PreciseMoments merged(const PreciseMoments& other) const {
    const f64 lower = scale < other.scale ? scale : other.scale;
    PreciseMoments longer = at_scale(lower);
    PreciseMoments shorter = other.at_scale(lower);
    // The mean of the longer run is the nearer to the mean of both, so it serves as their origin.
    if (longer.recent.count < shorter.recent.count) {
      const PreciseMoments first = longer;
      longer = shorter;
      shorter = first;
    }
    longer.recent = longer.recent.merged(shorter.recent);
    longer.recent.squares += shorter.total_squares;
    longer.end_batch();
    return longer;
  }
  TW_METHOD f64 result() const {
    const Moments all{recent.origin, recent.sum, total_squares, recent.count};
    return scale == 1 ? all.result() : all.result() / scale / scale;
  }

  // `lower` is the present scale, or kScaleStep in place of 1.
  TW_METHOD PreciseMoments at_scale(f64 lower) const {
    if (lower == scale) return *this;
    return {
        {recent.origin * lower, recent.sum * lower, recent.squares * lower * lower, recent.count},
        total_squares * lower * lower,
        lower};
  }
};

template <class T>
using MomentsOf = Either<kSame<T, f64>, PreciseMoments, Moments>;

}  // namespace tw
