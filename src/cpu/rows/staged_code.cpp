#include "cpu/rows/staged_code.h"

#include <algorithm>

#include "cpu/rows/strip_reducer.h"
#include "ir/program_builder.h"
#include "ir/stages.h"

namespace tadwise::cpu {
namespace {

// Holding a value costs a store, a load and room in the cache. So a value is held only if computing
// it again would cost at least this much, in the units of OperatorInfo::cost.
constexpr int kLeastHeldCost = 6;

// Cuts a program into stages. It finds which stages use each node, chooses the nodes to keep, and
// then writes each stage's row code and element code as programs of their own.
class StageCutter {
 public:
  StageCutter(const Program& program, int input_count, StagedCode& code)
      : program_(program),
        nodes_(program.nodes),
        code_(code),
        stages_(program),
        input_count_(input_count),
        first_use_(nodes_.size(), kUnused),
        is_used_later_(nodes_.size()),
        kept_as_(nodes_.size(), Route::kNone) {
    if (std::ranges::find(nodes_, Op::scan, &Node::op) != nodes_.end()) stage_scans();
  }

  void run(bool may_hold) {
    find_uses();
    choose_kept(may_hold);
    for (int stage = 0; stage <= stages_.count; ++stage) {
      StageCode& made = code_.stages.emplace_back();
      made.rows = write_row_code(stage);
      made.elements = write_element_code(stage, made);
    }
    choose_prefetches();
  }

 private:
  static constexpr int kUnused = INT32_MAX;

  // The results of the row code or element code that is being written: their nodes in the uncut
  // program, and where each goes.
  struct Results {
    std::vector<int> nodes;
    std::vector<Route> routes;

    void add(int node, Route route) {
      nodes.push_back(node);
      routes.push_back(route);
    }
    void keep(int node, int number) {
      const auto found = std::ranges::find(nodes, node);
      if (found == nodes.end()) return add(node, {.kept = number});
      routes[found - nodes.begin()].kept = number;
    }
  };

  // A program of scans has one stage, which feeds all its scans, before the last. It has no row
  // values, so all its work is in element code.
  void stage_scans() {
    stages_.count = 1;
    for (size_t index = 0; index < nodes_.size(); ++index) {
      stages_.is_row_value[index] = false;
      stages_.known_after[index] = nodes_[index].op == Op::scan ? 1 : 0;
    }
  }

  [[nodiscard]] bool is_leaf(int index) const { return info_of(nodes_[index].op).arity == 0; }
  // Whether row code computes the node. An input or a literal is read wherever it is needed.
  [[nodiscard]] bool is_in_row_code(int index) const {
    return stages_.is_row_value[index] && !is_leaf(index) && !is_collective(nodes_[index].op);
  }
  [[nodiscard]] bool is_row_output(int output) const {
    return (program_.row_slots >> (input_count_ + output) & 1) != 0;
  }
  // The stage that feeds a reduction, a scan or a sum over the rows.
  [[nodiscard]] int stage_of_collective(int index) const {
    return nodes_[index].op == Op::sum_rows ? stages_.count : stages_.known_after[index] - 1;
  }

  // Sets `first_use_` to the first stage whose element code needs each node. It sets
  // `is_used_later_` if the node is also needed outside the code that computes it: by a later
  // stage, or for a row value by any element code. Nodes are visited from last to first, so that a
  // node's own uses are known before its arguments are marked.
  void find_uses() {
    std::vector<int> last_use(nodes_.size(), -1);
    const auto use_in_elements = [&](int node, int stage) {
      first_use_[node] = std::min(first_use_[node], stage);
      last_use[node] = std::max(last_use[node], stage);
    };
    for (int output = 0; output < std::ssize(program_.results); ++output) {
      if (!is_row_output(output)) use_in_elements(program_.results[output], stages_.count);
    }
    for (int index = static_cast<int>(nodes_.size()) - 1; index >= 0; --index) {
      if (stages_.is_row_value[index] ? last_use[index] >= 0 : last_use[index] > first_use_[index])
        is_used_later_[index] = true;
      for (const int argument : arguments_of(nodes_[index])) {
        if (is_collective(nodes_[index].op)) {
          use_in_elements(argument, stage_of_collective(index));
        } else if (!stages_.is_row_value[index]) {
          use_in_elements(argument, first_use_[index]);
        } else if (stages_.known_after[argument] < stages_.known_after[index]) {
          is_used_later_[argument] = true;
        }
      }
    }
  }

  // Reductions and scans are always kept, and so is a node of row code that other code uses. An
  // element value that a later stage uses is held if its cost reaches kLeastHeldCost. That cost
  // includes its arguments', but a row value counts as free, and a held one as a single load.
  void choose_kept(bool may_hold) {
    std::vector<int> cost(nodes_.size());  // of computing a node again, from what is kept
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      const bool is_row_value = stages_.is_row_value[index];
      cost[index] = is_row_value ? 0 : own_cost(node);
      for (const int argument : arguments_of(node))
        cost[index] = is_row_value ? 0 : std::min(cost[index] + cost[argument], kLeastHeldCost);
      const bool is_held = may_hold && cost[index] >= kLeastHeldCost && !is_leaf(index);
      if (node.op != Op::reduce && node.op != Op::scan &&
          !(is_used_later_[index] && (is_in_row_code(index) || is_held)))
        continue;
      kept_as_[index] = static_cast<int>(code_.kept.size());
      code_.kept.push_back({node.type, is_row_value});
      if (is_row_value) continue;
      code_.held_bytes += value_size(node.type);
      cost[index] = 1;
    }
  }

