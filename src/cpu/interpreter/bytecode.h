// A program as the block interpreter runs it: loads, and then steps between registers. A register
// is a buffer that holds one value for each element of a block.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/runtime/isa.h"
#include "ir/program.h"

namespace tadwise::cpu {

// Values are numbered: the literals first, and then those that loads and steps make.
struct Bytecode final : Lowered {
  struct Load {
    int slot;
    int value;
    DType dtype;  // as stored
    DType type;   // of its values
    bool feeds_chain;
    bool feeds_primitive;
    bool is_converted_by_chain;  // then its register holds it as `dtype`
    PerIsa<Conversion> convert;
  };

  // A value that a step makes, and where it goes.
  struct Definition {
    int value;
    int register_number;
    int result = -1;  // set if a chain makes the value for that result and for nothing else
  };

  // A step has links, or a primitive, or a conversion.
  struct Step {
    PerIsa<std::vector<Link>> links{};
    PerIsa<Primitive> primitive{};
    PerIsa<Conversion> convert{};
    std::vector<int> arguments{};  // without links, the first is repeated to make three
    std::vector<Definition> definitions{};
  };

  struct alignas(64) Literal {
    std::byte chunk[kChunk * 8];
  };

  // Whether the program's results are one input, unchanged.
  [[nodiscard]] bool only_loads() const {
    return steps.empty() && loads.size() == 1 && literals.empty();
  }

  std::vector<Literal> literals;
  std::vector<Load> loads;  // load i has register i to itself, so a block can reuse the last one's
  std::vector<Step> steps;
  std::vector<int> results;
  int value_count = 0;
  int register_count = 0;
  int widest_value = 4;             // in bytes
  bool has_loaded_result = false;   // a result is an input, unchanged
  PerIsa<const ChainLoops*> chain;  // null if no step has links
};

// Made at the program's first use, and kept with it.
const Bytecode& bytecode_of(const Program& program);

// Bools are held as i32.
constexpr int value_size(DType type) { return type == DType::boolean ? 4 : size_of(type); }

// Fills a chunk with its first element.
void repeat_first(void* chunk, int element_size);

}  // namespace tadwise::cpu
