#include "cpu/interpreter/chain_builder.h"

#include <algorithm>

namespace tadwise::cpu {
namespace {

using Action = LinkKind::Action;

bool is_used(int value, std::span<const ChainBuilder::Member> members) {
  return std::ranges::any_of(members, [value](const ChainBuilder::Member& member) {
    return member.first.value == value || member.second.value == value;
  });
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
  for (const auto& [kind, operand] : links_) made.push_back({loops.code_of(kind), operand});
  return made;
}

void ChainBuilder::apply(const Member& member) {
  if (accumulator_ != member.first.value && accumulator_ != member.second.value) {
    add(Action::apply, Op::load, member.first);
    accumulator_ = member.first.value;
  }
  const bool is_reversed = accumulator_ != member.first.value;
  add(is_reversed ? Action::apply_reversed : Action::apply, member.op,
      is_reversed ? member.first : member.second);
  accumulator_ = member.value;
}

// The next member finds the value in the accumulator, so only those after it count.
void ChainBuilder::save(const Member& member, std::span<const Member> later) {
  if (!member.is_needed_outside) {
    if (later.empty() || !is_used(member.value, later.subspan(1))) return;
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
  const auto temporary =
      static_cast<int>(std::ranges::find(temporaries_, operand.value) - temporaries_.begin());
  const auto place = operand.value == accumulator_ ? LinkKind::Operand::accumulator
                     : temporary < kTemporaries    ? LinkKind::Operand::temporary
                                                   : LinkKind::Operand::value;
  links_.push_back({{action, place, op, operand.dtype},
                    place == LinkKind::Operand::temporary ? temporary : operand.value});
}

}  // namespace tadwise::cpu
