// This is list scheduling. A Target is a value to write, and a Space is what a pass covers.
//
// Each target prefers one space, which follows from the reductions and scans nearest to it. Any
// value that it needs but that a pass over that space cannot compute is missing, and becomes a
// further target: a temporary. For as long as targets are left, the most urgent one that misses
// nothing leads a new pass, and every other target that this pass can write joins it. At the end,
// the temporaries that no pass reads after all are dropped.
#include "ir/grouping.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <span>

namespace tadwise {
namespace {

// A value reads fewer slots than this, which leaves a pass some slots for its outputs.
constexpr int kMostReads = kMaxSlots - 16;
// The most reductions or scans in one pass. Each has a state that must fit the registers.
constexpr int kMostReductions = 16;
constexpr int kMostScans = 4;

// What it takes to compute some targets in one space.
struct Trace {
  std::set<int> nodes;
  std::set<int> missing;  // values that must first be stored
  int reads = 0;          // input slots, counting one for each missing value
  int collectives = 0;    // reductions and scans
};

class Grouper {
 public:
  Grouper(const FittedFormula& formula, std::vector<Target> targets, std::vector<bool> is_stored,
          Fusion fusion)
      : nodes_(formula.program.nodes),
        domains_(formula.domains),
        fusion_(fusion),
        pending_(std::move(targets)),
        is_stored_(std::move(is_stored)),
        must_store_(nodes_.size()),
        is_temporary_(nodes_.size()) {
    for (const Target& target : pending_) {
      if (target.output == Target::kTemporary) is_temporary_[target.node] = true;
    }
    find_needed_nodes();
    store_what_loads_and_scans_need();
    store_what_reads_too_much();
    if (fusion == Fusion::rows_and_sums) store_sums_that_can_join_rows();
  }

  std::vector<Group> run() {
    std::vector<Group> groups;
    while (!pending_.empty()) {
      Group group = next_group();
      std::erase_if(pending_, [&](const Target& target) {
        return std::ranges::any_of(group.targets, [&](const Target& done) {
          return done.node == target.node && done.output == target.output;
        });
      });
      for (const Target& target : group.targets) {
        if (target.output == Target::kTemporary) is_stored_[target.node] = true;
      }
      groups.push_back(std::move(group));
    }
    return groups;
  }

  // Keeps only the targets that `is_wanted` accepts, and lists the nodes that those need.
  template <class IsWanted>
  void prune(Group& group, const IsWanted& is_wanted) {
    is_stored_ = group.is_stored;
    std::erase_if(group.targets, [&](const Target& target) { return !is_wanted(target); });
    Trace all;
    for (const Target& target : group.targets) add_to_trace(all, target, group.space);
    group.nodes.assign(all.nodes.begin(), all.nodes.end());
  }

 private:
  // The nodes that this one is computed from. A stored node is loaded instead, and so has none.
  [[nodiscard]] std::span<const uint16_t> arguments_of(int node) const {
    return std::span(nodes_[node].arguments)
        .first(is_stored_[node] ? 0 : info_of(nodes_[node].op).arity);
  }
  [[nodiscard]] AxisSet axes_of(int node) const { return static_cast<AxisSet>(nodes_[node].bits); }
  // The domain of the elements that a reduction or a scan takes in.
  [[nodiscard]] AxisSet span_of(int node) const { return domains_[node] | axes_of(node); }

  // Whether the node could be computed as a sum over the rows, in a pass whose row is the axes that
  // the node keeps. That row must include the last axis, since only such rows are fast.
  [[nodiscard]] bool can_sum_rows(int number) const {
    const Node& node = nodes_[number];
    return fusion_ == Fusion::rows_and_sums && node.op == Op::reduce &&
           (node.reducer == ReduceOp::sum || node.reducer == ReduceOp::mean) &&
           is_float(node.type) && node.type == nodes_[node.arguments[0]].type &&
           !is_stored_[number] && (axes_of(number) & last_of(span_of(number))) == 0;
  }

