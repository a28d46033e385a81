// What the operations ask of a back end: checked, non-empty, and free of harmful overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "core/dtype.h"
#include "core/error.h"
#include "core/layout.h"
#include "core/reduce_op.h"

namespace tadwise {

struct Program;

enum class Source : uint8_t {
  memory,  // the element at `data` plus the layout's offset
  value,   // a host scalar: `bits` holds one element in its low bytes, and every stride is 0
  index,   // index(k), or a position: the i64 `bits` plus the layout's offset
  table,   // memory that a gather reads: at the layout's offset, plus its index times a stride
};

// The axis along which a table is gathered. The layout's stride for that axis is 0.
struct TableAxis {
  int64_t extent;  // if it is 0, there is still an element to read at index 0
  int64_t stride;
  // An index out of range reads index 0 instead. If the table is checked, the back end also reports
  // that index through `fail_index_out_of_range`.
  bool is_checked;
};

struct Operand {
  Source source;
  DType dtype;
  std::byte* data;  // where every coordinate is 0
  uint64_t bits;
  TableAxis table;

  // Moves its origin by so many elements.
  void advance(int64_t offset) {
    if (source == Source::memory || source == Source::table) data += offset * size_of(dtype);
    if (source == Source::index) bits += static_cast<uint64_t>(offset);
  }
};

[[noreturn]] inline void fail_index_out_of_range(int64_t index, int64_t extent) {
  refuse("gather was given the index ", index, ", which is out of range for the extent ", extent,
         "; for a value in its place, write fill=");
}

// A program evaluated over a layout. Slots hold its inputs (index(k) among them), then the outputs.
// An output is apart from every input, or is one exactly (address, element size and strides); so an
// element's inputs must be read before any of its outputs is written. A table is
// apart from every output.
//
// By itself it is a map: result i is converted to output i. All axes are kept, sorted by the first
// output's strides, which are positive. A copy within one dtype comes as the signed integer of that
// size, so that its bits are kept.
struct Problem {
  const Program* program;
  int input_count;
  int output_count;
  Operand operands[kMaxSlots];
  Layout layout;
  // The bits of a row's results may not depend on how many rows there are, on the row's place among
  // them, or on its alignment. That concerns only rows along a last axis of unit stride.
  bool is_batch_invariant;

  [[nodiscard]] const Operand& output(int index) const { return operands[input_count + index]; }
};

// Output i is result i reduced by ops[i]. No result is a bool, and those of mean, norm2, logsumexp
// and variance are floats. Both groups of axes are sorted and flipped by the largest input's
// strides, save that argmax and argmin leave the reduced axes in the caller's order and direction:
// a row-major position among them is the index to store.
struct ReduceProblem : Problem {
  ReduceOp ops[kMaxOperands];
  int primary_input;  // the slot of the largest input
};

// A program with reductions along the row, which is all the axes after the kept ones. A reduction's
// argument may depend on earlier reductions, but a gather's index depends on none. Output i takes
// result i, and is one of these:
//
//   - A sum over the rows, if the result is a `sum_rows` node. Its strides are 0 along the kept
//     axes, and no other node uses that result.
//   - One value for each row, if its slot is in the program's `row_slots`. Its strides are 0 along
//     the row, as are those of an input in `row_slots`.
//   - One value for each element of the layout.
//
// Only the last kind may be an input exactly. The axes are sorted and flipped by the strides of
// slot `primary`, save that argmax and argmin leave the row's in the caller's order and direction.
struct RowsProblem : Problem {
  int primary;  // the first output of the last kind; or if there is none, the largest input
};

// A map whose program has scans along the one axis after the kept ones, which is never flipped.
// Neither a scan's argument nor a gather's index depends on a scan. The kept axes are sorted and
// flipped by the first output's strides.
struct ScanProblem : Problem {};

struct Counts {
  const std::byte* data;
  DType dtype;  // an integer
  int64_t stride;
  int64_t length;  // x's extent along the axis
  int64_t total;   // out's extent along the axis
  bool on_host;    // then they are already checked, and are not to be read after the call
};

// A copy with a count per index along layout axis `axis`, which is never merged or flipped and may
// have extent 1. Its extent is out's; x's stride along it applies to the index that is repeated.
struct RepeatProblem : Problem {
  int axis;
  Counts counts;
};

// One step of a call. A plain Problem is a map. Counts by themselves are on a GPU, and are only to
// be checked: a negative count or a wrong total is reported by the stream's next `synchronize`.
using AnyProblem = std::variant<const Problem*, const ReduceProblem*, const RowsProblem*,
                                const ScanProblem*, const RepeatProblem*, const Counts*>;

// Joins lambdas into one visitor of a variant.
template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace tadwise
