#include "ir/schedule.h"

#include <algorithm>
#include <map>

#include "ir/grouping.h"
#include "ir/program_builder.h"
#include "ir/reducers.h"

namespace tadwise {
namespace {

// Writes the program and the slots of each group's pass.
class PassWriter {
 public:
  PassWriter(const FittedFormula& formula, Schedule& schedule)
      : formula_(formula), nodes_(formula.program.nodes), schedule_(schedule) {}

  // Returns the passes that write the targets. It calls itself for each fallback, with less fusion
  // each time, so the recursion is at most two deep.
  Passes write(const std::vector<Target>& targets, const std::vector<bool>& is_stored,
               Fusion fusion) {
    Passes passes;
    for (const Group& group : group_targets(formula_, targets, is_stored, fusion)) {
      Pass& pass = *passes.emplace_back(std::make_unique<Pass>());
      write_pass(group, pass);
      if (pass.kind != Pass::Kind::rows) continue;
      const bool sums_rows = std::ranges::any_of(
          group.targets, [&](const Target& target) { return group.sums_rows(target); });
      pass.fallback =
          write(group.targets, group.is_stored, sums_rows ? Fusion::rows : Fusion::none);
    }
    return passes;
  }

 private:
  Binding temporary_for(int node) {
    const auto [entry, is_new] =
        temporaries_.try_emplace(node, static_cast<int>(schedule_.temporaries.size()));
    if (is_new) schedule_.temporaries.push_back(nodes_[node].type);
    return {
        .kind = Binding::Kind::temporary, .number = entry->second, .axes = formula_.domains[node]};
  }

  // A pass along rows is a plain reduction if it writes nothing but reductions, and
  // none of those feeds another.
  [[nodiscard]] Pass::Kind kind_of(const Group& group) const {
    const auto is_computed = [&](int node, Op op) {
      return nodes_[node].op == op && !group.is_stored[node];
    };
    const auto computes = [&](Op op) {
      return std::ranges::any_of(group.nodes, [&](int node) { return is_computed(node, op); });
    };
    if (computes(Op::scan)) return Pass::Kind::scan;
    if (!computes(Op::reduce) && std::ranges::all_of(group.targets, [&](const Target& target) {
          return target.domain == group.space.domain;
        }))
      return Pass::Kind::map;
    for (const Target& target : group.targets) {
      if (!is_computed(target.node, Op::reduce) || target.domain != group.space.kept())
        return Pass::Kind::rows;
    }
    for (const int node : group.nodes) {
      for (int at = 0; !group.is_stored[node] && at < info_of(nodes_[node].op).arity; ++at) {
        if (is_computed(nodes_[node].arguments[at], Op::reduce)) return Pass::Kind::rows;
      }
    }
    return Pass::Kind::reduce;
  }

  void write_pass(const Group& group, Pass& pass) {
    pass.kind = kind_of(group);
    pass.row = pass.kind == Pass::Kind::map ? 0 : group.space.row;
    pass.kept = group.space.domain & ~pass.row;
    const auto add_slot = [&](const Binding& binding, AxisSet domain) {
      if (pass.kind == Pass::Kind::rows && (domain & pass.row) == 0)
        pass.program.row_slots |= uint64_t{1} << pass.slots.size();
      pass.slots.push_back(binding);
      return static_cast<int>(pass.slots.size()) - 1;
    };

    ProgramBuilder builder;
    std::vector<int> renumbered(nodes_.size());
    for (const int number : group.nodes) {
      Node node = nodes_[number];
      const AxisSet domain = formula_.domains[number];
      if (group.is_stored[number]) {
        renumbered[number] =
            builder.load(add_slot(temporary_for(number), domain), node.type, node.type);
        continue;
      }
      if (node.op == Op::load || node.op == Op::gather) {
        const Binding& binding = formula_.slots[node.bits];
        if (binding.kind == Binding::Kind::input) pass.reads |= 1U << binding.number;
        node.bits = add_slot(binding, domain);
      } else if (is_collective(node.op)) {
        pass.keeps_row_order |= finds_position(node.reducer);
        // The only reduction that does not follow its pass's row is a sum over the rows.
        if (node.bits != pass.row) node.op = Op::sum_rows;
        node.bits = 0;
      }
      renumbered[number] = builder.copy(node, renumbered);
    }
    // A reduction follows the layout of one of its inputs, so a pass with none is given one.
    if (pass.slots.empty() && pass.row != 0) add_slot({.kind = Binding::Kind::position}, pass.row);
    pass.input_count = static_cast<int>(pass.slots.size());

    std::vector<int> results;
    for (const Target& target : group.targets) {
      const Node& node = nodes_[target.node];
      const bool reduces = pass.kind == Pass::Kind::reduce;
      results.push_back(renumbered[reduces ? node.arguments[0] : target.node]);
      if (reduces) pass.reducers.push_back(node.reducer);
      if (target.domain == group.space.domain && pass.first_element_slot < 0)
        pass.first_element_slot = static_cast<int>(pass.slots.size());
      if (target.output == Target::kTemporary) {
        add_slot(temporary_for(target.node), target.domain);
        continue;
      }
      add_slot({.kind = Binding::Kind::output, .number = target.output}, target.domain);
      pass.writes |= 1U << target.output;
      if (target.domain == group.space.domain) pass.writes_each_element |= 1U << target.output;
    }
    builder.finish(results, pass.program);
  }

  const FittedFormula& formula_;
  const std::vector<Node>& nodes_;
  Schedule& schedule_;
  std::map<int, int> temporaries_;  // for each stored node, the number of its temporary
};

}  // namespace

void make_schedule(const Formula& formula, const CallDomains& call, Schedule& schedule) {
  FittedFormula fitted;
  fit_to_call(formula, call, fitted);
  schedule.result_domains = fitted.result_domains;
  schedule.position_axes = fitted.position_axes;

  std::vector<Target> targets;
  for (int output = 0; output < std::ssize(fitted.program.results); ++output) {
    const AxisSet domain = call.operands[call.input_count + output] | fitted.result_domains[output];
    if ((domain & call.empty) == 0)
      targets.push_back({fitted.program.results[output], domain, output});
  }
  schedule.passes =
      PassWriter(fitted, schedule)
          .write(targets, std::vector<bool>(fitted.program.nodes.size()), Fusion::rows_and_sums);
}

}  // namespace tadwise
