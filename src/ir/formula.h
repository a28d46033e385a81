// A whole expression, typed for one call's dtypes. It knows nothing yet of the call's shapes.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

#include "core/axes.h"
#include "core/layout.h"
#include "ir/program.h"

namespace tadwise {

// What one slot of a program stands for in a call.
struct Binding {
  enum class Kind : uint8_t {
    input,         // input `number`
    table,         // input `number`, gathered along `axis`
    table_extent,  // that input's own extent along `axis`
    index,         // the element's coordinate along `axis`
    extent,        // the call's extent along `axis`
    position,      // the element's row-major position in the call's shape
    count,         // the product of the call's extents along `axes`
    temporary,     // the schedule's temporary `number`, which spans `axes` in row-major order
    output,        // output `number`
  };

  Kind kind = Kind::input;
  int number = 0;
  int axis = 0;  // as it was written, so it may count from the end
  AxisSet axes = 0;
  bool is_checked = false;  // a table for which an index out of range is an error

  auto operator<=>(const Binding&) const = default;
};

// The axes of a reduction or a scan, as they were written.
struct WrittenAxes {
  enum class Kind : uint8_t {
    listed,
    all,
    of_call,  // those that the call gives
    // Those that the call gives, with the argument first broadcast along them to the call's shape.
    // The softmax calls work that way.
    of_call_broadcast,
  };

  Kind kind = Kind::of_call;
  std::vector<int> listed = {};

  bool operator==(const WrittenAxes&) const = default;
};

struct Formula {
  // Its first slots are the inputs, in their order, even those that it does not load.
  Program program;
  std::vector<Binding> slots;
  // A reduction, a scan or an element count has its place in this list as its `bits`.
  std::vector<WrittenAxes> axes;

  // These three have a bit for each input.
  uint32_t direct_inputs = 0;  // it is read at the element's own coordinates
  uint32_t table_inputs = 0;
  uint32_t index_inputs = 0;  // a gather's index reads it, outside any reduction

  uint32_t reduced_results = 0;                      // a bit for each result that uses a reduction
  std::array<DType, kMaxOperands> natural_dtypes{};  // what a binding allocates for each result
};

}  // namespace tadwise
