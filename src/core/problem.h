// What the operations ask of a back end: checked, non-empty, and free of harmful overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "core/dtype.h"
#include "core/layout.h"
#include "core/reduce_op.h"

namespace tadwise {

struct Program;

enum class Source : uint8_t {
  memory,  // the element at `data` plus the layout's offset
  // A host scalar: `bits` holds one element in its low bytes, and every stride is 0. If it is the
  // caller's, `data` is where it was read; otherwise that is null.
  value,
  index,  // index(k), or a position: the i64 `bits` plus the layout's offset
  table,  // memory that a gather reads: at the layout's offset, plus its index times a stride
};

// The axis along which a table is gathered, or along which an output's elements are placed by
// something other than the layout: an index, a segment's number or a place in a top-k. The layout's
// stride for that axis is 0.
struct TableAxis {
  int64_t extent;  // if a table's is 0, there is still an element to read at index 0
  int64_t stride;
  // An index out of range reads index 0 instead. If the table is checked, the back end also reports
  // that index through `fail_out_of_range`.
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

// A program evaluated over a layout. Slots hold its inputs (index(k) among them), then the outputs,
// and then any *arguments*: operands that the back end reads itself, such as a scatter's index.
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

// A repeat's counts, or the offsets of segments.
struct IntegerList {
  const std::byte* data;
  DType dtype;
  int64_t stride;
  int64_t length;
  bool on_host;  // for a GPU, they are then already checked, and are not to be read after the call
};

// There is one for each of x's indices along the axis.
struct Counts : IntegerList {
  int64_t total;  // out's extent along the axis
};

// A copy with a count per index along layout axis `axis`, which is never merged or flipped and may
// have extent 1. Its extent is out's; x's stride along it applies to the index that is repeated.
struct RepeatProblem : Problem {
  int axis;
  Counts counts;
};

// A reduction of each segment of the one axis after the kept ones, which is never flipped. Segment
// i runs from offset i to offset i + 1, and its results go to index i of the outputs' `table` axis.
// Positions count from the axis's start. The back end checks the offsets as it runs, and reports a
// bad one through `fail_out_of_range`.
struct SegmentsProblem : ReduceProblem {
  IntegerList offsets;  // two or more
  // The axis's extent. If it is 0, the layout has 1 instead, and no input may be read.
  int64_t length;
  double of_nothing[kMaxOperands];  // each output's value for an empty segment, to be converted
};

// The one result is combined into the one output, at the index that slot `index` gives along the
// output's `table` axis. An index out of range changes nothing, and is reported if that axis
// `is_checked`. The index is the same along the kept axes, which are sorted and flipped by the
// output's strides. The other axes are those along which it varies; the last of them is the
// scattered one, which is never merged or flipped, and may have extent 1. So only elements that
// differ along that axis can meet.
struct ScatterProblem : Problem {
  // Sum, max or min; core/combine.h says how their results join the old value. With none, the last
  // value is stored.
  std::optional<ReduceOp> op;
  int index;       // an argument, of any integer dtype
  bool is_unique;  // no two values meet
};

// The k first elements of each row, in the order of core/ranking.h. The row is the one axis after
// the kept ones, and is never flipped. The i-th of them goes to index i of the outputs'
// `table` axis. The one result is no bool. The kept axes are sorted and flipped by the largest
// input's strides.
struct TopKProblem : Problem {
  int k;  // from 1 to the row's length and kLargestTopK
  bool is_smallest;
  int values;  // this and the next are slots of outputs; one of them may be kNoSlot
  int indices;
};

inline constexpr int kLargestTopK = 4096;

// Draws a position from each row of logits, by the rules of core/ranking.h. The axes are as in a
// TopKProblem, and the one result is a float. Each field is a slot. All but `counter` have one
// value for a whole row.
struct SampleProblem : Problem {
  int tokens;    // an output
  int logprobs;  // an output, or kNoSlot
  int top_k;     // an integer argument, or kNoSlot
  int top_p;     // an argument of any dtype, or kNoSlot
  int min_p;     // likewise
  int seed;      // an integer argument
  int counter;   // of the random numbers: an argument of Source::index
};

// One step of a call. A plain Problem is a map. Counts by themselves are only to be checked. A GPU
// reports a negative count or a wrong total at the stream's next `synchronize`. The CPU gets them
// only in a graph, and then skips the rest of the call.
using AnyProblem =
    std::variant<const Problem*, const ReduceProblem*, const RowsProblem*, const ScanProblem*,
                 const RepeatProblem*, const Counts*, const SegmentsProblem*, const ScatterProblem*,
                 const TopKProblem*, const SampleProblem*>;

// Joins lambdas into one visitor of a variant.
template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace tadwise