  // Each input is prefetched by one stage. Of those that read it, that is the one with the most
  // arithmetic, which best hides the wait for memory. A tie goes to the later stage.
  void choose_prefetches() {
    for (int slot = 0; slot < input_count_; ++slot) {
      RoutedCode* costliest = nullptr;
      for (StageCode& stage : code_.stages) {
        RoutedCode* code = stage.elements.get();
        if (code != nullptr && code->loads(slot) &&
            (costliest == nullptr || code->cost >= costliest->cost))
          costliest = code;
      }
      if (costliest != nullptr) costliest->prefetched_slots |= uint64_t{1} << slot;
    }
  }

  static int own_cost(const Node& node) {
    if (node.op == Op::scaled_exp) return info_of(Op::exp).cost;
    return info_of(node.op).cost + (node.op == Op::load && node.dtype != node.type ? 1 : 0);
  }

  std::unique_ptr<RoutedCode> write_row_code(int stage) {
    const auto computes = [&](int index) {
      return is_in_row_code(index) && stages_.known_after[index] == stage;
    };
    Results results;
    for (int output = 0; output < std::ssize(program_.results); ++output) {
      const int node = program_.results[output];
      if (is_row_output(output) && stages_.known_after[node] == stage)
        results.add(node, {.output = output});
    }
    return write(results, computes);
  }

  std::unique_ptr<RoutedCode> write_element_code(int stage, StageCode& made) {
    const bool is_last = stage == stages_.count;
    Results results;
    const auto collect = [&](const Node& node, int destination) {
      results.add(node.arguments[0], {.is_summed = node.op == Op::reduce && adds_up(node.reducer)});
      made.reducers.push_back(node.reducer);
      made.destinations.push_back(destination);
    };
    for (int index = 0; !is_last && index < std::ssize(nodes_); ++index) {
      if (is_collective(nodes_[index].op) && stage_of_collective(index) == stage)
        collect(nodes_[index], kept_as_[index]);
    }
    for (int output = 0; is_last && output < std::ssize(program_.results); ++output) {
      if (program_.result(output).op == Op::sum_rows) collect(program_.result(output), output);
    }
    for (int output = 0; is_last && output < std::ssize(program_.results); ++output) {
      if (program_.result(output).op != Op::sum_rows && !is_row_output(output))
        results.add(program_.results[output], {.output = output});
    }
    return write(results, [&](int index) {
      return !stages_.is_row_value[index] && !is_collective(nodes_[index].op) &&
             first_use_[index] == stage;
    });
  }

  // Writes the code that computes `results`, or returns null if there are none. `computes(node)`
  // says whether this code is the one that makes a node. A kept node that it makes is added to the
  // results, and any other kept node is loaded. Nodes that are not kept are copied, and the builder
  // drops those that no result needs.
  template <class Computes>
  std::unique_ptr<RoutedCode> write(Results& results, const Computes& computes) {
    ProgramBuilder builder;
    std::vector<int> renumbered(nodes_.size());
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      const int kept = kept_as_[index];
      if (kept != Route::kNone && computes(index)) results.keep(index, kept);
      renumbered[index] =
          kept == Route::kNone || computes(index)
              ? builder.copy(node, renumbered)
              : builder.load(kFirstKeptSlot + kept,
                             node.type == DType::boolean ? DType::i32 : node.type, node.type);
    }
    if (results.nodes.empty()) return nullptr;
    for (int& node : results.nodes) node = renumbered[node];
    Program program;
    builder.finish(results.nodes, program);
    return std::make_unique<RoutedCode>(program, results.routes);
  }

  const Program& program_;
  const std::vector<Node>& nodes_;
  StagedCode& code_;
  Stages stages_;
  int input_count_;
  std::vector<int> first_use_;
  std::vector<bool> is_used_later_;
  std::vector<int> kept_as_;
};

}  // namespace

StagedCode::StagedCode(const Program& program, int input_count, bool may_hold) {
  StageCutter(program, input_count, *this).run(may_hold);
}

int StagedCode::block_capacity(int wanted) const {
  for (const StageCode& stage : stages) {
    if (stage.elements != nullptr) wanted = stage.elements->bytecode.block_capacity(wanted);
  }
  return wanted;
}

KeptLayout::KeptLayout(const StagedCode& code, const StripBlocks& blocks, int64_t block_count) {
  for (const auto [type, is_row_value] : code.kept) {
    const size_t block_bytes = register_bytes(
        is_row_value ? blocks.outputs_per_strip : blocks.shape.capacity, value_size(type));
    places_.push_back(
        {bytes_, is_row_value ? shape_of_outputs(blocks).column_axis : kNoAxis, block_bytes});
    bytes_ += block_bytes * (is_row_value ? 1 : block_count);
  }
}

}  // namespace tadwise::cpu
