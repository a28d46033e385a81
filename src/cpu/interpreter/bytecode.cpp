// Assembles a program's bytecode. Float operators that have links are collected into a chain, and
// every other operator becomes a step of its own. Such a step goes before the chain that is being
// collected, which can then go on growing. But if the step needs one of the chain's values, the
// chain ends first. Registers are assigned last.
#include "cpu/interpreter/bytecode.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "core/memo.h"
#include "cpu/interpreter/chain_builder.h"
#include "cpu/interpreter/narrow_lanes.h"

namespace tadwise::cpu {
namespace {

class Assembler {
 public:
  Assembler(const Program& program, std::vector<Node> nodes, Broadcasts broadcasts, Bytecode& code)
      : program_(program),
        code_(code),
        nodes_(std::move(nodes)),
        facts_(nodes_.size()),
        spans_(spans_of(program, broadcasts)) {
    code.hoisted_slots = broadcasts.across_blocks;
  }

  void run() {
    skip_casts_of_sign();
    count_uses();
    load_bytes_as_floats();
    for (size_t index = 0; index < nodes_.size(); ++index) {
      code_.widest_value = std::max(code_.widest_value, size_of(nodes_[index].type));
      if (nodes_[index].op == Op::literal) facts_[index].value = add_literal(nodes_[index]);
    }
    for (size_t index = 0; index < nodes_.size(); ++index) {
      if (nodes_[index].op == Op::load && facts_[index].uses > 0)
        code_.loads.push_back(describe_load(nodes_[index], facts_[index]));
    }
    // Nodes are added in order of their span, so that each chain has nodes of only one span. A
    // node's span includes those of its arguments, so the arguments still come before it.
    for (int span = 0; span <= kEverywhere; ++span) {
      if (span == kBetweenBlocks) code_.hoisted_steps = static_cast<int>(code_.steps.size());
      for (int index = 0; index < std::ssize(nodes_); ++index) {
        if (spans_[index] == span && !arguments_of(nodes_[index]).empty() && facts_[index].uses > 0)
          add_node(index);
      }
      end_chain();
    }
    for (const uint16_t result : program_.results) {
      const Node& node = nodes_[result];
      const bool reads = node.op == Op::load || node.op == Op::gather;
      code_.results.push_back({facts_[result].value, node.type, reads ? node.dtype : node.type});
    }
    note_results();
    note_later_reads();
    assign_registers();
  }

 private:
  using Step = Bytecode::Step;

  // What is known of a node.
  struct Facts {
    int value = -1;
    DType held_as{};  // the dtype in which a chain finds its value
    int uses = 0;
    int converting_uses = 0;  // by links that can convert their operand
    bool feeds_chain = false;
    bool feeds_primitive = false;
    bool is_result = false;
  };

  // Every instruction set has links for the same operators.
  [[nodiscard]] bool is_chained(const Node& node) const {
    if (!is_float(node.type) || node.op == Op::load) return false;
    if (node.op == Op::cast && nodes_[node.arguments[0]].type != node.type) return false;
    const LinkKind kind{LinkKind::Action::apply_to_self, node.op, node.dtype};
    return kernels_for(Isa::baseline).chain(node.type).variants_of(kind) != nullptr;
  }
  [[nodiscard]] bool is_in_chain(int node) const {
    return std::ranges::find(chain_, node) != chain_.end();
  }

  // A cast between i64 and u64 keeps the bits. Gathers and random numbers do not look at the sign,
  // so they take the value from before it. The cast is then dead, unless something else needs it.
  void skip_casts_of_sign() {
    const auto is_wide_integer = [](DType type) {
      return type == DType::i64 || type == DType::u64;
    };
    for (Node& node : nodes_) {
      if (node.op != Op::uniform && node.op != Op::gather) continue;
      for (int at = 0; at < info_of(node.op).arity; ++at) {
        const Node& cast = nodes_[node.arguments[at]];
        if (cast.op == Op::cast && is_wide_integer(cast.dtype) &&
            is_wide_integer(nodes_[cast.arguments[0]].type))
          node.arguments[at] = cast.arguments[0];
      }
    }
  }

