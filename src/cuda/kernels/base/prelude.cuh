// What the generated part of a kernel builds on. base/config.h shows that part.
#pragma once

// The order matters: platform.cuh defines the macros with which the others declare their functions.
// clang-format off
#include "base/platform.cuh"
#include "base/config.h"
#include "base/parameters.h"
#include "base/convert.cuh"
#include "base/math.cuh"
#include "core/random.h"
// clang-format on

namespace tw {

template <class... Types>
struct TypeList {};

// A number as a type, which can choose between overloads.
template <int Value>
struct Constant {
  static constexpr int kValue = Value;
};

}  // namespace tw
