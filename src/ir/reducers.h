// The one table of the reductions' traits.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string_view>

#include "core/reduce_op.h"
#include "core/table.h"
#include "tadwise/tadwise.h"

namespace tadwise {

// What a reduction gives.
enum class Reduced : uint8_t {
  same,      // a value of its elements' kind, so tadwise_reduce_same takes it
  real,      // a float, and its elements are converted to floats first
  position,  // the row-major position of one element among the reduced axes
};

struct ReducerInfo {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  static constexpr tadwise_reduce_op kNoCode = -1;  // for a reducer that callers cannot name

  ReduceOp op;
  std::string_view name;   // the enumerator's
  tadwise_reduce_op code;  // in the C ABI
  Reduced gives;
  double of_nothing;  // the result for no elements; an empty reduction to a position is refused
};

inline constexpr auto kReducers = std::to_array<ReducerInfo>({
    {ReduceOp::sum, "sum", TADWISE_SUM, Reduced::same, 0},
    {ReduceOp::max, "max", TADWISE_MAX, Reduced::same, -ReducerInfo::kInfinity},
    {ReduceOp::min, "min", TADWISE_MIN, Reduced::same, ReducerInfo::kInfinity},
    {ReduceOp::prod, "prod", TADWISE_PROD, Reduced::same, 1},
    {ReduceOp::asum, "asum", TADWISE_ASUM, Reduced::same, 0},
    {ReduceOp::amax, "amax", TADWISE_AMAX, Reduced::same, 0},
    {ReduceOp::amin, "amin", TADWISE_AMIN, Reduced::same, ReducerInfo::kInfinity},
    {ReduceOp::mean, "mean", TADWISE_MEAN, Reduced::real, ReducerInfo::kNan},
    {ReduceOp::norm2, "norm2", TADWISE_NORM2, Reduced::real, 0},
    {ReduceOp::logsumexp, "logsumexp", TADWISE_LOGSUMEXP, Reduced::real, -ReducerInfo::kInfinity},
    {ReduceOp::variance, "variance", TADWISE_VARIANCE, Reduced::real, ReducerInfo::kNan},
    {ReduceOp::argmax, "argmax", TADWISE_ARGMAX, Reduced::position, ReducerInfo::kNan},
    {ReduceOp::argmin, "argmin", TADWISE_ARGMIN, Reduced::position, ReducerInfo::kNan},
    {ReduceOp::sum_exp, "sum_exp", ReducerInfo::kNoCode, Reduced::real, 0},
});
static_assert(is_indexed_by(kReducers, &ReducerInfo::op));
static_assert(kReducers.size() == static_cast<size_t>(ReduceOp::count));

constexpr const ReducerInfo& info_of(ReduceOp op) { return kReducers[static_cast<size_t>(op)]; }
constexpr bool finds_position(ReduceOp op) { return info_of(op).gives == Reduced::position; }

}  // namespace tadwise
