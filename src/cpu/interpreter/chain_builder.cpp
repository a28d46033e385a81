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

// Whether the members need the value anywhere but in the accumulator, where the first finds it.
bool is_needed_in_memory(int value, std::span<const ChainBuilder::Member> members) {
  if (members.empty()) return false;
  const std::span operands(members.front().operands);
  return is_used(value, members.subspan(1)) ||
         (operands.size() == 3 && is_among(value, operands.subspan(1)));
}

}  // namespace

ChainBuilder::ChainBuilder(std::span<const Member> members) {
  temporaries_.fill(kNone);
  for (size_t index = 0; index < members.size(); ++index) {
    apply(members[index]);
    save(members[index], members.subspan(index + 1));
  }
  links_.push_back({{Action::end, {}, {}, {}}, 0});
}

std::vector<Link> ChainBuilder::links(const ChainLoops& loops) const {
  std::vector<Link> made;
  made.reserve(links_.size());
  for (const auto& [kind, operand, second_operand] : links_)
    made.push_back({loops.code_of(kind), operand, second_operand});
  return made;
}

void ChainBuilder::apply(const Member& member) {
  const Operand& first = member.operands.front();
  const Operand& last = member.operands.back();
  if (member.operands.size() == 3) {
    load(first);
    const auto number_of = [&](const Operand& operand) {
      return temporary_of(operand) < kTemporaries ? ~temporary_of(operand) : operand.value;
    };
    links_.push_back(
        {{Action::apply, {}, member.op, {}}, number_of(member.operands[1]), number_of(last)});
  } else if (accumulator_ == last.value && first.value != last.value) {
    add(Action::apply_reversed, member.op, first);
  } else {
    load(first);
    add(Action::apply, member.op, member.op == Op::cast ? Operand{last.value, member.dtype} : last);
  }
  accumulator_ = member.value;
}

void ChainBuilder::load(const Operand& operand) {
  if (accumulator_ != operand.value) add(Action::apply, Op::load, operand);
  accumulator_ = operand.value;
}

// kTemporaries, if no temporary has the operand.
int ChainBuilder::temporary_of(const Operand& operand) const {
  return static_cast<int>(std::ranges::find(temporaries_, operand.value) - temporaries_.begin());
}

void ChainBuilder::save(const Member& member, std::span<const Member> later) {
  if (!member.is_needed_outside) {
    if (!is_needed_in_memory(member.value, later)) return;
    const auto spare =
        std::ranges::find_if(temporaries_, [&](int value) { return !is_used(value, later); });
    if (spare != temporaries_.end()) {
      *spare = member.value;
      links_.push_back({{Action::save, LinkKind::Operand::temporary, {}, {}},
                        static_cast<int>(spare - temporaries_.begin())});
      return;
    }
  }
  saved_values_.push_back(member.value);
  links_.push_back({{Action::save, LinkKind::Operand::value, {}, {}}, member.value});
}

void ChainBuilder::add(Action action, Op op, const Operand& operand) {
  const int temporary = temporary_of(operand);
  const auto place = operand.value == accumulator_ ? LinkKind::Operand::accumulator
                     : temporary < kTemporaries    ? LinkKind::Operand::temporary
                                                   : LinkKind::Operand::value;
  links_.push_back({{action, place, op, operand.dtype},
                    place == LinkKind::Operand::temporary ? temporary : operand.value});
}

}  // namespace tadwise::cpu
