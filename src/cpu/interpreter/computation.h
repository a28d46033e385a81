// A problem's program, ready to interpret, and the facts about it that every planner starts from.
#pragma once

#include <algorithm>

#include "core/problem.h"
#include "cpu/interpreter/bytecode.h"
#include "cpu/interpreter/walker.h"

namespace tadwise::cpu {

// The work of evaluating and storing so many elements, in the units of ThreadTuning.
inline int64_t work_of(const Program& program, int output_count, int64_t elements) {
  // The limit keeps the product from overflowing.
  return std::min(elements, int64_t{1} << 40) * (program.cost / 2 + output_count + 1);
}
inline int64_t work_of(const Problem& problem, int64_t elements) {
  return work_of(*problem.program, problem.output_count, elements);
}

struct Computation {
  Computation(const Target& target, const Problem& problem)
      : Computation(target, problem, bytecode_of(*problem.program)) {}
  // `code` is that of a part of the problem's program.
  Computation(const Target& target, const Problem& problem, const Bytecode& code)
      : problem(problem),
        code(code),
        isa(target.isa),
        kernels(kernels_for(target.isa)),
        work(work_of(problem, problem.layout.count(0, problem.layout.rank))),
        is_in_place(writes_over_an_input(problem)),
        bad_indices(target.bad_indices) {}
  // The same problem, with another part of its program.
  Computation(const Computation& other, const Bytecode& code)
      : problem(other.problem),
        code(code),
        isa(other.isa),
        kernels(other.kernels),
        work(other.work),
        is_in_place(other.is_in_place),
        bad_indices(other.bad_indices) {}

  [[nodiscard]] int64_t stride(int axis, int slot) const {
    return axis == kNoAxis ? 0 : problem.layout.stride[axis][slot];
  }

  const Problem& problem;
  const Bytecode& code;
  const Isa isa;
  const Kernels& kernels;
  const int64_t work;  // of evaluating every element once, in the units of ThreadTuning
  const bool is_in_place;
  BadIndices& bad_indices;

 private:
  static bool writes_over_an_input(const Problem& problem) {
    for (int input = 0; input < problem.input_count; ++input) {
      for (int output = 0; output < problem.output_count; ++output) {
        if (problem.operands[input].data == problem.output(output).data) return true;
      }
    }
    return false;
  }
};

}  // namespace tadwise::cpu
