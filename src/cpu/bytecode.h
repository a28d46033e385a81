// A program as the block interpreter runs it: loads, and then steps between registers.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "cpu/kernels.h"
#include "expr/program.h"

namespace tadwise::cpu {

// Values are numbered: the literals first, and then those that loads and steps make.
struct Bytecode final : Lowered {
  struct Load {
    int slot;
    int value;
    DType dtype;
    DType type;
    std::array<Conversion, kIsaCount> convert;
  };

  // Has a primitive, or else a conversion.
  struct Step {
    std::array<Primitive, kIsaCount> primitive;
    std::array<Conversion, kIsaCount> convert;
    std::array<int, 3> arguments;  // the first is repeated where it takes fewer
    int value;
    int target_register;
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
};

// Made at the program's first use, and kept with it.
const Bytecode& bytecode_of(const Program& program);

// Bools are held as i32.
constexpr int value_size(DType type) { return type == DType::boolean ? 4 : size_of(type); }

// Fills a chunk with its first element.
void repeat_first(void* chunk, int element_size);

}  // namespace tadwise::cpu
