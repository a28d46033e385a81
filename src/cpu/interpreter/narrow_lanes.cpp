#include "cpu/interpreter/narrow_lanes.h"

#include <algorithm>

#include "cpu/interpreter/bytecode.h"

namespace tadwise::cpu {
namespace {

// What a node's narrow lanes hold of its value. Each is worse than the one before it.
enum class Holds : uint8_t { all, low_bits, nothing };

bool fits(int32_t value, DType dtype) {
  const int bits = 8 * size_of(dtype);
  const int32_t lowest = is_signed(dtype) ? -(1 << (bits - 1)) : 0;
  return value >= lowest && value < lowest + (1 << bits);
}

// `earlier` is for the nodes before this one.
Holds holding_of(const Program& program, const Node& node, DType lanes,
                 const std::vector<Holds>& earlier) {
  if (node.type != DType::i32 && node.type != DType::boolean) return Holds::nothing;
  Holds worst = Holds::all;
  for (const uint16_t argument : arguments_of(node)) worst = std::max(worst, earlier[argument]);
  const Holds if_exact = worst == Holds::all ? Holds::all : Holds::nothing;
  switch (node.op) {
    case Op::load: return node.dtype == lanes ? Holds::all : Holds::nothing;
    case Op::literal:
      return fits(static_cast<int32_t>(node.bits), lanes) ? Holds::all : Holds::low_bits;
    case Op::cast:
      return node.dtype == lanes && worst != Holds::nothing ? Holds::all : Holds::nothing;
    case Op::add:
    case Op::subtract:
    case Op::multiply: return std::max(worst, Holds::low_bits);
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor:
    case Op::where: return worst;
    case Op::min:
    case Op::max:
    case Op::less:
    case Op::less_equal:
    case Op::greater:
    case Op::greater_equal:
    case Op::equal:
    case Op::not_equal: return if_exact;
    case Op::shift_left:
    case Op::shift_right: {
      const Node& count = program.nodes[node.arguments[1]];
      if (count.op != Op::literal || static_cast<uint32_t>(count.bits) >= 8U * size_of(lanes))
        return Holds::nothing;
      return node.op == Op::shift_left ? std::max(worst, Holds::low_bits) : if_exact;
    }
    case Op::floor_divide:
    case Op::modulo: {
      const Node& divisor = program.nodes[node.arguments[1]];
      const bool has_loop = divisor.op == Op::literal && static_cast<int32_t>(divisor.bits) >= 2 &&
                            lanes != DType::u16;
      return has_loop ? if_exact : Holds::nothing;
    }
    default: return Holds::nothing;
  }
}

}  // namespace

std::optional<std::vector<Node>> in_narrow_lanes(const Program& program) {
  const auto load = std::ranges::find(program.nodes, Op::load, &Node::op);
  if (load == program.nodes.end() || !is_integer(load->dtype) || size_of(load->dtype) > 2)
    return std::nullopt;
  const DType lanes = load->dtype;
  std::vector<Holds> holds;
  std::vector<Node> nodes;
  for (const Node& node : program.nodes) {
    holds.push_back(holding_of(program, node, lanes, holds));
    if (holds.back() == Holds::nothing) return std::nullopt;
    Node& narrow = nodes.emplace_back(node);
    narrow.type = narrow.dtype = lanes;
    // A cast to the lanes' dtype leaves their bits as they are, as x | x does.
    if (node.op == Op::cast)
      narrow = {Op::bit_or, lanes, lanes, {}, {node.arguments[0], node.arguments[0]}, 0};
  }
  return nodes;
}

}  // namespace tadwise::cpu