  void count_uses() {
    for (size_t index = 0; index < nodes_.size(); ++index) {
      facts_[index].held_as = nodes_[index].type;
      const bool is_link = is_chained(nodes_[index]);
      const auto arguments = arguments_of(nodes_[index]);
      for (size_t at = 0; at < arguments.size(); ++at) {
        Facts& facts = facts_[arguments[at]];
        ++facts.uses;
        facts.converting_uses += is_link && (at == 0 || nodes_[index].op != Op::fma) ? 1 : 0;
        (is_link ? facts.feeds_chain : facts.feeds_primitive) = true;
      }
    }
    for (const uint16_t result : program_.results) {
      ++facts_[result].uses;
      facts_[result].is_result = true;
    }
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

  int add_value(int size) {
    code_.value_sizes.push_back(size);
    return static_cast<int>(code_.value_sizes.size()) - 1;
  }

  int add_literal(const Node& node) {
    std::byte* chunk = code_.literals.emplace_back().chunk;
    std::memcpy(chunk, &node.bits, sizeof node.bits);
    repeat_first(chunk, value_size(node.type));
    return add_value(value_size(node.type));
  }

  static PerIsa<Conversion> conversions_to_values(const Node& node) {
    return PerIsa<Conversion>::from(
        [&](const Kernels& kernels) { return kernels.to_values(node.dtype, node.type); });
  }

  // For a load or a gather.
  Bytecode::Load describe_load(const Node& node, Facts& facts) {
    const bool by_chain =
        facts.converting_uses == facts.uses && chain_converts(node.dtype, node.type);
    const bool is_value_already =
        node.bits >= kFirstKeptSlot || (node.dtype == node.type && node.type != DType::boolean);
    if (by_chain) facts.held_as = node.dtype;
    facts.value = add_value(value_size(facts.held_as));
    return {.slot = static_cast<int>(node.bits),
            .value = facts.value,
            .dtype = node.dtype,
            .type = node.type,
            .feeds_chain = facts.feeds_chain,
            .feeds_primitive = facts.feeds_primitive,
            .is_result = facts.is_result,
            .converts = !by_chain && !is_value_already,
            .convert = conversions_to_values(node)};
  }

  void add_node(int index) {
    const Node& node = nodes_[index];
    if (is_chained(node)) {
      if (!chain_.empty() &&
          (chain_.size() == kLongestChain || nodes_[chain_[0]].type != node.type))
        end_chain();
      return chain_.push_back(index);
    }
    if (std::ranges::any_of(arguments_of(node),
                            [&](int argument) { return is_in_chain(argument); }))
      end_chain();
    if (node.op == Op::gather) return add_gather(node, facts_[index]);
    facts_[index].value = add_operator(node);
  }

  void add_gather(const Node& node, Facts& facts) {
    const Bytecode::Load table = describe_load(node, facts);
    code_.has_gather = true;
    code_.steps.push_back({.kind = Step::Kind::gather,
                           .table = table,
                           .arguments = {facts_[node.arguments[0]].value},
                           .definitions = {{table.value}}});
  }

  int add_operator(const Node& node) {
    const auto given = arguments_of(node);
    const DType argument_type = nodes_[given.back()].type;
    std::vector<int> arguments(3, facts_[given[0]].value);
    for (size_t at = 1; at < given.size(); ++at) arguments[at] = facts_[given[at]].value;
    if (node.op != Op::cast) {
      const auto primitive = PerIsa<Primitive>::from(
          [&](const Kernels& kernels) { return kernels.primitive(node.op, argument_type); });
      return add_step(
          {.kind = Step::Kind::primitive, .primitive = primitive, .arguments = arguments},
          value_size(node.type));
    }
    // A cast converts to its dtype, and from there to the type that holds that dtype's values.
    code_.widest_value = std::max(code_.widest_value, size_of(node.dtype));
    const auto to_stored = PerIsa<Conversion>::from(
        [&](const Kernels& kernels) { return kernels.to_stored(argument_type, node.dtype); });
    const int stored =
        add_step({.kind = Step::Kind::conversion, .convert = to_stored, .arguments = arguments},
                 size_of(node.dtype));
    if (node.dtype == node.type && node.type != DType::boolean) return stored;
    return add_step({.kind = Step::Kind::conversion,
                     .convert = conversions_to_values(node),
                     .arguments = {stored, stored, stored}},
                    value_size(node.type));
  }

  int add_step(Step step, int size) {
    const int value = add_value(size);
    step.definitions = {{value}};
    code_.steps.push_back(std::move(step));
    return value;
  }

  // Adds scaled_exp(x, shift, factor) to a chain as x - shift, the exponential of that, and a
  // multiplication by the factor unless that is the literal 1.
  void add_scaled_exp(std::vector<ChainBuilder::Member>& members, const ChainBuilder::Member& whole,
                      const Node& factor) {
    const DType type = factor.type;
    const auto add = [&](Op op, std::vector<ChainBuilder::Operand> operands) {
      members.push_back({op, type, std::move(operands), add_value(size_of(type)), false});
      return ChainBuilder::Operand{members.back().value, type};
    };
    const uint64_t one =
        type == DType::f64 ? std::bit_cast<uint64_t>(1.0) : std::bit_cast<uint32_t>(1.0F);
    const auto power =
        add(Op::scaled_exp, {add(Op::subtract, {whole.operands[0], whole.operands[1]})});
    if (factor.op != Op::literal || factor.bits != one)
      add(Op::multiply, {power, whole.operands[2]});
    members.back().value = whole.value;
    members.back().is_needed_outside = whole.is_needed_outside;
  }

  // Turns the nodes that have been collected in `chain_` into one step.
  void end_chain() {
    if (chain_.empty()) return;
    const DType type = nodes_[chain_[0]].type;
    Step step{Step::Kind::chain};
    std::vector<ChainBuilder::Member> members;
    std::vector<int> uses_within(nodes_.size());
    for (const int member : chain_) {
      for (const uint16_t argument : arguments_of(nodes_[member])) ++uses_within[argument];
    }
    for (const int member : chain_) {
      const Node& node = nodes_[member];
      std::vector<ChainBuilder::Operand> operands;
      for (const uint16_t argument : arguments_of(node)) {
        if (!is_in_chain(argument)) step.arguments.push_back(facts_[argument].value);
        operands.push_back({facts_[argument].value, facts_[argument].held_as});
      }
      facts_[member].value = add_value(size_of(type));
      const ChainBuilder::Member whole{node.op, node.dtype, operands, facts_[member].value,
                                       uses_within[member] < facts_[member].uses};
      node.op == Op::scaled_exp ? add_scaled_exp(members, whole, nodes_[node.arguments[2]])
                                : members.push_back(whole);
    }
    const ChainBuilder builder(members, type);
    step.chain = PerIsa<const ChainLoops*>::from(
        [&](const Kernels& kernels) { return &kernels.chain(type); });
    step.links = PerIsa<std::vector<Link>>::from(
        [&](const Kernels& kernels) { return builder.links(kernels.chain(type)); });
    // A group of f32 has more elements than one of f64.
    if (type == DType::f32 || code_.largest_group[Isa::baseline] == 0) {
      code_.largest_group =
          PerIsa<int>::from([&](const Kernels& kernels) { return kernels.chain(type).group; });
    }
    for (const int value : builder.saved_values()) step.definitions.push_back({value});
    code_.steps.push_back(std::move(step));
    chain_.clear();
  }

  void note_results() {
    for (Step& step : code_.steps) {
      for (Bytecode::Definition& made : step.definitions) {
        const auto found = std::ranges::find(code_.results, made.value, &Bytecode::Result::value);
        if (found == code_.results.end()) continue;
        made.result = static_cast<int>(found - code_.results.begin());
        made.is_only_use = facts_[program_.results[made.result]].uses == 1;
      }
    }
  }

  // Goes backwards through the steps and their links, which every instruction set has in one order.
  void note_later_reads() {
    uint64_t slots = 0;
    const auto note_read = [&](int value) {
      const auto load = std::ranges::find(code_.loads, value, &Bytecode::Load::value);
      if (load != code_.loads.end() && load->slot < kFirstKeptSlot)
        slots |= uint64_t{1} << load->slot;
    };
    for (const Bytecode::Result& result : code_.results) note_read(result.value);
    for (auto step = code_.steps.rbegin(); step != code_.steps.rend(); ++step) {
      const std::vector<Link>& links = step->links[Isa::baseline];
      for (auto link = links.rbegin(); link != links.rend(); ++link) {
        const auto made =
            std::ranges::find(step->definitions, link->operand, &Bytecode::Definition::value);
        if (made != step->definitions.end()) made->slots_read_later = slots;
        note_read(link->operand);
      }
      std::ranges::for_each(step->arguments, note_read);
    }
  }

  // A register is free again after its value's last use, so a step never writes one that it reads.
  // Results and hoisted values keep theirs.
  void assign_registers() {
    std::vector<int> uses_left(code_.value_sizes.size());
    for (const Step& step : code_.steps) {
      for (const int argument : step.arguments) ++uses_left[argument];
    }
    for (const Step& step : std::span(code_.steps).first(code_.hoisted_steps)) {
      for (const Bytecode::Definition& made : step.definitions) ++uses_left[made.value];
    }
    for (const Bytecode::Result& result : code_.results) ++uses_left[result.value];

    code_.register_count = static_cast<int>(code_.loads.size());
    std::vector<int> register_of(code_.value_sizes.size(), -1);
    std::vector<int> free_registers;
    for (Step& step : code_.steps) {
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
  std::vector<int> spans_;
  std::vector<int> chain_;  // the nodes that the next chain has so far
};

struct Bytecodes final : Lowered {
  using Variants = Memo<Broadcasts, std::unique_ptr<Bytecode>, 16>;

  explicit Bytecodes(const Program& program) : plain(program) {
    if (plain.steps.empty()) return;
    if (auto nodes = in_narrow_lanes(program))
      narrow = std::make_unique<Bytecode>(program, *std::move(nodes));
  }

  Bytecode plain;
  std::unique_ptr<Bytecode> narrow;
  Variants variants;  // null where the plain one serves
};

const Bytecodes& bytecodes_of(const Program& program) {
  return program.for_cpu.get<Bytecodes>([&] { return std::make_unique<Bytecodes>(program); });
}

template <class T>
void repeat_first_as(void* chunk) {
  T* elements = static_cast<T*>(chunk);
  T first;
  std::memcpy(&first, chunk, sizeof first);
  for (int index = 1; index < kChunk; ++index) std::memcpy(elements + index, &first, sizeof first);
}

}  // namespace

Bytecode::Bytecode(const Program& program, Broadcasts broadcasts) {
  Assembler(program, program.nodes, broadcasts, *this).run();
}

Bytecode::Bytecode(const Program& program, std::vector<Node> narrow_nodes)
    : has_narrow_lanes(true) {
  Assembler(program, std::move(narrow_nodes), {}, *this).run();
}

const Bytecode& bytecode_of(const Program& program) { return bytecodes_of(program).plain; }

const Bytecode* narrow_bytecode_of(const Program& program) {
  return bytecodes_of(program).narrow.get();
}

const Bytecode& bytecode_of(const Program& program, Broadcasts broadcasts) {
  // An extra chain costs about this much for each element if the rows are short, so a variant must
  // save at least as much. The units are those of OperatorInfo::cost.
  constexpr int kLeastSavedCost = 4;
  const Bytecodes& known = bytecodes_of(program);
  std::unique_ptr<Bytecodes::Variants::Entry> uncached;
  const auto& variant =
      known.variants.get(broadcasts, uncached, [&](std::unique_ptr<Bytecode>& made) {
        if (cost_of_broadcast_operators(program, broadcasts) >= kLeastSavedCost)
          made = std::make_unique<Bytecode>(program, broadcasts);
      });
  return uncached == nullptr && variant != nullptr ? *variant : known.plain;
}

void repeat_first(void* chunk, int element_size) {
  if (element_size == 4) return repeat_first_as<uint32_t>(chunk);
  if (element_size == 8) return repeat_first_as<uint64_t>(chunk);
  return element_size == 2 ? repeat_first_as<uint16_t>(chunk) : repeat_first_as<uint8_t>(chunk);
}

}  // namespace tadwise::cpu
