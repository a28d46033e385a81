// The keyword arguments that several operations take.
#pragma once

#include <algorithm>

#include "operand.h"

namespace binding {

inline auto none_by_default(const char* name) { return nb::arg(name) = nb::none(); }

inline uint32_t softmax_flags(bool log, bool zero_masked) {
  return (log ? TADWISE_SOFTMAX_LOG : 0) | (zero_masked ? TADWISE_SOFTMAX_ZERO_MASKED : 0);
}

// One that is far out of range stays out of range, for the library to refuse.
inline int32_t clamped_axis(int64_t axis) {
  return static_cast<int32_t>(std::clamp<int64_t>(axis, INT32_MIN, INT32_MAX));
}

// For a call that must know the axis to allocate its outputs.
inline int axis_within(nb::handle axis, int rank) {
  const int64_t given = integer_from(axis);
  if (given < -rank || given >= rank) {
    throw nb::value_error(
        ("axis " + std::to_string(given) + " is out of range for rank " + std::to_string(rank))
            .c_str());
  }
  return static_cast<int>(given < 0 ? given + rank : given);
}

// Whether it is a Python integer that fits neither i64 nor u64.
inline bool is_huge_integer(nb::handle object) {
  if (!PyLong_Check(object.ptr())) return false;
  int overflow = 0;
  PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  return overflow < 0 || (overflow > 0 && object > nb::int_(UINT64_MAX));
}

[[noreturn]] inline void refuse_huge_integer(const char* name) {
  PyErr_Format(PyExc_OverflowError, "%s is too big for 64 bits, and is not used as a float", name);
  throw nb::python_error();
}

// NumPy makes floats of an empty list.
inline void take_empty_as_integers(Operand& operand) {
  if (operand.shape.rank == 1 && operand.shape.extent[0] == 0)
    operand.descriptor->dtype = TADWISE_I64;
}

struct ReduceOpName {
  std::string_view name;
  tadwise_reduce_op code;
  bool keeps_dtype;  // so reduce_same takes it, as well as reduce_expr
};

inline constexpr ReduceOpName kReduceOps[] = {
    {"sum", TADWISE_SUM, true},
    {"max", TADWISE_MAX, true},
    {"min", TADWISE_MIN, true},
    {"prod", TADWISE_PROD, true},
    {"asum", TADWISE_ASUM, true},
    {"amax", TADWISE_AMAX, true},
    {"amin", TADWISE_AMIN, true},
    {"mean", TADWISE_MEAN, false},
    {"norm2", TADWISE_NORM2, false},
    {"logsumexp", TADWISE_LOGSUMEXP, false},
    {"variance", TADWISE_VARIANCE, false},
    {"argmax", TADWISE_ARGMAX, false},
    {"argmin", TADWISE_ARGMIN, false},
};

inline std::string in_quotes(std::string_view name) { return '\'' + std::string(name) + '\''; }

// The names of the ops that keep their dtype, or of the others, for a message.
inline std::string op_names(bool keeps_dtype) {
  std::string names;
  for (const ReduceOpName& op : kReduceOps) {
    if (op.keeps_dtype == keeps_dtype) names += (names.empty() ? "" : ", ") + in_quotes(op.name);
  }
  return names;
}

enum class TakenOps : uint8_t { all, that_keep_dtype };

inline tadwise_reduce_op op_from(nb::handle op, TakenOps taken) {
  const std::string_view given = text_of(op, "op");
  const auto* found = std::ranges::find(kReduceOps, given, &ReduceOpName::name);
  const bool is_known = found != std::end(kReduceOps);
  if (is_known && (found->keeps_dtype || taken == TakenOps::all)) return found->code;
  const std::string message =
      is_known
          ? "for the op " + in_quotes(given) + ", write reduce_expr('x', " + in_quotes(given) +
                ", x=x); reduce_same takes " + op_names(true)
          : "unknown op " + in_quotes(given) + "; the ops are " + op_names(true) +
                (taken == TakenOps::all ? ", " : "; reduce_expr also takes ") + op_names(false);
  throw nb::value_error(message.c_str());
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

  [[nodiscard]] Shape reduced_shape(const Operands& operands, const Shape& shape,
                                    bool keepdims) const {
    const tadwise_tensor values{nullptr,    TADWISE_CPU,  0,       shape.rank,
                                TADWISE_U8, shape.extent, nullptr, 0};
    const tadwise_reduce_op any_op = TADWISE_MAX;
    tadwise_result result;
    operands.ask(tadwise_reduce_results, nullptr, &values, 1, list, count, &any_op,
                 keepdims ? TADWISE_RESULTS_KEEP_AXES : 0, &result, 1);
    return {result.ndim, result.shape};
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
