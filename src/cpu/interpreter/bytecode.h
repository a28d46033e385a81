// A program as the block interpreter runs it: loads, and then steps between registers. A register
// is a buffer that holds one value for each element of a block.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/layout.h"
#include "cpu/interpreter/broadcasts.h"
#include "cpu/runtime/isa.h"
#include "ir/program.h"

namespace tadwise::cpu {

// A load from this slot, or from a later one, reads a value that an earlier stage has kept.
inline constexpr int kFirstKeptSlot = kMaxSlots;

// Values are numbered: the literals first, and then those that loads and steps make.
struct Bytecode {
  struct Load {
    int slot;
    int value;
    DType dtype;  // as stored
    DType type;   // of its values
    // These three say what reads the value, which decides whether it can be read in place. Every
    // step other than a chain counts as a primitive here.
    bool feeds_chain;
    bool feeds_primitive;
    bool is_result;
    bool converts;  // if not, its register holds it as `dtype`, which a chain may then convert
    PerIsa<Conversion> convert;
  };

  // A value that a step makes, and where it goes.
  struct Definition {
    int value;
    int register_number = 0;
    int result = -1;           // the first result that it is, if any
    bool is_only_use = false;  // nothing but that result uses it
    // For a chain's result, a bit for each input whose load is still needed after it is saved.
    uint64_t slots_read_later = 0;
  };

  // A step is a chain, a gather, a primitive or a conversion.
  struct Step {
    enum class Kind : uint8_t { chain, gather, primitive, conversion } kind;
    PerIsa<const ChainLoops*> chain{};
    PerIsa<std::vector<Link>> links{};
    Load table{};  // of a gather
    PerIsa<Primitive> primitive{};
    PerIsa<Conversion> convert{};
    // For a primitive or a conversion, the first is repeated to make three.
    std::vector<int> arguments{};
    std::vector<Definition> definitions{};
  };

  struct Result {
    int value;
    DType type;
    DType stored_as;  // for a load or a gather, its dtype; otherwise `type`
  };

  struct alignas(64) Literal {
    std::byte chunk[kChunk * 8];
  };

  // Operators that depend only on the inputs in `broadcasts` are put in chains of their own, so
  // that they are not computed again for every element of a block, or for every block.
  explicit Bytecode(const Program& program, Broadcasts broadcasts = {});
  // For the nodes that `in_narrow_lanes` gives.
  Bytecode(const Program& program, std::vector<Node> narrow_nodes);

  // Whether the program's results are one input, unchanged.
  [[nodiscard]] bool only_loads() const {
    return steps.empty() && loads.size() == 1 && literals.empty();
  }

  // How many elements a block may have, given how many are wanted. A program with many registers
  // gets small blocks, so that its registers still fit in the cache.
  [[nodiscard]] int block_capacity(int wanted) const {
    constexpr int kManyRegisters = 32;
    constexpr int kSmallBlock = 256;
    return register_count > kManyRegisters && wanted > kSmallBlock ? kSmallBlock : wanted;
  }

  std::vector<Literal> literals;
  std::vector<Load> loads;  // load i has register i to itself, so a block can reuse the last one's
  std::vector<Step> steps;
  std::vector<Result> results;
  std::vector<int> value_sizes;  // in bytes, for each value
  // The first steps are *hoisted*: they depend only on the inputs in `hoisted_slots`, and their
  // values last until one of those is loaded again.
  int hoisted_steps = 0;
  uint64_t hoisted_slots = 0;
  int register_count = 0;
  int widest_value = 4;  // in bytes
  bool has_gather = false;
  bool has_narrow_lanes = false;
  PerIsa<int> largest_group;  // of its chains, or 0 if it has none
};

// Made at the program's first use, and kept with it.
const Bytecode& bytecode_of(const Program& program);
// The bytecode for blocks with these broadcast inputs. If enough arithmetic depends only on those
// inputs, it is a variant that does that arithmetic in chains of its own. Otherwise it is the
// program's plain bytecode.
const Bytecode& bytecode_of(const Program& program, Broadcasts broadcasts);
// The bytecode that computes in narrow lanes (narrow_lanes.h), or null if the program has none.
const Bytecode* narrow_bytecode_of(const Program& program);

// Bools are held as i32.
constexpr int value_size(DType type) { return type == DType::boolean ? 4 : size_of(type); }

// Fills a chunk with its first element.
void repeat_first(void* chunk, int element_size);

}  // namespace tadwise::cpu