  // Lists the nodes that the targets depend on. A fallback concerns few of a large program's nodes,
  // so the other methods look only at this list.
  void find_needed_nodes() {
    std::vector<bool> is_needed(nodes_.size());
    for (const Target& target : pending_) is_needed[target.node] = true;
    for (int node = static_cast<int>(nodes_.size()) - 1; node >= 0; --node) {
      if (!is_needed[node]) continue;
      needed_.push_back(node);
      for (const int argument : arguments_of(node)) is_needed[argument] = true;
    }
  }

  // Marks the reductions and scans that must come from a temporary because they are needed too
  // early. A pass needs a gather's index before its first reduction, and a scan's argument
  // before any of its scans.
  void store_what_loads_and_scans_need() {
    std::vector<bool> is_needed_early(nodes_.size());
    for (const int node : needed_) {
      const Op op = nodes_[node].op;
      if (is_collective(op) && is_needed_early[node]) must_store_[node] = true;
      if (op == Op::gather || op == Op::scan || (is_needed_early[node] && op != Op::reduce)) {
        for (const int argument : arguments_of(node)) is_needed_early[argument] = true;
      }
    }
  }

  // Marks some elementwise values of a huge expression to be stored, so that no pass runs out of
  // slots. It collects what each node reads, counting a reduction, a scan or a stored value as one
  // read. While a node reads too much, its argument that reads the most is stored.
  void store_what_reads_too_much() {
    std::map<int, std::set<int>> reads;
    for (auto next = needed_.rbegin(); next != needed_.rend(); ++next) {
      const int node = *next;
      const auto arguments = arguments_of(node);
      while (true) {
        reads[node].clear();
        for (const int argument : arguments)
          reads[node].insert(reads[argument].begin(), reads[argument].end());
        if (std::ssize(reads[node]) < kMostReads) break;
        const int largest =
            std::ranges::max(arguments, {}, [&](int at) { return reads[at].size(); });
        must_store_[largest] = true;
        reads[largest] = {largest};
      }
      const Op op = nodes_[node].op;
      if (is_collective(op) || is_stored_[node]) reads[node].clear();
      if (is_collective(op) || is_stored_[node] || op == Op::load || op == Op::gather)
        reads[node].insert(node);
    }
  }

  // Marks the sums over the rows that should be targets by themselves. A pass can store such a sum
  // but cannot use it. So in `w - 0.1 * sum(g, axis=0)`, the sum can share the pass that writes an
  // output of g's shape only if it goes to a temporary.
  void store_sums_that_can_join_rows() {
    // For each node, the domains of the targets that depend on it.
    std::vector<std::set<AxisSet>> feeds(nodes_.size());
    std::set<AxisSet> written;
    for (const Target& target : pending_) {
      feeds[target.node].insert(target.domain);
      written.insert(target.domain);
    }
    for (const int node : needed_) {
      for (const int argument : arguments_of(node))
        feeds[argument].insert(feeds[node].begin(), feeds[node].end());
      if (can_sum_rows(node) && written.contains(span_of(node)) &&
          !feeds[node].contains(span_of(node)))
        must_store_[node] = true;
    }
  }

  // Whether a pass over `space` can compute the node on its way to the target, given the node's
  // arguments. A reduction or a scan must follow the space's row and span its domain, unless it is
  // the target itself and is a sum over the rows.
  [[nodiscard]] bool can_compute(int node, const Target& target, const Space& space) const {
    const bool is_target = node == target.node;
    if (must_store_[node] && !is_target) return false;
    if (!is_collective(nodes_[node].op)) return true;
    if (space.along_row == Op::reduce && !is_target && !space.is_nested) return false;
    if (is_sum_of_rows(target, space) && is_target) return true;
    return nodes_[node].op == space.along_row && axes_of(node) == space.row &&
           span_of(node) == space.domain;
  }

  // Whether a pass over `space` can write the target as a sum over all its rows.
  [[nodiscard]] bool is_sum_of_rows(const Target& target, const Space& space) const {
    return space.is_nested && target.domain == space.row && can_sum_rows(target.node) &&
           axes_of(target.node) == space.kept() && span_of(target.node) == space.domain;
  }

