// The keyword arguments that several operations take.
#pragma once

#include <algorithm>

#include "operand.h"

namespace binding {

inline uint32_t softmax_flags(bool log, bool zero_masked) {
  return (log ? TADWISE_SOFTMAX_LOG : 0) | (zero_masked ? TADWISE_SOFTMAX_ZERO_MASKED : 0);
}

// One that is far out of range stays out of range, for the library to refuse.
inline int32_t clamped_axis(int64_t axis) {
  return static_cast<int32_t>(std::clamp<int64_t>(axis, INT32_MIN, INT32_MAX));
}

inline tadwise_reduce_op op_from(nb::handle op) {
  constexpr std::string_view kNames[] = {"sum",      "max",    "min",   "prod",  "asum",
                                         "amax",     "amin",   "mean",  "norm2", "logsumexp",
                                         "variance", "argmax", "argmin"};
  const char* name = text_of(op, "op");
  const auto index = static_cast<int>(std::ranges::find(kNames, name) - kNames);
  if (index == std::ssize(kNames))
    throw nb::value_error((std::string("unknown op '") + name + "'").c_str());
  return index <= TADWISE_AMIN ? index : index - TADWISE_AMIN - 1 + TADWISE_MEAN;
}

struct Axes {
  int32_t count = TADWISE_ALL_AXES;
  int32_t list[kMaxRank];

  explicit Axes(nb::handle axis) {
    if (axis.is_none()) return;
    const Shape given(axis, "axis");
    count = given.rank;
    std::transform(given.extent, given.extent + count, list, clamped_axis);
  }

  [[nodiscard]] Shape reduce(const Shape& shape, bool keepdims) const {
    Shape reduced;
    for (int axis = 0; axis < shape.rank; ++axis) {
      const bool is_reduced = count < 0 || std::any_of(list, list + count, [&](int32_t given) {
                                return given == axis || given == axis - shape.rank;
                              });
      if (keepdims || !is_reduced)
        reduced.extent[reduced.rank++] = is_reduced ? 1 : shape.extent[axis];
    }
    return reduced;
  }
};

// Allocates an output unless it was given, with `dtype` if that was given.
inline void need_output(Operands& operands, int index, const Shape& shape, nb::handle dtype,
                        tadwise_dtype otherwise) {
  const tadwise_dtype wanted = dtype.is_none() ? otherwise : dtype_from(dtype);
  operands.need_output(index, shape, wanted);
  if (!dtype.is_none() && operands.outputs()[index].dtype != wanted) {
    nb::raise_type_error("dtype is %s, but out has %s", name_of(wanted),
                         name_of(operands.outputs()[index].dtype));
  }
}

}  // namespace binding
