#pragma once

#include <cstdint>

#include "core/view.h"

namespace tadwise {

// `unknown` means that a bounded search could prove neither; callers treat it as overlap.
enum class Overlap : uint8_t { none, certain, unknown };

Overlap self_overlap(const View& view);
Overlap mutual_overlap(const View& a, const View& b);

// Whether each element of `output` is the very memory of the same element of `input`.
bool is_in_place(const View& input, const View& output);

}  // namespace tadwise
