// A program as the block interpreter runs it: loads, and then steps between registers.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/simd/interface/kernels.h"
#include "ir/program.h"

namespace tadwise::cpu {

// Values are numbered: the literals first, and then those that loads and steps make.
struct Bytecode final : Lowered {
  struct Load {
    int slot;
    int value;
    DType dtype;
    DType type;
    bool feeds_chain;
    bool feeds_primitive;
    bool is_converted_by_chain;  // and so its value stays in `dtype`
    std::array<Conversion, kIsaCount> convert;
  };

  struct Target {
    int value;
    int register_number;
    int result = -1;  // if a chain makes the value for that result, and for nothing else
  };

  // Has links, a primitive, or else a conversion.
  struct Step {
    std::array<std::vector<Link>, kIsaCount> links;
    std::array<Primitive, kIsaCount> primitive;
    std::array<Conversion, kIsaCount> convert;
    std::vector<int> arguments;  // a primitive's first is repeated, to make three
    std::vector<Target> targets;
  };

  struct alignas(64) Literal {
    std::byte chunk[kChunk * 8];
  };

  std::vector<Literal> literals;
  std::vector<Load> loads;  // load i has register i to itself, so that it can be kept
  std::vector<Step> steps;
  std::vector<int> results;
  int value_count = 0;
  int register_count = 0;
  int widest_value = 4;  // in bytes
  bool has_loaded_result = false;
  std::array<const ChainLoops*, kIsaCount> chain{};  // null if there is none
};

// Made at the program's first use, and kept with it.
const Bytecode& bytecode_of(const Program& program);

// Calls `choose` with the kernels of each instruction set that the CPU has.
template <class Choose>
auto for_each_isa(const Choose& choose) {
  std::array<decltype(choose(std::declval<Kernels>())), kIsaCount> chosen{};
  for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) {
    chosen[isa] = choose(kernels_for(static_cast<Isa>(isa)));
  }
  return chosen;
}

// Bools are held as i32.
constexpr int value_size(DType type) { return type == DType::boolean ? 4 : size_of(type); }

// Fills a chunk with its first element.
void repeat_first(void* chunk, int element_size);

}  // namespace tadwise::cpu
