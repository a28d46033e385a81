#include "ir/program_builder.h"

#include <bit>

#include "core/hash.h"
#include "core/layout.h"
#include "core/lazy.h"

namespace tadwise {
namespace {

// Naming every field here makes the compiler refuse a Node with a field that the hash leaves out.
// Two different programs would then share a kernel.
void add_to_hash(Hash& hash, const Node& node) {
  const auto& [op, type, dtype, reducer, arguments, bits] = node;
  hash.add(static_cast<uint64_t>(op)).add(static_cast<uint64_t>(type));
  hash.add(static_cast<uint64_t>(dtype)).add(static_cast<uint64_t>(reducer)).add(bits);
  for (const uint16_t argument : arguments) hash.add(argument);
}

void find_index_slots(Program& program) {
  std::vector<uint64_t> slots_of_node;
  for (const Node& node : program.nodes) {
    uint64_t slots = 0;
    for (int at = 0; at < info_of(node.op).arity; ++at) slots |= slots_of_node[node.arguments[at]];
    const bool has_slot = (node.op == Op::load || node.op == Op::gather) && node.bits < kMaxSlots;
    if (has_slot && node.op == Op::gather) {
      program.index_slots.resize(kMaxSlots);
      program.index_slots[node.bits] = slots;
    }
    if (has_slot) slots |= uint64_t{1} << node.bits;
    slots_of_node.push_back(slots);
    program.loaded_slots |= slots;
  }
}

}  // namespace

int ProgramBuilder::add(const Node& node) {
  const auto [entry, is_new] = known_.try_emplace(node, static_cast<int>(nodes_.size()));
  if (is_new) nodes_.push_back(node);
  return entry->second;
}

int ProgramBuilder::load(int slot, DType dtype, DType type) {
  return add({Op::load, type, dtype, {}, {}, static_cast<uint64_t>(slot)});
}

int ProgramBuilder::literal(uint64_t bits, DType type) {
  return add({Op::literal, type, type, {}, {}, size_of(type) == 8 ? bits : bits & 0xFFFFFFFF});
}

int ProgramBuilder::real(double value, DType type) {
  return literal(type == DType::f64 ? std::bit_cast<uint64_t>(value)
                                    : std::bit_cast<uint32_t>(static_cast<float>(value)),
                 type);
}

int ProgramBuilder::gather(int slot, DType dtype, DType type, int index) {
  return add(
      {Op::gather, type, dtype, {}, {static_cast<uint16_t>(index)}, static_cast<uint64_t>(slot)});
}

int ProgramBuilder::collect(Op op, ReduceOp reducer, DType type, int argument, uint64_t axes) {
  return add({op, type, type, reducer, {static_cast<uint16_t>(argument)}, axes});
}

int ProgramBuilder::copy(Node node, std::span<const int> renumbered) {
  for (int at = 0; at < info_of(node.op).arity; ++at)
    node.arguments[at] = static_cast<uint16_t>(renumbered[node.arguments[at]]);
  return add(node);
}

int ProgramBuilder::cast(int argument, DType dtype, DType type) {
  if (nodes_[argument].type == dtype && dtype == type) return argument;
  return add({Op::cast, type, dtype, {}, {static_cast<uint16_t>(argument)}, 0});
}

int ProgramBuilder::apply(Op op, DType type, int first, int second, int third) {
  const auto index = [](int node) { return static_cast<uint16_t>(node); };
  return add({op, type, type, {}, {index(first), index(second), index(third)}, 0});
}

void ProgramBuilder::finish(const std::vector<int>& results, Program& program) const {
  std::vector<bool> is_live(nodes_.size());
  for (const int result : results) is_live[result] = true;
  for (auto index = std::ssize(nodes_) - 1; index >= 0; --index) {
    for (int at = 0; is_live[index] && at < info_of(nodes_[index].op).arity; ++at) {
      is_live[nodes_[index].arguments[at]] = true;
    }
  }

  Hash hash;
  std::vector<uint16_t> renumbered(nodes_.size());
  for (size_t index = 0; index < nodes_.size(); ++index) {
    if (!is_live[index]) continue;
    Node node = nodes_[index];
    const OperatorInfo& info = info_of(node.op);
    for (int at = 0; at < info.arity; ++at) node.arguments[at] = renumbered[node.arguments[at]];
    renumbered[index] = static_cast<uint16_t>(program.nodes.size());
    program.nodes.push_back(node);
    program.cost += cost_of(node);
    add_to_hash(hash, node);
  }
  find_index_slots(program);
  for (const int result : results) {
    program.results.push_back(renumbered[result]);
    hash.add(renumbered[result]);
  }
  program.fingerprint = hash.add(results.size()).add(program.row_slots).digest();
}

std::unique_ptr<Program> copy_of(const Program& program) {
  // The binding does not compile if a program gains a field that is not named here.
  const auto& [nodes, results, row_slots, fingerprint, loaded_slots, index_slots, cost, for_cpu,
               for_gpu] = program;
  return std::unique_ptr<Program>(
      new Program{nodes, results, row_slots, fingerprint, loaded_slots, index_slots, cost, {}, {}});
}

DType exact_type_for(DType dtype) {
  if (dtype == DType::u32) return DType::i64;
  if (dtype == DType::boolean || size_of(dtype) == 8) return dtype;
  return is_float(dtype) ? DType::f32 : DType::i32;
}

const Program& identity_program(DType dtype) {
  static constinit Lazy<Program> programs[kDTypeCount];
  return programs[static_cast<size_t>(dtype)].get([&] {
    auto program = std::make_unique<Program>();
    ProgramBuilder builder;
    builder.finish({builder.load(0, dtype, exact_type_for(dtype))}, *program);
    return program;
  });
}

}  // namespace tadwise
