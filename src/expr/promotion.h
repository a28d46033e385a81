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
  const DType low = std::min(*first, *second);
  const DType high = std::max(*first, *second);
  if (low == high || low == DType::boolean) return high;
  if (is_float(low)) {
    return size_of(low) == size_of(high) ? (size_of(low) == 1 ? DType::f16 : DType::f32) : high;
  }
  if (is_float(high)) return size_of(low) < size_of(high) ? high : std::max(high, DType::f32);
  if (is_signed(low) == is_signed(high)) return high;
  if (size_of(low) > size_of(high)) return low;
  return high == DType::u8 ? DType::i16 : high == DType::u16 ? DType::i32 : DType::i64;
}

}  // namespace tadwise