  // Walks from the target back to its inputs, and adds what it finds to the trace. It stops at
  // stored values and at missing ones.
  void add_to_trace(Trace& trace, const Target& target, const Space& space) const {
    // A node that another target computes may still be missing for this one.
    std::set<int> seen;
    for (std::vector<int> stack{target.node}; !stack.empty();) {
      const int node = stack.back();
      stack.pop_back();
      if (!seen.insert(node).second) continue;
      if (!is_stored_[node] && !can_compute(node, target, space)) {
        trace.missing.insert(node);
        ++trace.reads;
        continue;
      }
      const Op op = is_stored_[node] ? Op::load : nodes_[node].op;
      if (trace.nodes.insert(node).second) {
        trace.reads += op == Op::load || op == Op::gather ? 1 : 0;
        trace.collectives += is_collective(op) ? 1 : 0;
      }
      std::ranges::copy(arguments_of(node), std::back_inserter(stack));
    }
  }

  // Whether the target misses no value in that space. It looks at the latest nodes first, and so
  // finds a missing one sooner than a whole trace would.
  [[nodiscard]] bool is_ready(const Target& target, const Space& space) const {
    for (std::set<int> unseen{target.node}; !unseen.empty();) {
      const int node = unseen.extract(std::prev(unseen.end())).value();
      if (!is_stored_[node] && !can_compute(node, target, space)) return false;
      for (const int argument : arguments_of(node)) unseen.insert(argument);
    }
    return true;
  }

  [[nodiscard]] Trace trace_of(const Target& target, const Space& space) const {
    Trace trace;
    add_to_trace(trace, target, space);
    return trace;
  }

  [[nodiscard]] static bool fits(const Trace& trace, const Space& space, size_t targets) {
    return trace.reads + targets < kMaxSlots && targets < kMaxOperands &&
           trace.collectives <= (space.along_row == Op::scan ? kMostScans : kMostReductions);
  }

  // Chooses the space that the target prefers. The first choice is that of a scan which it uses,
  // since storing a scan would take a large temporary. The second is that of the last reduction
  // with which it can share a pass. Failing those, it is a map.
  [[nodiscard]] Space own_space(const Target& target) const {
    const Space map{.domain = target.domain};
    const std::set<int> nearest = trace_of(target, map).missing;
    for (const Op op : {Op::scan, Op::reduce}) {
      for (auto at = nearest.rbegin(); at != nearest.rend(); ++at) {
        const int node = *at;
        if (nodes_[node].op != op || (must_store_[node] && node != target.node)) continue;
        Space space{span_of(node), axes_of(node), op, op == Op::reduce && fusion_ != Fusion::none};
        const bool is_whole = target.domain == domains_[node];
        if (!is_whole && !(space.is_nested && target.domain == space.domain)) continue;
        if (op == Op::reduce && node == target.node && is_whole) {
          space.is_nested = space.is_nested && fits(trace_of(target, space), space, 1);
          return space;
        }
        if ((op == Op::scan || space.is_nested) && fits(trace_of(target, space), space, 1))
          return space;
      }
    }
    return map;
  }

  // Whether the target has the shape of something that a pass over `space` can write: a value for
  // each element, a value for each row, or a sum over the rows.
  [[nodiscard]] bool has_place(const Target& target, const Space& space) const {
    if (space.along_row != Op::reduce) return target.domain == space.domain;
    if (!space.is_nested) {
      return target.domain == space.kept() && nodes_[target.node].op == Op::reduce &&
             !is_stored_[target.node];
    }
    return target.domain == space.domain || target.domain == space.kept() ||
           is_sum_of_rows(target, space);
  }

