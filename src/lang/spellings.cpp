#include "lang/spellings.h"

#include <algorithm>

#include "core/error.h"

namespace tadwise {
namespace {

struct Respelling {
  std::string_view foreign;
  std::string_view ours;
};

constexpr Respelling kAliases[] = {
    {"arcsin", "asin"},
    {"arccos", "acos"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arcsinh", "asinh"},
    {"arccosh", "acosh"},
    {"arctanh", "atanh"},
    {"power", "pow"},
    {"absolute", "abs"},
    {"rint", "round"},
    {"fix", "trunc"},
    {"negative", "negate"},
    {"true_divide", "divide"},
    {"mod", "modulo"},
    {"remainder", "modulo"},
    {"bitwise_and", "bit_and"},
    {"bitwise_or", "bit_or"},
    {"bitwise_xor", "bit_xor"},
    {"bitwise_not", "bit_not"},
    {"invert", "bit_not"},
    {"left_shift", "shift_left"},
    {"right_shift", "shift_right"},
    {"take_along_axis", "gather"},
};

// These are refused, with the name to use.
constexpr Respelling kRespellings[] = {
    {"true", "True"},
    {"false", "False"},
    {"Inf", "inf"},
    {"INFINITY", "inf"},
    {"NaN", "nan"},
    {"NAN", "nan"},
    {"M_PI", "pi"},
    {"PI", "pi"},
    {"fabsf", "abs"},
    {"expf", "exp"},
    {"logf", "log"},
    {"sqrtf", "sqrt"},
    {"tanhf", "tanh"},
    {"powf", "pow"},
    {"fmaxf", "fmax"},
    {"fminf", "fmin"},
    {"ln", "log"},
    {"clamp", "clip"},
    {"swish", "silu"},
    {"float", "f32"},
    {"double", "f64"},
    {"int", "i64"},
    {"half", "f16"},
    {"float16", "f16"},
    {"bfloat16", "bf16"},
    {"float32", "f32"},
    {"float64", "f64"},
    {"int32", "i32"},
    {"int64", "i64"},
    {"uint8", "u8"},
    {"select", "where"},
    {"average", "mean"},
    {"variance", "var"},
    {"norm2", "norm"},
    {"product", "prod"},
    {"take", "gather"},
    {"index_select", "gather"},
    {"logsoftmax", "log_softmax"},
    {"rand", "uniform"},
    {"random", "uniform"},
    {"randn", "normal"},
};

}  // namespace

std::string_view own_name_of(std::string_view name) {
  const auto* alias = std::ranges::find(kAliases, name, &Respelling::foreign);
  return alias == std::end(kAliases) ? name : alias->ours;
}

std::string advice_for(std::string_view name, std::string_view otherwise) {
  if (name == "amax" || name == "amin") {
    const std::string_view ours = name.substr(1);
    return concat("; write '", ours, "(x)' for NumPy's, or '", ours, "(abs(x))' for a magnitude");
  }
  const auto* known = std::ranges::find(kRespellings, name, &Respelling::foreign);
  return known == std::end(kRespellings) ? std::string(otherwise)
                                         : concat("; write '", known->ours, "'");
}

}  // namespace tadwise
