#include "cpu/interpreter/chain_builder.h"

#include <algorithm>

namespace tadwise::cpu {
namespace {

using Action = LinkKind::Action;

bool is_among(int value, std::span<const ChainBuilder::Operand> operands) {
  return std::ranges::find(operands, value, &ChainBuilder::Operand::value) != operands.end();
}

bool is_used(int value, std::span<const ChainBuilder::Member> members) {
  return std::ranges::any_of(members, [value](const ChainBuilder::Member& member) {
    return is_among(value, member.operands);
  });
}

// Whether the members need the value to be saved. The first of them finds it in the accumulator,
// which serves unless it is the second or third of three operands.
bool is_needed_in_memory(int value, std::span<const ChainBuilder::Member> members) {
  if (members.empty()) return false;
  const std::span operands(members.front().operands);
  return is_used(value, members.subspan(1)) ||
         (operands.size() == 3 && is_among(value, operands.subspan(1)));
}

}  // namespace

ChainBuilder::ChainBuilder(std::span<const Member> members, DType type) : type_(type) {
  temporaries_.fill(kNone);
  while (!members.empty()) {
    const size_t taken = starts_with_added_product(members) ? 2 : 1;
    taken == 2 ? add_product(Action::add_product, members[0]) : apply(members[0]);
    accumulator_ = members[taken - 1].value;
    save(members[taken - 1], members.subspan(taken));
    members = members.subspan(taken);
  }
  links_.push_back({nullptr, {Action::end, {}, {}}, Link::kNoOperand});
}

std::vector<Link> ChainBuilder::links(const ChainLoops& loops) const {
  std::vector<Link> made = links_;
  for (Link& link : made) link.variants = loops.variants_of(link.kind);
  return made;
}

bool ChainBuilder::is_product_of_others(const Member& member) const {
  return member.op == Op::multiply &&
         std::ranges::all_of(member.operands, [&](const Operand& factor) {
           return factor.dtype == type_ && factor.value != accumulator_;
         });
}

bool ChainBuilder::starts_with_added_product(std::span<const Member> members) const {
  if (members.size() < 2 || !is_product_of_others(members[0]) || members[1].op != Op::add)
    return false;
  const int product = members[0].value;
  return is_among(accumulator_, members[1].operands) && is_among(product, members[1].operands) &&
         !members[0].is_needed_outside && !is_used(product, members.subspan(2));
}

void ChainBuilder::add_product(Action action, const Member& product) {
  add(action, Op::multiply, product.operands[0]);
  add(Action::third_operand, Op::multiply, product.operands[1]);
}

void ChainBuilder::apply(const Member& member) {
  if (is_product_of_others(member)) return add_product(Action::take_product, member);
  const Operand& first = member.operands.front();
  const Operand& last = member.operands.back();
  const bool has_three = member.operands.size() == 3;
  const bool is_reversed = !has_three && accumulator_ == last.value && first.value != last.value;
  if (!is_reversed && accumulator_ != first.value) add(Action::apply, Op::load, first);
  if (has_three) {
    add(Action::apply, member.op, member.operands[1]);
    add(Action::third_operand, member.op, last);
  } else if (first.value == last.value) {
    links_.push_back({nullptr, {Action::apply_to_self, member.op, member.dtype}, Link::kNoOperand});
  } else {
    add(is_reversed ? Action::apply_reversed : Action::apply, member.op,
        is_reversed ? first : last);
  }
}

void ChainBuilder::save(const Member& member, std::span<const Member> later) {
  auto* spare = temporaries_.end();
  if (!member.is_needed_outside) {
    if (starts_with_added_product(later) ? !is_used(member.value, later.subspan(2))
                                         : !is_needed_in_memory(member.value, later))
      return;
    spare = std::ranges::find_if(temporaries_, [&](int value) { return !is_used(value, later); });
  }
  if (spare != temporaries_.end()) {
    *spare = member.value;
  } else {
    saved_values_.push_back(member.value);
  }
  add(Action::save, {}, {member.value, type_});
}

void ChainBuilder::add(Action action, Op op, const Operand& operand) {
  const auto temporary =
      static_cast<int>(std::ranges::find(temporaries_, operand.value) - temporaries_.begin());
  links_.push_back({nullptr,
                    {action, op, operand.dtype},
                    temporary < kTemporaries ? ~temporary : operand.value,
                    size_of(operand.dtype)});
}

}  // namespace tadwise::cpu
