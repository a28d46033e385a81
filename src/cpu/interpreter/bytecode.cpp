// Assembles a program's bytecode. Consecutive float operators that have links become one chain, and
// every other operator becomes a step of its own. Registers are assigned last.
#include "cpu/interpreter/bytecode.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "cpu/interpreter/chain_builder.h"

namespace tadwise::cpu {
namespace {

// Without tail calls, as in a debug build, each link takes a stack frame.
constexpr size_t kLongestChain = 32;

class Assembler {
 public:
  Assembler(const Program& program, Bytecode& code)
      : program_(program), code_(code), nodes_(program.nodes), facts_(nodes_.size()) {}

  void run() {
    count_uses();
    load_bytes_as_floats();
    for (size_t index = 0; index < nodes_.size(); ++index) {
      code_.widest_value = std::max(code_.widest_value, size_of(nodes_[index].type));
      if (nodes_[index].op == Op::literal) facts_[index].value = add_literal(nodes_[index]);
    }
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].op == Op::load && facts_[index].uses > 0)
        add_load(nodes_[index], facts_[index]);
    }
    std::vector<int> chain;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (node.op == Op::load || node.op == Op::literal) continue;
      if (!is_chained(node) || chain.size() == kLongestChain) add_chain(std::exchange(chain, {}));
      if (is_chained(node)) {
        chain.push_back(index);
      } else {
        facts_[index].value = add_operator(node);
      }
    }
    add_chain(chain);
    for (const uint16_t result : program_.results) {
      code_.results.push_back(facts_[result].value);
      code_.has_loaded_result |= nodes_[result].op == Op::load;
    }
    assign_registers();
  }

 private:
  // What is known of a node.
  struct Facts {
    int value = -1;
    DType held_as{};  // the dtype in which a chain finds its value
    int uses = 0;
    int chained_uses = 0;
    bool feeds_primitive = false;
  };

  // Every instruction set has links for the same operators.
  static bool is_chained(const Node& node) {
    const LinkKind kind{LinkKind::Action::apply, LinkKind::Operand::accumulator, node.op,
                        node.type};
    return is_float(node.type) && node.op != Op::load &&
           kernels_for(Isa::baseline).chain(node.type).code_of(kind) != nullptr;
  }
  static std::span<const uint16_t> arguments_of(const Node& node) {
    return std::span(node.arguments).first(info_of(node.op).arity);
  }

  void count_uses() {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      facts_[index].held_as = nodes_[index].type;
      for (const uint16_t argument : arguments_of(nodes_[index])) {
        ++facts_[argument].uses;
        facts_[argument].chained_uses += is_chained(nodes_[index]) ? 1 : 0;
        facts_[argument].feeds_primitive |= !is_chained(nodes_[index]);
      }
    }
    for (const uint16_t result : program_.results) ++facts_[result].uses;
  }

  // Turns f32(load of u8) into one load, so that pixels do not become i32 on their way to f32.
  void load_bytes_as_floats() {
    for (Node& node : nodes_) {
      if (node.op != Op::cast || node.dtype != DType::f32 || node.type != DType::f32) continue;
      const Node& source = nodes_[node.arguments[0]];
      Facts& of_source = facts_[node.arguments[0]];
      if (source.op != Op::load || source.dtype != DType::u8 || of_source.uses != 1) continue;
      of_source.uses = 0;
      node = {Op::load, DType::f32, DType::u8, {}, {}, source.bits};
    }
  }

  int add_literal(const Node& node) {
    std::byte* chunk = code_.literals.emplace_back().chunk;
    std::memcpy(chunk, &node.bits, sizeof node.bits);
    repeat_first(chunk, value_size(node.type));
    return code_.value_count++;
  }

  static PerIsa<Conversion> conversions_to_values(const Node& node) {
    return PerIsa<Conversion>::from(
        [&](const Kernels& kernels) { return kernels.to_values(node.dtype, node.type); });
  }

  void add_load(const Node& node, Facts& facts) {
    const bool by_chain = facts.chained_uses == facts.uses && chain_converts(node.dtype, node.type);
    if (by_chain) facts.held_as = node.dtype;
    facts.value = code_.value_count++;
    code_.loads.push_back({static_cast<int>(node.bits), facts.value, node.dtype, node.type,
                           facts.chained_uses > 0, facts.feeds_primitive, by_chain,
                           conversions_to_values(node)});
  }

  int add_operator(const Node& node) {
    const auto given = arguments_of(node);
    const DType argument_type = nodes_[given.back()].type;
    std::vector<int> arguments(3, facts_[given[0]].value);
    for (size_t at = 1; at < given.size(); ++at) arguments[at] = facts_[given[at]].value;
    if (node.op != Op::cast) {
      const auto primitive = [&](const Kernels& kernels) {
        return kernels.primitive(node.op, argument_type);
      };
      return add_step({.primitive = PerIsa<Primitive>::from(primitive), .arguments = arguments});
    }
    // A cast converts to its dtype, and from there to the type that holds that dtype's values.
    code_.widest_value = std::max(code_.widest_value, size_of(node.dtype));
    const auto to_stored = [&](const Kernels& kernels) {
      return kernels.to_stored(argument_type, node.dtype);
    };
    const int stored =
        add_step({.convert = PerIsa<Conversion>::from(to_stored), .arguments = arguments});
    if (node.dtype == node.type && node.type != DType::boolean) return stored;
    return add_step(
        {.convert = conversions_to_values(node), .arguments = {stored, stored, stored}});
  }

  int add_step(Bytecode::Step step) {
    step.definitions = {{code_.value_count, 0}};
    code_.steps.push_back(std::move(step));
    return code_.value_count++;
  }

  // A call has one float type, so all its chains have that.
  void add_chain(const std::vector<int>& members) {
    if (members.empty()) return;
    const DType type = nodes_[members[0]].type;
    code_.chain = PerIsa<const ChainLoops*>::from(
        [&](const Kernels& kernels) { return &kernels.chain(type); });
    Bytecode::Step step{};
    std::vector<ChainBuilder::Member> described;
    std::vector<int> uses_within(nodes_.size());
    for (const int member : members) {
      for (const uint16_t argument : arguments_of(nodes_[member])) ++uses_within[argument];
    }
    for (const int member : members) {
      const auto given = arguments_of(nodes_[member]);
      const auto operand = [&](int node) -> ChainBuilder::Operand {
        if (node < members[0] || !is_chained(nodes_[node]))
          step.arguments.push_back(facts_[node].value);
        return {facts_[node].value, facts_[node].held_as};
      };
      facts_[member].value = code_.value_count++;
      described.push_back({nodes_[member].op, operand(given.front()), operand(given.back()),
                           facts_[member].value, uses_within[member] < facts_[member].uses});
    }
    const ChainBuilder builder(described);
    step.links = PerIsa<std::vector<Link>>::from(
        [&](const Kernels& kernels) { return builder.links(kernels.chain(type)); });
    for (const int value : builder.saved_values())
      step.definitions.push_back({value, 0, result_that_is_only_use_of(value)});
    code_.steps.push_back(std::move(step));
  }

  [[nodiscard]] int result_that_is_only_use_of(int value) const {
    for (int result = 0; result < std::ssize(program_.results); ++result) {
      const Facts& facts = facts_[program_.results[result]];
      if (facts.value == value && facts.uses == 1) return result;
    }
    return -1;
  }

  // A register is free again after its value's last use, so a step never writes one that it reads.
  void assign_registers() {
    std::vector<int> uses_left(code_.value_count);
    for (const Bytecode::Step& step : code_.steps) {
      for (const int argument : step.arguments) ++uses_left[argument];
    }
    for (const int result : code_.results) ++uses_left[result];

    code_.register_count = static_cast<int>(code_.loads.size());
    std::vector<int> register_of(code_.value_count, -1);
    std::vector<int> free_registers;
    for (Bytecode::Step& step : code_.steps) {
      for (Bytecode::Definition& made : step.definitions) {
        if (free_registers.empty()) free_registers.push_back(code_.register_count++);
        made.register_number = register_of[made.value] = free_registers.back();
        free_registers.pop_back();
      }
      for (const Bytecode::Definition& made : step.definitions) {
        if (uses_left[made.value] == 0) free_registers.push_back(made.register_number);
      }
      for (const int argument : step.arguments) {
        if (--uses_left[argument] == 0 && register_of[argument] >= 0) {
          free_registers.push_back(register_of[argument]);
        }
      }
    }
  }

  const Program& program_;
  Bytecode& code_;
  std::vector<Node> nodes_;
  std::vector<Facts> facts_;
};

template <class T>
void repeat_first_as(void* chunk) {
  T* elements = static_cast<T*>(chunk);
  T first;
  std::memcpy(&first, chunk, sizeof first);
  for (int index = 1; index < kChunk; ++index) std::memcpy(elements + index, &first, sizeof first);
}

}  // namespace

const Bytecode& bytecode_of(const Program& program) {
  return program.for_cpu.get<Bytecode>([&] {
    auto code = std::make_unique<Bytecode>();
    Assembler(program, *code).run();
    return code;
  });
}

void repeat_first(void* chunk, int element_size) {
  if (element_size == 4) return repeat_first_as<uint32_t>(chunk);
  if (element_size == 8) return repeat_first_as<uint64_t>(chunk);
  return element_size == 2 ? repeat_first_as<uint16_t>(chunk) : repeat_first_as<uint8_t>(chunk);
}

}  // namespace tadwise::cpu
