// What the operations ask of a back end: checked, non-empty, and free of harmful overlap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <variant>

#include "core/dtype.h"
#include "core/layout.h"
#include "core/reduce_op.h"

namespace tadwise {

struct Program;

enum class Source : uint8_t {
  memory,  // the element at `data` plus the layout's offset
  value,   // a host scalar: `bits` holds one element in its low bytes, and every stride is 0
  index,   // index(k): the i64 `bits` plus the layout's offset
};

struct Operand {
  Source source;
  DType dtype;
  std::byte* data;  // where every coordinate is 0
  uint64_t bits;

  // Moves its origin by so many elements.
  void advance(int64_t offset) {
    if (source == Source::memory) data += offset * size_of(dtype);
    if (source == Source::index) bits += static_cast<uint64_t>(offset);
  }
};

// A program evaluated over a layout. Slots hold its inputs (index(k) among them), then the outputs.
// An output is apart from every input, or is one exactly (address, element size and strides); so an
// element's inputs must be read before any of its outputs is written.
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

  [[nodiscard]] const Operand& output(int index) const { return operands[input_count + index]; }
};

// One axis is reduced; it is flipped, and the kept axes are sorted, by the first output's strides.
// The program gives the logits, or y and dy for the gradient, in the call's float type. A second
// output, if any, takes the log-sum-exp: its stride along the axis is 0 and it overlaps no input.
struct SoftmaxProblem : Problem {
  bool gradient;
  bool log;
  bool zero_masked;
};

// Output i is result i reduced by ops[i]. No result is a bool, and those of mean, norm2, logsumexp
// and variance are floats. Both groups of axes are sorted and flipped by the largest input's
// strides, save that argmax and argmin leave the reduced axes in the caller's order and direction:
// a row-major position among them is the index to store.
struct ReduceProblem : Problem {
  ReduceOp ops[kMaxOperands];
  int primary_input;  // the slot of the largest input
};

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
using AnyProblem = std::variant<const Problem*, const SoftmaxProblem*, const ReduceProblem*,
                                const RepeatProblem*, const Counts*>;

// Joins lambdas into one visitor of a variant.
template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

}  // namespace tadwise
