#include "cpu/bytecode.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace tadwise::cpu {
namespace {

template <class Choose>
auto for_each_isa(const Choose& choose) {
  std::array<decltype(choose(std::declval<Kernels>())), kIsaCount> functions{};
  for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) {
    functions[isa] = choose(kernels_for(static_cast<Isa>(isa)));
  }
  return functions;
}

class Assembler {
 public:
  Assembler(const Program& program, Bytecode& code)
      : program_(program), code_(code), value_of_(program.nodes.size()) {}

  void run() {
    for (size_t index = 0; index < program_.nodes.size(); ++index) {
      if (program_.nodes[index].op == Op::literal)
        value_of_[index] = add_literal(program_.nodes[index]);
    }
    for (size_t index = 0; index < program_.nodes.size(); ++index) {
      const Node& node = program_.nodes[index];
      code_.widest_value = std::max(code_.widest_value, size_of(node.type));
      if (node.op != Op::literal) value_of_[index] = add(node);
    }
    for (const uint16_t result : program_.results) {
      code_.results.push_back(value_of_[result]);
      code_.has_loaded_result |= program_.nodes[result].op == Op::load;
    }
    assign_registers();
  }

 private:
  int add_literal(const Node& node) {
    std::byte* chunk = code_.literals.emplace_back().chunk;
    std::memcpy(chunk, &node.bits, sizeof node.bits);
    repeat_first(chunk, value_size(node.type));
    return code_.value_count++;
  }

  int add(const Node& node) {
    const auto to_values = [&](const Kernels& kernels) {
      return kernels.to_values(node.dtype, node.type);
    };
    if (node.op == Op::load) {
      code_.loads.push_back({static_cast<int>(node.bits), code_.value_count, node.dtype, node.type,
                             for_each_isa(to_values)});
      return code_.value_count++;
    }
    const int arity = info_of(node.op).arity;
    const DType argument_type = program_.nodes[node.arguments[arity - 1]].type;
    std::array<int, 3> arguments{};
    for (int at = 0; at < 3; ++at) arguments[at] = value_of_[node.arguments[at < arity ? at : 0]];
    if (node.op != Op::cast) {
      const auto primitive = [&](const Kernels& kernels) {
        return kernels.primitive(node.op, argument_type);
      };
      return add_step({for_each_isa(primitive), {}, arguments, 0, 0});
    }
    code_.widest_value = std::max(code_.widest_value, size_of(node.dtype));
    const auto to_stored = [&](const Kernels& kernels) {
      return kernels.to_stored(argument_type, node.dtype);
    };
    const int stored = add_step({{}, for_each_isa(to_stored), arguments, 0, 0});
    if (node.dtype == node.type && node.type != DType::boolean) return stored;
    return add_step({{}, for_each_isa(to_values), {stored, stored, stored}, 0, 0});
  }

  int add_step(Bytecode::Step step) {
    step.value = code_.value_count++;
    code_.steps.push_back(step);
    return step.value;
  }

  // A step never writes a register that it reads.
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
      if (free_registers.empty()) free_registers.push_back(code_.register_count++);
      step.target_register = register_of[step.value] = free_registers.back();
      free_registers.pop_back();
      for (const int argument : step.arguments) {
        if (--uses_left[argument] == 0 && register_of[argument] >= 0) {
          free_registers.push_back(register_of[argument]);
        }
      }
    }
  }

  const Program& program_;
  Bytecode& code_;
  std::vector<int> value_of_;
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
  const Lowered* existing = program.lowered.load(std::memory_order_acquire);
  if (existing == nullptr) {
    auto code = std::make_unique<Bytecode>();
    Assembler(program, *code).run();
    if (program.lowered.compare_exchange_strong(existing, code.get())) existing = code.release();
  }
  return static_cast<const Bytecode&>(*existing);
}

void repeat_first(void* chunk, int element_size) {
  if (element_size == 4) return repeat_first_as<uint32_t>(chunk);
  if (element_size == 8) return repeat_first_as<uint64_t>(chunk);
  return element_size == 2 ? repeat_first_as<uint16_t>(chunk) : repeat_first_as<uint8_t>(chunk);
}

}  // namespace tadwise::cpu
