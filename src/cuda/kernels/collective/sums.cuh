// Sums of floats. A thread adds a batch of up to kBatchLength elements in their own type, which is
// fast. If a row is long, it then moves the batch into a total that rounds far less.
#pragma once

#include "core/accumulators.h"

namespace tw {

// An f32 sum may overflow on the way although its result is in range. The sum of the elements times
// kSumScale cannot, for up to 1 / kSumScale of them.
constexpr f32 kSumScale = 0x1p-16F;

// The sum of elements that were stored in 16 bits or fewer. Scaling those loses none of their bits.
struct ScaledSum {
  f32 scaled = 0;

  TW_METHOD void add(f32 x) { scaled = real::fma(x, kSumScale, scaled); }
  TW_METHOD ScaledSum merged(const ScaledSum& other) const { return {scaled + other.scaled}; }
  TW_METHOD f32 plain() const { return scaled / kSumScale; }
  TW_METHOD f64 widened() const { return static_cast<f64>(scaled) / kSumScale; }
};

// The sum of any f32 elements. Scaling would round the tiniest, so the scaled sum is used only if a
// plain one has overflowed. Beside such a sum, the tiniest elements do not count.
struct PlainAndScaledSum : ScaledSum {
  f32 unscaled = 0;

  TW_METHOD void add(f32 x) {
    ScaledSum::add(x);
    unscaled += x;
  }
  TW_METHOD PlainAndScaledSum merged(const PlainAndScaledSum& other) const {
    return {ScaledSum::merged(other), unscaled + other.unscaled};
  }
  TW_METHOD f32 plain() const { return unscaled; }
  TW_METHOD f64 widened() const {
    return real::isfinite(unscaled) ? unscaled : ScaledSum::widened();
  }
};

// A whole row of f32 elements as one batch.
template <class Batch>
struct ShortSum {
  Batch batch;

  TW_METHOD void add(f32 x) { batch.add(x); }
  TW_METHOD void end_batch() {}
  TW_METHOD ShortSum merged(const ShortSum& other) const { return {batch.merged(other.batch)}; }
  TW_METHOD f32 divided_by(Index count) const {
    const bool fits = real::isfinite(batch.plain());
    return (fits ? batch.plain() : batch.scaled) / static_cast<f32>(count) *
           (fits ? 1 : 1 / kSumScale);
  }
};

// Batches of f32 elements, added up in f64.
template <class Batch>
struct LongSum {
  f64 total = 0;
  Batch batch;

  TW_METHOD void add(f32 x) { batch.add(x); }
  TW_METHOD void end_batch() {
    total += batch.widened();
    batch = {};
  }
  TW_METHOD LongSum merged(const LongSum& other) const { return {total + other.total, {}}; }
  TW_METHOD f64 divided_by(Index count) const { return total / static_cast<f64>(count); }
};

// The sum of f64 elements. Threads and blocks are merged in too few steps to need compensation.
template <bool IsLong>
struct DoubleSum {
  CompensatedSum sum;

  TW_METHOD void add(f64 x) { sum.add(x); }
  TW_METHOD void end_batch() {
    if constexpr (IsLong) sum.end_batch();
  }
  TW_METHOD DoubleSum merged(const DoubleSum& other) const {
    return {{sum.total + other.sum.total, sum.batch + other.sum.batch}};
  }
  TW_METHOD f64 divided_by(Index count) const {
    return (sum.total + sum.batch) / static_cast<f64>(count);
  }
};

template <class Batch, bool IsLong>
using SumOfBatches = Either<IsLong, LongSum<Batch>, ShortSum<Batch>>;

// The sum of elements of type T. IsNarrow says that they come straight from 16 bits or fewer, and
// IsLong that there is more than one batch of them.
template <class T, bool IsNarrow, bool IsLong>
using FloatSum = Either<kSame<T, f64>, DoubleSum<IsLong>,
                        SumOfBatches<Either<IsNarrow, ScaledSum, PlainAndScaledSum>, IsLong>>;

}  // namespace tw
