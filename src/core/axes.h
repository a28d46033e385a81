// Sets of a call's axes.
#pragma once

#include <bit>
#include <cstdint>

namespace tadwise {

// A bit for each axis, counted from the front.
using AxisSet = uint32_t;

constexpr AxisSet only(int axis) { return AxisSet{1} << axis; }
constexpr AxisSet all_axes(int rank) { return static_cast<AxisSet>((uint64_t{1} << rank) - 1); }
constexpr bool contains(AxisSet set, int axis) { return (set >> axis & 1) != 0; }
// The set with only the last of these axes, or an empty one.
constexpr AxisSet last_of(AxisSet set) { return std::bit_floor(set); }

}  // namespace tadwise
