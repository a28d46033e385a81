// A problem's program, ready to interpret, and the facts about it that every planner starts from.
#pragma once

#include <algorithm>

#include "core/problem.h"
#include "cpu/interpreter/bytecode.h"
#include "cpu/interpreter/walker.h"

namespace tadwise::cpu {

struct Computation {
  Computation(const Target& target, const Problem& problem)
      : problem(problem),
        code(bytecode_of(*problem.program)),
        isa(target.isa),
        kernels(kernels_for(target.isa)),
        work(work_of(problem)),
        is_in_place(writes_over_an_input(problem)) {}

  [[nodiscard]] int64_t stride(int axis, int slot) const {
    return axis == kNoAxis ? 0 : problem.layout.stride[axis][slot];
  }

  // How many elements a block may have, given how many are wanted. A program with many registers
  // gets small blocks, so that its registers still fit in the cache.
  [[nodiscard]] int block_capacity(int wanted) const {
    constexpr int kManyRegisters = 32;
    constexpr int kSmallBlock = 256;
    return code.register_count > kManyRegisters ? std::min(wanted, kSmallBlock) : wanted;
  }

  const Problem& problem;
  const Bytecode& code;
  const Isa isa;
  const Kernels& kernels;
  const int64_t work;  // of evaluating every element once, in the units of ThreadTuning
  const bool is_in_place;

 private:
  static int64_t work_of(const Problem& problem) {
    // The limit keeps the product from overflowing.
    const int64_t count = std::min(problem.layout.count(0, problem.layout.rank), int64_t{1} << 40);
    return count * (problem.program->cost / 2 + problem.output_count + 1);
  }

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
