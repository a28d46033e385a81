// The dtype in which NumPy would hold a value. It has no effect on how the value is computed.
#pragma once

#include <algorithm>
#include <optional>

#include "core/dtype.h"

namespace tadwise {

// Nothing stands for a literal or a scalar, which takes the dtype of what it meets.
using NaturalDType = std::optional<DType>;

constexpr NaturalDType promote(NaturalDType first, NaturalDType second) {
  if (!first || !second) return first ? first : second;
  if (*first == *second || *second == DType::boolean) return first;
  if (*first == DType::boolean) return second;

  if (is_float(*first) != is_float(*second)) {
    const DType real = is_float(*first) ? *first : *second;
    const DType integer = is_float(*first) ? *second : *first;
    return size_of(real) > size_of(integer) || real == DType::f64 ? real : DType::f32;
  }
  if (is_signed(*first) != is_signed(*second)) {
    const int signed_size = size_of(is_signed(*first) ? *first : *second);
    const int unsigned_size = size_of(is_signed(*first) ? *second : *first);
    return signed_integer_of_size(std::min(std::max(signed_size, 2 * unsigned_size), 8));
  }
  // Two floats of one size, such as f16 and bf16, meet in the next size.
  if (size_of(*first) == size_of(*second)) return size_of(*first) == 1 ? DType::f16 : DType::f32;
  return size_of(*first) > size_of(*second) ? first : second;
}

}  // namespace tadwise