  // The leader, and every other target that its pass can write.
  [[nodiscard]] Group group_around(const Target& leader, const Space& space) const {
    Group group{space, {}, is_stored_, {}};
    Trace all;
    const auto try_to_add = [&](const Target& target) {
      if (!has_place(target, space)) return;
      if (!is_ready(target, space)) return;
      Trace more = all;
      add_to_trace(more, target, space);
      if (!fits(more, space, group.targets.size() + 1)) return;
      all = std::move(more);
      group.targets.push_back(target);
    };
    try_to_add(leader);
    if (group.targets.empty()) return group;
    for (const Target& target : pending_) {
      if (&target != &leader && group.targets.size() + 1 < kMaxOperands) try_to_add(target);
    }
    return group;
  }

  // The target with the highest number leads the next pass. Temporaries go first, and then outputs
  // that are smaller than their pass. Full-sized outputs go later, so that they can overwrite their
  // inputs. Plain maps go last of all, since they may yet join another target's pass.
  [[nodiscard]] static int urgency(const Target& target, const Space& space) {
    if (target.output == Target::kTemporary) return 3;
    return target.domain != space.domain ? 2 : space.row != 0 ? 1 : 0;
  }

  // Adds a temporary for each value that a pending target misses, and forms a pass around the most
  // urgent target that misses none.
  Group next_group() {
    std::optional<std::pair<size_t, Space>> best;
    // The temporaries that are found here are appended, and are then looked at in their turn.
    for (size_t number = 0; number < pending_.size(); ++number) {
      const Target target = pending_[number];
      const auto waiting = waits_for_.find(target.node);
      if (target.output == Target::kTemporary && waiting != waits_for_.end() &&
          !is_stored_[waiting->second])
        continue;
      const Space space = own_space(target);
      const std::set<int> missing = trace_of(target, space).missing;
      if (!missing.empty() && target.output == Target::kTemporary)
        waits_for_[target.node] = *missing.rbegin();
      for (const int node : missing) {
        if (!is_temporary_[node]) pending_.push_back({node, domains_[node], Target::kTemporary});
        is_temporary_[node] = true;
      }
      const bool is_better =
          !best || urgency(target, space) > urgency(pending_[best->first], best->second);
      if (missing.empty() && is_better) best = {number, space};
    }

    // The earliest missing node misses nothing itself, so there is always a leader.
    const auto& [number, space] = best.value();
    const Target& leader = pending_[number];
    // A sum joins a pass along its other axes if that pass has something else to write.
    if (can_sum_rows(leader.node)) {
      const Space rows{span_of(leader.node), domains_[leader.node], Op::reduce, true};
      Group group = group_around(leader, rows);
      const auto is_along_rows = [&](const Target& target) { return !group.sums_rows(target); };
      if (std::ranges::any_of(group.targets, is_along_rows)) return group;
    }
    return group_around(leader, space);
  }

  const std::vector<Node>& nodes_;
  const std::vector<AxisSet>& domains_;
  Fusion fusion_;
  std::vector<Target> pending_;
  std::vector<int> needed_;  // the nodes that the targets depend on, last first
  // For each temporary that was found not to be ready, one value that it was missing. It is not
  // looked at again until that value is stored.
  std::map<int, int> waits_for_;
  // These three have an entry for each node.
  std::vector<bool> is_stored_;
  std::vector<bool> must_store_;    // no other target's pass may compute it
  std::vector<bool> is_temporary_;  // it has been made a target that goes to a temporary
};

}  // namespace

std::vector<Group> group_targets(const FittedFormula& formula, const std::vector<Target>& targets,
                                 const std::vector<bool>& is_stored, Fusion fusion) {
  Grouper grouper(formula, targets, is_stored, fusion);
  std::vector<Group> groups = grouper.run();

  // A target that joined another's pass may no longer need the temporaries of its own space.
  std::vector<bool> is_read(is_stored.size());
  for (const Target& target : targets) {
    if (target.output == Target::kTemporary) is_read[target.node] = true;
  }
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    grouper.prune(*group, [&](const Target& target) {
      return target.output != Target::kTemporary || is_read[target.node];
    });
    for (const int node : group->nodes) {
      if (group->is_stored[node]) is_read[node] = true;
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.targets.empty(); });
  return groups;
}

}  // namespace tadwise
